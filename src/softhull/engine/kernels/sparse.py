"""Choosing among the columns of a CSR matrix, which may have far more of them than values."""

from collections.abc import Sized
from typing import cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from softhull._arrays import Floats, Indices, Sparse


def lumped(X: Sparse, used: Indices, norm_order: int = 2) -> Sparse:
    """X[:, used], and a last column with the norm of each row's other values."""
    place = np.searchsorted(used, X.indices)
    unseen = np.append(used, -1)[place] != X.indices
    place[unseen] = len(used)
    values = X.data.astype(np.float64)
    values[unseen] = np.abs(values[unseen]) ** norm_order
    out = csr_of(values, place, X.indptr.copy(), len(used) + 1)
    out.sum_duplicates()
    out.data[out.indices == len(used)] **= 1 / norm_order
    return out


def columns_in_use(X: Sparse) -> Indices:
    if X.shape[1] > 16 * X.nnz:
        return np.unique(X.indices).astype(np.int64)
    used = np.zeros(X.shape[1], bool)
    used[X.indices] = True
    return np.flatnonzero(used)


def keep_columns(X: Sparse, used: Indices) -> Sparse:
    """X[:, used], with no memory in proportion to its width."""
    return lumped(X, used)[:, :-1]


def widened(X: Sparse, width: int) -> Sparse:
    """A sparse matrix as CSR, with more columns of zeros."""
    X = X.tocsr()
    return csr_of(X.data, X.indices, X.indptr, width)


def csr_of(values: Floats, columns: ArrayLike, starts: Sized, width: int) -> Sparse:
    return cast(Sparse, sp.csr_array((values, columns, starts), (len(starts) - 1, width)))


def without_empty_columns(X: Sparse, used: Indices) -> Sparse:
    """X[:, used], where those are all that hold a value. The values are not copied."""
    place = np.empty(X.shape[1], X.indices.dtype)
    place[used] = np.arange(len(used))
    stored = slice(X.indptr[-1])
    return csr_of(X.data[stored], place[X.indices[stored]], X.indptr, len(used))
