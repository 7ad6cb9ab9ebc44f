"""The data of each fold, as the SVM at the end of a pipeline sees it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import _safe_split
from sklearn.utils.validation import _check_method_params

from softhull._arrays import Indices, count_rows
from softhull.estimators.common import Estimator


def final_step(estimator: Any) -> tuple[Any, str]:
    """What ends the estimator, and the prefix of its parameters' names."""
    name, last = estimator.steps[-1] if isinstance(estimator, Pipeline) else ("", estimator)
    return last, name and f"{name}__"


def final_svm(estimator: Any) -> tuple[Any, str]:
    if not isinstance(last := final_step(estimator)[0], Estimator):
        raise TypeError(
            "SearchCV takes one of softhull's estimators, or a Pipeline that ends in one, not "
            f"{type(last).__module__}.{type(last).__name__}."
        )
    return final_step(estimator)


def fits_as_ours(model: Any) -> bool:
    """Whether `train` gives what the model's `fit` would, which a subclass may have changed."""
    return isinstance(model, Estimator) and type(model).fit.__module__.startswith("softhull.")


@dataclass(frozen=True)
class Data:
    X: Any
    y: Any
    fit_params: dict[str, Any]
    score_params: dict[str, Any]
    splits: list[tuple[Indices, Indices]]

    def among(self, kept: np.ndarray) -> Self:
        """The same splits, with only the rows that the mask keeps."""
        return replace(self, splits=[(a[kept[a]], b[kept[b]]) for a, b in self.splits])


class Scored(NamedTuple):
    """What a scorer is given."""

    X: Any
    y: Any
    params: dict[str, Any]


@dataclass(frozen=True)
class Fold:
    X: Any
    y: Any
    params: dict[str, Any]  # of `fit`
    numbers: Indices  # of X's rows in the whole data
    scored: dict[str, Scored]  # "test", and perhaps "train"
    pipeline: Any = None  # fitted, if the scorer must be given all of it

    @property
    def weight(self) -> Any:
        return self.params.get("sample_weight")


class _Tap(BaseEstimator):
    """Takes the SVM's place, to see what a pipeline would pass to it."""

    def __init__(self, svm: Any) -> None:
        self.svm = svm

    def get_metadata_routing(self) -> Any:
        return self.svm.get_metadata_routing()

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        self.seen_ = X, y, params
        return self

    def predict(self, X: Any) -> Any:
        return X


def prepare(estimator: Any, data: Data, number: int, parts: list[str], whole: bool) -> Fold:
    """Fit the earlier steps on a fold's training rows.

    With `whole` the scorer gets the pipeline and untransformed rows, and otherwise the SVM alone.
    """
    train, test = data.splits[number]
    front = tap = _Tap(final_step(estimator)[0])
    if isinstance(estimator, Pipeline):
        front = clone(estimator)
        front.steps[-1] = front.steps[-1][0], tap
    X, y = _safe_split(estimator, data.X, data.y, train)
    front.fit(X, y, **_check_method_params(data.X, data.fit_params, train))
    scored = {}
    for part in reversed(parts):  # The training rows come first, and are not copied again.
        rows = test if part == "test" else train
        if part == "test":
            X, y = _safe_split(estimator, data.X, data.y, test, train)
        params = _check_method_params(data.X, data.score_params, rows)
        scored[part] = Scored(X if whole else front.predict(X), y, params)
    count = count_rows(tap.seen_[0])
    numbers = train if count == len(train) else np.arange(count)  # a step may resample
    return Fold(*tap.seen_, numbers, scored, front if whole and front is not tap else None)
