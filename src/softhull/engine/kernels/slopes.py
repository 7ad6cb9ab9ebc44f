"""The sums over vectors from which the kernels' gradients are made."""

import numpy as np

from softhull import _core, _linalg, _threads
from softhull._arrays import Floats, Matrix, dense, spans
from softhull.engine.kernels.design import Design

_DENSE_VALUES = 2**21  # of the vectors, at a time


def combined(weight: Floats, Z: Matrix) -> Floats:
    """weight @ Z"""
    if isinstance(Z, np.ndarray):
        return _linalg.product(weight.T, dense(Z))
    return dense(Z.T @ weight.T).T


def inner_products(X: Floats, Z: Matrix) -> Floats:
    """X @ Z.T"""
    return combined(X, Z.T)


def squared_norms(Z: Matrix) -> Floats:
    return Design(Z).squared_norms


def of_terms(accumulation: str, X: Floats, Z: Matrix, weight: Floats) -> Floats:
    """For each x_ik, the sum over j of weight[i, j] times the slope of its term with z_jk."""
    out = np.empty(X.shape)
    for part in spans(X.shape[1], _DENSE_VALUES / Z.shape[0]):
        _threads.checkpoint()
        rows, vectors = map(np.ascontiguousarray, (X[:, part], dense(Z[:, part]).T))
        found = np.empty(rows.shape)
        _core.slopes(
            accumulation, rows, vectors, np.ascontiguousarray(weight), _threads.count(), found
        )
        out[:, part] = found
    return out
