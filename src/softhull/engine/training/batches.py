"""Solving a fit's small subproblems in batches, for all its formulations and calibration folds."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from softhull._arrays import Floats, Indices, Mask
from softhull.engine.kernels.grams import Grams, GramSource
from softhull.engine.kernels.matrix import LowRankMatrix
from softhull.engine.models.model import Model
from softhull.engine.solvers.dual import curvature
from softhull.engine.solvers.dual.active import ONE_BLOCK
from softhull.engine.solvers.dual.batch import Problems, Solutions, most_steps, solve_batch
from softhull.engine.solvers.dual.problem import Settings
from softhull.engine.training import calibration
from softhull.engine.training.chunks import Chunk, chunks
from softhull.engine.training.data import LabelledData
from softhull.engine.training.decomposition import OfClasses, OneAgainstOne, Subproblems
from softhull.engine.training.formulations.base import Formulation, Training
from softhull.engine.training.functions import FIGURES, DecisionFunctions, Terms
from softhull.engine.training.jobs import each_problem, part_of
from softhull.engine.training.warm import earlier_coefficients

# These are tuned. A lone problem beyond so many variables has little Python to save,
_LARGEST_ALONE = 512
_LARGEST_NARROW = 1000
_NARROW = 100  # and a linear one of few features goes faster by their number.


class Batches:
    def __init__(
        self,
        formulations: Sequence[Formulation],
        training: Training,
        earlier: Sequence[Model | None],
        numbers: Indices,
        found: Sequence[DecisionFunctions],
    ) -> None:
        """Clean results go into `found`, which has an item for each formulation."""
        self._formulations = formulations
        self._training = training
        self._found = found
        self._earlier = earlier
        self._numbers = numbers
        self._least_curvature = curvature.least_allowed(training.over_rows.matrix)
        # Where a crawling problem had got to, by formulation and number: coefficients and steps.
        self.unfinished: dict[tuple[int, int], tuple[Floats, int]] = {}

    def run(self) -> float:
        """Returns the share of the subproblems that it tried."""
        if not (cut := self._chunks()):
            return 0.0
        share = sum(len(chunk.numbers) for chunk in cut) / len(self._training.data.subproblems)
        settings = part_of(self._training.settings, 0, share)
        each_problem(lambda k, own: self._solve(cut[k], own), len(cut), True, settings)
        return share

    def _chunks(self) -> list[Chunk]:
        """Of the subproblems that suit a batch."""
        _, (matrix, _, _), data, settings = training = self._training
        usable = matrix.local and matrix.thread_safe and matrix.definite != "no"
        if not (usable and all(each.suits_batches(training) for each in self._formulations)):
            return []
        if not (small := self._small(source := GramSource(matrix))).any() or settings.out_of_time():
            return []
        if settings.polish and curvature.is_negative(matrix, np.zeros(matrix.size), 0):
            return []
        return chunks(source, data.subproblems, small, settings.cache_bytes)

    def _small(self, source: GramSource) -> Mask:
        _, (matrix, _, _), data, settings = self._training
        parts = data.subproblems
        first = self._formulations[0]
        variables = parts.sizes * first.variables_per_row
        fitting = max(math.sqrt(settings.cache_bytes / source.stored.dtype.itemsize) - 32, 1024)
        largest = min(fitting, _LARGEST_ALONE if len(parts) == 1 else ONE_BLOCK)
        if len(parts) > 1 and not (isinstance(parts, OneAgainstOne) or first.by_side):
            # These read the whole matrix in place, and so may be of any size.
            largest = fitting if first.variables_per_row == 1 else largest
        if isinstance(matrix, LowRankMatrix) and matrix.points.width < _NARROW:
            largest = min(largest, _LARGEST_NARROW)
        small = (variables <= largest) & (most_steps(variables) < settings.max_steps)
        if isinstance(parts, OfClasses) and not isinstance(parts, OneAgainstOne):
            small &= parts.totals.min(axis=0) > 0
        return np.asarray(small)

    def _solve(self, chunk: Chunk, settings: Settings) -> None:
        """Each formulation starts from its own earlier model, or else from the one before it."""
        if settings.out_of_time():
            return
        started = time.perf_counter()
        subproblems = self._training.data.subproblems
        grams = chunk.grams()
        parts = subproblems.batch(chunk.numbers, self._formulations[0].by_side)
        start: Floats | None = None
        cost: Floats | float = 1.0
        last: tuple[Problems, Solutions] | None = None
        for k, (formulation, model) in enumerate(
            zip(self._formulations, self._earlier, strict=True)
        ):
            if k and settings.out_of_time():
                return
            if model:
                coef, cost, _ = earlier_coefficients(model, subproblems, parts, self._numbers)
                rows = len(parts.sizes) if formulation.variables_per_row > 1 else 1
                start = formulation.spread(coef.reshape(rows, -1)).ravel()
            problems = formulation.problems(parts, self._training)
            previous = last[1] if last and not model and last[0].target is problems.target else None
            solutions = solve_batch(
                grams, problems, settings, start, formulation.cost / cost, previous
            )
            last = problems, solutions
            figures = self._figures(formulation, parts, solutions)
            clean = solutions.clean & (solutions.figures["curvature"] >= self._least_curvature)
            if calibrator := self._found[k].calibrator:
                values = self._held_out(formulation, grams, parts, solutions, clean)
                values += figures["shift"].repeat(parts.sizes)
                # One that is not clean is recorded again when it has been solved alone.
                values[~clean.repeat(parts.sizes)] = 0
                calibrator.record(parts.numbers, parts.sizes, parts.rows, parts.y, values)
            figures["seconds"] = (time.perf_counter() - started) / len(figures)
            self._record(
                k, parts, solutions, figures, solutions.certificates(problems, settings.tol), clean
            )
            started = time.perf_counter()
            cost = formulation.cost
            start = solutions.beta if clean.all() else np.nan_to_num(solutions.beta)

    def _figures(self, formulation: Formulation, parts: Subproblems, solutions: Solutions) -> Any:
        figures = np.zeros(len(parts.sizes), FIGURES)
        figures["factor"], intercept = formulation.scalings(parts, solutions)
        figures["shift"] = shift = formulation.shifts(parts, solutions, self._training)
        figures["intercept"] = intercept + shift + parts.offset
        figures["cost"] = formulation.cost
        figures["steps"] = solutions.figures["steps"]
        figures["work"] = solutions.figures["work"]
        return figures

    def _record(
        self,
        k: int,
        parts: Subproblems,
        solutions: Solutions,
        figures: Any,
        table: Any,
        clean: Mask,
    ) -> None:
        coef = solutions.beta
        starts = parts.starts
        if len(coef) > len(parts.rows):
            coef = coef.reshape(len(parts.sizes), 2, -1).sum(axis=1).ravel()
        if not clean.all():
            found = solutions.figures
            for j in np.flatnonzero(solutions.crawling).tolist():
                own = slice(starts[j], starts[j + 1])
                # A lone subproblem has its first class first.
                by_side = isinstance(self._training.data, LabelledData)
                order = np.argsort(-parts.y[own], kind="stable") if by_side else slice(None)
                self.unfinished[k, parts.numbers[j]] = coef[own][order], int(found["steps"][j])
            coef = np.where(clean.repeat(parts.sizes), coef, 0)
        used = (coef != 0).nonzero()[0]
        owner = np.arange(len(clean)).repeat(parts.sizes)[used]
        coef = coef[used] * figures["factor"][owner]
        figures["mass"] = np.bincount(owner, np.abs(coef), len(clean))
        terms = Terms(parts.numbers[owner], parts.rows[used], coef)
        self._found[k].put_many(
            parts.numbers[clean], figures.compress(clean), table.compress(clean), terms
        )

    def _held_out(
        self,
        formulation: Formulation,
        grams: Grams,
        parts: Subproblems,
        solutions: Solutions,
        clean: Mask,
    ) -> Floats:
        """As a lone subproblem's. One with a fold that is not clean is struck from `clean`."""
        _, _, data, settings = self._training
        assert isinstance(data, LabelledData) and data.fold is not None
        fold = data.fold[parts.rows]
        loose = calibration.loosened(settings, len(data.rows))

        def decisions(own: Subproblems, found: Solutions) -> Floats:
            factor, intercept = formulation.scalings(own, found)
            sums = formulation.problems(own, self._training).target - found.residual
            return np.asarray(factor.repeat(parts.sizes) * sums + intercept.repeat(parts.sizes))

        def refit(held: Mask, warm: bool) -> calibration.Refit:
            rest = parts._replace(weight=parts.weight * ~held)
            problems = formulation.problems(rest, self._training)
            found = solve_batch(grams, problems, loose, solutions.beta)
            clean[~found.clean] = False
            return calibration.Refit(decisions(rest, found), True)

        return calibration.held_out_values(fold, refit, True, settings)
