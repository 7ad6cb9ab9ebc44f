"""Finding the SVM inside scikit-learn's wrappers.

A Pipeline or TransformedTargetRegressor fits its inside once, so the search opens it and fits the
SVM itself. The others fit it several times, and are left to do that.
"""

import copy
import itertools
from typing import Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import Pipeline

from softhull.estimators.common import Estimator
from softhull.estimators.reduced import ReducedSet

_CLOSED = (
    ReducedSet,
    OneVsRestClassifier,
    MultiOutputRegressor,
    MultiOutputClassifier,
    CalibratedClassifierCV,
)


def _opened(estimator: Any) -> list[tuple[Any, str]]:
    """Each wrapper that the search opens and then what it fits, with the name within the last."""
    layers = [(estimator, "")]
    while True:
        if isinstance(estimator, Pipeline):
            name, estimator = estimator.steps[-1]
        elif isinstance(estimator, TransformedTargetRegressor):
            name, estimator = "regressor", estimator.regressor
        else:
            return layers
        layers.append((estimator, name))


def final_step(estimator: Any) -> tuple[Any, str]:
    """What the search fits itself, and the prefix of its parameters' names."""
    layers = _opened(estimator)
    return layers[-1][0], "".join(f"{name}__" for _, name in layers[1:])


def fit_prefix(estimator: Any) -> str:
    """That of an argument of `fit` that is to reach the final step. Only pipelines have one."""
    pairs = itertools.pairwise(_opened(estimator))
    return "".join(f"{name}__" for (outer, _), (_, name) in pairs if isinstance(outer, Pipeline))


def changes_targets(estimator: Any) -> bool:
    return any(isinstance(layer, TransformedTargetRegressor) for layer, _ in _opened(estimator))


def final_svm(estimator: Any) -> tuple[Any, str]:
    """The innermost estimator, and the prefix of its parameters' names."""
    last, prefix = final_step(estimator)
    if isinstance(last, _CLOSED):
        svm, rest = final_svm(last.estimator)
        return svm, f"{prefix}estimator__{rest}"
    if not isinstance(last, Estimator):
        names = ", ".join(
            kind.__name__ for kind in (Pipeline, TransformedTargetRegressor, *_CLOSED)
        )
        raise TypeError(
            f"SearchCV takes one of softhull's estimators, alone or inside {names}; not "
            f"{type(last).__module__}.{type(last).__name__}."
        )
    return last, prefix


def with_final(fitted: Any, last: Any) -> Any:
    """Fitted wrappers around another fitted final step."""
    if isinstance(fitted, Pipeline):
        *earlier, (name, inner) = fitted.steps
        (other := copy.copy(fitted)).steps = [*earlier, (name, with_final(inner, last))]
    elif isinstance(fitted, TransformedTargetRegressor):
        (other := copy.copy(fitted)).regressor_ = with_final(fitted.regressor_, last)
    else:
        other = last
    return other
