"""A start for a large problem, from a subsample.

From zero, the solver finds support vectors a hundred at a time, and each round costs a pass over
all rows. A subsample's model tells for most rows which bound they end at. Only a band of rows near
its margin is in doubt, and that band is a small problem of its own. If the subsample's support
vectors are mostly free, it tells little, and the start may come from `parts` instead.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from softhull import _threads
from softhull._arrays import Floats, Indices
from softhull.engine.kernels.matrix import LowRankMatrix
from softhull.engine.settings import Settings
from softhull.engine.solvers.dual.iterate import Iterate
from softhull.engine.solvers.dual.method import Limits
from softhull.engine.solvers.dual.parts import local_parts, solve_parts
from softhull.engine.solvers.dual.problem import Problem, fill
from softhull.engine.solvers.dual.smo import block_smo

# These are all tuned.
_FROM = 12_000  # With fewer variables, a pass over all rows is too cheap to be worth avoiding.
_THINNING = 8  # The subsample has one variable in so many.
_MOST_FREE = 0.4  # If more of its support vectors are free, bounds are a poor guess.
_LEAST_SUPPORT = 0.25  # of its rows must support its model for parts to repay their cost.
_LOOSE_TOL = 0.3  # The guess needs only the side of the margin that each row is on.
_BAND_FOR_FREE = 4  # The band has this many rows for each free one that the subsample predicts,
_LEAST_BAND = 2000  # and it is at least one block.
_STEPS = 20  # for each variable. A fit takes fewer, unless SMO is slow.

_PLASTIC_RATIO = 0.7548776662466927  # whose multiples spread evenly, and unlike those of `fill`

# Returns its last iterate, and the violation that was allowed.
Solver = Callable[[Problem, Settings], tuple[Iterate, float]]


def subsample_start(problem: Problem, settings: Settings, solve: Solver) -> Iterate:
    """An iterate near the optimum, or else at the problem's own start."""
    count = len(problem.target)
    if count < _FROM:
        return Iterate(problem)
    # The way to the guess passes no usable model, so it is not for a fit that is short of time.
    # But a start that is no constant costs a pass over all its support vectors before any model.
    whole_pass = problem.matrix.as_float32().block_work(count, count)
    hurried = problem.starts_constant and not settings.has_time_for(whole_pass)
    suitable = problem.matrix.definite != "no" and not isinstance(problem.matrix, LowRankMatrix)
    if settings.max_steps < _STEPS * count or hurried or not suitable:
        return Iterate(problem)
    allowance = min(settings.max_work, whole_pass / 4)
    loose = replace(
        settings, tol=max(settings.tol, _LOOSE_TOL), polish=False, progress=None, max_work=allowance
    )

    sample = np.flatnonzero(problem.everything * _PLASTIC_RATIO % 1 < 1 / _THINNING)
    # Where the sums set the model's scale, the target shrinks with them.
    mass = 0.0 if problem.starts_constant else np.abs(problem.start).sum()
    share = np.abs(problem.start[sample]).sum() / mass if mass else 1.0
    small = problem.among(sample, share * problem.target[sample], problem.start[sample])
    if small is None:
        return Iterate(problem)
    first, tolerance = solve(small, loose)
    runs = [first]
    try:
        with _threads.until(settings.deadline):
            iterate = _guess(problem, sample, share, runs, Limits(tolerance, 0, allowance), loose)
    except _threads.OutOfTime:
        iterate = Iterate(problem, start=_enlarged(problem, sample, first.beta))
        iterate.feasible = False
    iterate.steps += sum(run.steps for run in runs)
    iterate.work += sum(run.work for run in runs)
    return iterate


def _guess(
    problem: Problem,
    sample: Indices,
    share: float,
    runs: list[Iterate],
    limits: Limits,
    settings: Settings,
) -> Iterate:
    """From the subsample's solution in `runs`, to which those of other runs are added."""
    coef = runs[0].beta
    small = runs[0].problem
    matrix = problem.matrix.as_float32()
    support = coef.nonzero()[0]
    free = np.count_nonzero((coef > small.lower) & (coef < small.upper))
    if not free < _MOST_FREE * len(support):
        beta = _guess_with_many_free(problem, sample, runs, limits, settings)
        return Iterate(problem, start=beta)
    residual = share * problem.target
    residual -= matrix.product(problem.everything, sample[support], coef[support])
    beta, doubt = _at_bounds(problem, residual)
    predicted = _BAND_FOR_FREE * _THINNING * int(free)
    width = min(max(int(np.count_nonzero(beta)) // 2, predicted, _LEAST_BAND), len(beta) // 2)
    band = np.sort(np.argpartition(doubt, width)[:width])
    outside = beta.copy()
    outside[band] = 0
    settled = Iterate(problem, start=outside)  # which is not feasible, and serves for its residuals
    inner = problem.among(band, settled.residual[band], beta[band])
    if inner:
        runs.append(Iterate(inner))
        block_smo(runs[-1], limits._replace(steps=_STEPS * width), settings)
        beta[band] = runs[-1].beta
    runs.append(settled)
    return Iterate(problem, settled, beta)


def _guess_with_many_free(
    problem: Problem, sample: Indices, runs: list[Iterate], limits: Limits, settings: Settings
) -> Floats:
    coef = runs[0].beta
    if not problem.starts_constant:
        return problem.start
    if problem.matrix.islands is not None:
        beta = problem.start.copy()  # The subsample's own model lets shrinking begin at once.
        beta[sample] = coef
        return beta
    rows = problem.matrix.distinct()[0].size
    many = np.count_nonzero(coef) * _THINNING > _LEAST_SUPPORT * rows
    parts = local_parts(problem) if many else []
    if not parts:
        return problem.start
    each = limits._replace(steps=_STEPS * len(parts[0]), work=limits.work / len(parts))
    beta, found = solve_parts(problem, parts, each, settings)
    runs += found
    return beta


def _enlarged(problem: Problem, sample: Indices, coef: Floats) -> Floats:
    """The subsample's variables, each standing for the rows that were left out beside it."""
    beta = np.zeros(len(problem.target))
    beta[sample] = coef
    for group in problem.groups:
        held = beta[group].sum()
        if held and not problem.starts_constant:
            beta[group] *= problem.start[group].sum() / held
    return beta


def _at_bounds(problem: Problem, residual: Floats) -> tuple[Floats, Floats]:
    """The feasible corner that these residuals ask for, and their distances from a multiplier."""
    beta = problem.lower.copy()
    distance = np.empty(len(residual))
    for group in problem.groups:
        room = (problem.upper - problem.lower)[group]
        own = residual[group]
        raised = fill(room, float((problem.start - problem.lower)[group].sum()), np.argsort(-own))
        beta[group] += raised
        distance[group] = np.abs(own - own[raised > 0].min(initial=own.max()))
    return problem.feasible_near(beta), distance
