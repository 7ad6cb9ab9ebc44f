"""Held-out values in the shape of an estimator, so that scikit-learn's scorers can read them."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from softhull._arrays import Floats, Labels, Sparse
from softhull.engine.models.readouts import Classes
from softhull.engine.training.held_out import HeldOut, KnownValues
from softhull.estimators.common import Estimator
from softhull.model_selection.folds import is_plain


def can_stand_in(svm: BaseEstimator) -> bool:
    """Whether `Answers` gives all that this estimator's own methods would."""
    refuses_to_predict = getattr(svm, "break_ties", False) and svm.decision_function_shape == "ovo"
    return is_plain(svm) and not refuses_to_predict


def _as_the_svm(name: str) -> Callable[["Answers"], bool]:
    return lambda answers: hasattr(answers.svm, name)


class Answers(BaseEstimator):
    """Its methods ignore X, and answer for the rows that were held out."""

    def __init__(self, svm: Estimator, held_out: HeldOut | KnownValues) -> None:
        self.svm = svm
        self.held_out = held_out

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.svm)

    @property
    def classes_(self) -> Labels:
        return cast(Classes, self.held_out.readout).classes

    def predict(self, X: object) -> Labels | Sparse:
        return self.held_out.predictions(getattr(self.svm, "break_ties", False))

    @available_if(_as_the_svm("decision_function"))
    def decision_function(self, X: object) -> Floats:
        by_pair = getattr(self.svm, "decision_function_shape", "") == "ovo"
        return self.held_out.values() if by_pair else self.held_out.scores()

    @available_if(_as_the_svm("predict_proba"))
    def predict_proba(self, X: object) -> Floats:
        return self.held_out.probabilities()

    @available_if(_as_the_svm("predict_log_proba"))
    def predict_log_proba(self, X: object) -> Floats:
        return np.log(self.held_out.probabilities())

    @available_if(_as_the_svm("score"))
    def score(self, X: object, y: Any, sample_weight: Any = None) -> float:
        predicted = self.predict(X)
        if not isinstance(self.held_out.readout, Classes):
            return float(r2_score(y, predicted, sample_weight=sample_weight))
        if sample_weight is None and _are_plain_labels(y, predicted):
            return float(np.mean(predicted == y))
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))


def _are_plain_labels(y: object, predicted: Labels | Sparse) -> bool:
    """Whether they need none of scikit-learn's checks, which take longer than a small fit."""
    if not (isinstance(y, np.ndarray) and isinstance(predicted, np.ndarray)):
        return False
    return y.ndim == 1 and y.size > 0 and y.shape == predicted.shape and y.dtype.kind in "biuU"
