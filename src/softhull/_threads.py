"""How many threads the work in progress may use, and running small jobs side by side."""

import contextvars
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from softhull._arrays import Result

Item = TypeVar("Item")

_STRIP_VALUES = 1e6  # whose pass takes about a millisecond, which repays starting a thread

_count = contextvars.ContextVar("count", default=1)
_abandoned = contextvars.ContextVar[threading.Event | None]("abandoned", default=None)
_deadline = contextvars.ContextVar("deadline", default=math.inf)


class OutOfTime(Exception):
    """Ends the work within `until`."""


class _Abandoned(BaseException):
    """Ends a job because one beside it failed or was interrupted."""


def count() -> int:
    return _count.get()


@contextmanager
def allow(threads: int) -> Iterator[None]:
    token = _count.set(threads)
    try:
        yield
    finally:
        _count.reset(token)


@contextmanager
def until(deadline: float) -> Iterator[None]:
    """Within it, a checkpoint after this time of `time.monotonic` raises OutOfTime."""
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


def checkpoint() -> None:
    """Call this in long loops: Ctrl-C reaches only the main thread by itself."""
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise _Abandoned
    deadline = _deadline.get()
    if deadline < math.inf and time.monotonic() > deadline:
        raise OutOfTime


def in_strips(job: Callable[[slice], Result], rows: int, width: float) -> list[Result]:
    """Share a pass over the rows of a table among the threads, if it is large enough."""
    if rows * width < _STRIP_VALUES:
        return [job(slice(None))]
    strips = min(count(), int(rows * width / _STRIP_VALUES) + 1)
    return side_by_side(
        job, [slice(k * rows // strips, (k + 1) * rows // strips) for k in range(strips)]
    )


def side_by_side(job: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Map `job` over `items`, sharing the allowed threads among them. The caller works too."""
    workers = min(count(), len(items))
    if workers <= 1:
        return [job(item) for item in items]
    each = count() // workers
    waiting = iter(range(len(items)))
    results: dict[int, Result] = {}
    failures: list[BaseException] = []
    abandoned = threading.Event()

    def work() -> None:
        _count.set(each)
        _abandoned.set(abandoned)
        try:
            for i in waiting:
                checkpoint()
                results[i] = job(items[i])
        except BaseException as failure:
            failures.append(failure)
            abandoned.set()

    def help_out(finished: threading.Event) -> None:
        work()
        finished.set()

    # An interrupted `join` would take its thread for ended, so each helper has an event too.
    helpers = dict[threading.Thread, threading.Event]()
    try:
        for _ in range(workers - 1):
            finished = threading.Event()
            context = contextvars.copy_context()
            helper = threading.Thread(target=context.run, args=(help_out, finished), daemon=True)
            helpers[helper] = finished
            helper.start()
        contextvars.copy_context().run(work)
        for finished in helpers.values():
            while not finished.wait(0.05):
                checkpoint()
    finally:
        abandoned.set()  # After Ctrl-C, the helpers end at their next checkpoint.
        for helper in helpers:
            if helper.is_alive():
                helper.join()
    if failures:
        raise next((f for f in failures if not isinstance(f, Exception | _Abandoned)), failures[0])
    return [results[i] for i in range(len(items))]
