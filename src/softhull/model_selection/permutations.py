"""permutation_test_score, in place of scikit-learn's."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import model_selection as theirs
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from softhull._arrays import Floats, Indices
from softhull._sklearn import Arguments, take
from softhull.model_selection.splits import Split
from softhull.model_selection.study import Study, is_ours
from softhull.model_selection.validation import one_scorer

_BLIND_TO_TARGETS = (
    theirs.KFold,
    theirs.GroupKFold,
    theirs.RepeatedKFold,
    theirs.ShuffleSplit,
    theirs.GroupShuffleSplit,
    theirs.LeaveOneOut,
    theirs.LeavePOut,
    theirs.LeaveOneGroupOut,
    theirs.LeavePGroupsOut,
    theirs.PredefinedSplit,
    theirs.TimeSeriesSplit,
)


def permutation_test_score(
    estimator: BaseEstimator,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = None,
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = 0,
    verbose: bool | int = 0,
    scoring: Any = None,
    params: Arguments | None = None,
) -> tuple[float, Floats, float]:
    """Test a cross-validated score against those of shuffled targets, as scikit-learn does.

    Parameters
    ----------
    estimator, X, y, cv, n_jobs, verbose, scoring, params
        As for `cross_val_score`.
    groups : array-like of shape (n_samples,), default=None
        They go to the splitter, and targets are shuffled only within each group.
    n_permutations : int, default=100
    random_state : int, RandomState or None, default=0
        The same one gives the same shuffles as in scikit-learn.

    Returns
    -------
    score : float
        The mean score over the folds, with the true targets.
    permutation_scores : array of shape (n_permutations,)
    pvalue : float
        The share of all these scores, with the true one, that are at least the true one.
    """
    if not is_ours(estimator):
        running = {"n_jobs": n_jobs, "verbose": verbose, "random_state": random_state}
        rest = {"groups": groups, "cv": cv, "scoring": scoring, "params": params}
        found: tuple[float, Floats, float] = theirs.permutation_test_score(
            estimator, X, y, n_permutations=n_permutations, **running, **rest
        )
        return found
    if not (isinstance(n_permutations, Integral) and n_permutations > 0):
        raise ValueError(f"n_permutations must be a positive integer, not {n_permutations!r}.")
    if y is None:
        raise ValueError("permutation_test_score shuffles the targets, but y is None.")
    study = Study(
        estimator, X, y, groups, cv, params, one_scorer(estimator, scoring), n_jobs, verbose
    )
    true_splits = study.splits(study.y)
    listed = not (cv is None or isinstance(cv, Integral) or hasattr(cv, "split"))
    fixed = listed or _repeats_its_splits(study.splitter)
    counts = [len(true_splits)]

    def all_splits() -> Iterator[Split]:
        yield from true_splits
        for order in _shuffles(study, n_permutations, check_random_state(random_state)):
            splits = true_splits if fixed else study.splits(take(study.y, order))
            counts.append(len(splits))
            yield from (split._replace(order=order) for split in splits)

    scores = study.scores(all_splits(), len(true_splits) * (n_permutations + 1), "raise")
    study.report()
    # Each mean is summed as scikit-learn sums it, since ties with the true score count.
    score, *others = (np.mean(own) for own in np.split(scores, np.cumsum(counts)[:-1]))
    shuffled = np.array(others)
    if np.isnan(score):
        raise ValueError(
            "The score is undefined on some fold, as R² is for one row and AUC for one class, so "
            "there is no p-value. Use larger folds, or a mean error as the scoring."
        )
    # A shuffle with no score must not count as a worse one.
    return score, shuffled, (np.sum(~(shuffled < score)) + 1.0) / (n_permutations + 1)


def _repeats_its_splits(splitter: theirs.BaseCrossValidator) -> bool:
    """Whether it gives the same splits at each call, whatever the targets are."""
    draws = getattr(splitter, "shuffle", hasattr(splitter, "random_state"))
    seeded = isinstance(getattr(splitter, "random_state", None), Integral)
    return type(splitter) in _BLIND_TO_TARGETS and (seeded or not draws)


def _shuffles(study: Study, count: int, random: np.random.RandomState) -> Iterator[Indices]:
    groups = np.zeros(study.size) if study.groups is None else np.ravel(study.groups)
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    for _ in range(count):
        order = np.arange(study.size)
        for rows in members:
            order[rows] = random.permutation(rows)
        yield order
