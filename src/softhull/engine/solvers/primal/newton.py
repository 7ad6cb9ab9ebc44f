"""`solvers.newton` on the weights, for the L2 penalty. Scaling and a large C hardly slow it.

The gradient is the primal residual w - X' beta, and the Hessian is I + X' B X, where B has the
smoothed loss's curvature at each row. A squared loss needs no smoothing, but gets some at first
where conjugate gradients solve the systems.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from softhull._arrays import dot
from softhull.engine.kernels.design import Design
from softhull.engine.solvers.newton import AugmentedLagrangian, Derivatives
from softhull.engine.solvers.primal.interior import InteriorPoint, interior_work
from softhull.engine.solvers.primal.losses import PrimalLoss
from softhull.engine.solvers.primal.method import PrimalMethod, Start
from softhull.engine.solvers.primal.systems import Systems, system_work

# These are tuned.
_USUAL_STEPS = 25
_USUAL_STEPS_IF_SQUARED = 8
_SOLVED = 0.02  # A smoothed problem is solved once a step gains this share of the rest of the gap.
_MOST_STIFFNESS = 100  # at first, of a row against the penalty, for the sake of conjugate gradients

_LEAST_SMOOTHING = 1e-9  # of the scale. The dual variables then keep seven digits.


def second_order(
    x: Design, loss: PrimalLoss, rows: int, warm: bool = False
) -> tuple[float, Callable[[Start], PrimalMethod]]:
    """The better such method if so many rows have a loss, after its nominal nanoseconds.

    The interior-point method has no use for a `warm` start, nor Newton's if classes are joint.
    """
    suits_newton = loss.ridge or (warm and len(loss.shape) == 1)
    work = math.inf if suits_newton else interior_work(x, loss)
    if work < math.inf:
        return work, lambda _: InteriorPoint(x, loss)
    passes = 3 * x.pass_work(x.count) + 60 * math.prod(loss.shape) + 1e5
    step = passes + system_work(x, loss, rows) / 2
    steps = _USUAL_STEPS_IF_SQUARED if loss.ridge else _USUAL_STEPS
    return steps * step, partial(NewtonOnWeights, x, loss)


class NewtonOnWeights(PrimalMethod, AugmentedLagrangian):
    reduction = 0.2

    def __init__(self, x: Design, loss: PrimalLoss, start: Start) -> None:
        if start.w is None and start.beta is not None:
            start = start._replace(w=x.combine(start.beta))
        super().__init__(x, loss, start.w)
        if dot(self.w, self.w) / 2 + loss.total(self.f) > loss.total(0 * self.f):
            self.w = 0 * self.w
            self.f = 0 * self.f
        self._systems = Systems(x, loss)
        self._interior_work = interior_work(x, loss)
        self.smoothing = 0.0 if loss.ridge else loss.scale
        if math.isinf(self._interior_work):
            stiffness = float(np.mean(loss.cost * x.squared_norms))
            self.smoothing = max(self.smoothing, stiffness / _MOST_STIFFNESS - loss.ridge)
        self.least_smoothing = _LEAST_SMOOTHING * loss.scale if self.smoothing else 0.0
        self._centre = np.zeros(loss.shape)
        if start.beta is not None:
            self._centre = loss.per_cost(loss.feasible(start.beta))
        self._evaluate()

    def advance(self, goal: float, interrupted: Callable[[], bool]) -> bool:
        return self.newton_step(goal, interrupted)

    def successor(self) -> PrimalMethod | None:
        """Under a huge C that leaves the classes apart, steps may meet one new row at a time."""
        return InteriorPoint(self.x, self.loss) if self.work > self._interior_work / 2 else None

    def _evaluate(self) -> None:
        self._unit_beta, self._free = self.loss.unit_beta(self.f, self._centre, self.smoothing)
        self.beta = self.loss.times_cost(self._unit_beta)
        self._gradient, self._gap_of_gradient = self._judge()

    def find_direction(self, interrupted: Callable[[], bool]) -> float:
        curvature = self.loss.times_cost(self._free / (self.smoothing + self.loss.ridge))
        before = self._systems.work
        self._direction = self._systems.solve(curvature, -self._gradient, interrupted)
        self.work += self._systems.work - before
        self._change = self._values(self._direction)
        self._weighted_change = self.loss.times_cost(self._change)
        self._penalty = Derivatives(
            dot(self.w, self._direction), dot(self._direction, self._direction)
        )
        return -dot(self._gradient, self._direction)

    def derivatives(self, length: float) -> Derivatives:
        loss = self.loss
        f = self.f + length * self._change
        unit_beta, free = loss.unit_beta(f, self._centre, self.smoothing)
        self.work += 5 * unit_beta.size + 1e4
        slope = self._penalty.slope + length * self._penalty.curvature
        curvature = dot(loss.hessian_product(free, self._change), self._weighted_change)
        return Derivatives(
            slope - dot(unit_beta, self._weighted_change),
            self._penalty.curvature + curvature / (self.smoothing + loss.ridge),
        )

    def move(self, length: float, goal: float) -> bool:
        former = self.w
        self.w = self.w + length * self._direction
        self.f += length * self._change
        self._evaluate()
        if self.bounds.gap <= 4 * goal:  # The certificate must not rest on updated values.
            self.f = self._values(self.w)
            self._evaluate()
        return bool((self.w != former).any())

    def is_nearly_solved(self, decrement: float, length: float, goal: float) -> bool:
        rest = self.bounds.gap - self._gap_of_gradient
        return rest > goal / 2 and min(self._gap_of_gradient, decrement) <= _SOLVED * rest

    def move_centre(self) -> None:
        """The new dual variables are worse at first, so the old ones remain the answer."""
        bounds = self.bounds
        beta = self.beta
        self._centre = self._unit_beta
        self._evaluate()
        self.bounds = bounds
        self.beta = beta
