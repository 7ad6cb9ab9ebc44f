"""The widest margin within a total slack. It is the C-SVC whose C is the budget's multiplier."""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import brentq

from softhull._arrays import Floats
from softhull.engine.certificate import CUT_SHORT, STATIONARY
from softhull.engine.kernels.matrix import KernelMatrix
from softhull.engine.models.model import Model
from softhull.engine.settings import Settings
from softhull.engine.solvers.dual.derivation import RESOLUTION
from softhull.engine.training.decomposition import Subproblem
from softhull.engine.training.formulations.base import Formulation, Solved, WarmStart
from softhull.engine.training.formulations.classification import CClassification
from softhull.engine.training.formulations.cost_path import CostPath, Stage, ordinary_cost
from softhull.engine.training.formulations.nu_limits import linear_limit, most_nu


class _Impossible(Exception):
    """The budget lies outside this range. `exact` says whether the least is known exactly."""

    def __init__(self, least: float, most: float, exact: bool) -> None:
        self.least = f"{least:.6g}" if exact else f"about {least:.4g}"
        self.most = f"{most:.6g}"


@dataclass(frozen=True)
class SlackBudget(CClassification):
    budget: float | None = field(kw_only=True)  # None is what C spends
    remedy = "raise the budget"

    def keeps_its_loss(self) -> bool:
        return self.budget is None

    def solve(
        self, matrix: KernelMatrix, part: Subproblem, settings: Settings, warm: WarmStart | None
    ) -> Solved:
        if self.budget is None:
            return super().solve(matrix, part, settings, warm)
        try:
            return _solve_budget(float(self.budget), matrix, part, settings, warm)
        except _Impossible as limits:
            first, second = part.labels
            raise ValueError(
                f"budget={self.budget} is impossible for classes {first!r} and {second!r}. The "
                f"possible range is from {limits.least}, the "
                f"least slack that could be reached, up to but not including {limits.most}, from "
                "where the margin is unbounded."
            ) from None

    def as_solved(self, model: Model, index: int, coef: Floats, weight: Floats) -> Formulation:
        assert model.findings.C is not None
        return CClassification(float(np.ravel(model.findings.C)[index]))


def _solve_budget(
    budget: float,
    matrix: KernelMatrix,
    part: Subproblem,
    settings: Settings,
    warm: WarmStart | None,
) -> Solved:
    """The slack falls as C grows, so bracket the C that spends the budget and close in on it."""
    total = float(part.weight.sum())
    most = total * most_nu(part)
    limit = linear_limit(matrix, part, settings)
    if limit is not None and not total * limit * (1 - 1e-6) <= budget < most:
        raise _Impossible(total * limit, most, True)
    path = CostPath(matrix, part, settings, warm)
    if budget >= most:
        reached = itertools.takewhile(lambda stage: _can_climb(stage, path), path.climb(5))
        raise _Impossible(min((stage.slack for stage in reached), default=most), most, False)
    stages: dict[float, Stage] = {}

    def excess(log_C: float) -> float:
        """Zero once the slack is near enough, or the caller's limits have been reached."""
        if log_C not in stages:
            stages[log_C] = path.at(math.exp(log_C))
        stage = stages[log_C]
        accuracy = max(min(stage.solved.solution.certificate.violation, settings.tol / 10), 1e-9)
        stopped = stage.solved.solution.certificate.reason in CUT_SHORT
        slack = 0.0 if stage.separated else stage.slack
        return 0.0 if stopped or abs(slack - budget) <= accuracy * budget else slack - budget

    here = math.log(
        warm.cost if warm and 0 < warm.cost < math.inf else ordinary_cost(matrix, part.weight)
    )
    step = math.copysign(math.log(4), excess(here))
    for _ in range(60):
        if excess(here) * step <= 0:
            break
        if step > 0 and limit is None and not _can_climb(stages[here], path):
            raise _Impossible(min(stage.slack for stage in stages.values()), most, False)
        for old in [log_C for log_C in stages if log_C != here]:
            del stages[old]
        here += step
    else:
        raise _Impossible(stages[here - step].slack if step > 0 else 0.0, most, False)
    if excess(here):
        here = brentq(excess, here - step, here, xtol=1e-10, disp=False)
        excess(here)
    return stages[here].solved


def _can_climb(stage: Stage, path: CostPath) -> bool:
    """Whether a larger C could still be resolved, in work that a user would wait for."""
    radius = math.sqrt(abs(float(path.matrix.diagonal.max())))
    solved = stage.solved.solution.certificate.reason in STATIONARY
    return solved and stage.distance > RESOLUTION * radius and path.work < path.patience(100)
