"""The interface of a model's formulation, and what solving one for a subproblem gives.

Variables are signed, so that a row's coefficient in the decision function is its variable, or
for regression the sum of its two. They are scaled as in LIBSVM, which gives `tol` its meaning.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from softhull._arrays import Floats, dot
from softhull.engine.certificate import CUT_SHORT
from softhull.engine.devices.base import TrainingKernel
from softhull.engine.kernels.base import Kernel
from softhull.engine.kernels.matrix import KernelMatrix, LowRankMatrix
from softhull.engine.models.model import Model
from softhull.engine.solvers.dual.batch import Problems, Solutions
from softhull.engine.solvers.dual.optimality import Optimality
from softhull.engine.solvers.dual.problem import Problem, Settings
from softhull.engine.solvers.dual.solve import Solution, solve
from softhull.engine.training.data import TrainingData
from softhull.engine.training.decomposition import Subproblem, Subproblems
from softhull.engine.training.functions import DecisionFunction, DecisionFunctions

# Points in feature space nearer than this, relative to the longest row, cannot be told apart:
# float64 resolves a distance only to about 3e-8, as it is the root of a sum of kernel values.
RESOLUTION = 1e-6
_LINEAR_RESOLUTION = 1e-10  # Explicit features give the distance with no root to halve its digits.
# A bound of 1e16 times the model's scale leaves float64 no digits for the margin. One of 1e10
# stands in for it, which leaves six.
_UNRESOLVABLE = 1e6
_STAND_IN = 1e10


class Solved(NamedTuple):
    formulation: "Formulation"  # the one that was solved in the end
    subproblem: Subproblem
    problem: Problem
    solution: Solution

    def by_row(self, last: bool = False) -> Floats:
        """The sum of each row's variables, in the model or else in the `last` iterate."""
        beta = self.solution.iterate.beta if last else self.solution.beta
        count = len(self.subproblem.rows)
        return beta if len(beta) == count else beta[:count] + beta[count:]

    def decisions(self) -> Floats:
        """A classifier's decision values on its own rows, to the precision of the residuals."""
        factor, intercept = self.formulation.scaling(self.problem, self.solution.optimality)
        return factor * (self.problem.target - self.solution.residual) + intercept

    def exact_sums(self) -> tuple[Floats, float]:
        """K beta on every row and beta' K beta, computed afresh in float64."""
        if normal := self.solution.normal:
            return normal.sums(), dot(normal.vector, normal.vector)
        sums = self.problem.matrix.times(self.solution.beta)
        return sums, max(dot(self.solution.beta, sums), 0.0)

    def warm_start(self) -> "WarmStart":
        return WarmStart(self.by_row(last=True), self.formulation.cost, self)


class WarmStart(NamedTuple):
    """An earlier decision function, from which to start on a changed problem."""

    coef: Floats  # one for each row of the subproblem
    cost: float  # the bound that a coefficient had, for a unit of weight
    solved: Solved | None = None  # of the same rows, kernel and weights, so its work can be reused


class Training(NamedTuple):
    """What all the fits of one call to `train` have in common."""

    kernel: Kernel
    over_rows: TrainingKernel
    data: TrainingData
    settings: Settings


@dataclass(frozen=True)
class Formulation(ABC):
    """A model's parameters. A subclass states its problem, and may change each later step."""

    movable: ClassVar[bool] = True  # whether moving feature space changes only the intercept
    remedy: ClassVar[str] = "lower C"  # for an ill-conditioned problem
    explained: ClassVar[tuple[str, ...]] = ()  # the reasons that `remarks` warns of
    variables_per_row: ClassVar[int] = 1
    by_side: ClassVar[bool] = False  # whether the rows of a first class must come first

    @property
    def cost(self) -> float:
        """The bound on a variable, for a unit of weight."""
        return float(getattr(self, "C", 1.0))

    def check(self, data: TrainingData) -> None:  # noqa: B027
        """Refuse parameters that this data does not allow, before any work on the kernel."""

    def check_kernel(self, training: Training) -> None:  # noqa: B027
        """Refuse a kernel that the model cannot use."""

    @abstractmethod
    def problem(self, matrix: KernelMatrix, y: Floats, weight: Floats) -> Problem: ...

    def scaling(self, problem: Problem, optimality: Optimality) -> tuple[float, float]:
        """The factor from variables to coefficients, and the intercept."""
        return 1.0, sum(optimality.multipliers) / len(optimality.multipliers)

    def spread(self, coef: Floats) -> Floats:
        """Variables whose sums, row by row, are `coef`."""
        return coef

    def suits_batches(self, training: Training) -> bool:
        """Whether `problems` states its problems, and a clean solution needs nothing more."""
        return False

    def problems(self, parts: Subproblems, training: Training) -> Problems:
        """As `problem`, for many small subproblems at once."""
        raise NotImplementedError

    def scalings(self, parts: Subproblems, solutions: Solutions) -> tuple[Floats, Floats]:
        """As `scaling`."""
        first, second = solutions.figures["multipliers"].T
        return np.ones(len(first)), (first + second) / 2

    def shifts(self, parts: Subproblems, solutions: Solutions, training: Training) -> Floats:
        """What `decision_function` would add to each intercept."""
        return np.zeros(len(parts.sizes))

    def solve(
        self, matrix: KernelMatrix, part: Subproblem, settings: Settings, warm: WarmStart | None
    ) -> Solved:
        """`matrix` is over the subproblem's rows."""
        if warm is None or not (support := np.count_nonzero(warm.coef)):
            return self.solve_at(matrix, part, settings)
        bounded = np.count_nonzero(np.abs(warm.coef) >= (1 - 1e-9) * warm.cost * part.weight)
        if warm.solved and not bounded and self._only_loosens(warm.solved):
            return warm.solved._replace(formulation=self)
        problem = self.problem(matrix, part.y, part.weight)
        previous = warm.solved and warm.solved.solution
        # Coefficients at the bound follow it, and the free ones mostly balance them. Where few are
        # at the bound, the margin holds the scale instead.
        ratio = self.cost / warm.cost
        mass = float(np.abs(problem.start).sum())
        if 2 * bounded < support or not 0 < ratio < math.inf:
            ratio = mass / float(np.abs(warm.coef).sum()) if mass else 1.0
        start = self.spread(ratio * warm.coef)
        if mass:
            start = np.minimum(np.maximum(start, problem.lower), problem.upper)
            residual = (
                previous.iterate.residual
                if previous
                else problem.target - problem.matrix.as_float32().times(start)
            )
            start = problem.refilled(start, residual)
        return Solved(self, part, problem, solve(problem, settings, start, previous))

    def solve_at(
        self,
        matrix: KernelMatrix,
        part: Subproblem,
        settings: Settings,
        start: Floats | None = None,
        previous: Solution | None = None,
    ) -> Solved:
        """Solve the problem exactly as it is stated, from these variables."""
        problem = self.problem(matrix, part.y, part.weight)
        return Solved(self, part, problem, solve(problem, settings, start, previous))

    def _only_loosens(self, solved: Solved) -> bool:
        """Whether this differs from a solved formulation only by a larger C, which is in no sum."""
        old = solved.formulation
        converged = solved.solution.certificate.converged
        if not (converged and hasattr(old, "C") and old.cost <= self.cost):
            return False
        return not solved.problem.start.any() and replace(old, C=self.cost) == self  # type: ignore[call-arg]

    def decision_function(self, solved: Solved, training: Training) -> DecisionFunction:
        solution = solved.solution
        coef = solved.by_row()
        factor, intercept = solved.formulation.scaling(solved.problem, solution.optimality)
        support = coef.nonzero()[0]
        last_iterate = None
        if solution.certificate.reason in CUT_SHORT and solution.beta is not solution.iterate.beta:
            used = (last := solved.by_row(last=True)).nonzero()[0]
            last_iterate = training.data.rows[solved.subproblem.rows[used]], factor * last[used]
        return DecisionFunction(
            solved.formulation,
            solved.subproblem.rows[support],
            factor * coef[support],
            intercept + solved.subproblem.offset,
            factor,
            factor * solution.optimality.squared_norm * factor,
            factor * solution.normal.vector if solution.normal else None,
            solution.certificate,
            solution.iterate.steps,
            solution.iterate.work,
            solution.negative_curvature,
            last_iterate=last_iterate,
        )

    @abstractmethod
    def model(self, functions: DecisionFunctions, training: Training) -> Model:
        """From the decision function of each subproblem."""

    def remarks(self, functions: DecisionFunctions, training: Training) -> list[str]:
        """Warnings that are particular to this model."""
        return []

    # The rest is the way back, from a fitted model to the problem, by which it is audited.

    def as_solved(self, model: Model, index: int, coef: Floats, weight: Floats) -> "Formulation":
        """The formulation that one of the model's functions, with these coefficients, answers."""
        return self

    def variables(self, problem: Problem, coef: Floats) -> tuple[Floats, float]:
        """The variables behind a fitted model's coefficients, and the factor between them."""
        return self.spread(coef), 1.0

    def multipliers(self, best: Sequence[float], factor: float, intercept: float) -> list[float]:
        """Those of a fitted model: the best ones, moved to agree with its intercept."""
        return [each - sum(best) / len(best) + intercept / factor for each in best]


def negligible(matrix: KernelMatrix, total: float) -> float:
    """The beta' K beta at which variables of this total leave no distance to resolve."""
    resolution = _LINEAR_RESOLUTION if isinstance(matrix, LowRankMatrix) else RESOLUTION
    return (resolution * total) ** 2 * float(np.abs(matrix.diagonal).max())


def is_moderate(C: float, weight: Floats, scale: float) -> bool:
    """Whether `bounds` are far from needing a stand-in."""
    return bool(C * np.maximum.reduce(weight) < _STAND_IN * scale)


def bounds(C: float, weight: Floats, matrix: KernelMatrix, scale: float) -> tuple[Floats, bool]:
    """C times the weights, and whether a finite bound had to stand in for one beyond float64.

    A solution that stays clear of the stand-in is also the solution for any larger C.
    """
    bound = C * weight
    stand_in = _STAND_IN * scale
    largest = np.maximum.reduce(bound)
    if not largest < _UNRESOLVABLE * stand_in:  # Small kernel values need larger variables.
        stand_in /= min(1.0, float(np.abs(matrix.diagonal).max()) or 1.0)
    if largest < _UNRESOLVABLE * stand_in:
        return bound, False
    return np.where(weight > 0, np.minimum(bound, stand_in), 0), True
