"""Kernels whose entries are read from memory."""

from functools import cached_property

import numpy as np

from softhull import _core, _threads
from softhull._arrays import Floats, Indices, Reals, spans
from softhull.kernels.base import Definite, Kernel, Subset


class StoredKernel(Kernel):
    """A square matrix, which may be followed by the padding that `Kernel.gram` adds."""

    cost = 32.0

    def __init__(self, matrix: Reals, definite: Definite, exact: bool = False) -> None:
        """With `exact`, float32 entries are the kernel itself, and blocks of them are widened."""
        self._matrix, self.size, self.definite = matrix, len(matrix), definite
        self.dtype = np.dtype(np.float64) if exact else matrix.dtype

    def fill(self, rows: Indices, columns: Indices, out: Reals) -> None:
        if out.dtype == self._matrix.dtype:
            _core.stored_block(self._matrix, rows, columns, _threads.count(), out)
        else:
            out[:, : len(rows)] = self._matrix[np.ix_(columns, rows)]

    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        out = np.empty(len(rows))
        for part in spans(len(rows), 1e8 / max(len(columns), 1)):
            _threads.checkpoint()
            _core.stored_product(
                self._matrix, rows[part], columns, _threads.count(), coef, out[part]
            )
        return out

    @cached_property
    def diagonal(self) -> Floats:
        return self._matrix.diagonal().astype(np.float64)


def stored(kernel: Kernel, rows: Indices) -> Kernel:
    """`kernel` with its entries among `rows` kept in memory. No other row may be asked for."""
    position = np.full(kernel.size, -1)
    position[rows] = np.arange(len(rows))
    return Subset(StoredKernel(kernel.gram(rows), kernel.definite), position)
