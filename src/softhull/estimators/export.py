"""Fitted models in the form that scikit-learn knows."""

import copy
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms

from softhull import _sklearn
from softhull._arrays import EPSILON, dense
from softhull.engine.models.classifier import Classifier
from softhull.engine.models.model import Model
from softhull.engine.training.formulations.novelty import Detector
from softhull.estimators import views

# Fields of a model that scikit-learn's estimators have as attributes, with an underscore after.
SHARED = "support", "support_vectors", "dual_coef", "intercept", "shape_fit", "fit_status", "n_iter"


_TRIED_ROWS = 200
_MOST_ERROR = 1e-5  # of the decision values' deviation


def alike(kind: Any, estimator: Any) -> Any:
    """An estimator of this kind, with the parameters that the two share and the same features."""
    names = kind().get_params().keys() & estimator.get_params(deep=False).keys()
    other = kind(**{name: getattr(estimator, name) for name in names})
    return with_attributes(other, estimator, ("n_features_in_", "feature_names_in_"))


def with_attributes(estimator: Any, source: Any, names: Iterable[str]) -> Any:
    """With copies of those of these attributes that the source has."""
    vars(estimator).update(
        {n: copy.deepcopy(getattr(source, n)) for n in names if hasattr(source, n)}
    )
    return estimator


def standard_form(estimator: Any) -> Model:
    """The estimator's model, for a library that predicts from support vectors alone."""
    if hasattr(estimator, "n_vectors"):
        raise ValueError(
            "This format holds support vectors of each class, and a ReducedSet's vectors are "
            "shared. Use ONNX, the C export or softhull.save."
        )
    if not hasattr(type(estimator), "_standard_name"):
        raise TypeError(f"Expected one of softhull's estimators, not {type(estimator).__name__}.")
    if not isinstance(estimator._model, Model):
        raise ValueError(
            f"{type(estimator).__name__} holds weights, and this format holds support vectors. "
            "Use ONNX, or a model with kernel='linear'."
        )
    model = estimator._model.standard_form()
    return _by_normals(model) if _sum_cancels(model) else model


def _sum_cancels(model: Model) -> bool:
    """Whether a linear kernel's sum over support vectors would lose the decision values' digits."""
    if model.normals is None or not len(model.support):
        return False
    vectors: Any = model.support_vectors[:: len(model.support) // _TRIED_ROWS + 1]
    exact = dense(vectors @ model.normals.T)
    drift = np.abs(dense(vectors @ model.summed_normals().T) - exact).max()
    largest_kernel_value = float(row_norms(model.support_vectors, squared=True).max())
    mass = float(abs(sp.csr_array(model.coef_matrix())).sum(axis=0).max())
    rounding = EPSILON * largest_kernel_value * mass
    return bool(drift + rounding > _MOST_ERROR * max(float(exact.std(axis=0).max()), 1e-300))


def _by_normals(model: Model) -> Model:
    """The same functions, each with its normal vector as its one support vector.

    That of a pair of classes counts as a vector of the first, with a coefficient of 1 against the
    second.
    """
    classes = len(model.n_support)
    count = len(model.intercept)
    first, second = np.triu_indices(max(classes, 2), 1)
    dual_coef = np.zeros((len(second[first == 0]), count))
    dual_coef[second - 1, np.arange(count)] = 1
    normals: Any = model.normals
    return replace(
        model,
        support=np.arange(count, dtype=np.int32),
        support_vectors=normals if sp.issparse(normals) else np.ascontiguousarray(normals),
        n_support=np.bincount(first, minlength=classes).astype(np.int32),
        dual_coef=dual_coef,
    )


def to_sklearn(estimator: Any) -> Any:
    model = standard_form(estimator)
    if not (kernel := model.kernel).in_sklearn:
        raise ValueError(f"scikit-learn's SVMs have no {kernel.name} kernel. Use softhull.save.")
    theirs = alike(_sklearn.SVMS[estimator._standard_name], estimator)
    theirs.kernel = kernel.argument
    theirs.degree = kernel.degree
    theirs.coef0 = kernel.coef0
    fitted = {f"{name}_": getattr(model, name) for name in SHARED} | {"class_weight_": np.empty(0)}
    sign = 1
    n_support = model.n_support.repeat(2)
    sigmoids = (np.empty(0), np.empty(0))
    if isinstance(model, Classifier):
        sign = model.sign
        n_support = model.n_support.copy()
        sigmoids = (model.prob_a, model.prob_b)
        fitted |= {"classes_": model.classes, "class_weight_": model.class_weight}
        if hasattr(estimator, "budget"):
            theirs.C = float(np.median(model.C))
        if len(model.prob_a) and "probability" not in theirs.get_params():
            warnings.warn(
                "This scikit-learn's SVMs have no probabilities, so the converted model has none.",
                UserWarning,
                stacklevel=3,
            )
            sigmoids = np.empty(0), np.empty(0)
    elif isinstance(model, Detector):
        fitted["offset_"] = model.offset
    sparse = sp.issparse(model.support_vectors)
    layout = views.every_entry_stored if sparse else np.ascontiguousarray
    fitted = copy.deepcopy(fitted | {"dual_coef_": layout(dense(model.dual_coef))})
    if sparse:
        vectors = fitted["support_vectors_"] = sp.csr_matrix(fitted["support_vectors_"])
        vectors.indices, vectors.indptr = (
            a.astype(np.int32) for a in (vectors.indices, vectors.indptr)
        )
    if hasattr(kept := model.kept_rows, "shape"):  # only the support vectors were kept
        fitted["support_"] = np.arange(len(model.support), dtype=np.int32)
        fitted["shape_fit_"] = np.shape(cast(Any, kept))
    vars(theirs).update(fitted)
    _sklearn.complete_fit(theirs, sign, kernel.gamma, n_support, sigmoids, kept)
    return theirs
