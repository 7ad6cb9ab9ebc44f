"""The solver's outer loop: what to aim for, which method to use, and when to stop."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from softhull._arrays import Floats
from softhull.kernels.formula import overflow
from softhull.solver import curvature, low_rank
from softhull.solver.certificate import Certificate, Standing, assess
from softhull.solver.descent import descend
from softhull.solver.iterate import Iterate
from softhull.solver.problem import Problem, Settings

_TINY = 256  # variables; so few are solved almost exactly, as that costs next to nothing
_MOST_RECHECKS = 8


@dataclass(frozen=True)
class Solution:
    value: Floats
    residual: Floats  # in float64 wherever it bears on the certificate
    normal: Floats | None  # for a linear kernel, if more accurate than `value` can give it
    standing: Standing
    certificate: Certificate
    steps: int
    negative_curvature: bool


class _Patience:
    """Allots steps in growing windows, and notices when whole windows bring no progress."""

    def __init__(self, count: int) -> None:
        self.until = 5000 + 20 * count
        self._longest = max(1_000_000, 200 * count)
        self._gap = self._violation = math.inf
        self._strikes = 0

    def renew(self, steps: int, standing: Standing) -> bool:
        """Open the next window, unless the solver has stalled."""
        if standing.gap < 0.7 * self._gap or standing.violation < 0.7 * self._violation:
            self._gap = min(self._gap, standing.gap)
            self._violation = min(self._violation, standing.violation)
            self._strikes = 0
        elif steps >= self._longest:
            self._strikes += 1
        self.until = steps + min(steps, self._longest)
        return self._strikes < 3


def solve(problem: Problem, settings: Settings) -> Solution:
    iterate = Iterate(problem)
    patience = _Patience(len(iterate.value))
    leapt = low_rank.suits(iterate) and low_rank.leap(iterate, settings)
    watch = _progress(settings)
    polish_until = math.inf if settings.polish else 0
    stop, rechecks = "", 0
    while True:
        standing = assess(problem, iterate.value, iterate.residual, settings.tol, iterate.normal())
        if not math.isfinite(standing.gap + standing.objective):
            raise overflow()
        wanted = standing.tolerance
        if standing.violation <= wanted or len(iterate.value) <= _TINY:
            if standing.violation <= wanted:
                polish_until = min(polish_until, 2 * iterate.steps + 50_000)
            if iterate.steps < polish_until:
                wanted = _polished(iterate, standing, settings.tol)
        if iterate.steps >= settings.max_steps:
            stop = "max_iter"
        elif iterate.steps and settings.out_of_time():
            stop = "max_time"
        trivial = abs(standing.squared_norm) <= problem.negligible

        if stop or trivial or standing.violation <= wanted:
            if not iterate.verify(wanted / 100):
                break
            rechecks += 1
            stop = stop or ("precision" if rechecks > _MOST_RECHECKS else "")
        elif iterate.steps >= patience.until:
            stop = "" if patience.renew(iterate.steps, standing) else "stalled"
            leapt = leapt or low_rank.leap(iterate, settings, budget=4 * iterate.work + 1e7)
        else:
            steps, until = iterate.steps, min(patience.until, settings.max_steps)
            if standing.violation <= standing.tolerance:
                until = min(until, polish_until)
            descend(iterate, wanted / 2, until, settings, watch(standing.violation, wanted / 2))
            if iterate.steps == steps or iterate.exhausted:  # rounding is in the way
                rough = iterate.kernel is not problem.kernel
                rechecks += 1
                if not (iterate.verify(wanted / 100) or rough) or rechecks > _MOST_RECHECKS:
                    if leapt or not low_rank.leap(iterate, settings, budget=4 * iterate.work + 1e9):
                        stop = "precision"
                    leapt, rechecks = True, 0
    return _conclude(iterate, standing, settings, stop)


def _polished(iterate: Iterate, standing: Standing, tol: float) -> float:
    """A violation below the tolerance, to be reached if that takes little more work.

    The tolerance alone would pass a large gap when C is large, and any direction at all when C
    is so small that the decision values hardly differ.
    """
    wanted = standing.tolerance
    if standing.violation <= wanted:
        wanted = min(wanted, tol * float(np.ptp(iterate.problem.target - iterate.residual)))
        if standing.relative_gap > tol:
            wanted = min(wanted, standing.violation * tol / standing.relative_gap)
    if len(iterate.value) <= _TINY:
        wanted = min(wanted, 1e-7 * standing.tolerance)
    floor = 32 * standing.noise + 1e-15 * max(map(abs, standing.levels))
    return min(standing.tolerance, max(wanted, floor))


def _progress(settings: Settings) -> Callable[[float, float], Callable[[float], None]]:
    """The violation falls about geometrically, so its logarithm measures the share done."""
    first = 0.0

    def watch(violation: float, goal: float) -> Callable[[float], None]:
        nonlocal first
        first = first or violation

        def report(now: float) -> None:
            if settings.progress and 0 < goal < now < first:
                settings.progress(math.log(first / now) / math.log(first / goal))

        return report

    return watch


def _conclude(iterate: Iterate, standing: Standing, settings: Settings, stop: str) -> Solution:
    problem, value = iterate.problem, iterate.value
    negative = curvature.is_negative(problem.kernel, value, iterate.least_curvature)
    reason = standing.verdict(problem, value, stop)
    convex = not negative and problem.kernel.definite != "no"
    certificate = standing.certificate(problem, settings.tol, reason, convex)
    return Solution(
        value, iterate.residual, iterate.normal(), standing, certificate, iterate.steps, negative
    )
