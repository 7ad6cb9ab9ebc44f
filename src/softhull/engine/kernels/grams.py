"""Kernel values that many small problems share, in the form that the core's batches read."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softhull import _core, _threads
from softhull._arrays import Floats, Indices, Reals
from softhull.engine.kernels.computed import ComputedMatrix, LinearMatrix
from softhull.engine.kernels.matrix import KernelMatrix, gram_width

_FLOAT32_FROM = 3e8  # multiply-adds for the whole matrix. Fewer take milliseconds in float64.


class Grams(NamedTuple):
    own: Reals  # whole matrices, or else blocks within classes, laid end to end
    cross: Reals  # blocks between classes
    # For each pair of classes: the offset and stride of its first, second and cross block, and the
    # size of its first class. None if `own` has whole matrices.
    places: Indices | None
    magnitude: Floats  # a row for each matrix
    exact: tuple[tuple[str, str, int], _core.Points64, bool] | None  # to check float32 against
    matrices: Indices | None = None  # that of each problem, if there are several


class GramSource:
    """A matrix in the precision that suits small problems."""

    def __init__(self, matrix: KernelMatrix) -> None:
        self.stored = matrix
        self._exact = None
        costly = matrix.size**2 * matrix.cost > _FLOAT32_FROM and matrix.size > 512
        if isinstance(matrix, ComputedMatrix) and costly and matrix.prepared.fits_float32:
            prepared = matrix.prepared
            linear = isinstance(matrix, LinearMatrix)
            self.stored = ComputedMatrix(prepared, single=True)
            self._exact = prepared.kernel.formula, prepared.native(False), linear

    def grams(self, own: Reals, cross: Reals, places: Indices | None) -> Grams:
        return Grams(own, cross, places, self.stored.magnitude[None], self._exact)

    def blocks(self, sides: Sequence[tuple[Indices, Indices]]) -> tuple[Reals, Indices]:
        """K[columns, rows] for each (rows, columns), laid end to end, and where each starts."""
        ends = np.cumsum([0, *(len(rows) * len(columns) for rows, columns in sides)])
        values = np.empty(ends[-1], self.stored.dtype)

        def fill(k: int) -> None:
            rows, columns = sides[k]
            self.stored.fill(rows, columns, values[ends[k] : ends[k + 1]].reshape(len(columns), -1))

        _threads.side_by_side(fill, range(len(sides)))
        return values, ends[:-1]


class GramStack:
    """The whole matrices of several kernels over equally many rows, in float32 or float64.

    Each is computed when it is first asked for. One that is `reused` by many fits is sure to be
    needed in float64, and so is computed just once, in that.
    """

    def __init__(self, matrices: Sequence[KernelMatrix], reused: bool) -> None:
        self._reused = reused
        self._matrices = matrices
        self._magnitude = np.array([matrix.magnitude for matrix in matrices])
        self._values: dict[bool, Reals] = {}
        self._filled = {True: set[int](), False: set[int]()}
        self._lock = threading.RLock()
        # Whatever is lost in the rounding of any of them is lost in that of this one too.
        self.largest = max(matrices, key=lambda matrix: matrix.diagonal.max())

    def values(self, wanted: Indices, single: bool) -> Reals:
        """All matrices, with padded rows. Only the wanted ones are sure to hold their values."""
        size = self.largest.size
        with self._lock:
            if single not in self._values:
                shape = len(self._matrices), size, gram_width(size)
                self._values[single] = np.empty(shape, np.float32 if single else np.float64)
            out = self._values[single]
            everything = np.arange(size)
            for k in set(wanted.tolist()) - self._filled[single]:
                source = self._matrices[k].as_float32() if single else self._matrices[k]
                if single and (self._reused or source.dtype != out.dtype):
                    out[k] = self.values(np.array([k]), single=False)[k]
                else:
                    source.fill(everything, everything, out[k])
                    out[k, :, size:] = 0
                self._filled[single].add(k)
        return self._values[single]

    def grams(self, matrices: Indices, single: bool) -> Grams:
        """For problems on these of the matrices."""
        values = self.values(matrices, single).reshape(-1)
        return Grams(values, values, None, self._magnitude, None, matrices)
