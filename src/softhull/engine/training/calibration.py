"""The one calibration of every classifier, on rows that the fits did not see.

A solver only says how to fit without some rows. This module decides which fits to make and which
of them to trust, and fits the probabilities to their values.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats, Indices, Mask
from softhull.engine import sampling
from softhull.engine.certificate import Certificate, Reason
from softhull.engine.models.readouts import Calibration
from softhull.engine.settings import Settings
from softhull.engine.training.decomposition import Subproblem, Subproblems
from softhull.engine.training.likelihood import Judged, fit_sigmoids, fit_softmax

_EXACT_UP_TO = 200  # rows; with so few, one held-out value shows in the sigmoid
_MOST_VALUES = 2**22  # that are kept for a softmax
_LEAST_OF_CLASS = 10  # rows whose values it keeps in any case


class Refit(NamedTuple):
    """A fit without some rows."""

    values: Floats  # of all rows, those included
    finished: bool


# From the rows to leave out, and whether it may start from the fit of all rows.
Refitter = Callable[[Mask, bool], Refit]


def is_finished(certificate: Certificate) -> bool:
    """Whether a fit has come so close to its optimum that its start leaves no trace."""
    ended_early = certificate.reason in (Reason.MAX_ITER, Reason.MAX_TIME, Reason.STALLED)
    return not ended_early


def loosened(settings: Settings, rows: int, tol: float) -> Settings:
    """For the fits without a fold."""
    if rows <= _EXACT_UP_TO:
        return replace(settings, progress=None)
    return replace(settings, tol=max(settings.tol, tol), polish=False, progress=None)


def leaving_time(settings: Settings) -> Settings:
    """For the fit of all rows. If it runs out of time, one without a fold can get as far."""
    return settings.with_share_of_time(0.5)


def held_out_values(fold: Indices, refit: Refitter, warm: bool, settings: Settings) -> Floats:
    """Each row's values from a fit without its fold, or NaN where there was no such fit.

    With `warm` the fits start from that of all rows, which has seen the fold. So only one that
    finishes counts, and any other is made again from nothing. When the time is up, the folds that
    are done serve, and there is always one.
    """
    values = None
    for number in np.unique(fold[fold >= 0]).tolist():
        held = fold == number
        found = None
        for from_all_rows in (True, False) if warm else (False,):
            if values is not None and settings.out_of_time():
                return values
            found = refit(held, from_all_rows)
            if found.finished:
                break
        assert found is not None
        if values is None:
            values = np.full(found.values.shape, np.nan)
        elif not found.finished and settings.out_of_time():  # It had less time than the others.
            return values
        values[held] = found.values[held]
    return np.full(len(fold), np.nan) if values is None else values


class Calibrator:
    """Collects the held-out values of one model's functions, from any thread.

    Where each class has a function, the classes share one softmax. Otherwise each function gets a
    sigmoid, and a class takes part in so many functions as it has `rivals`.
    """

    def __init__(self, functions: int, weight: Floats, rivals: int, labels: Indices | None) -> None:
        """`weight` is that of the samples. `labels` is given where each class has a function."""
        self._weight = weight
        self._rivals = rivals
        self._labels = labels
        self._slopes = np.zeros(functions)
        self._biases = np.zeros(functions)
        if labels is not None:
            size = max(_MOST_VALUES / functions, _LEAST_OF_CLASS * functions)
            self._sample = sampling.by_importance(sampling.shares_of_class(weight, labels), size)
            self._values = np.full((len(self._sample.rows), functions), np.nan)

    def record(self, parts: Subproblems, values: Floats) -> None:
        """`values` has one for each row of the parts, or NaN where that was never held out."""
        numbers = parts.numbers
        if self._labels is None:
            rows = Judged(values, (parts.y + 1) / 2, self._weight[parts.rows], parts.sizes)
            slopes, biases = fit_sigmoids(_completed(rows), self._rivals)
            self._slopes[numbers] = slopes
            self._biases[numbers] = biases
            return
        by_row = np.full((len(self._weight), len(numbers)), np.nan)
        by_row[parts.rows, np.arange(len(numbers)).repeat(parts.sizes)] = values
        self._values[:, numbers] = by_row[self._sample.rows]

    def record_one(self, number: int, part: Subproblem, values: Floats) -> None:
        """A joint problem has all rows, and a column of values for each class."""
        if values.ndim == 2:
            self._values[:] = values[self._sample.rows]
            return
        sizes = np.array([len(part.rows)])
        self.record(Subproblems(np.array([number]), sizes, part.rows, part.y, part.weight), values)

    def record_unknown(self, parts: Subproblems) -> None:
        """For functions that there was no time to test."""
        if self._labels is None:
            self.record(parts, np.full(len(parts.rows), np.nan))

    def record_constant(self, number: int, side: float) -> None:
        """For a label that all rows have, or none. The odds are Laplace's rule of succession."""
        self._biases[number] = side * math.log(np.count_nonzero(self._weight) + 1)

    def result(self) -> Calibration:
        if self._labels is None:
            return Calibration(-self._slopes, -self._biases)
        rows, chance = self._sample
        known = np.isfinite(self._values).all(axis=1)
        values = self._values[known]
        labels = self._labels[rows][known]
        weight = (self._weight[rows] / chance)[known]
        # As in `_completed`, a class that was never held out gets a row on the margins.
        count = len(self._slopes)
        lacking = np.flatnonzero(np.bincount(labels, minlength=count) == 0)
        on_margins = np.where(lacking[:, None] == np.arange(count), 1.0, -1.0)
        own_weight = np.bincount(self._labels, self._weight) / np.bincount(self._labels)
        slope, biases = fit_softmax(
            np.vstack([values, on_margins]),
            np.append(labels, lacking),
            np.append(weight, own_weight[lacking]),
        )
        return Calibration(np.full(count, -slope), -biases, softmax=True)


def _completed(rows: Judged) -> Judged:
    """A row with no value gets no weight. A side with none at all gets one row, on its margin."""
    values, first, weight, sizes = rows
    known = np.isfinite(values)
    if known.all():
        return rows
    side = 2 * np.arange(len(sizes)).repeat(sizes) + first.astype(np.int64)
    lacking = (np.bincount(side, known * weight) == 0)[side]
    share = np.where(lacking, 1 / np.bincount(side)[side], known)
    return Judged(np.where(known, values, 2 * first - 1), first, weight * share, sizes)
