"""The rows that a report doubts, each judged by a model that did not see it."""

from typing import NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from softhull._arrays import Floats, Indices, Labels, Matrix
from softhull.automatic.wishes import Clock
from softhull.cli.training.fitting import Fitter, plain
from softhull.cli.training.study import Study
from softhull.engine.models import pairs
from softhull.engine.models.model import Model
from softhull.estimators.reduced import inner_svm


class Suspects(NamedTuple):
    rows: Indices  # the most doubtful first
    predicted: Labels
    doubt: Floats
    checked: int  # rows


def suspects(study: Study, clock: Clock, most: int = 15) -> Suspects:
    """The rows that a model fitted without them contradicts most firmly."""
    data = study.data
    fitter = Fitter(data, study.recipe, study.split)
    parts = list[tuple[Indices, Labels, Floats]]()
    for kept, held in study.split.checks:
        if parts and clock.is_up():
            break
        model = study.trial
        if held is not study.split.held:
            model = fitter.fitted(plain(model), kept, Clock(clock.share(0.5)))
        parts.append((held, *_doubts(model, data.X[held], data.targets(held))))
    rows, predicted, doubt = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(-doubt, kind="stable")[: min(most, int(np.count_nonzero(doubt > 0)))]
    return Suspects(rows[order], predicted[order], doubt[order], len(rows))


def _doubts(model: Pipeline, X: Matrix, y: Labels | None) -> tuple[Labels, Floats]:
    predicted = model.predict(X)
    if y is None:
        return predicted, -model.decision_function(X)
    if not hasattr(model, "classes_"):
        return predicted, np.abs(predicted - y)
    # How firmly the row's own class loses to the winner, if the model knows that class.
    svm = inner_svm(model[1])
    doubt = np.zeros(len(y))
    wrong = np.flatnonzero((predicted != y) & np.isin(y, svm.classes_))
    if not len(wrong):
        return predicted, doubt
    sides = np.sort([svm.classes_.searchsorted(side[wrong]) for side in (y, predicted)], axis=0)
    each = np.arange(len(wrong))
    if len(svm.classes_) == 2:
        doubt[wrong] = np.abs(model.decision_function(X[wrong]))
    elif getattr(svm, "multi_class", "") == "ovo":
        decisions = svm._apply(Model.values, model[0].transform(X[wrong]))
        doubt[wrong] = np.abs(decisions[each, pairs.index(sides[0], sides[1], len(svm.classes_))])
    else:
        doubt[wrong] = np.abs(np.subtract(*model.decision_function(X[wrong])[each, sides])) / 2
    return predicted, doubt
