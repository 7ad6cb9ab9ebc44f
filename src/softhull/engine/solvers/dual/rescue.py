"""When the interior-point method is worth its cost, and which system it then solves."""

import math
from functools import partial

import numpy as np

from softhull._arrays import Floats, dot
from softhull.engine.kernels.matrix import KernelMatrix, LowRankMatrix, Normal
from softhull.engine.kernels.points import Points
from softhull.engine.settings import Settings
from softhull.engine.solvers.dual.factor import pivoted_cholesky
from softhull.engine.solvers.dual.interior import MOST_STEPS, Systems, interior_point
from softhull.engine.solvers.dual.iterate import Iterate
from softhull.engine.solvers.dual.kkt_systems import DenseSystem, LowRankSystem
from softhull.engine.solvers.dual.method import Limits
from softhull.engine.solvers.dual.optimality import Optimality, assess, best_multipliers

LARGEST_RANK = 2500  # Its system is 50 MB, and each thread's share of the sum as much again.
_USUAL_STEPS = 22  # They hardly grow with the problem's size, as is usual for such methods.
# The method is the first choice from so many variables on, since fewer fit one cheap block, and if
# it costs less for each than pair steps usually do, in nominal nanoseconds. Both are tuned.
_FIRST_CHOICE_FROM = 1000
_FIRST_CHOICE_COST = 5e4
_ALWAYS_AFFORDABLE = 100  # features, which are used as they are even if they outnumber the rows
_LEAST_MEMORY = 2**24  # bytes for a factor, so that a tiny cache_size does not bar the rescue
# The method's normal is kept if its squared distance from V' beta is below this share of the
# objective. The gap counts that distance, and this keeps it far below any usual tolerance.
_MOST_RESIDUAL = 1e-10
_RANK_GROWTH = 1.5  # between tries to factorise, so that those in vain cost less than the last
_USABLE_GAP = 0.5  # Cut short at a wider relative gap, the method has no usable model yet.


def _cost(rows: int, variables: int, rank: float, filled: float) -> float:
    """Nominal nanoseconds for all steps: V'WV, passes over the rows, the factor, and Python."""
    products = 0.015 if filled == rank else 0.2  # for a pair of features, dense or sparse
    return _USUAL_STEPS * (
        rows * (products * filled**2 + 2 * filled) + 60 * variables + 0.005 * rank**3 + 2e5
    )


def _dense_cost(matrix: KernelMatrix, variables: int) -> float:
    """A step also computes the matrix, multiplies by it, and solves four times."""
    size = matrix.size
    return _cost(0, variables, size, 0) + _USUAL_STEPS * (
        2 * matrix.block_work(size, size) + 2 * size**2
    )


def direct_cost(iterate: Iterate) -> float:
    """The method's cost, if the rank is known to be so low that it is the first choice."""
    count = len(iterate.beta)
    matrix = iterate.problem.matrix
    points = matrix.points if isinstance(matrix, LowRankMatrix) else iterate.shared.factor
    if points is None or (count < _FIRST_CHOICE_FROM and isinstance(matrix, LowRankMatrix)):
        return math.inf
    cost = _cost(matrix.distinct()[0].size, count, points.width, points.filled)
    return cost if cost < _FIRST_CHOICE_COST * count else math.inf


def try_interior_point(iterate: Iterate, limits: Limits, settings: Settings) -> bool:
    """A `Method`, which runs to the optimum or not at all. It needs a low rank, or few rows."""
    problem = iterate.problem
    budget = limits.work - iterate.work
    if problem.matrix.definite == "no" or limits.steps - iterate.steps < 2 * MOST_STEPS:
        return False
    matrix, row_of = problem.matrix.distinct()
    count = len(iterate.beta)
    memory = max(settings.cache_bytes, _LEAST_MEMORY)
    whole = problem.matrix
    widest = min(LARGEST_RANK, max(count, _ALWAYS_AFFORDABLE))
    linear = whole if isinstance(whole, LowRankMatrix) and whole.points.width <= widest else None
    cost = _dense_cost(matrix, count) if 8 * matrix.size**2 <= memory else math.inf
    systems: Systems = partial(DenseSystem, matrix, problem, row_of)
    points = linear.points if linear else _factor(iterate, matrix, min(budget, cost), settings)
    if points:
        cost = _cost(matrix.size, count, points.width, points.filled)
        systems = partial(LowRankSystem, points, problem, linear.rows if linear else row_of)
    if cost > budget or math.isinf(cost) or (settings.out_of_time() and not linear):
        return False
    beta, normal, steps = interior_point(problem, systems, settings.out_of_time)
    iterate.work += cost * steps / _USUAL_STEPS
    held = Normal(linear, normal) if linear and normal is not None else None
    if np.isfinite(beta).all() and _adopt(iterate, settings, beta, held):
        iterate.steps += steps
    return True


def _adopt(iterate: Iterate, settings: Settings, beta: Floats, normal: Normal | None) -> bool:
    """Move to the method's answer, unless rounding or the clock has left it the worse one."""
    problem = iterate.problem
    former = iterate.beta
    cut_short = settings.out_of_time()
    if normal and not cut_short:
        size = dot(normal.vector, normal.vector) + abs(dot(problem.target, beta))
        normal = None if normal.squared_residual(beta) > _MOST_RESIDUAL * size else normal

    def optimality() -> Optimality:
        multipliers = best_multipliers(problem, iterate.residual)
        return assess(problem, iterate.beta, iterate.residual, 1.0, iterate.normal(), multipliers)

    before = optimality()
    iterate.leave_float32()
    iterate.move_to(beta, normal)
    after = optimality()
    better = after.objective <= before.objective or after.gap <= before.gap
    if not better or (cut_short and after.relative_gap > _USABLE_GAP):
        iterate.move_to(former)
        return False
    return True


def _factor(
    iterate: Iterate, matrix: KernelMatrix, budget: float, settings: Settings
) -> Points | None:
    """V with K = V V', if its rank is within the memory and the budget."""
    count = matrix.size
    shared = iterate.shared
    memory = max(settings.cache_bytes, _LEAST_MEMORY)
    most = int(min(count, LARGEST_RANK, memory / (8 * count)))
    rank = most
    while rank and _cost(count, len(iterate.beta), rank, rank) > budget:
        rank = int(rank * 0.9)
    worth_a_try = rank > _RANK_GROWTH * shared.rank_above or rank == most > shared.rank_above
    if shared.factor is None and worth_a_try:
        # A sample's rank is no higher than the whole's, and much cheaper to find too high.
        sample = matrix.subset(np.arange(0, count, max(count // (2 * rank + 1), 1)))
        low = 2 * sample.size > count or pivoted_cholesky(sample, rank, settings) is not None
        factor = pivoted_cholesky(matrix, rank, settings) if low else None
        if factor is not None:
            shared.factor = Points.dense(factor.T)
        shared.rank_above = rank
    return shared.factor
