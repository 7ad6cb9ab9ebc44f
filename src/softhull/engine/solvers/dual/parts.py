"""A start from parts of nearby rows, which are solved side by side (Hsieh, Si and Dhillon, 2014).

Where most support vectors are free, a round finds few new ones and moves the old ones again, at the
cost of a pass over all rows. A part's rounds pass over its own rows alone. If the kernel is local,
a part's support vectors are nearly those of the whole, except along its borders.
"""

from dataclasses import replace

import numpy as np

from softhull import _threads
from softhull._arrays import Floats, Indices
from softhull.engine.kernels.matrix import KernelMatrix
from softhull.engine.settings import Settings
from softhull.engine.solvers.dual.iterate import Iterate
from softhull.engine.solvers.dual.method import Limits
from softhull.engine.solvers.dual.problem import Problem
from softhull.engine.solvers.dual.smo import block_smo

# These are all tuned.
_PART = 2000  # rows, which are one block
_MOST_PARTS = 32
_PIVOTS = 64  # rows that show in which direction the others spread
_POWER_STEPS = 8
_PROBE = 384  # rows that show how local the kernel is
_LEAST_WITHIN = 0.4  # of the kernel's squared entries. With less, the parts' models clash.


def local_parts(problem: Problem) -> list[Indices]:
    """The variables of each part, or no parts if they would interact too much."""
    matrix, row_of = problem.matrix.as_float32().distinct()
    if not (matrix.local and matrix.thread_safe):
        return []
    parts = [np.arange(matrix.size)]
    while len(parts[0]) > _PART and len(parts) < _MOST_PARTS:
        parts = [half for rows in parts for half in _halves(matrix, rows)]
    part_of = np.empty(matrix.size, np.int64)
    for number, rows in enumerate(parts):
        part_of[rows] = number
    probe = _spread(np.arange(matrix.size), _PROBE)
    squares = np.triu(matrix.block(probe, probe).astype(np.float64), 1) ** 2
    within = squares.sum(where=part_of[probe, None] == part_of[probe])
    if not within > _LEAST_WITHIN * squares.sum():
        return []
    part_of_variable = part_of[row_of]
    return [np.flatnonzero(part_of_variable == number) for number in range(len(parts))]


def _spread(rows: Indices, count: int) -> Indices:
    return rows[np.arange(count) * len(rows) // count]


def _halves(matrix: KernelMatrix, rows: Indices) -> list[Indices]:
    """Cut across the first principal axis in feature space, as a sample of the rows shows it."""
    pivots = _spread(rows, _PIVOTS)
    gram = matrix.block(pivots, pivots).astype(np.float64)
    axis = gram[0] - gram[0].mean()
    for _ in range(_POWER_STEPS):
        axis = np.einsum("ij,j", gram, axis)
        axis -= axis.mean()
        axis /= np.abs(axis).max() or 1.0
    order = np.argsort(matrix.product(rows, pivots, axis), kind="stable")
    return [np.sort(rows[half]) for half in np.array_split(order, 2)]


def solve_parts(
    problem: Problem, parts: list[Indices], limits: Limits, settings: Settings
) -> tuple[Floats, list[Iterate]]:
    """A feasible point, since each part keeps the sums that it starts with, and the parts' runs."""
    beta = problem.start.copy()
    # However many threads there are, the parts in progress then stay within the cache together.
    settings = replace(settings, cache_bytes=settings.cache_bytes / len(parts))

    def solve(variables: Indices) -> Iterate | None:
        part = problem.among(variables, problem.target[variables], problem.start[variables])
        if part is None:
            return None
        iterate = Iterate(part)
        block_smo(iterate, limits, settings)
        iterate.shared.grams.clear()
        beta[variables] = iterate.beta
        return iterate

    return beta, [run for run in _threads.side_by_side(solve, parts) if run]
