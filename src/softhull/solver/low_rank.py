"""When the interior-point method is worth its cost, and the factor that it runs on."""

import math

import numpy as np

from softhull import _core, _threads
from softhull._arrays import EPSILON, Floats, Indices, dot
from softhull.kernels.matrix import KernelMatrix, LowRankMatrix, Normal
from softhull.kernels.points import Points
from softhull.solver.interior import MOST_STEPS, interior_point
from softhull.solver.iterate import Iterate
from softhull.solver.method import Limits
from softhull.solver.optimality import Optimality, assess, best_multipliers
from softhull.solver.problem import Settings

LARGEST_RANK = 2500  # keeps one factorisation, which Ctrl-C cannot stop, well under a second
_USUAL_STEPS = 25  # They hardly grow with the problem's size, as is usual for such methods.
# The method is the first choice from so many variables on, since fewer fit one cheap block, and if
# it costs less for each than pair steps usually do, in nominal nanoseconds. Both are tuned.
_FIRST_CHOICE_FROM, _FIRST_CHOICE_COST = 1000, 5e4
_ALWAYS_AFFORDABLE = 100  # features, which are used as they are even if they outnumber the rows
_LEAST_MEMORY = 2**24  # bytes for a factor, so that a tiny cache_size does not bar the rescue
# The method's normal is kept if its squared distance from V' beta is below this share of the
# objective. The gap counts that distance, and this keeps it far below any usual tolerance.
_MOST_SLIP = 1e-10
_USABLE_GAP = 0.5  # Cut short at a wider relative gap, the method has no usable model yet.


def _cost(count: int, rank: float, filled: float) -> float:
    """Nominal nanoseconds for all steps: U'DU, passes over the rows, its factor, and Python."""
    return _USUAL_STEPS * (count * (0.03 * filled**2 + 2 * filled + 60) + 0.02 * rank**3 + 2e5)


def direct_cost(matrix: KernelMatrix) -> float:
    """The method's cost if the kernel has so few features that it is the first choice."""
    if not isinstance(matrix, LowRankMatrix) or matrix.size < _FIRST_CHOICE_FROM:
        return math.inf
    cost = _cost(matrix.size, matrix.points.width, matrix.points.filled)
    return cost if cost < _FIRST_CHOICE_COST * matrix.size else math.inf


def try_interior_point(iterate: Iterate, limits: Limits, settings: Settings) -> bool:
    """A `Method`, which runs to the optimum or not at all. It needs a kernel of low rank."""
    matrix, count, budget = iterate.problem.matrix, len(iterate.beta), limits.work - iterate.work
    if matrix.definite == "no" or limits.steps - iterate.steps < 2 * MOST_STEPS:
        return False
    widest = min(LARGEST_RANK, max(count, _ALWAYS_AFFORDABLE))
    linear = matrix if isinstance(matrix, LowRankMatrix) and matrix.points.width <= widest else None
    factor = (linear.points, linear.rows) if linear else _factor(matrix, budget, settings)
    if factor is None or (cost := _cost(count, factor[0].width, factor[0].filled)) > budget:
        return False
    beta, normal, steps = interior_point(iterate.problem, *factor, settings.out_of_time)
    held = Normal(linear, normal) if linear else None
    iterate.work += cost * steps / _USUAL_STEPS
    if np.isfinite(beta).all() and _adopt(iterate, settings, beta, held):
        iterate.steps += steps
    return True


def _adopt(iterate: Iterate, settings: Settings, beta: Floats, normal: Normal | None) -> bool:
    """Move to the method's answer, unless rounding or the clock has left it the worse one."""
    problem, former, cut_short = iterate.problem, iterate.beta, settings.out_of_time()
    if normal and not cut_short:
        size = dot(normal.vector, normal.vector) + abs(dot(problem.target, beta))
        normal = None if normal.squared_slip(beta) > _MOST_SLIP * size else normal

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
    matrix: KernelMatrix, budget: float, settings: Settings
) -> tuple[Points, Indices] | None:
    """V with K = V V', if its rank is within the memory and the budget."""
    count = matrix.size
    rank = int(min(count, LARGEST_RANK, max(settings.cache_bytes, _LEAST_MEMORY) / (8 * count)))
    while rank and _cost(count, rank, rank) > budget:
        rank = int(rank * 0.8)
    # A sample's rank is no higher than the whole's, and much cheaper to find too high.
    sample = matrix.subset(np.arange(0, count, max(count // (2 * rank + 1), 1)))
    if 2 * sample.size > count or _pivoted_cholesky(sample, rank, settings):
        return _pivoted_cholesky(matrix, rank, settings)
    return None


def _pivoted_cholesky(
    matrix: KernelMatrix, most: int, settings: Settings
) -> tuple[Points, Indices] | None:
    """V with K = V V' up to rounding, if `most` columns are enough."""
    everything = np.arange(matrix.size)
    columns = np.empty((most, matrix.size))
    left = matrix.diagonal.copy()
    # What is left of the diagonal errs by this much for each column taken off, as a random walk.
    noise = 4 * EPSILON * matrix.magnitude**2
    for rank in range(most + 1):
        _threads.checkpoint()
        left[left <= noise * math.sqrt(rank + 1)] = 0
        pivot = int(left.argmax())
        if not left[pivot]:
            factor = columns[:rank].T if rank else np.zeros((matrix.size, 1))
            return Points.dense(factor), everything
        if rank == most or settings.out_of_time():
            break
        column = matrix.block(everything, everything[pivot : pivot + 1])[0]
        known = np.empty(matrix.size)
        _core.stored_product(
            columns,
            everything,
            everything[:rank],
            _threads.count(),
            columns[:rank, pivot].copy(),
            known,
        )
        columns[rank] = (column - known) / math.sqrt(left[pivot])
        left -= columns[rank] ** 2
        left[pivot] = 0
    return None
