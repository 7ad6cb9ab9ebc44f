"""How many threads the work in progress may use, and running small jobs side by side."""

import contextvars
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_count = contextvars.ContextVar("count", default=1)
_abandoned = contextvars.ContextVar[threading.Event | None]("abandoned", default=None)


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


def checkpoint() -> None:
    """Call this in long loops: Ctrl-C reaches only the main thread by itself."""
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise _Abandoned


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

    helpers = [
        threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True)
        for _ in range(workers - 1)
    ]
    try:
        for helper in helpers:
            helper.start()
        contextvars.copy_context().run(work)
        for helper in helpers:
            while helper.is_alive():
                checkpoint()
                helper.join(0.05)
    finally:
        abandoned.set()
    if failures:
        raise next((f for f in failures if not isinstance(f, Exception | _Abandoned)), failures[0])
    return [results[i] for i in range(len(items))]


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread, so that its results do not depend on its thread count.

    The setting is process-wide, so the first thread in makes it and the last one out undoes it.
    """

    def __init__(self) -> None:
        self._limit: Any = None
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limit = _blas().limit(limits=1)
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.restore_original_limits()


serial_blas = _SerialBlas()
