"""Checking what users pass, and resolving the parameters that depend on it."""

import math
import warnings
from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeAlias, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import assert_all_finite, check_array, column_or_1d, validate_data

from softhull import _threads
from softhull._arrays import Floats, Matrix, RemoteRows, Rows, count_rows, take_rows
from softhull._sklearn import validate_parameter_constraints
from softhull.engine.devices.base import Device
from softhull.engine.devices.lazy import in_memory, on_host
from softhull.engine.kernels import kernel_of, kernel_type
from softhull.engine.kernels.base import BuiltInKernel, Kernel, overflow
from softhull.engine.kernels.supplied import FunctionKernel
from softhull.engine.training.data import TrainingData

Constraints: TypeAlias = dict[str, list[object]]  # for each parameter, as scikit-learn states them

_MOST_COPIED = 2**23  # values, to leave out rows without weight; more may be a memory map
_FLOATS = [np.dtype(np.float64), np.dtype(np.float32)]


def training_rows(estimator: BaseEstimator, X: Any, device: Device) -> Rows:
    kernel = kernel_type(estimator.kernel)
    device.check(kernel)
    held = held_rows(estimator, X, device)
    return cast(Rows, table(estimator, X, kernel, fitting=True)) if held is None else held


def held_rows(estimator: BaseEstimator, X: Any, device: Device) -> RemoteRows | None:
    """X where it lies, if it is of the device's own kind."""
    held = device.hold(X, partial(check_array, dtype=_FLOATS, input_name="X"))
    if held is not None:
        vars(estimator).pop("feature_names_in_", None)
        estimator.n_features_in_ = held.shape[1]
    return held


def table(estimator: BaseEstimator, X: Any, kernel: type[Kernel], fitting: bool) -> Any:
    """X as a float array or a canonical CSR matrix; a kernel function gets it as it came."""
    if kernel is FunctionKernel:
        if not hasattr(X, "__len__") and not hasattr(X, "shape"):
            raise TypeError(f"X must be a collection of rows, not {type(X).__name__}.")
        if fitting:
            vars(estimator).pop("n_features_in_", None)
            vars(estimator).pop("feature_names_in_", None)
        # A row's length is the function's business, but named columns must be the same ones.
        named = hasattr(X, "columns") and hasattr(estimator, "feature_names_in_")
        if _is_table(X) if fitting else named:
            validate_data(estimator, X, reset=fitting, skip_check_array=True)
        if not count_rows(X):
            raise ValueError("X has no rows.")
        return X.tocsr() if sp.issparse(X) else X
    X = on_host(X)
    if kernel.pairwise and sp.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported. Pass X.toarray().")
    _check_indices(X)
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


def design_rows(estimator: BaseEstimator, X: Any, fitting: bool, whole: bool = False) -> Matrix:
    """X as a float array or a CSR matrix, where it lies if possible, for a `Design` to check.

    Unless `whole`, its values and the order of its columns go unchecked.
    """
    X = on_host(X)
    usable = type(X) is np.ndarray or (sp.issparse(X) and X.format == "csr")
    usable = usable and X.ndim == 2 and X.dtype in _FLOATS and 0 not in X.shape
    if whole or not usable or hasattr(estimator, "feature_names_in_"):
        _check_indices(X)
    elif fitting or X.shape[1] == getattr(estimator, "n_features_in_", X.shape[1]):
        if fitting:
            estimator.n_features_in_ = X.shape[1]
        return cast(Matrix, X)
    return cast(
        Matrix, validate_data(estimator, X, reset=fitting, accept_sparse="csr", dtype=_FLOATS)
    )


def not_finite(estimator: BaseEstimator, X: Matrix) -> ValueError:
    """For sums over X that are not finite. Raises scikit-learn's error if X itself is not."""
    assert_all_finite(X, estimator_name=type(estimator).__name__, input_name="X")
    return ValueError("Sums over X overflow float64: its values are too large. Scale the data.")


def _check_indices(X: Any) -> None:
    """SciPy's own loops would read out of bounds on a damaged matrix."""
    if sp.issparse(X) and X.format in ("csr", "csc"):
        type(X)((X.data, X.indices, X.indptr), shape=X.shape).check_format()


def _is_table(X: Any) -> bool:
    if hasattr(X, "shape"):
        return len(X.shape) == 2
    lengths = {len(row) if isinstance(row, list | tuple | np.ndarray) else 0 for row in X}
    return len(lengths) == 1 and 0 not in lengths


def _is_clean(X: Any, dimensions: int = 2) -> bool:
    """Whether X needs none of scikit-learn's checks, which take longer than a small fit does."""
    if type(X) is not np.ndarray or X.ndim != dimensions or X.dtype not in _FLOATS or not X.size:
        return False
    sums = _threads.in_strips(
        lambda i: np.einsum(X[i], range(dimensions), []), len(X), X.size / len(X)
    )
    return bool(math.isfinite(sum(sums)) and X.flags.aligned)


def check_parameters(estimator: BaseEstimator) -> None:
    for name in estimator._parameter_constraints:
        value = getattr(estimator, name)
        plain = value is None or isinstance(value, int | float | str)
        check = _check_parameter if plain else _check_parameter.__wrapped__
        check(cast(Hashable, type(estimator)), name, value)


@lru_cache(maxsize=1024, typed=True)
def _check_parameter(kind: type[BaseEstimator], name: str, value: object) -> None:
    validate_parameter_constraints(kind._parameter_constraints, {name: value}, kind.__name__)


def targets(estimator: BaseEstimator, y: Any, count: int, dtype: type | None) -> Any:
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
    check_count(y, count)
    return y


def numbers(estimator: BaseEstimator, y: Any, count: int) -> Floats:
    """A regressor's targets: a vector, or a matrix with more than one column."""
    if y is None or not has_columns(y):
        return cast(Floats, targets(estimator, y, count, np.float64))
    y = check_array(in_memory(y), dtype=np.float64, input_name="y")
    check_count(y, count)
    return cast(Floats, y)


def check_count(y: Any, count: int) -> None:
    given = y.shape[0]
    if given != count:
        raise ValueError(f"X and y have inconsistent numbers of samples: {count} and {given}.")


def has_columns(y: Any) -> bool:
    """Whether y is a matrix of more than one column."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    return len(shape) == 2 and shape[1] > 1


def weights(sample_weight: Any, count: int) -> Floats:
    if sample_weight is None:
        return np.ones(count)
    if np.isscalar(sample_weight):
        sample_weight = np.full(count, sample_weight)
    weight: Floats = check_array(
        on_host(sample_weight), ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weight.shape != (count,):
        raise ValueError(f"sample_weight has shape {weight.shape}, but X has {count} rows.")
    if not (weight > 0).any():
        raise ValueError("Invalid input - all samples have zero or negative weights.")
    if (weight < 0).any():
        warnings.warn("Rows with a negative sample_weight are left out.", UserWarning, stacklevel=4)
    return np.maximum(weight, 0)


def kernel_for(estimator: BaseEstimator, data: TrainingData, gamma: float | None = None) -> Kernel:
    """The estimator's kernel, with this gamma or else with its own resolved for the data."""
    kernel = kernel_of(estimator.kernel, 0, estimator.degree, estimator.coef0)
    X = cast(Floats, data.X)
    if not isinstance(kernel, BuiltInKernel):
        return kernel
    kernel.check(X)
    given = estimator.gamma if gamma is None else gamma
    if given == "scale":
        share = data.sample_weight / data.sample_weight.sum()
        if len(data.rows) < X.shape[0] and isinstance(X, np.ndarray) and X.size > _MOST_COPIED:
            share = np.bincount(data.rows, share, len(X)).astype(np.float64)
        elif len(data.rows) < X.shape[0]:
            X = take_rows(X, data.rows)
        given = kernel.scale_gamma(X, share)
        if not 0 < given < math.inf:
            raise overflow()
    return replace(kernel, gamma=1 / int(X.shape[1]) if given == "auto" else float(given))
