"""One score of all folds' held-out answers together, where a fold is too small for its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, is_classifier

from softhull._arrays import Floats, Indices
from softhull._sklearn import metric_of, take
from softhull.estimators import inputs
from softhull.model_selection.folds import Data, Scored
from softhull.model_selection.metrics import each_scorer, spelled_out
from softhull.model_selection.recording import Playback, Recorded, joined
from softhull.model_selection.rules import Rules, Score

_BUNDLES = 5  # of folds, whose jackknife tells the noise of a pooled score
# A mean over rows is as good on one row as on many.
_MEANS_OVER_ROWS = (
    metrics.accuracy_score,
    metrics.zero_one_loss,
    metrics.mean_squared_error,
    metrics.mean_absolute_error,
    metrics.mean_absolute_percentage_error,
    metrics.mean_squared_log_error,
    metrics.mean_pinball_loss,
)


def where_needed(rules: Rules, estimator: BaseEstimator, data: Data, races: bool) -> Rules:
    """The rules, changed to record the answers if they are to be pooled.

    A search that `races` its candidates on a few folds would learn little from a row or two.
    """
    if rules.scorer is None or data.y is None or not _has_tiny_folds(estimator, data):
        return rules
    scorer = spelled_out(rules.scorer, estimator)
    found = [metric_of(one) for one in each_scorer(scorer)]
    known = [metric for metric in found if metric]
    if len(known) < len(found):
        return rules
    if not races and all(metric.function in _MEANS_OVER_ROWS for metric in known):
        return rules
    available = ([name for name in m.methods if hasattr(estimator, name)] for m in known)
    methods = {(own or metric.methods)[0] for own, metric in zip(available, known, strict=True)}
    return replace(rules, scorer=scorer, recorded=tuple(sorted(methods)))


def _has_tiny_folds(estimator: BaseEstimator, data: Data) -> bool:
    """Whether some fold has just one row, or every fold has just one class."""
    if len(data.splits) == 1:
        return False
    if any(len(split.test) == 1 for split in data.splits):
        return True
    if not is_classifier(estimator) or inputs.has_columns(data.y):
        return False
    y = np.ravel(data.y)
    return all(len(set(y[split.test].tolist())) < 2 for split in data.splits)


class Pool:
    """One candidate's answers on all folds."""

    def __init__(
        self, estimator: BaseEstimator, folds: Sequence[Recorded], data: Data, rules: Rules
    ) -> None:
        self._estimator = estimator
        self._folds = folds
        self._data = data
        self._rules = rules
        tests = [split.test for split in data.splits]
        self._rows = np.concatenate(tests)
        self._bundle = (np.arange(len(tests)) % _BUNDLES).repeat([len(test) for test in tests])

    def score(self) -> Score:
        return self._score_of(np.arange(len(self._rows)))

    def without_each_bundle(self) -> list[Score]:
        bundles = np.unique(self._bundle)
        return [self._score_of(np.flatnonzero(self._bundle != bundle)) for bundle in bundles]

    def _score_of(self, places: Indices) -> Score:
        data = self._data
        rows = self._rows[places]
        try:
            playback = Playback(self._estimator, joined(self._folds))
        except ValueError:
            return self._rules.failed_score()
        scored = Scored(places, take(data.y, rows), data.arguments(data.score_params, rows))
        return self._rules.score(playback, scored)


def pseudo_values(whole: float, without_each: Floats) -> Floats:
    """Tukey's: they scatter about the pooled score as the scores of independent folds would."""
    return np.asarray(whole + (len(without_each) - 1) * (without_each.mean() - without_each))
