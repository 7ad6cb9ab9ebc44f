"""Judging a decision function that was found elsewhere."""

from dataclasses import dataclass

import numpy as np

from softhull._arrays import Floats, dot
from softhull.kernels.base import Kernel, Subset
from softhull.models.formulations import Formulation
from softhull.models.training import Contest
from softhull.solver import curvature
from softhull.solver.certificate import Certificate, assess


@dataclass(frozen=True)
class Claim:
    coef: Floats  # for each row of the contest
    intercept: float
    normal: Floats | None = None  # of a linear model, which predicts with it
    stray: bool = False  # whether rows outside the contest have coefficients too


def audit(
    formulation: Formulation, kernel: Kernel, contest: Contest, claim: Claim, tol: float
) -> Certificate:
    formulation = formulation.for_coefficients(claim.coef, contest.weight)
    problem = formulation.problem(Subset(kernel, contest.rows), contest.y, contest.weight)
    given, factor = formulation.variables(problem, claim.coef)
    value = problem.snapped(given)
    allowed = problem.feasible_near(value)
    infeasible = claim.stray or np.abs(allowed - value).sum() > 1e-8 * np.abs(value).sum()
    if infeasible:  # the bound on the optimum comes from a feasible point
        value = allowed

    everything = np.arange(len(value))
    features = problem.kernel.features()
    normal = None if claim.normal is None else claim.normal / factor
    if normal is not None and features:
        residual = problem.target - features[0].project(features[1], normal)
    else:
        source = value if infeasible else given
        support = np.flatnonzero(source)
        residual = problem.target - problem.kernel.product(everything, support, source[support])
    best = assess(problem, value, residual, tol, normal)
    levels = formulation.levels(best.levels, factor, claim.intercept - contest.offset)
    standing = assess(problem, value, residual, tol, normal, levels)

    reason = standing.verdict(problem, value, "violated")
    if normal is not None and features and reason == "optimal":
        slip = normal - features[0].combine(features[1], value)
        if dot(slip, slip) > 1e-6 * abs(standing.objective):
            reason = "violated"
    convex = problem.kernel.definite != "no" and not curvature.is_negative(
        problem.kernel, value, 0.0
    )
    return standing.certificate(problem, tol, "infeasible" if infeasible else reason, convex)
