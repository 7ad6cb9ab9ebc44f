"""An active set whose residuals stay on a device. The host sees one working set at a time."""

import numpy as np

from softhull._arrays import Floats, Indices
from softhull.engine.kernels.resident import Residuals, Survey, Variables
from softhull.engine.settings import Settings
from softhull.engine.solvers.dual import active
from softhull.engine.solvers.dual.active import WORKING_SET, ActiveSet, Move, Parked
from softhull.engine.solvers.dual.iterate import Iterate
from softhull.engine.solvers.dual.problem import DualPoint


def active_set(iterate: Iterate, among: Indices | None) -> "ActiveSet | DeviceSet":
    problem = iterate.problem
    matrix = iterate.matrix
    if not matrix.local and among is None and len(iterate.beta) > active.largest_block(iterate):
        residuals = matrix.residuals(Variables(problem.everything, *iterate.point))
        if residuals:
            return DeviceSet(iterate, residuals)
    return ActiveSet(iterate, matrix, among)


class DeviceSet:
    """Has `ActiveSet`'s methods. The host makes every change of beta, so its copy is current."""

    gram = None

    def __init__(self, iterate: Iterate, residuals: Residuals) -> None:
        self.iterate = iterate
        self._residuals = residuals
        self.count = len(iterate.beta)
        self.set_size = WORKING_SET
        self.parked: list[Floats] = []  # beta at each shrinking
        self._kept = np.empty(0, np.int64)
        self._scattered = 0
        self._pushing = False
        self._last: Survey | None = None

    @property
    def _survey(self) -> Survey:
        if self._last is None:
            self._last = self._residuals.survey(WORKING_SET, self._scattered, self.iterate.steps)
            if self.iterate.momentum:
                self.iterate.momentum.gain += self._last.gain
        return self._last

    def violation(self) -> float:
        return self._survey.violation

    def free(self) -> int:
        return self._survey.free

    def support(self) -> int:
        return self._survey.support

    def write_back(self) -> None:
        """Only beta is needed before the end."""

    def round(self, goal: float, most: int) -> Move:
        iterate = self.iterate
        problem = self.iterate.problem
        chosen = self._survey.chosen
        gram = self._survey.gram
        beta = iterate.beta[chosen]
        lower = problem.lower[chosen]
        upper = problem.upper[chosen]
        split = int(chosen.searchsorted(problem.split))
        state = DualPoint(beta, lower, upper, self._survey.residual, split)
        active.pair_steps(
            iterate, gram, np.arange(len(chosen)), state, goal / 2, active.FRACTION, most
        )
        change = beta - iterate.beta[chosen]
        iterate.beta[chosen] = beta
        moved = chosen[change != 0]
        change = change[change != 0]
        crowded = len(moved) < active.CROWDED * len(chosen)
        free = chosen[(beta > lower) & (beta < upper)]
        old = self._kept[np.isin(self._kept, free)]
        self._kept = np.append(np.setdiff1d(free, old), old)[: int(WORKING_SET * active.KEEP)]
        self._scattered = crowded * (int(WORKING_SET * active.SCATTERED) - len(self._kept))
        if self._pushing:
            moved, change = self._pushed(moved, change)
        self._residuals.update(moved, iterate.beta[moved], self._kept)
        iterate.work += iterate.matrix.block_work(len(chosen), len(chosen))
        iterate.work += iterate.matrix.product_work(self.count, len(moved))
        self._last = None
        self._pushing = False
        return Move(moved, change)

    def push(self) -> Move:
        """It follows the next round, whose working set is chosen already, and shares its copy."""
        self._pushing = True
        return Move(self._kept[:0], np.empty(0))

    def _pushed(self, moved: Indices, change: Floats) -> Move:
        """That move and the push together. Only free variables are pushed, and none is parked."""
        problem = self.iterate.problem
        beta = self.iterate.beta
        momentum = self.iterate.momentum
        assert momentum
        free = np.flatnonzero((beta > problem.lower) & (beta < problem.upper))
        box = problem.lower[free], problem.upper[free], int(free.searchsorted(problem.split))
        ahead = momentum.push(free, beta[free], *box)
        total = np.zeros(len(beta))
        momentum.note(beta)
        total[moved] = change
        total[free] += ahead - beta[free]
        beta[free] = ahead
        moved = np.union1d(moved, np.flatnonzero(total))
        return Move(moved, total[moved])

    def shrunk(self) -> "DeviceSet":
        if self._survey.live <= active.SHRINK_TO * self.count:
            self._residuals.shrink()
            self.count = self._survey.live
            self.parked.append(self.iterate.beta.copy())
        return self

    def with_store(self, settings: Settings) -> "ActiveSet | DeviceSet":
        """One block is solved on the host alone."""
        large = self.count > active.largest_block(self.iterate)
        return self if large else self._on_host().with_store(settings)

    def _on_host(self) -> ActiveSet:
        iterate = self.iterate
        parked = []
        iterate.residual[:], outlasted = self._residuals.finish()
        variables = None
        for count, beta in enumerate(self.parked):
            variables = np.flatnonzero(outlasted > count)
            parked.append(Parked(np.flatnonzero(outlasted == count), variables, beta[variables]))
        return ActiveSet(iterate, iterate.matrix, variables, parked)

    def finish(self) -> None:
        self._on_host().finish()
