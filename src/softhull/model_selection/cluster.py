"""Trials whose chains run on a device's workers."""

import time
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import sklearn
from sklearn.base import BaseEstimator

from softhull._arrays import Result
from softhull.engine.devices.base import DataLost, Future, Workers
from softhull.engine.models.model import Model
from softhull.model_selection.chains import run_chain
from softhull.model_selection.folds import Data, Fold, prepare
from softhull.model_selection.rules import Outcome, Rules
from softhull.model_selection.trials import Candidate, Chain, Trials

_MOST_LOSSES = 3  # in a row, with no fit done between them


class _Preparation(NamedTuple):
    """What a worker needs, beside the data, to prepare a fold."""

    estimator: BaseEstimator
    parts: list[str]
    rules: Rules
    config: dict[str, object]  # scikit-learn's


class SharedRows:
    """X on the workers, for all the trials of a search."""

    def __init__(self, workers: Workers, X: object) -> None:
        self.workers = workers
        self._X = X
        self.send()

    def send(self) -> None:
        self.future = self.workers.share(self._X)


class RemoteTrials(Trials):
    """The workers hold X, and cut the folds from it."""

    def __init__(self, rows: SharedRows, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._workers = rows.workers
        self._rows = rows
        self._remote_folds: dict[tuple[Hashable, int], Future[Fold | Outcome]] = {}

    def _despite_losses(self, attempt: Callable[[], Result]) -> Result:
        """The client still has all that was shared, so it sends that again."""
        losses = 0
        while True:
            done = len(self.outcomes)
            try:
                return attempt()
            except DataLost:
                losses = 1 if len(self.outcomes) > done else losses + 1
                if losses >= _MOST_LOSSES:
                    raise
            self._remote_folds = {}
            self._rows.send()

    def _fold_as_given(self, number: int) -> Fold:
        def fetch() -> Fold | Outcome:
            (done,) = self._workers.as_completed([self._remote_fold(self._candidate({}), number)])
            return done.result()

        fold = self._despite_losses(fetch)
        if isinstance(fold, Outcome):
            raise ValueError(f"The folds cannot be prepared. {fold.error}")
        return fold

    def batches_of_paths(self) -> list[list[int]]:
        """One, since there may be many workers to fill."""
        return [list(range(len(self.params)))]

    def _run_group(self, chains: list[Chain]) -> None:
        for chain in chains:
            self._announce(chain)
        self._despite_losses(partial(self._run_those_left, chains))

    def _run_those_left(self, chains: list[Chain]) -> None:
        # The monotonic clocks of two machines have nothing in common.
        rules = replace(self.rules, deadline=self.rules.deadline - time.monotonic() + time.time())
        waiting = {}
        for chain in chains:
            if (chain.members[0], chain.number) in self.outcomes:
                continue
            fold = self._remote_fold(self._candidates[chain.members[0]], chain.number)
            job = self._models(chain), self._starts(chain), rules, sklearn.get_config()
            waiting[self._workers.submit(_run, fold, *job)] = chain
        for future in self._workers.as_completed(waiting):
            self._record(waiting[future], future.result())

    def _remote_fold(self, candidate: Candidate, number: int) -> Future[Fold | Outcome]:
        key = candidate.front, number
        if key not in self._remote_folds:
            self._remote_folds = {k: f for k, f in self._remote_folds.items() if k[0] == key[0]}
            data = self._workers.share(
                replace(self.data, X=None, splits=[self.data.splits[number]])
            )
            task = _Preparation(candidate.estimator, self._parts, self.rules, sklearn.get_config())
            self._remote_folds[key] = self._workers.submit(
                _fold, self._rows.future, data, self._workers.share(task)
            )
        return self._remote_folds.pop(key) if candidate.pairwise else self._remote_folds[key]


def _fold(X: object, data: Data, task: _Preparation) -> Fold | Outcome:
    try:
        with sklearn.config_context(**task.config):
            return prepare(task.estimator, replace(data, X=X), 0, task.parts, task.rules.custom)
    except Exception as error:
        return task.rules.failure(error)


def _run(
    fold: Fold | Outcome,
    models: list[BaseEstimator],
    starts: list[Model | None],
    rules: Rules,
    config: dict[str, object],
) -> list[Outcome]:
    if isinstance(fold, Outcome):
        return [fold] * len(models)
    for model in models:
        devices = (name for name in model.get_params() if name.rpartition("__")[2] == "device")
        model.set_params(**{name: "cpu" for name in devices if model.get_params()[name] == "dask"})
    rules = replace(rules, deadline=rules.deadline - time.time() + time.monotonic())
    with sklearn.config_context(**config):
        return run_chain(models, fold, starts, rules)
