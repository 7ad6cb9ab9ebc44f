"""Fitted models from other libraries."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.utils.validation import check_is_fitted

from softhull._arrays import take_rows
from softhull.estimators import state
from softhull.estimators.classifiers import SVC, NuSVC
from softhull.estimators.export import alike, dense, shared_attributes, summed_normals
from softhull.estimators.novelty import OneClassSVM
from softhull.estimators.regressors import SVR, NuSVR
from softhull.solver.certificate import Certificate, combined

TWINS = {
    svm.SVC: SVC,
    svm.NuSVC: NuSVC,
    svm.SVR: SVR,
    svm.NuSVR: NuSVR,
    svm.OneClassSVM: OneClassSVM,
}
_IMPORTED = Certificate(False, math.inf, -math.inf, math.inf, math.inf, "imported")


def adopt(model: Any, **fitted: Any) -> Any:
    """Make `model` a fitted one, from the attributes that another library's fit gives."""
    count, sums = len(fitted["support_"]), len(fitted["intercept_"])
    known: dict[str, Any] = {
        "_kernel": (model.kernel, int(model.degree), float(model.coef0)),
        "_normals": None,
        "_kept": None,
        "_costs": np.full(sums, np.abs(dense(fitted["dual_coef_"])).max(initial=1e-300)),
        "_cache": {},
        "certificate_": combined([_IMPORTED] * sums),
        "shape_fit_": (count, fitted.get("n_features_in_", 0)),
        "n_iter_": 0,
        "fit_status_": 0,
    }
    if is_classifier(model):
        unknown = math.nan if sums == 1 else np.full(sums, math.nan)
        known |= {"nu_": unknown, "C_": unknown, "_shifts": np.zeros(sums)}
        known["class_weight_"] = np.ones(len(fitted["classes_"]))
    elif is_outlier_detector(model):
        known["offset_"] = -fitted["intercept_"]
    vars(model).update(known | fitted)
    model.support_ = np.asarray(model.support_, np.int32)
    model.n_support_ = np.asarray(model.n_support_, np.int32)
    if model.kernel == "precomputed" or callable(model.kernel):
        model.support_vectors_ = np.empty((0, 0))
    elif model.kernel == "linear":
        model._normals = summed_normals(model)
    state.check(model)
    return model


def from_sklearn(model: Any) -> Any:
    """softhull's estimator for one of scikit-learn's, which predicts the same and sooner.

    Parameters
    ----------
    model : fitted SVC, NuSVC, SVR, NuSVR or OneClassSVM of sklearn.svm

    Notes
    -----
    Its certificate has the reason "imported". `certify` computes one from the training data.
    """
    kind = next((ours for theirs, ours in TWINS.items() if isinstance(model, theirs)), None)
    if kind is None:
        raise TypeError(
            "from_sklearn takes an SVC, NuSVC, SVR, NuSVR or OneClassSVM of scikit-learn's, not "
            f"{type(model).__module__}.{type(model).__name__}. For a pipeline, pass its last step."
        )
    check_is_fitted(model)
    ours, fitted = alike(kind, model), shared_attributes(model)
    if is_classifier(model):
        fitted |= {"probA_": model._probA.copy(), "probB_": model._probB.copy()}
        fitted["class_weight_"] = np.asarray(model.class_weight_, np.float64)
        ours.probability = bool(len(model._probA))
    if callable(model.kernel):
        rows = model._BaseLibSVM__Xfit
        fitted["_kept"] = take_rows(rows, model.support_) if hasattr(rows, "shape") else rows
    if sp.issparse(model.support_vectors_):
        fitted["support_vectors_"].sum_duplicates()
    return adopt(ours, **fitted, n_support_=model.n_support_.copy(), gamma_=float(model._gamma))
