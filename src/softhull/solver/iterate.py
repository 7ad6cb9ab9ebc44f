"""The solver's current point, and how far its residuals can be trusted."""

import math

import numpy as np

from softhull import _core
from softhull._arrays import EPSILON, Floats, Indices
from softhull.solver.problem import Problem

_ROUGH_FROM = 512  # variables; for fewer, float32 saves less than its check costs
_SAFETY = 8  # a residual is taken to be within this many times its estimated error


def slack(value: Floats, lower: Floats, upper: Floats, residual: Floats, split: int) -> Floats:
    """How far each residual is from any that can bear on the violation or the level."""
    out = np.empty(len(value))
    extremes = _core.extremes(value, lower, upper, residual, split)
    for group, ends in zip((slice(0, split), slice(split, None)), extremes, strict=False):
        finite = [end for end in ends if math.isfinite(end)] or [0.0]
        below = np.where(value[group] < upper[group], min(finite) - residual[group], math.inf)
        above = np.where(value[group] > lower[group], residual[group] - max(finite), math.inf)
        np.minimum(below, above, out=out[group])
    return out


class Iterate:
    """A feasible point with the residual of every variable.

    Residuals are updated in steps, at first in float32, so each carries an estimated error.
    `verify` recomputes in float64 all that are near enough to the level for this to matter.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.everything = np.arange(len(problem.target))
        self.kernel = (
            problem.kernel.rough() if len(self.everything) >= _ROUGH_FROM else problem.kernel
        )
        self.steps = 0
        self.work = 0.0  # nominal nanoseconds, counted and not timed so that fits repeat exactly
        self.least_curvature = 0.0
        self.move_to(problem.start)

    @property
    def epsilon(self) -> float:
        return EPSILON if self.kernel.dtype == np.float64 else 2.0**-23

    def move_to(self, value: Floats, normal: Floats | None = None) -> None:
        """Jump to `value`. A `normal` is trusted over the sum that `value` gives for it."""
        self.value = value.copy()
        # Residuals are recomputed from this point's.
        self._base, self._base_residual = np.zeros(len(value)), self.problem.target
        self._base_normal = normal
        if normal is not None and (features := self.problem.kernel.features()):
            self._base = value.copy()
            self._base_residual = self.problem.target - features[0].project(features[1], normal)
        self.residual = self._base_residual.copy()
        self._error = np.zeros(len(value))
        moved, change = self._change()
        if len(moved):
            self.residual -= self.kernel.product(self.everything, moved, change)
            self.note_rounding(self.kernel.rounding(moved, change))

    def note_rounding(self, amount: float) -> None:
        self._error += self.epsilon * amount * self.problem.kernel.magnitude

    def normal(self) -> Floats | None:
        """The model's normal vector, if it is held apart from the variables."""
        features = self.problem.kernel.features()
        if self._base_normal is None or features is None:
            return None
        moved, change = self._change()
        return self._base_normal + features[0].combine(features[1][moved], change)

    def verify(self, negligible: float) -> bool:
        """Go on in float64, recomputing the residuals in doubt. Say if there were any."""
        problem = self.problem
        self.kernel = problem.kernel
        verified = False
        while _SAFETY * self._error.max() > negligible:
            doubt = _SAFETY * self._error
            room = slack(self.value, problem.lower, problem.upper, self.residual, problem.split)
            rows = np.flatnonzero((room < 2 * doubt) & (doubt > negligible))
            if not len(rows):
                break
            exact = self._base_residual[rows] - self.kernel.product(rows, *self._change())
            # Should the estimates prove too low, all the others are raised to match.
            self._error *= max(
                1.0, 4 * float((np.abs(exact - self.residual[rows]) / doubt[rows]).max())
            )
            self.residual[rows], self._error[rows] = exact, 0
            verified = True
        return verified

    def _change(self) -> tuple[Indices, Floats]:
        moved = np.flatnonzero(self.value != self._base)
        return moved, self.value[moved] - self._base[moved]
