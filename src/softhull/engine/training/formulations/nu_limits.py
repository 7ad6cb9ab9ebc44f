"""The largest and the least usable nu of a pair of classes.

The distance d between the soft hulls does not fall as nu grows. For a resolution tau, the limit
is the greatest nu with d <= tau. Two points of the hulls that are within tau bound it from below,
and a direction along which the hulls lie more than tau apart bounds it from above.
"""

import math
from dataclasses import replace

import numpy as np

from softhull.engine.kernels.base import PreparedPoints
from softhull.engine.kernels.builtin import Linear
from softhull.engine.kernels.computed import LinearMatrix
from softhull.engine.kernels.matrix import KernelMatrix, LowRankMatrix
from softhull.engine.settings import Settings
from softhull.engine.solvers.dual.rescue import LARGEST_RANK
from softhull.engine.training.decomposition import OfClasses, Subproblem
from softhull.engine.training.formulations.base import Solved
from softhull.engine.training.formulations.classification import CClassification


def largest_nu(first: float, second: float) -> float:
    """For classes of these total weights. There the lighter one's hull is its centroid."""
    return 2 * min(first, second) / (first + second)


def tightest_limit(subproblems: OfClasses) -> tuple[int, float]:
    """The subproblem with the least such limit, and that limit. One of a single class has none."""
    lighter = subproblems.totals.min(axis=0)
    both = subproblems.totals.sum(axis=0)
    limits = np.where(lighter > 0, 2 * lighter / both, 1)
    return int(limits.argmin()), float(limits.min())


def most_nu(part: Subproblem) -> float:
    return largest_nu(*(float(part.weight[part.y == y].sum()) for y in (1, -1)))


def linear_limit(matrix: KernelMatrix, part: Subproblem, settings: Settings) -> float | None:
    """The exact limit for a linear kernel, which is the least mean hinge loss of any plane.

    That linear programme is a C-SVC with a huge C, and rescaling columns does not change it.
    """
    if not isinstance(matrix, LowRankMatrix) or matrix.points.width > LARGEST_RANK:
        return None
    points = matrix.points.with_unit_columns(matrix.rows)
    if points is None:
        return None
    even = LinearMatrix(PreparedPoints(Linear(), points))
    bounded = replace(settings, tol=1e-5, progress=None, max_steps=200_000)
    found = None
    for C in np.array([1e5, 1e8, 1e11]) / part.weight.mean():
        solved = CClassification(float(C)).solve_at(even, part, bounded)
        optimality = solved.solution.optimality
        if optimality.gap > 1e-7 * C * part.weight.sum():
            break
        found = separate_above(solved, 1e-10)
        if not found or optimality.squared_norm < 1e-7 * C * part.weight.sum():
            break  # the norm weighs too little to have held the loss up
    return found


def separate_above(solved: Solved, tau: float) -> float:
    """The nu above which the hulls lie more than tau apart along the solution's direction.

    Along a direction, a hull's edge is the mean over the first t = nu S / 2 of its weight, taken
    from the rows nearest the other class. So t times the excess over tau is convex in t.
    """
    values, squared_norm = solved.exact_sums()
    part = solved.subproblem
    sides = []
    for y in (1, -1):
        depth = y * values[part.y == y]
        weight = part.weight[part.y == y]
        order = np.argsort(depth)
        sides.append((depth[order], np.cumsum(weight[order])))
    ends = np.union1d(sides[0][1], sides[1][1])
    ends = ends[ends <= min(sides[0][1][-1], sides[1][1][-1])]
    first_side, second_side = (depth[filled.searchsorted(ends)] for depth, filled in sides)
    slope = first_side + second_side - tau * math.sqrt(squared_norm)
    excess = np.cumsum(slope * np.diff(ends, prepend=0))
    if not (excess[-1] > 0 and squared_norm):
        return most_nu(part)
    first = int((excess > 0).argmax())
    root = ends[first] - excess[first] / slope[first] if first else 0.0
    return 2 * float(root) / float(part.weight.sum())
