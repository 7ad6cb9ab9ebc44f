"""Tuning on four fifths of the rows, scoring on the rest, and the final fit on all."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from softhull._arrays import Indices
from softhull.kernels.base import Kernel
from softhull.search.search_cv import SearchCV
from softhull.tables import scores
from softhull.tables.dataset import Dataset
from softhull.tables.encoding import Encoder
from softhull.tables.model import TableModel
from softhull.tables.recipe import TUNABLE, Recipe

FOLDS = 5

_RARE = 3  # rows; a class with fewer is never held out


@dataclass(frozen=True)
class Study:
    data: Dataset
    recipe: Recipe
    fold: Indices  # of each row; fold 0 is held out, and -1 never is
    search: SearchCV | None
    trial: Pipeline  # fitted without the held-out rows
    final: Pipeline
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
    clock, svm = Clock(recipe.max_time), recipe.estimator(data.task, data.y)
    random = np.random.default_rng(recipe.seed)
    fold = _folds(data, np.arange(len(data.X)), random)
    if data.task == "classification" and len(np.unique(data.y[fold >= 0])) < 2:
        raise ValueError(
            f"Training needs two classes of {data.target!r} with {_RARE} rows or more."
        )
    kept, held = np.flatnonzero(fold != 0), np.flatnonzero(fold == 0)
    pipeline, search = (
        Pipeline([("encode", _encoder(data, svm._kernel_type())), ("svm", svm)]),
        None,
    )
    if tuned := recipe.tuned(svm):
        inner = _folds(data, kept, random)
        splits = [
            (np.flatnonzero(inner != k), np.flatnonzero(inner == k)) for k in range(inner.max() + 1)
        ]
        search = SearchCV(
            plain(pipeline),
            cv=splits,
            scoring="balanced_accuracy" if recipe.given.get("class_weight") else None,
            refit=False,
            max_time=clock.share(0.6),
            n_jobs=svm.n_jobs,
            verbose=verbose,
        )
        if data.task == "regression" and len(kept) < 4 * FOLDS:  # R² needs several rows in a fold
            search.scoring = "neg_mean_squared_error"
        search._fixed = frozenset(TUNABLE) - set(tuned)
        search.fit(data.X[kept], None if data.y is None else data.y[kept])
        pipeline.set_params(**search.best_params_)
    trial = fitted(plain(pipeline), data, kept, clock.share(0.4))
    predicted = trial.predict(data.X[held])
    y, y_kept = (None, None) if data.y is None else (data.y[held], data.y[kept])
    held_out = scores.scores(data.task, y, predicted, scores.usual(data.task, y_kept))
    final = fitted(pipeline.set_params(svm__verbose=verbose), data, slice(None), clock.share(1))
    description = {
        "features": [vars(feature) for feature in final[0].features_],
        "target": data.target,
        "baseline": scores.usual(data.task, data.y),
        "notes": data.notes,
        "scores": held_out,
        "rows": len(data.X),
    }
    return Study(data, recipe, fold, search, trial, final, TableModel(final[1], description))


def _encoder(data: Dataset, kernel: type[Kernel]) -> Encoder:
    for feature, column in zip(data.features, data.X.T, strict=True):
        if kernel.nonnegative and feature.kind != "category" and (column < 0).any():
            raise ValueError(
                f"Column {feature.name!r} has negative values, which the {kernel.name} kernel "
                "cannot take. Set it aside with --ignore, or use --kernel laplacian."
            )
    return Encoder(data.features, centred=not kernel.of_counts)


def plain(pipeline: Pipeline) -> Pipeline:
    """An unfitted copy, without the cost of probabilities."""
    copy = clone(pipeline)
    return copy.set_params(svm__probability=False) if hasattr(copy[1], "probability") else copy


def fitted(pipeline: Pipeline, data: Dataset, rows: Any, max_time: float | None) -> Pipeline:
    pipeline.set_params(svm__max_time=max_time)
    pipeline.fit(data.X[rows], None if data.y is None else data.y[rows])
    return pipeline.set_params(svm__max_time=None, svm__verbose=False)


def _folds(data: Dataset, rows: Indices, random: np.random.Generator) -> Indices:
    """Shuffled, with each class dealt evenly."""
    order = random.permutation(len(rows))
    if data.task == "classification":
        _, labels, sizes = np.unique(data.y[rows], return_inverse=True, return_counts=True)
        order = order[np.argsort(labels[order], kind="stable")]
        order = order[sizes[labels[order]] >= (_RARE if len(rows) == len(data.X) else 2)]
    fold = np.full(len(rows), -1)
    fold[order] = np.arange(len(order)) % FOLDS
    return fold
