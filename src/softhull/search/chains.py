"""A chain: the fits of one kernel on one fold, each started from the one before."""

import copy
import math
import threading
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.metrics._scorer import _PassthroughScorer
from sklearn.model_selection._validation import _score

from softhull import _threads
from softhull.models.model import Model
from softhull.models.training import train
from softhull.search.folds import Fold, Scored, fits_as_ours
from softhull.solver import certificate
from softhull.solver.certificate import Reason

PATH = {"epsilon": -1, "nu": -1, "budget": -1, "C": 1}  # and the direction in which fits get harder

_EXACT_UP_TO = 1000  # rows; with so few, one prediction shows in a score, and polishing is cheap
_user_code = threading.Lock()


@dataclass(frozen=True)
class Rules:
    scorer: Any
    custom: bool  # whether the scorer may look at more than the predictions
    error_score: Any
    deadline: float = math.inf
    tol: float = 0.0  # the least to use
    max_work: float = math.inf
    keep: bool = False  # the models, for later chains to start from


class Outcome(NamedTuple):
    scores: dict[str, Any]  # by part of the fold; empty if the fit failed or was cut off
    fit_time: float = 0.0
    score_time: float = 0.0
    work: float = 0.0  # of the hardest pair of classes
    error: str = ""
    warning: str = ""
    earlier: Model | None = None


def path_order(model: Any) -> list[Any]:
    values = (getattr(model, name, 0) for name in PATH)
    return [
        sign * v if isinstance(v, Real) else 0
        for v, sign in zip(values, PATH.values(), strict=True)
    ]


def failure(error: Exception, rules: Rules) -> Outcome:
    if rules.error_score == "raise":
        raise error
    return Outcome({}, error=f"{type(error).__name__}: {error}")


def run_chain(
    models: Sequence[Any], fold: Fold, earlier: Sequence[Model | None], rules: Rules
) -> list[Outcome]:
    """The models differ only in the PATH parameters, and are in the order of that path."""
    if time.monotonic() > rules.deadline:
        return [Outcome({})] * len(models)
    ours = fits_as_ours(models[0]) and fold.params.keys() <= {"sample_weight"}
    if len(models) == 1 or (ours and models[0].max_time is None):  # which is for each fit by itself
        try:
            return (
                _run_together(models, fold, earlier, rules)
                if ours
                else [_run_own_fit(models[0], fold, rules)]
            )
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
    models: Sequence[Any], fold: Fold, earlier: Sequence[Model | None], rules: Rules
) -> list[Outcome]:
    started, template = time.perf_counter(), copy.copy(models[0])
    template.n_jobs, template.verbose = _threads.count(), False
    outcomes = [Outcome({})] * len(models)
    with template._training(fold.X, fold.y, fold.weight) as (kernel, data, settings, device):
        settings = replace(
            settings,
            tol=max(settings.tol, rules.tol),
            polish=len(data.rows) <= _EXACT_UP_TO and not rules.tol,
            deadline=min(settings.deadline, rules.deadline),
            max_work=rules.max_work,
        )
        formulations, setup = (
            [model._formulation() for model in models],
            time.perf_counter() - started,
        )
        fits = train(
            formulations, kernel, data, settings, device, earlier, fold.numbers, skip_late=True
        )
        for k, fit in enumerate(fits):
            reasons = certificate.reasons(certificate.table_of(fit.model.certificate))
            late = Reason.MAX_TIME in reasons and time.monotonic() > rules.deadline
            if late or (Reason.STALLED in reasons and fit.work > rules.max_work):
                continue
            own = {name: vars(models[k])[name] for name in PATH.keys() & vars(models[k])}
            started, scores = (
                time.perf_counter(),
                _scores(template._showing(fit.model, **own), fold, rules),
            )
            outcomes[k] = Outcome(
                scores,
                setup / len(models) + fit.seconds,
                time.perf_counter() - started,
                fit.work,
                warning=next(iter(fit.warnings), ""),
                earlier=fit.model.as_warm_start(fold.numbers) if rules.keep else None,
            )
    return outcomes


def _run_own_fit(model: Any, fold: Fold, rules: Rules) -> Outcome:
    started, model = time.perf_counter(), clone(model)
    model.fit(fold.X, *([] if fold.y is None else [fold.y]), **fold.params)
    fitted = time.perf_counter()
    return Outcome(_scores(model, fold, rules), fitted - started, time.perf_counter() - fitted)


def _scores(model: Any, fold: Fold, rules: Rules) -> dict[str, Any]:
    if fold.pipeline is not None:
        *front, (name, _) = fold.pipeline.steps
        svm, model = model, copy.copy(fold.pipeline)
        model.steps = [*front, (name, svm)]
    with _user_code if rules.custom else nullcontext():
        return {part: _score_of(model, rows, rules) for part, rows in fold.scored.items()}


def _score_of(model: Any, rows: Scored, rules: Rules) -> Any:
    X, y, params = rows
    own = isinstance(rules.scorer, _PassthroughScorer) and not params and fits_as_ours(model)
    plain = isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.kind in "biuU" and len(y)
    if own and plain and getattr(type(model), "score", None) is ClassifierMixin.score:
        with suppress(ValueError):  # which the scorer will meet too, and report
            return float(np.mean(model.predict(X) == y))  # Its checks take longer than a small fit.
    return _score(model, X, y, rules.scorer, params, rules.error_score)
