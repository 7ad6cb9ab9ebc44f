"""Rows that are copies of each other, which a split must keep on one side.

A model that has seen one copy of a row has seen the row. But rows of a few categories recur by
nature, and new rows will repeat them too, so those count as separate observations.
"""

import pickle
from typing import cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from softhull import _threads
from softhull._arrays import Floats, Indices, Matrix, RemoteRows, Rows, map_blocks, spans

_STRIP = 2**16  # values, whose temporary arrays stay in the cache
_SAMPLED_VALUES = 2**20  # which tell how often the values of a column agree
_BEYOND_CHANCE = 3  # times as many equal pairs of rows as independent columns would give
_SAME_TARGET = 0.25  # of the difference between any two targets, which copies stay under


def of_rows(X: Rows, y: Floats | Indices, rows: Indices | slice = slice(None)) -> Indices | None:
    """For each of these rows, a number that only its copies share. None if chance explains them.

    `y` has their classes as integers, or their targets as floats. The numbers rise with the rows'
    first appearance.
    """
    numeric = _as_numbers(X)
    keys = _pickled(X) if numeric is None else np.concatenate(map_blocks(hashes, numeric))
    _, first, numbers, sizes = np.unique(
        keys[rows], return_index=True, return_inverse=True, return_counts=True
    )
    count = len(numbers)
    if len(sizes) == count:
        return None
    equal_pairs = float((sizes * (sizes - 1.0)).sum()) / (count * (count - 1.0))
    if numeric is not None and equal_pairs < _BEYOND_CHANCE * _chance_of_a_repeat(numeric):
        return None
    if not _agree(y, first[numbers]):
        return None
    return np.asarray(np.argsort(np.argsort(first))[numbers])


def _as_numbers(X: Rows) -> Matrix | RemoteRows | None:
    """A kernel function's rows may be anything."""
    if isinstance(X, RemoteRows) or sp.issparse(X):
        return cast(Matrix, X)
    table = np.asarray(X) if hasattr(X, "shape") else None
    return table if table is not None and table.ndim == 2 and table.dtype.kind in "biuf" else None


def _pickled(X: Rows) -> Indices:
    rows = list(np.asarray(X, object)) if hasattr(X, "shape") else list(cast(list[object], X))
    known: dict[bytes, int] = {}
    try:
        return np.array([known.setdefault(pickle.dumps(row), len(known)) for row in rows])
    except (pickle.PicklingError, TypeError, AttributeError):  # Only their identity is left.
        return np.array([id(row) for row in rows])


def hashes(X: Matrix) -> NDArray[np.uint64]:
    """Equal for equal rows, in any precision and whether they are dense or sparse."""
    count, width = X.shape
    if isinstance(X, np.ndarray):
        factors = _factors(np.arange(width))

        def of_strip(strip: slice) -> NDArray[np.uint64]:
            rows = X[strip]
            parts = spans(len(rows), _STRIP / width)
            return np.concatenate([_mixed(rows[part], factors).sum(axis=1) for part in parts])

        return np.concatenate(_threads.in_strips(of_strip, count, width))
    out = np.empty(count, np.uint64)
    for part in spans(count, _STRIP / (X.nnz / count + 1)):
        starts = X.indptr[part.start : part.stop + 1]
        entries = slice(starts[0], starts[-1])
        sums = np.zeros(starts[-1] - starts[0] + 1, np.uint64)
        np.cumsum(_mixed(X.data[entries], _factors(X.indices[entries])), out=sums[1:])
        out[part] = np.diff(sums[starts - starts[0]])
    return out


def _factors(columns: NDArray[np.int32 | np.int64]) -> NDArray[np.uint64]:
    """An odd number for each column, which looks random."""
    bits = (columns.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> np.uint64(31)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray(bits | np.uint64(1))


def _mixed(values: NDArray[np.floating], factors: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """A row's hash is the sum of these, which wraps around and so is exact. Zero gives zero."""
    _threads.checkpoint()
    bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # The sum turns -0 into 0.
    bits ^= bits >> np.uint64(32)
    bits *= factors
    bits ^= bits >> np.uint64(29)
    return np.asarray(bits)


def _chance_of_a_repeat(X: Matrix | RemoteRows) -> float:
    """That two rows would be equal, if each column were shuffled by itself."""
    count, width = X.shape
    filled = cast(sp.csr_array, X).nnz / count if sp.issparse(X) else width
    size = int(np.clip(_SAMPLED_VALUES / (filled + 1), min(count, 20), count))
    rows = np.sort(np.random.default_rng(0).choice(count, size, replace=False))
    entries = sp.coo_array(X[rows])
    entries.eliminate_zeros()
    if not entries.nnz:
        return 1.0
    column = np.unique(entries.col, return_inverse=True)[1]
    value = np.unique(entries.data, return_inverse=True)[1]
    cells, sizes = np.unique(column * entries.nnz + value, return_counts=True)
    zeros = size - np.bincount(column)
    agreeing = np.bincount(cells // entries.nnz, sizes**2.0) + zeros**2.0
    return float(np.exp(np.log(agreeing / size**2).sum()))


def _agree(y: Floats | Indices, first: Indices) -> bool:
    """Whether the later copies have the target of their first, far more than any two rows do."""
    later = first != np.arange(len(first))
    if y.dtype.kind != "f":
        apart = np.mean(y[later] != y[first[later]])
        by_chance = 1 - np.sum((np.unique_counts(y).counts / len(y)) ** 2)
    else:
        apart = np.mean((y[later] - y[first[later]]) ** 2)
        by_chance = 2 * np.var(y)
    return bool(apart <= _SAME_TARGET * by_chance)
