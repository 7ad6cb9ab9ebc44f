"""Newton's method on the weights, for the L2 penalty. Scaling and a large C hardly slow it.

A squared loss is piecewise quadratic, so the method ends in finitely many steps (Keerthi and
DeCoste, 2005). Another loss is softened around an anchor, which moves to each softened problem's
solution while the softness falls: the augmented Lagrangian method (Rockafellar, 1976).
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from softhull._arrays import Floats, dot
from softhull._linalg import Breakdown
from softhull.engine.kernels.design import Design
from softhull.engine.solvers.primal.interior import InteriorPoint, interior_work
from softhull.engine.solvers.primal.losses import Loss
from softhull.engine.solvers.primal.method import Method, Start
from softhull.engine.solvers.primal.systems import Systems, system_work

# These are tuned.
_USUAL_STEPS = 8, 25  # for a squared loss, and for another
_HARDENING = 0.2  # the factor on the softness at each new anchor
_SOLVED = 0.02  # A softened problem is solved once a step gains this share of the rest of the gap.
_MOST_STIFFNESS = 100  # at first, of a row against the penalty, for the sake of conjugate gradients
_FLAT = 0.01
_MOST_TRIES = 30  # A line search ends at this share of its first slope.
_LEAST_SOFTNESS = 1e-9  # of the scale. Shares then keep seven digits.


def second_order(x: Design, loss: Loss, rows: int) -> tuple[float, Callable[[Start], Method]]:
    """The better such method if so many rows have a loss, and its nominal nanoseconds."""
    if not loss.ridge and (work := interior_work(x, loss)) < math.inf:
        return work, lambda _: InteriorPoint(x, loss)
    passes = 3 * x.pass_work(x.count) + 60 * math.prod(loss.shape) + 1e5
    step = passes + system_work(x, loss, rows) / 2
    return _USUAL_STEPS[not loss.ridge] * step, partial(Newton, x, loss)


class Newton(Method):
    def __init__(self, x: Design, loss: Loss, start: Start) -> None:
        if start.w is None and start.beta is not None:
            start = start._replace(w=x.combine(start.beta))
        super().__init__(x, loss, start.w)
        if dot(self.w, self.w) / 2 + loss.total(self.f) > loss.total(0 * self.f):
            self.w = 0 * self.w
            self.f = 0 * self.f
        self._systems = Systems(x, loss)
        self._anchor = np.zeros(loss.shape)
        self._softness = 0.0 if loss.ridge else loss.scale
        self._interior_work = interior_work(x, loss)
        if math.isinf(self._interior_work):
            stiffness = float(np.mean(loss.cost * x.squared_norms))
            self._softness = max(self._softness, stiffness / _MOST_STIFFNESS - loss.ridge)
        if start.beta is not None:
            self._anchor = loss.per_cost(loss.feasible(start.beta))
        self._respond()

    def _respond(self) -> None:
        self._share, self._free = self.loss.share(self.f, self._anchor, self._softness)
        self.beta = self.loss.times_cost(self._share)
        self._slip, self._slipped = self._judge()

    def advance(self, goal: float, interrupted: Callable[[], bool]) -> bool:
        curvature = self.loss.times_cost(self._free / (self._softness + self.loss.ridge))
        before = self._systems.work
        try:
            d = self._systems.solve(curvature, -self._slip, interrupted)
        except Breakdown:
            return False
        self.work += self._systems.work - before
        change = self._values(d)
        gain = -dot(self._slip, d)
        length = self._search(d, change, gain) if gain > 0 else 0.0
        former = self.w
        self.w = self.w + length * d
        self.f += length * change
        self._respond()
        if self.bounds.gap <= 4 * goal:  # The certificate must not rest on updated values.
            self.f = self._values(self.w)
            self._respond()
        rest = self.bounds.gap - self._slipped
        if self._softness and rest > goal / 2 and min(self._slipped, gain) <= _SOLVED * rest:
            self._anchor = self._share
            self._softness = max(_HARDENING * self._softness, _LEAST_SOFTNESS * self.loss.scale)
            reached = self.bounds, self.beta
            self._respond()
            self.bounds, self.beta = reached
            return True
        return bool((self.w != former).any())

    def successor(self) -> Method | None:
        """Under a huge C that leaves the classes apart, steps may meet one new row at a time."""
        return InteriorPoint(self.x, self.loss) if self.work > self._interior_work / 2 else None

    def _search(self, d: Floats, change: Floats, gain: float) -> float:
        """The step of least objective, by Newton's method on its piecewise linear slope."""
        loss = self.loss
        weighted = self.loss.times_cost(change)
        along = dot(self.w, d)
        curvature = dot(d, d)
        low = 0.0
        high = np.inf
        length = 1.0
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
