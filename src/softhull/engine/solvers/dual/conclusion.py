"""Which model a fit returns, once the stopping policy has ended it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softhull._arrays import EPSILON, Floats, dot
from softhull.engine.kernels.base import overflow
from softhull.engine.kernels.matrix import Normal
from softhull.engine.solvers.dual.optimality import CLEARANCE, Optimality, assess, best_multipliers
from softhull.engine.solvers.dual.problem import Problem

# A model shrinks by this factor at a time, until it is within the second share of the constant.
_SHRINKAGE = 0.3
_AS_GOOD = 1e-4


class DualModel(NamedTuple):
    """A model that could be returned."""

    beta: Floats
    residual: Floats
    normal: Normal | None
    optimality: Optimality


def judged(
    problem: Problem,
    tol: float,
    beta: Floats,
    residual: Floats,
    normal: Normal | None = None,
    multipliers: list[float] | None = None,
) -> DualModel:
    optimality = assess(problem, beta, residual, tol, normal, multipliers)
    if not math.isfinite(optimality.gap + optimality.objective):
        raise overflow()
    return DualModel(beta, residual, normal, optimality)


def with_best_multipliers(
    problem: Problem, tol: float, model: DualModel, error: float = 0.0
) -> DualModel:
    """`error` is what the residuals may carry beyond their noise."""
    multipliers = best_multipliers(problem, model.residual)
    multipliers[0] += CLEARANCE * model.optimality.noise + error if problem.inclusive else 0.0
    return judged(problem, tol, model.beta, model.residual, model.normal, multipliers)


def worst_primal(problem: Problem, optimality: Optimality) -> float:
    """The model's objective, if the noise went against it in every row."""
    doubt = optimality.noise * float((problem.upper - problem.lower).sum())
    return optimality.gap - optimality.objective + doubt


def _scaled(
    problem: Problem, model: DualModel, factor: float
) -> tuple[Floats, Floats, Normal | None]:
    """On the line from the problem's start, which must be a constant model, through this one."""
    beta = problem.start + factor * (model.beta - problem.start)
    residual = problem.target - factor * (problem.target - model.residual)
    return (
        beta,
        residual,
        model.normal and Normal(model.normal.matrix, factor * model.normal.vector),
    )


def stretched(problem: Problem, tol: float, model: DualModel) -> DualModel:
    """A model that meets the KKT conditions, with a smaller gap if stretching it gives one.

    A huge C magnifies the least shortfall of a margin. Stretching the model by more than the
    violation and the noise removes those, and adds little to |w|^2.
    """
    optimality = model.optimality
    if optimality.relative_gap <= tol or problem.start.any():
        return model
    longer = _scaled(problem, model, 1 + 2 * optimality.violation + 32 * optimality.noise)
    if (np.clip(longer[0], problem.lower, problem.upper) != longer[0]).any():
        return model
    other = judged(problem, tol, *longer)
    return other if other.optimality.gap < optimality.gap and other.optimality.met else model


def best_unfinished(
    problem: Problem, tol: float, last: DualModel, earlier: Floats | None, error: float
) -> DualModel:
    """The better of the last iterate and an earlier one, shrunk if a constant would beat it.

    Methods lower the dual objective. The model's own objective can rise meanwhile, and far.
    """
    if problem.matrix.definite == "no":  # Its objective is then no measure of a model.
        return with_best_multipliers(problem, tol, last, error)
    charging = replace(problem, hard_margin=False)  # so that the objective counts the loss

    def settled(beta: Floats, residual: Floats, normal: Normal | None = None) -> DualModel:
        return with_best_multipliers(charging, tol, judged(charging, tol, beta, residual, normal))

    def cost(model: DualModel) -> float:
        return worst_primal(problem, model.optimality)

    latest = settled(last.beta, last.residual, last.normal)
    best = latest
    if earlier is not None:
        best = min(best, settled(earlier, problem.target - problem.matrix.times(earlier)), key=cost)
    constant = settled(problem.start, problem.target) if problem.starts_constant else best
    if cost(constant) < cost(best):
        # Variables that cancel in the start keep their rounding, however far the rest shrinks.
        kept = EPSILON * problem.matrix.greatest_magnitude**2 * float(np.abs(problem.start).max())
        best = constant if kept > constant.optimality.tolerance else best
        # The objective is convex along the line.
        while abs(cost(best) - cost(constant)) > _AS_GOOD * abs(cost(constant)):
            shorter = settled(*_scaled(problem, best, _SHRINKAGE))
            if cost(shorter) >= cost(best):
                break
            best = shorter
        best = min(constant, best, key=cost)
    return with_best_multipliers(problem, tol, best, error if best is latest else 0.0)


def with_errors(optimality: Optimality, violation: float, gap: float) -> Optimality:
    """Both of its bounds give way, since the residuals' errors may have favoured either."""
    return optimality._replace(
        violation=optimality.violation + violation,
        gap=optimality.gap + 2 * gap,
        objective=optimality.objective + gap,
    )


def with_feasible_dual(problem: Problem, optimality: Optimality) -> Optimality:
    """For a model whose coefficients exceed their bounds, and so prove nothing of the optimum.

    The problem's start does, with no kernel value, since |K_ij| is at most the root of K_ii K_jj.
    """
    length = dot(np.abs(problem.start), np.sqrt(np.abs(problem.matrix.diagonal)))
    objective = length * length / 2 - dot(problem.target, problem.start)
    return optimality._replace(
        objective=objective, gap=optimality.gap + objective - optimality.objective
    )
