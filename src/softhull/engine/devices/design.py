"""A linear model's rows on a cluster. Workers make the passes, and the client the steps."""

from functools import cached_property, partial

import numpy as np

from softhull._arrays import Floats, Indices, Matrix, RemoteRows, stored_values
from softhull.engine.kernels.design import Design


class RemoteDesign(Design):
    """`rows` ascend. It has no `native`, so no coordinate descent can run on it."""

    local = False

    def __init__(self, rows: RemoteRows, bias: float) -> None:
        self.count, width = rows.shape
        self.bias = bias
        self._rows = rows
        self.size = width + 1
        self.everything = np.arange(self.count)
        self.filled = sum(rows.map_blocks(_stored)) / self.count
        self.sparse = self.filled < width

    @property
    def source(self) -> RemoteRows:
        return self._rows

    @cached_property
    def squared_norms(self) -> Floats:
        return np.concatenate(self._rows.map_blocks(_squared_norms)) + self.bias**2

    def times(self, weights: Floats, rows: Indices | None = None) -> Floats:
        times = partial(_times, weights)
        if rows is None:
            return np.vstack(self._rows.map_blocks(times))
        return np.vstack([np.empty((0, weights.shape[1])), *self._rows.map_rows(times, rows)])

    def combine(self, coef: Floats, rows: Indices | None = None, squares: bool = False) -> Floats:
        combine = partial(_combine, self.bias, squares)
        if rows is None:
            return np.asarray(sum(self._rows.map_blocks(partial(_on_all, combine), coef)))
        zero = np.zeros((*coef.shape[1:], self.size))
        return np.asarray(sum(self._rows.map_rows(combine, rows, coef), zero))

    def scatter(self, rows: Indices, weight: Floats) -> Floats:
        parts = self._rows.map_rows(partial(_scatter, self.bias), rows, weight)
        return np.asarray(sum(parts, np.zeros((self.size,) * 2)))


# The rest runs on the workers.


def _stored(X: Matrix) -> int:
    return int(stored_values(X).size)


def _squared_norms(X: Matrix) -> Floats:
    return Design(X).squared_norms


def _times(weights: Floats, X: Matrix, rows: Indices | None = None) -> Floats:
    return Design(X).times(np.array(weights), rows)


def _combine(bias: float, squares: bool, X: Matrix, rows: Indices | None, coef: Floats) -> Floats:
    return Design(X, bias).combine(coef, rows, squares)


def _on_all(combine: partial[Floats], X: Matrix, coef: Floats) -> Floats:
    return combine(X, None, coef)


def _scatter(bias: float, X: Matrix, rows: Indices, weight: Floats) -> Floats:
    return Design(X, bias).scatter(rows, weight)
