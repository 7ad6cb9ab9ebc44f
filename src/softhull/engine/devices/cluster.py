"""Finding a Dask cluster's workers, and being a good guest there."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import distributed

from softhull import _threads

# Seconds: for a first worker, and for one that the cluster has asked for, as from a job queue.
_WAIT_FOR_WORKERS = 30.0
_WAIT_FOR_REQUESTED = 600.0
_PROBE = 2.0  # seconds for a worker to answer the client

_session = ContextVar[ExitStack | None]("session", default=None)
_reachable = WeakKeyDictionary[Any, dict[str, bool]]()  # by client and worker
_probing = threading.Lock()


@contextmanager
def session() -> Iterator[None]:
    """A fit inside a task gives up its worker's thread, which its own tasks may need."""
    with ExitStack() as stack:
        with suppress(ValueError):  # outside a task
            stack.enter_context(distributed.worker_client())
        stack.callback(_session.reset, _session.set(stack))
        yield


def at_end(release: Callable[[], None]) -> None:
    """Of the session, however it ends. An error's traceback would keep the workers' data alive."""
    if stack := _session.get():
        stack.callback(release)


def current_client() -> Any:
    try:
        return distributed.get_client()
    except ValueError:
        raise ValueError(
            "device='dask' needs a dask.distributed.Client. Create one first, as in "
            "Client() or Client(scheduler_address)."
        ) from None


def workers_of(client: Any) -> list[str]:
    if workers := sorted(client.nthreads()):
        return workers
    # An adaptive cluster starts a worker only for a task that waits.
    started = time.monotonic()
    waking = client.submit(int, pure=False)
    try:
        while not (workers := sorted(client.nthreads())):
            requested = getattr(client.cluster, "requested", ())
            limit = _WAIT_FOR_REQUESTED if requested else _WAIT_FOR_WORKERS
            if time.monotonic() > started + limit:
                raise ConnectionError(f"The cluster has had no worker for {limit:g} s.")
            _threads.checkpoint()
            time.sleep(0.05)
    finally:
        waking.release()
    return workers


class _DirectActor(distributed.Actor):  # type: ignore[misc]
    """Skips the scheduler, which Dask itself does only if the whole client is set up for that."""

    @property
    def _worker_rpc(self) -> Any:
        return self._worker.rpc(self._address) if self._worker else self._client.rpc(self._address)


def direct(client: Any, actor: Any) -> Any:
    """The actor, called directly if its worker answers. `direct_to_workers` overrules that."""
    if client.direct_to_workers is not None:
        return actor

    async def answers() -> bool:
        try:
            await asyncio.wait_for(client.rpc(actor._address).identity(), _PROBE)
        except OSError:  # of which TimeoutError is one
            return False
        return True

    with _probing:
        known = _reachable.setdefault(client, {})
        if actor._address not in known:  # Where one is out of reach, none is waited for again.
            known[actor._address] = all(known.values()) and client.sync(answers)
    if known[actor._address]:
        actor.__class__ = _DirectActor
    return actor
