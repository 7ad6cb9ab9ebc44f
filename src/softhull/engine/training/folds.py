"""The folds in which rows are held out."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from softhull._arrays import Indices

NEVER = -1  # the fold of a row that is not held out
_FEW_OF_CLASS = 30  # rows


def joined(first: Indices | None, second: Indices | None) -> Indices | None:
    """Units of rows that keep the units of both kinds whole. None leaves each row by itself."""
    if first is None or second is None:
        return second if first is None else first
    offset = int(first.max()) + 1
    size = offset + int(second.max()) + 1
    links = sp.coo_array((np.ones(len(first)), (first, offset + second)), (size, size))
    return np.asarray(connected_components(links, directed=False)[1][first], np.int64)


def stratified(
    labels: Indices, units: Indices | None, random: np.random.RandomState, count: int | None = None
) -> Indices:
    """A fold for each row. Rows with the same number in `units` share theirs.

    Each class's units are dealt in turn, the largest first. A class that lies in one fold is never
    held out, so that every fit without a fold has all the classes.
    """
    classes = int(labels.max()) + 1
    # Fewer folds serve for many classes, where the errors of many functions average out. But a fit
    # without a third of a few rows has markedly smaller decision values than that of all rows.
    count = count or (5 if classes == 2 or len(labels) < _FEW_OF_CLASS * classes else 3)
    if units is None:
        label_of_unit = labels
        sizes = np.ones(len(labels), np.int64)
    else:
        _, units, sizes = np.unique(units, return_inverse=True, return_counts=True)
        # A unit counts for its rarest class, which has the most need of being spread.
        by_rarity = np.argsort(np.bincount(labels)[labels], kind="stable")
        label_of_unit = labels[by_rarity[np.unique(units[by_rarity], return_index=True)[1]]]
    order = random.permutation(len(sizes))
    order = order[np.lexsort((-sizes[order], label_of_unit[order]))]
    fold = np.empty(len(sizes), np.int64)
    fold[order] = np.arange(len(order)) % count
    fold = fold if units is None else fold[units]
    present = np.bincount(labels * count + fold, minlength=classes * count).reshape(-1, count) > 0
    fold[present.sum(axis=1)[labels] < 2] = NEVER
    return fold


def first_few(fold: Indices, enough: int) -> Indices:
    """The same folds, without those that come after so many rows have been held out."""
    before = np.append(0, np.cumsum(np.bincount(fold[fold >= 0], minlength=1)))
    return np.where(before[fold] < enough, fold, NEVER)
