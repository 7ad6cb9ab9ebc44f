"""Fitted models from other libraries."""

import copy
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from softhull.estimators import state, views
from softhull.estimators.classifiers import SVC, NuSVC
from softhull.estimators.export import SHARED, alike
from softhull.estimators.linear import LinearSVC, LinearSVR
from softhull.estimators.linear_base import BaseLinear, adopt_linear
from softhull.estimators.novelty import OneClassSVM
from softhull.estimators.regressors import SVR, NuSVR
from softhull.kernels import kernel_of
from softhull.kernels.supplied import FunctionKernel
from softhull.models.model import Model

TWINS: dict[type, Any] = {
    svm.SVC: SVC,
    svm.NuSVC: NuSVC,
    svm.SVR: SVR,
    svm.NuSVR: NuSVR,
    svm.OneClassSVM: OneClassSVM,
    svm.LinearSVC: LinearSVC,
    svm.LinearSVR: LinearSVR,
}


def adopt(estimator: Any, model: Model) -> Any:
    """Make an imported model the estimator's fit, and check that the two are consistent."""
    views.show(estimator, model)
    state.check(estimator, estimator.__getstate__())
    return estimator


def model_of(theirs: Any) -> Model:
    """From a fitted estimator of sklearn.svm, with which it shares no array."""
    kind = next(ours._model_type for kind, ours in TWINS.items() if isinstance(theirs, kind))
    fields = {name: getattr(theirs, f"{name}_") for name in (*SHARED, "n_support")}
    if is_classifier(theirs):
        fields |= {"classes": theirs.classes_, "prob_a": theirs._probA, "prob_b": theirs._probB}
        fields["class_weight"] = np.asarray(theirs.class_weight_, np.float64)
    fields = copy.deepcopy(fields)
    if sp.issparse(theirs.support_vectors_):
        fields["support_vectors"].sum_duplicates()
    kernel = kernel_of(theirs.kernel, theirs._gamma, theirs.degree, theirs.coef0)
    if isinstance(kernel, FunctionKernel):
        fields["kept_rows"] = kernel.rows_to_keep(theirs._BaseLibSVM__Xfit, theirs.support_)
    model: Model = kind.imported(kernel=kernel, **fields)
    return model


def from_sklearn(model: Any) -> Any:
    """softhull's estimator for one of scikit-learn's, which predicts the same and sooner.

    Parameters
    ----------
    model : fitted estimator of sklearn.svm

    Notes
    -----
    Its certificate has the reason "imported". `certify` computes one from the training data.
    """
    kind = next((ours for theirs, ours in TWINS.items() if isinstance(model, theirs)), None)
    if kind is None:
        raise TypeError(
            "from_sklearn takes an estimator of scikit-learn's module svm, not "
            f"{type(model).__module__}.{type(model).__name__}. For a pipeline, pass its last step."
        )
    check_is_fitted(model)
    if isinstance(ours := alike(kind, model), BaseLinear):
        return adopt_linear(ours, model)
    if is_classifier(model):
        ours.probability = bool(len(model._probA))
    return adopt(ours, model_of(model))
