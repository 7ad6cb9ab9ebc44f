"""Matrices of built-in kernels, whose entries the core computes when they are needed."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from softhull import _core, _threads
from softhull._arrays import Floats, Indices, Reals, spans
from softhull.kernels.base import PreparedPoints
from softhull.kernels.matrix import KernelMatrix, LowRankMatrix

_WORK = 1.5e9  # multiply-adds for a thread in one call of the core, which Ctrl-C cannot stop
_MOST_COLUMNS = 4096  # in one call; they stay in the cache, and many rows share their gathering


def pieces(rows: int, columns: int, cost: float) -> Iterator[tuple[slice, slice]]:
    """Cut a product into short calls. The cuts of a row's sum depend on `cost` alone."""
    for down in spans(columns, min(max(96, _WORK / (1024 * cost)), _MOST_COLUMNS)):
        share = max(1, int(_WORK / (cost * (down.stop - down.start))) // 128) * 128
        for across in spans(rows, share * _threads.count()):
            _threads.checkpoint()
            yield across, down


class CrossMatrix:
    """The kernel between two sets of points, as the core computes it."""

    def __init__(self, targets: PreparedPoints, sources: PreparedPoints, single: bool) -> None:
        self._head = targets.kernel.formula, targets.native(single)
        self._sources, self._cost = sources.native(single), targets.entry_cost

    def fill(self, rows: Indices, columns: Indices, out: Reals) -> None:
        head, sources, threads = self._head, self._sources, _threads.count()
        if self._cost * len(rows) * len(columns) <= _WORK * (2 if rows is columns else 1):
            _core.block(*head, rows, sources, columns, threads, out, 0)
            return
        for i, j in pieces(len(rows), len(columns), self._cost):
            _core.block(*head, rows[i], sources, columns[j], threads, out[j], i.start)

    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        out, threads = np.zeros(len(rows)), _threads.count()
        for i, j in pieces(len(rows), len(columns), self._cost):
            _core.product(*self._head, rows[i], self._sources, columns[j], threads, coef[j], out[i])
        return out


class ComputedMatrix(KernelMatrix):
    def __init__(self, prepared: PreparedPoints, single: bool = False) -> None:
        self.prepared, self._single = prepared, single
        self.size, self.cost = prepared.points.count, prepared.entry_cost
        self.definite = prepared.kernel.definite
        self.dtype = np.dtype(np.float32 if single else np.float64)
        self.diagonal, self.magnitude = prepared.diagonal, prepared.magnitude

    @cached_property
    def _cross(self) -> CrossMatrix:
        return CrossMatrix(self.prepared, self.prepared, self._single)

    def fill(self, rows: Indices, columns: Indices, out: Reals) -> None:
        self._cross.fill(rows, columns, out)

    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        return self._cross.product(rows, columns, coef)

    def as_float32(self) -> KernelMatrix:
        return self._twin or self

    @cached_property
    def _twin(self) -> KernelMatrix | None:
        return self._in_float32() if self.prepared.fits_float32 else None

    def _in_float32(self) -> KernelMatrix:
        return type(self)(self.prepared, single=True)


class LinearMatrix(ComputedMatrix, LowRankMatrix):
    """Products go through the normal vector, which takes one pass over the rows."""

    def __init__(self, prepared: PreparedPoints) -> None:
        super().__init__(prepared)
        self.points, self.rows = prepared.points, np.arange(self.size)

    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        return self.points.project(rows, self.points.combine(columns, coef))

    def product_work(self, rows: int, columns: int) -> float:
        return (rows + columns) * self.cost / 2

    def as_float32(self) -> KernelMatrix:
        return self
