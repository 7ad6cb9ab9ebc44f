"""The solver's outer loop, which gives each method its turn until the stopping policy ends it."""

import math
from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats
from softhull.kernels.base import overflow
from softhull.kernels.matrix import Normal
from softhull.solver import curvature
from softhull.solver.certificate import Certificate, Reason
from softhull.solver.iterate import Iterate
from softhull.solver.low_rank import direct_cost, try_interior_point
from softhull.solver.method import Limits, Method
from softhull.solver.optimality import CLEARANCE, Optimality, assess, best_multipliers
from softhull.solver.problem import Problem, Settings
from softhull.solver.smo import block_smo
from softhull.solver.stopping import StoppingPolicy
from softhull.solver.subsample import subsample_start

# When pair steps crawl, the interior-point method may cost four times their work so far, which
# bounds the loss where it does not help. On top come nominal nanoseconds that nobody would notice,
# or, as the last resort, that anybody would wait.
_RESCUE_FACTOR, _UNNOTICED_WORK, _LAST_RESORT_WORK = 4, 1e7, 1e9


class Solution(NamedTuple):
    beta: Floats
    residual: Floats  # in float64 wherever it bears on the certificate
    normal: Normal | None  # for a linear kernel, if more accurate than `beta` can give it
    optimality: Optimality
    certificate: Certificate
    iterate: Iterate
    negative_curvature: bool


def solve(
    problem: Problem,
    settings: Settings,
    start: Floats | None = None,
    previous: Solution | None = None,
) -> Solution:
    """Solve from `start`, which need not be feasible, or else from scratch.

    `previous` is of a problem with the same matrix, whose residuals and kernel values are reused.
    """
    if start is None:
        iterate = subsample_start(problem, settings, _solve_sample)
    else:
        iterate = Iterate(problem, previous and previous.iterate, problem.feasible_near(start))
    return _Solver(iterate, settings, warm=start is not None).run()


def _solve_sample(problem: Problem, settings: Settings) -> tuple[Iterate, float]:
    solution = solve(problem, settings)
    return solution.iterate, solution.optimality.tolerance


class _Solver:
    def __init__(self, iterate: Iterate, settings: Settings, warm: bool) -> None:
        self.iterate, self.problem, self.settings = iterate, iterate.problem, settings
        self.policy = StoppingPolicy(iterate, settings)
        self.main: Method = block_smo
        self.reserve: Method | None = try_interior_point  # which runs at most once
        # Where the reserve is the first choice, it gains nothing from a warm start. So pair steps
        # then get half its cost in which to finish first.
        self.reserve_at = direct_cost(self.problem.matrix) / 2
        if not warm and self.reserve_at < math.inf:
            self._rescue(math.inf)

    def run(self) -> Solution:
        iterate, policy = self.iterate, self.policy
        while True:
            optimality = self._assess(iterate.beta, iterate.residual, iterate.normal())
            if not policy.should_stop(optimality):
                self._advance(optimality)
            elif iterate.verify(policy.negligible_error):
                policy.note_setback(lambda: self._rescue(_LAST_RESORT_WORK))
            else:
                return self._conclude(optimality)

    def _advance(self, optimality: Optimality) -> None:
        iterate, policy = self.iterate, self.policy
        if iterate.work > self.reserve_at:
            self.reserve_at = math.inf
            self._rescue(math.inf)
        elif policy.window_is_over:
            policy.open_window(optimality, rescue_left=self.reserve is not None)
            self._rescue(_UNNOTICED_WORK)
        else:
            if optimality.noise > optimality.tolerance:  # Only fresh residuals can show success.
                iterate.note_rounding(
                    iterate.matrix.rounding(self.problem.everything, iterate.beta)
                )
            if not self.main(iterate, policy.limits(optimality, self.reserve_at), self.settings):
                iterate.verify(policy.negligible_error)
                policy.note_setback(lambda: self._rescue(_LAST_RESORT_WORK))

    def _rescue(self, allowance: float) -> bool:
        """Try the reserve method, and say whether it ran."""
        work = min((1 + _RESCUE_FACTOR) * self.iterate.work + allowance, self.settings.max_work)
        limits = Limits(0.0, self.settings.max_steps, work)
        if ran := bool(self.reserve and self.reserve(self.iterate, limits, self.settings)):
            self.reserve = None
        return ran

    def _assess(
        self,
        beta: Floats,
        residual: Floats,
        normal: Normal | None,
        multipliers: list[float] | None = None,
    ) -> Optimality:
        found = assess(self.problem, beta, residual, self.settings.tol, normal, multipliers)
        if not math.isfinite(found.gap + found.objective):
            raise overflow()
        return found

    def _conclude(self, optimality: Optimality) -> Solution:
        problem, iterate, settings = self.problem, self.iterate, self.settings
        beta, residual, normal = iterate.beta, iterate.residual, iterate.normal()
        if not optimality.met:
            multipliers = best_multipliers(problem, residual)
            multipliers[0] += CLEARANCE * optimality.noise if problem.inclusive else 0.0
            optimality = self._assess(beta, residual, normal, multipliers)
        elif optimality.relative_gap > settings.tol and not problem.start.any():
            # A huge C magnifies the least shortfall of a margin. Stretching the model by more than
            # the violation and the noise removes those, and adds little to |w|^2.
            stretch = 1 + 2 * optimality.violation + 32 * optimality.noise
            stretched = (
                stretch * beta,
                problem.target - stretch * (problem.target - residual),
                normal and Normal(normal.matrix, stretch * normal.vector),
            )
            if (np.clip(stretched[0], problem.lower, problem.upper) == stretched[0]).all():
                better = self._assess(*stretched)
                if better.gap < optimality.gap and better.met:
                    optimality, (beta, residual, normal) = better, stretched
        matrix = problem.matrix
        negative = settings.polish and curvature.is_negative(matrix, beta, iterate.least_curvature)
        reason = optimality.reason(problem, beta, self.policy.gave_up or Reason.VIOLATED)
        convex = not negative and matrix.definite != "no"
        certificate = optimality.certificate(problem, settings.tol, reason, convex)
        return Solution(beta, residual, normal, optimality, certificate, iterate, negative)
