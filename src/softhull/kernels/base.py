"""All that the solver knows about a kernel."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Literal

import numpy as np

from softhull import _core
from softhull._arrays import Floats, Indices, Reals
from softhull.kernels.points import Points

# Whether every Gram matrix is positive semidefinite. Users' kernels are trusted until disproved.
Definite = Literal["proven", "trusted", "no"]


class Kernel(ABC):
    """A symmetric matrix K that is read in small blocks and in products."""

    size: int  # its rows
    cost: float  # multiply-adds that one entry takes
    definite: Definite
    dtype: np.dtype[Any] = np.dtype(np.float64)
    local = True  # whether its entries arise in this process's memory, where they could be kept

    @abstractmethod
    def fill(self, rows: Indices, columns: Indices, out: Reals) -> None:
        """Set out[j, i] = K[rows[i], columns[j]]. `out` may be wider than `rows` is long."""

    @abstractmethod
    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        """K[rows, columns] @ coef"""

    @cached_property
    @abstractmethod
    def diagonal(self) -> Floats: ...

    @cached_property
    def magnitude(self) -> Floats:
        """m such that rounding moves K[i, j] by about m[i] m[j] times the epsilon of `dtype`."""
        return np.sqrt(np.abs(self.diagonal))

    @cached_property
    def greatest_magnitude(self) -> float:
        return float(np.maximum.reduce(self.magnitude))

    def rounding(self, columns: Indices, coef: Floats) -> float:
        """Times m[i] and epsilon, the error of a product's row i: a random and a coherent part."""
        return _core.rounding(self.magnitude, columns, coef)

    def block_work(self, rows: int, columns: int) -> float:
        """Nominal nanoseconds. Decisions rest on counted work, not time, so that fits repeat."""
        return rows * columns * self.cost * self.dtype.itemsize / 400

    def product_work(self, rows: int, columns: int) -> float:
        return self.block_work(rows, columns)

    def rough(self) -> "Kernel":
        """The same kernel in float32, if that is faster."""
        return self

    def features(self) -> tuple[Points, Indices] | None:
        """Points P and rows with K = P[rows] @ P[rows].T, if they are at hand."""
        return None

    def block(self, rows: Indices, columns: Indices) -> Reals:
        """K[columns, rows]"""
        out = np.empty((len(columns), len(rows)), self.dtype)
        self.fill(rows, columns, out)
        return out

    def gram(self, rows: Indices) -> Reals:
        """K[rows, rows], aligned and followed by columns of zeros, as the core's SMO needs it."""
        count = len(rows)
        # An odd number of cache lines to a row keeps a column from falling into one cache set.
        width = (-(-(count + _core.GRAM_PADDING) // 16) | 1) * 16
        if count <= 128:  # too little work for the alignment to repay
            out = np.zeros((count, width), self.dtype)
            self.fill(rows, rows, out)
            return out
        memory = np.empty(count * width + 16, self.dtype)
        skip = -memory.__array_interface__["data"][0] % 64 // memory.itemsize
        out = memory[skip : skip + count * width].reshape(count, width)
        self.fill(rows, rows, out)
        out[:, count:] = 0
        return out


class Subset(Kernel):
    """K[index, index] of another kernel. With `repeats`, a row listed twice is computed once."""

    def __init__(self, whole: Kernel, index: Indices, repeats: bool = False) -> None:
        self._whole, self._index, self._repeats = whole, index, repeats
        self.size, self.cost = len(index), whole.cost
        self.definite, self.dtype, self.local = whole.definite, whole.dtype, whole.local

    def fill(self, rows: Indices, columns: Indices, out: Reals) -> None:
        across = self._index[rows]
        self._whole.fill(across, across if columns is rows else self._index[columns], out)

    def gram(self, rows: Indices) -> Reals:
        return self._whole.gram(self._index[rows])

    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        rows, (columns, coef) = self._index[rows], self._terms(columns, coef)
        if not self._repeats:
            return self._whole.product(rows, columns, coef)
        wanted = np.zeros(self._whole.size, bool)
        wanted[rows] = True
        distinct = np.flatnonzero(wanted)
        out = np.empty(self._whole.size)
        out[distinct] = self._whole.product(distinct, columns, coef)
        return out[rows]

    def rounding(self, columns: Indices, coef: Floats) -> float:
        if not self._repeats:
            return _core.rounding(self.magnitude, columns, coef)
        return self._whole.rounding(*self._terms(columns, coef))

    def product_work(self, rows: int, columns: int) -> float:
        return self._whole.product_work(rows, columns)

    def _terms(self, columns: Indices, coef: Floats) -> tuple[Indices, Floats]:
        if not self._repeats:
            return self._index[columns], coef
        net = np.bincount(self._index[columns], coef).astype(np.float64, copy=False)
        used = (net != 0).nonzero()[0]
        return used, net[used]

    @cached_property
    def diagonal(self) -> Floats:
        return self._whole.diagonal[self._index]

    @cached_property
    def magnitude(self) -> Floats:
        return self._whole.magnitude[self._index]

    def rough(self) -> Kernel:
        rough = self._whole.rough()
        return self if rough is self._whole else Subset(rough, self._index, self._repeats)

    def features(self) -> tuple[Points, Indices] | None:
        found = self._whole.features()
        return found and (found[0], found[1][self._index])
