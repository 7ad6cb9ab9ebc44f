"""The epsilon-SVR and the nu-SVR."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from softhull._arrays import Floats
from softhull.engine.certificate import CUT_SHORT
from softhull.engine.kernels.matrix import KernelMatrix, LowRankMatrix
from softhull.engine.models.model import Model
from softhull.engine.solvers.dual.batch import Problems
from softhull.engine.solvers.dual.problem import Problem, Settings, fill
from softhull.engine.training.advice import tube_warnings
from softhull.engine.training.assembly import assemble
from softhull.engine.training.decomposition import Subproblem, Subproblems
from softhull.engine.training.formulations.base import (
    Formulation,
    Solved,
    Training,
    WarmStart,
    bounds,
    is_moderate,
)
from softhull.engine.training.functions import DecisionFunctions

# A first try that turns out to have a tube is a warm start, so neither figure is critical. Few
# rows, like the linear kernel, are solved quickly either way.
_LARGE = 10
_FEW_ROWS = 256
# In a tube of no width, a row's two variables could both grow and cancel at no cost. So it has at
# least this share of the targets' range.
_LEAST_TUBE = 1e-13
_HALVES = np.array([[1.0], [-1.0]])


@dataclass(frozen=True)
class _Regression(Formulation):
    """A row has a variable for lying above the tube, in the first half, and one for below."""

    C: float
    variables_per_row = 2

    def _problem(self, matrix: KernelMatrix, y: Floats, bound: Floats, epsilon: float) -> Problem:
        count = len(y)
        zeros = np.zeros(len(y))
        spread = float(np.ptp(y)) or 1.0
        return Problem(
            matrix.subset(np.tile(np.arange(count), 2), repeats=True),
            np.append(y - epsilon, y + epsilon),
            np.append(zeros, -bound),
            np.append(bound, zeros),
            np.zeros(2 * count),
            2 * count,
            lambda *_: spread,
        )

    def suits_batches(self, training: Training) -> bool:
        spread = float(np.ptp(training.data.y, axis=0).min())
        return is_moderate(self.C, training.data.weight, spread)

    def _problems(self, parts: Subproblems, epsilon: float, least_share: float = 0.0) -> Problems:
        """The tube is no narrower than that share of the targets' range."""
        shape = len(parts.sizes), 1, -1
        y = parts.y.reshape(shape)
        bound = self.C * parts.weight.reshape(shape)
        spread = np.ptp(y, axis=2, keepdims=True)
        target = y - _HALVES * np.maximum(epsilon, least_share * spread)
        rows = parts.rows.reshape(shape).repeat(2, axis=1)
        far = (bound * _HALVES).ravel()
        box = np.minimum(far, 0), np.maximum(far, 0)
        layout = 2 * parts.starts, rows.ravel()
        return Problems(*layout, target.ravel(), *box, 2 * parts.sizes, scale=spread.ravel())

    def spread(self, coef: Floats) -> Floats:
        return np.append(np.maximum(coef, 0), np.minimum(coef, 0), axis=-1)

    def model(self, functions: DecisionFunctions, training: Training) -> Model:
        return assemble(Model, functions, training)


@dataclass(frozen=True)
class EpsilonRegression(_Regression):
    """min |w|^2 / 2 + C sum s max(0, |y - f| - epsilon)"""

    epsilon: float
    most_mass: float = field(default=math.inf, compare=False)  # see `Problem`

    def problem(self, matrix: KernelMatrix, y: Floats, weight: Floats) -> Problem:
        spread = float(np.ptp(y))
        bound, hard = bounds(self.C, weight, matrix, spread or 1.0)
        epsilon = max(self.epsilon, _LEAST_TUBE * spread)
        return replace(
            self._problem(matrix, y, bound, epsilon), hard_margin=hard, most_mass=self.most_mass
        )

    def problems(self, parts: Subproblems, training: Training) -> Problems:
        return self._problems(parts, self.epsilon, _LEAST_TUBE)

    def remarks(self, functions: DecisionFunctions, training: Training) -> list[str]:
        return tube_warnings(self.epsilon, training.data.y)


@dataclass(frozen=True)
class NuRegression(_Regression):
    """Each half sums to C nu S / 2 in size, and the multipliers lie a tube's width apart."""

    nu: float

    def problem(self, matrix: KernelMatrix, y: Floats, weight: Floats) -> Problem:
        bound = self.C * weight
        half = fill(bound, self.nu * float(bound.sum()) / 2)
        return replace(
            self._problem(matrix, y, bound, 0.0), start=np.append(half, -half), split=len(y)
        )

    def problems(self, parts: Subproblems, training: Training) -> Problems:
        half = self.nu * self.C * np.add.reduceat(parts.weight, parts.starts[:-1]) / 2
        return self._problems(parts, 0.0)._replace(split=parts.sizes, sums=(half, -half))

    def solve(
        self, matrix: KernelMatrix, part: Subproblem, settings: Settings, warm: WarmStart | None
    ) -> Solved:
        """The tube has no width if the SVR without one has a sum of |coef| below C nu S.

        This problem then has huge variables that cancel, and that SVR is far easier. So where C is
        large, the SVR goes first, for as long as its sum stays below.
        """
        plain = EpsilonRegression(self.C, 0.0, self.C * self.nu * float(part.weight.sum()))
        had_tube = warm and replace(self, C=warm.cost)._has_tube(warm.coef, part.weight)
        # One coefficient at its bound then moves its own row further than the targets vary.
        large = self.C * part.weight.mean() * matrix.diagonal.mean() > _LARGE * part.y.std()
        first = None
        if (
            large
            and not had_tube
            and matrix.size > _FEW_ROWS
            and not isinstance(matrix, LowRankMatrix)
        ):
            first = plain.solve(matrix, part, settings, warm)
            if not self._has_tube(first.by_row(last=True), part.weight):
                return first
            warm = first.warm_start()
            settings = replace(
                settings, max_steps=settings.max_steps - first.solution.iterate.steps
            )
        solved = super().solve(matrix, part, settings, warm)
        certificate = solved.solution.certificate
        if first:
            solved.solution.iterate.steps += first.solution.iterate.steps
        exact = certificate.converged and certificate.gap <= settings.tol
        if (
            exact
            or first
            or certificate.reason in CUT_SHORT
            or self._has_tube(solved.by_row(), part.weight)
        ):
            return solved
        again = plain.solve_at(matrix, part, settings)
        worse = (
            again.solution.certificate.primal > certificate.primal
            and not again.solution.certificate.converged
        )
        return solved if worse or self._has_tube(again.by_row(last=True), part.weight) else again

    def _has_tube(self, coef: Floats, weight: Floats) -> bool:
        """Coefficients fall short of their sum only if parts of a row's two variables cancel."""
        return bool(np.abs(coef).sum() >= (1 - 1e-9) * self.C * self.nu * weight.sum())

    def as_solved(self, model: Model, index: int, coef: Floats, weight: Floats) -> Formulation:
        return self if self._has_tube(coef, weight) else EpsilonRegression(self.C, 0.0)
