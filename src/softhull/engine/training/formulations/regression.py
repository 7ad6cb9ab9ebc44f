"""The epsilon-SVR, for the median or another quantile, and the nu-SVR."""

from dataclasses import dataclass, field, replace

import numpy as np

from softhull._arrays import Floats
from softhull.engine.certificate import CUT_SHORT
from softhull.engine.kernels.matrix import KernelMatrix, LowRankMatrix
from softhull.engine.loss import Loss, pinball, tube
from softhull.engine.models.model import Findings, Model
from softhull.engine.settings import Settings
from softhull.engine.training.data import TrainingData
from softhull.engine.training.decomposition import Subproblem
from softhull.engine.training.formulations.base import Formulation, Solved, WarmStart
from softhull.engine.training.functions import DecisionFunctions

# A first try that turns out to have a tube is a warm start, so neither figure is critical. Few
# rows, like the linear kernel, are solved quickly either way.
_LARGE = 10
_FEW_ROWS = 256


@dataclass(frozen=True)
class EpsilonRegression(Formulation):
    """min |w|^2 / 2 + C sum s max(0, |y - f| - epsilon), or with the square of each term."""

    C: float
    epsilon: float
    squared: bool = False

    def loss(self, y: Floats, weight: Floats) -> Loss:
        return tube(y, self.C * weight, self.epsilon, self.squared)

    def remarks(self, functions: DecisionFunctions, data: TrainingData) -> list[str]:
        """A constant within epsilon of all targets is optimal."""
        ranges = np.atleast_1d(np.ptp(data.y[data.weight > 0], axis=0))
        inside = np.flatnonzero((ranges > 0) & (ranges <= 2 * self.epsilon))
        if not len(inside):
            return []
        which = f" of output {inside[0]}" if len(ranges) > 1 else ""
        return [
            f"The tube holds every target{which}, so the model learns nothing: "
            f"epsilon={self.epsilon:g} is at least half of their range, {ranges[inside[0]]:.3g}. "
            "Lower epsilon, or scale the targets."
        ]


@dataclass(frozen=True)
class QuantileRegression(EpsilonRegression):
    """The epsilon-SVR with unequal costs above and below the tube."""

    quantile: float = field(kw_only=True)

    def loss(self, y: Floats, weight: Floats) -> Loss:
        return pinball(y, self.C * weight, self.epsilon, self.quantile)


@dataclass(frozen=True)
class NuRegression(Formulation):
    """min |w|^2 / 2 + C (nu S epsilon + sum s max(0, |y - f| - epsilon)), over epsilon too."""

    C: float
    nu: float

    def loss(self, y: Floats, weight: Floats) -> Loss:
        return tube(y, self.C * weight, 0.0, nu=self.nu)

    def findings(self, model: Model, functions: DecisionFunctions, data: TrainingData) -> Findings:
        epsilon = np.maximum(functions.figures["tube"], 0)
        return model.findings._replace(epsilon=epsilon if len(epsilon) > 1 else float(epsilon[0]))

    def keeps_its_loss(self) -> bool:
        return True  # `solve` adds only a quicker way to the same optimum.

    def solve(
        self, matrix: KernelMatrix, part: Subproblem, settings: Settings, warm: WarmStart | None
    ) -> Solved:
        """The tube has no width if the SVR without one has a sum of |coef| below C nu S.

        This problem then has huge variables that cancel, and that SVR is far easier. So where C is
        large, the SVR goes first, for as long as its sum stays below.
        """
        tubeless = EpsilonRegression(self.C, 0.0)
        while_below = replace(settings, max_mass=self.C * self.nu * float(part.weight.sum()))
        if self._may_have_no_tube(matrix, part, warm):
            first = tubeless.solve(matrix, part, while_below, warm)
            if not self._has_tube(first.by_row(last=True), part.weight):
                return first
            steps = first.solution.iterate.steps
            left = replace(settings, max_steps=settings.max_steps - steps)
            solved = super().solve(matrix, part, left, first.warm_start())
            solved.solution.iterate.steps += steps
            return solved
        solved = super().solve(matrix, part, settings, warm)
        found = solved.solution.certificate
        exact = found.converged and found.gap <= settings.tol
        if exact or found.reason in CUT_SHORT or self._has_tube(solved.by_row(), part.weight):
            return solved
        again = tubeless.solve_at(matrix, part, while_below)
        other = again.solution.certificate
        worse = other.primal > found.primal and not other.converged
        return solved if worse or self._has_tube(again.by_row(last=True), part.weight) else again

    def _may_have_no_tube(
        self, matrix: KernelMatrix, part: Subproblem, warm: WarmStart | None
    ) -> bool:
        """That is likely if a coefficient at its bound moves its row further than targets vary."""
        if matrix.size <= _FEW_ROWS or isinstance(matrix, LowRankMatrix):
            return False
        if warm and replace(self, C=warm.cost)._has_tube(warm.coef, part.weight):
            return False
        return bool(self.C * part.weight.mean() * matrix.diagonal.mean() > _LARGE * part.y.std())

    def _has_tube(self, coef: Floats, weight: Floats) -> bool:
        """Coefficients fall short of their sum only if parts of a row's two variables cancel."""
        return bool(np.abs(coef).sum() >= (1 - 1e-9) * self.C * self.nu * weight.sum())

    def as_solved(self, model: Model, index: int, coef: Floats, weight: Floats) -> Formulation:
        return self if self._has_tube(coef, weight) else EpsilonRegression(self.C, 0.0)
