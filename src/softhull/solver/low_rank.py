"""When the interior-point method is worth its cost, and the factor that it runs on."""

import math

import numpy as np

from softhull import _threads
from softhull._arrays import EPSILON, Floats, Indices, dot
from softhull.kernels.base import Kernel, Subset
from softhull.kernels.points import Points
from softhull.solver.certificate import Standing, assess, best_levels
from softhull.solver.interior import MOST_STEPS, interior_point
from softhull.solver.iterate import Iterate
from softhull.solver.problem import Settings

LARGEST_RANK = 2500  # keeps one factorisation, which Ctrl-C cannot stop, well under a second
_USUAL_STEPS = 25


def _cost(count: int, rank: float, filled: float) -> float:
    """Nominal nanoseconds for the whole method."""
    return _USUAL_STEPS * (count * (0.03 * filled**2 + 2 * filled + 60) + 0.02 * rank**3 + 2e5)


def direct_cost(iterate: Iterate) -> float:
    """The method's cost if the kernel has so few features that it is the first choice."""
    features, count = iterate.problem.kernel.features(), len(iterate.value)
    if features is None or count < 1000:
        return math.inf
    cost = _cost(count, features[0].width, features[0].filled)
    return cost if cost < 5e4 * count else math.inf


def leap(iterate: Iterate, settings: Settings, budget: float = math.inf) -> bool:
    """Try the interior-point method within `budget` nanoseconds of work. Say whether it ran."""
    problem, count = iterate.problem, len(iterate.value)
    if problem.kernel.definite == "no" or settings.max_steps - iterate.steps < 2 * MOST_STEPS:
        return False
    features = problem.kernel.features()
    if features and features[0].width <= min(LARGEST_RANK, max(count, 100)):
        if _cost(count, features[0].width, features[0].filled) > budget:
            return False
        factor: tuple[Points, Indices] | None = features
    else:
        rank = int(min(count, LARGEST_RANK, max(settings.cache_bytes, 2**24) / (8 * count)))
        while rank and _cost(count, rank, rank) > budget:
            rank = int(rank * 0.8)
        factor = features = None
        # A sample's rank is no higher than the whole's, and much cheaper to find too high.
        sample = Subset(problem.kernel, problem.everything[:: max(count // (2 * rank + 1), 1)])
        if 2 * sample.size > count or _pivoted_cholesky(sample, rank, settings):
            factor = _pivoted_cholesky(problem.kernel, rank, settings)
    if factor is None:
        return False

    value, normal, steps = interior_point(problem, *factor, settings.out_of_time)
    iterate.work += _cost(count, factor[0].width, factor[0].filled) * steps / _USUAL_STEPS
    if np.isfinite(value).all() and _adopt(iterate, settings, value, normal if features else None):
        iterate.steps += steps
    return True


def _adopt(iterate: Iterate, settings: Settings, value: Floats, normal: Floats | None) -> bool:
    """Move to the method's answer, unless rounding or the clock has left it the worse one."""
    problem, former, cut_short = iterate.problem, iterate.value, settings.out_of_time()
    if normal is not None and (features := problem.kernel.features()) and not cut_short:
        slip = normal - features[0].combine(features[1], value)
        if dot(slip, slip) > 1e-10 * (dot(normal, normal) + abs(dot(problem.target, value))):
            normal = None

    def standing() -> Standing:
        levels = best_levels(problem, iterate.residual)
        return assess(problem, iterate.value, iterate.residual, 1.0, iterate.normal(), levels)

    before = standing()
    iterate.leave_float32()
    iterate.move_to(value, normal)
    after = standing()
    better = after.objective <= before.objective or after.gap <= before.gap
    if not better or (cut_short and after.relative_gap > 0.5):
        iterate.move_to(former)
        return False
    return True


def _pivoted_cholesky(
    kernel: Kernel, most: int, settings: Settings
) -> tuple[Points, Indices] | None:
    """V with K = V V' up to rounding, if `most` columns are enough."""
    everything = np.arange(kernel.size)
    columns = np.empty((most, kernel.size))
    left = kernel.diagonal.copy()
    noise = 4 * EPSILON * kernel.magnitude**2
    with _threads.serial_blas:
        for rank in range(most + 1):
            _threads.checkpoint()
            left[left <= noise * math.sqrt(rank + 1)] = 0
            pivot = int(left.argmax())
            if not left[pivot]:
                factor = columns[:rank].T if rank else np.zeros((kernel.size, 1))
                return Points.dense(factor), everything
            if rank == most or settings.out_of_time():
                break
            column = kernel.block(everything, everything[pivot : pivot + 1])[0]
            columns[rank] = (column - columns[:rank, pivot] @ columns[:rank]) / math.sqrt(
                left[pivot]
            )
            left -= columns[rank] ** 2
            left[pivot] = 0
    return None
