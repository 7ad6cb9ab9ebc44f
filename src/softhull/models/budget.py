"""The widest margin within a total slack. It is the C-SVC whose C is the budget's multiplier."""

import itertools
import math

from scipy.optimize import brentq

from softhull.kernels.base import Kernel
from softhull.models.cost_path import CostPath, Stage, ordinary_cost
from softhull.models.formulations import RESOLUTION
from softhull.models.nu_limits import linear_limit, most_nu
from softhull.models.seeds import Seed
from softhull.models.training import Contest, Solved
from softhull.solver.problem import Settings


class ImpossibleBudget(ValueError):
    def __init__(self, least: float, most: float, exact: bool) -> None:
        super().__init__(least, most, exact)
        self.least, self.most, self.exact = least, most, exact


def solve_budget(
    budget: float, kernel: Kernel, contest: Contest, settings: Settings, seed: Seed | None
) -> Solved:
    """The slack falls as C grows, so bracket the C that spends the budget and close in on it."""
    total = float(contest.weight.sum())
    most, limit = total * most_nu(contest), linear_limit(kernel, contest, settings)
    if limit is not None and not total * limit * (1 - 1e-6) <= budget < most:
        raise ImpossibleBudget(total * limit, most, exact=True)
    path = CostPath(kernel, contest, settings, seed)
    if budget >= most:
        reached = itertools.takewhile(lambda stage: _can_climb(stage, path), path.climb(5))
        raise ImpossibleBudget(
            min((stage.slack for stage in reached), default=most), most, exact=False
        )
    stages: dict[float, Stage] = {}

    def excess(log_C: float) -> float:
        """Zero once the slack is near enough, or the caller's limits have been reached."""
        if log_C not in stages:
            stages[log_C] = path.at(math.exp(log_C))
        stage = stages[log_C]
        accuracy = max(min(stage.solved.solution.certificate.violation, settings.tol / 10), 1e-9)
        stopped = stage.solved.solution.certificate.reason in ("max_iter", "max_time")
        slack = 0.0 if stage.separated else stage.slack
        return 0.0 if stopped or abs(slack - budget) <= accuracy * budget else slack - budget

    here = math.log(
        seed.cost if seed and 0 < seed.cost < math.inf else ordinary_cost(kernel, contest.weight)
    )
    step = math.copysign(math.log(4), excess(here))
    for _ in range(60):
        if excess(here) * step <= 0:
            break
        if step > 0 and limit is None and not _can_climb(stages[here], path):
            raise ImpossibleBudget(min(stage.slack for stage in stages.values()), most, exact=False)
        for old in [log_C for log_C in stages if log_C != here]:
            del stages[old]
        here += step
    else:
        raise ImpossibleBudget(stages[here - step].slack if step > 0 else 0.0, most, exact=False)
    if excess(here):
        here = brentq(excess, here - step, here, xtol=1e-10, disp=False)
        excess(here)
    return stages[here].solved


def _can_climb(stage: Stage, path: CostPath) -> bool:
    """Whether a larger C could still be resolved, in work that a user would wait for."""
    radius = math.sqrt(abs(float(path.kernel.diagonal.max())))
    solved = stage.solved.solution.certificate.reason in ("optimal", "indefinite")
    return solved and stage.distance > RESOLUTION * radius and path.work < path.patience(100)
