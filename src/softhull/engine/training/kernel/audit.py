"""Judging one function of a fitted model against its dual problem, in float64."""

from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats, count_rows, dot
from softhull.engine.certificate import Certificate, Reason
from softhull.engine.kernels.matrix import KernelMatrix, LowRankMatrix, Normal
from softhull.engine.models.expansions import Ball
from softhull.engine.models.model import Model
from softhull.engine.models.standard import support_vectors_of
from softhull.engine.solvers.dual import curvature
from softhull.engine.solvers.dual.derivation import variables_for
from softhull.engine.solvers.dual.optimality import assess
from softhull.engine.training.decomposition import Subproblem
from softhull.engine.training.formulations.base import FitContext, Formulation

_FEASIBLE_WITHIN = 1e-8  # of the coefficients' total, which allows for the rounding of their sums
# A normal that the model holds may differ from the one that its coefficients give. The square of
# that difference must be within this share of the objective.
_MOST_RESIDUAL = 1e-6


class Given(NamedTuple):
    """A function as its problem had it: positive for the first class, and in the kernel's frame."""

    coef: Floats  # for each row of the subproblem
    intercept: float
    normal: Floats | None  # for the linear kernel
    has_strays: bool  # whether other rows have coefficients too


def function_of(
    model: Model, number: int, matrix: KernelMatrix, part: Subproblem, context: FitContext
) -> Given:
    expansion = support_vectors_of(model)
    sign = model.readout.sign
    shifts = model.findings.shifts
    intercept = sign * float(model.intercept[number] - (0.0 if shifts is None else shifts[number]))
    terms = expansion.terms_of(number)
    every = np.zeros(count_rows(context.data.X))
    every[terms.rows] = sign * terms.coef
    coef = every[context.data.rows[part.rows]]
    has_strays = bool(np.count_nonzero(every) > np.count_nonzero(coef))
    frame = context.prepared.frame
    if not (frame and isinstance(matrix, LowRankMatrix)):
        return Given(coef, intercept, None, has_strays)
    summed = matrix.combine(coef)  # whose origin is the frame's centre
    if isinstance(expansion, Ball):
        return Given(coef, -float(expansion.offset[0]) - dot(summed, summed), None, has_strays)
    if expansion.held_normals is None:
        normal = summed + coef.sum() * frame.centre
    else:
        normal = sign * frame.direction(expansion.held_normals[[number]])
    return Given(coef, intercept + dot(normal, frame.centre), normal, has_strays)


def judged(
    formulation: Formulation, matrix: KernelMatrix, part: Subproblem, given: Given, tol: float
) -> Certificate:
    problem = formulation.problem(matrix, part)
    matrix = problem.matrix
    factor = formulation.factor_of(problem, given.coef)
    stated = variables_for(given.coef / factor, np.array([0, len(part.rows)]), matrix.size)
    beta = problem.snapped(stated)
    allowed = problem.feasible_near(beta)
    excess = np.abs(allowed - beta).sum()
    infeasible = given.has_strays or excess > _FEASIBLE_WITHIN * np.abs(beta).sum()
    if infeasible:  # The bound on the optimum must come from a feasible point.
        stated = allowed
        beta = allowed
    normal = None
    if given.normal is not None and isinstance(matrix, LowRankMatrix):
        normal = Normal(matrix, given.normal / factor)
    residual = problem.target - (normal.sums() if normal else matrix.times(stated))
    best = assess(problem, beta, residual, tol, normal).multipliers
    multipliers = formulation.multipliers(best, factor, given.intercept - part.offset)
    optimality = assess(problem, beta, residual, tol, normal, multipliers)
    reason = Reason.INFEASIBLE if infeasible else optimality.reason(problem, beta, Reason.VIOLATED)
    apart = normal and normal.squared_residual(beta) > _MOST_RESIDUAL * abs(optimality.objective)
    if reason == Reason.OPTIMAL and apart:
        reason = Reason.VIOLATED
    convex = matrix.definite != "no" and not curvature.is_negative(matrix, beta, 0.0)
    return optimality.certificate(problem, tol, reason, convex)
