"""Finding an order of the rows in which each is like the last: by a clock, or in the file."""

import re

import numpy as np

from softhull._arrays import Floats, Indices
from softhull.tables import likeness, matrices, numerals
from softhull.tables.dataset import Dataset, Order

# The likeness of consecutive targets that matters. The red wines have 0.2 in their file's order.
_BY_CLOCK = 0.5
_IN_FILE = 0.7
_SMOOTH = 0.5  # the correlation of a feature with its value in the row before
_DRIFTING = 0.15  # the mean of that over a detector's features, of which one in six may be enough
_WHEN = re.compile(r"(?i)(^|[^a-z])(time|timestamp|date|datetime|year|epoch|step|t)([^a-z]|$)")


def clocks(data: Dataset) -> list[Order]:
    """Dates, and numbers that run one way through the file under a time's name.

    For a detector, a steady counter is one too.
    """
    dates = [k for k in data.features.numeric if data.features[k].kind == "date"]
    columns = np.union1d(dates, likeness.telling_columns(data)).astype(np.int64)
    # Few columns run one way even for some rows, so the rest are never taken whole.
    top = np.diff(likeness.sample(data, np.arange(min(data.rows, 200)), columns), axis=0)
    mixed = (top > 0).any(axis=0) & (top < 0).any(axis=0)
    found = []
    for k in columns[np.isin(columns, dates) | ~mixed]:
        feature = data.features[k]
        times = matrices.column(data.X, k)
        known = times[~np.isnan(times)]
        named = _WHEN.search(feature.name) and numerals.runs_one_way(known)
        counts = data.task == "novelty" and numerals.is_steady(known)
        if feature.kind == "date" or named or counts:
            found.append(Order(feature.name, times))
    return found


def found(data: Dataset, clocks: list[Order], groups: Indices | None) -> Order | None:
    """Rows of one group are alike in any order, so they are no evidence."""
    for clock in clocks:
        known = np.count_nonzero(~np.isnan(clock.times))
        rows = np.argsort(clock.times, kind="stable")[:known]
        apart = np.diff(clock.times[rows]) > 0  # Within one time, a file may be sorted.
        if groups is not None:
            apart &= np.diff(groups[rows]) != 0
        if apart.sum() >= 20 and _follow_in_time(data, rows, np.flatnonzero(apart)):
            # A row with no time counts as the earliest, so it is never scored.
            return Order(clock.column, np.nan_to_num(clock.times, nan=-np.inf))
    return None if groups is not None else _in_the_file(data)


def _follow_in_time(data: Dataset, rows: Indices, steps: Indices) -> bool:
    if data.task == "novelty":
        return _drifts(data, rows)
    y = data.numbered_targets()
    if data.task == "classification" and _is_sorted(y[rows]):
        return False  # The latest rows would have a class that the earlier ones lack.
    return likeness.of_targets(y, rows[steps], rows[steps + 1]) >= _BY_CLOCK


def _in_the_file(data: Dataset) -> Order | None:
    rows = np.arange(data.rows)
    plain = Order(None, rows.astype(np.float64))
    if data.task == "novelty":
        return plain if _drifts(data, rows) else None
    y = data.numbered_targets()
    if data.task == "classification" and _is_sorted(y):
        return _within_classes(data, y.astype(np.int64))
    if numerals.runs_one_way(y) or likeness.of_targets(y, rows[1:], rows[:-1]) < _IN_FILE:
        return None
    smoothness = _smoothness(data, rows)
    return plain if len(smoothness) and np.median(smoothness) >= _SMOOTH else None


def _within_classes(data: Dataset, y: Indices) -> Order | None:
    """One recording of each class after another. The end of each then counts as the latest."""
    rows = np.argsort(y, kind="stable")
    sizes = np.bincount(y)
    smoothness = _smoothness(data, rows, y)
    if sizes.min() < 10 or not len(smoothness) or np.median(smoothness) < _SMOOTH:
        return None
    times = np.empty(data.rows)
    times[rows] = (np.arange(data.rows) - np.repeat(np.cumsum(sizes) - sizes, sizes) + 0.5) / sizes[
        y[rows]
    ]
    return Order(None, times)


def _is_sorted(classes: Floats | Indices) -> bool:
    """Whether each class comes in a run or two."""
    return bool(np.count_nonzero(np.diff(classes)) < 3 * (classes.max() + 1))


def _drifts(data: Dataset, rows: Indices) -> bool:
    smoothness = _smoothness(data, rows)
    chance = 3 / np.sqrt(min(len(rows), likeness.MOST_ROWS))
    return bool(len(smoothness) and smoothness.mean() >= max(_DRIFTING, chance))


def _smoothness(data: Dataset, rows: Indices, classes: Indices | None = None) -> Floats:
    """For each measured feature, its correlation with the row before, beyond that of their class.

    It is empty if the rows are sorted by a measurement, which explains all such likeness.
    """
    # Pairs from all over the file show a slow drift too.
    first = np.arange(0, len(rows) - 1, -(-len(rows) // likeness.MOST_ROWS))
    columns = likeness.telling_columns(data)
    top = likeness.sample(data, rows[: likeness.MOST_ROWS], columns)
    before = likeness.sample(data, rows[first], columns)
    after = likeness.sample(data, rows[first + 1], columns)
    if classes is None and any(map(_is_a_sorted_measurement, before.T)):
        return np.empty(0)
    measured = [not _is_set_by_design(values) for values in top.T]
    pairs = likeness.standardised(np.vstack([before, after])[:, measured])
    if classes is not None:
        own = classes[rows[np.concatenate([first, first + 1])]]
        for label in np.unique(own):
            pairs[own == label] -= pairs[own == label].mean(axis=0)
        pairs = likeness.standardised(pairs)
    return np.asarray((pairs[: len(first)] * pairs[len(first) :]).mean(axis=0))


def _is_a_sorted_measurement(values: Floats) -> bool:
    in_order = numerals.runs_one_way(values) and len(np.unique(values)) >= 20
    return in_order and not numerals.is_steady(values)


def _is_set_by_design(values: Floats) -> bool:
    """Values that run one way, or go round and round as the settings of an experiment do."""
    runs = values[np.flatnonzero(np.diff(values, prepend=np.inf))]
    period = len(np.unique(runs))
    cyclic = len(runs) > period and (runs[period:] == runs[:-period]).all()
    return bool(cyclic or numerals.runs_one_way(values))
