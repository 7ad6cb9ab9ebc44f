"""Built-in kernels, whose entries are computed when needed and not kept."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from softhull import _core, _threads
from softhull._arrays import Floats, Indices, Reals, spans
from softhull.kernels.base import Kernel
from softhull.kernels.formula import Formula, Placed
from softhull.kernels.points import Points

_WORK = 1.5e9  # multiply-adds for a thread in one call of the core, which Ctrl-C cannot stop
_MOST_COLUMNS = 4096  # in one call; they stay in the cache, and many rows share their gathering


def entry_cost(points: Points) -> float:
    """In dense multiply-adds. Sparse ones cost more, above all when a panel outgrows the cache."""
    return 12 + points.filled * (1 if not points.sparse else 2 if points.width < 2000 else 4)


def pieces(rows: int, columns: int, cost: float) -> Iterator[tuple[slice, slice]]:
    """Cut a product into short calls. The cuts of a row's sum depend on `cost` alone."""
    for down in spans(columns, min(max(96, _WORK / (1024 * cost)), _MOST_COLUMNS)):
        share = max(1, int(_WORK / (cost * (down.stop - down.start))) // 128) * 128
        for across in spans(rows, share * _threads.count()):
            _threads.checkpoint()
            yield across, down


class Pair:
    """The kernel between two sets of points, as the core computes it."""

    def __init__(self, formula: Formula, targets: Placed, sources: Placed, single: bool) -> None:
        self._head = formula.shape, formula.degree, targets.native(single)
        self._sources, self._cost = sources.native(single), entry_cost(targets.points)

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


class ComputedKernel(Kernel):
    def __init__(self, formula: Formula, placed: Placed, single: bool = False) -> None:
        self._formula, self._placed, self._single = formula, placed, single
        self.size, self.cost = placed.points.count, entry_cost(placed.points)
        self.definite = formula.definite
        self.dtype = np.dtype(np.float32 if single else np.float64)

    @cached_property
    def _pair(self) -> Pair:
        return Pair(self._formula, self._placed, self._placed, self._single)

    def fill(self, rows: Indices, columns: Indices, out: Reals) -> None:
        self._pair.fill(rows, columns, out)

    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        return self._pair.product(rows, columns, coef)

    @cached_property
    def diagonal(self) -> Floats:
        return self._placed.diagonal

    @cached_property
    def magnitude(self) -> Floats:
        return self._placed.magnitude

    def rough(self) -> Kernel:
        return self._rough if self._placed.fits_float32 else self

    @cached_property
    def _rough(self) -> Kernel:
        return type(self)(self._formula, self._placed, single=True)


class LinearKernel(ComputedKernel):
    """Products go through the normal vector, which takes one pass over the rows."""

    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        return self._placed.points.project(rows, self._placed.points.combine(columns, coef))

    def product_work(self, rows: int, columns: int) -> float:
        return (rows + columns) * self.cost / 2

    def rough(self) -> Kernel:
        return self

    def features(self) -> tuple[Points, Indices]:
        return self._placed.points, np.arange(self.size)
