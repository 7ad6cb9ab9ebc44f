"""The restricted problem on any number of rows, by Newton's method on the augmented Lagrangian.

The unknowns are the vectors' coefficients a, the intercept and the level. With the vectors' Gram
matrix G and the rows' kernel values K, the penalty is a' G a / 2 and f = K a + intercept. As in
`linear/newton.py`, each hinge is softened around an anchor, so its share is
clip(anchor + u / softness, 0, 1). A step takes one pass over all rows. The gradient and the Hessian
are updated from the rows whose shares have changed, and the Hessian needs only a sample of those.
"""

import math
from typing import NamedTuple

import numpy as np

from softhull import _linalg
from softhull._arrays import Floats, dot, spans
from softhull.engine.certificate import Certificate, Reason
from softhull.engine.solvers.dual.problem import Settings
from softhull.engine.solvers.primal.losses import cap_on_losses, typical
from softhull.engine.solvers.restricted.curvature import SampledCurvature
from softhull.engine.solvers.restricted.hinges import Hinges
from softhull.engine.solvers.restricted.span import Span

_FIRST_SOFTNESS = 0.3
_HARDENING = 0.3
_LEAST_SOFTNESS = 1e-7  # of the decision values' scale
_SOLVED = 0.05  # A softened problem is solved once a step gains this share of the rest of the gap.
_PATIENCE = 60
_PROGRESS = 0.9  # So many steps that do not cut the gap by a tenth are a stall.
_NEAR_MARGIN = 0.9  # Further from 1, a longer point has no chance of being the better.
_BLOCKED = 0.3  # of Newton's step
_COLLAPSE = 1e-4  # of its first value: the margin of hulls that overlap
_FLAT = 0.02
_MOST_TRIES = 40  # A line search ends at this share of its first slope.


class Point(NamedTuple):
    coef: Floats
    intercept: float
    level: float

    def times(self, multiple: float) -> "Point":
        if multiple == 1:
            return self
        return Point(multiple * self.coef, multiple * self.intercept, self.level)


class Solution(NamedTuple):
    point: Point
    f: Floats
    alpha: Floats  # of the last step
    certificate: Certificate
    steps: int


def relative_gap(primal: float, dual: float, surplus: float) -> float:
    """`surplus` is the part of both objectives that a few extreme rows make up."""
    return max(primal - dual, 0) / max(abs(primal - surplus), abs(dual - surplus), 1e-300)


def solve(span: Span, loss: Hinges, start: Point, settings: Settings) -> Solution:
    """`tol` bounds the relative duality gap."""
    method = _Newton(span, loss, start)
    cap = loss.cap()
    primal = math.inf
    best = start
    surplus = 0.0
    dual = -math.inf
    least_gap = math.inf
    gained_at = 0
    steps = 0
    while True:
        reached, multiple = method.best_multiple()
        if reached < primal:
            primal = reached
            best = method.point.times(multiple)
            surplus = loss.surplus(method.f, best.level, cap, multiple)
        dual = max(dual, method.dual)
        gap = relative_gap(primal, dual, surplus)
        if gap < _PROGRESS * least_gap:
            least_gap = gap
            gained_at = steps
        if gap <= settings.tol:
            reason = Reason.OPTIMAL
        elif loss.pull > 0 and abs(method.point.level) < _COLLAPSE * start.level:
            reason = Reason.TRIVIAL
        elif settings.out_of_time():
            reason = Reason.MAX_TIME
        elif steps >= settings.max_steps:
            reason = Reason.MAX_ITER
        elif steps > gained_at + _PATIENCE:
            reason = Reason.STALLED
        else:
            if settings.progress:
                settings.progress(math.log(min(gap, 1)) / math.log(min(settings.tol, 0.5)))
            method.advance()
            steps += 1
            continue
        certificate = Certificate(
            converged=reason == Reason.OPTIMAL,
            primal=primal,
            dual=min(dual, primal),
            gap=relative_gap(primal, dual, 0.0),
            violation=gap,
            reason=str(reason),
        )
        f = method.f if best is method.point else method.values(best)
        return Solution(best, f, method.alpha, certificate, steps)


class _Newton:
    def __init__(self, span: Span, loss: Hinges, start: Point) -> None:
        self.span = span
        self.loss = loss
        self.point = start
        self.f = self.values(start)
        size = span.basis.size
        self.alpha = np.zeros(loss.sign.shape)
        self._anchor = np.zeros(loss.sign.shape, np.float32)
        # For each sign, the sum of alpha times each row of K.
        self._sums = np.zeros((2, size))
        self._mass = loss.mass
        if loss.pull:
            self._most_sums = np.zeros((2, size))  # where every share is 1
            added = [self._add(self._most_sums, part, loss.cost[part]) for part in self._chunks()]
            self._most = np.sum(added, axis=0)
        self._curvature = SampledCurvature(span, loss)
        some = slice(None, None, len(self.f) // 2**20 + 1)
        errors = np.abs(loss.target[some] - self.f[some])
        self._error = float(np.minimum(errors, cap_on_losses(errors)).mean()) or 1.0
        self._typical_cost = typical(loss.cost)
        self._soften(_FIRST_SOFTNESS)

    def values(self, point: Point) -> Floats:
        f = self.span.times(self.loss.rows, point.coef)
        f += point.intercept
        return f

    def best_multiple(self) -> tuple[float, float]:
        """The primal objective, and the multiple of the point that has it.

        A C-SVC's soft hinges fall a little short of the margin, which heavy rows make costly. A
        slightly longer point clears it for all of them.
        """
        loss = self.loss
        if len(loss.sign) == 2 or loss.pull:
            return self.primal, 1.0
        soft = np.flatnonzero((self.alpha[0] > 0) & (self.alpha[0] < loss.cost))
        least_margin = float((loss.sign[0, soft] * self.f[soft]).min(initial=1.0))
        if not _NEAR_MARGIN < least_margin < 1:
            return self.primal, 1.0
        multiple = (1 + 1e-12) / least_margin
        reached = multiple**2 * self._penalty + loss.total(self.f, 0.0, multiple)
        return min((self.primal, 1.0), (reached, multiple))

    def _chunks(self) -> list[slice]:
        return list(spans(len(self.f), 2**20))

    def _soften(self, softness: float) -> None:
        """Regression's scale is that of its errors, and a classifier's is its margin."""
        margin = abs(self.point.level) if self.loss.pull else 1.0
        self._softness = max(softness, _LEAST_SOFTNESS)
        self._width = self._softness * (self._error if len(self.loss.sign) == 2 else margin)
        self._respond()

    def _add(self, sums: Floats, part: slice, change: Floats) -> Floats:
        """Add the rows of K for this change of alpha, and return its total for each sign."""
        sign = self.loss.sign[:, part]
        by_sign = np.array([(change * (sign == s)).sum(axis=0) for s in (1, -1)])
        used = np.flatnonzero(by_sign.any(axis=0))
        sums += self.span.transposed_times(self.loss.rows[part][used], by_sign[:, used].T)
        return np.asarray(by_sign.sum(axis=1))

    def _share(self, part: slice) -> Floats:
        """Before it is clipped."""
        return (
            self.loss.excess(self.f, self.point.level, part) / self._width + self._anchor[:, part]
        )

    def _respond(self) -> None:
        """Renew the dual variables, the gradient and both bounds."""
        loss = self.loss
        (coef, _, level) = self.point
        totals = np.zeros(2)
        linear = np.zeros(2)
        most_linear = np.zeros(2)
        paired = 0.0
        for part in self._chunks():
            alpha = self._share(part).clip(0, 1) * loss.cost[part]
            self._add(self._sums, part, alpha - self.alpha[:, part])
            self.alpha[:, part] = alpha
            paired += dot(alpha, loss.excess(self.f, level, part))
            base = loss.sign[:, part] * loss.target[part] + loss.offset
            for k, side in enumerate((loss.sign[:, part] > 0, loss.sign[:, part] < 0)):
                totals[k] += dot(alpha, side)
                linear[k] += dot(alpha * side, base)
                most_linear[k] += dot(loss.cost[part] * side, base) if loss.pull else 0
        penalty = _linalg.product(self.span.basis.gram, coef[:, None])[:, 0]
        total = loss.total(self.f, level)
        self._penalty = dot(coef, penalty) / 2
        self.primal = self._penalty + total
        self._rest = total + loss.pull * self._mass * level - paired  # the gap if this were solved
        ends = totals[1] - totals[0], loss.pull * (totals.sum() - self._mass)
        self._gradient = np.append(penalty - self._sums[0] + self._sums[1], ends)

        # A feasible point has equal totals. Each side is moved towards 0, or towards its bounds.
        sums = self._sums.copy()
        goal = self._mass / 2 if loss.pull else totals.min()
        for k in range(2):
            if totals[k] > goal:
                sums[k] = sums[k] * goal / totals[k]
                linear[k] = linear[k] * goal / totals[k]
            elif loss.pull and self._most[k] > totals[k]:
                way = min((goal - totals[k]) / (self._most[k] - totals[k]), 1)
                sums[k] += way * (self._most_sums[k] - sums[k])
                linear[k] += way * (most_linear[k] - linear[k])
        net = sums[0] - sums[1]
        self.dual = float(linear.sum()) - dot(net, _linalg.solved(self.span.basis.factor, net)) / 2

    def advance(self) -> None:
        direction = -_linalg.solved(self._hessian_factor(), self._gradient)
        step = Point(direction[:-2], *direction[-2:].tolist())
        gain = -dot(self._gradient, direction)
        change = self.values(step)
        length = self._search(step, change, gain)
        change *= length
        self.f += change
        del change
        coef, intercept, level = self.point
        self.point = Point(
            coef + length * step.coef,
            intercept + length * step.intercept,
            level + length * step.level,
        )
        self._respond()
        # A short step was blocked by a kink, and does not show that little is left to gain.
        solved = max(length, _BLOCKED) * gain < _SOLVED**2 * self._rest
        if solved or self._rest > (self.primal - self.dual) / 2:
            bounds = self.primal, self.dual
            np.divide(self.alpha, self.loss.cost, out=self._anchor, casting="same_kind")
            self._soften(_HARDENING * self._softness)
            self.primal = bounds[0]
            self.dual = max(bounds[1], self.dual)

    def _hessian_factor(self) -> Floats:
        loss = self.loss
        basis = self.span.basis
        free = [np.flatnonzero((alpha > 0) & (alpha < loss.cost)) for alpha in self.alpha]
        curvature = self._curvature.of(free)

        def hessian() -> Floats:
            matrix = curvature / self._width
            matrix[:-2, :-2] += basis.gram
            # Nothing else curves the intercept and the level if no hinge is soft.
            matrix[[-2, -1], [-2, -1]] += 0.01 * self._typical_cost / self._width
            return matrix

        return _linalg.ridged_factor(hessian)

    def _search(self, step: Point, change: Floats, gain: float) -> float:
        """The length of least objective, by Newton's method on its piecewise linear slope."""
        loss = self.loss
        bent = _linalg.product(self.span.basis.gram, step.coef[:, None])[:, 0]
        along = dot(self.point.coef, bent) - loss.pull * self._mass * step.level
        low = 0.0
        high = math.inf
        length = 1.0
        for _ in range(_MOST_TRIES):
            curvature = dot(step.coef, bent)
            slope = along + length * curvature
            for part in loss.strips():
                rise = loss.pull * step.level - loss.sign[:, part] * change[part]
                share = self._share(part) + rise * (length / self._width)
                weighted = rise * loss.cost[part]
                slope += dot(share.clip(0, 1), weighted)
                curvature += dot(rise * ((share > 0) & (share < 1)), weighted) / self._width
            if not abs(slope) > _FLAT * gain:
                return length
            low, high = (low, length) if slope > 0 else (length, high)
            length -= slope / (curvature or 1e-300)
            if not low < length < min(high, 100 * low + 100):
                length = (low + high) / 2 if high < math.inf else 2 * low
        return low
