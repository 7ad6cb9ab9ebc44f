"""Finding an order of the rows in which each is like the last: by a clock, or in the file."""

import re
from collections.abc import Sequence

import numpy as np

from softhull._arrays import Floats, Indices
from softhull.cli.training import likeness
from softhull.cli.training.dataset import Dataset, Order
from softhull.encoding import matrices
from softhull.tables import numerals

# The likeness of consecutive targets that matters. The red wines have 0.2 in their file's order.
_BY_CLOCK = 0.5
_IN_FILE = 0.7
_FEW_VALUES = 9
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
        return _drifts(data, rows, np.zeros(len(rows), np.int64))
    y = data.numbered_targets()
    if data.task == "classification" and _is_sorted(y[rows]):
        return False  # The latest rows would have a class that the earlier ones lack.
    return likeness.of_targets(y, rows[steps], rows[steps + 1]) >= _BY_CLOCK


def _in_the_file(data: Dataset) -> Order | None:
    """A file may be sorted by its class or by a few categories, which then explain the likeness.

    So only what is left within their runs counts.
    """
    rows = np.arange(data.rows)
    y = data.numbered_targets()
    by_class = data.task == "classification" and _is_sorted(y)
    keys = _sort_keys(data)
    classes = [y] if by_class else []
    runs = _runs([*keys.values(), *classes], data.rows)
    if data.task == "novelty":
        alike = _drifts(data, rows, runs)
    else:
        smoothness = _smoothness(data, rows, runs)
        alike = bool(len(smoothness) and np.median(smoothness) >= _SMOOTH)
        alike = alike and (by_class or _targets_follow(y, runs))
    if not alike:
        return None
    # With one recording of each class or category after another, the end of each is the latest.
    parts = [values for k, values in keys.items() if k in data.features.others]
    part = _runs([*parts, *classes], data.rows)
    sizes = np.bincount(part)
    return Order(None, (rows - (np.cumsum(sizes) - sizes)[part] + 0.5) / sizes[part])


def _sort_keys(data: Dataset) -> dict[int, Floats]:
    """The columns of few values that come in long runs, by their positions."""
    categories = [k for k, each in data.features.others.items() if each.kind == "category"]
    columns = np.union1d(likeness.telling_columns(data), categories).astype(np.int64)
    spread = likeness.sample(data, np.arange(0, data.rows, -(-data.rows // 500)), columns)
    keys = {}
    for k in columns[np.count_nonzero(np.diff(spread, axis=0), axis=0) < 3 * _FEW_VALUES].tolist():
        values = matrices.column(data.X, k)
        distinct, codes = np.unique(values, return_inverse=True)
        long_runs = _runs([codes], data.rows)[-1] < data.rows / 10
        if 1 < len(distinct) <= _FEW_VALUES and long_runs and _is_sorted(codes):
            keys[k] = codes.astype(np.float64)
    return keys


def _runs(columns: Sequence[Floats | Indices], rows: int) -> Indices:
    """A number for each row, which rises wherever one of the columns changes."""
    changes = np.zeros(rows, bool)
    for values in columns:
        changes[1:] |= np.diff(values) != 0
    return np.cumsum(changes)


def _targets_follow(y: Floats | Indices, runs: Indices) -> bool:
    """Whether consecutive targets are far more alike than any two of their run."""
    shuffled = y[np.lexsort((np.random.default_rng(0).random(len(y)), runs))]
    steps = np.flatnonzero(np.diff(runs) == 0)
    if numerals.runs_one_way(y) or likeness.of_targets(y, steps, steps + 1) < _IN_FILE:
        return False
    in_order = likeness.differences(y[steps], y[steps + 1], y).mean()
    by_chance = likeness.differences(shuffled[steps], shuffled[steps + 1], y).mean()
    return bool(in_order < (1 - _BY_CLOCK) * by_chance)


def _is_sorted(classes: Floats | Indices) -> bool:
    """Whether each class comes in a run or two."""
    return bool(np.count_nonzero(np.diff(classes)) < 3 * (classes.max() + 1))


def _drifts(data: Dataset, rows: Indices, runs: Indices) -> bool:
    smoothness = _smoothness(data, rows, runs)
    chance = 3 / np.sqrt(min(len(rows), likeness.MOST_ROWS))
    return bool(len(smoothness) and smoothness.mean() >= max(_DRIFTING, chance))


def _smoothness(data: Dataset, rows: Indices, runs: Indices) -> Floats:
    """For each measured feature, its correlation with the row before, within their run.

    It is empty if the rows are sorted by a measurement, which explains all such likeness.
    """
    # Pairs from all over the file show a slow drift too.
    steps = np.flatnonzero(np.diff(runs) == 0)
    steps = steps[:: len(steps) // likeness.MOST_ROWS + 1]
    columns = likeness.telling_columns(data)
    before = likeness.sample(data, rows[steps], columns)
    after = likeness.sample(data, rows[steps + 1], columns)
    if len(steps) < 20 or any(_is_a_sorted_measurement(own, runs[steps]) for own in before.T):
        return np.empty(0)
    top = likeness.sample(data, rows[: likeness.MOST_ROWS], columns)
    measured = [not _is_set_by_design(values) for values in top.T]
    pairs = likeness.standardised(np.vstack([before, after])[:, measured])
    run = np.tile(runs[steps], 2)
    for number in np.unique(run):
        pairs[run == number] -= pairs[run == number].mean(axis=0)
    varied = pairs.std(axis=0) > 1e-6
    pairs = likeness.standardised(pairs[:, varied])
    return np.asarray((pairs[: len(steps)] * pairs[len(steps) :]).mean(axis=0))


def _is_a_sorted_measurement(values: Floats, runs: Indices) -> bool:
    """Its steps are as uneven as those between random numbers. A clock's or a trend's are not."""
    steps = np.diff(values)[np.diff(runs) == 0]
    one_way = (steps >= 0).all() or (steps <= 0).all()
    if not one_way or np.count_nonzero(steps) < 20 or numerals.is_steady(values):
        return False
    both = np.abs(steps[1:] + steps[:-1])
    return bool(np.mean(np.abs(np.diff(steps))[both > 0] / both[both > 0]) > 0.4)  # 0.5 by chance


def _is_set_by_design(values: Floats) -> bool:
    """Values that run one way, or go round and round as the settings of an experiment do."""
    runs = values[np.flatnonzero(np.diff(values, prepend=np.inf))]
    period = len(np.unique(runs))
    cyclic = len(runs) > period and (runs[period:] == runs[:-period]).all()
    return bool(cyclic or numerals.runs_one_way(values))
