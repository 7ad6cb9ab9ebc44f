"""A chain: the fits of one kernel on one fold, each started from the one before."""

import copy
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from numbers import Real
from typing import cast

from sklearn.base import BaseEstimator, clone

from softhull import _threads
from softhull._arrays import Rows
from softhull.engine.models.model import Model, within_memory
from softhull.engine.training.held_out import Split
from softhull.engine.training.trainer import Trainer
from softhull.estimators.base import BaseSVM
from softhull.estimators.common import Estimator, Task
from softhull.estimators.running import Supervision, computing, keeping_whole, supervised
from softhull.model_selection.answers import Answers, can_stand_in
from softhull.model_selection.folds import Fold, fits_as_ours
from softhull.model_selection.rules import Outcome, Rules, Score
from softhull.model_selection.wrappers import with_final

PATH = {"epsilon": -1, "nu": -1, "budget": -1, "C": 1}  # and the direction in which fits get harder

_user_code = threading.Lock()


def path_order(model: BaseEstimator) -> list[float]:
    values = (getattr(model, name, 0) for name in PATH)
    return [
        sign * float(v) if isinstance(v, Real) else 0
        for v, sign in zip(values, PATH.values(), strict=True)
    ]


def run_chain(
    models: Sequence[BaseEstimator], fold: Fold, earlier: Sequence[Model | None], rules: Rules
) -> list[Outcome]:
    """The models differ only in the PATH parameters, and are in the order of that path."""
    if time.monotonic() > rules.deadline:
        return [Outcome({})] * len(models)
    ours = fits_as_ours(models[0]) and fold.params.keys() <= {"sample_weight"}
    if len(models) == 1 or (ours and models[0].max_time is None):  # which is for each fit by itself
        try:
            with keeping_whole(fold.own_groups):
                if ours:
                    return _run_together(models, fold, earlier, rules)
                return [_run_own_fit(models[0], fold, rules)]
        except Exception as error:
            failed = rules.failure(error)
            if len(models) == 1:
                return [failed]
    half = len(models) // 2
    return [
        *run_chain(models[:half], fold, earlier[:half], rules),
        *run_chain(models[half:], fold, earlier[half:], rules),
    ]


def _run_together(
    models: Sequence[BaseEstimator], fold: Fold, earlier: Sequence[Model | None], rules: Rules
) -> list[Outcome]:
    started = time.perf_counter()
    template = copy.copy(models[0])
    template.n_jobs = _threads.count()
    template.verbose = False
    outcomes = [Outcome({})] * len(models)
    with _task(template, fold) as task, within_memory(task.settings.cache_bytes):
        trainer = Trainer(task.space, rules.limited(task.settings, len(task.data.rows)))
        formulations = [model._formulation() for model in models]
        held = _checked_rows(template, fold, rules)
        split = Split(replace(task.data, numbers=fold.numbers), held["test"] if held else ())
        setup = time.perf_counter() - started
        for found in trainer.held_out(formulations, [split], earlier, skip_late=True):
            fit = found.fit
            model = models[found.candidate]
            if rules.cut_off(fit):
                continue
            started = time.perf_counter()
            if held:
                scores = {
                    part: rules.judged(Answers(model, found._replace(rows=held[part])), part, rows)
                    for part, rows in fold.scored.items()
                }
            else:
                own = {name: vars(model)[name] for name in PATH.keys() & vars(model)}
                scores = _scores(template._showing(fit.model, **own), fold, rules)
            outcomes[found.candidate] = Outcome(
                scores,
                fit_time=setup / len(models) + fit.seconds,
                score_time=time.perf_counter() - started,
                work=fit.work,
                warning=next(iter(fit.warnings), ""),
                earlier=fit.model.as_warm_start(fold.numbers) if rules.keep else None,
                support=len(getattr(fit.model.expansion, "support", ())) / len(task.data.rows),
            )
    return outcomes


@contextmanager
def _task(template: Estimator, fold: Fold) -> Iterator[Task]:
    if fold.stored is None:
        with template._training(fold.X, fold.y, fold.weight) as task:
            yield task
        return
    with computing(template.n_jobs):
        data = cast(BaseSVM, template)._data(fold.X, fold.y, fold.weight)
        yield Task(fold.stored, data, template._settings())


def _checked_rows(template: Estimator, fold: Fold, rules: Rules) -> dict[str, Rows] | None:
    """Those of each scored part, or None if the scorer must be given a real estimator."""
    if fold.stored:
        return {part: rows.X for part, rows in fold.scored.items()}
    if rules.custom or fold.wrappers is not None or not can_stand_in(template):
        return None
    try:
        return {part: template._rows_to_predict(rows.X) for part, rows in fold.scored.items()}
    except (TypeError, ValueError):
        return None  # The estimator's own methods will report it, as a failed score.


def _run_own_fit(model: BaseEstimator, fold: Fold, rules: Rules) -> Outcome:
    started = time.perf_counter()
    model = clone(model)
    watched = Supervision(rules.limited, _threads.count(), [], [])
    with supervised(watched):
        model.fit(fold.X, *([] if fold.y is None else [fold.y]), **fold.params)
    if any(map(rules.cut_off, watched.fits)):
        return Outcome({})
    fitted = time.perf_counter()
    return Outcome(
        _scores(model, fold, rules),
        fitted - started,
        time.perf_counter() - fitted,
        max((fit.work for fit in watched.fits), default=0.0),
        warning=next(iter(watched.warnings), ""),
        support=len(getattr(model, "support_", ())) / len(fold.numbers),
    )


def _scores(model: BaseEstimator, fold: Fold, rules: Rules) -> dict[str, Score]:
    model = with_final(fold.wrappers, model)
    with _user_code if rules.custom else nullcontext():
        return {part: rules.judged(model, part, rows) for part, rows in fold.scored.items()}
