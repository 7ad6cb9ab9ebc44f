"""Scores of predictions, beside those of a model that knows nothing."""

from typing import Any

import numpy as np
from sklearn.metrics import r2_score


def usual(task: str, y: Any) -> Any:
    """What the baseline always predicts: the commonest class, or the mean."""
    if task != "classification":
        return None if y is None else float(y.mean())
    classes, counts = np.unique(y, return_counts=True)
    return classes[counts.argmax()].item()


def scores(task: str, y: Any, predicted: Any, baseline: Any) -> dict[str, float]:
    if task == "novelty":
        return {"rows": len(predicted), "novel_share": float(np.mean(predicted < 0))}
    measure = _of_classes if task == "classification" else _of_numbers
    trivial = {} if baseline is None else measure(y, np.full(len(y), baseline))
    return {
        "rows": len(y),
        **measure(y, predicted),
        **{f"baseline_{k}": v for k, v in trivial.items()},
    }


def _of_classes(y: Any, predicted: Any) -> dict[str, float]:
    right, classes = y == predicted, np.unique(y, return_inverse=True)[1]
    recall = np.bincount(classes, right) / np.bincount(classes)
    return {"accuracy": float(right.mean()), "balanced_accuracy": float(recall.mean())}


def _of_numbers(y: Any, predicted: Any) -> dict[str, float]:
    errors = np.abs(y - predicted)
    r2 = float(r2_score(y, predicted)) if np.ptp(y) else np.nan
    return {"r2": r2, "rmse": float(np.sqrt(np.mean(errors**2))), "mae": float(errors.mean())}


def confusion(y: Any, predicted: Any, classes: list[Any]) -> Any:
    """A row for each true class, and a column for each predicted one."""
    position, out = (
        {label: k for k, label in enumerate(classes)},
        np.zeros((len(classes),) * 2, int),
    )
    np.add.at(
        out, tuple([position[label] for label in side.tolist()] for side in (y, predicted)), 1
    )
    return out
