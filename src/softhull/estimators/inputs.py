"""Checking what users pass, and resolving the parameters that depend on it."""

import math
import warnings
from dataclasses import replace
from functools import lru_cache
from typing import Any, cast

import numpy as np
import scipy.sparse as sp
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.validation import assert_all_finite, check_array, column_or_1d, validate_data

from softhull._arrays import Floats, Rows, count_rows, take_rows
from softhull.devices.base import Device
from softhull.devices.lazy import in_memory
from softhull.kernels import kernel_of, kernel_type
from softhull.kernels.base import BuiltInKernel, Kernel, overflow
from softhull.kernels.supplied import FunctionKernel
from softhull.models.data import TrainingData

_FLOATS = [np.dtype(np.float64), np.dtype(np.float32)]


def training_rows(estimator: Any, X: Any, device: Device) -> Rows:
    device.check(kernel_type(estimator.kernel))
    if (held := device.hold(X)) is None:
        return cast(Rows, table(estimator, X, kernel_type(estimator.kernel), fitting=True))
    vars(estimator).pop("feature_names_in_", None)
    estimator.n_features_in_ = held.shape[1]
    return held


def table(estimator: Any, X: Any, kernel: type[Kernel], fitting: bool) -> Any:
    """X as a float array or a canonical CSR matrix; a kernel function gets it as it came."""
    if kernel is FunctionKernel:
        if not hasattr(X, "__len__") and not hasattr(X, "shape"):
            raise TypeError(f"X must be a collection of rows, not {type(X).__name__}.")
        if fitting:
            vars(estimator).pop("n_features_in_", None)
            vars(estimator).pop("feature_names_in_", None)
        # A row's length is the function's business, but named columns must be the same ones.
        if (
            _is_table(X)
            if fitting
            else hasattr(X, "columns") and hasattr(estimator, "feature_names_in_")
        ):
            validate_data(estimator, X, reset=fitting, skip_check_array=True)
        if not count_rows(X):
            raise ValueError("X has no rows.")
        return X.tocsr() if sp.issparse(X) else X
    if kernel.pairwise and sp.issparse(X):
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
    if kernel.pairwise and fitting and X.shape[0] != X.shape[1]:
        raise ValueError(f"Precomputed matrix must be a square matrix, but its shape is {X.shape}.")
    if sp.issparse(X) and not X.has_canonical_format:
        X = X.astype(np.float64)  # a copy, so the caller's stays as it is
        X.sum_duplicates()
    return X


def _is_table(X: Any) -> bool:
    if hasattr(X, "shape"):
        return len(X.shape) == 2
    lengths = {len(row) if isinstance(row, list | tuple | np.ndarray) else 0 for row in X}
    return len(lengths) == 1 and 0 not in lengths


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
    y = in_memory(y)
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


def kernel_for(estimator: Any, data: TrainingData, gamma: float | None = None) -> Kernel:
    """The estimator's kernel, with this gamma or else with its own resolved for the data."""
    kernel, X = (
        kernel_of(estimator.kernel, 0, estimator.degree, estimator.coef0),
        cast(Floats, data.X),
    )
    if not isinstance(kernel, BuiltInKernel):
        return kernel
    kernel.check(X)
    given = estimator.gamma if gamma is None else gamma
    if given == "scale":
        X = take_rows(X, data.rows) if len(data.rows) < X.shape[0] else X
        given = kernel.scale_gamma(X, data.sample_weight / data.sample_weight.sum())
        if not 0 < given < math.inf:
            raise overflow()
    return replace(kernel, gamma=1 / int(X.shape[1]) if given == "auto" else float(given))
