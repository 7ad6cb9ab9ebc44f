"""Kernels that the user supplies: a matrix of values, or a function of two collections of rows."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Floats, Indices, Reals, Rows, Sparse, count_rows, spans, take_rows
from softhull.engine.kernels.base import Function, Kernel
from softhull.engine.kernels.evaluators import VALUES_PER_BATCH, Evaluator
from softhull.engine.kernels.matrix import KernelMatrix
from softhull.engine.kernels.stored import StoredMatrix

_ENTRIES_PER_CALL = 2**21  # 16 MB of kernel values, which leaves the function room for its own


class SuppliedKernel(Kernel, ABC):
    in_sklearn = True

    @abstractmethod
    def matrix(self, X: Rows, rows: Indices, cache_bytes: float) -> KernelMatrix: ...

    @abstractmethod
    def evaluator(self, kept: Rows, support: Indices, coef_matrix: Sparse) -> Evaluator: ...

    def rows_to_keep(self, X: Rows, support: Indices) -> Rows | None:
        """What `expansion` needs of the training rows."""
        return None


class Precomputed(SuppliedKernel):
    name = "precomputed"
    libsvm_name = "precomputed"
    pairwise = True

    def matrix(self, X: Rows, rows: Indices, cache_bytes: float) -> KernelMatrix:
        return StoredMatrix(np.ascontiguousarray(X)).subset(rows)

    def evaluator(self, kept: Rows, support: Indices, coef_matrix: Sparse) -> Evaluator:
        return _PrecomputedEvaluator(support, coef_matrix)


@dataclass(frozen=True)
class FunctionKernel(SuppliedKernel):
    function: Function = field(kw_only=True)

    name = "function"

    @property
    def argument(self) -> Function:
        return self.function

    def matrix(self, X: Rows, rows: Indices, cache_bytes: float) -> KernelMatrix:
        X = take_rows(X, rows) if len(rows) < count_rows(X) else X
        if 8 * len(rows) ** 2 <= cache_bytes:
            return StoredMatrix(self(X, X))
        return _FunctionMatrix(self, X)

    def evaluator(self, kept: Rows, support: Indices, coef_matrix: Sparse) -> Evaluator:
        support = np.arange(len(support)) if hasattr(kept, "shape") else support
        return _FunctionEvaluator(self, kept, support, coef_matrix)

    def rows_to_keep(self, X: Rows, support: Indices) -> Rows:
        # Rows of other kinds are opaque, so the function gets them whole, as it did in the fit.
        return take_rows(X, support) if hasattr(X, "shape") else copy.copy(X)

    def __call__(self, A: Rows, B: Rows) -> Floats:
        """function(A, B) as a checked array."""
        A, across = _in_order_of_labels(A)
        B, down = _in_order_of_labels(B)
        try:
            found = self.function(A, B)
        except KeyError:  # B[j] is a position in a whole pandas object, but a label in part of one.
            if not (hasattr(A, "iloc") or hasattr(B, "iloc")):
                raise
            found = self.function(_renumbered(A), _renumbered(B))
        matrix = np.ascontiguousarray(found.toarray() if sp.issparse(found) else found, np.float64)
        expected = count_rows(A), count_rows(B)
        if matrix.shape != expected:
            raise ValueError(
                f"The kernel function returned shape {matrix.shape} for {expected[0]} and "
                f"{expected[1]} rows; it must return one value for each pair of rows."
            )
        if not np.isfinite(matrix).all():
            raise ValueError(
                "The kernel function returned NaN or infinity. Does the data hold any?"
            )
        return np.ascontiguousarray(matrix[across][:, down])

    def diagonal(self, X: Rows) -> Floats:
        parts = (take_rows(X, part) for part in spans(count_rows(X), 128))
        return np.concatenate([self(part, part).diagonal() for part in parts])


def _in_order_of_labels(X: Any) -> tuple[Rows, Indices | slice]:
    """Pandas rows that are labelled 0 to n - 1 in that order, and where each of X's has gone.

    Otherwise a function that reads X[j] would get another row than the jth, with no error.
    """
    labels = np.asarray(X.index) if hasattr(X, "iloc") else None
    if (
        labels is None
        or labels.dtype.kind not in "iu"
        or (np.sort(labels) != np.arange(len(X))).any()
    ):
        return X, slice(None)
    return X.sort_index(), labels.astype(np.int64)


def _renumbered(X: Any) -> Any:
    return X.reset_index(drop=True) if hasattr(X, "iloc") else X


class _FunctionMatrix(KernelMatrix):
    """For data whose Gram matrix is too large to keep."""

    cost = 1000.0  # which is unknown, but far above that of reading a stored entry
    thread_safe = False

    def __init__(self, kernel: FunctionKernel, X: Rows) -> None:
        self._kernel = kernel
        self._X = X
        self.size = count_rows(X)
        self.definite = "trusted"
        self.diagonal = kernel.diagonal(X)

    def fill(self, rows: Indices, columns: Indices, out: Reals) -> None:
        across = take_rows(self._X, rows)
        for part in spans(len(columns), _ENTRIES_PER_CALL / max(len(rows), 1)):
            out[part, : len(rows)] = self._kernel(take_rows(self._X, columns[part]), across)

    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        out = np.zeros(len(rows))
        for j in spans(len(columns), 1024):
            for i in spans(len(rows), _ENTRIES_PER_CALL / 1024):
                out[i] += np.einsum("j,ji->i", coef[j], self.block(rows[i], columns[j]))
        return out


class _PrecomputedEvaluator(Evaluator):
    """X holds the kernel values of new rows with all training rows."""

    def __init__(self, support: Indices, coef_matrix: Sparse) -> None:
        self._support = support
        self._by_sum = coef_matrix.T.tocsr()
        self.batch = max(1, VALUES_PER_BATCH // sum(coef_matrix.shape))

    def sums(self, X: Rows) -> Floats:
        return np.asarray(self._by_sum @ cast(Reals, X)[:, self._support].T)


class _FunctionEvaluator(_PrecomputedEvaluator):
    """The function is called on `kept`, whose rows `support` are the support vectors."""

    def __init__(
        self, kernel: FunctionKernel, kept: Rows, support: Indices, coef_matrix: Sparse
    ) -> None:
        super().__init__(support, coef_matrix)
        self._kernel = kernel
        self._kept = kept
        self.batch = max(1, _ENTRIES_PER_CALL // (count_rows(kept) + coef_matrix.shape[1]))

    def sums(self, X: Rows) -> Floats:
        if not len(self._support):
            return np.zeros((self._by_sum.shape[0], count_rows(X)))
        return super().sums(self._kernel(X, self._kept))

    def self_similarity(self, X: Rows) -> Floats:
        return self._kernel.diagonal(X)
