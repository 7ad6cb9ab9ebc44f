"""Warm starts: from an earlier decision function to a start for a changed problem."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats
from softhull.kernels.base import Kernel
from softhull.models.formulations import CClassification, EpsilonRegression, Formulation
from softhull.models.training import Contest, Solved, solve_contest
from softhull.solver.problem import Problem, Settings
from softhull.solver.solve import solve


class Seed(NamedTuple):
    coef: Floats  # one for each row of the contest
    cost: float  # the bound that a coefficient had, for a unit of weight
    lender: Solved | None = None  # of the same rows, kernel and weights, so its work can be reused

    @classmethod
    def of(cls, solved: Solved, contest: Contest) -> "Seed":
        return cls(solved.by_row(len(contest.rows)), solved.formulation.cost, solved)


def solve_from(
    seed: Seed | None,
    formulation: Formulation,
    kernel: Kernel,
    contest: Contest,
    settings: Settings,
) -> Solved:
    if seed is None or not (support := np.count_nonzero(seed.coef)):
        return solve_contest(formulation, kernel, contest, settings)
    bounded = np.count_nonzero(np.abs(seed.coef) >= (1 - 1e-9) * seed.cost * contest.weight)
    if seed.lender and not bounded and _only_loosens(seed.lender, formulation):
        return Solved(formulation, seed.lender.problem, seed.lender.solution)
    problem = formulation.problem(kernel, contest.y, contest.weight)
    # Coefficients at the bound follow it, and the free ones mostly balance them. Where few are at
    # the bound, the margin holds the scale instead.
    ratio, mass = formulation.cost / seed.cost, float(np.abs(problem.start).sum())
    if 2 * bounded < support or not 0 < ratio < math.inf:
        ratio = mass / float(np.abs(seed.coef).sum()) if mass else 1.0
    start = formulation.spread(ratio * seed.coef)
    lender = seed.lender and seed.lender.solution
    if mass:
        start = np.minimum(np.maximum(start, problem.lower), problem.upper)
        start = problem.refilled(start, lender.residual if lender else _residual(problem, start))
    return Solved(formulation, problem, solve(problem, settings, start, lender))


def _only_loosens(solved: Solved, formulation: Formulation) -> bool:
    """Whether the formulation differs only by a larger C from one that was solved."""
    old = solved.formulation
    return (
        isinstance(old, CClassification | EpsilonRegression)
        and old.cost <= formulation.cost
        and replace(old, C=formulation.cost) == formulation
        and solved.solution.certificate.converged
    )


def _residual(problem: Problem, value: Floats) -> Floats:
    used = value.nonzero()[0]
    return problem.target - problem.kernel.rough().product(problem.everything, used, value[used])
