"""Which rows are held out, and the folds in which the rest are tuned."""

from dataclasses import dataclass

import numpy as np

from softhull._arrays import Floats, Indices
from softhull.cli.training.dataset import Dataset
from softhull.engine.training.folds import joined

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
    together: Indices | None  # of the file's rows: calibration keeps those of one number together
    how: str  # what the held-out rows are


def plan(data: Dataset, seed: int) -> Split:
    _check(data)
    random = np.random.default_rng(seed)
    own = np.arange(data.rows)
    whole = joined(data.groups.codes if data.groups else None, data.copies)
    if data.order is None:
        checks = _pairs(_folds(data, own, whole, random))
        together = whole
    else:
        times = _times(data.order.times, whole)
        checks = _pairs(_stretches(times, FOLDS))[::-1]
        together = _stretches(times, _STRETCHES)
    kept, held = checks[0]
    units = None if whole is None else whole[held]
    if data.test:
        kept = own
        held = np.arange(data.rows, len(data.y))
        units = None
    elif data.order:
        units = _stretches(times[held], _STRETCHES)
    if data.order is None:
        tuning = _pairs(_folds(data, kept, whole, random))
    else:  # Each fold is scored by a model of all the time before it.
        stretch = _stretches(times[kept], FOLDS + 1)
        steps = range(1, stretch.max(initial=0) + 1)
        tuning = [(np.flatnonzero(stretch < k), np.flatnonzero(stretch == k)) for k in steps]
    if data.task == "classification":
        tuning = [pair for pair in tuning if len(np.unique(data.y[kept[pair[0]]])) > 1]
        checks = [pair for pair in checks if len(np.unique(data.y[pair[0]])) > 1]
    if not tuning:
        by = data.order or data.groups
        raise ValueError(
            f"Split by {by and by.column!r}, too little is left to learn from: each part "
            "must have several values of it, and of the target."
        )
    return Split(kept, held, tuning, checks, units, together, _in_words(data, held))


def _check(data: Dataset) -> None:
    for column, values in filter(None, [data.groups, data.order]):
        count = len(np.unique(values))
        if count < _LEAST_UNITS:
            raise ValueError(f"Column {column!r} has {count} values, too few to split the rows by.")
    if data.task == "classification" and np.sum(np.unique_counts(data.y).counts >= _RARE) < 2:
        raise ValueError(
            f"Training needs two classes of {data.target!r} with {_RARE} rows or more."
        )


def _in_words(data: Dataset, held: Indices) -> str:
    if data.test:
        return f"those of {data.test}"
    copies = ", each with its copies" if data.copies is not None else ""
    if data.order:
        by = f"latest by {data.order.column!r}" if data.order.column else "last in the file's order"
        groups = f", in whole groups by {data.groups.column!r}" if data.groups else ""
        return f"the {by}{groups}{copies}"
    if data.groups:
        count = len(np.unique(data.groups.codes[held]))
        return f"from {count:,} whole groups by {data.groups.column!r}{copies}"
    return f"drawn at random{copies}"


def _pairs(fold: Indices) -> list[Pair]:
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(fold.max() + 1)]


def _folds(
    data: Dataset, rows: Indices, whole: Indices | None, random: np.random.Generator
) -> Indices:
    """Shuffled, with each class dealt evenly. A row of fold -1 is never scored."""
    labels = np.zeros(len(rows), np.int64)
    if data.task == "classification":
        labels = np.unique(data.y[rows], return_inverse=True)[1]
    if whole is not None:
        return _folds_of_groups(whole[rows], labels, random)
    order = random.permutation(len(rows))
    order = order[np.argsort(labels[order], kind="stable")]
    order = order[np.bincount(labels)[labels[order]] >= (_RARE if len(rows) == data.rows else 2)]
    fold = np.full(len(rows), -1)
    fold[order] = np.arange(len(order)) % FOLDS
    return fold


def _folds_of_groups(groups: Indices, labels: Indices, random: np.random.Generator) -> Indices:
    """Each goes to the fold that has fewest rows of its first row's class, and then of any."""
    _, first, groups, sizes = np.unique(groups, True, True, True)
    fold = np.zeros(len(sizes), np.int64)
    count = min(FOLDS, len(sizes))
    by_class = [[0] * count for _ in range(labels.max() + 1)]
    in_all = [0] * count
    for group in random.permutation(len(sizes)).tolist():
        own = by_class[labels[first[group]]]
        k = min(range(count), key=lambda k: (in_all[k] > 0, own[k], in_all[k]))
        fold[group] = k
        own[k] += int(sizes[group])
        in_all[k] += int(sizes[group])
    return np.asarray(fold[groups])


def _times(times: Floats, whole: Indices | None) -> Floats:
    """Rows that stay together count as of the first one's time."""
    if whole is None:
        return times
    begins = np.full(whole.max() + 1, np.inf)
    np.minimum.at(begins, whole, times)
    return begins[whole]


def _stretches(times: Floats, count: int) -> Indices:
    """About equal in rows, and numbered in order of time. Equal times stay together."""
    _, moment, sizes = np.unique(times, return_inverse=True, return_counts=True)
    stretch = ((np.cumsum(sizes) - sizes / 2) * count // len(times)).astype(np.int64)
    return np.asarray(np.unique(stretch, return_inverse=True)[1][moment])
