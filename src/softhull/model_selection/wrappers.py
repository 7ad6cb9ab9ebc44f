"""Finding the SVM inside scikit-learn's wrappers.

A Pipeline or TransformedTargetRegressor fits its inside once, so the search opens it and fits the
SVM itself. Any other wrapper is left to fit it in its own way.
"""

import copy
import itertools

from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline

from softhull.estimators.common import Estimator


def _opened(estimator: BaseEstimator) -> list[tuple[BaseEstimator, str]]:
    """Each wrapper that the search opens and then what it fits, with the name within the last."""
    layers = [(estimator, "")]
    while True:
        if isinstance(estimator, Pipeline):
            name, estimator = estimator.steps[-1]
        elif isinstance(estimator, TransformedTargetRegressor):
            name = "regressor"
            estimator = estimator.regressor
        else:
            return layers
        layers.append((estimator, name))


def final_step(estimator: BaseEstimator) -> tuple[BaseEstimator, str]:
    """What the search fits itself, and the prefix of its parameters' names."""
    layers = _opened(estimator)
    return layers[-1][0], "".join(f"{name}__" for _, name in layers[1:])


def fit_prefix(estimator: BaseEstimator) -> str:
    """That of an argument of `fit` that is to reach the final step. Only pipelines have one."""
    pairs = itertools.pairwise(_opened(estimator))
    return "".join(f"{name}__" for (outer, _), (_, name) in pairs if isinstance(outer, Pipeline))


def changes_targets(estimator: BaseEstimator) -> bool:
    return any(isinstance(layer, TransformedTargetRegressor) for layer, _ in _opened(estimator))


def svms_in(estimator: BaseEstimator) -> dict[str, Estimator]:
    """softhull's estimators at any depth, by the prefix of their parameters' names."""
    if isinstance(estimator, Estimator):
        return {"": estimator}
    parts = estimator.get_params() if isinstance(estimator, BaseEstimator) else {}
    return {f"{name}__": part for name, part in parts.items() if isinstance(part, Estimator)}


def final_svm(estimator: BaseEstimator) -> tuple[Estimator, str]:
    """The one SVM in the final step, and the prefix of its parameters' names."""
    last, prefix = final_step(estimator)
    found = svms_in(last)
    if len(found) != 1:
        raise TypeError(
            "With no grid, SearchCV tunes just one of softhull's estimators, alone or inside "
            f"wrappers. {type(last).__module__}.{type(last).__name__} has {len(found)}. Give it a "
            "param_grid."
        )
    ((rest, svm),) = found.items()
    return svm, prefix + rest


def with_final(fitted: BaseEstimator, last: BaseEstimator) -> BaseEstimator:
    """Fitted wrappers around another fitted final step."""
    if isinstance(fitted, Pipeline):
        *earlier, (name, inner) = fitted.steps
        other = copy.copy(fitted)
        other.steps = [*earlier, (name, with_final(inner, last))]
    elif isinstance(fitted, TransformedTargetRegressor):
        other = copy.copy(fitted)
        other.regressor_ = with_final(fitted.regressor_, last)
    else:
        other = last
    return other
