"""A study: one estimator's fits on a stream of splits, of which a block at a time is in memory."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from warnings import warn

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import check_cv
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from softhull._arrays import Floats, count_rows
from softhull._sklearn import Arguments, Routed, Scorer, scorers_in
from softhull.engine.devices import device_for
from softhull.engine.devices.lazy import in_memory, on_host
from softhull.estimators.common import Estimator
from softhull.estimators.pipelines import SelfPreparing
from softhull.estimators.reduced import ReducedSet
from softhull.estimators.running import (
    Supervision,
    computing,
    jobs_allowed,
    progress_bar,
    supervised,
    warn_of_convergence,
)
from softhull.model_selection import metrics
from softhull.model_selection.cluster import RemoteTrials, SharedRows
from softhull.model_selection.folds import Data
from softhull.model_selection.rules import Outcome, Rules
from softhull.model_selection.search_cv import SearchCV
from softhull.model_selection.splits import Split, splits_of
from softhull.model_selection.trials import Trials
from softhull.model_selection.wrappers import final_step, svms_in

# A block is closed at so many splits, or at so many indices that they hold. Leave-one-out lies in
# one block, so that all its fits start from one fit of all rows.
_BLOCK_SPLITS = 1500
_BLOCK_INDICES = 2**21


def is_ours(estimator: object) -> bool:
    """Whether it is one of softhull's estimators or searches, alone or at the end of a Pipeline."""
    return isinstance(final_step(estimator)[0], Estimator | ReducedSet | SearchCV | SelfPreparing)


class Study:
    """The arguments are those of scikit-learn's `cross_validate`."""

    def __init__(
        self,
        estimator: BaseEstimator,
        X: Any,
        y: Any,
        groups: Any,
        cv: Any,
        params: Arguments | None,
        scorer: Scorer | None,
        n_jobs: int | None,
        verbose: bool | int,
    ) -> None:
        self.estimator = estimator
        self.X, self.y, self.groups = indexable(on_host(X), in_memory(y), in_memory(groups))
        self.size = count_rows(self.X)
        self.splitter = check_cv(cv, self.y, classifier=is_classifier(estimator))
        self.scorer = scorer
        self._params = {name: on_host(value) for name, value in (params or {}).items()}
        self._routed = self._route(self._params)
        self._last = final_step(estimator)[0]
        own_jobs = getattr(self._last, "n_jobs", None)
        self._n_jobs = jobs_allowed(own_jobs if n_jobs is None else n_jobs)
        self._verbose = bool(verbose)
        self._fits = 0
        self._errors = Counter[str]()
        self._warned = 0
        self._first_warning = ""

    def _route(self, params: Arguments) -> Routed:
        if not sklearn.get_config()["enable_metadata_routing"]:
            return Routed(params, {"groups": self.groups}, {}, {})
        if self.groups is not None:
            raise ValueError(
                "`groups` can only be passed if metadata routing is not enabled. With routing, "
                "pass them in `params`."
            )
        router = MetadataRouter(owner="cross-validation")
        takers = {"fit": self.estimator, "split": self.splitter, "score": self.scorer}
        for method, taker in takers.items():
            if taker is not None:
                mapping = MethodMapping().add(caller="fit", callee=method)
                router.add(**{method: taker}, method_mapping=mapping)
        routed = process_routing(router, "fit", **params)
        found = [dict(routed[name][name]) if takers[name] is not None else {} for name in takers]
        return Routed(found[0], found[1], found[2], {})

    def params_without_splitter(self) -> Arguments:
        """The user's, for a loop on splits that are made already."""
        unused = self._routed.splitter.keys() - self._routed.estimator.keys()
        if not sklearn.get_config()["enable_metadata_routing"]:
            unused = set()
        return {name: value for name, value in self._params.items() if name not in unused}

    def splits(self, y: Any) -> list[Split]:
        """The splitter's, for these targets."""
        return splits_of(self.splitter, self.X, y, self._routed.splitter)

    def rules(self, error_score: float | str, recorded: tuple[str, ...] = ()) -> Rules:
        scorer = self.scorer
        custom = scorer is not None and metrics.is_custom(scorer)
        names = tuple(scorers_in(scorer) or ()) if scorer else ()
        return Rules(scorer, custom, error_score, names, recorded=recorded, once=True)

    def outcomes(
        self, splits: Iterable[Split], total: int, rules: Rules, train_scores: bool = False
    ) -> Iterator[Outcome]:
        """One for each split, in order. `total` is their number, for the progress bar.

        The caller must take them all, and then `report`.
        """
        routed = self._routed
        data = Data(self.X, self.y, routed.estimator, routed.scorer, [], {})
        parts = ["test", "train"][: 1 + train_scores]
        device = device_for(next((svm.device for svm in svms_in(self._last).values()), "cpu"), 1)
        with device.session(), self._running(total) as counter:
            kind: Callable[..., Trials] = Trials
            workers = device.workers()
            if workers:
                kind = partial(RemoteTrials, SharedRows(workers, self.X))
            for block in _blocks(splits):
                trials = kind(
                    self.estimator, replace(data, splits=block), rules, parts, None, counter
                )
                trials.run([trials.add({})], trials.every_fold)
                for number in trials.every_fold:
                    outcome = trials.outcomes[0, number]
                    self._count(outcome.error, outcome.warning)
                    yield outcome

    def scores(self, splits: Iterable[Split], total: int, error_score: float | str) -> Floats:
        """The one test score on each split."""
        outcomes = self.outcomes(splits, total, self.rules(error_score))
        return np.fromiter(map(partial(_one_score, error_score), outcomes), np.float64)

    @contextmanager
    def around_own_loop(self, splits: list[Split]) -> Iterator[Iterator[Split]]:
        """For a caller that fits an estimator on each of the splits that it is given in turn."""
        with self._running(len(splits)) as counter:
            watched = Supervision.as_they_are()

            def in_turn() -> Iterator[Split]:
                for split in splits:
                    yield split
                    counter.advance()
                    self._count("", next(iter(watched.warnings), ""))
                    watched.fits.clear()
                    watched.warnings.clear()

            with supervised(watched):
                yield in_turn()

    @contextmanager
    def _running(self, total: int) -> Iterator["_Counter"]:
        with computing(self._n_jobs), progress_bar("Fitting folds", self._verbose) as progress:
            yield _Counter(progress, total)

    def _count(self, error: str, warning: str) -> None:
        self._fits += 1
        if error:
            self._errors[error] += 1
        if warning:
            self._warned += 1
            self._first_warning = self._first_warning or warning

    def report(self, error_score: float | str = math.nan) -> None:
        """Raise if no fit worked, and otherwise warn once of each kind of trouble."""
        failed = self._errors.total()
        details = "".join(
            f"\n{count} fits: {error}" for error, count in self._errors.most_common(10)
        )
        if failed and failed == self._fits:
            raise ValueError(f"All the {failed} fits failed.{details}")
        if failed:
            message = (
                f"{failed} fits failed out of a total of {self._fits}, and score {error_score}. "
                f"error_score='raise' gives the traceback.{details}"
            )
            warn(message, FitFailedWarning, stacklevel=3)
        if self._warned:
            message = (
                f"{self._warned} of {self._fits} fits are not certified, or gave another warning. "
                f"The first: {self._first_warning}"
            )
            warn_of_convergence(message, stacklevel=3)


class _Counter:
    """Moves the progress bar as fits end."""

    def __init__(self, progress: Callable[[float], None] | None, total: int) -> None:
        self._progress = progress
        self._total = total
        self._done = itertools.count(1)

    def begin(self, trials: Trials, index: int, number: int) -> None:
        pass

    def end(self, trials: Trials, index: int, number: int) -> None:
        self.advance()

    def advance(self) -> None:
        if self._progress:
            self._progress(next(self._done) / self._total)


def _one_score(error_score: float | str, outcome: Outcome) -> float:
    score = outcome.scores.get("test", error_score)
    if isinstance(score, dict):
        raise ValueError("scoring must return a number here. For several, use cross_validate.")
    return float(score)


def _blocks(splits: Iterable[Split]) -> Iterator[list[Split]]:
    block: list[Split] = []
    load = 0.0
    for split in splits:
        block.append(split)
        arrays = split.test, split.listed, split.order, split.columns
        varies = split.order is not None or split.columns is not None
        indices = sum(len(array) for array in arrays if array is not None)
        load += max(varies / _BLOCK_SPLITS, indices / _BLOCK_INDICES)
        if load >= 1:
            yield block
            block = []
            load = 0.0
    if block:
        yield block
