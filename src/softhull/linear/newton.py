"""Newton's method on the weights, for the L2 penalty. Scaling and a large C hardly slow it.

A squared loss is piecewise quadratic, so the method ends in finitely many steps (Keerthi and
DeCoste, 2005). Another loss is softened around an anchor, which moves to each softened problem's
solution while the softness falls: the augmented Lagrangian method (Rockafellar, 1976).
"""

from collections.abc import Callable

import numpy as np

from softhull._arrays import Floats, dot
from softhull._linalg import Breakdown
from softhull.kernels.design import Design
from softhull.linear.losses import Loss
from softhull.linear.method import Method, Start
from softhull.linear.systems import Systems, system_work

# These are tuned.
_USUAL_STEPS = 8, 50  # for a squared loss and for another, whose systems have fewer rows
_HARDENING = 0.2  # the factor on the softness at each new anchor
_SOLVED = 0.02  # A softened problem is solved once a step gains this share of the rest of the gap.
_FLAT, _MOST_TRIES = 0.01, 30  # A line search ends at this share of its first slope.
_LEAST_SOFTNESS = 1e-9  # of the scale. Shares then keep seven digits.


def newton_work(x: Design, loss: Loss, rows: int) -> float:
    """Nominal nanoseconds for a whole fit, in which so many rows have a loss or a variable."""
    passes = 3 * x.pass_work(x.count) + 60 * np.prod(loss.shape) + 1e5
    if loss.ridge:
        return float(_USUAL_STEPS[0] * (passes + system_work(x, loss, rows) / 2))
    return float(_USUAL_STEPS[1] * (passes + system_work(x, loss, rows) / 5))


class Newton(Method):
    def __init__(self, x: Design, loss: Loss, start: Start) -> None:
        if start.w is None and start.beta is not None:
            start = start._replace(w=x.combine(start.beta))
        super().__init__(x, loss, start.w)
        if dot(self.w, self.w) / 2 + loss.total(self.f) > loss.total(0 * self.f):
            self.w, self.f = 0 * self.w, 0 * self.f
        self._systems, self._anchor = Systems(x, loss), np.zeros(loss.shape)
        self._softness = 0.0 if loss.ridge else loss.scale
        if start.beta is not None and self._softness:
            self._anchor = loss.per_cost(loss.feasible(start.beta))
            self._softness *= _HARDENING
        self._respond()

    def _respond(self) -> None:
        self._share, self._free = self.loss.share(self.f, self._anchor, self._softness)
        self.beta = self.loss.times_cost(self._share)
        self._slip, self._slipped = self._judge()

    def advance(self, goal: float, interrupted: Callable[[], bool]) -> bool:
        stiffness, before = self.loss.cost / (self._softness + self.loss.ridge), self._systems.work
        try:
            d = self._systems.solve(self._free, stiffness, -self._slip, interrupted)
        except Breakdown:
            return False
        self.work += self._systems.work - before
        change, gain = self._values(d), -dot(self._slip, d)
        length = self._search(d, change, gain) if gain > 0 else 0.0
        former, self.w = self.w, self.w + length * d
        self.f += length * change
        self._respond()
        if self.bounds.gap <= 4 * goal:  # The certificate must not rest on updated values.
            self.f = self._values(self.w)
            self._respond()
        rest = self.bounds.gap - self._slipped
        if self._softness and self.bounds.gap > goal and min(self._slipped, gain) <= _SOLVED * rest:
            self._anchor = self._share
            self._softness = max(_HARDENING * self._softness, _LEAST_SOFTNESS * self.loss.scale)
            reached = self.bounds, self.beta
            self._respond()
            self.bounds, self.beta = reached
            return True
        return bool((self.w != former).any())

    def _search(self, d: Floats, change: Floats, gain: float) -> float:
        """The step of least objective. Its slope is piecewise linear, so Newton's method finds it."""
        loss, weighted = self.loss, self.loss.times_cost(change)
        along, curvature = dot(self.w, d), dot(d, d)
        low, high, length = 0.0, np.inf, 1.0
        for _ in range(_MOST_TRIES):
            share, free = loss.share(self.f + length * change, self._anchor, self._softness)
            slope = along + length * curvature - dot(share, weighted)
            self.work += 5 * share.size + 1e4
            if not abs(slope) > _FLAT * gain:
                return length
            low, high = (low, length) if slope > 0 else (length, high)
            bend = dot(loss.bend(free, change), weighted) / (self._softness + loss.ridge)
            length -= slope / (curvature + bend)
            if not low < length < high:
                length = (low + high) / 2 if high < np.inf else 2 * low
        return low
