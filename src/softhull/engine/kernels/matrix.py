"""All that the solver knows about a kernel: a matrix that it reads in blocks and products."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from softhull import _core
from softhull._arrays import Floats, Indices, Reals, dot
from softhull.engine.kernels.points import Points
from softhull.engine.kernels.resident import Residuals, Variables

# Whether every Gram matrix is positive semidefinite. Users' kernels are trusted until disproved.
Definite = Literal["proven", "trusted", "no"]


def gram_width(count: int) -> int:
    """An odd number of cache lines to a row keeps a column from falling into one cache set."""
    return (-(-(count + _core.GRAM_PADDING) // 16) | 1) * 16


class KernelMatrix(ABC):
    """A symmetric matrix K that is read in small blocks and in products."""

    size: int  # its rows
    cost: float  # multiply-adds that one entry takes
    definite: Definite
    diagonal: Floats
    dtype: np.dtype[np.float32 | np.float64] = np.dtype(np.float64)
    local = True  # whether its entries arise in this process's memory, where they could be kept
    thread_safe = True
    omitted = 0.0  # Products may leave out entries up to this share of the epsilon of `dtype`.
    # Where most entries are negligible, the number of each row's island. Islands hardly interact.
    islands: Indices | None = None

    @abstractmethod
    def fill(self, rows: Indices, columns: Indices, out: Reals) -> None:
        """Set out[j, i] = K[rows[i], columns[j]]. `out` may be wider than `rows` is long."""

    @abstractmethod
    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        """K[rows, columns] @ coef"""

    @cached_property
    def magnitude(self) -> Floats:
        """m such that rounding moves K[i, j] by about m[i] m[j] times the epsilon of `dtype`."""
        return np.sqrt(np.abs(self.diagonal))

    @cached_property
    def greatest_magnitude(self) -> float:
        return float(np.maximum.reduce(self.magnitude))

    def rounding(self, columns: Indices, coef: Floats) -> float:
        """R such that row i of a product errs by about m[i] R epsilon; see docs/algorithm.md."""
        left_out = self.omitted and self.omitted * float(np.abs(coef).sum())
        return _core.rounding(self.magnitude, columns, coef) + left_out

    def block_work(self, rows: int, columns: int) -> float:
        """Nominal nanoseconds. Decisions rest on counted work, not time, so that fits repeat."""
        return rows * columns * self.cost * self.dtype.itemsize / 400

    def product_work(self, rows: int, columns: int) -> float:
        return self.block_work(rows, columns)

    def as_float32(self) -> "KernelMatrix":
        """The same matrix in float32, if that is faster."""
        return self

    def residuals(self, variables: Variables) -> Residuals | None:
        """A solver's state on this matrix's device, if that can keep it."""
        return None

    def completed(self) -> "KernelMatrix":
        """The same matrix, for a solver that will need most of its columns."""
        return self

    def subset(self, index: Indices, repeats: bool = False) -> "KernelMatrix":
        """K[index, index]. With `repeats`, a row that is listed twice is computed once."""
        return Submatrix(self, index, repeats)

    def distinct(self) -> tuple["KernelMatrix", Indices]:
        """A matrix in which no row is listed twice, and where each of this one's is in that."""
        return self, np.arange(self.size)

    def times(self, beta: Floats) -> Floats:
        """K @ beta"""
        support = beta.nonzero()[0]
        return self.product(np.arange(self.size), support, beta[support])

    def block(self, rows: Indices, columns: Indices) -> Reals:
        """K[columns, rows]"""
        out = np.empty((len(columns), len(rows)), self.dtype)
        self.fill(rows, columns, out)
        return out

    def gram(self, rows: Indices) -> Reals:
        """K[rows, rows], aligned and followed by columns of zeros, as the core's SMO needs it."""
        count = len(rows)
        width = gram_width(count)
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


class LowRankMatrix(KernelMatrix):
    """K = V V', where V = points[rows] is at hand."""

    points: Points
    rows: Indices

    def combine(self, beta: Floats) -> Floats:
        """V' beta, the normal vector that these variables give."""
        return self.points.combine(self.rows, beta)

    def subset(self, index: Indices, repeats: bool = False) -> "LowRankMatrix":
        part = _LowRankSubmatrix(self, index, repeats)
        part.points = self.points
        part.rows = self.rows[index]
        return part


class Normal(NamedTuple):
    """A normal vector w that is held apart from the variables, since V' beta can cancel."""

    matrix: LowRankMatrix
    vector: Floats

    def sums(self) -> Floats:
        """V w, which takes the place of K beta."""
        return self.matrix.points.project(self.matrix.rows, self.vector)

    def squared_residual(self, beta: Floats) -> float:
        """|w - V' beta|^2, the square of the primal residual."""
        residual = self.vector - self.matrix.combine(beta)
        return dot(residual, residual)

    def plus(self, columns: Indices, change: Floats) -> "Normal":
        """After this change of the variables."""
        points = self.matrix.points
        rows = self.matrix.rows
        return Normal(self.matrix, self.vector + points.combine(rows[columns], change))


class Submatrix(KernelMatrix):
    def __init__(self, whole: KernelMatrix, index: Indices, repeats: bool) -> None:
        self._whole = whole
        self._index = index
        self._repeats = repeats
        self.size = len(index)
        self.cost = whole.cost
        self.omitted = whole.omitted
        self.definite = whole.definite
        self.dtype = whole.dtype
        self.local = whole.local
        self.diagonal = whole.diagonal[index]
        self.magnitude = whole.magnitude[index]
        self.greatest_magnitude = float(np.maximum.reduce(self.magnitude))
        self.islands = None if whole.islands is None else whole.islands[index]

    def fill(self, rows: Indices, columns: Indices, out: Reals) -> None:
        across = self._index[rows]
        self._whole.fill(across, across if columns is rows else self._index[columns], out)

    def residuals(self, variables: Variables) -> Residuals | None:
        return self._whole.residuals(variables._replace(rows=self._index[variables.rows]))

    def gram(self, rows: Indices) -> Reals:
        return self._whole.gram(self._index[rows])

    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        rows = self._index[rows]
        columns, coef = self._terms(columns, coef)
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
            return super().rounding(columns, coef)
        return self._whole.rounding(*self._terms(columns, coef))

    def product_work(self, rows: int, columns: int) -> float:
        return self._whole.product_work(rows, columns)

    def _terms(self, columns: Indices, coef: Floats) -> tuple[Indices, Floats]:
        if not self._repeats:
            return self._index[columns], coef
        net = np.bincount(self._index[columns], coef).astype(np.float64, copy=False)
        used = (net != 0).nonzero()[0]
        return used, net[used]

    def distinct(self) -> tuple[KernelMatrix, Indices]:
        return (self._whole, self._index) if self._repeats else super().distinct()

    def as_float32(self) -> KernelMatrix:
        single = self._whole.as_float32()
        return self if single is self._whole else single.subset(self._index, self._repeats)


class _LowRankSubmatrix(Submatrix, LowRankMatrix):
    pass
