"""The solver's current point, and how far its residuals can be trusted."""

from typing import Any

import numpy as np

from softhull import _core, _threads
from softhull._arrays import EPSILON, Floats, Indices, Reals
from softhull.solver.momentum import Momentum
from softhull.solver.problem import Problem

_ROUGH_FROM = 512  # variables; for fewer, float32 saves less than its check costs
_SAFETY = 8.0  # a residual is taken to be within this many times its estimated error
_PROBE_FROM = 1e6  # multiply-adds to recompute the rows in doubt, for each support vector


class Iterate:
    """A feasible point with the residual of every variable.

    Residuals are updated in steps, at first in float32, so each carries an estimated error.
    `verify` recomputes in float64 all that are near enough to the level for this to matter.
    """

    value: Floats
    residual: Floats

    def __init__(
        self, problem: Problem, near: "Iterate | None" = None, start: Floats | None = None
    ) -> None:
        """`near` is from a problem with the same kernel, whose work is reused."""
        self.problem = problem
        self.kernel = (
            problem.kernel.rough() if len(problem.target) >= _ROUGH_FROM else problem.kernel
        )
        self.grams: dict[np.dtype[Any], Reals] = near.grams if near else {}  # of all variables
        self.steps = 0
        self.work = 0.0  # nominal nanoseconds
        self.least_curvature = 0.0
        self.move_to(problem.start if start is None else start, near=near)

    @property
    def epsilon(self) -> float:
        return EPSILON if self.kernel is self.problem.kernel else 2.0**-23

    def leave_float32(self) -> None:
        self.kernel = self.problem.kernel

    def move_to(
        self, value: Floats, normal: Floats | None = None, near: "Iterate | None" = None
    ) -> None:
        """Jump to `value`. A `normal` is trusted over the sum that `value` gives for it."""
        problem = self.problem
        self.value = value.copy()
        self.momentum: Momentum | None = None  # once pair steps are seen to crawl
        # Residuals are recomputed from this point's.
        self._base, self._base_residual = np.zeros(len(value)), problem.target
        self._base_normal = normal
        if normal is not None and (features := problem.kernel.features()):
            self._base = value.copy()
            self._base_residual = problem.target - features[0].project(features[1], normal)
        # A residual's error is its row's magnitude times the rounding since it was last computed.
        self._rounding, self._rounding_when_exact = 0.0, np.zeros(len(value))
        origin, residual = self._base, self._base_residual
        nearer = near and np.count_nonzero(value != near.value) < np.count_nonzero(value)
        if near and nearer and near._base_normal is None:
            origin, residual, self._rounding = near.value, near.residual, near._rounding
            if problem.target is not near.problem.target:
                residual = residual + (problem.target - near.problem.target)
        self.residual = residual.copy()
        moved, change = self._change_from(origin)
        if len(moved):
            self.residual -= self._product(moved, change)
            self.work += self.kernel.product_work(len(value), len(moved))
            self.note_rounding(problem.kernel.rounding(moved, change))

    def note_rounding(self, amount: float) -> None:
        self._rounding += self.epsilon * amount

    def normal(self) -> Floats | None:
        """The model's normal vector, if it is held apart from the variables."""
        if self._base_normal is None or not (features := self.problem.kernel.features()):
            return None
        moved, change = self._change_from(self._base)
        return self._base_normal + features[0].combine(features[1][moved], change)

    def verify(self, negligible: float) -> bool:
        """Go on in float64, recomputing the residuals in doubt. Say if there were any."""
        problem = self.problem
        self.leave_float32()
        verified = False
        while _SAFETY * self._rounding * self.kernel.greatest_magnitude > negligible:
            doubt = (self._rounding - self._rounding_when_exact) * self.kernel.magnitude * _SAFETY
            room = np.empty(len(doubt))
            _core.slack(
                self.value, problem.lower, problem.upper, self.residual, problem.split, room
            )
            rows = ((room < 2 * doubt) & (doubt > negligible)).nonzero()[0]
            if not len(rows):
                break
            # Where that is costly, a probe shows first whether the errors are as large as feared.
            probing = not verified and negligible > 0 and len(rows) * self.kernel.cost > _PROBE_FROM
            if probing:
                largest = rows[np.argsort(self.kernel.magnitude[rows])[-64:]]
                rows = np.union1d(largest, rows[:: -(-len(rows) // 192)])
            exact = self._base_residual[rows] - self.kernel.product(
                rows, *self._change_from(self._base)
            )
            excess = 4 * float((np.abs(exact - self.residual[rows]) / doubt[rows]).max())
            self.residual[rows], self._rounding_when_exact[rows] = exact, self._rounding
            verified = True
            if excess <= 1 and not probing:
                break
            # The other estimates are brought into line with what was measured.
            self._rounding *= excess
            self._rounding_when_exact *= excess
        return verified

    def _change_from(self, origin: Floats) -> tuple[Indices, Floats]:
        change = self.value - origin
        moved = change.nonzero()[0]
        return moved, change[moved]

    def _product(self, columns: Indices, coef: Floats) -> Floats:
        if (gram := self.grams.get(self.kernel.dtype)) is None:
            return self.kernel.product(self.problem.everything, columns, coef)
        out = np.empty(len(gram))
        _core.stored_product(gram, self.problem.everything, columns, _threads.count(), coef, out)
        return out
