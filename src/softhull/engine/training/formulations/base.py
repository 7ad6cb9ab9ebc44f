"""The interface of a model's formulation, and what solving its dual for a subproblem gives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np

from softhull._arrays import Floats, Mask, PerProblem, dot
from softhull.engine.certificate import CUT_SHORT
from softhull.engine.devices.base import TrainingKernel
from softhull.engine.kernels.base import Kernel
from softhull.engine.kernels.matrix import KernelMatrix
from softhull.engine.loss import Loss
from softhull.engine.models.expansions import SparseRow
from softhull.engine.models.model import Findings, Model
from softhull.engine.settings import Settings
from softhull.engine.solvers.dual.derivation import coefficients_of, problem_of, variables_for
from softhull.engine.solvers.dual.problem import Problem
from softhull.engine.solvers.dual.solve import Solution, solve
from softhull.engine.training.data import TrainingData
from softhull.engine.training.decomposition import Subproblem
from softhull.engine.training.functions import DecisionFunction, DecisionFunctions

# A class that overrides one of these may solve something other than its loss.
_DUAL_STEPS = frozenset({"problem", "solve", "decision_function"})


class Solved(NamedTuple):
    formulation: "Formulation"  # the one that was solved in the end
    subproblem: Subproblem
    problem: Problem
    solution: Solution

    def by_row(self, last: bool = False) -> Floats:
        """The sum of each row's variables, in the model or else in the `last` iterate."""
        beta = self.solution.iterate.beta if last else self.solution.beta
        return coefficients_of(beta, np.array([0, len(self.subproblem.rows)]))

    def scaling(self) -> tuple[float, float]:
        """The factor from variables to coefficients, and the intercept."""
        optimality = self.solution.optimality
        factor, intercept = self.formulation.scaling(
            optimality.multipliers[0],
            optimality.multipliers[-1],
            optimality.squared_norm,
            float(np.abs(self.problem.start).sum()),
        )
        return float(factor), float(intercept)

    def decisions(self) -> Floats:
        """A classifier's decision values on its own rows, to the precision of the residuals."""
        factor, intercept = self.scaling()
        sums = self.problem.target - self.solution.residual
        return factor * sums[: len(self.subproblem.rows)] + intercept

    def exact_sums(self) -> tuple[Floats, float]:
        """K beta on every row and beta' K beta, computed afresh in float64."""
        normal = self.solution.normal
        if normal:
            return normal.sums(), dot(normal.vector, normal.vector)
        sums = self.problem.matrix.times(self.solution.beta)
        return sums, max(dot(self.solution.beta, sums), 0.0)

    def warm_start(self) -> "WarmStart":
        return WarmStart(self.by_row(last=True), self.formulation.cost, self)


class WarmStart(NamedTuple):
    """An earlier decision function, from which to start on a changed problem."""

    coef: Floats  # one for each row of the subproblem
    cost: float  # that of its formulation
    solved: Solved | None = None  # of the same rows, kernel and weights, so its work can be reused


class FitContext(NamedTuple):
    """What a formulation may need to know of the fit, beyond one subproblem."""

    kernel: Kernel
    prepared: TrainingKernel
    data: TrainingData
    tol: float


@dataclass(frozen=True)
class Formulation(ABC):
    """A model's parameters. A subclass states its `loss`, and that is all that it must do."""

    offset: str = field(default="margin", kw_only=True)  # one of `offsets.NAMES`

    movable: ClassVar[bool] = True  # whether moving feature space changes only the intercept
    remedy: ClassVar[str] = "lower C"  # for an ill-conditioned problem
    explained: ClassVar[tuple[str, ...]] = ()  # the reasons that `remarks` warns of

    @abstractmethod
    def loss(self, y: Floats, weight: Floats) -> Loss:
        """The loss of each row, from that row's own target and weight alone.

        The arrays may hold the rows of several subproblems. A classifier's y is +1 or -1.
        """

    @property
    def cost(self) -> float:
        """What the bounds on the dual variables are in proportion to."""
        return float(getattr(self, "C", 1.0))

    @property
    def stated_nu(self) -> float:
        return float(getattr(self, "nu", math.nan))

    def check(self, data: TrainingData) -> None:  # noqa: B027
        """Refuse parameters that this data does not allow, before any work on the kernel."""

    def for_sample(self, sample: TrainingData) -> Self:
        """The nearest formulation that a sample of the data allows."""
        return self

    def findings(self, model: Model, functions: DecisionFunctions, data: TrainingData) -> Findings:
        """The model's, with those that are particular to this formulation."""
        return model.findings

    def remarks(self, functions: DecisionFunctions, data: TrainingData) -> list[str]:
        """Warnings that are particular to this formulation."""
        return []

    # The next methods are the dual solver's steps for one problem. Batches, linear models and
    # reduced sets do not take them, so they serve only where `is_just_its_loss`.

    def keeps_its_loss(self) -> bool:
        """A class that overrides a dual step says here that converged solutions pass unchanged."""
        return True

    def is_just_its_loss(self) -> bool:
        """Whether any solver that minimises the loss gives this formulation's model."""
        for kind in type(self).__mro__:
            if "keeps_its_loss" in vars(kind):
                break
            if not _DUAL_STEPS.isdisjoint(vars(kind)):
                return False
        return self.keeps_its_loss()

    def check_kernel(self, kernel: Kernel, matrix: KernelMatrix) -> None:  # noqa: B027
        """Refuse a kernel that the model cannot use."""

    def problem(self, matrix: KernelMatrix, part: Subproblem) -> Problem:
        """`matrix` is over the subproblem's rows."""
        return problem_of(self.loss(part.y, part.weight), matrix, part.offset)

    def solve(
        self, matrix: KernelMatrix, part: Subproblem, settings: Settings, warm: WarmStart | None
    ) -> Solved:
        problem = self.problem(matrix, part)
        if warm is None or not warm.coef.any():
            return Solved(self, part, problem, solve(problem, settings))
        if warm.solved and _only_loosens(problem, warm.solved):
            return warm.solved._replace(formulation=self)
        previous = warm.solved.solution if warm.solved else None
        start = _carried_over(warm.coef, self.cost / warm.cost, problem, previous)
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
        problem = self.problem(matrix, part)
        return Solved(self, part, problem, solve(problem, settings, start, previous))

    def scaling(
        self, first: PerProblem, second: PerProblem, squared_norm: PerProblem, mass: PerProblem
    ) -> tuple[PerProblem, PerProblem]:
        """The factor from variables to coefficients, and the intercept.

        They follow from the multipliers of the two groups, which are the same if there is one,
        from beta' K beta, and from the sum of sizes that the problem demands of the variables.
        """
        return 1.0, (first + second) / 2

    def decision_function(self, solved: Solved, context: FitContext) -> DecisionFunction:
        solution = solved.solution
        part = solved.subproblem
        multipliers = solution.optimality.multipliers
        factor, intercept = solved.scaling()
        coef = solved.by_row()
        support = coef.nonzero()[0]
        coef = factor * coef[support]
        last_iterate = None
        if solution.certificate.reason in CUT_SHORT and solution.beta is not solution.iterate.beta:
            last = solved.by_row(last=True)
            used = last.nonzero()[0]
            last_iterate = SparseRow(context.data.rows[part.rows[used]], factor * last[used])
        return DecisionFunction(
            formulation=solved.formulation,
            certificate=solution.certificate,
            intercept=intercept + part.offset,
            rows=part.rows[support],
            coef=coef,
            mass=float(np.abs(coef).sum()),
            normal=factor * solution.normal.vector if solution.normal else None,
            squared_norm=factor * solution.optimality.squared_norm * factor,
            factor=factor,
            tube=(multipliers[0] - multipliers[-1]) / 2,
            steps=solution.iterate.steps,
            work=solution.iterate.work,
            negative_curvature=solution.negative_curvature,
            last_iterate=last_iterate,
        )

    # The rest is the way back, from a fitted model to the problem, by which it is audited.

    def as_solved(self, model: Model, index: int, coef: Floats, weight: Floats) -> "Formulation":
        """The formulation that one of the model's functions, with these coefficients, answers."""
        return self

    def factor_of(self, problem: Problem, coef: Floats) -> float:
        """The factor from the variables to a fitted model's coefficients."""
        return 1.0

    def multipliers(self, best: Sequence[float], factor: float, intercept: float) -> list[float]:
        """Those of a fitted model: the best ones, moved to agree with its intercept."""
        return [each - sum(best) / len(best) + intercept / factor for each in best]


def _at_bounds(beta: Floats, problem: Problem) -> Mask:
    """Which variables are at the bound that is not zero."""
    bound = problem.upper - problem.lower
    return np.asarray((beta != 0) & (np.abs(beta) >= (1 - 1e-9) * bound))


def _only_loosens(problem: Problem, solved: Solved) -> bool:
    """Whether a problem differs from a solved one only by wider bounds, of which none was met."""
    old = solved.problem
    if not solved.solution.certificate.converged or problem.start.any() or old.start.any():
        return False
    if (
        not np.array_equal(problem.target, old.target)
        or _at_bounds(solved.solution.beta, old).any()
    ):
        return False
    return bool((problem.upper >= old.upper).all() and (problem.lower <= old.lower).all())


def _carried_over(
    coef: Floats, growth: float, problem: Problem, previous: Solution | None
) -> Floats:
    """A start from the coefficients of a problem whose bounds have since grown by this factor.

    Coefficients at the bound follow it, and the free ones mostly balance them. Where few are at
    the bound, the margin holds the scale instead.
    """
    beta = variables_for(coef, np.array([0, len(coef)]), len(problem.target))
    mass = float(np.abs(problem.start).sum())
    bounded = np.count_nonzero(_at_bounds(growth * beta, problem)) if 0 < growth < math.inf else 0
    if 2 * bounded < np.count_nonzero(beta):
        growth = mass / float(np.abs(coef).sum()) if mass else 1.0
    start = growth * beta
    if not mass:
        return start
    start = np.clip(start, problem.lower, problem.upper)
    if previous:
        return problem.refilled(start, previous.iterate.residual)
    return problem.refilled(start, problem.target - problem.matrix.as_float32().times(start))
