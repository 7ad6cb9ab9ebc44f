"""The nu-SVC, and what it does where its soft hulls overlap."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from softhull._arrays import Floats, PerProblem
from softhull.engine.certificate import REASONS, Reason
from softhull.engine.kernels.matrix import KernelMatrix
from softhull.engine.loss import Loss, hinge
from softhull.engine.models.model import Model
from softhull.engine.settings import Settings
from softhull.engine.solvers.dual.derivation import RESOLUTION, margin_of
from softhull.engine.solvers.dual.problem import Problem
from softhull.engine.training.data import LabelledData, TrainingData
from softhull.engine.training.decomposition import Subproblem
from softhull.engine.training.formulations.base import Formulation, Solved, WarmStart
from softhull.engine.training.formulations.classification import Classification
from softhull.engine.training.formulations.cost_path import FIT_WORK, CostPath
from softhull.engine.training.formulations.nu_limits import linear_limit, most_nu, tightest_limit
from softhull.engine.training.functions import DecisionFunctions


@dataclass(frozen=True)
class NuClassification(Classification):
    """min |w|^2 / 2 - nu S rho + sum s max(0, rho - y f), for the total weight S.

    Its dual finds the nearest points of two soft hulls. The model is f / rho.
    """

    nu: float
    remedy = "raise nu"
    explained = (Reason.TRIVIAL,)

    def loss(self, y: Floats, weight: Floats) -> Loss:
        return hinge(y, weight, margin=0.0, nu=self.nu)

    def check(self, data: TrainingData) -> None:
        subproblems = cast(LabelledData, data).subproblems
        number, limit = tightest_limit(subproblems)
        if self.nu > limit * (1 + 1e-12):
            sides = subproblems.totals[:, number].argsort(kind="stable")
            first, second = (subproblems.labels(number)[side] for side in sides)
            raise ValueError(
                f"The specified nu is infeasible: nu={self.nu} exceeds {limit:.12g}, the limit for "
                f"classes {first!r} and {second!r}, which is twice the lighter one's share of "
                'their weight. Lower nu, or use class_weight="balanced", which allows any nu.'
            )

    def for_sample(self, sample: TrainingData) -> Self:
        _, limit = tightest_limit(cast(LabelledData, sample).subproblems)
        return replace(self, nu=min(self.nu, limit))

    def scaling(
        self, first: PerProblem, second: PerProblem, squared_norm: PerProblem, mass: PerProblem
    ) -> tuple[PerProblem, PerProblem]:
        rho = margin_of(first, second, squared_norm, mass)
        factor = 1 / np.where(rho > 0, rho, 1.0)
        return factor, factor * (first + second) / 2

    def keeps_its_loss(self) -> bool:
        return True  # `solve` adds only what to do where the hulls overlap.

    def solve(
        self, matrix: KernelMatrix, part: Subproblem, settings: Settings, warm: WarmStart | None
    ) -> Solved:
        """Solve for nu, or else for the least nu above it that can be resolved.

        If there is none, the solution is the one for the largest nu, and its reason is "trivial".
        """
        solved = self._attempt(matrix, part, settings, warm)
        if not _unresolved(solved):
            return solved
        most = most_nu(part)
        tries: list[tuple[float, WarmStart | None]] = []
        least = linear_limit(matrix, part, settings)
        if least is not None:
            least = max(least, self.nu)
            tries = [(least + share * (most - least), None) for share in (1e-3, 1e-2, 0.1)]
        else:
            resolvable = 10 * RESOLUTION * math.sqrt(float(matrix.diagonal.max()))
            for stage in CostPath(matrix, part, settings).climb(15):
                if stage.distance <= resolvable or not stage.converged:
                    break
                tries = [(max(stage.nu, self.nu), stage.solved.warm_start()), *tries[:2]]
                if stage.nu <= self.nu:
                    break
        tries = [(nu, start) for nu, start in tries if nu < most * (1 - 1e-9)]
        for larger, start in [*tries, (most, None)]:
            solved = replace(self, nu=larger)._attempt(matrix, part, settings, start)
            if not _unresolved(solved):
                return solved
        hopeless = replace(solved.solution.certificate, converged=False, reason=str(Reason.TRIVIAL))
        return solved._replace(solution=solved.solution._replace(certificate=hopeless))

    def _attempt(
        self, matrix: KernelMatrix, part: Subproblem, settings: Settings, warm: WarmStart | None
    ) -> Solved:
        """Solve for nu, but give up on hulls that much work does not show to be apart.

        Pair steps approach a distance of zero ever more slowly. A gap below beta' K beta rules out
        that the distance is zero.
        """
        patience = 10 * max(FIT_WORK, matrix.as_float32().block_work(matrix.size, matrix.size))
        solved = super().solve(matrix, part, replace(settings, max_work=patience), warm)
        first = solved.solution
        certificate = solved.solution.certificate
        apart = first.optimality.gap < first.optimality.squared_norm or math.isinf(certificate.gap)
        if certificate.reason == Reason.STALLED and first.iterate.work > patience and apart:
            left = replace(settings, max_steps=settings.max_steps - first.iterate.steps)
            solved = self.solve_at(matrix, part, left, first.iterate.beta, first)
            solved.solution.iterate.steps += first.iterate.steps
        return solved

    def remarks(self, functions: DecisionFunctions, data: TrainingData) -> list[str]:
        nus = functions.figures["nu"]
        trivial = functions.certificates["reason"] == REASONS.index(Reason.TRIVIAL)
        hopeless = np.flatnonzero(trivial).tolist()
        raised = np.flatnonzero((nus > self.nu) & ~trivial).tolist()
        messages = []

        def name(k: int, others: int) -> str:
            first, second = data.subproblems.labels(k)
            more = f" (and of {others} more pairs)" if others else ""
            return f"The soft hulls of classes {first!r} and {second!r}{more}"

        if hopeless:
            messages.append(
                f"{name(hopeless[0], len(hopeless) - 1)} overlap for every nu, so no nu gives a "
                "classifier, and the heavier class is always chosen. Try another kernel or gamma, "
                'or class_weight="balanced".'
            )
        if raised:
            k = max(raised, key=lambda k: nus[k])
            most = most_nu(data.subproblems.by_side(k))
            messages.append(
                f"{name(k, len(raised) - 1)} overlap at nu={self.nu}, or lie too close to resolve. "
                f"The usable range of nu is about {nus[k]:.4g} to {most:.4g}. "
                "The model is that of the least nu that could be resolved, which is in nu_."
            )
        return messages

    def as_solved(self, model: Model, index: int, coef: Floats, weight: Floats) -> Formulation:
        assert model.findings.nu is not None
        used = float(np.ravel(model.findings.nu)[index])
        return self if math.isnan(used) else replace(self, nu=used)  # An import does not record it.

    def factor_of(self, problem: Problem, coef: Floats) -> float:
        return float(np.abs(coef).sum() / np.abs(problem.start).sum()) or 1.0

    def multipliers(self, best: Sequence[float], factor: float, intercept: float) -> list[float]:
        return [(intercept - 1) / factor, (intercept + 1) / factor]


def _unresolved(solved: Solved) -> bool:
    reason = solved.solution.certificate.reason
    gap = solved.solution.certificate.gap
    failed = reason in (Reason.STALLED, Reason.PRECISION) and gap > 1e-3
    return math.isfinite(gap) and (failed or reason == Reason.TRIVIAL)
