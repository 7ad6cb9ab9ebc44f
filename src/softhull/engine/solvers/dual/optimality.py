"""How near a feasible point is to the optimum. docs/algorithm.md derives the duality gap."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softhull import _core
from softhull._arrays import EPSILON, Floats, dot
from softhull.engine.certificate import Certificate, Reason
from softhull.engine.kernels.matrix import LowRankMatrix, Normal
from softhull.engine.solvers.dual.problem import DualPoint, Problem

# A variable within this share of a bound is there but for the rounding of many pair steps, and
# must not set a multiplier as a free one would.
AT_BOUND = 1e-11
FINEST = 1e-12  # The tolerance is no less than this share of the scale, or 4,500 epsilons.
# The KKT conditions are met by luck if the noise exceeds both this many tolerances and this share
# of the decision values' range. Both were chosen from 12,000 random problems, where they parted
# the models that were garbage from those whose noise was only a pessimistic estimate.
_SWAMPING_TOLERANCES = 100
_SWAMPING_SHARE = 1e-3
# An inclusive multiplier stands this many times the noise clear of the rows, so that a later
# prediction, which sums in another order, still finds them inside.
CLEARANCE = 8
# So the violation is never resolved better than twice that, with a factor of two to spare.
INCLUSIVE_RESOLUTION = 4 * CLEARANCE
# Where all rows lie on the boundary, it may give way by this share of their score: enough for their
# rounding to float32, unless they lie a hundred times their deviation from the origin.
_ROOM_WITHOUT_SCALE = 1e-5
_LEAST_OBJECTIVE = 1e5  # times the noise, at which the clearance alone gives a gap of 1e-4


class Optimality(NamedTuple):
    """A point's optimality, in the problem's own units."""

    multipliers: list[float]
    violation: float
    tolerance: float  # the violation that `tol` allows
    noise: float  # what float64 rounding may add to a residual
    objective: float
    gap: float  # never less than the objective's excess over the optimum
    squared_norm: float  # beta' K beta
    value_range: float  # the range of K beta
    least_size: float  # an objective below this is zero but for rounding

    @property
    def met(self) -> bool:
        return self.violation <= self.tolerance

    @property
    def relative_gap(self) -> float:
        size = max(abs(self.objective), abs(self.gap - self.objective), self.least_size)
        return self.gap / size if size else 0.0

    @property
    def rounding_dominated(self) -> bool:
        """Whether the KKT conditions hold, but for residuals that are mostly rounding."""
        swamped = self.noise > _SWAMPING_TOLERANCES * self.tolerance
        return swamped and self.noise > _SWAMPING_SHARE * self.value_range and self.met

    def reason(self, problem: Problem, beta: Floats, otherwise: Reason) -> Reason:
        """`otherwise` is for a violation beyond the tolerance."""
        if problem.hard_margin and (np.abs(beta) > (problem.upper - problem.lower) / 2).any():
            return Reason.UNBOUNDED
        if abs(self.squared_norm) <= problem.negligible:
            return Reason.TRIVIAL
        if self.rounding_dominated:
            return Reason.PRECISION
        return Reason.OPTIMAL if self.met else otherwise

    def certificate(
        self, problem: Problem, tol: float, reason: Reason, convex: bool
    ) -> Certificate:
        if reason == Reason.OPTIMAL and not convex:
            reason = Reason.INDEFINITE
        dual = -self.objective * problem.objective_scale
        swamped = self.rounding_dominated
        violation = self.noise if swamped else self.violation
        return Certificate(
            converged=reason == Reason.OPTIMAL,
            primal=dual + self.gap * problem.objective_scale,
            dual=dual,
            gap=self.relative_gap if convex and not swamped else math.inf,
            violation=violation / self.tolerance * tol if violation else 0.0,
            reason=str(reason),
        )


def assess(
    problem: Problem,
    beta: Floats,
    residual: Floats,
    tol: float,
    normal: Normal | None = None,
    multipliers: Sequence[float] | None = None,
) -> Optimality:
    """Judge the model that has these multipliers, or else the usual ones.

    With `normal`, the model is that vector w, from which `residual` was computed. The gap then has
    the further term |w - V' beta|^2 / 2.
    """
    matrix = problem.matrix
    state = DualPoint(beta, problem.lower, problem.upper, residual, problem.split)
    extremes = _core.extremes(*state)
    chosen = list(multipliers or _usual_multipliers(problem, beta, residual, extremes))
    # A hard margin charges no loss, so its gap is the complementary slackness.
    gap, squared_norm, linear, least, greatest = _core.totals(
        *state, problem.target, chosen[0], chosen[-1], problem.hard_margin
    )
    noise = 4 * EPSILON * max(-least, greatest)  # of storing and subtracting the residuals
    if not normal and (least or greatest or np.count_nonzero(beta)):  # Most fits start from zero.
        noise += EPSILON * matrix.greatest_magnitude * matrix.rounding(problem.everything, beta)
    if (normal or problem.negligible > 0) and isinstance(matrix, LowRankMatrix):
        combination = matrix.combine(beta)  # whose squared length is accurate near zero too
        squared_norm = dot(combination, combination)
    if problem.inclusive and not multipliers:
        chosen = [max(chosen[0], extremes[0][0]) + CLEARANCE * noise]
        gap = _core.totals(*state, problem.target, chosen[0], chosen[0], problem.hard_margin)[0]
    violation = 0.0
    for multiplier, (top, bottom) in zip(chosen, extremes, strict=True):
        violation = max(violation, top - bottom)
        if multipliers or problem.inclusive:
            violation = max(violation, top - multiplier, multiplier - bottom)

    # tol is absolute, as in LIBSVM, unless the model is smaller than 1 or too large for that.
    scale = max(problem.scale(chosen, residual, squared_norm), 0.0)
    tolerance = max(min(tol * scale, max(tol, FINEST * scale)), math.ulp(0))
    least_size = 0.0
    if problem.inclusive:  # All rows may lie on the boundary, which leaves no scale but rounding.
        loosest = max(tol, FINEST * abs(chosen[0]))
        tolerance = max(tolerance, min(INCLUSIVE_RESOLUTION * noise, loosest))
        if multipliers and scale <= 2 * tolerance:
            size = max(abs(chosen[0]), -least, greatest)
            tolerance = max(tolerance, min(_ROOM_WITHOUT_SCALE * size, tol))
        least_size = _LEAST_OBJECTIVE * noise * float(beta.sum())
    objective = squared_norm / 2 - linear
    value_range = greatest - least
    gap += normal.squared_residual(beta) / 2 if normal else 0.0
    return Optimality(
        multipliers=chosen,
        violation=violation,
        tolerance=tolerance,
        noise=noise,
        objective=objective,
        gap=gap,
        squared_norm=squared_norm,
        value_range=value_range,
        least_size=least_size,
    )


def best_multipliers(problem: Problem, residual: Floats) -> list[float]:
    """Those of least gap, which are weighted quantiles. They matter far from the optimum."""
    multipliers = []
    for group in problem.groups:
        order = np.argsort(-residual[group], kind="stable")
        filled = np.cumsum((problem.upper - problem.lower)[group][order])
        last = np.searchsorted(filled, (problem.start - problem.lower)[group].sum())
        multipliers.append(float(residual[group][order[min(last, len(order) - 1)]]))
    return multipliers


def _usual_multipliers(
    problem: Problem, beta: Floats, residual: Floats, extremes: list[tuple[float, float]]
) -> list[float]:
    """The mean residual of the free variables, or else the middle of the optimal interval.

    When a group is full, as at the largest nu, its interval is unbounded. Each group then takes
    the end that its support vectors set, which is the limit as nu rises.
    """
    if not np.count_nonzero(beta):  # as at most starts
        return [(top + bottom) / 2 for top, bottom in extremes]
    arrays = beta, problem.lower, problem.upper, residual
    multipliers = _core.free_multipliers(*arrays, problem.split, AT_BOUND)
    for k in [k for k, multiplier in enumerate(multipliers) if math.isnan(multiplier)]:
        b, lower, upper, r = (array[problem.groups[k]] for array in arrays)
        clear = AT_BOUND * np.minimum(upper - lower, np.abs(b).max())
        rising = upper - b > clear
        falling = b - lower > clear
        if any(math.isinf(top - bottom) for top, bottom in extremes):
            rising = rising & (b != 0)
            falling = falling & (b != 0)
        ends = r[rising].max(initial=-math.inf), r[falling].min(initial=math.inf)
        finite = [float(end) for end in ends if math.isfinite(end)]
        multipliers[k] = sum(finite) / max(len(finite), 1)
    return multipliers
