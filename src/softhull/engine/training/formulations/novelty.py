"""The one-class SVM and the smallest ball (SVDD): their formulations and their fitted models."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self, cast

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Floats, Labels, Rows, dense, dot, stored_values
from softhull.engine.certificate import Reason
from softhull.engine.devices.base import CPU, Device
from softhull.engine.kernels.base import BuiltInKernel
from softhull.engine.kernels.evaluators import ComputedExpansion, DistanceExpansion, Expansion
from softhull.engine.kernels.matrix import KernelMatrix, LowRankMatrix
from softhull.engine.models.model import Model, normals_are_small
from softhull.engine.solvers.dual.optimality import Optimality, assess
from softhull.engine.solvers.dual.problem import Problem, fill
from softhull.engine.training.assembly import assemble
from softhull.engine.training.formulations.base import Formulation, Solved, Training, negligible
from softhull.engine.training.functions import DecisionFunction, DecisionFunctions

# The room is twice the greatest move in a sample of so many rows, which covers the rest as a rule.
_ROOM_SAMPLE = 256
_ROOM_FACTOR = 2
_MOST_ROOM = 0.5  # of what the tolerance has left, so that an audit's own rounding fits the rest


@dataclass(frozen=True, eq=False, kw_only=True)
class Detector(Model):
    offset: Floats  # the least score of a row inside the region

    @classmethod
    def imported(cls, **fields: Any) -> Self:
        return super().imported(**{"offset": -fields["intercept"], **fields})

    def predict(self, X: Rows, device: Device = CPU) -> Labels:
        return self.apply(X, lambda values: np.where(values[0] >= 0, 1, -1), device, for_votes=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class Ball(Detector):
    """Its decision function is 2 K @ dual_coef - K(x, x) + intercept.

    For the linear kernel `normals` is the centre, and the function is computed without cancellation
    as the squared radius less the squared distance from that.
    """

    radius: float
    diagonal: float  # K(x, x) for a precomputed kernel, and otherwise NaN

    def after_edit(self, of_sums: bool) -> Self:
        ball = super().after_edit(of_sums)
        if ball.normals is None:
            return ball
        return replace(ball, offset=-ball.intercept - (stored_values(ball.normals) ** 2).sum())

    def standard_form(self) -> Detector:
        if not (self.kernel.unit_diagonal or self.kernel.pairwise):
            raise ValueError(
                "Other libraries have no SVDD, and it equals a one-class SVM only where K(x, x) is "
                "constant, as with the rbf kernel. Use softhull.save for this model."
            )
        intercept = self.intercept - (self.diagonal if self.kernel.pairwise else 1.0)
        plain = Detector(**{field.name: getattr(self, field.name) for field in fields(Detector)})
        doubled = 2 * dense(self.dual_coef)
        return replace(plain, dual_coef=doubled, intercept=intercept, offset=-intercept)

    def _expansion(self, device: Device) -> Expansion:
        if self.normals is None:
            return super()._expansion(device)
        linear = cast(BuiltInKernel, self.kernel)
        return DistanceExpansion(linear, self.support_vectors, self.coef_matrix())

    def _decisions(self, expansion: Expansion, X: Rows, for_votes: bool) -> Floats:
        if self.normals is not None:
            return -self.offset - expansion.sums(X)
        own = self.diagonal if self.kernel.pairwise else expansion.self_similarity(X)
        score = 2 * expansion.sums(X) - own + self.intercept + self.offset
        return score - self.offset  # so that it is exactly `score_samples` less the offset


@dataclass(frozen=True)
class OneClass(Formulation):
    """The point of one soft hull that is nearest the origin. The variables sum to nu S."""

    nu: float
    movable = False
    remedy = "raise nu"

    def problem(self, matrix: KernelMatrix, y: Floats, weight: Floats) -> Problem:
        zeros = np.zeros(len(weight))
        total = self.nu * float(weight.sum())
        return Problem(
            matrix,
            zeros,
            zeros,
            weight,
            fill(weight, total),
            len(weight),
            lambda _, residual, __: float(np.ptp(residual)),
            inclusive=True,
            negligible=negligible(matrix, total),
        )

    def decision_function(self, solved: Solved, training: Training) -> DecisionFunction:
        """The boundary passes through rows, so it gives way for their rounding to float32.

        That room counts as a violation, and takes no more than the tolerance has left.
        """
        problem = solved.problem
        solution = solved.solution
        tol = training.settings.tol
        multiplier = solution.optimality.multipliers[0]

        def with_room(room: float) -> Optimality:
            return assess(problem, *solution[:2], tol, solution.normal, [multiplier + room])

        left = _MOST_ROOM * ((tight := with_room(0.0)).tolerance - tight.violation)
        if solution.certificate.converged and (room := self._room(solved, training, left)) > 0:
            certificate = (wider := with_room(room)).certificate(problem, tol, Reason.OPTIMAL, True)
            solution = solution._replace(optimality=wider, certificate=certificate)
        return super().decision_function(solved._replace(solution=solution), training)

    def _room(self, solved: Solved, training: Training, most: float) -> float:
        """How far rounding moves the residuals of a sample of the rows on the boundary."""
        kernel, (_, frame, _), data, _ = training
        problem = solved.problem
        solution = solved.solution
        depth = solution.optimality.multipliers[0] - solution.residual
        near = np.flatnonzero((depth < most) & (solution.beta < problem.upper))
        if not (isinstance(kernel, BuiltInKernel) and frame and len(near)):
            return 0.0
        near = near[np.unique(depth[near], return_index=True)[1]]  # one of each repeated row
        X = cast(Floats, data.X)
        support = solution.beta.nonzero()[0]
        rows = X[data.rows[near[:: -(-len(near) // _ROOM_SAMPLE)]]]
        vectors = X[data.rows[support]]
        rounded = rows.astype(np.float32)
        if isinstance(rows, np.ndarray):  # A constant feature must change nothing.
            rounded = np.where(np.ptp(np.vstack([rows, vectors]), axis=0) > 0, rounded, rows)
        if not 0 < np.abs(stored_values(rounded) - stored_values(rows)).max(initial=0) < math.inf:
            return 0.0
        expansion = ComputedExpansion(kernel, vectors, sp.csr_array(solution.beta[support, None]))
        moves = expansion.sums(rounded)[0] - expansion.sums(rows)[0]
        if self.movable:  # A ball's target has K(x, x) too.
            own = expansion.self_similarity(rounded) - expansion.self_similarity(rows)
            moves -= solution.beta.sum() / 2 * own
        return min(_ROOM_FACTOR * float(np.abs(moves).max()), most)

    def model(self, functions: DecisionFunctions, training: Training) -> Detector:
        return assemble(Detector, functions, training, offset=-functions.figures["intercept"])


@dataclass(frozen=True)
class SmallestBall(OneClass):
    """The one-class problem with the target nu S K(x, x) / 2 (Tax and Duin, 2004)."""

    movable = True

    def check_kernel(self, training: Training) -> None:
        diagonal = training.over_rows.matrix.diagonal
        # The allowance is for a matrix that was normalised in float32.
        if training.kernel.pairwise and np.ptp(diagonal) > 1e-6 * np.abs(diagonal).max():
            raise ValueError(
                "SVDD needs K(x, x) for new rows, which a precomputed kernel gives only if its "
                "diagonal is constant. Pass the kernel as a function, or normalise it."
            )

    def problem(self, matrix: KernelMatrix, y: Floats, weight: Floats) -> Problem:
        problem = super().problem(matrix, y, weight)
        total = float(problem.start.sum())
        target = total / 2 * matrix.diagonal
        scale = 2 / total / total
        return replace(problem, target=target, objective_scale=scale, negligible=-math.inf)

    def scaling(self, problem: Problem, optimality: Optimality) -> tuple[float, float]:
        factor = 1 / float(problem.start.sum())
        return factor, 2 * factor * optimality.multipliers[0]

    def model(self, functions: DecisionFunctions, training: Training) -> Ball:
        function = functions.alone[0]
        (matrix, frame, _) = training.over_rows
        squared = function.intercept + function.squared_norm  # the radius
        diagonal = float(matrix.diagonal.min()) if training.kernel.pairwise else math.nan
        own: dict[str, Any] = {
            "radius": max(squared, 0.0) ** 0.5,
            "offset": np.array([-squared]),
            "diagonal": diagonal,
        }
        if not (frame and isinstance(matrix, LowRankMatrix)):
            return assemble(Ball, functions, training, None, **own)
        summed = function.normal
        summed = matrix.points.combine(function.rows, function.coef) if summed is None else summed
        functions.alone[0] = function._replace(normal=(centre := summed + frame.centre))
        ball = assemble(Ball, functions, training, None, **own)
        held = ball.held_normals if normals_are_small(ball.support_vectors, 1, 1) else None
        return replace(ball, intercept=np.array([squared - dot(centre, centre)]), held_normals=held)

    def variables(self, problem: Problem, coef: Floats) -> tuple[Floats, float]:
        factor = 1 / float(problem.start.sum())
        return coef / factor, factor

    def multipliers(self, best: Sequence[float], factor: float, intercept: float) -> list[float]:
        return [intercept / (2 * factor)]
