"""cross_validate, cross_val_score and cross_val_predict, in place of scikit-learn's."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from sklearn import model_selection as theirs
from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import get_routing_for_object

from softhull._arrays import Floats, Indices, Labels, Sparse
from softhull._sklearn import Arguments, Results, Scorer
from softhull.model_selection import recording
from softhull.model_selection.rules import Outcome, Score
from softhull.model_selection.splits import Split
from softhull.model_selection.study import Study, is_ours


def cross_validate(
    estimator: BaseEstimator,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: bool | int = 0,
    params: Arguments | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: float | str = np.nan,
) -> Results:
    """Scores and times on each fold, as `sklearn.model_selection.cross_validate` gives them.

    Parameters
    ----------
    estimator : one of softhull's estimators or a SearchCV, alone or at the end of a Pipeline
        Any other is passed on to scikit-learn, with all the arguments.
    X, y, groups, scoring, cv, params, pre_dispatch, error_score
        As in scikit-learn.
    return_train_score, return_estimator, return_indices : bool, default=False
        As in scikit-learn. With `return_estimator`, the folds are fitted one at a time.
    n_jobs : int, default=None
        Threads, as for the estimators. None takes the estimator's own.
    verbose : bool, default=False
        Whether to show a progress bar, on standard error.
    """
    common = {
        "scoring": scoring,
        "params": params,
        "return_train_score": return_train_score,
        "return_estimator": return_estimator,
        "return_indices": return_indices,
        "error_score": error_score,
    }
    if not is_ours(estimator):
        running = {"n_jobs": n_jobs, "verbose": verbose, "pre_dispatch": pre_dispatch}
        return dict(
            theirs.cross_validate(estimator, X, y, groups=groups, cv=cv, **running, **common)
        )
    check_error_score(error_score)
    scorer = check_scoring(estimator, scoring, raise_exc=error_score == "raise")
    study = Study(estimator, X, y, groups, cv, params, scorer, n_jobs, verbose)
    splits = study.splits(study.y)
    if return_estimator:
        with study.around_own_loop(splits) as in_turn:
            splitter = _InTurn(in_turn, study.splitter)
            common["return_indices"] = False
            results = theirs.cross_validate(estimator, study.X, study.y, cv=splitter, **common)
    else:
        rules = study.rules(error_score)
        outcomes = list(study.outcomes(splits, len(splits), rules, return_train_score))
        parts = ["test", "train"][: 1 + return_train_score]
        results = _results(outcomes, parts, rules.metrics, error_score)
    study.report(error_score)
    if return_indices:
        parts = ["train", "test"]
        results["indices"] = {part: tuple(split.rows(part) for split in splits) for part in parts}
    return dict(results)


class _InTurn:
    """A splitter that hands out splits as they are asked for, in the place of the user's."""

    def __init__(self, splits: Iterator[Split], given: theirs.BaseCrossValidator) -> None:
        self._splits = splits
        self._given = given

    def split(self, *data: object, **metadata: object) -> Iterator[tuple[Indices, Indices]]:
        return ((split.train, split.test) for split in self._splits)

    def get_n_splits(self, *data: object, **metadata: object) -> int:
        return int(self._given.get_n_splits(*data, **metadata))

    def get_metadata_routing(self) -> object:
        return get_routing_for_object(self._given)


def check_error_score(error_score: object) -> None:
    if not (isinstance(error_score, Real) or error_score == "raise"):
        raise ValueError(f"error_score must be 'raise' or a number, not {error_score!r}.")


def _results(
    outcomes: list[Outcome], parts: list[str], metrics: tuple[str, ...], error_score: float | str
) -> Results:
    results = {
        "fit_time": np.array([outcome.fit_time for outcome in outcomes]),
        "score_time": np.array([outcome.score_time for outcome in outcomes]),
    }
    # A function may return several scores too.
    found = (outcome.scores.get("test") for outcome in outcomes)
    names = metrics or next(
        (tuple(score) for score in found if isinstance(score, dict)), ("score",)
    )
    for name in names:
        for part in parts:
            scores = [outcome.scores.get(part, error_score) for outcome in outcomes]
            results[f"{part}_{name}"] = np.array([_named(score, name) for score in scores])
    return results


def _named(score: Score, name: str) -> Score:
    return score[name] if isinstance(score, dict) else score


def cross_val_score(
    estimator: BaseEstimator,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: bool | int = 0,
    params: Arguments | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    error_score: float | str = np.nan,
) -> Floats:
    """The score on each fold, as `sklearn.model_selection.cross_val_score` gives it.

    Parameters
    ----------
    estimator, X, y, groups, scoring, cv, n_jobs, verbose, params, pre_dispatch, error_score
        As for `cross_validate`, with just one metric.
    """
    if not is_ours(estimator):
        running = {"n_jobs": n_jobs, "verbose": verbose, "pre_dispatch": pre_dispatch}
        rest = {"scoring": scoring, "params": params, "error_score": error_score}
        return np.asarray(
            theirs.cross_val_score(estimator, X, y, groups=groups, cv=cv, **running, **rest)
        )
    check_error_score(error_score)
    study = Study(
        estimator, X, y, groups, cv, params, one_scorer(estimator, scoring), n_jobs, verbose
    )
    splits = study.splits(study.y)
    scores = study.scores(splits, len(splits), error_score)
    study.report(error_score)
    return scores


def one_scorer(estimator: BaseEstimator, scoring: Any) -> Scorer:
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise ValueError("scoring must be one metric here. For several, use cross_validate.")
    scorer: Scorer = check_scoring(estimator, scoring)
    return scorer


def cross_val_predict(
    estimator: BaseEstimator,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: bool | int = 0,
    params: Arguments | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    method: str = "predict",
) -> Labels | Sparse:
    """Each row's answer from the fold that held it out, as in `sklearn.model_selection`.

    Parameters
    ----------
    estimator, X, y, groups, cv, n_jobs, verbose, params, pre_dispatch
        As for `cross_validate`. Each row must be held out exactly once.
    method : {"predict", "decision_function", "predict_proba", "predict_log_proba"}
        The estimator's method that gives the answers.
    """
    if not is_ours(estimator):
        running = {"n_jobs": n_jobs, "verbose": verbose, "pre_dispatch": pre_dispatch}
        rest = {"groups": groups, "cv": cv, "params": params, "method": method}
        found: Labels = theirs.cross_val_predict(estimator, X, y, **running, **rest)
        return found
    if method not in recording.METHODS:
        raise ValueError(f"method must be one of {recording.METHODS}, not {method!r}.")
    getattr(estimator, method)  # which says why, if it has none
    study = Study(estimator, X, y, groups, cv, params, None, n_jobs, verbose)
    splits = study.splits(study.y)
    held = np.concatenate([split.test for split in splits])
    if not np.array_equal(np.sort(held), np.arange(study.size)):
        raise ValueError("cross_val_predict only works for partitions: each row is held out once.")
    outcomes = study.outcomes(splits, len(splits), study.rules("raise", recorded=(method,)))
    folds = [outcome.scores["test"] for outcome in outcomes]
    study.report()
    return recording.joined(folds).answers[method][np.argsort(held)]
