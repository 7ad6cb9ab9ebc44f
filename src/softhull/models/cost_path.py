"""C-SVC solutions of one pair of classes along C, each started from the last.

Each is also a nu-SVC solution, for nu = sum |b| / (C S). That falls towards the least usable nu
as C grows and never passes it, which makes C the safe way to approach the limit.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats, dot
from softhull.kernels.base import Kernel
from softhull.models.formulations import CClassification
from softhull.models.seeds import Seed, solve_from
from softhull.models.training import Contest, Solved, solve_contest
from softhull.solver.problem import Settings

FIT_WORK = 8e7  # nominal nanoseconds
_GROWTH = 4.0
_MOST_STAGES = 40


class Stage(NamedTuple):
    C: float
    nu: float
    distance: float  # between the two points of the soft hulls
    slack: float  # the weighted sum of hinge losses
    separated: bool  # no variable is at its bound, so no larger C changes the solution
    solved: Solved


def ordinary_cost(kernel: Kernel, weight: Floats) -> float:
    """The C that is to this kernel and these weights what 1 is to a typical RBF fit."""
    sample = np.arange(0, kernel.size, -(-kernel.size // 64))
    block = kernel.block(sample, sample)
    variance = float(block.diagonal().mean() - block.mean())
    scale = max(variance, 1e-12 * float(kernel.diagonal.max())) or 1.0
    return 1 / (scale * float(weight.mean()))


class CostPath:
    def __init__(
        self, kernel: Kernel, contest: Contest, settings: Settings, seed: Seed | None = None
    ) -> None:
        self.kernel, self.contest, self.settings, self._seed = kernel, contest, settings, seed
        self.work = self._first_work = 0.0
        self._last: Stage | None = None

    def at(self, C: float, **changes: float) -> Stage:
        """Solve for C, with these changes to the settings."""
        last, contest = self._last, self.contest
        settings = replace(self.settings, **changes)  # type: ignore[arg-type]
        if last is None:
            solved = solve_from(self._seed, CClassification(C), self.kernel, contest, settings)
        else:
            near = last.solved.solution
            start = near.value if last.separated else near.value * (C / last.C)
            solved = solve_contest(CClassification(C), self.kernel, contest, settings, start, near)
        solution, mass = solved.solution, float(np.abs(solved.solution.value).sum())
        self.work += solution.iterate.work
        self._first_work = self._first_work or self.work
        self._last = Stage(
            C,
            mass / (C * float(contest.weight.sum())),
            2 * math.sqrt(max(solution.standing.squared_norm, 0)) / (mass or 1.0),
            dot(contest.weight, np.maximum(1 - contest.y * solved.decisions(), 0)),
            bool((np.abs(solution.value) < C * contest.weight).all()),
            solved,
        )
        return self._last

    def patience(self, fits: float) -> float:
        """The work of this many fits like the first. A small one counts as FIT_WORK."""
        return fits * max(self._first_work, FIT_WORK)

    def climb(self, fits: float, **changes: float) -> Iterator[Stage]:
        """Stages of growing C, for as long as the work stays within about `fits` ordinary fits."""
        stage = self.at(ordinary_cost(self.kernel, self.contest.weight))
        last_work = 0.0
        for _ in range(_MOST_STAGES):
            yield stage
            left, before = self.patience(fits) - self.work, self.work
            if stage.separated or left < 1.5 * last_work or self.settings.out_of_time():
                return
            stage = self.at(_GROWTH * stage.C, max_work=left, **changes)
            last_work = self.work - before
