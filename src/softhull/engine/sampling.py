"""Samples of rows in which heavy rows and rare classes are not lost."""

from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats, Indices


class Sample(NamedTuple):
    rows: Indices  # ascending
    chance: Floats  # with which each was drawn; a weight divided by it stands for the rest too


def threshold(importance: Floats, size: float) -> float:
    """The t at which the chances min(1, importance / t) sum to about `size`, or 0 to take all."""
    if np.count_nonzero(importance) <= size:
        return 0.0
    found = float(importance.sum()) / size
    while True:  # Each round sets more rows aside as certain, and shares the rest of the size.
        certain = importance >= found
        left = max(size - np.count_nonzero(certain), 1.0)
        lower = float(importance.sum(where=~certain)) / left
        if not 0 < lower < 0.98 * found:
            return found
        found = lower


def by_importance(importance: Floats, size: float) -> Sample:
    """About so many rows, each drawn with a chance in proportion to its importance."""
    least_certain = threshold(importance, size)
    draw = np.random.default_rng(0).random(len(importance), np.float32)
    rows = np.flatnonzero(draw * np.float64(least_certain) < importance)
    return Sample(rows, importance[rows] / np.maximum(importance[rows], least_certain))


def shares_of_class(weight: Floats, labels: Indices) -> Floats:
    """As an importance, it gives each class an equal part of a sample."""
    totals = np.bincount(labels, weight)
    return np.asarray(weight / np.where(totals > 0, totals, 1)[labels])
