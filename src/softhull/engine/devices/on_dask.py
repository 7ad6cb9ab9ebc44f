"""The built-in kernels on a Dask cluster. Each worker computes the products of its own rows."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import NamedTuple

import distributed
import numpy as np
from numpy.typing import NDArray

from softhull._arrays import Floats, Indices, Matrix, Numeric, Reals, spans
from softhull.engine.devices import cluster
from softhull.engine.devices.base import CPU, BlockCheck, Device, Workers
from softhull.engine.devices.cluster import current_client
from softhull.engine.devices.design import RemoteDesign
from softhull.engine.devices.lazy import is_lazy
from softhull.engine.devices.shards import DaskRows, Shards
from softhull.engine.devices.tasks import DaskWorkers
from softhull.engine.kernels.base import BuiltInKernel, PreparedPoints
from softhull.engine.kernels.builtin import Linear
from softhull.engine.kernels.computed import ComputedMatrix, CrossMatrix, LinearMatrix
from softhull.engine.kernels.frame import Frame
from softhull.engine.kernels.matrix import KernelMatrix
from softhull.engine.kernels.points import Points

Bits = NDArray[np.uint8]

_STRIP_VALUES = 2**19  # of the columns' points in one task
_LOCAL_ROWS = 4096  # a block with no more is computed here, as its points are smaller than it is
_ROUND_TRIP = 5e6  # nominal nanoseconds; a product over few rows that takes less is done here
_TASK_WORK = 3e11  # multiply-adds; an abandoned fit leaves its workers busy for no longer


class DaskDevice(Device):
    name = "dask"

    def _matrix(
        self, kernel: BuiltInKernel, frame: Frame, X: Numeric
    ) -> tuple[KernelMatrix, PreparedPoints]:
        prepared = PreparedPoints(kernel, ShardedPoints(kernel, frame, X))
        kind = ShardedLinearMatrix if isinstance(kernel, Linear) else ShardedMatrix
        return kind(prepared), prepared

    def session(self) -> AbstractContextManager[None]:
        return cluster.session()

    def design(self, X: Numeric, bias: float) -> RemoteDesign:
        return RemoteDesign(
            self.distribute(X if isinstance(X, DaskRows) else CPU.design(X, bias).X), bias
        )

    def hold(self, X: object, check: BlockCheck) -> DaskRows | None:
        return DaskRows.of(X, check) if is_lazy(X) else None

    def distribute(self, X: Numeric) -> DaskRows:
        return (
            X if isinstance(X, DaskRows) else DaskRows(Shards.of(current_client(), X), X.shape[1])
        )

    def workers(self) -> Workers:
        return DaskWorkers()

    def connection(self, address: str | None) -> AbstractContextManager[object]:
        local = {
            "dashboard_address": None,
            "host": "127.0.0.1",
            "threads_per_worker": 1,
            "direct_to_workers": True,
        }
        client: AbstractContextManager[object]
        client = distributed.Client(address, timeout=10) if address else distributed.Client(**local)
        return client


class _Route(NamedTuple):
    """Some rows, as a bit for each row of each shard."""

    rows: Indices
    masks: list[Bits | None]
    ends: Indices  # of each shard's part of the results
    position: Indices  # of each row in the joined results


class ShardedPoints(Points):
    """The workers hold the values, as a `PreparedPoints` each."""

    def __init__(self, kernel: BuiltInKernel, frame: Frame, X: Numeric) -> None:
        raw = X.shards if isinstance(X, DaskRows) else Shards.of(current_client(), X)
        self._shards = raw.derive(_place, raw.everywhere(kernel, frame))
        self._X = X
        self._frame = frame
        self._routes = list[_Route]()
        norms, stored = zip(*self._shards.map(_survey, raw.everywhere()), strict=True)
        super().__init__(np.empty(0), X.shape[0], len(frame.centre))
        self.__dict__["squared_norms"] = np.concatenate(norms)
        self._stored = sum(stored)

    @cached_property
    def absolute_sums(self) -> Floats:
        return np.concatenate(self._shards.map(_absolute_sums, self._shards.everywhere()))

    @property
    def filled(self) -> float:
        return float(self._stored / self.count)

    @property
    def sparse(self) -> bool:
        return self._frame.sparse

    def fetch(self, rows: Indices) -> Points:
        return self._frame.place(self._X[rows])

    def _route(self, rows: Indices) -> _Route:
        """The active rows stay the same for many rounds, so their route is kept."""
        for route in self._routes:
            if np.array_equal(route.rows, rows):
                return route
        wanted = np.zeros(self.count, bool)
        wanted[rows] = True
        before = np.append(0, np.cumsum(wanted))
        masks = [np.packbits(wanted[s]) if wanted[s].any() else None for s in self._shards.spans]
        route = _Route(rows.copy(), masks, before[self._shards.bounds[1:]], before[rows])
        self._routes = [route, *self._routes[:1]]
        return route

    def by_row(self, rows: Indices, function: Callable[..., Reals], *arguments: object) -> Reals:
        """function(shard, mask, *arguments) has a value for each row along its last axis."""
        route = self._route(rows)
        each = [None if mask is None else (mask, *arguments) for mask in route.masks]
        return np.hstack(self._shards.map(function, each))[..., route.position]

    def _total(self, rows: Indices, function: Callable[..., Floats], weight: Floats) -> Floats:
        route = self._route(rows)
        parts = np.split(np.bincount(route.position, weight), route.ends[:-1])
        each = [None if m is None else (m, w) for m, w in zip(route.masks, parts, strict=True)]
        return np.asarray(sum(self._shards.map(function, each)))

    def project(self, rows: Indices, direction: Floats) -> Floats:
        return np.asarray(self.by_row(rows, _project, direction) if len(rows) else np.empty(0))

    def combine(self, rows: Indices, coef: Floats) -> Floats:
        return np.asarray(np.zeros(self.width) + self._total(rows, _combine, coef))

    def scatter(self, rows: Indices, weight: Floats) -> Floats:
        return np.asarray(np.zeros((self.width,) * 2) + self._total(rows, _scatter, weight))

    def with_unit_columns(self, rows: Indices) -> None:
        return None


class ShardedMatrix(ComputedMatrix):
    local = False

    @property
    def _points(self) -> ShardedPoints:
        assert isinstance(self.prepared.points, ShardedPoints)
        return self.prepared.points

    def _fetch(self, rows: Indices) -> PreparedPoints:
        return PreparedPoints(self.prepared.kernel, self._points.fetch(rows))

    def _here(self, rows: Indices) -> KernelMatrix:
        return ComputedMatrix(self._fetch(rows), self._single)

    def fill(self, rows: Indices, columns: Indices, out: Reals) -> None:
        if not (len(rows) and len(columns)):
            return
        if rows is columns:
            own = np.arange(len(rows))
            self._here(rows).fill(own, own, out)
        elif len(rows) <= _LOCAL_ROWS:
            both = self._here(np.append(rows, columns))
            both.fill(np.arange(len(rows)), np.arange(len(rows), both.size), out)
        else:
            for j in self._strips(len(rows), len(columns)):
                out[j, : len(rows)] = self._points.by_row(
                    rows, _block, self._fetch(columns[j]), self._single
                )

    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        out = np.zeros(len(rows))
        if not (len(rows) and len(columns)):
            return out
        few = 8 * len(rows) < self.size and len(rows) * self._points.filled < _STRIP_VALUES
        if few and self.block_work(len(rows), len(columns)) < _ROUND_TRIP:
            both = self._here(np.append(rows, columns))
            return both.product(np.arange(len(rows)), np.arange(len(rows), both.size), coef)
        for j in self._strips(len(rows), len(columns)):
            sources = self._fetch(columns[j])
            out += self._points.by_row(rows, _product, sources, self._single, coef[j])
        return out

    def _strips(self, rows: int, columns: int) -> list[slice]:
        work = self.cost * min(rows, self.size / len(self._points._shards.spans))
        size = min(_STRIP_VALUES / (8 + self._points.filled), _TASK_WORK / work)
        return list(spans(columns, max(size, 256)))


class ShardedLinearMatrix(LinearMatrix, ShardedMatrix):
    """Blocks as for any sharded kernel, and products through the normal vector."""


# The rest runs on the workers.


def _place(block: Matrix, kernel: BuiltInKernel, frame: Frame) -> PreparedPoints:
    return PreparedPoints(kernel, frame.place(block))


def _survey(shard: PreparedPoints) -> tuple[Floats, int]:
    return shard.points.squared_norms, len(shard.points.values)


def _absolute_sums(shard: PreparedPoints) -> Floats:
    return shard.points.absolute_sums


def _marked(mask: Bits) -> Indices:
    return np.flatnonzero(np.unpackbits(mask).view(bool))


def _product(
    shard: PreparedPoints, mask: Bits, sources: PreparedPoints, single: bool, coef: Floats
) -> Floats:
    return CrossMatrix(shard, sources, single).product(_marked(mask), np.arange(len(coef)), coef)


def _block(shard: PreparedPoints, mask: Bits, sources: PreparedPoints, single: bool) -> Reals:
    rows = _marked(mask)
    columns = np.arange(sources.points.count)
    out = np.empty((len(columns), len(rows)), np.float32 if single else np.float64)
    CrossMatrix(shard, sources, single).fill(rows, columns, out)
    return out


def _project(shard: PreparedPoints, mask: Bits, direction: Floats) -> Floats:
    return shard.points.project(_marked(mask), np.array(direction))


def _combine(shard: PreparedPoints, mask: Bits, coef: Floats) -> Floats:
    return shard.points.combine(_marked(mask), coef)


def _scatter(shard: PreparedPoints, mask: Bits, weight: Floats) -> Floats:
    return shard.points.scatter(_marked(mask), weight)
