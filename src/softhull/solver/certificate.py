"""How near a feasible point is to the optimum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from softhull import _core
from softhull._arrays import EPSILON, Floats, dot
from softhull.solver.problem import Problem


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
        (primal - dual) relative to the larger in size. Infinite for an indefinite kernel.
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


@dataclass(frozen=True)
class Standing:
    """A point's optimality, in the problem's own units."""

    levels: list[float]
    violation: float
    tolerance: float  # the violation that `tol` allows
    noise: float  # what float64 rounding may add to a residual
    objective: float
    gap: float  # never less than the objective's excess over the optimum
    squared_norm: float  # b' K b
    least_size: float  # an objective below this is zero but for rounding

    @property
    def relative_gap(self) -> float:
        size = max(abs(self.objective), abs(self.gap - self.objective), self.least_size)
        return self.gap / size if size else 0.0

    def verdict(self, problem: Problem, value: Floats, otherwise: str) -> str:
        """A certificate's reason; `otherwise` is for a violation beyond the tolerance."""
        if problem.hard and (np.abs(value) > (problem.upper - problem.lower) / 2).any():
            return "unbounded"
        if abs(self.squared_norm) <= problem.negligible:
            return "trivial"
        return otherwise if self.violation > self.tolerance else "optimal"

    def certificate(self, problem: Problem, tol: float, reason: str, convex: bool) -> Certificate:
        if reason == "optimal" and not convex:
            reason = "indefinite"
        dual = -self.objective * problem.objective_scale
        return Certificate(
            converged=reason == "optimal",
            primal=dual + self.gap * problem.objective_scale,
            dual=dual,
            gap=self.relative_gap if convex else math.inf,
            violation=self.violation / self.tolerance * tol if self.violation else 0.0,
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
    expansion = problem.target - residual
    squared_norm, mismatch = dot(value, expansion), 0.0
    cancelling = problem.kernel.rounding(np.arange(len(value)), value)
    if normal is not None and (features := problem.kernel.features()):
        combination = features[0].combine(features[1], value)
        squared_norm = dot(combination, combination)
        mismatch = dot(normal - combination, normal - combination) / 2
        cancelling = 0.0
    noise = EPSILON * float(
        problem.kernel.magnitude.max() * cancelling + 4 * np.abs(expansion).max()
    )

    extremes = _core.extremes(value, problem.lower, problem.upper, residual, problem.split)
    if levels is None:
        full = any(math.isinf(top - bottom) for top, bottom in extremes)
        levels = [_level(problem, group, value, residual, full) for group in problem.groups]
        if problem.inclusive:  # with room for the rounding of a later prediction
            levels = [max(levels[0], extremes[0][0]) + 8 * noise]
    violation, gap = 0.0, mismatch
    for group, level, (top, bottom) in zip(problem.groups, levels, extremes, strict=True):
        violation = max(violation, top - bottom, top - level, level - bottom)
        excess = residual[group] - level
        room = np.where(excess > 0, problem.upper[group], problem.lower[group]) - value[group]
        if problem.hard:  # no loss is charged, so the gap is the complementary slackness
            room = np.copysign(np.minimum(np.abs(room), np.abs(value[group])), excess)
        gap += dot(room, excess)  # no term is negative, so nothing cancels

    # tol is absolute, as in LIBSVM, unless the model is smaller than 1 or too large for that.
    unit = max(problem.unit(levels, residual), 0.0)
    tolerance = max(min(tol * unit, max(tol, 1e-12 * unit)), 5e-324)
    least_size = 0.0
    if problem.inclusive:  # all rows may lie on the boundary, which leaves no scale but rounding
        tolerance = max(tolerance, min(32 * noise, max(tol, 1e-12 * abs(levels[0]))))
        least_size = 1e5 * noise * float(value.sum())
    objective = squared_norm / 2 - dot(problem.target, value)
    return Standing(
        list(levels), violation, tolerance, noise, objective, gap, squared_norm, least_size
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


def _level(problem: Problem, group: slice, value: Floats, residual: Floats, full: bool) -> float:
    """The mean residual of the free variables, or else the middle of the optimal interval.

    When a group is `full`, as at the largest nu, its interval is unbounded. Each group then takes
    the end that its support vectors set, which is the limit as nu rises.
    """
    lower, upper, value, residual = (
        a[group] for a in (problem.lower, problem.upper, value, residual)
    )
    crumb = 1e-11 * np.minimum(upper - lower, np.abs(value).max())
    rising, falling = upper - value > crumb, value - lower > crumb
    free = residual[rising & falling]
    if len(free):
        return float(free.sum()) / len(free)
    if full and value.any():
        rising, falling = rising & (value != 0), falling & (value != 0)
    ends = residual[rising].max(initial=-math.inf), residual[falling].min(initial=math.inf)
    finite = [float(end) for end in ends if math.isfinite(end)]
    return sum(finite) / max(len(finite), 1)
