"""Tuning on most of the rows, scoring on the rest, and the final fit on all."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from softhull._arrays import Indices
from softhull.cli.training import cautions, scores, splits
from softhull.cli.training.dataset import Dataset
from softhull.cli.training.recipe import TUNABLE, Recipe
from softhull.cli.training.scores import Answers, Scores
from softhull.cli.training.splits import Split
from softhull.cli.training.targets import Label
from softhull.encoding import matrices
from softhull.encoding.columns import Encoder
from softhull.engine.kernels.base import Kernel
from softhull.estimators.reduced import ReducedSet, inner_svm
from softhull.estimators.running import keeping_whole
from softhull.model_selection.search_cv import SearchCV
from softhull.tables import expectations
from softhull.tables.description import Description
from softhull.tables.model import TableModel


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
    clock = Clock(recipe.max_time)
    svms = recipe.estimators(data)
    recipe.main_metric(data)  # A wrong one is refused before the work.
    split = splits.plan(data, recipe.seed)
    pipelines = [
        Pipeline([("encode", _encoder(data, svm._kernel_type())), ("svm", svm)]) for svm in svms
    ]
    pipeline = pipelines[0]
    search = None
    if len(svms) > 1 or recipe.tuned(svms[0]):
        for k, rival in enumerate(pipelines):
            seconds = clock.share(0.6 / (len(pipelines) - k))
            its_search = _tuned(rival, data, recipe, split, seconds, verbose)
            if search is None or its_search.best_score_ > search.best_score_:
                pipeline = rival
                search = its_search
    if recipe.vectors:  # The exact SVM is tuned in its place, which shares its work.
        pipeline.set_params(svm=ReducedSet(pipeline[1], recipe.vectors))
    trial = pipeline if data.test else fitted(plain(pipeline), data, split.kept, clock.share(0.4))
    with keeping_whole(split.together):
        final = fitted(pipeline, data, slice(data.rows), clock.share(1), verbose)

    answers = _answers(trial, data, split.held, data.labels)
    found = _scores(data, recipe, split, answers)
    warnings = cautions.of_table(data)
    warnings += cautions.of_scores(found, bool(recipe.given.get("class_weight")))
    if data.task == "novelty":
        warnings += cautions.of_detector(found, final[1].nu, bool(data.order) and not data.test)
    model = TableModel(final[1], _description(data, final[0], found, warnings))
    return Study(data, recipe, split, search, trial, final, answers, model)


def _description(
    data: Dataset, encoder: Encoder, found: Scores, warnings: list[str]
) -> Description:
    X = data.X[: data.rows]
    features = expectations.recorded(encoder.features_, data.features, X, data.cells, data.reader)
    return Description(
        features=list(features),
        target=data.target,
        baseline=scores.usual(data.task, data.targets(slice(data.rows))),
        notes=data.notes,
        rows=data.rows,
        scores=found.figures(),
        assessment=found.assessment(warnings),
        header=data.reader.spelling.header,
        marks=data.reader.marks,
        missing=list(data.reader.spelling.missing),
        target_position=[*data.sheet.columns].index(data.target) if data.target else None,
    )


def _scores(data: Dataset, recipe: Recipe, split: Split, answers: Answers) -> Scores:
    labels = data.labels
    baseline = scores.usual(data.task, data.targets(split.kept))
    if labels and baseline is not None:
        baseline = labels.index(baseline)
    found = scores.scores(data.task, answers, baseline, recipe.main_metric(data), split.units)
    classes = scores.by_class(answers, labels) if labels else []
    return replace(found, split=split.how, by_class=classes)


def _tuned(
    pipeline: Pipeline,
    data: Dataset,
    recipe: Recipe,
    split: Split,
    seconds: float | None,
    verbose: bool,
) -> SearchCV:
    """The search, whose best parameters the pipeline is given."""
    metric = recipe.main_metric(data)
    folds = split.tuning
    X = data.X[split.kept]
    y = data.targets(split.kept)
    scoring = None if metric == "accuracy" else scores.METRICS[data.task][metric] or None
    # R² is relative to each fold's own variance, which few rows, a group or a period may lack.
    if metric == "r2" and (len(split.kept) < 4 * splits.FOLDS or data.groups or data.order):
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


def _answers(model: Pipeline, data: Dataset, rows: Indices, labels: list[Label]) -> Answers:
    X = model[0].transform(data.X[rows])
    svm = model[1]
    if not labels:
        return Answers(np.asarray(data.y[rows], np.float64), svm.predict(X))
    actual = np.searchsorted(labels, data.y[rows])
    predicted = np.searchsorted(labels, svm.predict(X))
    decision = svm.decision_function(X) if len(labels) == len(svm.classes_) == 2 else None
    return Answers(actual, predicted, decision)


def _encoder(data: Dataset, kernel: type[Kernel]) -> Encoder:
    numeric = data.features.numeric if kernel.nonnegative else data.features.numeric[:0]
    negative = numeric[matrices.ranges(data.X)[0][numeric] < 0]
    if len(negative):
        name = data.features[negative[0]].name
        raise ValueError(
            f"Column {name!r} has negative values, which the {kernel.name} kernel "
            "cannot take. Set it aside with --ignore, or use --kernel laplacian."
        )
    return Encoder(data.features, centred=not kernel.of_counts, detecting=data.task == "novelty")


def _svm(pipeline: Pipeline) -> BaseEstimator:
    """The estimator that has the parameters."""
    return pipeline[1].estimator if isinstance(pipeline[1], ReducedSet) else pipeline[1]


def plain(pipeline: Pipeline) -> Pipeline:
    """An unfitted copy, without the cost of probabilities."""
    copy = clone(pipeline)
    svm = _svm(copy)
    if hasattr(svm, "probability"):
        svm.probability = False
    return copy


def fitted(
    pipeline: Pipeline,
    data: Dataset,
    rows: Indices | slice,
    max_time: float | None,
    verbose: bool = False,
) -> Pipeline:
    _svm(pipeline).set_params(max_time=max_time, verbose=verbose)
    pipeline.fit(data.X[rows], data.targets(rows))
    for svm in _svm(pipeline), inner_svm(pipeline[1]):
        svm.set_params(max_time=None, verbose=False)
    return pipeline
