"""The data of each fold, as the SVM inside the wrappers sees it."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import joblib
import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags

from softhull._arrays import Indices, Mask, count_rows
from softhull._pickling import is_public
from softhull._sklearn import Arguments, take
from softhull.engine.training.kernel.space import KernelSpace
from softhull.estimators.common import Estimator
from softhull.estimators.novelty import BaseDetector
from softhull.estimators.reduced import ReducedSet
from softhull.model_selection.splits import Split
from softhull.model_selection.wrappers import changes_targets, final_step, final_svm


def fits_as_ours(model: BaseEstimator) -> bool:
    """Whether the Trainer gives what the model's `fit` would, which a subclass may have changed."""
    return isinstance(model, Estimator) and type(model).fit in (Estimator.fit, BaseDetector.fit)


def is_plain(model: BaseEstimator) -> bool:
    """Whether it is one of softhull's own classes. A subclass may have changed any method."""
    return isinstance(model, Estimator) and is_public(type(model))


@dataclass(frozen=True)
class Data:
    X: Any
    y: Any
    fit_params: Arguments
    score_params: Arguments
    splits: list[Split]
    for_callbacks: Arguments  # the metadata of their hooks "begin" and "end"
    groups: Indices | None = None  # which a calibration keeps whole

    def among(self, kept: Mask) -> Self:
        """The same splits, with only the rows that the mask keeps."""
        return replace(self, splits=[split.among(kept) for split in self.splits])

    def rows(self, estimator: BaseEstimator, split: Split, rows: Indices) -> tuple[Any, Any]:
        """Their X and y. A precomputed matrix keeps the columns of the training rows."""
        y = self.targets(split, rows)
        if split.columns is not None:
            return take(take(self.X, split.columns, axis=1), rows), y
        if not get_tags(estimator).input_tags.pairwise:
            return take(self.X, rows), y
        shape = np.shape(self.X)
        if len(shape) != 2 or shape[0] != shape[1]:
            raise ValueError(f"X should be a square kernel matrix, but its shape is {shape}.")
        matrix = self.X if sp.issparse(self.X) else np.asarray(self.X)
        return matrix[np.ix_(rows, split.train)], y

    def targets(self, split: Split, rows: Indices) -> Any:
        return None if self.y is None else take(self.y, split.sources(rows))

    def arguments(self, given: Arguments, rows: Indices) -> Arguments:
        """Those with a value for each row of X are cut down to these rows."""

        def by_row(value: Any) -> bool:
            sized = isinstance(value, list | tuple) or bool(getattr(value, "shape", ()))
            return sized and count_rows(value) == count_rows(self.X)

        return {name: take(v, rows) if by_row(v) else v for name, v in given.items()}


class Scored(NamedTuple):
    """What a scorer is given."""

    X: Any
    y: Any
    params: Arguments


@dataclass(frozen=True)
class Fold:
    X: Any
    y: Any
    params: Arguments  # of `fit`
    numbers: Indices  # of X's rows in the whole data
    scored: dict[str, Scored]  # "test", and perhaps "train"
    wrappers: BaseEstimator | None = None  # fitted, if the scorer must be given all of them
    groups: Indices | None = None  # of the whole data, unless a step has resampled the rows
    stored: KernelSpace | None = None  # if X and the scored rows are its kernel values

    @property
    def weight(self) -> Any:
        return self.params.get("sample_weight")

    @property
    def own_groups(self) -> Indices | None:
        return None if self.groups is None else self.groups[self.numbers]


class _Tap(BaseEstimator):
    """Takes an estimator's place, to see what its wrappers would pass to it."""

    def __init__(self, inner: BaseEstimator) -> None:
        self.inner = inner
        self.seen_ = list[tuple[Any, Any, Arguments]]()

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.inner)

    def get_metadata_routing(self) -> object:
        return self.inner.get_metadata_routing()

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        self.seen_.append((X, y, params | weights))
        return self

    def predict(self, X: Any) -> Any:
        return X


class _ClassifierTap(_Tap):
    classes_ = np.arange(2)

    def decision_function(self, X: Any) -> Any:
        raise NotImplementedError("A wrapper's later fits are all much like its first.")


def _tapped(estimator: BaseEstimator, prefix: str, tap: _Tap) -> BaseEstimator:
    return clone(estimator).set_params(**{prefix.removesuffix("__"): tap}) if prefix else tap


def prepare(
    estimator: BaseEstimator, data: Data, number: int, parts: list[str], whole: bool
) -> Fold:
    """Fit the earlier steps on a fold's training rows.

    With `whole` the scorer gets the wrappers and untransformed rows, and otherwise the SVM alone.
    """
    split = data.splits[number]
    train = split.train
    last, prefix = final_step(estimator)
    tap = _Tap(last)
    front = _tapped(estimator, prefix, tap)
    whole = whole or changes_targets(estimator)
    X, y = data.rows(estimator, split, train)
    front.fit(X, y, **data.arguments(data.fit_params, train))
    scored = {}
    for part in reversed(parts):  # The training rows come first, and are not copied again.
        rows = split.rows(part)
        if part == "test":
            X, y = data.rows(estimator, split, rows)
        params = data.arguments(data.score_params, rows)
        scored[part] = Scored(X if whole else front.predict(X), y, params)
    X, y, params = tap.seen_.pop()
    count = count_rows(X)
    numbers = train if count == len(train) else np.arange(count)  # a step may resample
    groups = data.groups if count == len(train) else None
    return Fold(X, y, params, numbers, scored, front if whole and prefix else None, groups)


def as_seen_by_svm(last: BaseEstimator, fold: Fold) -> list[Fold]:
    """The training data of each SVM that the final step would fit."""
    svm, prefix = final_svm(last)
    outer = prefix.removesuffix("__estimator__")
    if isinstance(last.get_params().get(outer, last), ReducedSet):
        prefix = "" if isinstance(last, ReducedSet) else outer  # It passes its data on as it is.
    if not prefix:
        return [fold]
    tap = _ClassifierTap(svm)
    # A wrapper that goes on to use the tap as a model fails, but has shown its data by then. One
    # that fails sooner does so again in each fit, which reports it.
    with (
        joblib.parallel_config("sequential"),
        warnings.catch_warnings(action="ignore"),
        suppress(Exception),
    ):
        _tapped(last, prefix, tap).fit(fold.X, fold.y, **fold.params)
    seen = [Fold(X, y, params, np.arange(count_rows(X)), {}) for X, y, params in tap.seen_]
    return seen or [fold]
