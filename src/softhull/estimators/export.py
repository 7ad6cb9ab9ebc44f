"""Fitted models in the form that scikit-learn and its exporters know."""

import copy
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import is_classifier

from softhull._arrays import Floats, Table
from softhull.estimators import state

_SHARED = ("support_", "support_vectors_", "dual_coef_", "intercept_", "shape_fit_", "fit_status_")
_SHARED_IF_SET = (
    "n_iter_",
    "n_features_in_",
    "feature_names_in_",
    "classes_",
    "class_weight_",
    "offset_",
)


def dense(matrix: Table) -> Floats:
    return np.array(matrix.toarray() if sp.issparse(matrix) else matrix, np.float64)


def alike(kind: Any, model: Any) -> Any:
    """An unfitted estimator of this kind, with the parameters that it shares with the model."""
    names = kind().get_params().keys() & model.get_params(deep=False).keys()
    return kind(**{name: getattr(model, name) for name in names})


def shared_attributes(model: Any) -> dict[str, Any]:
    names = [name for name in _SHARED + _SHARED_IF_SET if name in vars(model)]
    return {name: copy.deepcopy(getattr(model, name)) for name in names}


def summed_normals(model: Any) -> Table:
    return model._mixing().T.tocsr() @ model.support_vectors_


def recast(kind: Any, model: Any) -> Any:
    """An estimator of another kind, with the model's fitted attributes."""
    other = alike(kind, model)
    vars(other).update({k: v for k, v in vars(model).items() if "_" in (k[0], k[-1])}, _cache={})
    return other


def standard_form(model: Any) -> Any:
    """The same decision functions, as one of the five models that other libraries have."""
    if not hasattr(model, "_standard_form"):
        raise TypeError(f"Expected one of softhull's estimators, not {type(model).__name__}.")
    model._check_is_fitted()
    plain = model._standard_form()
    if plain._normals is not None:
        _check_cancellation(plain)
    return plain


def _check_cancellation(model: Any) -> None:
    """Others sum a linear model over its support vectors, where softhull keeps the normal."""
    vectors = model.support_vectors_[:100]
    slip = np.abs(dense(vectors @ (summed_normals(model) - model._normals).T)).max(initial=0)
    if slip > 1e-4 * max(1.0, float(np.abs(dense(vectors @ model._normals.T).std()))):
        warnings.warn(
            f"The exported model's decision values are off by about {slip:.2g}, since its sum over "
            "support vectors cancels. Scale the data or lower C, or use coef_ and intercept_.",
            UserWarning,
            stacklevel=5,
        )


def to_sklearn(model: Any) -> Any:
    plain = standard_form(model)
    kind = next(filter(None, (getattr(svm, base.__name__, None) for base in type(plain).__mro__)))
    theirs, fitted = alike(kind, plain), shared_attributes(plain)
    theirs.kernel, theirs.degree, theirs.coef0 = plain._kernel
    calibrated = bool(len(getattr(plain, "probA_", ())))
    theirs.probability = True if calibrated else kind().probability
    sparse, dual_coef = sp.issparse(plain.support_vectors_), dense(plain.dual_coef_)
    sign = -1 if len(getattr(plain, "classes_", ())) == 2 else 1
    layout = state.every_entry_stored if sparse else np.ascontiguousarray
    fitted |= {
        "dual_coef_": layout(dual_coef),
        "_dual_coef_": layout(sign * dual_coef),
        "_intercept_": sign * plain.intercept_,
        "_sparse": sparse,
        "_gamma": plain.gamma_,
        "_n_support": plain.n_support_.repeat(1 if is_classifier(plain) else 2),
        "_probA": plain.probA_.copy() if calibrated else np.empty(0),
        "_probB": plain.probB_.copy() if calibrated else np.empty(0),
        "_effective_probability": calibrated,
        "_num_iter": np.atleast_1d(plain.n_iter_),
    }
    fitted.setdefault("class_weight_", np.empty(0))
    if sparse:
        vectors = fitted["support_vectors_"] = sp.csr_matrix(fitted["support_vectors_"])
        vectors.indices, vectors.indptr = (
            a.astype(np.int32) for a in (vectors.indices, vectors.indptr)
        )
    if callable(theirs.kernel):
        fitted["_BaseLibSVM__Xfit"] = plain._kept
        if hasattr(plain._kept, "shape"):  # only the support vectors were kept
            fitted["support_"] = np.arange(len(plain.support_), dtype=np.int32)
            fitted["shape_fit_"] = plain._kept.shape
    vars(theirs).update(fitted)
    return theirs


def stand_in_for_onnx(model: Any, scope: Any) -> None:
    """Give the operator that skl2onnx has just declared for `model` to its scikit-learn twin."""
    from skl2onnx import get_model_alias

    twin = to_sklearn(model)
    if callable(twin.kernel) or twin.kernel == "precomputed":
        raise ValueError("ONNX has only the linear, poly, rbf and sigmoid kernels.")
    if not len(twin.support_):
        raise ValueError("This model is a constant, with no support vectors, as ONNX needs them.")
    for operator in scope.operators.values():
        if operator.raw_operator is model:
            operator.raw_operator, operator.type = twin, get_model_alias(type(twin))
    for key in (type(model), id(model)):
        scope.add_options(id(twin), (scope.options or {}).get(key))
