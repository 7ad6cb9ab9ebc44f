"""What the methods for linear models have in common. None of them decides when a fit ends."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from softhull import _core, _threads
from softhull._arrays import Floats, Indices, dot
from softhull.engine.kernels.design import Design
from softhull.engine.solvers.primal.losses import PrimalLoss
from softhull.engine.solvers.primal.objective import dual_bound, objective

_ENTRIES = 2e7  # for one call of the core, which Ctrl-C cannot stop
_PYTHON = 5e4  # nominal nanoseconds to judge a point, beyond the passes over the rows


class Start(NamedTuple):
    """Weights or dual variables, which may come from another problem."""

    w: Floats | None = None
    beta: Floats | None = None


class Bounds(NamedTuple):
    primal: float  # the objective of the weights
    gap: float  # its excess over the dual objective, by which a method steers
    dual: float  # a bound on the optimum, in which the rounding of the others has no part


class PrimalMethod(ABC):
    w: Floats
    f: Floats  # the rows' decision values
    beta: Floats  # feasible
    bounds: Bounds
    entry_work = 0.5  # nominal nanoseconds for each entry that a sweep visits

    def __init__(self, x: Design, loss: PrimalLoss, w: Floats | None) -> None:
        self.x = x
        self.loss = loss
        self.work = 0.0  # nominal nanoseconds
        self.w = np.zeros((*loss.shape[1:], x.size))
        self.f = np.zeros(loss.shape)
        if w is not None and w.any():
            self.w = w.copy()
            self.f = self._values(w)

    @abstractmethod
    def advance(self, goal: float, interrupted: Callable[[], bool]) -> bool:
        """Take one step towards this gap, and renew `bounds`. False if rounding prevents it."""

    def is_unsettled(self, tol: float) -> bool:
        """Whether the weights have a fault that a small gap does not rule out."""
        return False

    def successor(self) -> "PrimalMethod | None":
        """Another method that goes on from here, if it now promises to finish sooner."""
        return None

    def _values(self, w: Floats) -> Floats:
        self.work += self.x.pass_work(self.x.count) * (1 + self.f[0].size / 4)
        return self.x.values(w)

    def _combine(self, beta: Floats) -> Floats:
        self.work += (
            self.x.pass_work(np.count_nonzero(beta)) + self.w.size + 10 * beta.size + _PYTHON
        )
        return self.x.combine(beta)

    def _judge(self) -> tuple[Floats, float]:
        """For the L2 penalty. Returns the primal residual w - X' beta, and its part of the gap."""
        combined = self._combine(self.beta)
        residual = self.w - combined
        total = self.loss.total(self.f)
        of_residual = dot(residual, residual) / 2
        linear, quadratic = self.loss.conjugate(self.beta)
        # Fenchel's gap is the loss, plus its conjugate, less their pairing. It is never negative.
        gap = max(total - linear + quadratic + dot(self.beta, self.f), 0.0) + of_residual
        dual = dual_bound((linear, quadratic), False, combined)
        self.bounds = Bounds(dot(self.w, self.w) / 2 + total, gap, dual)
        return residual, of_residual

    def _judge_l1(self) -> Floats:
        """The dual asks for |X' beta| <= 1, so beta counts scaled down to that. Returns X' beta."""
        combined = self._combine(self.beta)
        primal = objective(self.loss, True, self.w, self.f)
        dual = dual_bound(self.loss.conjugate(self.beta), True, combined)
        self.bounds = Bounds(primal, max(primal - dual, 0.0), dual)
        return combined

    def _sweeps(self, working: Indices, depth: float, goal: float) -> _core.Sweeps:
        return _core.Sweeps(working, int(self.work) % 2**63, depth, goal)

    def _sweep(
        self,
        sweeps: _core.Sweeps,
        run: Callable[[_core.Sweeps, float], None],
        entries: float,
        interrupted: Callable[[], bool],
    ) -> None:
        """Coordinate descent until the sweeps' goal, or for so many entries."""
        while True:
            _threads.checkpoint()
            most = min(entries, _ENTRIES)
            run(sweeps, most)
            entries -= sweeps.entries
            self.work += sweeps.entries * self.entry_work
            finished = sweeps.entries < most or entries <= 0 or sweeps.gap <= sweeps.goal
            if finished or interrupted():
                return
