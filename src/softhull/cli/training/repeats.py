"""Rows that are in a table twice, as opposed to rows that happen to be equal."""

import numpy as np
import scipy.sparse as sp
from scipy.special import bdtrc

from softhull._arrays import Indices, Mask, Matrix
from softhull.cli.training.dataset import Dataset
from softhull.encoding import matrices
from softhull.engine.training import copies

_LEAST_SHARE = 0.02  # of the rows; fewer copies cannot move a score by much
_LEAST_KINDS = 20  # of row; fewer are categories
_UNLIKELY = 1e-3


def within(data: Dataset) -> Indices | None:
    """For each row, a number that only its copies share. None if chance explains the equal rows."""
    X = _comparable(data.X)
    found = copies.of_rows(X, data.numbered_targets())
    if found is None:
        return None
    _, first, sizes = np.unique(found, return_index=True, return_counts=True)
    if len(first) < _LEAST_KINDS or data.rows - len(first) < max(3, _LEAST_SHARE * data.rows):
        return None
    # Two texts differ in many words, so they count as two cells.
    columns = [*range(len(data.features)), *data.features.counts]
    distinct = matrices.taken(X[first], columns)
    return None if _recur_by_nature(distinct, np.flatnonzero(sizes > 1)) else found


def _comparable(X: Matrix) -> Matrix:
    """With a number for each gap, so that two gaps are equal."""
    values = matrices.entries(X).values
    return matrices.with_values(X, np.where(np.isnan(values), -np.finfo(np.float32).max, values))


def _recur_by_nature(distinct: Matrix, repeated: Indices) -> bool:
    """Then most of them also have a twin that differs in just one cell. Copies seldom do."""
    rows = sp.csr_array(distinct)
    rows.eliminate_zeros()
    by_column = rows.tocsc()
    filled = np.diff(rows.indptr)
    count = int(np.clip(1e8 / (rows.nnz + 1), 10, 100))
    have_twins = []
    for row in np.random.default_rng(0).permutation(repeated)[:count]:
        own = slice(rows.indptr[row], rows.indptr[row + 1])
        others = by_column[:, rows.indices[own]]
        equal = others.data == np.repeat(rows.data[own], np.diff(others.indptr))
        shared = np.bincount(others.indices, 1.0 + equal, len(filled))
        have_twins.append((filled + filled[row] - shared == 1).any())
    return bool(np.mean(have_twins) > 0.5)


def trained_on(X: Matrix, y: Indices, rows: int, has_copies: bool) -> Mask:
    """Which of those after the first `rows` are among the first, with the same target too.

    None is, if they match no more often than the first rows match each other by nature.
    """
    kinds = np.unique(copies.hashes(_comparable(X)), return_inverse=True)[1]
    kinds = np.unique(kinds * (y.max() + 1) + y, return_inverse=True)[1]
    sizes = np.bincount(kinds[:rows], minlength=kinds.max() + 1)
    matched = sizes[kinds[rows:]] > 0
    natural = 0.0 if has_copies else np.mean(sizes[kinds[:rows]] > 1)
    # The natural share is itself an estimate, so it gets two standard errors.
    natural = min(natural + 2 * np.sqrt(natural * (1 - natural) / rows), 1)
    beyond_chance = bdtrc(matched.sum() - 1, len(matched), natural) < _UNLIKELY
    return np.asarray(matched & beyond_chance)
