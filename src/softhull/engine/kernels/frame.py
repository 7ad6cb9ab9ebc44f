"""Where the data's rows go before a kernel sees them: centred, scaled, and dense or sparse.

The layout follows the values and not their container, so dense and sparse input share one path.
The centre is a median. That removes offsets as a mean would, and it also turns a column that
mostly holds one value, such as a standardised indicator, into a sparse one. In sparse rows, a
column that holds zero more often than its median has no offset to speak of, and stays as it is.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np
import scipy.sparse as sp

from softhull import _core, _threads
from softhull._arrays import Floats, Indices, Mask, Matrix, Numeric, Reals, Sparse, dense, dot
from softhull.engine.kernels.points import Points
from softhull.engine.kernels.sparse import columns_in_use, csr_of, lumped

_SAMPLE = 63  # rows that decide the centre
# From so many columns on, the usual sample could take as long to sort as the fit does.
_WIDE = 5000
_WIDE_SAMPLE = 11
_SPARSE_BELOW = 0.36  # share of nonzeros at which the two layouts are about equally fast


@dataclass(frozen=True)
class Frame:
    centre: Floats
    scale: float
    sparse: bool
    # In very wide data, the columns in use. All others are lumped into one more column, whose
    # norm is theirs. That keeps every distance and inner product with a fitted row.
    used: Indices | None
    norm_order: int

    @classmethod
    def around(cls, X: Numeric, scale: float, centred: bool, norm_order: int = 2) -> "Frame":
        count, width = X.shape
        used = None
        csr = cast(Sparse, X) if sp.issparse(X) else None
        if csr is not None and width > 4 * max(csr.nnz, 256):
            used = columns_in_use(csr)
            csr = lumped(csr, used, norm_order)
            X = csr
            width = len(used) + 1
        most = _SAMPLE if csr is not None or width < _WIDE else _WIDE_SAMPLE
        centre = np.zeros(width)
        taken = min(count, most)
        if count == 0:
            return cls(centre, scale, csr is not None, used, norm_order)
        sample = X[np.arange(taken) * count // taken]
        common: Indices | slice = slice(None)  # the columns whose median may not be zero
        elsewhere = 0
        if not isinstance(sample, np.ndarray):
            common = np.flatnonzero(2 * np.bincount(sample.indices) >= taken)
            elsewhere = sample.nnz
            sample = sample[:, common]
            elsewhere = elsewhere - sample.nnz
            sample = sample.toarray()
        if centred and not (most == _WIDE_SAMPLE and _surrounds_origin(sample)):
            centre[common] = np.sort(sample, axis=0)[taken // 2]
        off_centre = sample != centre[common]
        stored = np.count_nonzero(off_centre)
        sparser_at_zero: Mask | bool = False
        if not sample.all():
            saved = off_centre.sum(axis=0) - (sample != 0).sum(axis=0)
            sparser_at_zero = saved > 0
            stored -= saved.sum(where=sparser_at_zero)
        sparse = elsewhere + stored < _SPARSE_BELOW * taken * width
        if sparse:
            centre[common] = np.where(sparser_at_zero, 0, centre[common])
        if csr is not None:  # whatever the sample says, the dense layout must not dwarf the data
            sparse |= csr.nnz < 0.1 * count * width
        return cls(centre, scale, bool(sparse), used, norm_order)

    def place(self, X: Matrix) -> Points:
        """The rows of a float array or a canonical CSR matrix, as points in this frame."""
        if self.used is not None:
            X = lumped(sp.csr_array(X), self.used, self.norm_order)
        if not self.sparse:
            rows = X if isinstance(X, np.ndarray) else X.toarray()
            usable = rows.dtype == np.float64 and rows.flags.c_contiguous and rows.flags.aligned
            if usable and self.scale == 1 and not self.centre.any():
                return Points.dense(cast(Floats, rows))
            out = np.empty(rows.shape)

            def move(part: slice) -> None:
                np.subtract(rows[part], self.centre, out=out[part])
                if self.scale != 1:
                    out[part] *= self.scale

            _threads.in_strips(move, len(out), X.shape[1])
            return Points.dense(out)
        if isinstance(X, np.ndarray):
            points = _compress(np.ascontiguousarray(X), self.centre)
        elif self.centre.any():
            # With sorted rows on both sides, SciPy merges them.
            used = np.flatnonzero(self.centre).astype(X.indices.dtype)
            count = X.shape[0]
            starts = len(used) * np.arange(count + 1)
            centres = csr_of(
                np.tile(self.centre[used], count), np.tile(used, count), starts, X.shape[1]
            )
            moved = sp.csr_array(X) - centres
            moved.sort_indices()
            points = Points.compressed(moved)
        else:
            points = Points.compressed(X)
        if self.scale != 1:
            np.multiply(points.values, self.scale, out=points.values)
        return points

    def direction(self, row: Matrix) -> Floats:
        """One row over the data's own columns, as a direction in this frame."""
        if self.used is not None:
            row = lumped(sp.csr_array(row), self.used)
        return dense(row).flatten()

    def sparse_rows(self, directions: Matrix, width: int) -> Sparse:
        """Directions in this frame, as CSR rows over the data's own columns."""
        found = sp.csr_array(directions)
        found.sort_indices()
        columns = found.indices if self.used is None else self.used[found.indices]
        return csr_of(found.data, columns, found.indptr, width)


def _surrounds_origin(rows: Reals) -> bool:
    """Whether the origin serves as their centre, which may spare a copy of the data."""
    mean = rows.mean(axis=0, dtype=float)
    squares = np.einsum("ij,ij", rows, rows, dtype=float)
    return bool(len(rows) * dot(mean, mean) < squares / 2)


def _compress(X: Reals, centre: Floats) -> Points:
    starts = np.zeros(len(X) + 1, np.int64)
    _core.count_off_centre(X, centre, _threads.count(), starts[1:])
    np.cumsum(starts, out=starts)
    values = np.empty(starts[-1])
    columns = np.empty(starts[-1], np.int32)
    _core.compress(X, centre, starts, _threads.count(), values, columns)
    return Points(values, X.shape[0], X.shape[1], columns, starts)
