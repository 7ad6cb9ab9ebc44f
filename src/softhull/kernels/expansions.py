"""Fitted kernel expansions: weighted sums of kernel values with the support vectors.

`mixing` is a CSR matrix with a row for each support vector and a column for each sum, so each
kernel value is computed once however many sums use it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from softhull import _core, _threads
from softhull._arrays import Floats, Indices, Table, count_rows, dot
from softhull.kernels import function
from softhull.kernels.computed import entry_cost, pieces
from softhull.kernels.formula import Formula, Placed
from softhull.kernels.frame import keep_columns

_VALUES_PER_BATCH = 2**20

# From sums, and factors for each sum and each row whose product bounds a sum's error, to rows.
Doubt: TypeAlias = Callable[[Floats, Floats, Floats], Indices]


class Expansion(ABC):
    batch: int  # rows to pass at a time, which bounds the memory in use

    @abstractmethod
    def sums(self, X: Table) -> Floats:
        """An array with a row for each sum and a column for each row of X."""

    def sums_for_labels(self, X: Table, in_doubt: Doubt) -> Floats:
        """`sums`, which may be rough except for the rows that `in_doubt` returns."""
        return self.sums(X)

    def self_similarity(self, X: Table) -> Floats:
        """K(x, x) for each row."""
        raise NotImplementedError


class ComputedExpansion(Expansion):
    def __init__(self, formula: Formula, support_vectors: Table, mixing: Table) -> None:
        self._formula = formula
        self._frame = formula.frame(support_vectors)
        self._support = Placed(formula, self._frame.place(support_vectors))
        self._coef: Floats = mixing.data
        self._outputs = mixing.indices.astype(np.int64)
        self._starts = mixing.indptr.astype(np.int64)
        self._columns = np.arange(mixing.shape[0])
        self._count = mixing.shape[1]
        self._cost = entry_cost(self._support.points) + 2 * mixing.nnz / max(mixing.shape[0], 1)
        self._single_sum = mixing.toarray().ravel() if self._count == 1 else None
        self.batch = max(256, int(2 * _VALUES_PER_BATCH / (self._count + self._cost)) // 256 * 256)

    def sums(self, X: Table) -> Floats:
        return self._sums(self._place(X), np.arange(count_rows(X)), single=False)

    def sums_for_labels(self, X: Table, in_doubt: Doubt) -> Floats:
        placed, rows = self._place(X), np.arange(count_rows(X))
        worthwhile = len(rows) >= 64 and len(rows) * len(self._columns) * self._cost > 1e7
        if not (worthwhile and placed.fits_float32 and self._error is not None):
            return self._sums(placed, rows, single=False)
        sums = self._sums(placed, rows, single=True)
        rows = in_doubt(sums, self._error, placed.magnitude)
        sums[:, rows] = self._sums(placed, rows, single=False)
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
        error: Floats = 2.0**-23 * (values + total * (2 + (self._count > 1) * np.sqrt(length) / 2))
        return error

    def self_similarity(self, X: Table) -> Floats:
        return self._place(X).diagonal

    def _place(self, X: Table) -> Placed:
        return Placed(self._formula, self._frame.place(X))

    def _sums(self, placed: Placed, rows: Indices, single: bool) -> Floats:
        targets, sources = placed.native(single), self._support.native(single)
        shape, degree, threads = self._formula.shape, self._formula.degree, _threads.count()
        out = np.zeros((self._count, len(rows)))
        for i, j in pieces(len(rows), len(self._columns), self._cost):
            entries = shape, degree, targets, rows[i], sources, self._columns[j], threads
            if self._single_sum is not None:
                _core.product(*entries, self._single_sum[j], out[0, i])
            else:
                starts = self._starts[j.start : j.stop + 1]
                terms = slice(starts[0], starts[-1])
                _core.products(
                    *entries,
                    self._coef[terms],
                    self._outputs[terms],
                    starts - starts[0],
                    out,
                    i.start,
                )
        return out


class LinearExpansion(Expansion):
    """The sums are inner products with normal vectors, the rows of `normals`."""

    def __init__(self, normals: Table) -> None:
        self._used = None
        if sp.issparse(normals):  # transposing only the columns in use takes no O(width) memory
            self._used = np.unique(normals.indices).astype(np.int64)
            normals = keep_columns(normals, self._used).T.tocsr()
        else:
            normals = np.ascontiguousarray(normals.T)
        self._normals = normals
        self.batch = max(256, _VALUES_PER_BATCH // (normals.shape[1] + min(normals.shape[0], 1024)))

    def sums(self, X: Table) -> Floats:
        if self._used is not None:
            X = keep_columns(X, self._used) if sp.issparse(X) else X[:, self._used]
        with _threads.serial_blas:
            out = X @ self._normals
        return np.ascontiguousarray((out.toarray() if sp.issparse(out) else out).T)


class DistanceExpansion(Expansion):
    """The squared distance from a weighted mean of the support vectors, in the data's space."""

    def __init__(self, linear: Formula, support_vectors: Table, mixing: Table) -> None:
        self._frame = linear.frame(support_vectors)
        points = self._frame.place(support_vectors)
        self._mean = points.combine(np.arange(points.count), mixing.toarray().ravel())
        self.batch = max(256, int(_VALUES_PER_BATCH / (1 + points.filled)))

    def sums(self, X: Table) -> Floats:
        points = self._frame.place(X)
        inner = points.project(np.arange(points.count), self._mean)
        return (points.squared_norms - 2 * inner + dot(self._mean, self._mean))[None]


class PrecomputedExpansion(Expansion):
    """X holds the kernel values of new rows with all training rows."""

    def __init__(self, support: Indices, mixing: Table) -> None:
        self._support, self._by_sum = support, mixing.T.tocsr()
        self.batch = max(1, _VALUES_PER_BATCH // sum(mixing.shape))

    def sums(self, X: Table) -> Floats:
        return np.asarray(self._by_sum @ X[:, self._support].T)


class FunctionExpansion(PrecomputedExpansion):
    """The function is called on `kept`, whose rows `support` are the support vectors."""

    def __init__(
        self, kernel: function.Function, kept: Table, support: Indices, mixing: Table
    ) -> None:
        super().__init__(support, mixing)
        self._kernel, self._kept = kernel, kept
        self.batch = max(1, function.ENTRIES_PER_CALL // (count_rows(kept) + mixing.shape[1]))

    def sums(self, X: Table) -> Floats:
        if not len(self._support):
            return np.zeros((self._by_sum.shape[0], count_rows(X)))
        return super().sums(function.evaluate(self._kernel, X, self._kept))

    def self_similarity(self, X: Table) -> Floats:
        return function.self_similarity(self._kernel, X)
