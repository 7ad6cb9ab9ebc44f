"""C-SVC solutions of one pair of classes along C, each started from the last.

Each is also a nu-SVC solution, for nu = sum |beta| / (C S). That falls towards the least usable nu
as C grows and never passes it, which makes C the safe way to approach the limit.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats, dot
from softhull.engine.kernels.matrix import KernelMatrix
from softhull.engine.settings import Settings
from softhull.engine.training.decomposition import Subproblem
from softhull.engine.training.formulations.base import Solved, WarmStart
from softhull.engine.training.formulations.classification import CClassification

FIT_WORK = 8e7  # nominal nanoseconds, which even the smallest fit is allowed
_GROWTH = 4.0  # of C from stage to stage
_MOST_STAGES = 40  # which span more than float64 resolves


class Stage(NamedTuple):
    C: float
    nu: float
    distance: float  # between the two points of the soft hulls
    slack: float  # the weighted sum of hinge losses
    separated: bool  # no variable is at its bound, so no larger C changes the solution
    solved: Solved

    @property
    def converged(self) -> bool:
        return self.solved.solution.certificate.converged


def ordinary_cost(matrix: KernelMatrix, weight: Floats) -> float:
    """The C that is to this kernel and these weights what 1 is to a typical RBF fit."""
    sample = np.arange(0, matrix.size, -(-matrix.size // 64))
    block = matrix.block(sample, sample)
    variance = float(block.diagonal().mean() - block.mean())
    scale = max(variance, 1e-12 * float(matrix.diagonal.max())) or 1.0
    return 1 / (scale * float(weight.mean()))


class CostPath:
    def __init__(
        self,
        matrix: KernelMatrix,
        part: Subproblem,
        settings: Settings,
        warm: WarmStart | None = None,
    ) -> None:
        self.matrix = matrix
        self.part = part
        self.settings = settings
        self._warm = warm
        self.work = 0.0
        self._first_work = 0.0
        self._last: Stage | None = None

    def at(self, C: float, **changes: float) -> Stage:
        """Solve for C, with these changes to the settings."""
        last = self._last
        part = self.part
        settings = replace(self.settings, **changes)  # type: ignore[arg-type]
        if last is None:
            solved = CClassification(C).solve(self.matrix, part, settings, self._warm)
        else:
            previous = last.solved.solution
            start = previous.beta if last.separated else previous.beta * (C / last.C)
            solved = CClassification(C).solve_at(self.matrix, part, settings, start, previous)
        solution = solved.solution
        mass = float(np.abs(solved.solution.beta).sum())
        self.work += solution.iterate.work
        self._first_work = self._first_work or self.work
        self._last = Stage(
            C=C,
            nu=mass / (C * float(part.weight.sum())),
            distance=2 * math.sqrt(max(solution.optimality.squared_norm, 0)) / (mass or 1.0),
            slack=dot(part.weight, np.maximum(1 - part.y * solved.decisions(), 0)),
            separated=bool((np.abs(solution.beta) < C * part.weight).all()),
            solved=solved,
        )
        return self._last

    def patience(self, fits: float) -> float:
        """The work of this many fits like the first. A small one counts as FIT_WORK."""
        return fits * max(self._first_work, FIT_WORK)

    def climb(self, fits: float, **changes: float) -> Iterator[Stage]:
        """Stages of growing C, for as long as the work stays within about `fits` ordinary fits."""
        stage = self.at(ordinary_cost(self.matrix, self.part.weight))
        last_work = 0.0
        for _ in range(_MOST_STAGES):
            yield stage
            left = self.patience(fits) - self.work
            before = self.work
            if stage.separated or left < 1.5 * last_work or self.settings.out_of_time():
                return
            stage = self.at(_GROWTH * stage.C, max_work=left, **changes)
            last_work = self.work - before
