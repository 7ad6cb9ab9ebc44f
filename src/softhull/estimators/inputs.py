"""Checking what users pass, and resolving the parameters that depend on it."""

import math
import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.validation import assert_all_finite, check_array, column_or_1d, validate_data

from softhull._arrays import Floats, Indices, Table, spans, take_rows
from softhull.estimators.lazy import is_lazy
from softhull.kernels.formula import overflow

_FLOATS = [np.dtype(np.float64), np.dtype(np.float32)]


@dataclass(frozen=True)
class Sample:
    """The rows that take part in a fit, which are those with weight."""

    rows: Indices  # among the caller's
    y: Any  # targets, or class numbers from 0
    sample_weight: Floats
    weight: Floats  # with the class weights
    fold: Indices | None = None  # in which each row is held out, to calibrate probabilities


def table(estimator: Any, X: Table, kernel: Any, fitting: bool) -> Table:
    """X as a float array or a canonical CSR matrix; a kernel function gets it as it came."""
    if callable(kernel):
        if not hasattr(X, "__len__") and not hasattr(X, "shape"):
            raise TypeError(f"X must be a collection of rows, not {type(X).__name__}.")
        validate_data(estimator, X, reset=fitting, skip_check_array=True)
        if (X.shape[0] if hasattr(X, "shape") else len(X)) == 0:
            raise ValueError("X has no rows.")
        return X.tocsr() if sp.issparse(X) else X
    if kernel == "precomputed" and sp.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported. Pass X.toarray().")
    if sp.issparse(X) and X.format in ("csr", "csc"):
        # SciPy's own loops would read out of bounds on a damaged matrix.
        type(X)((X.data, X.indices, X.indptr), shape=X.shape).check_format()
    if (
        _is_clean(X)
        and not hasattr(estimator, "feature_names_in_")
        and (fitting or X.shape[1] == estimator.n_features_in_)
    ):
        if fitting:
            estimator.n_features_in_ = X.shape[1]
    else:
        X = validate_data(estimator, X, reset=fitting, accept_sparse="csr", dtype=_FLOATS)
    if kernel == "precomputed" and fitting and X.shape[0] != X.shape[1]:
        raise ValueError(f"Precomputed matrix must be a square matrix, but its shape is {X.shape}.")
    if sp.issparse(X) and not X.has_canonical_format:
        X = X.astype(np.float64)  # a copy, so the caller's stays as it is
        X.sum_duplicates()
    return X


def remote_table(estimator: Any, X: Any) -> Table:
    """A Dask array to fit on, checked by the workers."""
    from softhull.kernels.shards import RemoteRows

    rows = RemoteRows.of(X)
    vars(estimator).pop("feature_names_in_", None)
    estimator.n_features_in_ = rows.shape[1]
    return rows


def _is_clean(X: Any, dimensions: int = 2) -> bool:
    """Whether X needs none of scikit-learn's checks, which take longer than a small fit does."""
    if type(X) is not np.ndarray or X.ndim != dimensions or X.dtype not in _FLOATS or not X.size:
        return False
    return bool(math.isfinite(np.einsum(X, range(dimensions), [])) and X.flags.aligned)


def check_parameters(estimator: Any) -> None:
    for name in estimator._parameter_constraints:
        value = getattr(estimator, name)
        plain = value is None or isinstance(value, int | float | str)
        check: Any = _check_parameter if plain else _check_parameter.__wrapped__
        check(type(estimator), name, value)


@lru_cache(maxsize=1024, typed=True)
def _check_parameter(kind: Any, name: str, value: Any) -> None:
    validate_parameter_constraints(kind._parameter_constraints, {name: value}, kind.__name__)


def targets(estimator: Any, y: Any, count: int, dtype: Any) -> Any:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    y = np.asarray(y) if is_lazy(y) else y
    if _is_clean(y, 1) or (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biu"):
        y = np.asarray(y, dtype)
    else:
        y = column_or_1d(y, dtype=dtype, warn=True)
        assert_all_finite(y, input_name="y")
    if len(y) != count:
        raise ValueError(f"X and y have inconsistent numbers of samples: {count} and {len(y)}.")
    return y


def weights(sample_weight: Any, count: int) -> Floats:
    if sample_weight is None:
        return np.ones(count)
    if np.isscalar(sample_weight):
        sample_weight = np.full(count, sample_weight)
    weight: Floats = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weight.shape != (count,):
        raise ValueError(f"sample_weight has shape {weight.shape}, but X has {count} rows.")
    if not (weight > 0).any():
        raise ValueError("Invalid input - all samples have zero or negative weights.")
    if (weight < 0).any():
        warnings.warn("Rows with a negative sample_weight are left out.", UserWarning, stacklevel=4)
    return np.maximum(weight, 0)


def resolve_gamma(gamma: str | float, X: Table, sample: Sample) -> float:
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1 / int(X.shape[1])
    if len(sample.rows) < X.shape[0]:
        X = take_rows(X, sample.rows)
    variance = _variance(X, sample.sample_weight / sample.sample_weight.sum())
    resolved = 1 / (int(X.shape[1]) * variance) if variance else 1.0
    if not 0 < resolved < math.inf:
        raise overflow()
    return resolved


def _variance(X: Table, share: Floats) -> float:
    """Of all entries, with each row counted by its share."""
    count, width = X.shape
    if sp.issparse(X) and count * width > 2**18:
        stored = np.diff(X.indptr)
        each = np.repeat(share / width, stored)
        mean = (each * X.data).sum()
        return float(
            (each * (X.data - mean) ** 2).sum() + (share * (1 - stored / width)).sum() * mean**2
        )
    X = X.toarray() if sp.issparse(X) else X  # so that small fits agree to the last bit
    origin = float(X[np.zeros(1, np.int64)][0, 0])  # makes constant data exactly zero
    means, squares = X.by_row(_moments, origin) if hasattr(X, "by_row") else _moments(X, origin)
    return float((share * (squares + (means - (share * means).sum()) ** 2)).sum())


def _moments(X: Table, origin: float) -> Floats:
    """The mean of each row less the origin, and its variance."""
    count, width = X.shape
    out = means, squares = np.empty((2, count))
    for part in spans(count, 2**16 / width):
        block = np.subtract(X[part], origin, dtype=np.float64, order="C")
        means[part] = np.einsum("ij->i", block) / width
        block -= means[part, None]
        squares[part] = np.einsum("ij,ij->i", block, block) / width
    return out
