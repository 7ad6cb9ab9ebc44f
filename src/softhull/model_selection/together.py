"""The folds of plain candidates, solved together, since one small fit is mostly Python's own time.

The candidates share a kernel, and are in the order of their path. Whatever is not settled here,
such as a fit with any trouble, is left to be fitted by itself.
"""

import math
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
from sklearn.base import is_classifier

from softhull import _threads
from softhull._arrays import Floats, Indices, Mask, spans
from softhull._sklearn import scorers_in
from softhull.engine.devices.base import CPU
from softhull.engine.kernels.grams import GramStack
from softhull.engine.models.model import Model
from softhull.engine.solvers.dual.active import ONE_BLOCK
from softhull.engine.solvers.dual.stopping import TINY
from softhull.engine.training.held_out import KnownValues
from softhull.engine.training.kernel.batches import Leg, loss_of_one_row
from softhull.engine.training.kernel.refits import Refits, Refitted, idle_rows, refitted, sums_of
from softhull.engine.training.kernel.space import KernelSpace
from softhull.engine.training.trainer import Trainer
from softhull.estimators.common import Estimator
from softhull.model_selection import metrics
from softhull.model_selection.answers import Answers
from softhull.model_selection.folds import Data, Scored
from softhull.model_selection.metrics import HeldRows
from softhull.model_selection.plain import Plain
from softhull.model_selection.rules import EXACT_UP_TO, Outcome, Rules, Score
from softhull.model_selection.splits import Split

Item = TypeVar("Item")
Record = Callable[[int, int, Outcome], None]  # is given a position on the path, and a fold

_MANY_FITS = 20  # on one kernel, which repay its whole matrix in float64 whatever its size
_LARGEST_COLD_FIT = 2**13  # variables of all its problems. Beyond, it makes good batches by itself.
_FEW_LEFT_OUT = 0.02  # of the rows. A fit without so few lies near the fit of all.
# A batch is closed at so many variables or squared sizes of problems, and a stack of matrices at so
# many values. Each then takes a few hundredths of a second, which lets Ctrl-C in.
_VARIABLES = 2**15
_SQUARES = 3e7
_STACKED_VALUES = 2**21
_CLOSE = 8  # times `tol`. A held-out value of an unpolished fit seldom errs by more than one.


class Together:
    def __init__(
        self, plain: Plain, models: Sequence[Estimator], data: Data, rules: Rules, parts: list[str]
    ) -> None:
        self._plain = plain
        self._models = models
        self._data = data
        self._rules = rules
        self._parts = parts
        self._formulations = [model._formulation() for model in models]
        self._settings = rules.limited(plain.svm._settings(), plain.size)
        self._only_labels = _reads_only_labels(plain.svm, rules)
        self.wholes: list[Model | None] = [None] * len(models)  # fits of all rows, to start from
        self.keeps_kernel_values = False
        self.kernel_values: Floats | None = None  # of all rows, if the folds share them

    @property
    def bytes(self) -> float:
        """Of a matrix of all rows, in both precisions."""
        return 12.0 * self._plain.size**2

    def run(self, numbers: Sequence[int], record: Record) -> None:
        splits = self._data.splits
        numbers = [k for k in numbers if len(splits[k].test)]
        if len(numbers) >= _MANY_FITS and all(_is_nearly_all(splits[k]) for k in numbers):
            with suppress(ValueError):  # which each fit will report by itself
                numbers = self._start_from_all_rows(numbers, record)
        groups = self._by_kernel(numbers)
        if groups and self._suits_batches(len(numbers) / len(groups)):
            stacks = [
                groups[some] for some in spans(len(groups), 12 * _STACKED_VALUES / self.bytes)
            ]
            job = partial(self._run_stack, record=record)
            within_cache(
                job, stacks, max(self.bytes, 12 * _STACKED_VALUES), self._settings.cache_bytes
            )

    def _start_from_all_rows(self, numbers: list[int], record: Record) -> list[int]:
        """Fit all rows. Settle the folds that have the same model, and return the others."""
        plain = self._plain
        X, kernel = plain.seen_by(Split(plain.size, np.empty(0, np.int64), None))
        data = plain.svm._data(X, self._data.y, plain.weight)
        space = KernelSpace(kernel, X, data.rows, self._settings.cache_bytes)
        fits = list(Trainer(space, self._settings).fit(self._formulations, data))
        if any(fit.warnings or not fit.model.certificate.converged for fit in fits):
            return numbers
        self.wholes = [fit.model.as_warm_start(plain.data.rows) for fit in fits]
        if not plain.has_one_kernel or plain.balances:
            return numbers
        idle = np.ones(plain.size, bool)
        for fit, formulation in zip(fits, self._formulations, strict=True):
            idle &= idle_rows(fit.model, formulation, data)
        same = {k for k in numbers if idle[self._data.splits[k].test].all()}
        for position, fit in enumerate(fits):
            model = fit.model
            values = model.apply(X, np.transpose, CPU).T
            known = KnownValues(model.readout, values)
            self._record_known(position, sorted(same), known, record)
        return [k for k in numbers if k not in same]

    def _record_known(
        self, position: int, numbers: list[int], known: KnownValues, record: Record
    ) -> None:
        """For folds that share these values on all rows."""

        def values(held: Indices, held_starts: Indices) -> KnownValues:
            return known._replace(table=known.table.take(held, axis=1))

        for some in spans(len(numbers), _VARIABLES / self._plain.size):
            splits = [self._data.splits[k] for k in numbers[some]]
            model = self._models[position]
            held = self._held_rows(model, splits, self._plain.targets(splits), values)
            scores = self._scores(model, splits, held, range(len(splits)))
            for number, score in zip(numbers[some], scores, strict=True):
                record(position, number, Outcome(score))

    def _by_kernel(self, numbers: list[int]) -> list[list[int]]:
        """Splits that were made from one another share their arrays."""
        by_rows = not self._plain.has_one_kernel
        groups: dict[Hashable, list[int]] = {}
        for number in numbers:
            split = self._data.splits[number]
            rows = (id(split.test), id(split.listed)) if by_rows else ()
            groups.setdefault((id(split.columns), rows), []).append(number)
        return list(groups.values())

    def _variables(self) -> Indices:
        """Of each problem of one fit."""
        two_sided = loss_of_one_row(self._formulations[0]).two_sided
        return self._plain.data.subproblems.sizes * (2 if two_sided else 1)

    def _suits_batches(self, fits_on_a_kernel: float) -> bool:
        if self.bytes > self._settings.cache_bytes:
            return False
        if self._variables().sum() > _LARGEST_COLD_FIT and not all(self.wholes):
            return False
        if self._plain.size <= EXACT_UP_TO:
            return True
        many = fits_on_a_kernel >= _MANY_FITS
        return many and (all(self.wholes) or bool(self._variables().max() <= ONE_BLOCK))

    @cached_property
    def _begins_in_float32(self) -> bool:
        """That halves the cost of steps and kernels, but tiny fits are polished beyond its reach.

        Where fits share their kernel and are polished, most would have to go on in float64.
        """
        if self._only_labels or not self._settings.polish:
            return True
        return not self._plain.has_one_kernel and bool(self._variables().min() > TINY)

    def _run_stack(self, groups: list[list[int]], record: Record) -> None:
        """The folds of each group share a kernel."""
        if self._settings.out_of_time():
            return
        started = time.perf_counter()
        try:
            kernels = [self._plain.matrix(self._data.splits[own[0]]) for own in groups]
        except (ValueError, IndexError):  # which each fit will report by itself
            return
        stack = GramStack(kernels, reused=self._plain.has_one_kernel)
        stack.values(np.arange(len(groups)), self._begins_in_float32)  # while all threads are free
        if self.keeps_kernel_values and self._plain.has_one_kernel:
            values = stack.values(np.arange(1), single=False)[0, :, : self._plain.size]
            self.kernel_values = np.ascontiguousarray(values, np.float64)
        numbers = [number for own in groups for number in own]
        matrices = np.arange(len(groups)).repeat([len(own) for own in groups])
        path = [self._leg(position, stack) for position in range(len(self._models))]
        setup = (time.perf_counter() - started) / len(numbers) / len(path)
        variables = self._variables()
        most = min(_VARIABLES / variables.sum(), _SQUARES / (variables**2).sum())
        each = math.ceil(len(numbers) / math.ceil(len(numbers) / max(most, 1)))

        def run(some: slice) -> None:
            if self._settings.out_of_time():
                return
            splits = [self._data.splits[number] for number in numbers[some]]
            for position, k, outcome in self._outcomes(path, splits, stack, matrices[some], setup):
                record(position, numbers[some.start + k], outcome)

        _threads.side_by_side(run, list(spans(len(numbers), each)))

    def _leg(self, position: int, stack: GramStack) -> Leg:
        whole = self.wholes[position]
        sums = None
        if whole and self._plain.has_one_kernel:
            sums = sums_of(whole, self._plain.data, stack, self._begins_in_float32)
        return Leg(self._formulations[position], whole, sums)

    def _outcomes(
        self,
        path: list[Leg],
        splits: list[Split],
        stack: GramStack,
        matrices: Indices,
        setup: float,
    ) -> Iterator[tuple[int, int, Outcome]]:
        """Of one batch. Each comes after its position on the path, and that of its split."""
        started = time.perf_counter()
        y = self._plain.targets(splits)
        weight = self._plain.weights(splits, y)
        usable = weight.any(axis=1)
        weight[~usable] = 1  # so that their problems can be stated
        refits = Refits(self._plain.data, y, weight, stack, matrices)
        # A label needs polishing only if it is close.
        first = replace(self._settings, polish=False) if self._only_labels else self._settings
        for position, found in enumerate(refitted(refits, path, first, self._begins_in_float32)):
            model = self._models[position]
            held = self._held_rows(model, splits, y, found.values)
            unsettled = self._unsettled(found, held)
            if unsettled.any():
                found = found.in_float64(unsettled, self._settings)
                held = self._held_rows(model, splits, y, found.values)
            fitted = time.perf_counter()
            wanted = np.flatnonzero(found.converged & usable).tolist()
            scores = self._scores(model, splits, held, wanted)
            fit_time = setup + (fitted - started) / len(splits)
            score_time = (time.perf_counter() - fitted) / len(splits)
            work = found.work.tolist()
            for k, score in zip(wanted, scores, strict=True):
                yield position, k, Outcome(score, fit_time, score_time, work[k])
            started = time.perf_counter()

    def _unsettled(self, found: Refitted, held: dict[str, HeldRows]) -> Mask:
        """The problems for which float32 was too coarse, or on whose last digits a label hangs."""
        unsettled = found.single & ~found.solved.solutions.converged
        if not (self._only_labels and self._settings.polish):
            return unsettled
        close = _CLOSE * self._settings.tol
        for rows in held.values():
            table = rows.known.table
            doubtful = rows.known.in_doubt(close)
            functions, places = np.nonzero(np.abs(table[:, doubtful]) <= close)
            unsettled[rows.fold[doubtful[places]] * len(table) + functions] = True
        return unsettled

    def _held_rows(
        self,
        model: Estimator,
        splits: list[Split],
        y: Floats | Indices,
        values: Callable[[Indices, Indices], KnownValues],
    ) -> dict[str, HeldRows]:
        """By part. `y` has a row for each split."""
        found = {}
        for part in self._parts:
            each = [split.rows(part) for split in splits]
            held = np.concatenate(each)
            starts = np.cumsum([0, *map(len, each)])
            truth = y[np.arange(len(each)).repeat(np.diff(starts)), held]
            break_ties = getattr(model, "break_ties", False)
            found[part] = HeldRows(values(held, starts), truth, starts, break_ties)
        return found

    def _scores(
        self,
        model: Estimator,
        splits: list[Split],
        held: dict[str, HeldRows],
        wanted: Sequence[int],
    ) -> list[dict[str, Score]]:
        """Those of the `wanted` among some splits, by part."""
        found: list[dict[str, Score]] = [{} for _ in wanted]
        for part, rows in held.items():
            quick = self._quick_scores(model, part, rows)
            for k, scores in zip(wanted, found, strict=True):
                scores[part] = quick[k]
                if quick[k] is None:
                    known = rows.known.of(slice(rows.starts[k], rows.starts[k + 1]))
                    scores[part] = self._judged(Answers(model, known), part, splits[k])
        return found

    def _quick_scores(self, model: Estimator, part: str, rows: HeldRows) -> list[Score]:
        """None for each fold on which the scorer itself must be asked."""
        scorer = self._rules.scorer
        if not scorer or self._data.score_params or (part == "test" and self._rules.recorded):
            return [None] * len(rows.sizes)
        named = scorers_in(scorer)
        table = np.array([metrics.of_folds(s, model, rows) for s in metrics.each_scorer(scorer)])
        scores: list[Score] = table[0].tolist()
        if named:
            scores = [dict(zip(named, own, strict=True)) for own in table.T.tolist()]
        for k in np.flatnonzero(np.isnan(table).any(axis=0)):
            scores[k] = None
        return scores

    def _judged(self, answers: Answers, part: str, split: Split) -> Score:
        data = self._data
        rows = split.rows(part)
        if part == "test" and self._rules.recorded:
            return self._rules.judged(answers, part, Scored(rows, None, {}))
        params = data.arguments(data.score_params, rows)
        return self._rules.score(answers, Scored(rows, data.targets(split, rows), params))


def within_cache(
    job: Callable[[Item], None], items: Sequence[Item], bytes_each: float, cache_bytes: float
) -> None:
    """Run the jobs side by side if that many fit the cache, and otherwise in turn."""
    if _threads.count() * bytes_each <= cache_bytes:
        _threads.side_by_side(job, items)
    else:
        for item in items:
            job(item)


def _reads_only_labels(svm: Estimator, rules: Rules) -> bool:
    """Whether all that counts is the signs of a classifier's values."""
    if not is_classifier(svm) or svm.break_ties or set(rules.recorded) - {"predict"}:
        return False
    return not rules.scorer or metrics.reads_only_predictions(rules.scorer, svm)


def _is_nearly_all(split: Split) -> bool:
    """Whether its training rows are all rows but a few, with their own targets and columns."""
    as_given = split.listed is None and split.order is None and split.columns is None
    return as_given and len(split.test) <= max(1, _FEW_LEFT_OUT * split.size)
