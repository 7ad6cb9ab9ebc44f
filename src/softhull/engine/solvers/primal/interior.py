"""A primal-dual interior-point method, whose steps hardly depend on scaling, C or the loss.

A row's loss is the greatest of a few affine pieces, and its dual variables are weights p on them
that sum to 1. Each piece has a slack z below that greatest, and the optimum has p z = 0. Under a
squared loss the weights have no sum, and z = p / 2 - piece. The L1 penalty is such a loss too, with
a row for each weight. Steps follow Mehrotra (1992), with Ferris and Munson's (2002) linear algebra.
"""

import math
from collections.abc import Callable

import numpy as np

from softhull._arrays import Floats, dot
from softhull._linalg import Breakdown
from softhull.engine.kernels.design import Design
from softhull.engine.solvers.primal.losses import IntervalLoss, PrimalLoss, centred
from softhull.engine.solvers.primal.method import PrimalMethod
from softhull.engine.solvers.primal.systems import Systems, direct_work

_USUAL_STEPS = 25
_USUAL_STEPS_IF_JOINT = 75
_MOST_STEPS = 200
_TO_BOUNDARY = 0.99  # the share of the way to the nearest bound that a step may go, as is usual


def interior_work(x: Design, loss: PrimalLoss) -> float:
    """Nominal nanoseconds for a whole fit, or infinity if its systems are too large to factor."""
    return _step_work(x, loss) * (_USUAL_STEPS if len(loss.shape) == 1 else _USUAL_STEPS_IF_JOINT)


def _step_work(x: Design, loss: PrimalLoss) -> float:
    passes = 6 * x.pass_work(x.count) + 120 * math.prod(loss.shape) + 2e5
    return passes + direct_work(x, loss, x.count)


class _Pieces:
    """The weights p and slacks z of a loss's pieces, a row for each piece."""

    def __init__(self, loss: PrimalLoss, f: Floats) -> None:
        self.loss = loss
        pieces = loss.pieces(f)
        self.p = np.full(pieces.shape, loss.scale if loss.ridge else 1 / len(pieces))
        self.z = np.abs(pieces.max(axis=0) - pieces) + loss.scale

    def prepare(self, f: Floats) -> Floats:
        """Linearise at these values, and return the rows' curvatures."""
        self._scaling = 1 / (self.z / self.p + self.loss.ridge)
        self._excess = self.loss.pieces(f) - self.loss.ridge * self.p
        self.target: Floats | float = 0.0  # for p z, divided by p
        return self.loss.times_cost(self.loss.curvature(self._scaling))

    def _move(self, rise: Floats) -> Floats:
        return np.asarray(
            self._scaling * (rise if self.loss.ridge else centred(rise, self._scaling))
        )

    def beta(self, moved: bool = False) -> Floats:
        """The dual variables now, or after a step that left f as it is."""
        p = self.p + self._move(self._excess + self.target) if moved else self.p
        return self.loss.times_cost(self.loss.unit_beta_of(p))

    def aim(self, change: Floats) -> float:
        """Find the direction for this change of f. Returns the inverse of the longest step."""
        self._dp = self._move(self._excess + self.target + self.loss.pieces(change, affine=False))
        shrink = self._dp / self.p
        self._dz = self.target - self.z * (1 + shrink)
        return -float(min(shrink.min(), (self._dz / self.z).min()))

    def complementarity(self, length: float = 0.0) -> float:
        p = self.p + length * self._dp if length else self.p
        z = self.z + length * self._dz if length else self.z
        return dot((p * z).sum(axis=0), self.loss.cost)

    def correct(self, total: float) -> None:
        """Aim the products at equal shares of this total, less the predictor's second order."""
        each = total / (len(self.p) * self.loss.cost.sum() or 1.0)
        self.target = (each - self._dp * self._dz) / self.p

    def step(self, length: float) -> None:
        self.p = self.p + length * self._dp
        self.z = self.z + length * self._dz
        if not self.loss.ridge:
            self.p /= self.p.sum(axis=0)


class InteriorPoint(PrimalMethod):
    def __init__(self, x: Design, loss: PrimalLoss, l1: bool = False) -> None:
        super().__init__(x, loss, None)
        self._systems = Systems(x, loss)
        self._steps = 0
        self._inner = self.w
        self._parts = [_Pieces(loss, self.f)]
        if l1:
            penalty = IntervalLoss(np.ones(x.size), self.w, self.w, squared=False)
            self._parts.append(_Pieces(penalty, self.w))
        self._appraise()

    def _appraise(self) -> None:
        rows, *penalty = self._parts
        w = self._inner
        self.beta = self.loss.feasible(rows.beta())
        self.w = w
        self._inner_f = self._values(w)
        self.f = self._inner_f
        if not penalty:
            self._judge()
            return
        # A weight tends to zero if that is nearer than its dual variable is to a bound.
        sizes = np.abs(w) * self.x.column_norms
        self.w = w * (sizes > (1 - np.abs(penalty[0].beta())) * sizes.max())
        self.f = self._values(self.w)
        self._judge_l1()

    def advance(self, goal: float, interrupted: Callable[[], bool]) -> bool:
        x = self.x
        parts = self._parts
        w = self._inner
        curvature, *diagonal = (
            part.prepare(f) for part, f in zip(parts, (self._inner_f, w), strict=False)
        )
        try:
            solve = self._systems.factorised(curvature, *diagonal)
        except Breakdown:
            return False

        def direction() -> tuple[Floats, float]:
            d = solve(x.combine(parts[0].beta(True)) + (parts[1].beta(True) if diagonal else -w))
            fastest = max(part.aim(g) for part, g in zip(parts, (x.values(d), d), strict=False))
            return d, _TO_BOUNDARY / max(fastest, _TO_BOUNDARY)

        now = sum(part.complementarity() for part in parts)
        length = direction()[1]
        reached = sum(part.complementarity(length) for part in parts)
        for part in parts:
            part.correct((reached / (now or 1.0)) ** 3 * now / len(parts))
        d, length = direction()
        self._steps += 1
        if not math.isfinite(dot(d, d) + length + reached):
            return False
        for part in parts:
            part.step(length)
        self._inner = w + length * d
        self.work += _step_work(x, self.loss)
        self._appraise()
        return self._steps < _MOST_STEPS and now > 1e-18 * self.bounds.primal
