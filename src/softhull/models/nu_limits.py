"""The least usable nu of a pair of classes, and what NuSVC does below it.

The distance d between the soft hulls does not fall as nu grows. For a resolution tau, the limit
is the greatest nu with d <= tau. Two points of the hulls that are within tau bound it from below,
and a direction along which the hulls lie more than tau apart bounds it from above.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softhull.kernels.base import Kernel
from softhull.kernels.computed import LinearKernel
from softhull.kernels.formula import Formula, Placed
from softhull.models.cost_path import FIT_WORK, CostPath, Stage
from softhull.models.formulations import RESOLUTION, CClassification, NuClassification, largest_nu
from softhull.models.seeds import Seed, solve_from
from softhull.models.training import Contest, Solved, solve_contest
from softhull.solver.low_rank import LARGEST_RANK
from softhull.solver.problem import Settings

_CLIMBING = 0.55  # of the allowed work; the last stage overruns, and exact passes follow


class Bracket(NamedTuple):
    overlapping: float  # up to this nu, the hulls are within the resolution
    separate: float  # above this nu, they are further apart
    resolution: float  # relative to the longest row in feature space; 0 if exact


def most_nu(contest: Contest) -> float:
    return largest_nu(*(float(contest.weight[contest.y == y].sum()) for y in (1, -1)))


def bracket(
    kernel: Kernel, contest: Contest, settings: Settings, resolution: float, fits: float
) -> Bracket:
    """Bracket the limit at `resolution`, or at the finest that about `fits` ordinary fits reach."""
    if (exact := linear_limit(kernel, contest, settings)) is not None:
        return Bracket(exact, exact, 0.0)
    radius = math.sqrt(float(kernel.diagonal.max())) or 1.0
    tau = resolution * radius
    path = CostPath(kernel, contest, replace(settings, polish=False))
    stages: list[Stage] = []
    for stage in path.climb(_CLIMBING * fits, tol=0.01):
        stages = [*stages[-1:], stage]
        if stage.distance <= tau:
            break
    last = stages[-1]
    if (
        last.distance <= tau and len(stages) == 1
    ):  # only a nu above that of an ordinary fit can work
        widest = solve_contest(NuClassification(most_nu(contest)), kernel, contest, settings)
        return Bracket(last.nu, max(last.nu, _separate_above(widest, contest, tau)), resolution)
    for _ in range(4):  # narrow in on the C at which the distance is tau
        left = path.patience(_CLIMBING * fits) - path.work
        if last.distance > tau or stages[0].nu - last.nu < 1e-3 or left < 0:
            break
        middle = path.at(math.sqrt(stages[0].C * last.C), max_work=left)
        stages[middle.distance <= tau] = middle
        last = stages[-1]
    if last.distance > tau and not last.separated:
        last = last if _converged(last) else stages[0]
        tau = last.distance
    overlapping = last.nu if last.distance <= tau else 0.0
    separate = min(_separate_above(stage.solved, contest, tau) for stage in stages)
    return Bracket(overlapping, max(overlapping, separate), tau / radius)


def solve_nu(
    nu: float, kernel: Kernel, contest: Contest, settings: Settings, seed: Seed | None = None
) -> Solved:
    """Solve for nu, or else for the least nu above it that can be resolved.

    If there is none, the solution is the one for the largest nu, and its reason is "trivial".
    """
    solved = _attempt(nu, kernel, contest, settings, seed)
    if not _unresolved(solved):
        return solved
    most = most_nu(contest)
    tries: list[tuple[float, Seed | None]] = []
    if (least := linear_limit(kernel, contest, settings)) is not None:
        least = max(least, nu)
        tries = [(least + share * (most - least), None) for share in (1e-3, 1e-2, 0.1)]
    else:
        resolvable = 10 * RESOLUTION * math.sqrt(float(kernel.diagonal.max()))
        for stage in CostPath(kernel, contest, settings).climb(15):
            if stage.distance <= resolvable or not _converged(stage):
                break
            tries = [(max(stage.nu, nu), Seed.of(stage.solved, contest)), *tries[:2]]
            if stage.nu <= nu:
                break
    for larger, start in [*(t for t in tries if t[0] < most * (1 - 1e-9)), (most, None)]:
        solved = _attempt(larger, kernel, contest, settings, start)
        if not _unresolved(solved):
            return solved
    hopeless = replace(solved.solution.certificate, converged=False, reason="trivial")
    return solved._replace(solution=solved.solution._replace(certificate=hopeless))


def _attempt(
    nu: float, kernel: Kernel, contest: Contest, settings: Settings, seed: Seed | None
) -> Solved:
    """Solve for nu, but give up on hulls that much work does not show to be apart.

    Pair steps approach a distance of zero ever more slowly. A gap below b' K b rules that out.
    """
    formulation = NuClassification(nu)
    patience = 10 * max(FIT_WORK, kernel.rough().block_work(kernel.size, kernel.size))
    solved = solve_from(seed, formulation, kernel, contest, replace(settings, max_work=patience))
    solution = solved.solution
    apart = solution.standing.gap < solution.standing.squared_norm or math.isinf(
        solution.certificate.gap
    )
    if solution.certificate.reason == "stalled" and solution.iterate.work > patience and apart:
        left = replace(settings, max_steps=settings.max_steps - solution.iterate.steps)
        solved = solve_contest(formulation, kernel, contest, left, solution.value, solution)
        solved.solution.iterate.steps += solution.iterate.steps
    return solved


def _converged(stage: Stage) -> bool:
    return stage.solved.solution.certificate.converged


def _unresolved(solved: Solved) -> bool:
    certificate = solved.solution.certificate
    failed = certificate.reason in ("stalled", "precision") and certificate.gap > 1e-3
    return math.isfinite(certificate.gap) and (failed or certificate.reason == "trivial")


def linear_limit(kernel: Kernel, contest: Contest, settings: Settings) -> float | None:
    """The exact limit for a linear kernel, which is the least mean hinge loss of any plane.

    That linear programme is a C-SVC with a huge C, and rescaling columns does not change it.
    """
    features = kernel.features()
    if features is None or features[0].width > LARGEST_RANK:
        return None
    points = features[0].with_unit_columns(features[1])
    if points is None:
        return None
    even = LinearKernel(Formula("linear"), Placed(Formula("linear"), points))
    bounded, found = replace(settings, tol=1e-5, progress=None, max_steps=200_000), None
    for C in np.array([1e5, 1e8, 1e11]) / contest.weight.mean():
        solved = solve_contest(CClassification(float(C)), even, contest, bounded)
        standing = solved.solution.standing
        if standing.gap > 1e-7 * C * contest.weight.sum():
            break
        found = _separate_above(solved, contest, 1e-10)
        if not found or standing.squared_norm < 1e-7 * C * contest.weight.sum():
            break  # the norm weighs too little to have held the loss up
    return found


def _separate_above(solved: Solved, contest: Contest, tau: float) -> float:
    """The nu above which the hulls lie more than tau apart along the solution's direction.

    Along a direction, a hull's edge is the mean over the first t = nu S / 2 of its weight, taken
    from the rows nearest the other class. So t times the excess over tau is convex in t.
    """
    values, squared_norm = solved.exact_sums()
    sides = []
    for y in (1, -1):
        depth, weight = y * values[contest.y == y], contest.weight[contest.y == y]
        order = np.argsort(depth)
        sides.append((depth[order], np.cumsum(weight[order])))
    ends = np.union1d(sides[0][1], sides[1][1])
    ends = ends[ends <= min(sides[0][1][-1], sides[1][1][-1])]
    first_side, second_side = (depth[filled.searchsorted(ends)] for depth, filled in sides)
    slope = first_side + second_side - tau * math.sqrt(squared_norm)
    excess = np.cumsum(slope * np.diff(ends, prepend=0))
    if not (excess[-1] > 0 and squared_norm):
        return most_nu(contest)
    first = int((excess > 0).argmax())
    root = ends[first] - excess[first] / slope[first] if first else 0.0
    return 2 * float(root) / float(contest.weight.sum())
