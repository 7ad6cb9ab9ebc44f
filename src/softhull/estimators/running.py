"""The surroundings of a fit or a prediction: its threads, its progress bar, and any search."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

import joblib
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from softhull import _threads
from softhull._arrays import Floats, Indices
from softhull.engine.settings import Settings
from softhull.engine.training.functions import Fit


class Supervision(NamedTuple):
    """How a search or a study limits and observes the fits that an estimator makes for it."""

    limited: Callable[[Settings, int], Settings]  # given a fit's own, and its number of rows
    threads: int
    fits: list[Fit]
    warnings: list[str]  # which are then the supervisor's to give

    @classmethod
    def as_they_are(cls) -> "Supervision":
        """With no limits of its own, on the threads that are allowed now."""
        return cls(lambda settings, rows: settings, _threads.count(), [], [])


supervision = ContextVar[Supervision | None]("supervision", default=None)


_groups = ContextVar[Indices | None]("groups", default=None)
_kernel_values = ContextVar[Floats | None]("kernel_values", default=None)


@contextmanager
def supervised(supervisor: Supervision) -> Iterator[None]:
    token = supervision.set(supervisor)
    try:
        yield
    finally:
        supervision.reset(token)


def report(fit: Fit) -> None:
    """Give a fit's warnings to the caller of `fit`, or to its supervisor."""
    supervisor = supervision.get()
    if supervisor:
        supervisor.fits.append(fit)
    for message in fit.warnings:
        warn_of_convergence(message, stacklevel=3)


def warn_of_convergence(message: str, stacklevel: int) -> None:
    supervisor = supervision.get()
    if supervisor:
        supervisor.warnings.append(message)
    else:
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel + 1)


def jobs_allowed(n_jobs: int | None) -> int | None:
    """A supervisor's threads take the place of an estimator's own `n_jobs`."""
    supervisor = supervision.get()
    return supervisor.threads if supervisor else n_jobs


@contextmanager
def keeping_whole(groups: Indices | None) -> Iterator[None]:
    """Within it, the calibration of a fit with a row for each of these keeps the groups whole."""
    token = _groups.set(groups)
    try:
        yield
    finally:
        _groups.reset(token)


def groups_of(count: int) -> Indices | None:
    """For so many rows. A step that resamples leaves rows of no known group."""
    groups = _groups.get()
    return groups if groups is not None and len(groups) == count else None


@contextmanager
def knowing(kernel_values: Floats | None) -> Iterator[None]:
    """Within it, a fit reads its Gram matrix from here. It must be the fit's own, for all rows."""
    token = _kernel_values.set(kernel_values)
    try:
        yield
    finally:
        _kernel_values.reset(token)


def kernel_values_of(count: int) -> Floats | None:
    """For so many rows. Rows of no weight take no part, and the others then have another frame."""
    values = _kernel_values.get()
    return values if values is not None and len(values) == count else None


@cache
def _cores(affinity: int) -> int:
    """joblib also reads the container's quota, which is slow, so ask once for each affinity."""
    return int(joblib.cpu_count())


def thread_count(n_jobs: int | None) -> int:
    cores = _cores(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)
    if n_jobs is None:
        backend, configured = joblib.parallel.get_active_backend()
        limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        limited = limit.isdecimal() and int(limit) > 0
        if limited:  # joblib's worker processes get their share this way
            cores = min(cores, int(limit))
        if backend.nesting_level:
            return cores if limited and backend.nesting_level == 1 else 1
        n_jobs = configured or -1
    return max(1, cores + 1 + int(n_jobs)) if n_jobs < 0 else min(int(n_jobs), 8 * cores)


@contextmanager
def computing(n_jobs: int | None) -> Iterator[None]:
    """Overflow is found by checking results, so NumPy need not warn of it on the way."""
    with _threads.allow(thread_count(n_jobs)), np.errstate(all="ignore"):
        yield


@contextmanager
def progress_bar(title: str, shown: bool) -> Iterator[Callable[..., None] | None]:
    """Yield a function that takes the share done and a remark. The bar goes to standard error."""
    if not shown:
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=1.0)
        yield lambda share, remark="": bar.update(task, completed=share, description=title + remark)
        bar.update(task, completed=1.0)
