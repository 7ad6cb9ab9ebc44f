"""How much a model's decision values change with each feature."""

from typing import cast

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Floats, Matrix, Reals, Sparse, dense, spans, stored_values
from softhull.engine.kernels.base import BuiltInKernel
from softhull.engine.kernels.computed import kernel_values
from softhull.engine.kernels.sparse import columns_in_use, keep_columns
from softhull.engine.models.expansions import Ball
from softhull.engine.models.model import Model

_VALUES = 2**21  # in one array
# The gradients are taken at so many rows, within so many multiply-adds.
_LEAST_ROWS = 32
_MOST_ROWS = 1000
_WORK = 2e9


def sensitivities(model: Model, rows: Matrix) -> Floats:
    """For each feature, its variance among these rows times the mean square of the gradient there.

    The squares are summed over the decision functions. They do not depend on a feature's unit.
    """
    expansion = model.expansion
    out = np.zeros(rows.shape[1])
    if not rows.shape[0]:
        return out
    normals = expansion.normals
    if normals is not None and not isinstance(expansion, Ball):
        return np.multiply(_variances(rows), _column_sums(normals, stored_values(normals) ** 2))
    vectors = expansion.vectors
    if not vectors.shape[0]:
        return out
    used = np.arange(len(out))
    if sp.issparse(vectors):
        both = cast(Sparse, sp.vstack([vectors, sp.csr_array(rows)], "csr"))
        used = columns_in_use(both)
        both = keep_columns(both, used)
        rows = both[vectors.shape[0] :]
        vectors = both[: vectors.shape[0]]
    if len(used):
        out[used] = _variances(rows) * _mean_squares(model, vectors, rows)
    return out


def _mean_squares(model: Model, vectors: Matrix, rows: Matrix) -> Floats:
    """Random signs on the functions sum their squares at the cost of one, on average."""
    kernel = cast(BuiltInKernel, model.kernel)
    coef = model.expansion.coef_matrix()
    count, width = vectors.shape
    functions = coef.shape[1]
    size = int(np.clip(_WORK / (count * width), _LEAST_ROWS, _MOST_ROWS))
    size = size if functions > 1 else min(size, rows.shape[0])
    chosen = np.arange(size) * rows.shape[0] // size
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (functions, size))
    total = np.zeros(width)
    for part in spans(size, _VALUES / max(count, width)):
        X = dense(rows[chosen[part]])
        weight = dense(coef @ signs[:, part]).T
        gradients = kernel.gradients(X, vectors, weight, kernel_values(kernel, X, vectors))
        if isinstance(model.expansion, Ball):  # whose function is 2 sum c K(z, x) - K(x, x)
            own = np.diag(signs[0, part])
            gradients = 2 * (gradients - kernel.gradients(X, X, own, kernel_values(kernel, X, X)))
        total += np.einsum("ij,ij->j", gradients, gradients)
    return total / size


def _variances(rows: Matrix) -> Floats:
    if isinstance(rows, np.ndarray):
        return np.asarray(rows.var(axis=0), np.float64)
    mean = _column_sums(rows, rows.data) / rows.shape[0]
    return np.maximum(_column_sums(rows, rows.data**2) / rows.shape[0] - mean**2, 0)


def _column_sums(matrix: Matrix, values: Reals) -> Floats:
    """Of values that go with the stored entries."""
    if isinstance(matrix, np.ndarray):
        return np.asarray(values.sum(axis=0))
    return np.bincount(matrix.indices, values, matrix.shape[1]).astype(np.float64)


def as_importances(squares: Floats) -> Floats:
    """The roots of sensitivities, as shares of their sum. A constant model has only zeros."""
    roots = np.sqrt(squares)
    return np.asarray(roots / (roots.sum() or 1.0))
