"""`solvers.newton` within a span, on any number of rows.

The unknowns are the vectors' coefficients, the intercept and the width. A hinge's dual variable is
its cost times clip(centre + e / smoothing, 0, 1). A step takes one pass over all rows. The gradient
and the Hessian are updated from the rows whose variables have changed, and the Hessian needs only
a sample of those.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

import numpy as np

from softhull import _linalg, _threads
from softhull._arrays import Floats, Indices, dot, spans
from softhull.engine.solvers.newton import AugmentedLagrangian, Derivatives
from softhull.engine.solvers.primal.losses import cap_on_losses, typical
from softhull.engine.solvers.restricted.curvature import SampledCurvature
from softhull.engine.solvers.restricted.hinges import Hinges
from softhull.engine.solvers.restricted.span import Span

# These are tuned.
_SOLVED = (
    0.0025  # A smoothed problem is solved once a step gains this share of the rest of the gap.
)
_BLOCKED = 0.3  # of Newton's step. A shorter one met a kink, and shows little of what is left.
_NEAR_MARGIN = 0.9  # Further from 1, a longer point has no chance of being the better.


class Point(NamedTuple):
    coef: Floats
    intercept: float
    width: float

    def times(self, multiple: float) -> "Point":
        if multiple == 1:
            return self
        return Point(multiple * self.coef, multiple * self.intercept, self.width)


class _Sides(NamedTuple):
    """Sums over the hinges of each sign, weighted by their dual variables."""

    kernel_values: Floats  # a row for each sign
    totals: Floats
    targets: Floats  # each times its sign


class NewtonInSpan(AugmentedLagrangian):
    smoothing = 0.3  # of the decision values' scale
    least_smoothing = 1e-7
    reduction = 0.3

    def __init__(self, span: Span, loss: Hinges, start: Point) -> None:
        self.span = span
        self.loss = loss
        self.point = start
        self.f = self.values(start)
        self.alpha = np.zeros(loss.sign.shape)
        self._centre = np.zeros(loss.sign.shape, np.float32)
        self._sides = self._no_sides()
        self._at_bounds = self._no_sides()  # if every dual variable were its cost
        if loss.mass:
            for part in self._chunks():
                self._add(self._at_bounds, part, loss.cost[:, part])
        self._curvature = SampledCurvature(span, loss)
        self._typical_cost = typical(loss.cost.max(axis=0))
        self._typical_error = 1.0
        if loss.two_sided:
            some = slice(None, None, len(self.f) // 2**20 + 1)
            errors = np.abs(loss.middles(some) - self.f[some])
            self._typical_error = float(np.minimum(errors, cap_on_losses(errors)).mean()) or 1.0
        self._rescale()
        self._evaluate()

    def values(self, point: Point) -> Floats:
        f = self.span.times(self.loss.rows, point.coef)
        f += point.intercept
        return f

    def best_multiple(self) -> tuple[float, float]:
        """The least primal objective, and the multiple of the point that has it.

        A C-SVC's smoothed hinges fall a little short of the margin, which heavy rows make costly.
        A slightly longer point clears it for all of them.
        """
        loss = self.loss
        if loss.two_sided or loss.mass:
            return self.primal, 1.0
        (curved,) = self._curved()
        least_margin = float((loss.sign[0, curved] * self.f[curved]).min(initial=1.0))
        if not _NEAR_MARGIN < least_margin < 1:
            return self.primal, 1.0
        multiple = (1 + 1e-12) / least_margin
        reached = multiple**2 * self._penalty + loss.total(self.f, 0.0, multiple)
        return min((self.primal, 1.0), (reached, multiple))

    def _chunks(self) -> Iterator[slice]:
        return spans(len(self.f), 2**20)

    def _curved(self) -> list[Indices]:
        """For each hinge, the rows whose dual variable is between its bounds."""
        both = zip(self.alpha, self.loss.cost, strict=True)
        return [np.flatnonzero((alpha > 0) & (alpha < cost)) for alpha, cost in both]

    def _rescale(self) -> None:
        """Regression's scale is that of its errors, and a classifier's is its margin."""
        scale = abs(self.point.width) if self.loss.finds_margin else self._typical_error
        self._absolute_smoothing = self.smoothing * scale

    def _no_sides(self) -> _Sides:
        return _Sides(np.zeros((2, self.span.basis.size)), np.zeros(2), np.zeros(2))

    def _add(self, sides: _Sides, part: slice, change: Floats) -> None:
        """For this change of some dual variables."""
        sign = self.loss.sign[:, part]
        own = [change * (sign == side) for side in (1, -1)]
        by_row = np.array([each.sum(axis=0) for each in own])
        used = np.flatnonzero(by_row.any(axis=0))
        rows = self.loss.rows[part][used]
        sides.kernel_values[:] += self.span.transposed_times(rows, by_row[:, used].T)
        sides.totals[:] += by_row.sum(axis=1)
        sides.targets[0] += dot(own[0], cast(Floats, self.loss.target[:, part]))
        sides.targets[1] -= dot(own[1], cast(Floats, self.loss.target[:, part]))

    def _unit_alpha(self, part: slice) -> Floats:
        """The dual variables over their costs, before they are clipped."""
        excess = self.loss.excess(self.f, self.point.width, part)
        return excess / self._absolute_smoothing + self._centre[:, part]

    def _evaluate(self) -> None:
        """Renew the dual variables, the gradient and both bounds."""
        loss = self.loss
        sides = self._sides
        width = self.point.width
        paired = 0.0
        for part in self._chunks():
            alpha = self._unit_alpha(part).clip(0, 1) * loss.cost[:, part]
            self._add(sides, part, alpha - self.alpha[:, part])
            self.alpha[:, part] = alpha
            paired += dot(alpha, loss.excess(self.f, width, part))
        of_penalty = self._times_gram(self.point.coef)
        total = loss.total(self.f, width)
        self._penalty = dot(self.point.coef, of_penalty) / 2
        self.primal = self._penalty + total
        self._rest = total - loss.mass * width - paired  # the gap, if the gradient were zero
        of_coef = of_penalty - sides.kernel_values[0] + sides.kernel_values[1]
        of_intercept = sides.totals[1] - sides.totals[0]
        of_width = loss.mass - sides.totals.sum() if loss.mass else 0.0
        self._gradient = np.append(of_coef, [of_intercept, of_width])
        self.dual = self._dual_bound()

    def _dual_bound(self) -> float:
        """A feasible point has equal totals. Each side moves towards 0, or towards its bounds."""
        totals = self._sides.totals
        full = self._at_bounds
        kernel_values = self._sides.kernel_values.copy()
        targets = self._sides.targets.copy()
        goal = self.loss.mass / 2 if self.loss.mass else max(totals.min(), 0.0)
        for k in range(2):
            if totals[k] > goal:
                kernel_values[k] *= goal / totals[k]
                targets[k] *= goal / totals[k]
            elif self.loss.mass and full.totals[k] > totals[k]:
                way = min((goal - totals[k]) / (full.totals[k] - totals[k]), 1)
                kernel_values[k] += way * (full.kernel_values[k] - kernel_values[k])
                targets[k] += way * (full.targets[k] - targets[k])
        net = kernel_values[0] - kernel_values[1]
        return float(targets.sum()) - dot(net, _linalg.solved(self.span.basis.factor, net)) / 2

    def _times_gram(self, coef: Floats) -> Floats:
        return _linalg.product(self.span.basis.gram, coef[:, None])[:, 0]

    def find_direction(self, interrupted: Callable[[], bool]) -> float:
        curvature = self._curvature.of(self._curved())

        def hessian() -> Floats:
            matrix = curvature / self._absolute_smoothing
            matrix[:-2, :-2] += self.span.basis.gram
            # Nothing else curves the intercept and the width if no hinge does.
            matrix[[-2, -1], [-2, -1]] += 0.01 * self._typical_cost / self._absolute_smoothing
            return matrix

        direction = -_linalg.solved(_linalg.ridged_factor(hessian), self._gradient)
        self._direction = Point(direction[:-2], float(direction[-2]), float(direction[-1]))
        self._change = self.values(self._direction)
        product = self._times_gram(self._direction.coef)
        slope = dot(self.point.coef, product) + self.loss.mass * self._direction.width
        self._without_hinges = Derivatives(slope, dot(self._direction.coef, product))
        return -dot(self._gradient, direction)

    def derivatives(self, length: float) -> Derivatives:
        loss = self.loss
        curvature = self._without_hinges.curvature
        slope = self._without_hinges.slope + length * curvature
        for part in loss.strips():
            _threads.checkpoint()
            rise = -self._direction.width - loss.sign[:, part] * self._change[part]  # of e
            unit_alpha = self._unit_alpha(part) + rise * (length / self._absolute_smoothing)
            weighted = rise * loss.cost[:, part]
            slope += dot(unit_alpha.clip(0, 1), weighted)
            curved = (unit_alpha > 0) & (unit_alpha < 1)
            curvature += dot(rise * curved, weighted) / self._absolute_smoothing
        return Derivatives(slope, curvature)

    def move(self, length: float, goal: float) -> bool:
        self._change *= length
        self.f += self._change
        del self._change  # before the next arrays of its size are made
        self.point = Point(
            self.point.coef + length * self._direction.coef,
            self.point.intercept + length * self._direction.intercept,
            self.point.width + length * self._direction.width,
        )
        self._evaluate()
        return length > 0

    def is_nearly_solved(self, decrement: float, length: float, goal: float) -> bool:
        gains_little = max(length, _BLOCKED) * decrement < _SOLVED * self._rest
        return gains_little or self._rest > (self.primal - self.dual) / 2

    def move_centre(self) -> None:
        dual = self.dual
        cost = self.loss.cost
        np.divide(self.alpha, cost, out=self._centre, where=cost > 0, casting="same_kind")
        self._rescale()
        self._evaluate()
        self.dual = max(dual, self.dual)
