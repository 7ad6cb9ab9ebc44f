"""The last fit, on as many rows as the time allows. It is never left unfinished."""

import math
import time
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone

from softhull._arrays import Indices, Matrix
from softhull.automatic.rows import Rows, in_order_of_need
from softhull.automatic.wishes import Clock
from softhull.engine import certificate
from softhull.engine.certificate import Reason
from softhull.estimators.base import BaseSVM
from softhull.estimators.reduced import ReducedSet, inner_svm
from softhull.estimators.running import Supervision, keeping_whole, supervised, warn_of_convergence

_FIRST_ROWS = 1000  # which are fitted whatever the time
_MOST_GROWTH = 4.0  # from one fit's rows to the next one's
_LEAST_GROWTH = 1.3
# The time of an exact fit with a kernel grows as this power of its rows, and any other's as this.
_EXACT_POWER = 2.2
_LINEAR_POWER = 1.2
_SAFE_SHARE = 0.75  # of the time left, which a fit is planned to take
_MOST_EXACT = 100_000  # rows, where there is no limit of time
# A ReducedSet of so many vectors takes the exact model's place if, on so many rows, it has no more
# than so many times its loss.
_VECTORS = 500
_TRIAL_ROWS = 20_000
_AS_GOOD = 1.01


class Grown(NamedTuple):
    model: BaseEstimator
    rows: Indices | None  # that it was fitted on, if not all


def parameters_of(model: BaseEstimator) -> BaseEstimator:
    """The estimator that has the parameters."""
    return model.estimator if isinstance(model, ReducedSet) else model


def decide_by_probability(model: BaseEstimator) -> None:
    svm = inner_svm(model)
    svm._show(svm._model.deciding_by_probability())


def grown(
    model: BaseEstimator,
    rows: Rows,
    transform: Callable[[Matrix], Matrix],
    clock: Clock,
    seed: int,
    may_reduce: bool = True,
) -> Grown:
    """Fit copies of the model to ever more rows, and return the last that finished."""
    ladder = _Ladder(rows, transform, clock, seed)
    most = len(rows)
    if may_reduce and isinstance(model, BaseSVM) and ladder.count >= 3 * _TRIAL_ROWS:
        limited = clock.share(1) is not None
        most = most if limited else _MOST_EXACT
        if limited or most < len(rows):
            exact = ladder.climb(model, _TRIAL_ROWS)
            if exact.size == _TRIAL_ROWS and min(ladder.reach(), most) < ladder.count / 2:
                model = ladder.reduced_if_as_good() or model
        most = len(rows) if isinstance(model, ReducedSet) else most
    best = ladder.climb(model, most)
    for message in best.warnings:
        warn_of_convergence(message, stacklevel=3)
    if best.rows is not None:
        message = f"The time allowed a model of {best.size:,} of the {len(rows):,} rows."
        warn_of_convergence(f"{message} Raise max_time for more.", stacklevel=3)
    return Grown(best.model, best.rows)


class _Rung(NamedTuple):
    model: BaseEstimator
    rows: Indices | None
    size: int
    seconds: float
    warnings: list[str]


class _Ladder:
    def __init__(
        self, rows: Rows, transform: Callable[[Matrix], Matrix], clock: Clock, seed: int
    ) -> None:
        self._rows = rows
        self._transform = transform
        self._clock = clock
        self._seed = seed
        self._best: _Rung | None = None
        self.count = len(rows) if rows.weight is None else int(np.count_nonzero(rows.weight))

    @cached_property
    def _order(self) -> Indices:
        """Of the rows that have weight."""
        rows = self._rows
        weighted = np.arange(len(rows)) if rows.weight is None else np.flatnonzero(rows.weight)
        labels = rows.labels
        own = None if labels is None else labels[weighted]
        return weighted[in_order_of_need(len(weighted), own, self._seed)]

    def climb(self, model: BaseEstimator, most: int) -> _Rung:
        """To a fit of so many rows, as far as the time allows."""
        most = min(most, self.count)
        if self._clock.share(1) is None:
            self._best = self._fit(model, most, None)
        elif not self._best:
            classes = len(np.unique(self._rows.y)) if self._rows.classifies else 0
            first = max(_FIRST_ROWS, 3 * classes)
            self._best = self._fit(model, most if most < _LEAST_GROWTH * first else first, None)
        assert self._best
        while self._best.size < most and not self._clock.is_up():
            size = _next_size(self._best.size, self.reach(), most)
            found = self._fit(model, size, self._clock.share(1)) if size else None
            if not found:
                break
            self._best = found
        return self._best

    def reach(self) -> float:
        """The rows of a fit like the last that would end in time."""
        assert self._best
        left = self._clock.share(_SAFE_SHARE) or math.inf
        power = _EXACT_POWER if isinstance(self._best.model, BaseSVM) else _LINEAR_POWER
        return float(self._best.size * (left / max(self._best.seconds, 1e-3)) ** (1 / power))

    def reduced_if_as_good(self) -> ReducedSet | None:
        """It is compared with the last fit, on rows that neither has seen."""
        exact = self._best
        assert exact
        model = ReducedSet(clone(exact.model), _VECTORS)
        found = self._fit(model, exact.size, self._clock.share(0.3))
        if not found:
            return None
        spare = self._rows.take(self._order[exact.size : 2 * exact.size])
        X = self._transform(spare.X)
        if _loss(found.model, X, spare) > _AS_GOOD * _loss(exact.model, X, spare):
            return None
        self._best = found
        return model

    def _fit(self, model: BaseEstimator, size: int, seconds: float | None) -> _Rung | None:
        """None if it did not finish."""
        started = time.monotonic()
        some = np.sort(self._order[:size]) if size < self.count else None
        rows = self._rows if some is None else self._rows.take(some)
        copy = clone(model)
        parameters_of(copy).set_params(max_time=seconds)
        watched = Supervision.as_they_are()
        with supervised(watched), keeping_whole(rows.units):
            copy.fit(self._transform(rows.X), rows.y, rows.weight)
        if Reason.MAX_TIME in certificate.reasons(certificate.table_of(copy.certificate_)):
            return None
        for svm in parameters_of(copy), inner_svm(copy):
            svm.set_params(max_time=None, verbose=False)
        return _Rung(copy, some, size, time.monotonic() - started, watched.warnings)


def _loss(model: BaseEstimator, X: Matrix, rows: Rows) -> float:
    predicted = model.predict(X)
    errors = predicted != rows.y if rows.classifies else np.abs(predicted - rows.y)
    return float(np.average(errors, weights=rows.weight))


def _next_size(size: int, reach: float, most: int) -> int:
    """0 if no fit that is worth making would end in time."""
    if reach >= most:
        return most
    if reach < _LEAST_GROWTH * size:
        return 0
    if reach <= _MOST_GROWTH * size:
        return int(reach)
    # So far ahead the estimate is poor. A smaller fit comes first, and leaves most of the time.
    return int(min(reach / 3, _MOST_GROWTH * size))
