"""The part of a model's decision functions that depends on the row: sum_j c_j K(z_j, x)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from softhull._arrays import Floats, Indices, Matrix, Rows, Sparse, dense, stored_values
from softhull.engine.devices.base import CPU, Device
from softhull.engine.kernels.base import BuiltInKernel, Kernel
from softhull.engine.kernels.builtin import Linear
from softhull.engine.kernels.evaluators import (
    MOST_WEIGHTS,
    DistanceEvaluator,
    Doubt,
    Evaluator,
    LinearEvaluator,
    WeightEvaluator,
)
from softhull.engine.kernels.sparse import columns_in_use, csr_of, keep_columns, widened
from softhull.engine.kernels.supplied import SuppliedKernel
from softhull.engine.models import pairs

_FEW_NONZERO = 0.1  # the share of weights below which a warm start keeps them as a sparse matrix
_MOST_KEPT_WEIGHTS = 2500  # of a function, in a warm start
NO_VECTORS = np.empty((0, 0))


class Expansion(ABC):
    """Every expansion has vectors z_j and coefficients, whichever solver found them."""

    kernel: Kernel
    # The size of the terms of a mean row's decision value, over the deviation of those values. It
    # tells how many digits an export needs, where there are no `typical_rows` to try it on.
    cancellation: float | None = None

    @property
    @abstractmethod
    def vectors(self) -> Matrix:
        """The z_j. There are none unless the kernel is built in."""

    @property
    @abstractmethod
    def normals(self) -> Matrix | None:
        """With the linear kernel, each function's normal vector sum_j c_j z_j, as a row."""

    @abstractmethod
    def coef_matrix(self) -> Sparse:
        """A CSR matrix with a row for each vector and a column for each function."""

    @abstractmethod
    def evaluator(self, device: Device) -> Evaluator: ...

    @abstractmethod
    def times(self, factors: Floats) -> Self:
        """A regression's, with each function multiplied by its factor."""

    @abstractmethod
    def as_warm_start(self, numbers: Indices) -> Self:
        """Only what a later fit needs, with each training row known by its number."""

    def typical_rows(self, most: int) -> Matrix:
        """Up to about so many rows that are like the data, on which an export can be tried."""
        return self.vectors[:: self.vectors.shape[0] // most + 1]

    def values(self, X: Rows, intercept: Floats, device: Device, in_doubt: Doubt | None) -> Floats:
        """A row for each function. Given `in_doubt`, they are exact only where labels need that."""
        evaluator = self.evaluator(device)
        sums = evaluator.sums_for_labels(X, in_doubt) if in_doubt else evaluator.sums(X)
        sums += intercept[:, None]
        return sums


@dataclass(frozen=True, eq=False, kw_only=True)
class Weights(Expansion):
    """A linear model. Each function's one vector is its normal."""

    coef: Matrix  # a row for each function, which is read fastest in Fortran's order
    intercept_scaling: float = 1.0  # the constant feature, of which the intercept is a multiple
    cancellation: float | None = None
    # The dual variables, with a column for each training row. They serve warm starts alone.
    duals: Sparse | None = None

    kernel = Linear()

    @property
    def vectors(self) -> Matrix:
        return self.coef

    @property
    def normals(self) -> Matrix:
        return self.coef

    def coef_matrix(self) -> Sparse:
        return cast(Sparse, sp.eye_array(self.coef.shape[0], format="csr"))

    def typical_rows(self, most: int) -> Matrix:
        return self.coef[:0]  # It keeps none.

    def evaluator(self, device: Device) -> Evaluator:
        return WeightEvaluator(self.coef)

    def times(self, factors: Floats) -> Self:
        return replace(self, coef=np.asfortranarray(factors[:, None] * dense(self.coef)))

    def as_warm_start(self, numbers: Indices) -> Self:
        assert self.duals is not None
        columns = numbers[self.duals.indices]
        duals = csr_of(self.duals.data, columns, self.duals.indptr, int(numbers.max()) + 1)
        # Many weights follow from the dual variables, unless a penalty has made most of them zero.
        coef = self.coef
        if coef.shape[1] > _MOST_KEPT_WEIGHTS:
            coef = sp.csr_array(coef) if np.mean(coef != 0) < _FEW_NONZERO else NO_VECTORS
        return replace(self, coef=coef, duals=duals)


class SparseRow(NamedTuple):
    """Coefficients on some of the training rows."""

    rows: Indices
    coef: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class SupportVectors(Expansion):
    """An expansion in training rows, or in a reduced set of vectors that stands for them.

    For a built-in kernel, X must be a finite float array or a canonical CSR matrix of its width.
    """

    kernel: Kernel
    support: NDArray[np.int32]  # rows of the training data
    support_vectors: Matrix  # NO_VECTORS unless the kernel is built in
    n_support: NDArray[np.int32]  # in each class
    dual_coef: Matrix  # a row for each function, unless it is packed
    packed: bool = (
        False  # whether `dual_coef` has LIBSVM's layout for pairs of classes; see `pairs`
    )
    shape_fit: tuple[int, ...]  # of the training data
    costs: Floats  # each function's bound on a coefficient of unit weight, for warm starts
    # The linear kernel predicts with its normals. They are left out where they would be large, and
    # the sum over the support vectors is as accurate.
    held_normals: Matrix | None = None
    kept_rows: Rows | None = None  # what a kernel function needs of the training rows
    # A fit that is cut short may return a better model than its last iterate. A warm start goes on
    # from that iterate, which is given here by function.
    last_iterates: Mapping[int, SparseRow] = field(default_factory=dict)
    # The index of column 0 in a LIBSVM file. Such a file states no width, so wider rows are taken.
    first_index: int | None = None

    @property
    def vectors(self) -> Matrix:
        return self.support_vectors

    @property
    def functions(self) -> int:
        return math.comb(len(self.n_support), 2) if self.packed else self.dual_coef.shape[0]

    @property
    def _has_normals(self) -> bool:
        return isinstance(self.kernel, Linear) and self.functions > 0

    @cached_property
    def normals(self) -> Matrix | None:
        if self.held_normals is None and self._has_normals:
            return self.summed_normals()
        return self.held_normals

    def coef_matrix(self) -> Sparse:
        dual_coef = dense(self.dual_coef)
        if self.packed and self.functions > 1:
            return pairs.unpacked(dual_coef, self.n_support.astype(np.int64))
        return cast(Sparse, sp.csr_array(dual_coef.T))

    def terms_of(self, function: int) -> SparseRow:
        by_function = self._by_function
        terms = slice(by_function.indptr[function], by_function.indptr[function + 1])
        rows = self.support[by_function.indices[terms]].astype(np.int64)
        return SparseRow(rows, by_function.data[terms])

    @cached_property
    def _by_function(self) -> Sparse:
        return self.coef_matrix().T.tocsr()

    def summed_normals(self) -> Matrix:
        vectors = self.support_vectors
        by_function = self.coef_matrix().T.tocsr()
        if isinstance(vectors, np.ndarray):
            return by_function @ vectors
        used = columns_in_use(vectors)  # since SciPy's product takes memory for every column
        summed = cast(Sparse, by_function @ keep_columns(vectors, used))
        parts = summed.data, used[summed.indices], summed.indptr
        same_kind: Callable[..., Sparse] = type(vectors)
        return same_kind(parts, (summed.shape[0], vectors.shape[1])).sorted_indices()

    def with_fresh_normals(self) -> Self:
        """For an expansion whose vectors or coefficients were given from outside."""
        if not self._has_normals:
            return self
        return replace(self, held_normals=self.summed_normals() if self.normals_are_small else None)

    @property
    def normals_are_small(self) -> bool:
        """Whether they add at most a quarter to the support vectors and their coefficients."""
        rest = stored_values(self.support_vectors).size + math.prod(self.dual_coef.shape)
        return 4 * self._size_of_normals <= rest

    @property
    def _size_of_normals(self) -> int:
        """The most values that they can have."""
        vectors = self.support_vectors
        full = self.functions * vectors.shape[1]
        if isinstance(vectors, np.ndarray):
            return int(full)
        return int(min(full, self.dual_coef.shape[0] * vectors.nnz))

    def times(self, factors: Floats) -> Self:
        normals = self.held_normals
        if normals is not None:
            normals = sp.diags_array(factors) @ normals
        return replace(
            self, dual_coef=factors[:, None] * dense(self.dual_coef), held_normals=normals
        )

    def widened(self, width: int) -> Self:
        """A sparse expansion for rows with more features, in which all its vectors are zero."""
        if self.kernel.pairwise:
            return self
        vectors = widened(cast(Sparse, self.support_vectors), width)
        if self.held_normals is None:
            return replace(self, support_vectors=vectors)
        normals = widened(cast(Sparse, self.held_normals), width)
        return replace(self, support_vectors=vectors, held_normals=normals)

    def as_warm_start(self, numbers: Indices) -> Self:
        return replace(
            self,
            support=numbers[self.support].astype(np.int32),
            support_vectors=NO_VECTORS,
            held_normals=None,
            kept_rows=None,
            last_iterates={},
        )

    def coefficients(self, rows: Indices, lines: Indices | int = 0) -> Floats:
        """dual_coef[lines] for these training rows, with 0 for those that do not support."""
        padded = self._padded_coef
        return np.asarray(padded[lines, self._column_of_row.take(rows, mode="clip")])

    @cached_property
    def _padded_coef(self) -> Floats:
        return np.pad(dense(self.dual_coef), ((0, 0), (0, 1)))

    @cached_property
    def _column_of_row(self) -> Indices:
        """Any other row, up to one past the last support vector, gets the column of zeros."""
        column = np.full(self.support.max(initial=-1) + 2, -1)
        column[self.support] = np.arange(len(self.support))
        return column

    def evaluator(self, device: Device) -> Evaluator:
        if device.name not in self._evaluators:
            device.check(type(self.kernel))
            self._evaluators[device.name] = self._new_evaluator(device)
        return self._evaluators[device.name]

    @cached_property
    def reads_in_place(self) -> bool:
        """Whether it needs no canonical or finite rows, since a bad value shows in its result."""
        return self._has_normals and self.evaluator(CPU).in_place

    @cached_property
    def _evaluators(self) -> dict[object, Evaluator]:
        return {}

    def _new_evaluator(self, device: Device) -> Evaluator:
        kernel = self.kernel
        if isinstance(kernel, SuppliedKernel):
            support = self.support.astype(np.int64)
            return kernel.evaluator(cast(Rows, self.kept_rows), support, self.coef_matrix())
        if not isinstance(kernel, Linear):
            return device.evaluator(cast(BuiltInKernel, kernel), self.vectors, self.coef_matrix())
        if self.held_normals is not None:
            return LinearEvaluator(self.held_normals)
        if not self._normals_are_faster():
            return CPU.evaluator(kernel, self.vectors, self.coef_matrix())
        if isinstance(self.vectors, np.ndarray):
            return LinearEvaluator(self.summed_normals())
        return LinearEvaluator(self.vectors, self.coef_matrix())

    def _normals_are_faster(self) -> bool:
        """The other way takes a kernel value for each vector, and a term for each coefficient."""
        vectors = self.vectors
        count, width = vectors.shape
        filled = stored_values(vectors).size / max(count, 1)
        if self.functions * filled > count * (filled + self.dual_coef.shape[0]):
            return False
        if not isinstance(vectors, np.ndarray):
            width = len(columns_in_use(vectors))
        return bool(min(self.functions * width, self._size_of_normals) <= MOST_WEIGHTS)


@dataclass(frozen=True, eq=False, kw_only=True)
class Ball(SupportVectors):
    """SVDD's function 2 sum_j c_j K(z_j, x) - K(x, x) + intercept.

    That is the squared radius less the squared distance from the centre. With the linear kernel,
    `normals` is the centre, and the function is computed in the second form, which does not cancel.
    """

    offset: Floats  # minus the squared radius
    diagonal: float  # K(x, x) for a precomputed kernel, and otherwise NaN

    @classmethod
    def of(cls, centre: SupportVectors, offset: Floats, diagonal: float) -> Self:
        return cls(**_fields_of(centre), offset=offset, diagonal=diagonal)

    def centre(self) -> SupportVectors:
        return SupportVectors(**_fields_of(self))

    def _new_evaluator(self, device: Device) -> Evaluator:
        if isinstance(self.kernel, Linear):
            return DistanceEvaluator(self.kernel, self.vectors, self.coef_matrix())
        return super()._new_evaluator(device)

    def values(self, X: Rows, intercept: Floats, device: Device, in_doubt: Doubt | None) -> Floats:
        evaluator = self.evaluator(device)
        if isinstance(self.kernel, Linear):
            return -self.offset - evaluator.sums(X)
        own = self.diagonal if self.kernel.pairwise else evaluator.self_similarity(X)
        score = 2 * evaluator.sums(X) - own + intercept + self.offset
        return score - self.offset  # so that it is exactly `score_samples` less the offset


def _fields_of(expansion: SupportVectors) -> dict[str, Any]:
    return {own.name: getattr(expansion, own.name) for own in fields(SupportVectors)}
