"""Scores of predictions, beside those of a model that knows nothing."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit
from scipy.stats import rankdata

from softhull._arrays import Floats, Indices

# What --metric takes for each task, with scikit-learn's name for it. The first is the default.
METRICS = {
    "classification": {
        "accuracy": "accuracy",
        "balanced_accuracy": "balanced_accuracy",
        "f1": "f1_macro",
        "auc": "roc_auc",
    },
    "regression": {
        "r2": "r2",
        "rmse": "neg_root_mean_squared_error",
        "mae": "neg_mean_absolute_error",
    },
    "novelty": {"novel_share": ""},
}
ERRORS = "rmse", "mae"  # of which less is better

_Z = 1.96  # deviations, for 95%
_DRAWS = 400  # of the bootstrap; fewer for very many rows


class Answers(NamedTuple):
    """Classes are positions in a list of labels."""

    y: Any
    predicted: Any
    decision: Floats | None = None  # with two classes, positive for the second

    def take(self, rows: Any) -> "Answers":
        return Answers(*(None if part is None else part[rows] for part in self))


def usual(task: str, y: Any) -> Any:
    """What the baseline always predicts: the commonest class, or the mean."""
    if task != "classification":
        return None if y is None else float(y.mean())
    classes, counts = np.unique(y, return_counts=True)
    return classes[counts.argmax()].item()


def scores(
    task: str, answers: Answers, baseline: Any, metric: str | None, units: Indices | None = None
) -> dict[str, Any]:
    """All measures, and a 95% interval for the main one. Rows of one unit go together in that."""
    found = {name: _measure(name, answers) for name in METRICS[task]}
    found = {name: value for name, value in found.items() if name != "auc" or not math.isnan(value)}
    main = metric if metric in found else next(iter(found))
    if baseline is not None:
        trivial = Answers(answers.y, np.full(len(answers.y), baseline), np.zeros(len(answers.y)))
        found |= {f"baseline_{name}": _measure(name, trivial) for name in found}
    interval = _interval(main, found[main], answers, units)
    return {"rows": len(answers.predicted), **found, "metric": main, "interval": interval}


def beats_baseline(found: dict[str, Any]) -> bool:
    """Whether the whole interval does. True if there is nothing to tell by."""
    (low, high) = found["interval"]
    baseline = found.get(f"baseline_{found['metric']}", math.nan)
    if found["metric"] == "r2":  # Under 0, even the held-out rows' own mean would do better.
        baseline = max(baseline, 0)
    return not (high >= baseline if found["metric"] in ERRORS else low <= baseline)


def _measure(name: str, answers: Answers) -> float:
    y, predicted, decision = answers
    if name == "novel_share":
        return float(np.mean(predicted < 0))
    if name in METRICS["regression"]:
        errors = np.abs(y - predicted)
        if name == "r2":
            return float(1 - np.mean(errors**2) / y.var()) if np.ptp(y) else math.nan
        return float(errors.mean() if name == "mae" else np.sqrt(np.mean(errors**2)))
    if name == "accuracy":
        return float(np.mean(y == predicted))
    if name == "auc":  # the chance that a row of the second class scores above one of the first
        if decision is None or y.max() != 1 or y.min() != 0:
            return math.nan
        second = int(y.sum())
        return float((rankdata(decision)[y == 1].mean() - (second + 1) / 2) / (len(y) - second))
    counts = confusion(answers, max(y.max(), predicted.max()) + 1)
    right = counts.diagonal()
    actual = counts.sum(axis=1)
    claimed = counts.sum(axis=0)
    whole = actual if name == "balanced_accuracy" else (actual + claimed) / 2
    return float(np.mean(right[whole > 0] / whole[whole > 0]))


def _interval(name: str, value: float, answers: Answers, units: Indices | None) -> list[float]:
    """Wilson's for a share of independent rows, and otherwise the bootstrap's."""
    count = len(answers.predicted)
    bounds = []
    if name in ("accuracy", "novel_share"):  # Dependent rows can only widen it.
        middle = value + _Z**2 / (2 * count)
        room = 1 + _Z**2 / count
        spread = _Z * math.sqrt(value * (1 - value) / count + (_Z / (2 * count)) ** 2)
        bounds = [max((middle - spread) / room, 0), min((middle + spread) / room, 1)]
        if units is None:
            return bounds
    random = np.random.default_rng(0)
    unit = np.arange(count) if units is None else np.unique(units, return_inverse=True)[1]
    size = int(unit.max()) + 1
    draws = []
    for _ in range(int(np.clip(2e7 / count, 60, _DRAWS))):
        copies = np.bincount(random.integers(size, size=size), minlength=size)[unit]
        draws.append(_measure(name, answers.take(np.repeat(np.arange(count), copies))))
    if size > 1 and (known := [draw for draw in draws if not math.isnan(draw)]):
        # From few units the bootstrap's is too narrow, by the factor of Student's t.
        wider = stdtrit(size - 1, 0.975) / _Z * math.sqrt(size / (size - 1))
        ends = value + wider * (np.quantile(known, [0.025, 0.975]) - value)
        bounds += ends.clip(
            -math.inf if name == "r2" else 0, math.inf if name in ERRORS else 1
        ).tolist()
    return [min(bounds, default=math.nan), max(bounds, default=math.nan)]


def confusion(answers: Answers, classes: int) -> Any:
    """A row for each true class, and a column for each predicted one."""
    cells = np.bincount(answers.y * classes + answers.predicted, minlength=classes**2)
    return cells.reshape(classes, classes)


def by_class(answers: Answers, labels: list[Any]) -> list[dict[str, Any]]:
    """Precision is NaN for a class that is never predicted, and recall for one with no rows."""
    counts = confusion(answers, len(labels))
    with np.errstate(invalid="ignore"):
        precision, recall = (counts.diagonal() / counts.sum(axis=axis) for axis in (0, 1))
    columns = labels, counts.sum(axis=1).tolist(), precision.tolist(), recall.tolist()
    fields = "class", "rows", "precision", "recall"
    return [dict(zip(fields, row, strict=True)) for row in zip(*columns, strict=True)]
