"""Work on the columns of a matrix that keeps it sparse if it is."""

from typing import NamedTuple, cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from softhull._arrays import Floats, Indices, Mask, Matrix, dense

FULL = 0.25  # the share of cells other than 0 from which nothing is gained by being sparse


class Entries(NamedTuple):
    """The stored cells. `columns` has the column of each, or broadcasts to that."""

    values: Floats
    columns: Indices


def entries(matrix: Matrix) -> Entries:
    """They share the matrix's memory."""
    if isinstance(matrix, np.ndarray):
        return Entries(cast(Floats, matrix), np.arange(matrix.shape[1]))
    return Entries(matrix.data, cast(Indices, matrix.indices))


def with_values(matrix: Matrix, values: Floats | Mask) -> Matrix:
    """The same cells, with these values in place of the stored ones."""
    numbers = np.asarray(values, np.float64)
    if isinstance(matrix, np.ndarray):
        return numbers
    return cast(Matrix, sp.csr_array((numbers, matrix.indices, matrix.indptr), matrix.shape))


def sums(matrix: Matrix, values: Floats | Mask) -> Floats:
    """For each column, of values that go with the stored cells."""
    if isinstance(matrix, np.ndarray):
        return np.asarray(values.sum(axis=0), np.float64)
    return np.asarray(np.bincount(matrix.indices, values, matrix.shape[1]), np.float64)


def stored(matrix: Matrix) -> Indices:
    """The number of stored cells in each column."""
    if isinstance(matrix, np.ndarray):
        return np.full(matrix.shape[1], len(matrix))
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def ranges(matrix: Matrix) -> tuple[Floats, Floats]:
    """The least and the greatest value in each column. NaN if it has only gaps."""
    if isinstance(matrix, np.ndarray):
        return np.fmin.reduce(matrix), np.fmax.reduce(matrix)
    low = np.where(stored(matrix) < matrix.shape[0], 0.0, np.nan)
    high = low.copy()
    np.fmin.at(low, matrix.indices, matrix.data)
    np.fmax.at(high, matrix.indices, matrix.data)
    return low, high


def taken(matrix: Matrix, columns: ArrayLike) -> Matrix:
    """A copy of these columns."""
    positions = np.asarray(columns, np.int64)
    if isinstance(matrix, np.ndarray):
        return matrix.take(positions, axis=1)
    return matrix[:, positions]


def column(matrix: Matrix, position: int) -> Floats:
    return dense(taken(matrix, [position]))[:, 0]


def with_columns(matrix: Matrix, new: dict[int, Floats]) -> Matrix:
    """With these in the place of some columns. The matrix itself is left as it is."""
    if not new:
        return matrix
    others = np.delete(np.arange(matrix.shape[1]), list(new))
    parts = [
        Part(taken(matrix, others), others),
        Part(np.column_stack(list(new.values())), np.array(list(new))),
    ]
    return assembled(parts, sp.issparse(matrix))


class Part(NamedTuple):
    matrix: Matrix
    columns: Indices  # which it fills in the whole


def assembled(parts: list[Part], sparse: bool) -> Matrix:
    """The parts fill each column once."""
    columns = np.concatenate([part.columns for part in parts])
    if not sparse:
        whole = np.empty((parts[0].matrix.shape[0], len(columns)))
        for part in parts:
            whole[:, part.columns] = dense(part.matrix)
        return whole
    joined = sp.hstack([sp.csr_array(part.matrix) for part in parts], "csr", np.float64)
    indices = columns.astype(joined.indices.dtype)[joined.indices]
    ordered = sp.csr_array((joined.data, indices, joined.indptr), joined.shape)
    ordered.eliminate_zeros()
    ordered.sort_indices()
    return cast(Matrix, ordered)


def stacked(upper: Matrix, lower: Matrix) -> Matrix:
    """Sparse if the upper one is."""
    if isinstance(upper, np.ndarray):
        return np.vstack([upper, dense(lower)])
    return cast(Matrix, sp.vstack([upper, sp.csr_array(lower)], "csr"))
