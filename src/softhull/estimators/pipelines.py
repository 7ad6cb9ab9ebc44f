"""The SVM at the end of a fitted Pipeline or search, and the steps before it."""

from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from softhull._sklearn import BaseSearchCV

Step = tuple[str, Any]  # its name, and the transformer


def _is_search(model: Any) -> bool:
    return hasattr(model, "best_estimator_") or isinstance(model, BaseSearchCV)


def _best(search: Any) -> Any:
    if not hasattr(search, "best_estimator_"):
        raise NotFittedError(
            f"This {type(search).__name__} has no best_estimator_. Fit it, with refit=True."
        )
    return search.best_estimator_


def flattened(model: Any, name: str = "") -> list[Step]:
    """Every step that does something, in order, however pipelines and searches are nested."""
    if _is_search(model):
        return flattened(_best(model), name)
    if isinstance(model, Pipeline):
        return [step for own, part in model.steps for step in flattened(part, own)]
    return [] if model is None or isinstance(model, str) else [(name, model)]


def split(model: Any) -> tuple[list[Step], Any]:
    """The earlier steps, and the last. Anything but a pipeline or search is its own last step."""
    *earlier, (_, last) = flattened(model) or [("", model)]
    return earlier, last


def unwrapped(model: Any, X: Any) -> tuple[Any, Any]:
    """The last step, and X as that step sees it."""
    earlier, last = split(model)
    for name, step in earlier:
        if not hasattr(step, "transform"):
            raise TypeError(
                f"The step {name!r}, a {type(step).__name__}, changes the rows that the SVM was "
                "fitted on. Pass the SVM alone, with the data that it saw."
            )
        X = step.transform(X)
    return last, X
