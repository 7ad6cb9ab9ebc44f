"""The dual problem of a `Loss`.

The model f = K beta + b minimises |w|^2 / 2 plus the loss. Each finite end of a row's interval
gives one dual variable, whose target is that end:

    the lower end has   0 <= beta <= cost_below,
    the upper end has   -cost_above <= beta <= 0.

A row's coefficient is the sum of its variables. The free intercept makes all of them sum to zero.
With nu, their sizes also sum to nu times the total cost, so each kind of end is a group with half
of that. Where no row has an upper end, the intercept is the width, and there is just one group.

Variables are scaled as in LIBSVM, which gives `tol` its meaning.
"""

import math
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from softhull._arrays import Floats, Indices, PerProblem
from softhull.engine.kernels.matrix import KernelMatrix, LowRankMatrix
from softhull.engine.loss import Loss
from softhull.engine.solvers.dual.batch import Problems
from softhull.engine.solvers.dual.problem import Problem, fill

Value = TypeVar("Value", bound=np.generic)
# Points in feature space nearer than this, relative to the longest row, cannot be told apart:
# float64 resolves a distance only to about 3e-8, as it is the root of a sum of kernel values.
RESOLUTION = 1e-6
_LINEAR_RESOLUTION = 1e-10  # Explicit features give the distance with no root to halve its digits.
# A bound of 1e16 times the model's scale leaves float64 no digits for the margin. One of 1e10
# stands in for it, which leaves six.
_UNRESOLVABLE = 1e6
_STAND_IN = 1e10
# In a tube of no width, a row's two variables could both grow and cancel at no cost. So it has at
# least this share of the targets' range.
_LEAST_TUBE = 1e-13


def problems_of(
    loss: Loss, matrix: KernelMatrix, rows: Indices, starts: Indices, offset: Floats | float = 0.0
) -> Problems:
    """For several problems whose rows of the matrix lie end to end, each from its start on.

    Each one's `offset` is taken off its targets, to spare their digits. With nu, a classifier's
    rows that have a lower end must come first.
    """
    if loss.squared:
        raise ValueError("The solver for kernels takes no squared loss. The linear models do.")
    if loss.two_sided:
        problems = _with_two_variables(loss, rows, starts, offset)
    else:
        problems = _with_one_variable(loss, rows, starts)
    return _with_nu(problems, loss, matrix, starts) if loss.nu else problems


def _with_one_variable(loss: Loss, rows: Indices, starts: Indices) -> Problems:
    upper, depth = loss.finite_costs()
    return Problems(starts, rows, loss.only_end(), -depth, upper, split=starts[1:] - starts[:-1])


def _with_two_variables(
    loss: Loss, rows: Indices, starts: Indices, offset: Floats | float
) -> Problems:
    """Each problem has the variables of all lower ends, and then those of all upper ends."""
    sizes = np.diff(starts)
    centre = np.broadcast_to(offset, len(sizes)).repeat(sizes)
    low, high = loss.finite_ends(origin=centre)
    middle = low / 2 + high / 2
    scale = np.maximum.reduceat(middle, starts[:-1]) - np.minimum.reduceat(middle, starts[:-1])
    if not loss.nu:
        least = (_LEAST_TUBE * scale).repeat(sizes)
        low = np.minimum(low, middle - least)
        high = np.maximum(high, middle + least)
    upper, depth = loss.finite_costs()
    zeros = np.zeros(len(rows))
    return Problems(
        starts=2 * starts,
        rows=in_halves(rows, rows, starts),
        target=in_halves(low, high, starts),
        lower=in_halves(zeros, -depth, starts),
        upper=in_halves(upper, zeros, starts),
        split=2 * sizes,
        scale=np.where(scale > 0, scale, 1.0),
    )


def _with_nu(problems: Problems, loss: Loss, matrix: KernelMatrix, starts: Indices) -> Problems:
    """`starts` are those of the rows."""
    wanted = loss.nu * np.add.reduceat(loss.cost, starts[:-1])
    resolution = _LINEAR_RESOLUTION if isinstance(matrix, LowRankMatrix) else RESOLUTION
    unresolved = resolution**2 * float(np.abs(matrix.diagonal).max())
    if not loss.has_high.any():
        return problems._replace(sums=(wanted, 0.0), negligible=unresolved * wanted**2)
    most_above = np.add.reduceat(problems.upper, problems.starts[:-1])
    most_below = -np.add.reduceat(problems.lower, problems.starts[:-1])
    half = np.minimum(wanted / 2, np.minimum(most_above, most_below))
    if loss.two_sided:
        return problems._replace(split=np.diff(starts), sums=(half, -half))
    return problems._replace(
        split=np.add.reduceat(loss.has_low, starts[:-1], dtype=np.int64),
        sums=(half, -half),
        scale=math.nan,
        objective_scale=1 / half / half,  # as for variables that sum to 1 in each class
        negligible=unresolved * half**2,
    )


def in_halves(first: NDArray[Value], second: NDArray[Value], starts: Indices) -> NDArray[Value]:
    """Each problem's part of the first array, and then its part of the second."""
    if len(starts) == 2:
        return np.concatenate([first, second])
    out = np.empty(2 * len(first), first.dtype)
    places = _first_half(starts)
    out[places] = first
    out[places + np.diff(starts).repeat(np.diff(starts))] = second
    return out


def _first_half(starts: Indices) -> Indices:
    return np.arange(starts[-1]) + starts[:-1].repeat(np.diff(starts))


def variables_for(coef: Floats, starts: Indices, count: int) -> Floats:
    """So many variables, whose sums are the rows' coefficients. `starts` are those of the rows."""
    if count == len(coef):
        return coef
    return in_halves(np.maximum(coef, 0), np.minimum(coef, 0), starts)


def coefficients_of(beta: Floats, starts: Indices) -> Floats:
    """The sum of each row's variables."""
    count = starts[-1]
    if len(beta) == count:
        return beta
    if len(starts) == 2:
        return beta[:count] + beta[count:]
    places = _first_half(starts)
    return beta[places] + beta[places + np.diff(starts).repeat(np.diff(starts))]


def has_moderate_bounds(problems: Problems) -> bool:
    """Whether they are far from needing a finite stand-in, which only `problem_of` gives."""
    largest = np.maximum.reduce(problems.upper - problems.lower)
    scale = np.min(problems.scale) if isinstance(problems.scale, np.ndarray) else 1.0
    return bool(largest < _STAND_IN * scale)


def problem_of(loss: Loss, matrix: KernelMatrix, offset: float = 0.0) -> Problem:
    """One problem on all rows of the matrix, with its start."""
    count = matrix.size
    stated = problems_of(loss, matrix, np.arange(count), np.array([0, count]), offset)
    scale = float(np.sum(stated.scale))
    problem = Problem(
        matrix=matrix.subset(stated.rows, repeats=True) if loss.two_sided else matrix,
        target=stated.target,
        lower=stated.lower,
        upper=stated.upper,
        start=np.zeros(len(stated.rows)),
        split=int(stated.split[0]),
        scale=lambda *_: scale,
        objective_scale=float(np.sum(stated.objective_scale)),
        negligible=float(np.sum(stated.negligible)),
    )
    if not loss.nu:
        return _within_float64(problem, scale)
    total = float(np.sum(stated.sums[0]))
    first, *others = problem.groups
    problem.start[first] = fill(problem.upper[first], total)
    for second in others:
        problem.start[second] = -fill(-problem.lower[second], total)
    if not others:  # A one-class model lives on the range of its scores.
        problem.scale = lambda multipliers, residual, squared_norm: float(np.ptp(residual))
        problem.inclusive = True
    elif not loss.two_sided:
        problem.scale = lambda multipliers, residual, squared_norm: float(
            margin_of(multipliers[0], multipliers[1], squared_norm, 2 * total)
        )
    return problem


def margin_of(
    first: PerProblem, second: PerProblem, squared_norm: PerProblem, mass: PerProblem
) -> Floats:
    """A nu-SVC's rho, from its multipliers b - rho and b + rho and the size of all its variables.

    At the optimum it is at least the support vectors' mean margin, which keeps it positive before.
    """
    return np.asarray(np.maximum((second - first) / 2, squared_norm / mass))


def _within_float64(problem: Problem, scale: float) -> Problem:
    """The problem with a finite stand-in for bounds beyond float64, such as those of C = inf.

    A solution that stays clear of the stand-in is also the solution for any larger bound.
    """
    stand_in = _STAND_IN * scale
    largest = np.maximum.reduce(problem.upper - problem.lower)
    if largest < _UNRESOLVABLE * stand_in:
        return problem
    # Small kernel values need larger variables.
    stand_in /= min(1.0, float(np.abs(problem.matrix.diagonal).max()) or 1.0)
    if largest < _UNRESOLVABLE * stand_in:
        return problem
    # An infinite cost times a weight of zero is NaN, and counts as zero.
    lower = np.where(problem.lower < 0, np.maximum(problem.lower, -stand_in), 0)
    upper = np.where(problem.upper > 0, np.minimum(problem.upper, stand_in), 0)
    return replace(problem, lower=lower, upper=upper, hard_margin=True)
