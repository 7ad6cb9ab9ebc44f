"""A model's decision values in a graph, from rows that are centred as the core centres them."""

import math
from types import ModuleType
from typing import cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from softhull._arrays import Floats, Indices, Matrix, dense
from softhull.engine.kernels.base import INNER_PRODUCT, BuiltInKernel
from softhull.engine.kernels.sparse import keep_columns
from softhull.engine.models.expansions import Ball
from softhull.engine.models.model import Model
from softhull.engine.models.standard import support_vectors_of
from softhull.formats.onnx_graph.builder import Graph, Tensor

MOST_BYTES = 2**31 - 2**27  # of the constants, since a whole ONNX model may have 2 GB


def decision_values(model: Model, X: Tensor, width: int) -> Tensor:
    """A column for each decision function. Only the features that some vector has are read."""
    expansion = model.expansion
    normals = expansion.normals
    if normals is not None and isinstance(expansion, Ball):
        away = X - dense(normals)
        return (away * away).sum(width) * -1 - expansion.offset
    held = expansion.vectors if normals is None else normals
    used = np.arange(width, dtype=np.int64)
    if normals is not None or not isinstance(held, np.ndarray):
        used = used[np.union1d(sp.csr_array(held).indices, [0])]
    coefficients = (
        0 if normals is not None else math.prod(support_vectors_of(model).dual_coef.shape)
    )
    _check_size(held.shape[0], len(used), coefficients, X)
    frame = cast(BuiltInKernel, model.kernel).frame(_columns(expansion.typical_rows(63), used))
    centre = frame.centre.astype(np.float32).astype(np.float64)  # which the graph holds exactly
    centred = X.take(used) if len(used) < width else X
    centred = centred - centre if centre.any() else centred
    if normals is not None:
        weights = _columns(normals, used).T
        intercept: Floats = model.intercept + np.einsum("i,ij->j", centre, weights)
        return centred @ weights + intercept

    expansion = support_vectors_of(model)
    n_support = expansion.n_support
    # A class without support vectors gets one with no weight, so that no tensor is empty.
    empty = np.cumsum(n_support)[n_support == 0]
    Z = np.insert((_columns(expansion.vectors, used) - centre) * frame.scale, empty, 0, axis=0)
    unused = np.setdiff1d(np.arange(width), used)
    rest = [(X.take(unused) * frame.scale, len(unused))] if len(unused) else []
    values, own = _kernel_values(cast(BuiltInKernel, model.kernel), centred * frame.scale, Z, rest)
    coef = np.insert(dense(expansion.dual_coef), empty, 0, axis=1)
    if expansion.packed and len(n_support) > 2:
        sums = _pair_sums(values, coef, np.maximum(n_support, 1))
    else:
        sums = values @ coef.T
    # A runtime's Min and Where may drop a NaN, so a row that has one gets it back.
    sums = sums + (centred * 0).sum(len(used))
    return (sums * 2 - own if isinstance(expansion, Ball) else sums) + model.intercept


def _check_size(count: int, used: int, coefficients: int, X: Tensor) -> None:
    if (count * used + coefficients) * X.graph.dtype.itemsize > MOST_BYTES:
        raise ValueError(
            f"ONNX holds dense vectors and coefficients of up to 2 GB in all, but this model has "
            f"{count:,} vectors with {used:,} features in use, and {coefficients:,} coefficients. "
            "Use softhull.save."
        )


def _columns(matrix: Matrix, used: Indices) -> Floats:
    return dense(matrix[:, used] if isinstance(matrix, np.ndarray) else keep_columns(matrix, used))


def _kernel_values(
    kernel: BuiltInKernel, X: Tensor, Z: Floats, rest: list[tuple[Tensor, int]]
) -> tuple[Tensor, Tensor]:
    """K(x, z) and K(x, x). `rest` has the further columns of X, in which all of Z is zero."""
    graph = X.graph
    xp = cast(ModuleType, X.graph)
    own, *more = (kernel.term(xp, x, x).sum(n) for x, n in [(X, Z.shape[1]), *rest])
    if kernel.accumulation == INNER_PRODUCT:
        size = (X * X).sum(Z.shape[1])
        size = size + (rest[0][0] * rest[0][0]).sum(rest[0][1]) if rest else size
        at_zero, at_one = kernel.bias(np.arange(2.0))  # Every bias is linear in the size.
        bias = size * (at_one - at_zero) + at_zero
        others = kernel.bias((Z * Z).sum(axis=1))
        total = X @ Z.T + bias + others
        own = size + bias + bias
        values = kernel.apply_shape(xp, total, (bias, others))
        return values, kernel.apply_shape(xp, own, (bias, bias))

    def add_feature(body: Graph, total: Tensor, x: Tensor, z: Tensor) -> Tensor:
        return total + cast(Tensor, kernel.term(cast(ModuleType, body), x, z))

    # One feature at a time, since all at once would take rows x vectors x features of memory.
    start = X.take([0]) @ np.zeros((1, len(Z)))
    start = start + kernel.term(xp, rest[0][0], 0.0).sum(rest[0][1]) if rest else start
    by_feature = graph.node("Transpose", X.reshaped(Z.shape[1], 1), perm=[1, 0, 2])
    total = graph.scan(add_feature, start, [len(Z)], by_feature, Z.T)
    return kernel.apply_shape(xp, total, (0, 0)), kernel.apply_shape(xp, sum(more, own), (0, 0))


def _pair_sums(values: Tensor, dual_coef: Floats, n_support: NDArray[np.int32]) -> Tensor:
    """With many classes, each one's vectors give a partial sum against each other class."""
    classes = len(n_support)
    ends = np.cumsum(n_support)
    members = np.split(np.arange(ends[-1]), ends[:-1])
    head, *tail = (values.take(own) @ dual_coef[:, own].T for own in members)
    parts = head.beside(tail)
    first, second = np.triu_indices(classes, 1)
    return parts.take(first * (classes - 1) + second - 1) + parts.take(
        second * (classes - 1) + first
    )
