"""Fitted models in the form that scikit-learn knows."""

import copy
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import svm

from softhull._arrays import dense
from softhull.estimators import views
from softhull.models.classifier import Classifier
from softhull.models.model import Model
from softhull.models.novelty import Detector

# Fields of a model that scikit-learn's estimators have as attributes, with an underscore after.
SHARED = "support", "support_vectors", "dual_coef", "intercept", "shape_fit", "fit_status", "n_iter"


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
    if not hasattr(type(estimator), "_standard_name"):
        raise TypeError(f"Expected one of softhull's estimators, not {type(estimator).__name__}.")
    if not isinstance(estimator._model, Model):
        raise ValueError(
            f"{type(estimator).__name__} holds weights, and this format holds support vectors. "
            "Use ONNX, or a model with kernel='linear'."
        )
    model = estimator._model.standard_form()
    if model.held_normals is not None:
        vectors: Any = model.support_vectors[:100]
        exact = dense(vectors @ model.held_normals.T)
        slip = np.abs(dense(vectors @ model.summed_normals().T) - exact).max(initial=0)
        if slip > 1e-4 * max(1.0, float(exact.std()) if exact.size else 0):
            warnings.warn(
                f"The exported model's decision values are off by about {slip:.2g}, since its sum "
                "over support vectors cancels. Scale the data or lower C, or use coef_ and "
                "intercept_.",
                UserWarning,
                stacklevel=4,
            )
    return model


def to_sklearn(estimator: Any) -> Any:
    model = standard_form(estimator)
    if not (kernel := model.kernel).in_sklearn:
        raise ValueError(f"scikit-learn's SVMs have no {kernel.name} kernel. Use softhull.save.")
    kind = getattr(svm, estimator._standard_name)
    theirs = alike(kind, estimator)
    theirs.kernel, theirs.degree, theirs.coef0 = kernel.argument, kernel.degree, kernel.coef0
    fitted = {f"{name}_": getattr(model, name) for name in SHARED}
    fitted |= {"class_weight_": np.empty(0), "_probA": np.empty(0), "_probB": np.empty(0)}
    sign, sparse = 1, sp.issparse(model.support_vectors)
    if isinstance(model, Classifier):
        sign = model.sign
        fitted |= {"classes_": model.classes, "class_weight_": model.class_weight}
        fitted |= {"_probA": model.prob_a, "_probB": model.prob_b}
        if hasattr(estimator, "budget"):
            theirs.C = float(np.median(model.C))
    elif isinstance(model, Detector):
        fitted["offset_"] = model.offset
    calibrated, dual_coef = bool(len(fitted["_probA"])), dense(model.dual_coef)
    theirs.probability = calibrated or kind().probability
    layout = views.every_entry_stored if sparse else np.ascontiguousarray
    fitted |= {
        "dual_coef_": layout(dual_coef),
        "_dual_coef_": layout(sign * dual_coef),
        "_intercept_": sign * model.intercept,
        "_sparse": sparse,
        "_gamma": kernel.gamma,
        "_n_support": model.n_support.repeat(1 if isinstance(model, Classifier) else 2),
        "_effective_probability": calibrated,
        "_num_iter": np.atleast_1d(model.n_iter),
    }
    fitted = copy.deepcopy(fitted)
    if sparse:
        vectors = fitted["support_vectors_"] = sp.csr_matrix(fitted["support_vectors_"])
        vectors.indices, vectors.indptr = (
            a.astype(np.int32) for a in (vectors.indices, vectors.indptr)
        )
    if (kept := model.kept_rows) is not None:
        fitted["_BaseLibSVM__Xfit"] = kept
        if hasattr(kept, "shape"):  # only the support vectors were kept
            fitted["support_"] = np.arange(len(model.support), dtype=np.int32)
            fitted["shape_fit_"] = kept.shape
    vars(theirs).update(fitted)
    return theirs
