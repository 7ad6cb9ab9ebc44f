"""A fitted model. It predicts, and it is what gets saved and exported."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from softhull._arrays import (
    Floats,
    Indices,
    Labels,
    Matrix,
    Rows,
    Sparse,
    count_rows,
    dense,
    spans,
    stored_values,
    take_rows,
)
from softhull.engine.certificate import IMPORTED, Certificate, of_table, table_of
from softhull.engine.devices.base import CPU, Device
from softhull.engine.kernels.base import BuiltInKernel, Kernel
from softhull.engine.kernels.builtin import Linear
from softhull.engine.kernels.evaluators import MOST_WEIGHTS, Expansion, LinearExpansion
from softhull.engine.kernels.frame import columns_in_use, keep_columns, widened
from softhull.engine.kernels.supplied import SuppliedKernel
from softhull.engine.models import pairs

Value = TypeVar("Value", bound=np.generic)

NO_VECTORS = np.empty((0, 0))
# Of all that is held for each decision value of a batch. Probabilities of pairs take the most.
_BYTES_PER_VALUE = 80
_allowed_bytes = ContextVar("allowed_bytes", default=sys.maxsize)


@contextmanager
def within_memory(allowed: float) -> Iterator[None]:
    """Predictions then take rows in batches whose values need no more bytes, or else one by one."""
    token = _allowed_bytes.set(int(min(allowed, sys.maxsize)))
    try:
        yield
    finally:
        _allowed_bytes.reset(token)


class NotFinite(ValueError):
    """Of decision values."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """Decision functions sum_j coef[j] K(support vector j, x) + intercept, laid out as in `pairs`.

    By itself it is a regression. X must have been checked: for a built-in kernel it is a finite
    float array or a canonical CSR matrix of the model's width.
    """

    kernel: Kernel
    support: NDArray[np.int32]  # rows of the training data
    support_vectors: Matrix  # NO_VECTORS unless the kernel is built in
    n_support: NDArray[np.int32]  # in each class
    dual_coef: Matrix
    intercept: Floats
    certificate: Certificate
    shape_fit: tuple[int, ...]
    costs: Floats  # each function's bound on a coefficient of unit weight, for warm starts
    # For the linear kernel, which predicts with them. They are left out where they would be large,
    # and the sum over the support vectors is as accurate.
    held_normals: Matrix | None = None
    kept_rows: Rows | None = None  # for a kernel function
    n_iter: int | NDArray[np.int32] = 0
    fit_status: int = 0
    # Where a fit that was cut short returned a better model than its last iterate, a warm start
    # goes on from that iterate: its rows and coefficients, by function. They are never stored.
    last_iterates: dict[int, tuple[Indices, Floats]] | None = None
    # These come from a LIBSVM file. It does not state its width, so any wider rows are accepted.
    first_index: int | None = None
    libsvm_probability: Floats | None = None

    @classmethod
    def imported(cls, **fields: Any) -> Self:
        """A model that another library fitted, and so one without a certificate."""
        sums = len(fields["intercept"])
        cost = np.abs(dense(fields["dual_coef"])).max(initial=1e-300)
        fields |= {name: np.asarray(fields[name], np.int32) for name in ("support", "n_support")}
        if isinstance(fields["kernel"], SuppliedKernel):
            fields["support_vectors"] = NO_VECTORS
        model = cls(
            certificate=of_table(table_of(IMPORTED).repeat(max(sums, 1))),
            costs=np.full(sums, cost),
            **fields,
        )
        return model.after_edit(of_sums=sums > 0)

    def after_edit(self, of_sums: bool) -> Self:
        """With the fields brought up to date that follow from the intercepts, or from the sums."""
        if not (of_sums and isinstance(self.kernel, Linear)):
            return self
        small = normals_are_small(
            self.support_vectors, len(self.intercept), self.dual_coef.shape[0]
        )
        return replace(self, held_normals=self.summed_normals() if small else None)

    @cached_property
    def normals(self) -> Matrix | None:
        """The linear kernel's normal vectors, a row for each function."""
        summed = (
            self.held_normals is None and isinstance(self.kernel, Linear) and len(self.intercept)
        )
        return self.summed_normals() if summed else self.held_normals

    @cached_property
    def reads_in_place(self) -> bool:
        """Whether it predicts through a `Design`, which needs no canonical or finite rows."""
        if not (isinstance(self.kernel, Linear) and len(self.intercept)):
            return False
        expansion = self._expansion_on(CPU)
        return isinstance(expansion, LinearExpansion) and expansion.in_place

    def widened(self, width: int) -> Self:
        """A sparse model for rows with more features, in which all support vectors are zero."""
        if self.kernel.pairwise:
            return self
        held = self.held_normals
        normals = None if held is None else widened(cast(Sparse, held), width)
        vectors = widened(cast(Sparse, self.support_vectors), width)
        return replace(self, support_vectors=vectors, held_normals=normals)

    def as_warm_start(self, numbers: Indices) -> Self:
        """Only what a later fit needs, with each training row known by its number."""
        bare: dict[str, Any] = {
            "support_vectors": NO_VECTORS,
            "held_normals": None,
            "kept_rows": None,
        }
        bare["last_iterates"] = None
        support = numbers[self.support].astype(np.int32)
        return replace(self, support=support, certificate=IMPORTED, **bare)

    def standard_form(self) -> "Model":
        """The same decision functions, as one of the five models that other libraries have."""
        if len(self.n_support) == 1 < len(self.intercept):
            raise ValueError("This format holds one output. Use ONNX or softhull.save.")
        return self

    def coef_matrix(self) -> Sparse:
        return pairs.coef_matrix(dense(self.dual_coef), self.n_support.astype(np.int64))

    def summed_normals(self) -> Matrix:
        vectors = self.support_vectors
        by_function = self.coef_matrix().T.tocsr()
        if isinstance(vectors, np.ndarray):
            return by_function @ vectors
        used = columns_in_use(vectors)  # since SciPy's product takes memory for every column
        summed = cast(Sparse, by_function @ keep_columns(vectors, used))
        parts = summed.data, used[summed.indices], summed.indptr
        normals = cast(Any, type(vectors))(parts, (summed.shape[0], vectors.shape[1]))
        return cast(Sparse, normals.sorted_indices())

    def coefficients(self, rows: Indices, lines: Indices | int = 0) -> Floats:
        """dual_coef[lines] for these training rows, with 0 for those that do not support."""
        padded, column = self._by_row
        return np.asarray(padded[lines, column.take(rows, mode="clip")])

    @cached_property
    def _by_row(self) -> tuple[Floats, Indices]:
        # Every other row, up to one past the last support vector, points to a column of zeros.
        column = np.full(self.support.max(initial=-1) + 2, -1)
        column[self.support] = np.arange(len(self.support))
        return np.pad(dense(self.dual_coef), ((0, 0), (0, 1))), column

    def decision_function(self, X: Rows, device: Device = CPU) -> Floats:
        """One value for each row, or with several functions a column for each."""
        return self.apply(X, lambda values: values[0] if len(values) == 1 else values.T, device)

    def predict(self, X: Rows, device: Device = CPU) -> Labels:
        return self.decision_function(X, device)

    def apply(
        self,
        X: Rows,
        finish: Callable[[Floats], NDArray[Value]],
        device: Device = CPU,
        for_votes: bool = False,
    ) -> NDArray[Value]:
        """Turn each batch's decision values, a row for each function, into a result for each row.

        `for_votes` allows float32 values, so long as they elect the label that exact ones would.
        """
        if not len(self.intercept):
            raise ValueError("The model has only one class, and so no decision function.")
        expansion = self._expansion_on(device)

        def finished(rows: Rows) -> NDArray[Value]:
            if not np.isfinite(decisions := self._decisions(expansion, rows, for_votes)).all():
                raise NotFinite(
                    "Decision values overflow float64: X has values too large for this model."
                )
            return finish(decisions)

        most = max(_allowed_bytes.get() // (_BYTES_PER_VALUE * len(self.intercept)), 1)
        return in_batches(finished, X, min(expansion.batch, most))

    @cached_property
    def _expansions(self) -> dict[object, Expansion]:
        return {}

    def _expansion_on(self, device: Device) -> Expansion:
        if device.name not in self._expansions:
            device.check(type(self.kernel))
            self._expansions[device.name] = self._expansion(device)
        return self._expansions[device.name]

    def _expansion(self, device: Device) -> Expansion:
        if isinstance(self.kernel, Linear):
            if self.held_normals is not None:
                return LinearExpansion(self.held_normals)
            if self._normals_are_faster():
                if isinstance(self.support_vectors, np.ndarray):
                    return LinearExpansion(self.summed_normals())
                return LinearExpansion(self.support_vectors, self.coef_matrix())
            return CPU.expansion(self.kernel, self.support_vectors, self.coef_matrix())
        if isinstance(self.kernel, SuppliedKernel):
            kept = cast(Rows, self.kept_rows)
            support = self.support.astype(np.int64)
            return self.kernel.expansion(kept, support, self.coef_matrix())
        kernel = cast(BuiltInKernel, self.kernel)
        return device.expansion(kernel, self.support_vectors, self.coef_matrix())

    def _normals_are_faster(self) -> bool:
        """Than kernel values, each of which then enters a sum for each of its coefficients."""
        vectors = self.support_vectors
        sums = len(self.intercept)
        each = self.dual_coef.shape[0]
        count = vectors.shape[0]
        filled = stored_values(vectors).size / max(vectors.shape[0], 1)
        cheaper = sums * filled <= count * (filled + each)
        width = (
            vectors.shape[1] if isinstance(vectors, np.ndarray) else len(columns_in_use(vectors))
        )
        return cheaper and min(sums * width, _size_of_normals(vectors, sums, each)) <= MOST_WEIGHTS

    def _decisions(self, expansion: Expansion, X: Rows, for_votes: bool) -> Floats:
        sums = expansion.sums_for_labels(X, self._in_doubt) if for_votes else expansion.sums(X)
        sums += self.intercept[:, None]
        return sums

    def _in_doubt(self, sums: Floats, sum_error: Floats, row_error: Floats) -> Indices:
        intercept = np.array(self.intercept, np.float64)
        return pairs.undecided(sums, intercept, sum_error, row_error, len(self.n_support))


def in_batches(function: Callable[[Rows], NDArray[Value]], X: Rows, size: int) -> NDArray[Value]:
    if (count := count_rows(X)) <= size:
        return np.ascontiguousarray(function(X))
    for batch in spans(count, size):
        result = function(take_rows(X, batch))
        if batch.start == 0:
            out = np.empty((count, *result.shape[1:]), result.dtype)
        out[batch] = result
    return out


def _size_of_normals(vectors: Matrix, functions: int, each: int) -> int:
    """The most values that they can have, if a support vector adds to `each` of them."""
    full = functions * vectors.shape[1]
    return full if isinstance(vectors, np.ndarray) else min(full, each * vectors.nnz)


def normals_are_small(vectors: Matrix, functions: int, each: int) -> bool:
    """Whether they add at most a quarter to the support vectors and their coefficients."""
    rest = stored_values(vectors).size + vectors.shape[0] * each
    return 4 * _size_of_normals(vectors, functions, each) <= int(rest)
