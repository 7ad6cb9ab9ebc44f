"""Array types, and helpers that every layer uses."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Reals: TypeAlias = NDArray[np.floating[Any]]  # float32 or float64
Indices: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Table: TypeAlias = Any  # rows of data: a float array, a CSR matrix, or what a callable kernel takes

EPSILON = float(np.finfo(np.float64).eps)


def spans(count: int, size: float) -> Iterator[slice]:
    """Cut range(count) into consecutive slices of at most `size`, and at least 1."""
    step = max(1, int(size))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def dot(a: Floats, b: Floats) -> float:
    """An inner product without BLAS, whose result would depend on its thread count."""
    return float((a * b).sum())


def count_rows(X: Table) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Table, rows: Indices | slice) -> Table:
    """Rows of an array, a CSR matrix, a data frame or a list, in the same kind of container."""
    if hasattr(type(X), "among"):  # on a cluster
        return X.among(rows)
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if isinstance(rows, slice) or hasattr(X, "shape"):
        return X[rows]
    return [X[i] for i in rows]
