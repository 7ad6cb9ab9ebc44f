"""The SVM at the end of a fitted Pipeline, search or scaled target, and the steps around it."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_array, check_is_fitted

from softhull._arrays import Indices
from softhull._sklearn import BaseSearchCV
from softhull.encoding.steps import Step


class SelfPreparing(BaseEstimator, ABC):
    """An estimator that is its own first step: `transform` gives the rows of its `estimator_`."""

    estimator_: BaseEstimator
    training_rows_: Indices | None  # on which that was fitted, if not all

    @property
    @abstractmethod
    def _steps(self) -> list[Step]:
        """What `transform` does with the columns that it has read."""


class NamedStep(NamedTuple):
    name: str
    transformer: BaseEstimator


class Parts(NamedTuple):
    steps: list[NamedStep]
    last: BaseEstimator
    of_targets: list[BaseEstimator]  # what TransformedTargetRegressors do to y, the outermost first


def _is_search(model: object) -> bool:
    return hasattr(model, "best_estimator_") or isinstance(model, BaseSearchCV)


def _best(search: BaseEstimator) -> BaseEstimator:
    if not hasattr(search, "best_estimator_"):
        raise NotFittedError(
            f"This {type(search).__name__} has no best_estimator_. Fit it, with refit=True."
        )
    return search.best_estimator_


def split(model: BaseEstimator) -> Parts:
    """However its wrappers are nested. Anything else is its own last step."""
    if _is_search(model):
        return split(_best(model))
    if isinstance(model, TransformedTargetRegressor):
        check_is_fitted(model)
        inner = split(model.regressor_)
        return inner._replace(of_targets=[model.transformer_, *inner.of_targets])
    if isinstance(model, SelfPreparing):
        check_is_fitted(model)
        return Parts([NamedStep(type(model).__name__, model)], model.estimator_, [])
    named = _active_steps(model) if isinstance(model, Pipeline) else []
    if not named:
        return Parts([], model, [])
    inner = split(named[-1].transformer)
    return inner._replace(steps=[*named[:-1], *inner.steps])


def _active_steps(pipeline: Pipeline) -> list[NamedStep]:
    """Every step that does something, with those of inner pipelines in their place."""
    steps = []
    for name, step in pipeline.steps:
        if isinstance(step, Pipeline):
            steps += _active_steps(step)
        elif step is not None and not isinstance(step, str):
            steps.append(NamedStep(name, step))
    return steps


def unwrapped(model: BaseEstimator, X: Any) -> tuple[BaseEstimator, Any]:
    """The last step, and X as that step sees it."""
    parts = split(model)
    for name, step in parts.steps:
        if not hasattr(step, "transform"):
            raise TypeError(
                f"The step {name!r}, a {type(step).__name__}, changes the rows that the SVM was "
                "fitted on. Pass the SVM alone, with the data that it saw."
            )
        X = step.transform(X)
    return parts.last, X


def rows_as_fitted(model: BaseEstimator) -> Indices | None:
    """Those of the rows given to `fit` that the last step saw, if not all."""
    steps = split(model).steps
    last = steps[-1].transformer if steps else None
    return last.training_rows_ if isinstance(last, SelfPreparing) else None


def targets_as_fitted(model: BaseEstimator, y: Any) -> Any:
    """y as the last step saw it."""
    for transformer in split(model).of_targets:
        given = check_array(y, ensure_2d=False, input_name="y")
        y = np.asarray(transformer.transform(given.reshape(len(given), -1)))
        y = y.ravel() if given.ndim == 1 else y
    return y
