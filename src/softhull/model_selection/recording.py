"""A model's answers on held-out rows, kept so that those of all folds can be put together."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from softhull._arrays import Indices, Labels, Sparse

METHODS = "predict", "decision_function", "predict_proba", "predict_log_proba"


class Recorded(NamedTuple):
    classes: Labels | None
    answers: dict[str, Labels | Sparse]  # by method

    @classmethod
    def of(cls, model: BaseEstimator, X: object, methods: Sequence[str]) -> "Recorded":
        answers = {method: getattr(model, method)(X) for method in methods}
        return cls(getattr(model, "classes_", None), answers)


def joined(folds: Sequence[Recorded]) -> Recorded:
    """The answers of all folds, end to end, with a column for each class that any of them has."""
    classes = None
    if folds[0].classes is not None:
        classes = np.unique(np.concatenate([cast(Labels, fold.classes) for fold in folds]))
    answers: dict[str, Labels | Sparse] = {}
    for method in folds[0].answers:
        parts = [_for_all_classes(fold, method, classes) for fold in folds]
        answers[method] = (
            sp.vstack(parts, "csr") if sp.issparse(parts[0]) else np.concatenate(parts)
        )
    return Recorded(classes, answers)


def _for_all_classes(fold: Recorded, method: str, classes: Labels | None) -> Labels:
    """A class that a fold's training rows lack gets the least value that the method can give."""
    answers = cast(Labels, fold.answers[method])
    own = fold.classes
    if method == "predict" or own is None or classes is None or len(own) == len(classes):
        return answers
    problem = (
        f"Number of classes in training fold ({len(own)}) does not match total number of classes "
        f"({len(classes)})."
    )
    if answers.shape[1:] != own.shape or (method == "decision_function" and len(own) == 2):
        raise ValueError(f"{problem} Its {method} then has no column for each. Stratify the folds.")
    warnings.warn(f"{problem} It can never choose the others.", RuntimeWarning, stacklevel=2)
    least = 0.0 if method == "predict_proba" else np.finfo(np.float64).min
    out = np.full((len(answers), len(classes)), least)
    out[:, classes.searchsorted(own)] = answers
    return out


def _was_recorded(method: str) -> Callable[["Playback"], bool]:
    return lambda playback: method in playback.recorded.answers


class Playback(BaseEstimator):
    """Recorded answers in the shape of their estimator. X is the positions of some of them."""

    def __init__(self, estimator: BaseEstimator, recorded: Recorded) -> None:
        self.estimator = estimator
        self.recorded = recorded

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    @property
    def classes_(self) -> Labels | None:
        return self.recorded.classes

    @available_if(_was_recorded("predict"))
    def predict(self, X: Indices) -> Labels | Sparse:
        return self.recorded.answers["predict"][X]

    @available_if(_was_recorded("decision_function"))
    def decision_function(self, X: Indices) -> Labels | Sparse:
        return self.recorded.answers["decision_function"][X]

    @available_if(_was_recorded("predict_proba"))
    def predict_proba(self, X: Indices) -> Labels | Sparse:
        return self.recorded.answers["predict_proba"][X]

    @available_if(_was_recorded("predict_log_proba"))
    def predict_log_proba(self, X: Indices) -> Labels | Sparse:
        return self.recorded.answers["predict_log_proba"][X]
