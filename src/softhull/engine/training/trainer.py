"""The Trainer, through which every fit, held-out value and audit goes.

It alone decides what is solved when, on which thread, and what happens when the time is up.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import repeat

import numpy as np

from softhull import _threads
from softhull._arrays import Indices, Mask, Result, stored_per_row, stored_values
from softhull.engine import certificate
from softhull.engine.certificate import EXACT, REASONS, Certificate, Reason
from softhull.engine.models.model import Model
from softhull.engine.settings import Settings
from softhull.engine.training import calibration, folds
from softhull.engine.training.assembly import assembled, certified
from softhull.engine.training.calibration import Refit
from softhull.engine.training.data import TrainingData
from softhull.engine.training.formulations.base import Formulation
from softhull.engine.training.functions import DecisionFunction, DecisionFunctions, Fit
from softhull.engine.training.held_out import HeldOut, Split
from softhull.engine.training.space import Candidate, Reusable, Solver, Space

MANY = 5  # problems, beyond which none is begun once the time is up
_PROBLEMS_PER_THREAD = 3  # With fewer, the threads would finish at uneven times.
# The problems that the time leaves unbegun are fitted roughly to a sample. It has at most so many
# rows, and so many in all those problems together. Solving it takes a few tenths of a second.
_SAMPLE_ROWS = 1500
_SAMPLE_VARIABLES = 3e5
_SAMPLE_VALUES = 2e6
_SAMPLE_TOL = 0.1
_SAMPLE_WORK = 2e8  # nominal nanoseconds
_ENOUGH_HELD_OUT = 2000  # rows, after which a calibration by whole fits takes no further fold


class _TooLate(Exception):
    """Ends the work on a fit's problems."""


class Trainer:
    def __init__(self, space: Space, settings: Settings) -> None:
        self.space = space
        self.settings = settings
        self._halfway = calibration.leaving_time(settings).deadline

    def fit(
        self,
        formulations: Sequence[Formulation],
        data: TrainingData,
        starts: Sequence[Model | None] = (),
        skip_late: bool = False,
    ) -> Iterator[Fit]:
        """Fit formulations of one kind. Each model is put together when it is asked for.

        Each starts from its own model in `starts`, or else from the formulation before it. With
        `skip_late`, the later ones that the deadline leaves unfinished are left off.
        """
        for formulation in formulations:
            formulation.check(data)
        solver = self.space.solver(formulations[0], data, self._before_calibration(data))
        candidates = [
            Candidate(formulation, start, DecisionFunctions(solver.count, data.calibrator()))
            for formulation, start in zip(formulations, starts or repeat(None), strict=False)
        ]
        for candidate, fit in zip(
            candidates, self.complete(solver, candidates, skip_late), strict=False
        ):
            yield solver.reconsidered(fit, candidate, self.settings)

    def complete(
        self, solver: Solver[Reusable], candidates: Sequence[Candidate], skip_late: bool = False
    ) -> Iterator[Fit]:
        """Solve for the candidates, fill in what the time left undone, and assemble each."""
        data = solver.data
        settings = self._before_calibration(data).between(solver.preparation, 1)
        self.solve(solver, candidates, settings, skip_late)
        for k, candidate in enumerate(candidates):
            if not candidate.found.done.all():
                if k and skip_late:
                    return
                self._stand_in(solver, candidate)
            if self._calibrates_apart(data):
                self._calibrate_by_whole_fits(candidate, data)
            yield assembled(solver, candidate.formulation, candidate.found, self.settings)

    def _calibrates_apart(self, data: TrainingData) -> bool:
        return data.fold is not None and not self.space.refits_in_place

    def _before_calibration(self, data: TrainingData) -> Settings:
        if not self._calibrates_apart(data):
            return self.settings
        return replace(self.settings.between(0, 0.5), deadline=self._halfway)

    def held_out(
        self,
        formulations: Sequence[Formulation],
        splits: Iterable[Split],
        starts: Sequence[Model | None] = (),
        skip_late: bool = False,
    ) -> Iterator[HeldOut]:
        """Each candidate on each split in turn. All share the prepared rows and kernel values."""
        for split in splits:
            for k, fit in enumerate(self.fit(formulations, split.training, starts, skip_late)):
                yield HeldOut(k, fit, split.held, self.space.device)

    def audit(self, formulation: Formulation, model: Model, data: TrainingData) -> Certificate:
        """The certificate of a fitted model, against the problem that the formulation states."""
        formulation.check(data)
        if data.functions != len(model.intercept):
            raise ValueError(
                f"y calls for {data.functions} decision functions, not {len(model.intercept)}."
            )
        solver = self.space.solver(formulation, data, self.settings)

        def judge(number: int, settings: Settings) -> Certificate:
            side = data.subproblems.constant_side(number)
            if side:
                return _audit_constant(model, number, side)
            return solver.audit(number, formulation, model, settings)

        parts = self.each_problem(judge, solver, np.arange(solver.count), self.settings)
        return certified(solver, certificate.table_of(certificate.combined(parts)))

    def solve(
        self,
        solver: Solver[Reusable],
        candidates: Sequence[Candidate],
        settings: Settings,
        skip_late: bool = False,
    ) -> None:
        """Record the candidates' functions, except those that the deadline leaves unbegun.

        A subproblem is solved for all candidates in turn, while its kernel values are at hand.
        """
        batches = solver.batches(candidates, settings)
        batched = sum(batch.size for batch in batches) / solver.count

        def run_batch(index: int, own: Settings) -> None:
            if not own.out_of_time():
                batches[index].run(own)

        def run_alone(number: int, own: Settings) -> None:
            if solver.count > MANY and own.out_of_time():
                raise _TooLate
            previous = None
            for k, candidate in enumerate(candidates):
                if k and skip_late and own.out_of_time():
                    return
                if not candidate.found.done[number]:
                    share = own.between(k / len(candidates), (k + 1) / len(candidates))
                    previous = self._solve_one(solver, number, candidate, share, previous)

        _each(run_batch, range(len(batches)), settings.between(0, batched), side_by_side=True)
        done = reduce(np.logical_and, (each.found.done for each in candidates))
        left = (~done).nonzero()[0]
        if not len(left):
            return
        with suppress(_TooLate):
            if not settings.out_of_time():
                solver.expect(left, settings)
            self.each_problem(run_alone, solver, left, settings.between(batched, 1))

    def solve_all(self, solver: Solver[Reusable], candidate: Candidate, settings: Settings) -> None:
        """Record every function, if only a rough one."""
        self.solve(solver, [candidate], settings)
        if not candidate.found.done.all():
            self._stand_in(solver, candidate)

    @staticmethod
    def each_problem(
        job: Callable[[int, Settings], Result],
        solver: Solver[Reusable],
        numbers: Indices,
        settings: Settings,
    ) -> list[Result]:
        """Run the job on each of these problems: side by side, or in turn with all threads each."""
        enough = len(numbers) >= _PROBLEMS_PER_THREAD * _threads.count()
        side_by_side = (enough or not solver.spreads_one_problem) and solver.gains_from_threads(
            numbers
        )
        return _each(job, numbers.tolist(), settings, side_by_side)

    def _solve_one(
        self,
        solver: Solver[Reusable],
        number: int,
        candidate: Candidate,
        settings: Settings,
        previous: Reusable | None,
    ) -> Reusable | None:
        found = candidate.found
        calibrator = found.calibrator if self.space.refits_in_place else None
        side = solver.subproblems.constant_side(number)
        if side:
            constant = DecisionFunction(
                formulation=candidate.formulation, certificate=EXACT, intercept=side
            )
            if found.calibrator:
                found.calibrator.record_constant(number, side)
            found.put(number, constant)
            return None
        started = time.perf_counter()
        own = calibration.leaving_time(settings) if calibrator else settings
        outcome = solver.solve(number, candidate, own, previous)
        if calibrator:
            assert solver.data.fold is not None
            part = solver.subproblem_of(outcome.state)
            fold = solver.data.fold[part.rows]
            loose = calibration.loosened(settings, len(fold), solver.calibration_tol)
            warm = calibration.is_finished(outcome.function.certificate)
            refit = partial(solver.refit, outcome.state, loose)
            values = calibration.held_out_values(fold, refit, warm, settings)
            calibrator.record_one(number, part, values + outcome.function.shift)
        found.put(number, outcome.function, time.perf_counter() - started)
        return outcome.state

    def _stand_in(self, solver: Solver[Reusable], candidate: Candidate) -> None:
        """Give the problems that the time left unbegun a rough function from a few rows.

        Even one round on each of very many problems could take far longer than `max_time`.
        """
        data = solver.data
        found = candidate.found
        missing = np.flatnonzero(~found.done)
        size = len(data.rows) * _SAMPLE_VARIABLES / data.subproblems.sizes[missing].sum()
        width = stored_per_row(data.X)
        some, chance = data.sample(min(size, _SAMPLE_ROWS, _SAMPLE_VALUES / width + 1), least=1)
        sample = data.subset(some)
        sample = replace(sample, sample_weight=sample.sample_weight / chance)
        rough = Candidate(
            candidate.formulation.for_sample(sample), None, DecisionFunctions(len(found))
        )
        rough.found.done[:] = found.done
        settings = Settings(
            tol=max(self.settings.tol, _SAMPLE_TOL),
            max_work=_SAMPLE_WORK / len(missing),
            polish=False,
            cache_bytes=self.settings.cache_bytes,
        )
        self.solve(solver.on_sample(sample), [rough], settings)
        table = rough.found.certificates
        table["reason"] = REASONS.index(Reason.MAX_TIME)
        if len(some) < len(data.rows):  # Its figures say nothing about the other rows.
            table[:] = math.inf, -math.inf, math.inf, math.inf, REASONS.index(Reason.MAX_TIME)
        found.fill_from(rough.found, some)
        if found.calibrator and self.space.refits_in_place:
            parts = sample.subproblems.batch(missing, by_side=False)
            found.calibrator.record_unknown(parts._replace(rows=some[parts.rows]))

    def _calibrate_by_whole_fits(self, candidate: Candidate, data: TrainingData) -> None:
        """For a space that itself depends on the rows, so that each fold needs its own."""
        calibrator = candidate.found.calibrator
        assert calibrator and data.fold is not None
        fold = folds.first_few(data.fold, _ENOUGH_HELD_OUT)
        loose = calibration.loosened(self.settings, len(data.rows), Solver.calibration_tol)
        answers: list[HeldOut] = []

        def refit(held: Mask, warm: bool) -> Refit:
            """In place of its values, each row gets the position of the answers that have them."""
            split = Split(data.subset(np.flatnonzero(~held)), data.X)
            answers.extend(Trainer(self.space, loose).held_out([candidate.formulation], [split]))
            parts = answers[-1].fit.model.certificate.parts
            return Refit(
                np.full(len(held), len(answers) - 1.0), all(map(calibration.is_finished, parts))
            )

        answered_by = calibration.held_out_values(fold, refit, False, self.settings)
        for number in range(len(data.subproblems)):
            if data.subproblems.constant_side(number):
                continue
            part = data.subproblems.in_order(number)
            values = np.full(len(part.rows), np.nan)
            for k, answer in enumerate(answers):
                held = answered_by[part.rows] == k
                if held.any():
                    values[held] = answer.function_values(number, data.rows[part.rows[held]])
            calibrator.record_one(number, part, values)


def _audit_constant(model: Model, number: int, side: float) -> Certificate:
    """For a label that all rows have, or none. The optimum is a constant beyond the margin."""
    expansion = model.expansion
    normals = expansion.normals
    terms = expansion.coef_matrix()[:, [number]] if normals is None else normals[[number]]
    if not stored_values(terms).any() and side * model.intercept[number] >= 1:
        return EXACT
    return Certificate(False, math.inf, 0.0, math.inf, math.inf, str(Reason.VIOLATED))


def _each(
    job: Callable[[int, Settings], Result],
    items: Sequence[int],
    settings: Settings,
    side_by_side: bool,
) -> list[Result]:
    """Run the job on each item, and report their joint progress."""
    report = settings.progress
    total = 0.0

    def run(item: int) -> Result:
        if report is None:
            return job(item, settings)
        reached = 0.0

        def advance(share: float) -> None:
            nonlocal total, reached
            total += max(share - reached, 0)
            reached = max(share, reached)
            report(total / len(items))

        result = job(item, replace(settings, progress=advance))
        advance(1.0)
        return result

    return _threads.side_by_side(run, items) if side_by_side else [run(item) for item in items]
