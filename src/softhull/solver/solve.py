"""The solver's outer loop: what to aim for, which method to use, and when to stop."""

import math
from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats
from softhull.kernels.formula import overflow
from softhull.solver import curvature, low_rank, sketch
from softhull.solver.certificate import Certificate, Standing, assess, best_levels
from softhull.solver.descent import ONE_BLOCK, Limits, descend
from softhull.solver.iterate import Iterate
from softhull.solver.problem import Problem, Settings

_TINY = 256  # variables; so few are solved almost exactly, as that costs next to nothing
_MOST_SETBACKS = 8  # times that rounding may undo or halt progress


class Solution(NamedTuple):
    value: Floats
    residual: Floats  # in float64 wherever it bears on the certificate
    normal: Floats | None  # for a linear kernel, if more accurate than `value` can give it
    standing: Standing
    certificate: Certificate
    iterate: Iterate
    negative_curvature: bool


def solve(
    problem: Problem, settings: Settings, start: Floats | None = None, near: Solution | None = None
) -> Solution:
    """Solve from `start`, which need not be feasible, or else from scratch.

    `near` solved a problem with the same kernel, and lends its residuals.
    """
    warm = None
    if start is not None:
        warm = Iterate(problem, near and near.iterate, problem.feasible_near(start))
    return _Run(problem, settings, warm).finish()


def _solve_sample(problem: Problem, settings: Settings) -> tuple[Iterate, float]:
    solution = solve(problem, settings)
    return solution.iterate, solution.standing.tolerance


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


class _Run:
    def __init__(self, problem: Problem, settings: Settings, warm: Iterate | None) -> None:
        self.problem, self.settings = problem, settings
        self.iterate = warm or sketch.start(problem, settings, _solve_sample)
        self.patience = _Patience(len(problem.target))
        self.leapt = False
        # The interior-point method gains nothing from a good start, so pair steps may try first.
        self.leap_at = low_rank.direct_cost(self.iterate) / 2  # in work
        if not warm and self.leap_at < math.inf:
            self._leap(math.inf)
        self.polish_until = math.inf if settings.polish else 0.0
        self.setbacks = 0
        self.stop = ""  # why the solver gave up, if it did
        self.first_violation = 0.0

    def finish(self) -> Solution:
        iterate, settings = self.iterate, self.settings
        while True:
            standing = self._assess(iterate.value, iterate.residual, iterate.normal())
            wanted = self._wanted(standing)
            if iterate.steps >= settings.max_steps:
                self.stop = "max_iter"
            elif iterate.steps and settings.out_of_time():
                self.stop = "max_time"
            elif iterate.steps and iterate.work > settings.max_work:
                self.stop = "stalled"
            trivial = abs(standing.squared_norm) <= self.problem.negligible
            if not (self.stop or trivial or standing.violation <= wanted):
                self._advance(standing, wanted)
            elif self._verify(wanted):
                self._note_setback()
            else:
                return self._conclude(standing)

    def _assess(
        self,
        value: Floats,
        residual: Floats,
        normal: Floats | None,
        levels: list[float] | None = None,
    ) -> Standing:
        standing = assess(self.problem, value, residual, self.settings.tol, normal, levels)
        if not math.isfinite(standing.gap + standing.objective):
            raise overflow()
        return standing

    def _wanted(self, standing: Standing) -> float:
        """The tolerance, or a smaller violation while reaching it takes little more work.

        The tolerance alone would pass a large gap when C is large, and any direction at all when
        C is so small that the decision values hardly differ.
        """
        iterate, tol, wanted = self.iterate, self.settings.tol, standing.tolerance
        met = standing.violation <= standing.tolerance
        if met:
            self.polish_until = min(self.polish_until, 2 * iterate.steps + 50_000)
        if iterate.steps >= self.polish_until:
            return wanted
        if len(iterate.value) <= _TINY:
            wanted *= 1e-7
        if met:
            wanted = min(wanted, tol * standing.spread)
        if met and standing.relative_gap > tol:
            wanted = min(wanted, standing.violation * tol / standing.relative_gap)
        floor = (32 if self.problem.inclusive else 2) * standing.noise + 1e-15 * max(
            map(abs, standing.levels)
        )
        return min(standing.tolerance, max(wanted, floor))

    def _advance(self, standing: Standing, wanted: float) -> None:
        iterate, steps = self.iterate, self.iterate.steps
        if iterate.work > self.leap_at:
            self.leap_at = math.inf
            self._leap(math.inf)
            return
        if steps >= self.patience.until:
            if not self.patience.renew(steps, standing):
                self.stop = "stalled"
            if not self._leap(1e7) and self.leapt and standing.violation < standing.noise:
                self.stop = "precision"
            return
        until = min(self.patience.until, self.settings.max_steps)
        if standing.violation <= standing.tolerance:
            until = min(until, self.polish_until)
        self.first_violation = self.first_violation or standing.violation
        # The excess leaves room for what verifying may reveal. On one block, more steps cost less
        # than coming back to polish. An inclusive level sits at an extreme, which doubles the gap.
        finer = len(iterate.value) <= ONE_BLOCK or self.problem.inclusive
        goal = wanted / (8 if finer and self.settings.polish else 2)
        if standing.noise > standing.tolerance:  # only a fresh computation can then show success
            iterate.note_rounding(iterate.kernel.rounding(self.problem.everything, iterate.value))
        limits = Limits(goal, until, min(self.settings.max_work, self.leap_at))
        if not descend(iterate, limits, self.settings, lambda now: self._report(now, goal)):
            self._verify(wanted)
            self._note_setback()

    def _verify(self, wanted: float) -> bool:
        """An inclusive level decides which side boundary rows fall on, so every error counts."""
        return self.iterate.verify(0.0 if self.problem.inclusive else wanted / 100)

    def _leap(self, allowance: float) -> bool:
        """Try the interior-point method, unless it has run or would dwarf the work so far."""
        if self.leapt:
            return False
        work = self.iterate.work
        budget = min(4 * work + allowance, self.settings.max_work - work)
        self.leapt = low_rank.leap(self.iterate, self.settings, budget)
        return self.leapt

    def _note_setback(self) -> None:
        self.setbacks += 1
        if self.setbacks > _MOST_SETBACKS and not self.stop:
            self.setbacks = 0
            self.stop = "" if self._leap(1e9) else "precision"

    def _report(self, violation: float, goal: float) -> None:
        """The violation falls about geometrically, so its logarithm measures the share done."""
        first = self.first_violation
        if self.settings.progress and 0 < goal < violation < first:
            self.settings.progress(math.log(first / violation) / math.log(first / goal))

    def _conclude(self, standing: Standing) -> Solution:
        problem, iterate = self.problem, self.iterate
        value, residual, normal = iterate.value, iterate.residual, iterate.normal()
        if standing.violation > standing.tolerance:
            levels = best_levels(problem, residual)
            if problem.inclusive:
                levels[0] += 8 * standing.noise
            standing = self._assess(value, residual, normal, levels)
        elif standing.relative_gap > self.settings.tol and not problem.start.any():
            # A huge C magnifies the least shortfall of a margin. A slight stretch removes those.
            stretch = 1 + 2 * standing.violation + 32 * standing.noise
            expansion = stretch * (problem.target - residual)
            stretched = (
                stretch * value,
                problem.target - expansion,
                None if normal is None else stretch * normal,
            )
            if (np.clip(stretched[0], problem.lower, problem.upper) == stretched[0]).all():
                better = self._assess(*stretched)
                if better.gap < standing.gap and better.violation <= better.tolerance:
                    standing, (value, residual, normal) = better, stretched
        negative = self.settings.polish and curvature.is_negative(
            problem.kernel, value, iterate.least_curvature
        )
        convex = not negative and problem.kernel.definite != "no"
        reason = standing.verdict(problem, value, self.stop)
        certificate = standing.certificate(problem, self.settings.tol, reason, convex)
        return Solution(value, residual, normal, standing, certificate, iterate, negative)
