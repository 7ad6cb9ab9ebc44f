"""What a search tells its progress bar, and scikit-learn's callbacks."""

import itertools
import threading
from collections.abc import Callable

import numpy as np

from softhull._sklearn import CallbackContext, Search
from softhull.model_selection.trials import Trials

_FITS_TO_COME = 25  # A search with no grid does not know its length, so its bar assumes this many.
_REPORT_AFTER = 0.02  # more fits, as a share of those before


class Watcher:
    def __init__(
        self, search: Search, context: CallbackContext, progress: Callable[..., None] | None
    ) -> None:
        """`context` is the callbacks' context of the search."""
        self._search = search
        self._context = context
        self._progress = progress
        self._called = search._has_callbacks()
        self._running: dict[tuple[int, int], CallbackContext] = {}
        self._lock = threading.Lock()
        self._reported = 0  # fits
        self._ids = itertools.count()

    def begin(self, trials: Trials, index: int, number: int) -> None:
        if self._called:
            with self._lock:
                task = self._context.subcontext(
                    task_name="candidate-split-evaluation", task_id=next(self._ids)
                )
                self._running[index, number] = task
                task.call_on_fit_task_begin(**self._training_rows(trials, number, "begin"))

    def end(self, trials: Trials, index: int, number: int) -> None:
        if self._called:
            with self._lock:
                task = self._running.pop((index, number))
                task.call_on_fit_task_end(**self._training_rows(trials, number, "end"))
        if self._progress and self._is_due(trials):
            table = trials.table()
            done = len(trials.outcomes)
            best = np.fmax.reduce(table.mean(axis=1))
            total = done + _FITS_TO_COME if self._search._finds_parameters() else table.size
            self._progress(done / total, "" if np.isnan(best) else f": best score {best:.4f}")

    def _is_due(self, trials: Trials) -> bool:
        """The best score takes a pass over all fits, so with many it is found only now and then."""
        done = len(trials.outcomes)
        due = done >= self._reported * (1 + _REPORT_AFTER) or done < self._reported
        if due:
            self._reported = done
        return due

    def _training_rows(self, trials: Trials, number: int, hook: str) -> dict[str, object]:
        data = trials.data
        split = data.splits[number]
        train = split.train
        X, y = data.rows(trials.estimator, split, train)
        given = data.for_callbacks[hook]
        metadata = given and data.arguments(given, train)
        return {"estimator": self._search, "X": X, "y": y, "metadata": metadata}
