"""Which rows are held out, and the folds in which the rest are tuned."""

from dataclasses import dataclass

import numpy as np

from softhull._arrays import Indices
from softhull.tables.dataset import Dataset

FOLDS = 5

_RARE = 3  # rows; a class with fewer is never held out
_LEAST_UNITS = 3  # groups or times: one to hold out, and two to tune on
_STRETCHES = 10  # of the held-out time, which count as independent in an interval

Pair = tuple[Indices, Indices]  # the rows to fit, and those to score


@dataclass(frozen=True)
class Split:
    kept: Indices
    held: Indices
    tuning: list[Pair]  # positions in `kept`
    checks: list[Pair]  # which score each of the file's rows once
    units: Indices | None  # of the held-out rows: those of one unit are not independent
    how: str  # what the held-out rows are


def plan(data: Dataset, seed: int) -> Split:
    random, own = np.random.default_rng(seed), np.arange(data.rows)
    for name, values in (data.group, data.groups), (data.time, data.times):
        if values is not None and (count := len(np.unique(values))) < _LEAST_UNITS:
            raise ValueError(f"Column {name!r} has {count} values, too few to split the rows by.")
    checks = _pairs(_folds(data, own, random))
    if data.task == "classification" and np.sum(np.unique_counts(data.y).counts >= _RARE) < 2:
        raise ValueError(
            f"Training needs two classes of {data.target!r} with {_RARE} rows or more."
        )
    (kept, held), units, how = checks[0], None, "drawn at random"
    if data.groups is not None:
        units = data.groups[held]
        how = f"from {len(np.unique(units)):,} whole groups by {data.group!r}"
    if data.rows < len(data.X):
        kept, held, units = own, np.arange(data.rows, len(data.X)), None
        how = f"those of {data.test}"
    elif data.times is not None:
        stretch = _stretches(data, own, FOLDS)
        kept, held = own[stretch < stretch.max()], own[stretch == stretch.max()]
        units = _stretches(data, held, _STRETCHES)
        how = f"the latest by {data.time!r}"
    if data.times is None:
        tuning = _pairs(_folds(data, kept, random))
    else:  # Each fold is scored by a model of all the time before it.
        stretch = _stretches(data, kept, FOLDS + 1)
        steps = range(1, stretch.max() + 1)
        tuning = [(np.flatnonzero(stretch < k), np.flatnonzero(stretch == k)) for k in steps]
    if data.task == "classification":
        tuning = [pair for pair in tuning if len(np.unique(data.y[kept[pair[0]]])) > 1]
        checks = [pair for pair in checks if len(np.unique(data.y[pair[0]])) > 1]
    if not tuning:
        raise ValueError(
            f"Split by {data.time or data.group!r}, too little is left to learn from: each part "
            "must have several values of it, and of the target."
        )
    return Split(kept, held, tuning, checks, units, how)


def _pairs(fold: Indices) -> list[Pair]:
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(fold.max() + 1)]


def _folds(data: Dataset, rows: Indices, random: np.random.Generator) -> Indices:
    """Shuffled, with each class dealt evenly. A row of fold -1 is never scored."""
    labels = np.zeros(len(rows), np.int64)
    if data.task == "classification":
        labels = np.unique(data.y[rows], return_inverse=True)[1]
    if data.groups is not None:
        return _folds_of_groups(data.groups[rows], labels, random)
    order = random.permutation(len(rows))
    order = order[np.argsort(labels[order], kind="stable")]
    order = order[np.bincount(labels)[labels[order]] >= (_RARE if len(rows) == data.rows else 2)]
    fold = np.full(len(rows), -1)
    fold[order] = np.arange(len(order)) % FOLDS
    return fold


def _folds_of_groups(groups: Indices, labels: Indices, random: np.random.Generator) -> Indices:
    """Each goes to the fold that has fewest rows of its first row's class, and then of any."""
    _, first, groups, sizes = np.unique(groups, True, True, True)
    fold, count = np.zeros(len(sizes), np.int64), min(FOLDS, len(sizes))
    by_class, in_all = [[0] * count for _ in range(labels.max() + 1)], [0] * count
    for group in random.permutation(len(sizes)).tolist():
        own = by_class[labels[first[group]]]
        fold[group] = k = min(range(count), key=lambda k: (in_all[k] > 0, own[k], in_all[k]))
        own[k] += int(sizes[group])
        in_all[k] += int(sizes[group])
    return np.asarray(fold[groups])


def _stretches(data: Dataset, rows: Indices, count: int) -> Indices:
    """About equal in rows, and numbered in order of time. Equal times and groups stay whole."""
    assert data.times is not None
    times = data.times[rows]
    if data.groups is not None:  # A group counts as of its first row's time.
        begins = np.full(data.groups.max() + 1, np.inf)
        np.minimum.at(begins, data.groups[rows], times)
        times = begins[data.groups[rows]]
    _, moment, sizes = np.unique(times, return_inverse=True, return_counts=True)
    stretch = ((np.cumsum(sizes) - sizes / 2) * count // len(rows)).astype(np.int64)
    return np.asarray(np.unique(stretch, return_inverse=True)[1][moment])
