"""Fitted kernel expansions: weighted sums of kernel values with the support vectors.

`coef_matrix` is a CSR matrix with a row for each support vector and a column for each sum, so each
kernel value is computed once however many sums use it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias, cast

import numpy as np

from softhull import _core, _threads
from softhull._arrays import (
    SINGLE_EPSILON,
    Floats,
    Indices,
    Matrix,
    Rows,
    Sparse,
    count_rows,
    dense,
    dot,
)
from softhull.kernels.base import BuiltInKernel, PreparedPoints
from softhull.kernels.computed import pieces
from softhull.kernels.design import Design
from softhull.kernels.frame import keep_columns

VALUES_PER_BATCH = 2**20  # 8 MB of float64, which the last cache can hold
_MOST_WEIGHTS = 2**25  # that sparse normals may take as an array, for speed: 256 MB
_FLOAT32_FROM = 1e7  # multiply-adds; with fewer, its error bound costs more than float32 saves

# Given the sums, and factors for each sum and each row whose product bounds a sum's error, it
# returns the rows whose labels are in doubt.
Doubt: TypeAlias = Callable[[Floats, Floats, Floats], Indices]


class Expansion(ABC):
    batch: int  # rows to pass at a time, which bounds the memory in use

    @abstractmethod
    def sums(self, X: Rows) -> Floats:
        """An array with a row for each sum and a column for each row of X."""

    def sums_for_labels(self, X: Rows, in_doubt: Doubt) -> Floats:
        """`sums`, which may be rough except for the rows that `in_doubt` returns."""
        return self.sums(X)

    def self_similarity(self, X: Rows) -> Floats:
        """K(x, x) for each row."""
        raise NotImplementedError


class ComputedExpansion(Expansion):
    def __init__(self, kernel: BuiltInKernel, vectors: Matrix, coef_matrix: Sparse) -> None:
        self._kernel, self._frame = kernel, kernel.frame(vectors, movable=False)
        self._support = PreparedPoints(kernel, self._frame.place(vectors))
        self._coef: Floats = coef_matrix.data
        self._outputs = coef_matrix.indices.astype(np.int64)
        self._starts = coef_matrix.indptr.astype(np.int64)
        self._columns = np.arange(coef_matrix.shape[0])
        self._count = coef_matrix.shape[1]
        self._cost = self._support.entry_cost + 2 * coef_matrix.nnz / max(coef_matrix.shape[0], 1)
        self._single_sum = coef_matrix.toarray().ravel() if self._count == 1 else None
        self.batch = max(256, int(2 * VALUES_PER_BATCH / (self._count + self._cost)) // 256 * 256)

    def sums(self, X: Rows) -> Floats:
        return self._sums(self._prepare(X), np.arange(count_rows(X)), single=False)

    def sums_for_labels(self, X: Rows, in_doubt: Doubt) -> Floats:
        prepared, rows = self._prepare(X), np.arange(count_rows(X))
        worthwhile = len(rows) >= 64 and len(rows) * len(self._columns) * self._cost > _FLOAT32_FROM
        if not (worthwhile and prepared.fits_float32 and self._error is not None):
            return self._sums(prepared, rows, single=False)
        sums = self._sums(prepared, rows, single=True)
        rows = in_doubt(sums, self._error, prepared.magnitude)
        sums[:, rows] = self._sums(prepared, rows, single=False)
        return sums

    @cached_property
    def _error(self) -> Floats | None:
        """Times a row's magnitude, a generous bound on each sum's error in float32."""
        if not (self._support.fits_float32 and 1e-15 < np.abs(self._coef).max() < 1e15):
            return None
        terms = np.abs(self._coef) * self._support.magnitude.repeat(np.diff(self._starts))
        length, total, squares = (
            np.bincount(self._outputs, w, self._count) for w in (None, terms, terms**2)
        )
        # Each value errs like a random walk over its features, and so does a sum over its terms.
        # A single sum is gathered in float64.
        values = (4 + np.sqrt(self._support.points.filled)) * np.sqrt(squares)
        error: Floats = SINGLE_EPSILON * (
            values + total * (2 + (self._count > 1) * np.sqrt(length) / 2)
        )
        return error

    def self_similarity(self, X: Rows) -> Floats:
        return self._prepare(X).diagonal

    def _prepare(self, X: Rows) -> PreparedPoints:
        self._kernel.check(X := cast(Matrix, X))
        return PreparedPoints(self._kernel, self._frame.place(X))

    def _sums(self, prepared: PreparedPoints, rows: Indices, single: bool) -> Floats:
        targets, sources = prepared.native(single), self._support.native(single)
        formula, threads = self._kernel.formula, _threads.count()
        out = np.zeros((self._count, len(rows)))
        for i, j in pieces(len(rows), len(self._columns), self._cost):
            entries = formula, targets, rows[i], sources, self._columns[j], threads
            if self._single_sum is not None:
                _core.product(*entries, self._single_sum[j], out[0, i])
            else:
                starts = self._starts[j.start : j.stop + 1]
                terms = slice(starts[0], starts[-1])
                part = self._coef[terms], self._outputs[terms], starts - starts[0]
                _core.products(*entries, *part, out, i.start)
        return out


class LinearExpansion(Expansion):
    """The sums are inner products with normal vectors, the rows of `normals`."""

    def __init__(self, normals: Matrix) -> None:
        (count, width), self._used = normals.shape, None
        self.in_place = isinstance(normals, np.ndarray) or count * width <= _MOST_WEIGHTS
        if self.in_place:
            self._weights: Matrix = np.ascontiguousarray(dense(normals).T)
        else:  # only the columns in use, to take no memory in proportion to the width
            self._used = np.unique(cast(Sparse, normals).indices).astype(np.int64)
            self._weights = keep_columns(cast(Sparse, normals), self._used).T.tocsr()
        self.batch = max(256, VALUES_PER_BATCH // (count + (not self.in_place) * 1024))

    def sums(self, X: Rows) -> Floats:
        X = cast(Matrix, X)
        if self._used is None:
            return np.ascontiguousarray(Design(X).times(cast(Floats, self._weights)).T)
        X = X[:, self._used] if isinstance(X, np.ndarray) else keep_columns(X, self._used)
        return np.ascontiguousarray(dense(X @ self._weights).T)  # type: ignore[operator]


class DistanceExpansion(Expansion):
    """The squared distance from a weighted mean of the support vectors, in the data's space."""

    def __init__(self, linear: BuiltInKernel, vectors: Matrix, coef_matrix: Sparse) -> None:
        self._frame = linear.frame(vectors)
        points = self._frame.place(vectors)
        self._mean = points.combine(np.arange(points.count), coef := coef_matrix.toarray().ravel())
        if abs(excess := coef.sum() - 1) > 1e-9:  # Edited weights need not sum to 1.
            self._mean += excess * self._frame.centre
        self.batch = max(256, int(VALUES_PER_BATCH / (1 + points.filled)))

    def sums(self, X: Rows) -> Floats:
        points = self._frame.place(cast(Matrix, X))
        inner = points.project(np.arange(points.count), self._mean)
        return (points.squared_norms - 2 * inner + dot(self._mean, self._mean))[None]
