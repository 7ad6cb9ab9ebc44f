"""Judging a fitted model afresh, against the problem that a formulation states."""

import math

import numpy as np

from softhull._arrays import Floats, count_rows, dot
from softhull.engine.certificate import Certificate, Reason, combined
from softhull.engine.devices.base import CPU
from softhull.engine.kernels.matrix import KernelMatrix, LowRankMatrix, Normal
from softhull.engine.models.classifier import Classifier
from softhull.engine.models.model import Model
from softhull.engine.solvers.dual import curvature
from softhull.engine.solvers.dual.optimality import assess
from softhull.engine.solvers.dual.problem import Settings
from softhull.engine.training.data import TrainingData
from softhull.engine.training.decomposition import Subproblem
from softhull.engine.training.formulations.base import Formulation
from softhull.engine.training.formulations.novelty import Ball

_FEASIBLE_WITHIN = 1e-8  # of the coefficients' total, which allows for the rounding of their sums
_MOST_SLIP = 1e-6  # of the objective, by which a normal may differ in square from its coefficients'


def audit(
    formulation: Formulation, model: Model, data: TrainingData, settings: Settings
) -> Certificate:
    """A classifier is judged as it was solved, before any other rule moved its offset."""
    formulation.check(data)
    whole, frame, _ = CPU.training_kernel(
        model.kernel, data.X, data.rows, formulation.movable, settings.cache_bytes
    )
    sign, shifts = (model.sign, model.shifts) if isinstance(model, Classifier) else (1, 0.0)
    intercepts = sign * (model.intercept - shifts)
    by_function = model.coef_matrix().T.tocsr()
    parts = []
    for k, part in enumerate(data.subproblems):
        terms = slice(*by_function.indptr[k : k + 2])
        every = np.zeros(count_rows(data.X))
        every[model.support[by_function.indices[terms]]] = sign * by_function.data[terms]
        coef = every[data.rows[part.rows]]
        intercept = float(intercepts[k])
        normal = None
        if part.one_sided:  # whose optimum is zero
            exact = not every.any() and intercept * part.y[0] >= 1
            gap, reason = (0.0, Reason.OPTIMAL) if exact else (math.inf, Reason.VIOLATED)
            parts.append(Certificate(exact, gap, 0.0, gap, gap, str(reason)))
            continue
        matrix = whole.subset(part.rows)
        if frame and isinstance(matrix, LowRankMatrix):  # whose origin is the frame's centre
            summed = matrix.combine(coef)
            if isinstance(model, Ball):
                intercept = -float(model.offset[0]) - dot(summed, summed)
            else:
                normal = summed + coef.sum() * frame.centre
                if model.held_normals is not None:
                    normal = sign * frame.direction(model.held_normals[[k]])
                intercept += dot(normal, frame.centre)
        stray = bool(np.count_nonzero(every) > np.count_nonzero(coef))
        solved = formulation.as_solved(model, k, coef, part.weight)
        parts.append(_judge(solved, matrix, part, coef, intercept, normal, stray, settings.tol))
    return combined(parts)


def _judge(
    formulation: Formulation,
    matrix: KernelMatrix,
    part: Subproblem,
    coef: Floats,
    intercept: float,
    vector: Floats | None,
    stray: bool,
    tol: float,
) -> Certificate:
    """`vector` is a linear model's normal. `stray` says that other rows have coefficients too."""
    problem = formulation.problem(matrix, part.y, part.weight)
    given, factor = formulation.variables(problem, coef)
    beta = problem.snapped(given)
    matrix = problem.matrix
    normal = None
    allowed = problem.feasible_near(beta)
    if infeasible := stray or np.abs(allowed - beta).sum() > _FEASIBLE_WITHIN * np.abs(beta).sum():
        given = beta = allowed  # The bound on the optimum must come from a feasible point.
    if vector is not None and isinstance(matrix, LowRankMatrix):
        normal = Normal(matrix, vector / factor)
    residual = problem.target - (normal.sums() if normal else matrix.times(given))
    best = assess(problem, beta, residual, tol, normal).multipliers
    multipliers = formulation.multipliers(best, factor, intercept - part.offset)
    optimality = assess(problem, beta, residual, tol, normal, multipliers)
    reason = Reason.INFEASIBLE if infeasible else optimality.reason(problem, beta, Reason.VIOLATED)
    slipped = normal and normal.squared_slip(beta) > _MOST_SLIP * abs(optimality.objective)
    reason = Reason.VIOLATED if reason == Reason.OPTIMAL and slipped else reason
    convex = matrix.definite != "no" and not curvature.is_negative(matrix, beta, 0.0)
    return optimality.certificate(problem, tol, reason, convex)
