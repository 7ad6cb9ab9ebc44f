"""A chain: the fits of one kernel on one fold, each started from the one before."""

import copy
import math
import threading
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sklearn.model_selection._validation import _score

from softhull import _threads
from softhull.estimators.warm import Earlier, train
from softhull.search.folds import Fold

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
    keep: bool = False  # the coefficients, for later chains to start from


class Outcome(NamedTuple):
    scores: dict[str, Any]  # by part of the fold; empty if the fit failed or was cut off
    fit_time: float = 0.0
    score_time: float = 0.0
    work: float = 0.0  # of the hardest pair of classes
    error: str = ""
    doubt: str = ""
    earlier: Earlier | None = None


def path_order(model: Any) -> list[float]:
    return [sign * (getattr(model, name, None) or 0) for name, sign in PATH.items()]


def failure(error: Exception, rules: Rules) -> Outcome:
    if rules.error_score == "raise":
        raise error
    return Outcome({}, error=f"{type(error).__name__}: {error}")


def run_chain(
    models: Sequence[Any], fold: Fold, earlier: Sequence[Earlier | None], rules: Rules
) -> list[Outcome]:
    """The models differ only in the PATH parameters, and are in the order of that path."""
    if time.monotonic() > rules.deadline:
        return [Outcome({})] * len(models)
    if len(models) == 1 or models[0].max_time is None:  # which is for each fit by itself
        try:
            return _run_together(models, fold, earlier, rules)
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
    models: Sequence[Any], fold: Fold, earlier: Sequence[Earlier | None], rules: Rules
) -> list[Outcome]:
    started, template = time.perf_counter(), copy.copy(models[0])
    template.n_jobs, template.verbose = _threads.count(), False
    outcomes = [Outcome({})] * len(models)
    with template._prepared(fold.X, fold.y, fold.weight) as (X, sample, space, settings):
        siblings = [
            template._sibling(
                sample, {name: vars(model)[name] for name in PATH.keys() & vars(model)}
            )
            for model in models
        ]
        settings = replace(
            settings,
            tol=max(settings.tol, rules.tol),
            polish=len(sample.rows) <= _EXACT_UP_TO and not rules.tol,
            deadline=min(settings.deadline, rules.deadline),
            max_work=rules.max_work,
        )
        overhead = (time.perf_counter() - started) / len(models)
        fits = train(siblings, space, sample, settings, earlier, fold.numbers[sample.rows])
        for k, (machines, seconds) in enumerate(fits):
            reasons = {machine.certificate.reason for machine in machines}
            work = max(machine.work for machine in machines)
            if ("max_time" in reasons and time.monotonic() > rules.deadline) or (
                "stalled" in reasons and work > rules.max_work
            ):
                continue
            model, started = copy.copy(siblings[k]), time.perf_counter()
            model._publish(X, sample, space, machines)
            published = time.perf_counter()
            scores = _scores(model, fold, rules)
            outcomes[k] = Outcome(
                scores,
                overhead + seconds + published - started,
                time.perf_counter() - published,
                work,
                doubt=next(iter(model._doubts(sample, space, machines, settings.polish)), ""),
                earlier=Earlier(model, fold.numbers) if rules.keep else None,
            )
    return outcomes


def _scores(model: Any, fold: Fold, rules: Rules) -> dict[str, Any]:
    if fold.pipeline is not None:
        *front, (name, _) = fold.pipeline.steps
        svm, model = model, copy.copy(fold.pipeline)
        model.steps = [*front, (name, svm)]
    with _user_code if rules.custom else nullcontext():
        return {
            part: _score(model, X, y, rules.scorer, params, rules.error_score)
            for part, (X, y, params) in fold.scored.items()
        }
