"""Kernel values that many small problems share, in the form that the core's batches read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softhull import _core, _threads
from softhull._arrays import Floats, Indices, Reals
from softhull.engine.kernels.computed import ComputedMatrix, LinearMatrix
from softhull.engine.kernels.matrix import KernelMatrix

_FLOAT32_FROM = 3e8  # multiply-adds for the whole matrix. Fewer take milliseconds in float64.


class Grams(NamedTuple):
    own: Reals  # a whole matrix, or else blocks within classes, laid end to end
    cross: Reals  # blocks between classes
    # For each pair of classes: the offset and stride of its first, second and cross block, and the
    # size of its first class. None if `own` is a whole matrix.
    places: Indices | None
    magnitude: Floats
    exact: tuple[tuple[str, str, int], _core.Points64, bool] | None  # to check float32 against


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
        return Grams(own, cross, places, self.stored.magnitude, self._exact)

    def blocks(self, sides: Sequence[tuple[Indices, Indices]]) -> tuple[Reals, Indices]:
        """K[columns, rows] for each (rows, columns), laid end to end, and where each starts."""
        ends = np.cumsum([0, *(len(rows) * len(columns) for rows, columns in sides)])
        values = np.empty(ends[-1], self.stored.dtype)

        def fill(k: int) -> None:
            rows, columns = sides[k]
            self.stored.fill(rows, columns, values[ends[k] : ends[k + 1]].reshape(len(columns), -1))

        _threads.side_by_side(fill, range(len(sides)))
        return values, ends[:-1]
