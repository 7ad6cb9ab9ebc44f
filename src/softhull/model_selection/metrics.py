"""What a scorer computes, and the usual scores of many folds at once.

scikit-learn's checks of a metric's arguments take longer than a small fit does.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from softhull._arrays import Floats, Indices
from softhull._sklearn import Metric, Scorer, is_own_score, metric_of, scorers_in
from softhull.engine.training.held_out import KnownValues
from softhull.model_selection.wrappers import final_step


def each_scorer(scorer: Scorer) -> list[Scorer]:
    return list((scorers_in(scorer) or {"score": scorer}).values())


def is_custom(scorer: Scorer) -> bool:
    """Whether it may look at more of a model than its answers."""
    return not all(is_own_score(one) or metric_of(one) for one in each_scorer(scorer))


def spelled_out(scorer: Scorer, estimator: BaseEstimator) -> Scorer:
    """For the estimator's own `score`, the metric that it computes, if that is known."""
    method = getattr(type(final_step(estimator)[0]), "score", None)
    names = {ClassifierMixin.score: "accuracy", RegressorMixin.score: "r2"}
    known = is_own_score(scorer) and method in names
    found: Scorer = metrics.get_scorer(names[method]) if known else scorer
    return found


def reads_only_predictions(scorer: Scorer, estimator: BaseEstimator) -> bool:
    found = (metric_of(spelled_out(one, estimator)) for one in each_scorer(scorer))
    return all(metric and metric.methods == ("predict",) for metric in found)


def needs_probabilities(scorer: Scorer) -> bool:
    """Whether it may ask for them."""
    metric = metric_of(scorer)
    return not (metric and {"predict", "decision_function"}.intersection(metric.methods))


class HeldRows(NamedTuple):
    """The held-out rows of many folds, end to end."""

    known: KnownValues
    y: Floats | Indices  # the true targets, or the positions of the true classes
    starts: Indices  # of each fold's rows, and then their number
    break_ties: bool

    @property
    def sizes(self) -> Indices:
        return np.diff(self.starts)

    @property
    def fold(self) -> Indices:
        return np.arange(len(self.sizes)).repeat(self.sizes)

    def chosen(self) -> Floats:
        return np.asarray(self.known.readout.choose(self.known.table, self.break_ties), np.float64)

    def means(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.fold, values, len(self.sizes)) / self.sizes)


def of_folds(scorer: Scorer, svm: BaseEstimator, rows: HeldRows) -> Floats:
    """Each fold's unweighted score, or NaN where the scorer itself must be asked."""
    metric = metric_of(spelled_out(scorer, svm))
    table = _OF_CLASSES if rows.y.dtype.kind == "i" else _OF_TARGETS
    if not (metric and _is_usual(metric) and metric.function in table):
        return np.full(len(rows.sizes), np.nan)
    scores = metric.sign * table[metric.function](rows)
    return np.where(np.isfinite(scores), scores, np.nan)


def _is_usual(metric: Metric) -> bool:
    method = "decision_function" if metric.function is metrics.roc_auc_score else "predict"
    return not metric.options and metric.methods[0] == method


def _accuracy(rows: HeldRows) -> Floats:
    return rows.means(rows.chosen() == rows.y)


def _balanced_accuracy(rows: HeldRows) -> Floats:
    """The mean recall. A fold that lacks a class is left to the scorer, which may warn."""
    chosen = rows.chosen()
    classes = max(int(chosen.max(initial=1)), int(rows.y.max(initial=1))) + 1
    cells = rows.fold * classes + rows.y.astype(np.int64)
    size = len(rows.sizes) * classes
    recall = np.bincount(cells, chosen == rows.y, size) / np.bincount(cells, minlength=size)
    return np.asarray(recall.reshape(-1, classes).mean(axis=1))


def _auc(rows: HeldRows) -> Floats:
    """Mann and Whitney's statistic, from the ranks of the second class within each fold."""
    table = rows.known.table
    if len(table) > 1:
        return np.full(len(rows.sizes), np.nan)
    fold = rows.fold
    keys = fold * table.size + rankdata(table[0], "dense")
    ranks = rankdata(keys) - rows.starts[fold]
    positive = np.bincount(fold, rows.y, len(rows.sizes))
    excess = np.bincount(fold, ranks * rows.y, len(positive)) - positive * (positive + 1) / 2
    return np.asarray(excess / (positive * (rows.sizes - positive)))


def _squared_error(rows: HeldRows) -> Floats:
    return rows.means((rows.chosen() - rows.y) ** 2)


def _r2(rows: HeldRows) -> Floats:
    y = rows.y.astype(np.float64)
    variance = rows.means((y - rows.means(y).repeat(rows.sizes)) ** 2)
    # Where the targets hardly vary, the score hangs on how their mean is rounded.
    varies = variance > 1e-16 * rows.means(y**2)
    return np.where(varies, 1 - _squared_error(rows) / variance, np.nan)


_OF_CLASSES: dict[object, Callable[[HeldRows], Floats]] = {
    metrics.accuracy_score: _accuracy,
    metrics.balanced_accuracy_score: _balanced_accuracy,
    metrics.roc_auc_score: _auc,
}
_OF_TARGETS: dict[object, Callable[[HeldRows], Floats]] = {
    metrics.r2_score: _r2,
    metrics.mean_squared_error: _squared_error,
    metrics.root_mean_squared_error: lambda rows: np.sqrt(_squared_error(rows)),
    metrics.mean_absolute_error: lambda rows: rows.means(np.abs(rows.chosen() - rows.y)),
}
