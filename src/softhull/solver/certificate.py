"""How near a feasible point is to the optimum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from softhull import _core
from softhull._arrays import EPSILON, Floats, dot
from softhull.solver.problem import Problem

_CRUMB = 1e-11  # a variable within this share of a bound is there but for rounding


@dataclass(frozen=True)
class Certificate:
    """Evidence that a fit is optimal, or the reason why it may not be.

    Attributes
    ----------
    converged : bool
        Whether the fit is certified: the problem is convex and `violation` is at most `tol`.
    primal, dual : float
        The objective of the model, and that of its dual. The optimum lies between them.
    gap : float
        (primal - dual) relative to the larger in size. Infinite for an indefinite kernel, or
        where rounding swamps the decision values.
    violation : float
        The worst violation of the KKT conditions over all rows, on the scale of `tol`.
    reason : str
        "optimal", or why not; docs/certificate.md lists the reasons.
    parts : tuple of Certificate
        One for each pair of classes, or one in all. The fields above are the worst part's, and
        `violation` is the greatest of any.
    """

    converged: bool
    primal: float
    dual: float
    gap: float
    violation: float
    reason: str
    parts: tuple["Certificate", ...] = field(default=(), repr=False)


def combined(parts: Sequence[Certificate]) -> Certificate:
    worst = max(parts, key=lambda part: (not part.converged, part.gap))
    violation = max(part.violation for part in parts)
    return Certificate(
        worst.converged, worst.primal, worst.dual, worst.gap, violation, worst.reason, tuple(parts)
    )


class Standing(NamedTuple):
    """A point's optimality, in the problem's own units."""

    levels: list[float]
    violation: float
    tolerance: float  # the violation that `tol` allows
    noise: float  # what float64 rounding may add to a residual
    objective: float
    gap: float  # never less than the objective's excess over the optimum
    squared_norm: float  # b' K b
    spread: float  # the range of K b
    least_size: float  # an objective below this is zero but for rounding

    @property
    def relative_gap(self) -> float:
        size = max(abs(self.objective), abs(self.gap - self.objective), self.least_size)
        return self.gap / size if size else 0.0

    @property
    def lucky(self) -> bool:
        """Whether the KKT conditions hold, but for residuals that are mostly rounding.

        `noise` is a pessimistic figure, hence the factor on the tolerance.
        """
        swamped = self.noise > max(100 * self.tolerance, 1e-3 * self.spread)
        return swamped and self.violation <= self.tolerance

    def verdict(self, problem: Problem, value: Floats, otherwise: str) -> str:
        """A certificate's reason; `otherwise` is for a violation beyond the tolerance."""
        if problem.hard and (np.abs(value) > (problem.upper - problem.lower) / 2).any():
            return "unbounded"
        if abs(self.squared_norm) <= problem.negligible:
            return "trivial"
        if self.lucky:
            return "precision"
        return otherwise if self.violation > self.tolerance else "optimal"

    def certificate(self, problem: Problem, tol: float, reason: str, convex: bool) -> Certificate:
        if reason == "optimal" and not convex:
            reason = "indefinite"
        dual = -self.objective * problem.objective_scale
        violation = self.noise if self.lucky else self.violation
        return Certificate(
            converged=reason == "optimal",
            primal=dual + self.gap * problem.objective_scale,
            dual=dual,
            gap=self.relative_gap if convex and not self.lucky else math.inf,
            violation=violation / self.tolerance * tol if violation else 0.0,
            reason=reason,
        )


def assess(
    problem: Problem,
    value: Floats,
    residual: Floats,
    tol: float,
    normal: Floats | None = None,
    levels: Sequence[float] | None = None,
) -> Standing:
    """Judge the model given by `levels`, or by the best ones.

    With `normal`, the model is that vector, from which `residual` was computed. It may differ
    from the combination of the features that `value` gives, since that sum can cancel.
    """
    state = value, problem.lower, problem.upper, residual, problem.split
    features = None if normal is None else problem.kernel.features()
    extremes = _core.extremes(*state)
    chosen = _levels(problem, value, residual, extremes) if levels is None else list(levels)
    # With `hard` no loss is charged, so the gap is the complementary slackness.
    gap, squared_norm, linear, least, greatest = _core.totals(
        *state, problem.target, chosen[0], chosen[-1], problem.hard
    )
    noise = 4 * EPSILON * max(-least, greatest)
    if normal is not None and features:
        combination = features[0].combine(features[1], value)
        squared_norm = dot(combination, combination)
        mismatch = dot(normal - combination, normal - combination) / 2
    else:
        mismatch, kernel = 0.0, problem.kernel
        if problem.negligible > 0 and (explicit := kernel.features()):  # exact near zero too
            combination = explicit[0].combine(explicit[1], value)
            squared_norm = dot(combination, combination)
        noise += EPSILON * kernel.greatest_magnitude * kernel.rounding(problem.everything, value)
    if problem.inclusive and levels is None:  # with room for the rounding of a later prediction
        chosen = [max(chosen[0], extremes[0][0]) + 8 * noise]
        gap = _core.totals(*state, problem.target, chosen[0], chosen[0], problem.hard)[0]
    violation = 0.0
    for level, (top, bottom) in zip(chosen, extremes, strict=True):
        violation = max(violation, top - bottom)
        if levels is not None:
            violation = max(violation, top - level, level - bottom)

    # tol is absolute, as in LIBSVM, unless the model is smaller than 1 or too large for that.
    unit = max(problem.unit(chosen, residual, squared_norm), 0.0)
    tolerance = max(min(tol * unit, max(tol, 1e-12 * unit)), 5e-324)
    least_size = 0.0
    if problem.inclusive:  # all rows may lie on the boundary, which leaves no scale but rounding
        tolerance = max(tolerance, min(32 * noise, max(tol, 1e-12 * abs(chosen[0]))))
        least_size = 1e5 * noise * float(value.sum())
    objective = squared_norm / 2 - linear
    return Standing(
        chosen,
        violation,
        tolerance,
        noise,
        objective,
        gap + mismatch,
        squared_norm,
        greatest - least,
        least_size,
    )


def best_levels(problem: Problem, residual: Floats) -> list[float]:
    """The levels of least gap, which are weighted quantiles. They matter far from the optimum."""
    levels = []
    for group in problem.groups:
        order = np.argsort(-residual[group], kind="stable")
        filled = np.cumsum((problem.upper - problem.lower)[group][order])
        last = np.searchsorted(filled, (problem.start - problem.lower)[group].sum())
        levels.append(float(residual[group][order[min(last, len(order) - 1)]]))
    return levels


def _levels(
    problem: Problem, value: Floats, residual: Floats, extremes: list[tuple[float, float]]
) -> list[float]:
    """The mean residual of the free variables, or else the middle of the optimal interval.

    When a group is full, as at the largest nu, its interval is unbounded. Each group then takes
    the end that its support vectors set, which is the limit as nu rises.
    """
    if not np.count_nonzero(value):  # as at most starts
        return [(top + bottom) / 2 for top, bottom in extremes]
    levels = _core.free_levels(value, problem.lower, problem.upper, residual, problem.split, _CRUMB)
    for k in [k for k, level in enumerate(levels) if math.isnan(level)]:
        lower, upper, b, r = (
            a[problem.groups[k]] for a in (problem.lower, problem.upper, value, residual)
        )
        crumb = _CRUMB * np.minimum(upper - lower, np.abs(b).max())
        rising, falling = upper - b > crumb, b - lower > crumb
        if any(math.isinf(top - bottom) for top, bottom in extremes):
            rising, falling = rising & (b != 0), falling & (b != 0)
        ends = r[rising].max(initial=-math.inf), r[falling].min(initial=math.inf)
        finite = [float(end) for end in ends if math.isfinite(end)]
        levels[k] = sum(finite) / max(len(finite), 1)
    return levels
