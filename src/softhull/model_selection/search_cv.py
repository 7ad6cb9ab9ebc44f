"""SearchCV: GridSearchCV's face on the shared trials."""

import itertools
import math
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.stats import rankdata
from sklearn import get_config
from sklearn.base import BaseEstimator, clone, is_classifier, is_outlier_detector
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.model_selection import (
    BaseCrossValidator,
    GroupKFold,
    ParameterGrid,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils import indexable

from softhull._arrays import Indices, count_rows
from softhull._pickling import PickledByPublicName
from softhull._sklearn import (
    Arguments,
    CallbackContext,
    Interval,
    Results,
    Scorer,
    Search,
    check_parameters,
    with_callbacks,
)
from softhull.engine.devices import device_for
from softhull.engine.devices.base import Device
from softhull.engine.devices.lazy import in_memory, on_host
from softhull.estimators import converter
from softhull.estimators.base import BaseSVM
from softhull.estimators.inputs import Constraints
from softhull.estimators.pipelines import SelfPreparing
from softhull.estimators.running import (
    computing,
    jobs_allowed,
    keeping_whole,
    knowing,
    progress_bar,
    warn_of_convergence,
)
from softhull.formats import migrations
from softhull.formats.schema import FORMAT, State
from softhull.model_selection import automatic, metrics, one_class, pooling, precision
from softhull.model_selection.cluster import RemoteTrials, SharedRows
from softhull.model_selection.folds import Data
from softhull.model_selection.rules import Outcome, Rules
from softhull.model_selection.splits import numbered_groups, splits_of
from softhull.model_selection.trials import Trials
from softhull.model_selection.watching import Watcher
from softhull.model_selection.wrappers import final_step, fit_prefix, svms_in


class SearchCV(PickledByPublicName, Search):
    """Cross-validated search over an SVM's parameters, in place of GridSearchCV.

    Parameters
    ----------
    estimator : one of softhull's estimators, alone or inside any wrappers
        A Pipeline's earlier steps are fitted once for each fold, on its training rows.
    param_grid : dict or list of dicts, default=None
        As for GridSearchCV. None finds gamma, C, epsilon and NuSVC's nu from the data.
    cv : int, splitter or iterable of splits, default=5
        With a number, the folds keep the `groups` that `fit` is given whole.
    scoring, refit, error_score, return_train_score
        As for GridSearchCV. With no `scoring`, a one-class model's score is the share of rows that
        it accepts, and the best is the tightest that still rejects about nu of them. A regression
        of a quantile other than 0.5 is scored by minus its mean pinball loss.
        Where a fold has one row, or no fold has two classes, the score is that of all held-out
        answers together.
    tune_rest : bool, default=False
        Whether to find, for each candidate of the grid, the SVM's parameters that it leaves out.
    max_time : float, default=None
        Seconds after which the search ends with the best so far, and warns. The refit follows.
    n_jobs : int, default=None
        Threads for the search, as for the estimators. They never change the result.
    verbose : bool, default=False
        Whether to show a progress bar with the best score so far, on standard error.

    Attributes
    ----------
    cv_results_ : dict of arrays
        As for GridSearchCV. A fit that was abandoned or not reached has the score NaN.
    best_estimator_, best_params_, best_score_, best_index_, scorer_, n_splits_, refit_time_
        As for GridSearchCV.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **Search._parameter_constraints,
        "param_grid": [dict, list, None],
        "tune_rest": ["boolean"],
        "max_time": [Interval(Real, 0, None, closed="right"), None],
        "n_jobs": BaseSVM._parameter_constraints["n_jobs"],
    }

    _fixed: frozenset[str] = frozenset()  # parameters that a search with no grid leaves alone

    def __init__(
        self,
        estimator: BaseEstimator,
        param_grid: Arguments | list[Arguments] | None = None,
        cv: Any = 5,
        scoring: Any = None,
        *,
        refit: bool | str | Callable[[Results], int] = True,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        tune_rest: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.error_score = error_score
        self.return_train_score = return_train_score
        self.tune_rest = tune_rest
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        converter.register(cls)

    @with_callbacks
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, and refit the best candidate on all rows.

        `groups` goes to the splitter and to the SVM's calibration, and `sample_weight` to the SVM
        and the scorer. Names of the form `step__name` go to a pipeline's steps.
        """
        check_parameters(self)
        deadline = time.monotonic() + (self.max_time or math.inf)
        scorer, each, metric = self._scorers()
        data = self._data(X, y, params)
        rules = Rules(
            scorer, self._is_custom(scorer), self.error_score, tuple(each or ()), deadline
        )
        rules = pooling.where_needed(rules, self.estimator, data, races=self._finds_parameters())
        told = {"estimator": self, "X": data.X, "y": data.y}
        begin, end = (told | {"metadata": data.for_callbacks[hook]} for hook in ("begin", "end"))
        root = self._callback_context(subtasks=1 + (self.refit is not False))
        root.call_on_fit_task_begin(**begin)
        # A missing device gives one clear error here, in place of many failed fits.
        device = device_for(self._device(), 1)
        with device.session():
            trials = self._search(data, rules, root, device)
        _report(trials, certified=not self._finds_parameters())
        results, multimetric = self._results(trials)
        if multimetric and callable(self.scoring):
            self._check_refit(
                [name.removeprefix("mean_test_") for name in results if "mean_test_" in name]
            )
            metric = str(self.refit)
        found: dict[str, Any] = {"cv_results_": results, "multimetric_": multimetric}
        if self.refit or not multimetric:
            best = self._best(metric, results)
            if not callable(self.refit):
                score = results[f"mean_test_{metric}"][best]
                if np.isnan(score):
                    best, score = _best_unfinished(trials)
                found["best_score_"] = score
            found |= {"best_index_": best, "best_params_": results["params"][best]}
        if self.refit:
            started = time.perf_counter()
            model = clone(self.estimator)
            model.set_params(**clone(found["best_params_"], safe=False))
            task = root.subcontext(task_name="refit-with-best-params")
            with task.propagate_callback_context(model):
                task.call_on_fit_task_begin(**begin)
                with keeping_whole(data.groups), knowing(trials.kernel_values(best)):
                    model.fit(data.X, *([] if y is None else [data.y]), **data.fit_params)
            task.call_on_fit_task_end(**end)
            found |= {"best_estimator_": model, "refit_time_": time.perf_counter() - started}
            if hasattr(model, "feature_names_in_"):
                found["feature_names_in_"] = model.feature_names_in_
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.update(found, n_splits_=len(data.splits))
        self.scorer_ = each or scorer
        root.call_on_fit_task_end(**end)
        return self

    def __getstate__(self) -> State:
        return {**vars(self), "_format": FORMAT}

    def __setstate__(self, stored: State) -> None:
        state = migrations.search(stored)
        del state["_format"]
        self.__dict__.update(state)

    def _finds_parameters(self) -> bool:
        return self.param_grid is None or self.tune_rest

    def _is_custom(self, scorer: Scorer) -> bool:
        return self.scoring is not None and metrics.is_custom(scorer)

    def _grid_values(self) -> Iterator[tuple[str, object]]:
        """Each value in the grid, after the name of its parameter."""
        grids = self.param_grid if isinstance(self.param_grid, list) else [self.param_grid or {}]
        for grid in ParameterGrid(grids).param_grid:
            for name, values in grid.items():
                yield from ((name, value) for value in values)

    def _device(self) -> object:
        """That of the first SVM in the estimator, or else among the values of the grid."""
        for part in itertools.chain([self.estimator], (value for _, value in self._grid_values())):
            for svm in svms_in(part).values():
                return svm.device
        if isinstance(final_step(self.estimator)[0], SelfPreparing):
            return "cpu"
        kind = type(final_step(self.estimator)[0])
        raise TypeError(
            "SearchCV takes one of softhull's estimators, alone or inside wrappers; not "
            f"{kind.__module__}.{kind.__name__}."
        )

    def _usual_scorer(self) -> Callable[..., float] | None:
        found = list(svms_in(final_step(self.estimator)[0]).values())
        svm = found[0] if len(found) == 1 else self.estimator
        if is_outlier_detector(svm) and not hasattr(svm, "score"):
            return one_class.accepted
        quantiles = self._quantiles()
        if quantiles <= {0.5}:
            return None
        if len(quantiles) > 1:
            raise ValueError(
                f"The candidates fit the quantiles {sorted(quantiles)}, whose losses cannot be "
                "compared. Search for each quantile by itself, or give a scoring."
            )
        scorer: Callable[..., float]
        scorer = make_scorer(mean_pinball_loss, alpha=quantiles.pop(), greater_is_better=False)
        return scorer

    def _quantiles(self) -> set[float]:
        """Those that the final step of some candidate fits."""
        names = (name.rpartition("__")[2] for name, _ in self._grid_values())
        values = (value for _, value in self._grid_values())
        varies = "quantile" in names or any(map(svms_in, values))
        found = set()
        for params in ParameterGrid(self.param_grid) if varies else [{}]:
            candidate = clone(self.estimator).set_params(**clone(params, safe=False))
            last = final_step(candidate)[0]
            for svm in list(svms_in(last).values()) or [last]:
                quantile = getattr(svm, "quantile", 0.5)
                if isinstance(quantile, Real) and 0 < float(quantile) < 1:  # Others fail to fit.
                    found.add(float(quantile))
        return found

    def _data(self, X: Any, y: Any, params: Arguments) -> Data:
        X, y = indexable(on_host(X), in_memory(y))
        params = {name: on_host(value) for name, value in params.items()}
        groups = params.get("groups")
        groups = None if groups is None else numbered_groups(groups, count_rows(X))
        by_groups = groups is not None and (self.cv is None or isinstance(self.cv, Integral))
        if by_groups:
            del params["groups"]
        fit_params, split_params, score_params, for_callbacks = self._routed(params)
        if "sample_weight" in fit_params and not get_config()["enable_metadata_routing"]:
            prefix = fit_prefix(self.estimator)
            fit_params[f"{prefix}sample_weight"] = fit_params.pop("sample_weight")
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        if groups is not None and by_groups:
            splitter = _keeping_groups_whole(splitter, groups)
            split_params["groups"] = groups
        splits = splits_of(splitter, X, y, split_params)
        return Data(X, y, fit_params, score_params, splits, for_callbacks, groups)

    def _search(self, data: Data, rules: Rules, root: CallbackContext, device: Device) -> Trials:
        parts = ["test", "train"][: 1 + self.return_train_score]
        metric = self.refit if isinstance(self.refit, str) else None
        kind: Callable[..., Trials] = Trials
        workers = device.workers()
        if workers:
            kind = partial(RemoteTrials, SharedRows(workers, data.X))
        grid = None if self.param_grid is None else ParameterGrid(self.param_grid)
        if grid is not None and not len(grid):
            raise ValueError("No fits were performed: param_grid has no candidates.")
        fits = None if grid is None or self.tune_rest else len(grid) * len(data.splits)
        task = root.subcontext(task_name="search", max_subtasks=fits, sequential_subtasks=False)
        task.call_on_fit_task_begin(estimator=self)
        with (
            computing(jobs_allowed(self.n_jobs)),
            progress_bar("Searching", bool(self.verbose)) as progress,
        ):
            watcher = Watcher(self, task, progress)

            def new_trials(estimator: BaseEstimator, data: Data) -> Trials:
                return kind(estimator, data, rules, parts, metric, watcher)

            labelled = rules.scorer is not one_class.accepted
            search = automatic.search if labelled else automatic.search_without_labels
            if grid is None:
                trials = search(self.estimator, data, new_trials, self._fixed)
            elif self.tune_rest:
                trials = automatic.for_each_of(grid, search, self.estimator, data, new_trials)
            else:
                trials = new_trials(self.estimator, data)
                for params in grid:
                    trials.add(params)
                if self._may_fit_roughly():
                    precision.run_grid(trials)
                else:
                    trials.run_all()
        task.call_on_fit_task_end(estimator=self)
        return trials

    def _may_fit_roughly(self) -> bool:
        """Whether the winner has the best mean of a test score whose drift is known."""
        usual = self.scoring in precision.SCORINGS and self._quantiles() <= {0.5}
        return usual and not (callable(self.refit) or self.return_train_score)

    def _results(self, trials: Trials) -> tuple[Results, bool]:
        """`cv_results_`, and whether it has several metrics."""
        example = next((o.scores["test"] for o in trials.outcomes.values() if o.scores), None)
        if trials.rules.metrics:
            example = dict.fromkeys(trials.rules.metrics)
        several = isinstance(example, dict)
        records = []
        for place in itertools.product(range(len(trials.params)), trials.every_fold):
            outcome = trials.outcomes.get(place, Outcome({}))
            record = {"fit_time": outcome.fit_time, "score_time": outcome.score_time}
            for part in ("test", "train"):
                score = outcome.scores.get(part, self.error_score if outcome.error else np.nan)
                if isinstance(example, dict) and not isinstance(score, dict):
                    score = dict.fromkeys(example, score)
                record[f"{part}_scores"] = score
            records.append(record)
        with warnings.catch_warnings():  # the cause of each missing score has been given
            warnings.filterwarnings("ignore", "One or more of the .* scores are non-finite")
            results = self._table(trials.params, len(trials.every_fold), records)
        _average_scorable_folds(results, len(trials.every_fold))
        if trials.rules.scorer is one_class.accepted:
            results["rank_test_score"] = one_class.ranks(trials)
        return results, several


converter.register(SearchCV)


def _keeping_groups_whole(splitter: BaseCrossValidator, groups: Indices) -> BaseCrossValidator:
    """In the place of the folds that a number stands for. With fewer groups, each is a fold."""
    count = min(splitter.n_splits, int(groups.max()) + 1)
    if count < 2:
        raise ValueError("All rows are of one group, so no fold can hold out a whole one.")
    return (StratifiedGroupKFold if isinstance(splitter, StratifiedKFold) else GroupKFold)(count)


def _average_scorable_folds(results: Results, count: int) -> None:
    """A fold on which no candidate has a score would make every mean NaN, and so is left out."""
    for metric in [
        name.removeprefix("mean_test_") for name in results if name.startswith("mean_test_")
    ]:
        table = np.array([results[f"split{k}_test_{metric}"] for k in range(count)], np.float64)
        scorable = table[~np.isnan(table).all(axis=1)]
        if 0 < len(scorable) < count:
            means = scorable.mean(axis=0)
            results[f"mean_test_{metric}"] = means
            results[f"std_test_{metric}"] = scorable.std(axis=0)
            ranks = rankdata(-np.nan_to_num(means, nan=-np.inf), "min")
            results[f"rank_test_{metric}"] = ranks.astype(np.int32)


def _best_unfinished(trials: Trials) -> tuple[int, float]:
    """By the mean over the folds that were scored; with none, the first that has not failed."""
    table = np.ma.masked_invalid(trials.table())
    if table.count():
        return int(table.mean(axis=1).argmax()), float(table.mean(axis=1).max())
    if not trials.out_of_time():
        raise ValueError(
            "No candidate has a score on any fold, so none is the best. The scoring may be "
            "undefined on such folds, as AUC is for one class and R² for one row. "
            "error_score='raise' shows an error of the scorer's."
        )
    failed = {index for (index, _), outcome in trials.outcomes.items() if outcome.error}
    return min(set(range(len(table))) - failed, default=0), math.nan


def _report(trials: Trials, certified: bool) -> None:
    """Raise if no fit worked, and otherwise warn of those that did not."""
    outcomes = [(trials.params[i], outcome) for (i, _), outcome in sorted(trials.outcomes.items())]
    total = len(trials.params) * len(trials.every_fold)
    failed = [(params, outcome.error) for params, outcome in outcomes if outcome.error]
    first = {error: params for params, error in reversed(failed)}
    details = "".join(
        f"\n{count} fits, such as {first[error]}: {error}"
        for error, count in Counter(error for _, error in failed).most_common(10)
    )
    if len(failed) == len(outcomes) and (len(failed) == total or not trials.out_of_time()):
        raise ValueError(f"All the {len(failed)} fits failed.{details}")
    if failed:
        message = (
            f"{len(failed)} fits failed out of a total of {total}, and score "
            f"{trials.rules.error_score}. error_score='raise' gives the traceback.{details}"
        )
        warnings.warn(message, FitFailedWarning, stacklevel=3)
    unscorable = trials.unscorable_folds()
    if unscorable:
        message = (
            f"No candidate has a score on the folds {unscorable}, so the means are of the other "
            f"{len(trials.every_fold) - len(unscorable)}."
        )
        warnings.warn(message, FitFailedWarning, stacklevel=3)
    warned = [(params, outcome.warning) for params, outcome in outcomes if outcome.warning]
    if certified and warned:
        message = (
            f"{len(warned)} of {total} fits gave a warning, first {warned[0][0]}: {warned[0][1]}"
        )
        warn_of_convergence(message, stacklevel=3)
    shortfall = one_class.shortfall(trials) if trials.rules.scorer is one_class.accepted else ""
    if shortfall:
        warn_of_convergence(shortfall, stacklevel=3)
    if trials.out_of_time():
        complete = np.count_nonzero(~np.isnan(trials.table()).any(axis=1))
        message = (
            f"The search ran out of time, with {complete} of {len(trials.params)} candidates "
            "scored on every fold. The result is the best so far. Raise max_time for a better one."
        )
        warn_of_convergence(message, stacklevel=3)
