"""Tuning on most of the rows, scoring on the rest, and the final fit on all."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from softhull._arrays import Indices, Matrix
from softhull.automatic.choice import Folding, choose
from softhull.automatic.growth import parameters_of
from softhull.automatic.rows import Pair
from softhull.automatic.wishes import Clock
from softhull.cli.training import cautions, scores, splits
from softhull.cli.training.dataset import Dataset
from softhull.cli.training.fitting import Fitter, plain
from softhull.cli.training.recipe import TUNABLE, Recipe
from softhull.cli.training.scores import Answers, Scores
from softhull.cli.training.splits import Split
from softhull.cli.training.targets import Label
from softhull.encoding import matrices
from softhull.encoding.columns import Encoder
from softhull.engine.kernels.base import Kernel
from softhull.estimators.reduced import ReducedSet
from softhull.estimators.running import computing, progress_bar
from softhull.explanation import background
from softhull.model_selection.search_cv import SearchCV
from softhull.tables import expectations
from softhull.tables.description import Description, Learned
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


def run(data: Dataset, recipe: Recipe, verbose: bool) -> Study:
    clock = Clock(recipe.max_time)
    automatic = recipe.is_automatic(data)
    svms = recipe.estimators(data)
    recipe.main_metric(data)  # A wrong one is refused before the work.
    split = splits.plan(data, recipe.seed)
    fitter = Fitter(data, recipe, split)
    search: SearchCV | None
    with computing(svms[0].n_jobs):
        if automatic:
            pipeline, search = _chosen(fitter, Clock(clock.share(0.3)), verbose)
        else:
            pipeline, search = _best_of(svms, fitter, clock, verbose)
        trial = None
        if not data.test:
            encoder = pipeline[0] if automatic else None  # which was fitted on just these rows
            trial = fitter.fitted(
                fitter.for_scoring(pipeline), split.kept, Clock(clock.share(0.4)), encoder
            )
        parameters_of(pipeline[1]).set_params(verbose=verbose)
        final = fitter.fitted(pipeline, np.arange(data.rows), clock)
    trial = trial or final

    answers = _answers(trial, data, split.held, data.labels)
    found = _scores(data, recipe, split, answers)
    warnings = cautions.of_table(data)
    warnings += cautions.of_scores(found, bool(recipe.given.get("class_weight")))
    if data.task == "novelty":
        warnings += cautions.of_detector(found, final[1].nu, bool(data.order) and not data.test)
    description = _description(data, final[0], found, warnings)
    learned = Learned(final[0].maps_, summary_of(final, data, np.arange(data.rows)))
    model = TableModel(final[1], description, learned)
    return Study(data, recipe, split, search, trial, final, answers, model)


def summary_of(model: Pipeline, data: Dataset, rows: Indices) -> Matrix:
    """The background against which the model of these rows is explained."""
    return background.summary(
        model[0].transform(data.X[rows[background.summarised_rows(len(rows))]])
    )


def _chosen(fitter: Fitter, clock: Clock, verbose: bool) -> tuple[Pipeline, SearchCV]:
    """As AutoSVC and AutoSVR choose. In an order of time, the latest folds count."""
    data = fitter.data
    recipe = fitter.recipe
    split = fitter.split
    scoring, folds = _scoring_and_folds(data, recipe, split)
    pairs = [Pair(*pair) for pair in (folds[::-1] if data.order else folds)]
    wishes = recipe.wishes(data, "neg_mean_squared_error" if scoring == "r2" else scoring)
    with progress_bar("Searching", verbose) as progress:
        folding = Folding(pairs, just_enough=True)
        choice = choose(fitter.rows(split.kept), folding, wishes, clock, progress)
    return Pipeline([("encode", choice.encoder), ("svm", choice.svm)]), choice.search


def _best_of(
    svms: list[BaseEstimator], fitter: Fitter, clock: Clock, verbose: bool
) -> tuple[Pipeline, SearchCV | None]:
    """Where flags fix a part of the model, the search finds the rest."""
    data = fitter.data
    recipe = fitter.recipe
    split = fitter.split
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
    return pipeline, search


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
    scoring, folds = _scoring_and_folds(data, recipe, split)
    jobs = pipeline.get_params()["svm__n_jobs"]
    search = SearchCV(plain(pipeline), None, folds, scoring, refit=False, max_time=seconds)
    search.set_params(n_jobs=jobs, verbose=verbose)
    search._fixed = frozenset(TUNABLE) - set(recipe.tuned(pipeline[1]))
    pipeline.set_params(**search.fit(data.X[split.kept], data.targets(split.kept)).best_params_)
    return search


def _scoring_and_folds(
    data: Dataset, recipe: Recipe, split: Split
) -> tuple[str | None, list[splits.Pair]]:
    metric = recipe.main_metric(data)
    folds = split.tuning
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
    return scoring, folds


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
