"""Fitted models in the form that scikit-learn knows."""

import copy
import warnings
from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from softhull import _sklearn
from softhull._arrays import dense, shape_of
from softhull.engine.models.model import Model
from softhull.engine.models.readouts import Calibration, Classes
from softhull.engine.models.standard import standard_form, support_vectors_of
from softhull.estimators import views
from softhull.formats import state
from softhull.formats.schema import State

_SHARED = (
    "support_",
    "support_vectors_",
    "intercept_",
    "shape_fit_",
    "fit_status_",
    "n_iter_",
    "classes_",
    "class_weight_",
    "offset_",
)


def alike(kind: type[BaseEstimator], estimator: BaseEstimator) -> BaseEstimator:
    """An estimator of this kind, with the parameters that the two share and the same features."""
    names = kind().get_params().keys() & estimator.get_params(deep=False).keys()
    other = kind(**{name: getattr(estimator, name) for name in names})
    return with_attributes(other, estimator, ("n_features_in_", "feature_names_in_"))


def with_attributes(
    estimator: BaseEstimator, source: BaseEstimator, names: Iterable[str]
) -> BaseEstimator:
    """With copies of those of these attributes that the source has."""
    vars(estimator).update(
        {n: copy.deepcopy(getattr(source, n)) for n in names if hasattr(source, n)}
    )
    return estimator


def standard_model(estimator: BaseEstimator) -> Model:
    """The estimator's model, for a library that predicts from support vectors alone."""
    if hasattr(estimator, "n_vectors"):
        raise ValueError(
            "This format holds support vectors of each class, and a ReducedSet's vectors are "
            "shared. Use ONNX, the C export or softhull.save."
        )
    if not hasattr(type(estimator), "_standard_name"):
        raise TypeError(f"Expected one of softhull's estimators, not {type(estimator).__name__}.")
    refuse_most_probable(estimator._model)
    return standard_form(estimator._model)


def refuse_most_probable(model: Model) -> None:
    if isinstance(model.readout, Classes) and model.readout.calibration.decides:
        raise ValueError(
            "This model predicts the most probable class, and that format goes by the side of the "
            "boundary. Use ONNX, the C export or softhull.save."
        )


def to_sklearn(estimator: BaseEstimator) -> BaseEstimator:
    model = standard_model(estimator)
    expansion = support_vectors_of(model)
    readout = model.readout
    kernel = model.kernel
    if not kernel.in_sklearn:
        raise ValueError(f"scikit-learn's SVMs have no {kernel.name} kernel. Use softhull.save.")
    theirs = alike(_sklearn.SVMS[estimator._standard_name], estimator)
    theirs.kernel = kernel.argument
    theirs.degree = kernel.degree
    theirs.coef0 = kernel.coef0
    if hasattr(estimator, "budget"):
        theirs.C = float(np.median(estimator.C_))
    calibration = readout.calibration if isinstance(readout, Classes) else Calibration()
    if len(calibration.prob_a) and "probability" not in theirs.get_params():
        warnings.warn(
            "This scikit-learn's SVMs have no probabilities, so the converted model has none.",
            UserWarning,
            stacklevel=3,
        )
        calibration = Calibration()
    vars(theirs).update(_attributes(model))
    n_support = expansion.n_support.repeat(1 if isinstance(readout, Classes) else 2)
    sigmoids = calibration.prob_a, calibration.prob_b
    kept = expansion.kept_rows
    _sklearn.complete_fit(theirs, readout.sign, kernel.gamma, n_support, sigmoids, kept)
    return theirs


def _attributes(model: Model) -> State:
    """Copies of the public ones that scikit-learn's estimators have, in its layout."""
    expansion = support_vectors_of(model)
    entries = state.kernel_entries(model)
    fitted: State = {"class_weight_": np.empty(0)}
    fitted |= copy.deepcopy({name: entries[name] for name in _SHARED if name in entries})
    fitted["dual_coef_"] = np.array(dense(expansion.dual_coef), order="C")
    if sp.issparse(expansion.support_vectors):
        vectors = sp.csr_matrix(fitted["support_vectors_"])
        vectors.indices = vectors.indices.astype(np.int32)
        vectors.indptr = vectors.indptr.astype(np.int32)
        fitted["support_vectors_"] = vectors
        fitted["dual_coef_"] = views.every_entry_stored(fitted["dual_coef_"])
    kept = expansion.kept_rows
    if kept is not None and hasattr(kept, "shape"):  # Only the support vectors were kept.
        fitted["support_"] = np.arange(len(expansion.support), dtype=np.int32)
        fitted["shape_fit_"] = shape_of(kept)
    return fitted
