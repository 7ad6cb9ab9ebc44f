"""Fitted models from other libraries."""

import copy

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from softhull import _sklearn
from softhull.engine.kernels import kernel_of
from softhull.engine.kernels.supplied import FunctionKernel
from softhull.engine.models.expansions import SupportVectors
from softhull.engine.models.model import Findings, Model
from softhull.engine.models.readouts import Calibration, Pairs, Readout, Region
from softhull.engine.models.standard import imported
from softhull.estimators import pipelines, views
from softhull.estimators.base import BaseSVM
from softhull.estimators.classifiers import SVC, NuSVC
from softhull.estimators.common import Estimator
from softhull.estimators.export import alike
from softhull.estimators.linear import LinearSVC, LinearSVR
from softhull.estimators.linear_base import BaseLinear, adopt_linear
from softhull.estimators.novelty import OneClassSVM
from softhull.estimators.reduced import ReducedSet
from softhull.estimators.regressors import SVR, NuSVR

TWINS: dict[type, type[Estimator]] = {
    _sklearn.SVMS[ours.__name__]: ours
    for ours in (SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC, LinearSVR)
}


def adopt(estimator: BaseSVM, model: Model) -> BaseSVM:
    """Make an imported model the estimator's fit, and check that the two are consistent."""
    views.show(estimator, model)
    estimator._check_stored(estimator.__getstate__())
    return estimator


def model_of(theirs: BaseEstimator) -> Model:
    """From a fitted estimator of sklearn.svm, with which it shares no array."""
    hidden = _sklearn.hidden_fit(theirs)
    kernel = kernel_of(theirs.kernel, hidden.gamma, theirs.degree, theirs.coef0)
    vectors = theirs.support_vectors_.copy()
    if sp.issparse(vectors):
        vectors.sum_duplicates()
    kept = None
    if isinstance(kernel, FunctionKernel):
        kept = kernel.rows_to_keep(hidden.rows, theirs.support_)
    expansion = SupportVectors(
        kernel=kernel,
        support=np.array(theirs.support_, np.int32),
        support_vectors=vectors,
        n_support=np.array(theirs.n_support_, np.int32),
        dual_coef=theirs.dual_coef_.copy(),
        packed=is_classifier(theirs),
        shape_fit=theirs.shape_fit_,
        costs=np.ones(len(theirs.intercept_)),
        kept_rows=kept,
    )
    readout = Readout() if is_regressor(theirs) else Region()
    findings = Findings(copy.copy(theirs.n_iter_), theirs.fit_status_)
    if is_classifier(theirs):
        calibration = Calibration(hidden.prob_a.copy(), hidden.prob_b.copy())
        readout = Pairs(theirs.classes_.copy(), calibration)
        findings = findings._replace(class_weight=np.array(theirs.class_weight_, np.float64))
    return imported(expansion, theirs.intercept_.copy(), readout, findings)


def from_sklearn(model: BaseEstimator) -> BaseEstimator:
    """softhull's estimator for one of scikit-learn's, which predicts the same and sooner.

    Parameters
    ----------
    model : fitted estimator of sklearn.svm, or a Pipeline or search around one
        A pipeline gives a copy with a new last step, and a search one with a new `best_estimator_`.

    Notes
    -----
    Its certificate has the reason "imported". `certify` computes one from the training data.
    """
    last = pipelines.split(model).last
    ours = _adopted(last)
    return copy.deepcopy(model, {id(last): ours})  # Its memo puts ours wherever that one was.


def _adopted(model: BaseEstimator) -> BaseEstimator:
    if isinstance(model, Estimator | ReducedSet):  # as under patch_sklearn
        return copy.deepcopy(model)
    kind = next((ours for theirs, ours in TWINS.items() if isinstance(model, theirs)), None)
    if kind is None:
        raise TypeError(
            "from_sklearn takes an estimator of scikit-learn's module svm, not "
            f"{type(model).__module__}.{type(model).__name__}."
        )
    check_is_fitted(model)
    ours = alike(kind, model)
    if isinstance(ours, BaseLinear):
        return adopt_linear(ours, model)
    if is_classifier(model):
        ours.probability = bool(len(_sklearn.hidden_fit(model).prob_a))
    return adopt(ours, model_of(model))
