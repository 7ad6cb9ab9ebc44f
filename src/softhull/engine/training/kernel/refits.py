"""Many small fits on the same rows, as one batch, and their values on the rows that they hold out.

A fit is a row of targets and a row of weights, so a fold is some weights of zero, and a shuffle is
other targets. No model is built. As in any batch, only a fit that has converged counts.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from softhull import _core
from softhull._arrays import Floats, Indices, Mask, count_rows
from softhull.engine.kernels.grams import GramStack
from softhull.engine.models.model import Model
from softhull.engine.models.readouts import Calibration
from softhull.engine.settings import Settings
from softhull.engine.solvers.dual.batch import solve_again
from softhull.engine.solvers.dual.derivation import coefficients_of
from softhull.engine.solvers.dual.optimality import AT_BOUND
from softhull.engine.training.data import LabelledData, TrainingData
from softhull.engine.training.decomposition import OneAgainstOne, Subproblems
from softhull.engine.training.formulations.base import Formulation
from softhull.engine.training.held_out import KnownValues
from softhull.engine.training.kernel.batches import (
    Leg,
    SolvedBatch,
    along_path,
    loss_of_one_row,
    scaled,
)
from softhull.engine.training.kernel.warm import earlier_coefficients


class Refits(NamedTuple):
    """Of one output, or of classes in pairs. Each array has an entry or a row for each fit."""

    data: TrainingData  # of all rows, which gives the classes
    y: Floats | Indices  # as in `data`
    weight: Floats  # with the factors of the classes
    stack: GramStack
    matrices: Indices  # in the stack

    @property
    def matrices_of_problems(self) -> Indices:
        return self.matrices.repeat(self.data.functions)


class Refitted(NamedTuple):
    """One formulation's solutions. Problem f * functions + s is function s of fit f."""

    formulation: Formulation
    refits: Refits
    parts: Subproblems
    solved: SolvedBatch
    single: Mask  # whether each problem was solved with kernel values in float32

    @property
    def converged(self) -> Mask:
        """For each fit. A constant model does not count, since a single fit may warn of it."""
        figures = self.solved.solutions.figures
        usable = self.solved.converged(self.refits.stack.largest) & (figures["squared_norm"] > 0)
        return np.asarray(usable.reshape(len(self.refits.y), -1).all(axis=1))

    @property
    def work(self) -> Floats:
        """The nominal nanoseconds of each fit's hardest problem."""
        work = self.solved.solutions.figures["work"]
        return np.asarray(work.reshape(len(self.refits.y), -1).max(axis=1))

    def in_float64(self, chosen: Mask, settings: Settings) -> "Refitted":
        """After going on with these problems. This object's own solutions change too."""
        problems = self.solved.problems
        solutions = self.solved.solutions
        grams = self.refits.stack.grams(self.refits.matrices_of_problems[chosen], single=False)
        solve_again(grams, problems, settings, solutions, chosen)
        solved = scaled(self.formulation, problems, solutions)
        return self._replace(solved=solved, single=self.single & ~chosen)

    def values(self, held: Indices, held_starts: Indices) -> KnownValues:
        """Each fit's on its own rows, which lie end to end."""
        refits = self.refits
        functions = refits.data.functions
        parts = self.parts
        starts = parts.starts
        coef = coefficients_of(self.solved.solutions.beta, starts)
        table = np.zeros((functions, len(held)))
        sums = np.empty_like(table)
        for single in set(self.single.tolist()):
            own = self.single == single
            grams = refits.stack.values(refits.matrices_of_problems[own], single)
            terms = np.where(own.repeat(parts.sizes), coef, 0)
            _core.held_out_sums(
                grams, refits.matrices, starts, parts.rows, terms, held_starts, held, sums
            )
            table += sums

        def for_held_rows(of_problems: Floats) -> Floats:
            return of_problems.reshape(-1, functions).T.repeat(np.diff(held_starts), axis=1)

        readout = refits.data.readout(Calibration())
        table *= for_held_rows(readout.sign * self.solved.factor)
        table += for_held_rows(readout.sign * (self.solved.intercept + parts.offset))
        return KnownValues(readout, table)


def refitted(
    refits: Refits, path: Sequence[Leg], settings: Settings, single: bool
) -> Iterator[Refitted]:
    """For formulations that are just their loss, with the margin's offset; see `along_path`.

    With `single` the kernel values are float32, and a problem for which that is too coarse counts
    as not converged.
    """
    parts = _subproblems(refits, by_side=loss_of_one_row(path[0].formulation).nu > 0)
    stack = refits.stack
    grams = stack.grams(refits.matrices_of_problems, single)
    solutions = along_path(path, grams, stack.largest, refits.data, parts, settings)
    for leg, solved in zip(path, solutions, strict=False):
        yield Refitted(leg.formulation, refits, parts, solved, np.full(len(parts.sizes), single))


def _subproblems(refits: Refits, by_side: bool) -> Subproblems:
    """Rows of no weight stay in. Where all rows keep their order, the matrix is read in place."""
    data = refits.data
    fits, size = refits.y.shape
    weight = refits.weight.ravel()
    numbers = np.tile(np.arange(data.functions), fits)
    if isinstance(data, LabelledData) and (by_side or data.functions > 1):
        labels = (refits.y + len(data.classes) * np.arange(fits)[:, None]).astype(np.int64)
        pairs = OneAgainstOne(labels.ravel(), data.classes, weight, fits)
        parts = pairs.batch(np.arange(len(numbers)), by_side)
        return parts._replace(numbers=numbers, rows=np.tile(np.arange(size), fits)[parts.rows])
    sizes = np.full(fits, size)
    rows = np.tile(np.arange(size), fits)
    if isinstance(data, LabelledData):
        return Subproblems(numbers, sizes, rows, 1.0 - 2.0 * refits.y.ravel(), weight)
    # A row of no weight still has a say in the scale of the tolerance, so it gets a typical target.
    offset = np.average(refits.y, axis=1, weights=refits.weight)
    y = np.where(refits.weight > 0, refits.y, offset[:, None])
    return Subproblems(numbers, sizes, rows, y.ravel(), weight, offset)


def sums_of(model: Model, data: TrainingData, stack: GramStack, single: bool) -> Floats:
    """For a `Leg` that starts from this model, on the stack's first matrix."""
    parts = data.subproblems.batch(np.arange(data.functions), by_side=False)
    coef = earlier_coefficients(model, data, parts).coef
    sums = np.empty((data.functions, len(data.rows)))
    first = np.zeros(1, np.int64)
    held = np.array([0, len(data.rows)]), data.rows
    values = stack.values(first, single)
    _core.held_out_sums(values, first, parts.starts, parts.rows, coef, *held, sums)
    return sums


def idle_rows(model: Model, formulation: Formulation, data: TrainingData) -> Mask:
    """The rows of X without which a fit on the same kernel would give the same model.

    A row with no coefficient only bounds the intercept, and one free coefficient fixes that. With
    nu, though, the total weight is part of the problem.
    """
    idle = np.full(count_rows(data.X), not loss_of_one_row(formulation).nu)
    parts = data.subproblems.batch(np.arange(data.functions), by_side=False)
    coef = earlier_coefficients(model, data, parts).coef
    upper, depth = formulation.loss(parts.y, parts.weight).finite_costs()
    share = np.abs(coef) / np.where(coef > 0, upper, np.where(coef < 0, depth, 1))
    free = (share > AT_BOUND) & (share < 1 - AT_BOUND)
    fixed = np.logical_or.reduceat(free, parts.starts[:-1]).repeat(parts.sizes)
    idle[data.rows[parts.rows[(coef != 0) | ~fixed]]] = False
    return idle
