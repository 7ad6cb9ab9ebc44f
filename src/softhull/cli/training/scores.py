"""Scores of predictions, beside those of a model that knows nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit
from scipy.stats import rankdata

from softhull._arrays import Floats, Indices, Labels
from softhull.cli.training.targets import Label
from softhull.tables.description import Assessment, ClassScore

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
    """Numbers, or classes as positions in a list of labels."""

    y: Floats | Indices
    predicted: Floats | Indices
    decision: Floats | None = None  # with two classes, positive for the second

    def take(self, rows: Indices) -> "Answers":
        decision = None if self.decision is None else self.decision[rows]
        return Answers(self.y[rows], self.predicted[rows], decision)


@dataclass(frozen=True)
class Scores:
    rows: int
    measures: dict[str, float]  # by the names in METRICS
    of_baseline: dict[str, float]
    metric: str = ""  # the main measure, which a model of format 1 does not record
    interval: tuple[float, float] = (math.nan, math.nan)  # of the main measure, at 95%
    split: str = ""  # how the rows were held out, in words
    by_class: Sequence[ClassScore] = ()

    @classmethod
    def from_stored(cls, figures: dict[str, float], assessment: Assessment | None) -> Self:
        """From the entries "scores" and "assessment" of a table's description."""
        names = [name for task in METRICS.values() for name in task if name in figures]
        measures = {name: figures[name] for name in names}
        of_baseline = {n: figures[f"baseline_{n}"] for n in names if f"baseline_{n}" in figures}
        rows = int(figures.get("rows", 0))
        if assessment is None:
            return cls(rows, measures, of_baseline)
        return cls(
            rows,
            measures,
            of_baseline,
            assessment.metric,
            assessment.interval,
            assessment.split,
            assessment.by_class,
        )

    def figures(self) -> dict[str, float]:
        """Under the names that they have in a model file and in JSON."""
        of_baseline = {f"baseline_{name}": value for name, value in self.of_baseline.items()}
        return {"rows": self.rows, **self.measures, **of_baseline}

    def assessment(self, warnings: list[str]) -> Assessment:
        """The rest."""
        return Assessment(self.metric, self.interval, self.split, list(self.by_class), warnings)

    def beats_baseline(self) -> bool:
        """Whether the whole interval does. True if there is nothing to tell by."""
        low, high = self.interval
        baseline = self.of_baseline.get(self.metric, math.nan)
        if self.metric == "r2":  # Under 0, even the held-out rows' own mean would do better.
            baseline = max(baseline, 0)
        return not (high >= baseline if self.metric in ERRORS else low <= baseline)


def usual(task: str, y: Labels | None) -> Label | None:
    """What the baseline always predicts: the commonest class, or the mean."""
    if y is None:
        return None
    if task != "classification":
        return float(np.asarray(y, np.float64).mean())
    classes, counts = np.unique(y, return_counts=True)
    commonest: Label = classes[counts.argmax()].item()
    return commonest


def scores(
    task: str,
    answers: Answers,
    baseline: Label | None,
    metric: str | None,
    units: Indices | None = None,
) -> Scores:
    """All measures, and an interval for the main one. Rows of one unit go together in that."""
    measures = {name: _measure(name, answers) for name in METRICS[task]}
    if math.isnan(measures.get("auc", 0)):
        del measures["auc"]
    main = metric if metric and metric in measures else next(iter(measures))
    rows = len(answers.predicted)
    of_baseline = {}
    if baseline is not None:
        trivial = Answers(answers.y, np.full(rows, baseline), np.zeros(rows))
        of_baseline = {name: _measure(name, trivial) for name in measures}
    interval = _interval(main, measures[main], answers, units)
    return Scores(rows, measures, of_baseline, main, interval)


def _measure(name: str, answers: Answers) -> float:
    y = answers.y
    predicted = answers.predicted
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
        if answers.decision is None or y.max() != 1 or y.min() != 0:
            return math.nan
        second = int(y.sum())
        mean_rank = rankdata(answers.decision)[y == 1].mean()
        return float((mean_rank - (second + 1) / 2) / (len(y) - second))
    counts = confusion(answers, int(max(y.max(), predicted.max())) + 1)
    right = counts.diagonal()
    actual = counts.sum(axis=1)
    claimed = counts.sum(axis=0)
    whole = actual if name == "balanced_accuracy" else (actual + claimed) / 2
    return float(np.mean(right[whole > 0] / whole[whole > 0]))


def _interval(
    name: str, value: float, answers: Answers, units: Indices | None
) -> tuple[float, float]:
    """Wilson's for a share of independent rows, and otherwise the bootstrap's."""
    is_share = name in ("accuracy", "novel_share")
    ends = []
    if is_share:  # Dependent rows can only widen it.
        ends += _wilson(value, len(answers.predicted))
    if not is_share or units is not None:
        ends += _bootstrap(name, value, answers, units)
    return min(ends, default=math.nan), max(ends, default=math.nan)


def _wilson(share: float, rows: int) -> list[float]:
    middle = share + _Z**2 / (2 * rows)
    half_width = _Z * math.sqrt(share * (1 - share) / rows + (_Z / (2 * rows)) ** 2)
    divisor = 1 + _Z**2 / rows
    return [max((middle - half_width) / divisor, 0), min((middle + half_width) / divisor, 1)]


def _bootstrap(name: str, value: float, answers: Answers, units: Indices | None) -> list[float]:
    """The interval's two ends, or none if the units are too few to give a score."""
    rows = np.arange(len(answers.predicted))
    unit = rows if units is None else np.unique(units, return_inverse=True)[1]
    count = int(unit.max()) + 1
    random = np.random.default_rng(0)
    draws = []
    for _ in range(int(np.clip(2e7 / len(rows), 60, _DRAWS))):
        copies = np.bincount(random.integers(count, size=count), minlength=count)[unit]
        draws.append(_measure(name, answers.take(np.repeat(rows, copies))))
    known = [draw for draw in draws if not math.isnan(draw)]
    if count == 1 or not known:
        return []
    # From few units the bootstrap's interval is too narrow, by the factor of Student's t.
    wider = stdtrit(count - 1, 0.975) / _Z * math.sqrt(count / (count - 1))
    ends = value + wider * (np.quantile(known, [0.025, 0.975]) - value)
    least = -math.inf if name == "r2" else 0
    most = math.inf if name in ERRORS else 1
    return [float(end) for end in ends.clip(least, most)]


def confusion(answers: Answers, classes: int) -> Indices:
    """A row for each true class, and a column for each predicted one."""
    cell = np.asarray(answers.y * classes + answers.predicted, np.int64)
    return np.bincount(cell, minlength=classes**2).reshape(classes, classes)


def by_class(answers: Answers, labels: Sequence[Label]) -> list[ClassScore]:
    counts = confusion(answers, len(labels))
    rows = counts.sum(axis=1)
    with np.errstate(invalid="ignore"):
        precision = counts.diagonal() / counts.sum(axis=0)
        recall = counts.diagonal() / rows
    return [
        ClassScore(label, int(rows[k]), float(precision[k]), float(recall[k]))
        for k, label in enumerate(labels)
    ]
