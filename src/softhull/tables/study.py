"""Tuning on most of the rows, scoring on the rest, and the final fit on all."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from softhull.estimators.reduced import ReducedSet, inner_svm
from softhull.formats.schema import FORMAT
from softhull.kernels.base import Kernel
from softhull.search.search_cv import SearchCV
from softhull.tables import cautions, scores, splits
from softhull.tables.dataset import Dataset
from softhull.tables.encoding import Encoder
from softhull.tables.model import TableModel
from softhull.tables.recipe import TUNABLE, Recipe
from softhull.tables.scores import Answers
from softhull.tables.splits import Split


@dataclass(frozen=True)
class Study:
    data: Dataset
    recipe: Recipe
    split: Split
    search: SearchCV | None
    trial: Pipeline  # fitted without the held-out rows
    final: Pipeline
    answers: Answers  # for the held-out rows
    model: TableModel


class Clock:
    def __init__(self, seconds: float | None) -> None:
        self._end = time.monotonic() + (seconds or math.inf)

    def share(self, part: float) -> float | None:
        """Of the time left, as a value for max_time."""
        left = self._end - time.monotonic()
        return None if math.isinf(left) else max(part * left, 0.05)

    def is_up(self) -> bool:
        return time.monotonic() > self._end


def run(data: Dataset, recipe: Recipe, verbose: bool) -> Study:
    clock, svms, metric = Clock(recipe.max_time), recipe.estimators(data), recipe.main_metric(data)
    split, rivals = splits.plan(data, recipe.seed), []
    for k, svm in enumerate(svms):
        pipeline = Pipeline([("encode", _encoder(data, svm._kernel_type())), ("svm", svm)])
        seconds = clock.share(0.6 / (len(svms) - k))
        tune = recipe.tuned(svm) or len(svms) > 1
        rivals.append(
            (pipeline, _tuned(pipeline, data, recipe, split, seconds, verbose) if tune else None)
        )
    pipeline, search = max(rivals, key=lambda rival: rival[1].best_score_ if rival[1] else 0)
    if recipe.vectors:  # The exact SVM is tuned in its place, which shares its work.
        pipeline.set_params(svm=ReducedSet(pipeline[1], recipe.vectors))
    if data.test:
        trial = final = fitted(pipeline, data, split.kept, clock.share(1), verbose)
    else:
        trial = fitted(plain(pipeline), data, split.kept, clock.share(0.4))
        final = fitted(pipeline, data, slice(None), clock.share(1), verbose)

    labels = np.unique(data.y).tolist() if data.task == "classification" else []
    answers = _answers(trial, data, split.held, labels)
    baseline = scores.usual(data.task, None if data.y is None else data.y[split.kept])
    baseline = labels.index(baseline) if labels else baseline
    found = scores.scores(data.task, answers, baseline, metric, split.units)
    classes = scores.by_class(answers, labels) if labels else []
    weighted = bool(recipe.given.get("class_weight"))
    description = {
        "_format": FORMAT,
        "features": [feature.stored() for feature in final[0].features_],
        "target": data.target,
        "baseline": scores.usual(data.task, None if data.y is None else data.y[: data.rows]),
        "notes": data.notes,
        "scores": {name: value for name, value in found.items() if isinstance(value, int | float)},
        "rows": data.rows,
        "header": data.header,
        "target_position": [*data.sheet.columns].index(data.target) if data.target else None,
        "assessment": {
            "metric": found["metric"],
            "interval": found["interval"],
            "split": split.how,
            "by_class": classes,
            "warnings": [*cautions.of_table(data), *cautions.of_scores(found, classes, weighted)],
        },
    }
    return Study(
        data, recipe, split, search, trial, final, answers, TableModel(final[1], description)
    )


def _tuned(
    pipeline: Pipeline, data: Dataset, recipe: Recipe, split: Split, seconds: Any, verbose: bool
) -> SearchCV:
    """The search, whose best parameters the pipeline is given."""
    metric, folds = recipe.main_metric(data), split.tuning
    X, y = data.X[split.kept], None if data.y is None else data.y[split.kept]
    scoring = None if metric == "accuracy" else scores.METRICS[data.task][metric] or None
    # R² is relative to each fold's own spread, which few rows, a group or a period may lack.
    if metric == "r2" and (len(X) < 4 * splits.FOLDS or data.group or data.time):
        scoring = "neg_mean_squared_error"
    if y is not None and metric == "auc":
        folds = [pair for pair in folds if len(np.unique(y[pair[1]])) > 1]
    if not folds:
        raise ValueError(
            "No fold has rows of both classes, so AUC cannot tune. Try another --metric."
        )
    jobs = pipeline.get_params()["svm__n_jobs"]
    search = SearchCV(plain(pipeline), None, folds, scoring, refit=False, max_time=seconds)
    search.set_params(n_jobs=jobs, verbose=verbose)
    search._fixed = frozenset(TUNABLE) - set(recipe.tuned(pipeline[1]))
    pipeline.set_params(**search.fit(X, y).best_params_)
    return search


def _answers(model: Pipeline, data: Dataset, rows: Any, labels: list[Any]) -> Answers:
    X, svm = model[0].transform(data.X[rows]), model[1]
    if not labels:
        return Answers(None if data.y is None else data.y[rows], svm.predict(X))
    decision = svm.decision_function(X) if len(labels) == len(svm.classes_) == 2 else None
    return Answers(*(np.searchsorted(labels, y) for y in (data.y[rows], svm.predict(X))), decision)  # type: ignore[call-arg]


def _encoder(data: Dataset, kernel: type[Kernel]) -> Encoder:
    numeric = data.features.numeric if kernel.nonnegative else data.features.numeric[:0]
    for k in numeric[(data.X[:, numeric] < 0).any(axis=0)]:
        raise ValueError(
            f"Column {data.features[k].name!r} has negative values, which the {kernel.name} kernel "
            "cannot take. Set it aside with --ignore, or use --kernel laplacian."
        )
    return Encoder(data.features, centred=not kernel.of_counts)


def _svm(pipeline: Pipeline) -> Any:
    """The estimator that has the parameters."""
    return pipeline[1].estimator if isinstance(pipeline[1], ReducedSet) else pipeline[1]


def plain(pipeline: Pipeline) -> Pipeline:
    """An unfitted copy, without the cost of probabilities."""
    if hasattr(svm := _svm(copy := clone(pipeline)), "probability"):
        svm.probability = False
    return copy


def fitted(
    pipeline: Pipeline, data: Dataset, rows: Any, max_time: float | None, verbose: bool = False
) -> Pipeline:
    _svm(pipeline).set_params(max_time=max_time, verbose=verbose)
    pipeline.fit(data.X[rows], None if data.y is None else data.y[rows])
    for svm in _svm(pipeline), inner_svm(pipeline[1]):
        svm.set_params(max_time=None, verbose=False)
    return pipeline
