"""Trials whose chains run on a device's workers."""

import time
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import sklearn

from softhull.devices.base import Future, Workers
from softhull.models.model import Model
from softhull.search.chains import Outcome, Rules, failure, run_chain
from softhull.search.folds import Data, Fold, prepare
from softhull.search.trials import Candidate, Chain, Trials


class RemoteTrials(Trials):
    """The workers hold X, and cut the folds from it."""

    def __init__(self, workers: Workers, X: Future[Any], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._workers, self._X = workers, X
        self._remote_folds: dict[tuple[Hashable, int], Future[Fold | Outcome]] = {}

    def _fold_as_given(self, number: int) -> Fold:
        if isinstance(fold := self._remote_fold(self._candidate({}), number).result(), Outcome):
            raise ValueError(f"The folds cannot be prepared. {fold.error}")
        return fold

    def _run_group(self, chains: list[Chain]) -> None:
        # The monotonic clocks of two machines have nothing in common.
        rules = replace(self.rules, deadline=self.rules.deadline - time.monotonic() + time.time())
        waiting = {}
        for chain in chains:
            self._announce(chain)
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
            task = candidate.estimator, self._parts, self.rules, sklearn.get_config()
            self._remote_folds[key] = self._workers.submit(
                _fold, self._X, data, self._workers.share(task)
            )
        return self._remote_folds.pop(key) if candidate.pairwise else self._remote_folds[key]


def _fold(X: Any, data: Data, task: tuple[Any, list[str], Rules, dict[str, Any]]) -> Fold | Outcome:
    estimator, parts, rules, config = task
    try:
        with sklearn.config_context(**config):
            return prepare(estimator, replace(data, X=X), 0, parts, rules.custom)
    except Exception as error:
        return failure(error, rules)


def _run(
    fold: Fold | Outcome,
    models: list[Any],
    starts: list[Model | None],
    rules: Rules,
    config: dict[str, Any],
) -> list[Outcome]:
    if isinstance(fold, Outcome):
        return [fold] * len(models)
    for model in models:
        devices = (name for name in model.get_params() if name.rpartition("__")[2] == "device")
        model.set_params(**{name: "cpu" for name in devices if model.get_params()[name] == "dask"})
    rules = replace(rules, deadline=rules.deadline - time.time() + time.monotonic())
    with sklearn.config_context(**config):
        return run_chain(models, fold, starts, rules)
