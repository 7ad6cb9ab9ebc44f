"""Where the data's rows go before a kernel sees them: centred, scaled, and dense or sparse.

The layout follows the values and not their container, so dense and sparse input share one path.
The centre is a median. That removes offsets as a mean would, and it also turns a column that
mostly holds one value, such as a standardised indicator, into a sparse one.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from softhull import _core, _threads
from softhull._arrays import Floats, Indices, Table
from softhull.kernels.points import Points

_SAMPLE = 63  # rows that decide the centre
_SPARSE_BELOW = 0.36  # share of nonzeros at which the two layouts are about equally fast


@dataclass(frozen=True)
class Frame:
    centre: Floats
    scale: float
    sparse: bool
    # In very wide data, the columns in use. All others are lumped into one more column, whose
    # length is theirs; that keeps every distance and inner product with a fitted row.
    used: Indices | None = None

    @classmethod
    def around(cls, X: Table, scale: float, centred: bool) -> "Frame":
        count, width = X.shape
        used = None
        if sp.issparse(X) and width > 4 * max(X.nnz, 256):
            used = np.unique(X.indices).astype(np.int64)
            X, width = _lump(X, used), len(used) + 1
        centre = np.zeros(width)
        if count == 0:
            return cls(centre, scale, sp.issparse(X), used)
        taken = min(count, _SAMPLE)
        sample = X[np.arange(taken) * count // taken]
        common: Indices | slice = slice(None)
        elsewhere = 0
        if sp.issparse(X):
            common = np.flatnonzero(2 * np.bincount(sample.indices) >= taken)
            elsewhere, sample = sample.nnz, sample[:, common]
            elsewhere, sample = elsewhere - sample.nnz, sample.toarray()
        if centred:
            centre[common] = np.sort(sample, axis=0)[taken // 2]
        stored = elsewhere + np.count_nonzero(sample != centre[common])
        sparse = stored < _SPARSE_BELOW * taken * width
        if sp.issparse(X):  # whatever the sample says, the dense layout must not dwarf the data
            sparse |= X.nnz < 0.1 * count * width
        return cls(centre, scale, bool(sparse), used)

    def place(self, X: Table) -> Points:
        """The rows of a float array or a canonical CSR matrix, as points in this frame."""
        if self.used is not None:
            X = _lump(sp.csr_array(X), self.used)
        count, width = X.shape
        if not self.sparse:
            dense = X.toarray() if sp.issparse(X) else X
            points = Points.dense(np.subtract(dense, self.centre, order="C"))
        elif sp.issparse(X):
            X = sp.csr_array(X)
            if self.centre.any():
                X = X - sp.csr_array(np.ones((count, 1))) @ sp.csr_array(self.centre[None])
                X.sort_indices()
            columns, starts = X.indices.astype(np.int32), X.indptr.astype(np.int64)
            points = Points(X.data.astype(np.float64), count, width, columns, starts)
        else:
            points = _compress(np.ascontiguousarray(X), self.centre)
        if self.scale != 1:
            np.multiply(points.values, self.scale, out=points.values)
        return points

    def direction(self, row: Table) -> Floats:
        """One row over the data's own columns, as a direction in this frame."""
        if self.used is not None:
            row = _lump(sp.csr_array(row), self.used)
        return np.array(row.toarray() if sp.issparse(row) else row, np.float64).ravel()

    def sparse_row(self, direction: Floats, width: int) -> Table:
        """A direction in this frame, as one CSR row over the data's own columns."""
        found = np.flatnonzero(direction)
        columns = found if self.used is None else self.used[found]
        return sp.csr_array((direction[found], columns, [0, len(found)]), shape=(1, width))


def _compress(X: Table, centre: Floats) -> Points:
    starts = np.zeros(len(X) + 1, np.int64)
    _core.count_off_centre(X, centre, _threads.count(), starts[1:])
    np.cumsum(starts, out=starts)
    values, columns = np.empty(starts[-1]), np.empty(starts[-1], np.int32)
    _core.compress(X, centre, starts, _threads.count(), values, columns)
    return Points(values, X.shape[0], X.shape[1], columns, starts)


def _lump(X: Table, used: Indices) -> Table:
    place = np.searchsorted(used, X.indices)
    unseen = np.append(used, -1)[place] != X.indices
    place[unseen] = len(used)
    values = X.data.astype(np.float64)
    values[unseen] **= 2
    out = sp.csr_array((values, place, X.indptr.copy()), shape=(X.shape[0], len(used) + 1))
    out.sum_duplicates()
    out.data[out.indices == len(used)] **= 0.5
    return out


def keep_columns(X: Table, used: Indices) -> Table:
    """X[:, used] for a CSR matrix, with no memory in proportion to its width."""
    return _lump(X, used)[:, :-1]


def widened(X: Table, width: int) -> Table:
    """A sparse matrix as CSR, with more columns of zeros."""
    X = X.tocsr()
    return sp.csr_array((X.data, X.indices, X.indptr), (X.shape[0], width))
