"""Fitted models from other libraries."""

import copy
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from softhull import _sklearn
from softhull.engine.kernels import kernel_of
from softhull.engine.kernels.supplied import FunctionKernel
from softhull.engine.models.model import Model
from softhull.estimators import pipelines, views
from softhull.estimators.classifiers import SVC, NuSVC
from softhull.estimators.common import Estimator
from softhull.estimators.export import SHARED, alike
from softhull.estimators.linear import LinearSVC, LinearSVR
from softhull.estimators.linear_base import BaseLinear, adopt_linear
from softhull.estimators.novelty import OneClassSVM
from softhull.estimators.reduced import ReducedSet
from softhull.estimators.regressors import SVR, NuSVR
from softhull.formats import state

TWINS: dict[type, Any] = {
    _sklearn.SVMS[ours.__name__]: ours
    for ours in (SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC, LinearSVR)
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
    hidden = _sklearn.hidden_fit(theirs)
    if is_classifier(theirs):
        fields |= {"classes": theirs.classes_} | {n: hidden[n] for n in ("prob_a", "prob_b")}
        fields["class_weight"] = np.asarray(theirs.class_weight_, np.float64)
    fields = copy.deepcopy(fields)
    if sp.issparse(theirs.support_vectors_):
        fields["support_vectors"].sum_duplicates()
    kernel = kernel_of(theirs.kernel, hidden["gamma"], theirs.degree, theirs.coef0)
    if isinstance(kernel, FunctionKernel):
        fields["kept_rows"] = kernel.rows_to_keep(hidden["rows"], theirs.support_)
    model: Model = kind.imported(kernel=kernel, **fields)
    return model


def from_sklearn(model: Any) -> Any:
    """softhull's estimator for one of scikit-learn's, which predicts the same and sooner.

    Parameters
    ----------
    model : fitted estimator of sklearn.svm, or a Pipeline or search around one
        A pipeline gives a copy with a new last step, and a search one with a new `best_estimator_`.

    Notes
    -----
    Its certificate has the reason "imported". `certify` computes one from the training data.
    """
    ours = _adopted(last := pipelines.split(model)[1])
    return copy.deepcopy(model, {id(last): ours})  # Its memo puts ours wherever that one was.


def _adopted(model: Any) -> Any:
    if isinstance(model, Estimator | ReducedSet):  # as under patch_sklearn
        return copy.deepcopy(model)
    kind = next((ours for theirs, ours in TWINS.items() if isinstance(model, theirs)), None)
    if kind is None:
        raise TypeError(
            "from_sklearn takes an estimator of scikit-learn's module svm, not "
            f"{type(model).__module__}.{type(model).__name__}."
        )
    check_is_fitted(model)
    if isinstance(ours := alike(kind, model), BaseLinear):
        return adopt_linear(ours, model)
    if is_classifier(model):
        ours.probability = bool(len(_sklearn.hidden_fit(model)["prob_a"]))
    return adopt(ours, model_of(model))
