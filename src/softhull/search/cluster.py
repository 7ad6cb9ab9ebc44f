"""Trials whose chains run on a Dask cluster's workers."""

import time
from collections.abc import Hashable
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

import distributed
import sklearn

from softhull.estimators.lazy import is_lazy
from softhull.estimators.warm import Earlier
from softhull.kernels.shards import Sealed, current_client, in_task, workers_of
from softhull.search.chains import Outcome, Rules, failure, run_chain
from softhull.search.folds import Data, Fold, prepare
from softhull.search.trials import Candidate, Chain, Trials


def send(data: Data) -> Any:
    """A future of the data, from which the workers cut the folds."""
    client, lazy = current_client(), is_lazy(data.X)
    workers_of(client)
    rest = replace(data, X=None if lazy else data.X, splits=[])
    (sent,) = client.scatter([Sealed(rest)], broadcast=True, hash=False)
    return client.submit(_joined, sent, client.compute(data.X) if lazy else None)


class ClusterTrials(Trials):
    def __init__(self, sent: Any, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._sent, self._client = sent, current_client()
        self._remote_folds: dict[tuple[Hashable, int], Any] = {}

    def folds_as_given(self) -> list[Fold]:
        candidate = self._candidate({})
        folds = [self._remote_fold(candidate, number).result() for number in self.every_fold]
        for failed in (fold for fold in folds if isinstance(fold, Outcome)):
            raise ValueError(f"The folds cannot be prepared. {failed.error}")
        return folds

    def _run_group(self, chains: list[Chain]) -> None:
        # The monotonic clocks of two machines have nothing in common.
        rules = replace(self.rules, deadline=self.rules.deadline - time.monotonic() + time.time())
        waiting = {}
        for chain in chains:
            models = self._models(chain)
            for model in models:
                model.device = "cpu"
            job = Sealed(models, self._starts(chain), rules, sklearn.get_config())
            fold = self._remote_fold(self._candidates[chain.members[0]], chain.number)
            waiting[self._client.submit(_run, fold, job, pure=False)] = chain
        while waiting:
            try:
                distributed.wait(list(waiting), timeout=1, return_when="FIRST_COMPLETED")
                for future in [future for future in waiting if future.done()]:
                    self._record(waiting.pop(future), future.result())
            except TimeoutError:
                workers_of(self._client)
            except CancelledError:
                raise ConnectionError(
                    "All workers that held the search's data were lost."
                ) from None

    def _remote_fold(self, candidate: Candidate, number: int) -> Any:
        key = candidate.front, number
        if key not in self._remote_folds:
            self._remote_folds = {k: f for k, f in self._remote_folds.items() if k[0] == key[0]}
            split = self.data.splits[number]
            task = Sealed(candidate.estimator, split, self._parts, self.rules, sklearn.get_config())
            (sent,) = self._client.scatter([task], broadcast=True, hash=False)
            self._remote_folds[key] = self._client.submit(_fold, self._sent, sent, pure=False)
        return self._remote_folds[key]


def _joined(sent: Sealed, X: Any) -> Data:
    data: Data = sent.content[0]
    return data if X is None else replace(data, X=X)


def _fold(data: Data, task: Sealed) -> Fold | Outcome:
    estimator, split, parts, rules, config = task.content
    try:
        with sklearn.config_context(**config):
            return prepare(estimator, replace(data, splits=[split]), 0, parts, rules.custom)
    except Exception as error:
        return failure(error, rules)


def _run(fold: Fold | Outcome, job: Sealed) -> list[Outcome]:
    starts: list[Earlier | None]
    rules: Rules
    models, starts, rules, config = job.content
    if isinstance(fold, Outcome):
        return [fold] * len(models)
    rules = replace(rules, deadline=rules.deadline - time.time() + time.monotonic())
    with in_task(threads=1), sklearn.config_context(**config):
        return run_chain(models, fold, starts, rules)
