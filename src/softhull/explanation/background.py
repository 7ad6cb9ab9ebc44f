"""The rows against which others are explained."""

from typing import cast

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Indices, Matrix, dense
from softhull.engine.kernels import slopes

SAMPLE = 50  # rows
_SUMMARISED = 2000  # rows at most
_MOST_GROUPS = 16
_LEAST_OF_GROUP = 10  # rows, whose mean shows none of them


def sample(count: int, size: int = SAMPLE) -> Indices:
    """The same at every call."""
    return np.sort(np.random.default_rng(0).choice(count, min(size, count), replace=False))


def summarised_rows(count: int) -> Indices:
    return sample(count, _SUMMARISED)


def summary(X: Matrix) -> Matrix:
    """The means of equally large groups of similar rows."""
    groups = [np.arange(X.shape[0])]
    while len(groups) < _MOST_GROUPS and min(map(len, groups)) >= 2 * _LEAST_OF_GROUP:
        groups = [half for rows in groups for half in _halves(X, rows)]
    sizes = np.array([len(rows) for rows in groups])
    places = np.arange(len(groups)).repeat(sizes), np.concatenate(groups)
    averaging = sp.csr_array(((1 / sizes).repeat(sizes), places))
    means = averaging @ X
    return cast(Matrix, means.sorted_indices() if sp.issparse(means) else means)


def _halves(X: Matrix, rows: Indices) -> list[Indices]:
    """Across the direction in which they vary most, which a few steps of the power method find."""
    own = X[rows]
    along = np.random.default_rng(0).normal(size=(1, len(rows)))
    for _ in range(8):
        along = dense(slopes.inner_products(slopes.combined(along - along.mean(), own), own))
        along /= np.abs(along).max() or 1.0
    return np.array_split(rows[along[0].argsort(kind="stable")], 2)
