"""What a report shows beyond the scores. All of it comes from rows that a model did not see."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from softhull._arrays import Floats, Indices
from softhull.models import pairs
from softhull.models.linear_model import LinearModel
from softhull.models.model import Model
from softhull.tables.study import FOLDS, Clock, Study, fitted, plain

_MOST_ROWS = 2000  # to shuffle
_MOST_CELLS = 4e8  # to encode in all, which sets the number of shuffles


class Importance(NamedTuple):
    name: str
    mean: float
    spread: float


def importances(study: Study, clock: Clock) -> list[Importance]:
    """The fall in the held-out score when one column is shuffled; the largest first.

    Novelty detection has no score, so it gives the share of verdicts that change.
    """
    data, random = study.data, np.random.default_rng(study.recipe.seed)
    rows = random.permutation(np.flatnonzero(study.fold == 0))[:_MOST_ROWS]
    rows = rows[: max(100, int(_MOST_CELLS / len(data.features) ** 2))]
    X, predicted = data.X[rows], study.trial.predict(data.X[rows])
    y = predicted if data.y is None else data.y[rows]

    def errors(predicted: Any) -> Floats:
        if data.task == "regression":
            return np.asarray(((predicted - y) ** 2).mean(axis=-1) / (y.var() or 1))
        return np.asarray((predicted != y).mean(axis=-1))

    repeats = int(np.clip(min(10_000 / len(X), _MOST_CELLS / X.size / X.shape[1]), 1, 20))
    found: list[Importance] = []
    for k, feature in enumerate(data.features):
        if found and clock.is_up():
            break
        shuffled = np.tile(X, (repeats, 1))
        shuffled[:, k] = np.concatenate([random.permutation(X[:, k]) for _ in range(repeats)])
        loss = errors(study.trial.predict(shuffled).reshape(repeats, -1)) - errors(predicted)
        found.append(Importance(feature.name, float(loss.mean()), float(loss.std())))
    return sorted(found, key=lambda importance: -importance.mean)


class Suspects(NamedTuple):
    rows: Indices  # the most doubtful first
    predicted: Any
    doubt: Floats
    checked: int  # rows


def suspects(study: Study, clock: Clock, most: int = 15) -> Suspects:
    """The rows that a model fitted without them contradicts most firmly."""
    data, parts = study.data, []
    for number in range(FOLDS):
        held = np.flatnonzero(study.fold == number)
        if number and (clock.is_up() or not len(held)):
            break
        model = study.trial
        if number:
            model = fitted(plain(model), data, study.fold != number, clock.share(0.5))
        parts.append(
            (held, *_doubts(model, data.X[held], None if data.y is None else data.y[held]))
        )
    rows, predicted, doubt = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(-doubt, kind="stable")[: min(most, int(np.count_nonzero(doubt > 0)))]
    return Suspects(rows[order], predicted[order], doubt[order], len(rows))


def _doubts(model: Pipeline, X: Floats, y: Any) -> tuple[Any, Floats]:
    predicted = model.predict(X)
    if y is None:
        return predicted, -model.decision_function(X)
    if not hasattr(model, "classes_"):
        return predicted, np.abs(predicted - y)
    # How firmly the row's own class loses to the winner.
    svm, wrong = model[1], np.flatnonzero(predicted != y)
    first, second = np.sort(
        [svm.classes_.searchsorted(side[wrong]) for side in (y, predicted)], axis=0
    )
    pair = pairs.index(first, second, len(svm.classes_))
    doubt = np.zeros(len(y))
    if len(wrong) and len(svm.classes_) > 2 and isinstance(svm._model, LinearModel):
        values = model.decision_function(X[wrong])
        doubt[wrong] = np.abs(np.subtract(*values[np.arange(len(wrong)), [first, second]])) / 2
    elif len(wrong) and len(svm.classes_) == 2:
        doubt[wrong] = np.abs(model.decision_function(X[wrong]))
    elif len(wrong):
        decisions = svm._apply(Model.decision_function, model[0].transform(X[wrong]))
        doubt[wrong] = np.abs(decisions.reshape(len(wrong), -1)[np.arange(len(wrong)), pair])
    return predicted, doubt
