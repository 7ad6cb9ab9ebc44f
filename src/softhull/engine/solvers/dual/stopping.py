"""The one place that decides what violation a fit aims for, and when it ends.

Steps are allotted in windows that double in length. Work is counted and never timed, so a fit
without `max_time` repeats exactly.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from softhull._arrays import EPSILON
from softhull.engine.certificate import Reason
from softhull.engine.settings import Settings
from softhull.engine.solvers.dual.active import ONE_BLOCK
from softhull.engine.solvers.dual.iterate import Allowance, Iterate
from softhull.engine.solvers.dual.method import Limits
from softhull.engine.solvers.dual.optimality import INCLUSIVE_RESOLUTION, Optimality


class Window(NamedTuple):
    steps: int
    per_variable: int


# So few variables are solved to this share of the tolerance, where all solvers' models agree. Pair
# steps converge linearly, so that takes about three times the steps, each of under a microsecond.
TINY = 256
TINY_SHARE = 1e-7
_POLISH_STEPS = 50_000  # Polishing may double the steps and add these, about 0.03 s.
# A window has a fixed number of steps and so many for each variable. The first suffices for a fit
# that converges at the usual pace, and the longest takes a few seconds on a large problem.
FIRST_WINDOW = Window(steps=5000, per_variable=20)
_LONGEST_WINDOW = Window(steps=1_000_000, per_variable=200)
# A fit has stalled when so many of the longest windows in a row leave more than this share of both
# the gap and the violation. At that pace three more digits would take sixty windows.
_MOST_IDLE_WINDOWS = 3
_PROGRESS = 0.7
# Noise is a pessimistic figure, but no fit is certified with this many tolerances of it unless its
# decision values are huge. Such a fit gets no patience: its first idle window ends it.
_SWAMPED = 1000
_MOST_SETBACKS = 8  # A sound fit has one or two, when it leaves float32.
_MULTIPLIER_ERROR = 1e-15  # four epsilons of the multipliers, between which a violation lies
NEGLIGIBLE = 100.0  # An error of one part in so many of the aim cannot change the verdict.


class StoppingPolicy:
    def __init__(self, iterate: Iterate, settings: Settings) -> None:
        self._iterate = iterate
        self._settings = settings
        count = len(iterate.beta)
        self.gave_up: Reason | None = None
        self._aim = 0.0
        self._violation = 0.0
        self._polish_until = math.inf if settings.polish else 0.0
        self._window_ends = FIRST_WINDOW.steps + FIRST_WINDOW.per_variable * count
        self._longest_window = max(_LONGEST_WINDOW.steps, _LONGEST_WINDOW.per_variable * count)
        self._least_gap = math.inf
        self._least_violation = math.inf
        self._idle_windows = 0
        self._setbacks = 0
        self._bound_noise: float | None = None

    def should_stop(self, optimality: Optimality) -> bool:
        iterate = self._iterate
        settings = self._settings
        self._aim = self._aim_for(optimality)
        self._violation = optimality.violation
        if math.isinf(self._least_gap):
            self._least_gap = optimality.gap
            self._least_violation = optimality.violation
        if iterate.steps >= settings.max_steps:
            self.gave_up = Reason.MAX_ITER
        elif not iterate.feasible or (iterate.steps and settings.out_of_time()):
            self.gave_up = Reason.MAX_TIME
        elif iterate.steps and iterate.work > settings.max_work:
            self.gave_up = Reason.STALLED
        elif (
            settings.max_mass < math.inf and iterate.problem.mass(iterate.beta) > settings.max_mass
        ):
            self.gave_up = Reason.INFEASIBLE
        trivial = abs(optimality.squared_norm) <= iterate.problem.negligible
        return bool(self.gave_up) or trivial or optimality.violation <= self._aim

    def _aim_for(self, optimality: Optimality) -> float:
        """The tolerance, or a smaller violation while reaching it takes little more work.

        The tolerance alone would pass a large gap when C is large, and any direction at all when
        C is so small that the decision values hardly differ.
        """
        iterate = self._iterate
        tol = self._settings.tol
        aim = optimality.tolerance
        met = optimality.met
        if met:
            self._polish_until = min(self._polish_until, 2 * iterate.steps + _POLISH_STEPS)
        if iterate.steps >= self._polish_until:
            return aim
        if len(iterate.beta) <= TINY:
            aim *= TINY_SHARE
        if met:
            aim = min(aim, tol * optimality.value_range)
        gap = optimality.relative_gap
        if met and gap > tol:  # The gap falls with the violation.
            aim = min(aim, optimality.violation * tol / gap)
        # A violation is the difference of two residuals, each with its noise.
        floor = (INCLUSIVE_RESOLUTION if iterate.problem.inclusive else 2) * optimality.noise
        floor += _MULTIPLIER_ERROR * max(map(abs, optimality.multipliers))
        return min(optimality.tolerance, max(aim, floor))

    @property
    def negligible_error(self) -> float:
        """An inclusive multiplier decides on which side rows fall, so there every error counts."""
        if self.gave_up == Reason.MAX_TIME and self._violation > NEGLIGIBLE * self._iterate.error:
            return self._violation / NEGLIGIBLE  # Checking all violators would take a whole pass.
        return 0.0 if self._iterate.problem.inclusive else self._aim / NEGLIGIBLE

    def room(self, optimality: Optimality) -> Allowance | None:
        """What the violation and the gap can take of rounding errors, and still meet their aims."""
        if self.gave_up or self._iterate.problem.inclusive or not optimality.met:
            return None
        gap = self._settings.tol * abs(optimality.objective) - optimality.gap
        return Allowance((self._aim - optimality.violation) / 2, gap / 2)

    def limits(self, optimality: Optimality, most_work: float) -> Limits:
        """For the next run of pair steps.

        They go to half the aim, which leaves room for what verifying may reveal. On one block they
        go to an eighth, since more steps cost less than coming back to polish. So they do for an
        inclusive multiplier: it lies at one end of the violation and not in its middle, which
        about doubles the gap.
        """
        iterate = self._iterate
        settings = self._settings
        finer = settings.polish and (len(iterate.beta) <= ONE_BLOCK or iterate.problem.inclusive)
        polished = self._polish_until if optimality.met else math.inf
        steps = min(self._window_ends, settings.max_steps, polished)
        if settings.max_mass < math.inf:  # which is checked between runs alone
            steps = min(steps, 2 * iterate.steps + FIRST_WINDOW.steps)
        return Limits(self._aim / (8 if finer else 2), steps, min(settings.max_work, most_work))

    @property
    def window_is_over(self) -> bool:
        return self._iterate.steps >= self._window_ends

    def is_swamped(self, optimality: Optimality) -> bool:
        """Whether rounding far exceeds the tolerance, or would with a variable at its bound."""
        problem = self._iterate.problem
        if self._bound_noise is None:
            each = problem.matrix.magnitude**2 * (problem.upper - problem.lower)
            self._bound_noise = EPSILON * float(np.median(each))
        return max(optimality.noise, self._bound_noise) > _SWAMPED * optimality.tolerance

    def open_window(self, optimality: Optimality, rescued: bool, rescue_left: bool) -> None:
        """Judge the window that is over, unless another method has since `rescued` the fit."""
        steps = self._iterate.steps
        gap = optimality.gap
        violation = optimality.violation
        self._window_ends = steps + min(steps, self._longest_window)
        idle = not (
            gap < _PROGRESS * self._least_gap or violation < _PROGRESS * self._least_violation
        )
        swamped = self.is_swamped(optimality)
        problem = self._iterate.problem
        if swamped and problem.starts_constant:  # whose scale is known from the start
            # The gap is then mostly rounding, and only a falling violation shows progress. Nor is
            # that of use while the rounding exceeds the model's whole scale.
            scale = problem.scale(optimality.multipliers, self._iterate.residual, 0.0)
            idle = violation >= _PROGRESS * self._least_violation or optimality.noise > scale
        if not idle:
            self._least_gap = min(self._least_gap, gap)
            self._least_violation = min(self._least_violation, violation)
            self._idle_windows = 0
        elif steps >= self._longest_window:
            self._idle_windows += 1
        if rescued:
            return
        if (idle and swamped) or (not rescue_left and violation < optimality.noise):
            self.gave_up = Reason.PRECISION
        elif self._idle_windows >= _MOST_IDLE_WINDOWS:
            self.gave_up = Reason.STALLED

    def note_setback(self, rescue: Callable[[], bool]) -> None:
        """Rounding undid or halted progress. After too many, only a `rescue` lets the fit go on."""
        self._setbacks += 1
        if self._setbacks > _MOST_SETBACKS and not self.gave_up:
            self._setbacks = 0
            self.gave_up = None if rescue() else Reason.PRECISION
