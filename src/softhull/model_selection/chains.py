"""A chain: the fits of one kernel on one fold, each started from the one before."""

import copy
import math
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from numbers import Number, Real
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from sklearn.base import BaseEstimator, clone

from softhull import _threads
from softhull._arrays import Rows
from softhull.engine import certificate
from softhull.engine.certificate import Reason
from softhull.engine.models.model import Model, within_memory
from softhull.engine.settings import Settings
from softhull.engine.training.functions import Fit
from softhull.engine.training.held_out import Split
from softhull.engine.training.trainer import Trainer
from softhull.estimators.base import BaseSVM
from softhull.estimators.common import Estimator, Task
from softhull.estimators.running import Supervision, computing, keeping_whole, supervision
from softhull.model_selection.answers import Answers, can_stand_in
from softhull.model_selection.folds import Fold, Scored, fits_as_ours
from softhull.model_selection.wrappers import with_final

PATH = {"epsilon": -1, "nu": -1, "budget": -1, "C": 1}  # and the direction in which fits get harder

EXACT_UP_TO = 1000  # rows; with so few, one prediction shows in a score, and polishing is cheap

# A number, or one for each metric by name. That of a failure is the user's `error_score`.
Score: TypeAlias = Any

_user_code = threading.Lock()


@dataclass(frozen=True)
class Rules:
    scorer: Callable[..., object]
    custom: bool  # whether the scorer may look at more than the predictions
    error_score: float | str
    metrics: tuple[str, ...] = ()  # of a scorer that gives several
    deadline: float = math.inf
    tol: float = 0.0  # the least to use
    max_work: float = math.inf
    keep: bool = False  # the models, for later chains to start from

    def limited(self, settings: Settings, rows: int) -> Settings:
        return replace(
            settings,
            tol=max(settings.tol, self.tol),
            polish=rows <= EXACT_UP_TO and not self.tol,
            deadline=min(settings.deadline, self.deadline),
            max_work=self.max_work,
        )

    def cut_off(self, fit: Fit) -> bool:
        reasons = certificate.reasons(certificate.table_of(fit.model.certificate))
        late = Reason.MAX_TIME in reasons and time.monotonic() > self.deadline
        return late or (Reason.STALLED in reasons and fit.work > self.max_work)


class Outcome(NamedTuple):
    scores: dict[str, Score]  # by part of the fold; empty if the fit failed or was cut off
    fit_time: float = 0.0
    score_time: float = 0.0
    work: float = 0.0  # of the hardest pair of classes
    error: str = ""
    warning: str = ""
    earlier: Model | None = None
    support: float = 0.0  # the share of the rows that are support vectors


def path_order(model: BaseEstimator) -> list[float]:
    values = (getattr(model, name, 0) for name in PATH)
    return [
        sign * float(v) if isinstance(v, Real) else 0
        for v, sign in zip(values, PATH.values(), strict=True)
    ]


def failure(error: Exception, rules: Rules) -> Outcome:
    if rules.error_score == "raise":
        raise error
    return Outcome({}, error=f"{type(error).__name__}: {error}")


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
            failed = failure(error, rules)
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
                    part: _score_of(Answers(model, found._replace(rows=held[part])), rows, rules)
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
    watched = Supervision(rules.limited, _threads.count(), [])
    token = supervision.set(watched)
    try:
        model.fit(fold.X, *([] if fold.y is None else [fold.y]), **fold.params)
    finally:
        supervision.reset(token)
    if any(map(rules.cut_off, watched.fits)):
        return Outcome({})
    fitted = time.perf_counter()
    return Outcome(
        _scores(model, fold, rules),
        fitted - started,
        time.perf_counter() - fitted,
        max((fit.work for fit in watched.fits), default=0.0),
        warning=next((message for fit in watched.fits for message in fit.warnings), ""),
        support=len(getattr(model, "support_", ())) / len(fold.numbers),
    )


def _scores(model: BaseEstimator, fold: Fold, rules: Rules) -> dict[str, Score]:
    model = with_final(fold.wrappers, model)
    with _user_code if rules.custom else nullcontext():
        return {part: _score_of(model, rows, rules) for part, rows in fold.scored.items()}


def _score_of(model: BaseEstimator, rows: Scored, rules: Rules) -> Score:
    X, y, params = rows
    try:
        found = rules.scorer(model, X, *([] if y is None else [y]), **params)
    except Exception:
        if rules.error_score == "raise":
            raise
        return _failed_score(traceback.format_exc(), rules)
    if not isinstance(found, dict):
        return _number(found)
    # scikit-learn's scorer of several metrics gives the traceback of one that failed.
    return {
        name: _failed_score(score, rules)
        if rules.metrics and isinstance(score, str)
        else _number(score)
        for name, score in found.items()
    }


def _failed_score(details: str, rules: Rules) -> Score:
    warnings.warn(f"Scoring failed, and gives {rules.error_score}.\n{details}", stacklevel=2)
    return rules.error_score


def _number(score: Score) -> Score:
    score = score.item() if hasattr(score, "item") and np.size(score) == 1 else score
    if not isinstance(score, Number):
        raise ValueError(f"scoring must return a number, not {score!r:.60}.")
    return score
