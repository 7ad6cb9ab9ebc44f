"""How far rows lie apart, which gives gamma its scale. Each row counts by its share."""

from collections.abc import Callable
from functools import partial

import numpy as np

from softhull import _core, _threads
from softhull._arrays import Floats, Numeric, Reals, RemoteRows, map_blocks, spans

_BLOCK = 2**16  # values to take at a time, which stay in the cache
_DENSE_UP_TO = 2**18  # values; so small a sparse matrix agrees with its dense form to the last bit


def variance(X: Numeric, share: Floats) -> float:
    """Of all entries together, as scikit-learn takes it."""
    count, width = X.shape
    if not isinstance(X, np.ndarray | RemoteRows):
        if count * width <= _DENSE_UP_TO:
            return variance(X.toarray(), share)
        stored = np.diff(X.indptr)
        each = np.repeat(share / width, stored)
        mean = (each * X.data).sum()
        zeros = (share * (1 - stored / width)).sum()
        return float((each * (X.data - mean) ** 2).sum() + zeros * mean**2)
    origin = float(X[np.zeros(1, np.int64)][0, 0])  # which makes constant data exactly zero
    means, squares = np.hstack(map_blocks(partial(_moments, origin), X))
    return float((share * (squares + (means - (share * means).sum()) ** 2)).sum())


def _moments(origin: float, X: Reals) -> Floats:
    """The mean of each row less the origin, and its variance."""
    out = np.empty((2, len(X)))
    rows = np.require(X, requirements=["C", "A"])
    _core.moments(rows, origin, _threads.count(), out)
    return out


def mean_distance(distance: Callable[[Reals, Reals], Reals], X: Numeric, share: Floats) -> float:
    """From the mean row, for a distance that is a sum over the features."""
    if isinstance(X, np.ndarray | RemoteRows):
        origin = X[np.zeros(1, np.int64)][0].astype(np.float64)
        mean = origin + sum(map_blocks(partial(_weighted_sum, np.subtract, origin), X, share))
        return float(np.sum(map_blocks(partial(_weighted_sum, distance, mean), X, share)))
    column = np.unique(X.indices, return_inverse=True)[1]  # needs no memory for unused columns
    each = np.repeat(share, np.diff(X.indptr))
    mean = np.bincount(column, each * X.data).astype(np.float64)
    zeros = np.maximum(1 - np.bincount(column, each), 0)
    stored = (each * distance(X.data, mean[column])).sum()
    return float(stored + (zeros * distance(np.zeros(len(mean)), mean)).sum())


def _weighted_sum(
    compare: Callable[[Reals, Reals], Reals], row: Floats, X: Reals, share: Floats
) -> Floats:
    parts = spans(len(X), _BLOCK / len(row))
    return sum((np.einsum("i,ij->j", share[i], compare(X[i], row)) for i in parts), 0 * row)
