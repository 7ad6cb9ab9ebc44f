"""The kernel values between the rows and a few vectors, computed in strips and not kept."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import cast

import numpy as np
import scipy.sparse as sp

from softhull import _linalg, _threads
from softhull._arrays import (
    Floats,
    Indices,
    Matrix,
    Numeric,
    RemoteRows,
    Sparse,
    spans,
    stored_values,
)
from softhull.engine.devices.base import CPU, Device
from softhull.engine.kernels.base import BuiltInKernel, PreparedPoints
from softhull.engine.kernels.computed import CrossMatrix

STRIP = 2**20  # values


class Basis:
    """Vectors z_j, whose images K(z_j, .) span the models."""

    def __init__(self, kernel: BuiltInKernel, vectors: Matrix) -> None:
        self.kernel = kernel
        self.vectors = vectors
        self.size = vectors.shape[0]
        self._frame = kernel.frame(vectors, movable=False)
        self.prepared = PreparedPoints(kernel, self._frame.place(vectors))

    def __reduce__(self) -> tuple[type, tuple[BuiltInKernel, Matrix]]:
        return Basis, (self.kernel, self.vectors)

    def block(self, X: Matrix, spare: int = 0) -> Floats:
        """A row of kernel values for each row of X, and so many more columns."""
        rows = PreparedPoints(self.kernel, self._frame.place(X))
        out = np.empty((X.shape[0], self.size + spare))
        every = np.arange(self.size)
        CrossMatrix(self.prepared, rows, single=False).fill(every, np.arange(len(out)), out)
        return out

    @cached_property
    def gram(self) -> Floats:
        return self.block(self.vectors)

    @cached_property
    def factor(self) -> Floats:
        """The U of gram = U'U."""
        return _linalg.ridged_factor(self.gram.copy)

    @cached_property
    def whitening(self) -> Floats:
        """U^-1, which turns a row of kernel values into coordinates in an orthonormal basis."""
        return np.ascontiguousarray(_linalg.forward_solved(self.gram, np.eye(self.size)).T)


class Span:
    """Products with the matrix K(X[rows], vectors). The rows ascend, and may lie on a cluster."""

    def __init__(self, basis: Basis, X: Numeric, device: Device) -> None:
        self.basis = basis
        self._X = X
        self._held: tuple[Indices, Floats] | None = None
        self._device = CPU if isinstance(X, RemoteRows) else device

    def _map(
        self, function: Callable[..., Floats], rows: Indices, *per_row: Floats
    ) -> list[Floats]:
        if isinstance(self._X, RemoteRows):
            return self._X.map_rows(function, rows, *per_row)
        return [function(self._X, rows, *per_row)]

    def times(self, rows: Indices, coef: Floats) -> Floats:
        """K @ coef"""
        parts = self._map(partial(_times, self.basis, self._device, coef), rows)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def transposed_times(self, rows: Indices, coef: Floats) -> Floats:
        """coef' K, for a row of `coef` for each of the rows."""
        parts = self._map(partial(_transposed_times, self.basis, self._device), rows, coef)
        return np.asarray(sum(parts, np.zeros((coef.shape[1], self.basis.size))))

    def outer(self, rows: Indices, weight: Floats, more: Floats) -> Floats:
        """The upper triangle of the sum of weight v v', where v is a row of K and one of `more`."""
        return np.asarray(sum(self._map(partial(_outer, self.basis), rows, weight, more)))

    def features(self, rows: Indices) -> Floats:
        """The rows' projections on the span, in an orthonormal basis."""
        if self._held is not None:
            return self._held[1][self._held[0].searchsorted(rows)]
        return np.vstack(self._map(partial(_features, self.basis), rows))

    def hold(self, rows: Indices) -> None:
        """Compute `features` once for several functions, if they take no more than four strips."""
        if len(rows) * self.basis.size <= 4 * STRIP:
            self._held = rows, self.features(rows)

    def release(self) -> None:
        self._held = None


def _strips(X: Matrix, rows: Indices, more: int) -> Iterator[tuple[slice, Matrix]]:
    for part in spans(len(rows), max(STRIP / (stored_values(X).size / X.shape[0] + more), 192)):
        _threads.checkpoint()
        some = rows[part]
        yield part, X[some[0] : some[-1] + 1] if some[-1] - some[0] + 1 == len(some) else X[some]


def _times(basis: Basis, device: Device, coef: Floats, X: Matrix, rows: Indices) -> Floats:
    column = cast(Sparse, sp.csr_array(coef[:, None]))
    evaluator = device.evaluator(basis.kernel, basis.vectors, column)
    out = np.empty(len(rows))
    for part, strip in _strips(X, rows, 4):
        out[part] = evaluator.sums(strip)[0]
    return out


def _transposed_times(
    basis: Basis, device: Device, X: Matrix, rows: Indices, coef: Floats
) -> Floats:
    out = np.zeros((coef.shape[1], basis.size))
    for part, strip in _strips(X, rows, 4):
        out += device.evaluator(basis.kernel, strip, sp.csr_array(coef[part])).sums(basis.vectors)
    return out


def _outer(basis: Basis, X: Matrix, rows: Indices, weight: Floats, more: Floats) -> Floats:
    out = np.zeros((basis.size + more.shape[1],) * 2)
    for part, strip in _strips(X, rows, basis.size):
        block = basis.block(strip, more.shape[1])
        block[:, basis.size :] = more[part]
        block *= np.sqrt(weight[part])[:, None]
        _linalg.add_product(block, block, out, upper=True)
    return out


def _features(basis: Basis, X: Matrix, rows: Indices) -> Floats:
    out = np.empty((len(rows), basis.size))
    for part, strip in _strips(X, rows, basis.size):
        out[part] = _linalg.product(basis.block(strip).T, basis.whitening)
    return out
