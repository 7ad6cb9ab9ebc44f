"""The one-class SVM and the smallest ball (SVDD)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Floats, PerProblem, stored_values
from softhull.engine.certificate import Reason
from softhull.engine.kernels.base import BuiltInKernel, Kernel
from softhull.engine.kernels.evaluators import ComputedEvaluator
from softhull.engine.kernels.matrix import KernelMatrix
from softhull.engine.loss import Loss, hinge
from softhull.engine.models.expansions import Ball
from softhull.engine.models.model import Findings, Model
from softhull.engine.solvers.dual.optimality import Optimality, assess
from softhull.engine.solvers.dual.problem import Problem
from softhull.engine.training.data import TrainingData
from softhull.engine.training.decomposition import Subproblem
from softhull.engine.training.formulations.base import FitContext, Formulation, Solved
from softhull.engine.training.functions import DecisionFunction, DecisionFunctions

# The room is twice the greatest move in a sample of so many rows, which covers the rest as a rule.
_ROOM_SAMPLE = 256
_ROOM_FACTOR = 2
_MOST_ROOM = 0.5  # of what the tolerance has left, so that an audit's own rounding fits the rest


@dataclass(frozen=True)
class OneClass(Formulation):
    """min |w|^2 / 2 - nu S rho + sum s max(0, rho - w.x)

    Its dual finds the point of one soft hull that is nearest the origin.
    """

    nu: float

    movable = False
    remedy = "raise nu"

    def loss(self, y: Floats, weight: Floats) -> Loss:
        return hinge(np.ones(len(y)), weight, margin=0.0, nu=self.nu)

    def findings(self, model: Model, functions: DecisionFunctions, data: TrainingData) -> Findings:
        return model.findings._replace(offset=-functions.figures["intercept"])

    def decision_function(self, solved: Solved, context: FitContext) -> DecisionFunction:
        """The boundary passes through rows, so it gives way for their rounding to float32.

        That room counts as a violation, and takes no more than the tolerance has left.
        """
        solution = solved.solution
        multiplier = solution.optimality.multipliers[0]

        def with_room(room: float) -> Optimality:
            return assess(
                solved.problem,
                solution.beta,
                solution.residual,
                context.tol,
                solution.normal,
                [multiplier + room],
            )

        if solution.certificate.converged:
            tight = with_room(0.0)
            room = self._room(solved, context, _MOST_ROOM * (tight.tolerance - tight.violation))
            if room > 0:
                wider = with_room(room)
                found = wider.certificate(solved.problem, context.tol, Reason.OPTIMAL, convex=True)
                solution = solution._replace(optimality=wider, certificate=found)
        return super().decision_function(solved._replace(solution=solution), context)

    def _room(self, solved: Solved, context: FitContext, most: float) -> float:
        """How far rounding moves the residuals of a sample of the rows on the boundary."""
        kernel = context.kernel
        solution = solved.solution
        depth = solution.optimality.multipliers[0] - solution.residual
        near = np.flatnonzero((depth < most) & (solution.beta < solved.problem.upper))
        if not (isinstance(kernel, BuiltInKernel) and len(near)):
            return 0.0
        near = near[np.unique(depth[near], return_index=True)[1]]  # one of each repeated row
        X = cast(Floats, context.data.X)
        support = solution.beta.nonzero()[0]
        rows = X[context.data.rows[near[:: math.ceil(len(near) / _ROOM_SAMPLE)]]]
        vectors = X[context.data.rows[support]]
        rounded = rows.astype(np.float32)
        if isinstance(rows, np.ndarray):  # A constant feature must change nothing.
            rounded = np.where(np.ptp(np.vstack([rows, vectors]), axis=0) > 0, rounded, rows)
        if not 0 < np.abs(stored_values(rounded) - stored_values(rows)).max(initial=0) < math.inf:
            return 0.0
        evaluator = ComputedEvaluator(kernel, vectors, sp.csr_array(solution.beta[support, None]))
        moves = evaluator.sums(rounded)[0] - evaluator.sums(rows)[0]
        if self.movable:  # A ball's target has K(x, x) too.
            own = evaluator.self_similarity(rounded) - evaluator.self_similarity(rows)
            moves -= solution.beta.sum() / 2 * own
        return min(_ROOM_FACTOR * float(np.abs(moves).max()), most)


@dataclass(frozen=True)
class SmallestBall(OneClass):
    """min R^2 + sum s max(0, |x - centre|^2 - R^2) / (nu S), of Tax and Duin (2004).

    Its dual is the one-class problem with the target nu S K(x, x) / 2.
    """

    movable = True

    def findings(self, model: Model, functions: DecisionFunctions, data: TrainingData) -> Findings:
        offset = cast(Ball, model.expansion).offset
        return model.findings._replace(offset=offset, radius=max(-float(offset[0]), 0.0) ** 0.5)

    def check_kernel(self, kernel: Kernel, matrix: KernelMatrix) -> None:
        # The allowance is for a matrix that was normalised in float32.
        if kernel.pairwise and np.ptp(matrix.diagonal) > 1e-6 * np.abs(matrix.diagonal).max():
            raise ValueError(
                "SVDD needs K(x, x) for new rows, which a precomputed kernel gives only if its "
                "diagonal is constant. Pass the kernel as a function, or normalise it."
            )

    def problem(self, matrix: KernelMatrix, part: Subproblem) -> Problem:
        problem = super().problem(matrix, part)
        total = float(problem.start.sum())
        target = total / 2 * matrix.diagonal
        scale = 2 / total / total
        return replace(problem, target=target, objective_scale=scale, negligible=-math.inf)

    def scaling(
        self, first: PerProblem, second: PerProblem, squared_norm: PerProblem, mass: PerProblem
    ) -> tuple[PerProblem, PerProblem]:
        return 1 / mass, 2 * first / mass

    def factor_of(self, problem: Problem, coef: Floats) -> float:
        return 1 / float(problem.start.sum())

    def multipliers(self, best: Sequence[float], factor: float, intercept: float) -> list[float]:
        return [intercept / (2 * factor)]
