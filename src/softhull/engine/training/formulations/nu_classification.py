"""The nu-SVC, and what it does where its soft hulls overlap."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from softhull._arrays import Floats
from softhull.engine.certificate import Reason
from softhull.engine.kernels.matrix import KernelMatrix
from softhull.engine.models.classifier import Classifier
from softhull.engine.models.model import Model
from softhull.engine.solvers.dual.batch import Problems, Solutions
from softhull.engine.solvers.dual.optimality import Optimality
from softhull.engine.solvers.dual.problem import Problem, Settings, fill
from softhull.engine.training.data import LabelledData, TrainingData
from softhull.engine.training.decomposition import Subproblem, Subproblems
from softhull.engine.training.formulations.base import (
    RESOLUTION,
    Formulation,
    Solved,
    Training,
    WarmStart,
    negligible,
)
from softhull.engine.training.formulations.classification import Classification
from softhull.engine.training.formulations.cost_path import FIT_WORK, CostPath
from softhull.engine.training.formulations.nu_limits import linear_limit, most_nu, tightest_limit
from softhull.engine.training.functions import DecisionFunctions


@dataclass(frozen=True)
class NuClassification(Classification):
    """The nearest points of two soft hulls. Each class's variables sum to nu S / 2 in size."""

    nu: float
    remedy = "raise nu"
    explained = (Reason.TRIVIAL,)
    by_side = True

    def check(self, data: TrainingData) -> None:
        number, limit = tightest_limit(subproblems := cast(LabelledData, data).subproblems)
        if self.nu > limit * (1 + 1e-12):
            sides = subproblems.totals[:, number].argsort(kind="stable")
            first, second = (subproblems.labels(number)[side] for side in sides)
            raise ValueError(
                f"The specified nu is infeasible: nu={self.nu} exceeds {limit:.12g}, the limit for "
                f"classes {first!r} and {second!r}, which is twice the lighter one's share of "
                'their weight. Lower nu, or use class_weight="balanced", which allows any nu.'
            )

    def problem(self, matrix: KernelMatrix, y: Floats, weight: Floats) -> Problem:
        split = int(np.count_nonzero(y > 0))
        first = weight[:split]
        second = weight[split:]
        total = float(min(self.nu * weight.sum() / 2, first.sum(), second.sum()))
        return Problem(
            matrix,
            np.zeros(len(y)),
            np.where(y > 0, 0, -weight),
            np.where(y > 0, weight, 0),
            np.append(fill(first, total), -fill(second, total)),
            split,
            lambda multipliers, _, squared_norm: _margin(multipliers, squared_norm, 2 * total),
            objective_scale=1 / total / total,
            negligible=negligible(matrix, total),
        )

    def scaling(self, problem: Problem, optimality: Optimality) -> tuple[float, float]:
        mass = float(np.abs(problem.start).sum())
        rho = _margin(optimality.multipliers, optimality.squared_norm, mass)
        factor = 1 / rho if rho > 0 else 1.0
        return factor, factor * sum(optimality.multipliers) / 2

    def problems(self, parts: Subproblems, training: Training) -> Problems:
        far = parts.weight * parts.y
        starts = parts.starts
        total = self._totals(parts)
        split = np.add.reduceat(parts.y > 0, starts[:-1], dtype=np.int64)
        box = (np.minimum(far, 0), np.maximum(far, 0))
        size = training.over_rows.matrix.diagonal
        least = (RESOLUTION * total) ** 2 * float(np.abs(size).max())
        problems = Problems(starts, parts.rows, np.zeros(len(far)), *box, split, (total, -total))
        return problems._replace(scale=math.nan, objective_scale=total**-2, negligible=least)

    def _totals(self, parts: Subproblems) -> Floats:
        starts = parts.starts[:-1]
        first, second = (np.add.reduceat(parts.weight * (parts.y == s), starts) for s in (1, -1))
        return np.asarray(np.minimum(self.nu * (first + second) / 2, np.minimum(first, second)))

    def scalings(self, parts: Subproblems, solutions: Solutions) -> tuple[Floats, Floats]:
        (first, second) = solutions.figures["multipliers"].T
        mass = 2 * self._totals(parts)
        factor = 1 / np.maximum((second - first) / 2, solutions.figures["squared_norm"] / mass)
        return factor, factor * (first + second) / 2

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
        if (least := linear_limit(matrix, part, settings)) is not None:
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
        for larger, start in [*(t for t in tries if t[0] < most * (1 - 1e-9)), (most, None)]:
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

    def nu_and_C(
        self, functions: DecisionFunctions, total_weights: Floats
    ) -> tuple[Floats, Floats]:
        nus = np.full(len(functions), self.nu)
        for k, function in functions.alone.items():
            nus[k] = cast(NuClassification, function.formulation).nu
        return nus, functions.figures["factor"].copy()

    def remarks(self, functions: DecisionFunctions, training: Training) -> list[str]:
        data = training.data
        messages = []
        alone = dict(sorted(functions.alone.items()))
        nus = {k: cast(NuClassification, function.formulation).nu for k, function in alone.items()}
        hopeless = [k for k, f in alone.items() if f.certificate.reason == Reason.TRIVIAL]
        raised = [k for k, nu in nus.items() if nu > self.nu and k not in hopeless]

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
            most = most_nu(data.subproblems[k])
            messages.append(
                f"{name(k, len(raised) - 1)} overlap at nu={self.nu}, or lie too close to resolve. "
                f"The usable range of nu is about {nus[k]:.4g} to {most:.4g}. "
                "The model is that of the least nu that could be resolved, which is in nu_."
            )
        return messages

    def as_solved(self, model: Model, index: int, coef: Floats, weight: Floats) -> Formulation:
        used = float(np.ravel(cast(Classifier, model).nu)[index])
        return self if math.isnan(used) else replace(self, nu=used)  # An import does not record it.

    def variables(self, problem: Problem, coef: Floats) -> tuple[Floats, float]:
        factor = float(np.abs(coef).sum() / np.abs(problem.start).sum()) or 1.0
        return coef / factor, factor

    def multipliers(self, best: Sequence[float], factor: float, intercept: float) -> list[float]:
        return [(intercept - 1) / factor, (intercept + 1) / factor]


def _margin(multipliers: Sequence[float], squared_norm: float, mass: float) -> float:
    """rho, from the multipliers b - rho and b + rho.

    At the optimum it is at least the support vectors' mean margin, which keeps it positive before.
    """
    return max((multipliers[1] - multipliers[0]) / 2, squared_norm / mass)


def _unresolved(solved: Solved) -> bool:
    reason = solved.solution.certificate.reason
    gap = solved.solution.certificate.gap
    failed = reason in (Reason.STALLED, Reason.PRECISION) and gap > 1e-3
    return math.isfinite(gap) and (failed or reason == Reason.TRIVIAL)
