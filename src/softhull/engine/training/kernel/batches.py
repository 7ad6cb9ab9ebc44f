"""Solving a fit's small subproblems in the core, many in one call.

Only a converged solution counts. A problem with any trouble is left to be solved by itself.
"""

import math
import time
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats, Indices, Mask, PerProblem
from softhull.engine.kernels.grams import Grams, GramSource
from softhull.engine.kernels.matrix import KernelMatrix
from softhull.engine.loss import Loss
from softhull.engine.models.model import Model
from softhull.engine.settings import Settings
from softhull.engine.solvers.dual import curvature
from softhull.engine.solvers.dual.active import ONE_BLOCK
from softhull.engine.solvers.dual.batch import (
    Problems,
    Residuals,
    Solutions,
    most_steps,
    solve_batch,
)
from softhull.engine.solvers.dual.derivation import (
    coefficients_of,
    has_moderate_bounds,
    problems_of,
    variables_for,
)
from softhull.engine.training import calibration
from softhull.engine.training.calibration import Refit
from softhull.engine.training.data import LabelledData, TrainingData
from softhull.engine.training.decomposition import OneAgainstRest, Subproblems
from softhull.engine.training.formulations import offsets
from softhull.engine.training.formulations.base import Formulation
from softhull.engine.training.functions import FIGURES, Terms
from softhull.engine.training.kernel.chunks import Chunk, chunks
from softhull.engine.training.kernel.warm import earlier_coefficients
from softhull.engine.training.space import Batch, Candidate, Solver

# This is tuned. A lone problem beyond so many variables has little Python to save.
_LARGEST_ALONE = 512


class Begun(NamedTuple):
    """Where a problem had got to when its steps ran out."""

    coef: Floats
    steps: int


class Leg(NamedTuple):
    """One formulation on a path."""

    formulation: Formulation
    start: Model | None = None
    sums: Floats | None = None  # K times the start's coefficients, with a row for each function


class SolvedBatch(NamedTuple):
    problems: Problems
    solutions: Solutions
    factor: Floats
    intercept: Floats

    def sums(self, parts: Subproblems) -> Floats:
        """A classifier's decision values on its own rows, less the intercept."""
        return self.factor.repeat(parts.sizes) * (self.problems.target - self.solutions.residual)

    def converged(self, matrix: KernelMatrix) -> Mask:
        """Whether each problem has converged, and has shown no negative curvature."""
        convex = self.solutions.figures["curvature"] >= curvature.least_allowed(matrix)
        return np.asarray(self.solutions.converged & convex)


class Batches:
    def __init__(self, matrix: KernelMatrix, data: TrainingData) -> None:
        self._matrix = matrix
        self._data = data
        self.unfinished: dict[tuple[Formulation, int], Begun] = {}

    def of(self, candidates: Sequence[Candidate], settings: Settings) -> list[Batch]:
        """For the subproblems that suit a batch."""
        matrix = self._matrix
        if not (matrix.local and matrix.thread_safe and matrix.definite != "no"):
            return []
        if settings.out_of_time() or not all(c.formulation.is_just_its_loss() for c in candidates):
            return []
        source = GramSource(matrix)
        shape = loss_of_one_row(candidates[0].formulation)
        if shape.two_sided and isinstance(self._data, LabelledData):
            return []  # A classifier's batches have one variable for each row.
        small = self._small(source, shape, settings) & ~candidates[0].found.done
        if not small.any():
            return []
        if settings.polish and curvature.is_negative(matrix, np.zeros(matrix.size), 0):
            return []
        return [
            Batch(len(chunk.numbers), partial(self._solve, chunk, candidates, shape.nu > 0))
            for chunk in chunks(source, self._data.subproblems, small, settings.cache_bytes)
        ]

    def _small(self, source: GramSource, shape: Loss, settings: Settings) -> Mask:
        parts = self._data.subproblems
        variables = parts.sizes * (2 if shape.two_sided else 1)
        fitting = max(math.sqrt(settings.cache_bytes / source.stored.dtype.itemsize) - 32, 1024)
        largest = min(fitting, _LARGEST_ALONE if len(parts) == 1 else ONE_BLOCK)
        if isinstance(parts, OneAgainstRest) and not shape.nu:
            largest = fitting  # These read the whole matrix in place, and so may be of any size.
        small = (variables <= largest) & (most_steps(variables) < settings.max_steps)
        if isinstance(parts, OneAgainstRest):
            small &= parts.totals.min(axis=0) > 0
        return np.asarray(small)

    def _solve(
        self, chunk: Chunk, candidates: Sequence[Candidate], by_side: bool, settings: Settings
    ) -> None:
        started = time.perf_counter()
        grams = chunk.grams()
        parts = self._data.subproblems.batch(chunk.numbers, by_side)
        path = [Leg(candidate.formulation, candidate.start) for candidate in candidates]
        solutions = along_path(path, grams, self._matrix, self._data, parts, settings)
        for candidate, solved in zip(candidates, solutions, strict=False):
            self._conclude(candidate, grams, parts, solved, settings, started)
            started = time.perf_counter()

    def _conclude(
        self,
        candidate: Candidate,
        grams: Grams,
        parts: Subproblems,
        solved: SolvedBatch,
        settings: Settings,
        started: float,
    ) -> None:
        formulation = candidate.formulation
        found = solved.solutions.figures
        converged = solved.converged(self._matrix)
        shift = _shifts(formulation.offset, parts, solved)
        calibrator = candidate.found.calibrator
        if calibrator:
            values = self._held_out(formulation, grams, parts, solved, converged, settings)
            values += shift.repeat(parts.sizes)
            # One that has not converged is recorded again when it has been solved alone.
            values[~converged.repeat(parts.sizes)] = 0
            calibrator.record(parts, values)

        terms, mass = self._terms(formulation, parts, solved, converged)
        figures = np.zeros(len(converged), FIGURES)
        figures["intercept"] = solved.intercept + shift + parts.offset
        figures["factor"] = solved.factor
        figures["shift"] = shift
        figures["tube"] = (found["multipliers"][:, 0] - found["multipliers"][:, 1]) / 2
        figures["steps"] = found["steps"]
        figures["work"] = found["work"]
        figures["mass"] = mass
        figures["cost"] = formulation.cost
        figures["nu"] = formulation.stated_nu
        figures["seconds"] = (time.perf_counter() - started) / len(converged)
        table = solved.solutions.certificates(solved.problems, settings.tol)
        candidate.found.put_many(
            parts.numbers[converged], figures.compress(converged), table.compress(converged), terms
        )

    def _terms(
        self, formulation: Formulation, parts: Subproblems, solved: SolvedBatch, converged: Mask
    ) -> tuple[Terms, Floats]:
        """The converged problems' coefficients, and the sum of each one's sizes."""
        starts = parts.starts
        coef = coefficients_of(solved.solutions.beta, starts)
        if not converged.all():
            for j in np.flatnonzero(solved.solutions.out_of_steps).tolist():
                own = slice(starts[j], starts[j + 1])
                order: Indices | slice = slice(None)
                if isinstance(self._data, LabelledData):  # whose first class comes first, alone
                    order = np.argsort(-parts.y[own], kind="stable")
                steps = int(solved.solutions.figures["steps"][j])
                self.unfinished[formulation, parts.numbers[j]] = Begun(coef[own][order], steps)
            coef = np.where(converged.repeat(parts.sizes), coef, 0)
        used = (coef != 0).nonzero()[0]
        owner = np.arange(len(converged)).repeat(parts.sizes)[used]
        coef = coef[used] * solved.factor[owner]
        mass = np.bincount(owner, np.abs(coef), len(converged)).astype(np.float64)
        return Terms(parts.numbers[owner], parts.rows[used], coef), mass

    def _held_out(
        self,
        formulation: Formulation,
        grams: Grams,
        parts: Subproblems,
        solved: SolvedBatch,
        converged: Mask,
        settings: Settings,
    ) -> Floats:
        """A problem with a fold that has not converged is struck from `converged`."""
        assert self._data.fold is not None
        loose = calibration.loosened(settings, len(self._data.rows), Solver.calibration_tol)

        def refit(held: Mask, warm: bool) -> Refit:
            rest = parts._replace(weight=parts.weight * ~held)
            problems = _problems(formulation, self._matrix, rest)
            solutions = solve_batch(grams, problems, loose, solved.solutions.beta)
            converged[~solutions.converged] = False
            without = scaled(formulation, problems, solutions)
            return Refit(without.sums(parts) + without.intercept.repeat(parts.sizes), finished=True)

        return calibration.held_out_values(self._data.fold[parts.rows], refit, True, settings)


def along_path(
    path: Sequence[Leg],
    grams: Grams,
    matrix: KernelMatrix,
    data: TrainingData,
    parts: Subproblems,
    settings: Settings,
) -> Iterator[SolvedBatch]:
    """Solve for each formulation, from its own earlier model or else from the one before it.

    It ends early if the time is up, or at bounds that are too large for a batch.
    """
    last: SolvedBatch | None = None
    cost: PerProblem = 1.0
    for formulation, model, sums in path:
        problems = _problems(formulation, matrix, parts)
        if (last and settings.out_of_time()) or not has_moderate_bounds(problems):
            return
        start = None
        known = None
        if model:
            earlier = earlier_coefficients(model, data, parts)
            cost = earlier.cost
            start = variables_for(earlier.coef, parts.starts, len(problems.rows))
            if sums is not None:
                functions = parts.numbers.repeat(np.diff(problems.starts))
                known = Residuals(problems.target - sums[functions, problems.rows], True)
        elif last:
            start = last.solutions.beta
            start = start if last.solutions.converged.all() else np.nan_to_num(start)
            if np.array_equal(last.problems.target, problems.target):
                known = Residuals(last.solutions.residual, last.solutions.converged)
        solutions = solve_batch(grams, problems, settings, start, formulation.cost / cost, known)
        last = scaled(formulation, problems, solutions)
        cost = formulation.cost
        yield last


def _problems(formulation: Formulation, matrix: KernelMatrix, parts: Subproblems) -> Problems:
    loss = formulation.loss(parts.y, parts.weight)
    return problems_of(loss, matrix, parts.rows, parts.starts, parts.offset)


@lru_cache(maxsize=16)
def loss_of_one_row(formulation: Formulation) -> Loss:
    """This tells how the dual variables are laid out."""
    return formulation.loss(np.ones(1), np.ones(1))


def scaled(formulation: Formulation, problems: Problems, solutions: Solutions) -> SolvedBatch:
    found = solutions.figures
    first, second = found["multipliers"].T
    mass = problems.sums[0] - problems.sums[1]
    factor, intercept = formulation.scaling(first, second, found["squared_norm"], mass)
    return SolvedBatch(problems, solutions, factor * np.ones(len(first)), np.asarray(intercept))


def _shifts(offset: str, parts: Subproblems, solved: SolvedBatch) -> Floats:
    """What the rule for the offset adds to each intercept."""
    shifts = np.zeros(len(parts.sizes))
    if offset == "margin":
        return shifts
    starts = parts.starts
    sums = solved.sums(parts)
    for k in np.flatnonzero(solved.solutions.converged):
        own = slice(starts[k], starts[k + 1])
        beta = solved.solutions.beta[own]
        placed = offsets.intercept(offset, sums[own], parts.y[own], parts.weight[own], beta)
        shifts[k] = placed - solved.intercept[k]
    return shifts
