"""Many classes, one against one: scikit-learn's layout of the coefficients, and voting.

Support vectors are grouped by class. One of class c has its coefficient against class d in row
d of `dual_coef` if d < c, and otherwise in row d - 1. It is positive for a pair's first class.
"""

from typing import TypeVar

import numpy as np

from softhull import _core
from softhull._arrays import Floats, Indices, Mask, Sparse
from softhull.engine.kernels import evaluators
from softhull.engine.kernels.sparse import csr_of

Position = TypeVar("Position", int, Indices)


def index(first: Position, second: Position, classes: int) -> Position:
    """Where first < second stands among the pairs (0, 1), (0, 2), ..., (1, 2), ..."""
    return first * (2 * classes - first - 1) // 2 + second - first - 1


def unpacked(dual_coef: Floats, n_support: Indices) -> Sparse:
    """The coefficients as a CSR matrix, with a row per support vector and a column per pair."""
    classes = len(n_support)
    vector, line = np.nonzero(dual_coef.T)
    own = np.repeat(np.arange(classes), n_support)[vector]
    pair = index(np.minimum(own, line), np.maximum(own, line + 1), classes)
    starts = np.searchsorted(vector, np.arange(dual_coef.shape[1] + 1))
    return csr_of(dual_coef[line, vector], pair, starts, classes * (classes - 1) // 2)


def by_class(to_first: Floats | Mask, to_second: Floats | Mask, classes: int) -> Floats:
    """Each class's total over its pairs. The arrays have a row for each pair."""
    total = np.zeros((classes, to_first.shape[1]), np.result_type(to_first, np.int32))
    start = 0
    for first in range(classes - 1):
        pairs = slice(start, start + classes - 1 - first)
        total[first] += to_first[pairs].sum(axis=0, dtype=total.dtype)
        total[first + 1 :] += to_second[pairs]
        start = pairs.stop
    return total


def _tally(
    sums: Floats, intercept: Floats, pair_error: Floats, row_error: Floats, classes: int
) -> Floats:
    """Each class's wins and open votes."""
    counts = np.zeros((2, classes, sums.shape[1]))
    _core.tally(sums, intercept, pair_error, row_error, counts[0], counts[1])
    return counts


def votes(decisions: Floats, classes: int) -> Floats:
    zeros = np.zeros(len(decisions))
    return np.asarray(_tally(decisions, zeros, zeros, np.zeros(decisions.shape[1]), classes)[0])


def undecided(
    sums: Floats, intercept: Floats, pair_error: Floats, row_error: Floats, classes: int
) -> Indices:
    """The rows whose winner could change, if each sum errs by up to the product of two errors."""
    wins, open_votes = _tally(sums, intercept, pair_error, row_error, classes)
    return evaluators.undecided(wins, open_votes)


def one_against_rest(decisions: Floats, classes: int) -> Floats:
    """Votes, plus less than a third of a vote that grows with the summed decision values."""
    wins = decisions >= 0
    confidence = by_class(decisions, -decisions, classes)
    fraction: Floats = confidence / (3 * (np.abs(confidence) + 1))
    return by_class(wins, ~wins, classes) + fraction
