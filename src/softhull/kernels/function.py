"""A kernel given as a Python function of two collections of rows."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Floats, Indices, Reals, Table, count_rows, spans, take_rows
from softhull.kernels.base import Kernel

Function: TypeAlias = Callable[[Table, Table], Table]

ENTRIES_PER_CALL = 2**21


def evaluate(function: Function, A: Table, B: Table) -> Floats:
    """function(A, B) as a checked array."""
    result = function(A, B)
    matrix = np.ascontiguousarray(result.toarray() if sp.issparse(result) else result, np.float64)
    expected = count_rows(A), count_rows(B)
    if matrix.shape != expected:
        raise ValueError(
            f"The kernel function returned shape {matrix.shape} for {expected[0]} and "
            f"{expected[1]} rows; it must return one value for each pair of rows."
        )
    if not np.isfinite(matrix).all():
        raise ValueError("The kernel function returned NaN or infinity. Does the data hold any?")
    return matrix


def self_similarity(function: Function, X: Table) -> Floats:
    parts = (take_rows(X, part) for part in spans(count_rows(X), 128))
    return np.concatenate([evaluate(function, part, part).diagonal() for part in parts])


class FunctionKernel(Kernel):
    """For data whose Gram matrix is too large to keep."""

    cost = 1000.0  # unknown, and far above that of reading a stored entry

    def __init__(self, function: Function, X: Table) -> None:
        self._function, self._X = function, X
        self.size, self.definite = count_rows(X), "trusted"

    def fill(self, rows: Indices, columns: Indices, out: Reals) -> None:
        across = take_rows(self._X, rows)
        for part in spans(len(columns), ENTRIES_PER_CALL / max(len(rows), 1)):
            down = take_rows(self._X, columns[part])
            out[part, : len(rows)] = evaluate(self._function, down, across)

    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        out = np.zeros(len(rows))
        for down in spans(len(columns), 1024):
            for across in spans(len(rows), ENTRIES_PER_CALL / 1024):
                out[across] += np.einsum(
                    "j,ji->i", coef[down], self.block(rows[across], columns[down])
                )
        return out

    @cached_property
    def diagonal(self) -> Floats:
        return self_similarity(self._function, self._X)
