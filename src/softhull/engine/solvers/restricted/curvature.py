"""The loss's part of the restricted problem's Hessian, from a sample of the curved hinges."""

import math
from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats, Indices
from softhull.engine import sampling
from softhull.engine.solvers.restricted.hinges import Hinges
from softhull.engine.solvers.restricted.span import Span

_SAMPLE = 8  # rows for each vector, or more while that costs less than a pass
_GOLDEN = (math.sqrt(5) - 1) / 2  # Its multiples' fractions spread evenly over any set of rows.


class _Terms(NamedTuple):
    """Of one hinge in the sum."""

    rows: Indices
    weights: Floats

    def without(self, other: "_Terms") -> "_Terms":
        _, own, others = np.intersect1d(self.rows, other.rows, True, return_indices=True)
        kept = np.ones(len(self.rows), bool)
        kept[own[self.weights[own] == other.weights[others]]] = False
        return _Terms(self.rows[kept], self.weights[kept])


class SampledCurvature:
    """The sum of cost v v' over the curved hinges, where v is a hinge's gradient.

    A hinge is drawn with the chance min(1, importance / t), and counts for its cost over that. The
    sum is held in units of t. Most terms then stay the same when t changes, and each sum is found
    from the last by the terms that differ.
    """

    def __init__(self, span: Span, loss: Hinges) -> None:
        self._span = span
        self._loss = loss
        self._sum = np.zeros((span.basis.size + 2,) * 2)
        self._terms = [_Terms(np.empty(0, np.int64), np.empty(0))] * len(loss.sign)
        self._importance = loss.importance()

    def of(self, curved: list[Indices]) -> Floats:
        """The upper triangle, for each hinge's rows."""
        basis = self._span.basis
        in_a_pass = len(self._loss.rows) * basis.prepared.entry_cost / basis.size
        importance = self._importance[np.concatenate(curved)]
        if not len(importance):
            return 0 * self._sum
        wanted = max(_SAMPLE * basis.size, in_a_pass)
        least_certain = sampling.threshold(importance, wanted) or float(importance.min())
        unit = 2.0 ** math.floor(math.log2(least_certain))  # which seldom changes
        terms = [self._drawn(hinge, rows, unit) for hinge, rows in enumerate(curved)]
        added = [new.without(old) for new, old in zip(terms, self._terms, strict=True)]
        dropped = [old.without(new) for new, old in zip(terms, self._terms, strict=True)]
        saves_work = _count(added) + _count(dropped) < _count(terms)
        keeps_digits = _weight(dropped) <= 1e3 * _weight(terms)
        if not (saves_work and keeps_digits):
            self._sum[:] = 0
            self._add(terms, 1)
        else:
            self._add(added, 1)
            self._add(dropped, -1)
        self._terms = terms
        return unit * self._sum

    def _drawn(self, hinge: int, rows: Indices, unit: float) -> _Terms:
        rows = rows[rows * _GOLDEN % 1 * unit < self._importance[rows]]
        return _Terms(rows, self._loss.cost[hinge, rows] / np.minimum(self._importance[rows], unit))

    def _add(self, terms: list[_Terms], sign: int) -> None:
        loss = self._loss
        for hinge, (rows, weights) in enumerate(terms):
            if len(rows):
                of_width = loss.sign[hinge, rows] * bool(loss.mass)
                ends = np.column_stack([np.ones(len(rows)), of_width])
                self._sum += sign * self._span.outer(loss.rows[rows], weights, ends)


def _count(terms: list[_Terms]) -> int:
    return sum(len(each.rows) for each in terms)


def _weight(terms: list[_Terms]) -> float:
    return sum(float(each.weights.sum()) for each in terms)
