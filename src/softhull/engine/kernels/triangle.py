"""A symmetric matrix by one triangle, in strips of rows that each begin at the diagonal."""

from collections.abc import Iterable, Iterator

import numpy as np

from softhull import _core, _threads
from softhull._arrays import Floats, Indices, Reals, spans
from softhull.engine.kernels.design import Design
from softhull.engine.kernels.matrix import KernelMatrix

STRIP = 384  # rows


def upper_strips(matrix: KernelMatrix, rows: Indices) -> Iterator[Reals]:
    """Those of matrix[rows, rows]."""
    return (matrix.block(rows[strip.start :], rows[strip]) for strip in spans(len(rows), STRIP))


def times_triangle(strips: Iterable[Reals], coef: Floats, wanted: Indices | None = None) -> Floats:
    """The whole matrix times `coef`, which is right for the ascending `wanted` rows at least."""
    out = np.zeros(len(coef))
    start = 0
    wanted = np.arange(len(coef)) if wanted is None else wanted
    for strip in strips:
        stop = start + len(strip)
        within, after = np.split(wanted, wanted.searchsorted([start, stop]))[1:]
        out[within] += Design(strip).times(coef[start:, None], within - start)[:, 0]
        used = np.flatnonzero(coef[start:stop])
        mirrored = np.empty(len(after))
        own = coef[start + used]
        _core.stored_product(strip, after - start, used, _threads.count(), own, mirrored)
        out[after] += mirrored
        start = stop
    return out


class TriangleMatrix(KernelMatrix):
    """A costly kernel among the ascending `rows`, all computed once. It takes ascending rows."""

    holds_most = True

    def __init__(self, source: KernelMatrix, rows: Indices) -> None:
        self.size = source.size
        self.cost = source.cost
        self.definite = source.definite
        self.dtype = source.dtype
        self.diagonal = source.diagonal
        self._rows = rows
        self._strips = list(upper_strips(source, rows))

    def holds(self, rows: Indices) -> bool:
        return bool(np.isin(rows, self._rows).all())

    def fill(self, rows: Indices, columns: Indices, out: Reals) -> None:
        assert rows is columns
        places = self._rows.searchsorted(rows)
        threads = _threads.count()
        ends = places.searchsorted(STRIP * np.arange(len(self._strips) + 1))
        for k, strip in enumerate(self._strips):
            first = ends[k]
            last = ends[k + 1]
            own = places[ends[k] :] - STRIP * k
            part = np.empty((last - first, len(own)), self.dtype)
            _core.stored_block(strip, own, own[: last - first], threads, part)
            out[first:last, first : len(rows)] = part
            _core.mirror(out, int(first), int(last), threads)

    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        every = np.zeros(len(self._rows))
        wanted = self._rows.searchsorted(rows)
        every[self._rows.searchsorted(columns)] = coef
        return times_triangle(self._strips, every, wanted)[wanted]
