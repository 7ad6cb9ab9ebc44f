"""A start for a large problem, from a subsample.

From zero, the solver finds support vectors a hundred at a time, and each round costs a pass over
all rows. A subsample's model tells for most rows which bound they end at. Only a band of rows near
its margin is in doubt, and that band is a small problem of its own.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from softhull._arrays import Floats, Indices
from softhull.kernels.base import Subset
from softhull.solver.descent import Limits, descend
from softhull.solver.iterate import Iterate
from softhull.solver.problem import Problem, Settings, fill

_FROM = 12_000  # variables
_THINNING = 8
_MOST_FREE = 0.4  # of the subsample's support vectors; beyond it, bounds are a poor guess

# Returns its last iterate, and the violation that was allowed.
Solver = Callable[[Problem, Settings], tuple[Iterate, float]]


def start(problem: Problem, settings: Settings, solve: Solver) -> Iterate:
    """An iterate near the optimum, or else at the problem's own start."""
    count = len(problem.target)
    # The way to the guess passes no usable model, so it is not for a fit that may be cut short.
    limited = settings.deadline < np.inf or settings.max_steps < 20 * count
    if count < _FROM or limited or problem.kernel.definite == "no" or problem.kernel.features():
        return Iterate(problem)
    kernel = problem.kernel.rough()
    allowance = min(settings.max_work, kernel.block_work(count, count) / 4)
    loose = replace(
        settings, tol=max(settings.tol, 0.3), polish=False, progress=None, max_work=allowance
    )

    sample = np.flatnonzero(problem.everything * 0.7548776662466927 % 1 < 1 / _THINNING)
    small = _part(problem, sample, problem.target[sample], problem.start)
    if small is None:
        return Iterate(problem)
    first, tolerance = solve(small, loose)
    runs, coef = [first], first.value
    support, free = coef.nonzero()[0], np.count_nonzero((coef > small.lower) & (coef < small.upper))
    value = problem.start
    if free < _MOST_FREE * len(support):
        residual = problem.target - kernel.product(
            problem.everything, sample[support], coef[support]
        )
        value, doubt = _at_bounds(problem, residual)
        width = min(
            max(int(np.count_nonzero(value)) // 2, 4 * _THINNING * int(free), 2000), count // 2
        )
        band = np.sort(np.argpartition(doubt, width)[:width])
        settled = np.setdiff1d(value.nonzero()[0], band, assume_unique=True)
        target = problem.target[band] - kernel.product(band, settled, value[settled])
        if near := _part(problem, band, target, value):
            runs.append(Iterate(near))
            descend(runs[-1], Limits(tolerance, 20 * width, allowance), loose, lambda _: None)
            value[band] = runs[-1].value
    iterate = Iterate(problem, start=value)
    iterate.steps += sum(run.steps for run in runs)
    iterate.work += sum(run.work for run in runs)
    return iterate


def _part(problem: Problem, variables: Indices, target: Floats, value: Floats) -> Problem | None:
    """The problem on these variables, with the sums that `value` gives. None if a group is gone."""
    split = int(variables.searchsorted(problem.split))
    if split == 0 or (split == len(variables) and len(problem.groups) == 2):
        return None
    return replace(
        problem,
        kernel=Subset(problem.kernel, variables),
        target=target,
        lower=problem.lower[variables],
        upper=problem.upper[variables],
        start=value[variables],
        split=split,
    )


def _at_bounds(problem: Problem, residual: Floats) -> tuple[Floats, Floats]:
    """The feasible corner that these residuals ask for, and each one's distance from its level."""
    value, distance = problem.lower.copy(), np.empty(len(residual))
    for group in problem.groups:
        room, own = (problem.upper - problem.lower)[group], residual[group]
        raised = fill(room, float((problem.start - problem.lower)[group].sum()), np.argsort(-own))
        value[group] += raised
        distance[group] = np.abs(own - own[raised > 0].min(initial=own.max()))
    return problem.feasible_near(value), distance
