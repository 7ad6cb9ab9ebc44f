"""Dense linear algebra in the core.

BLAS is avoided, since its results depend on a thread count that only the whole process can set.
"""

from collections.abc import Callable

import numpy as np

from softhull import _core, _threads
from softhull._arrays import EPSILON, Floats, spans

_ROWS = 192  # to eliminate in one call, which Ctrl-C cannot stop
# Collinear rows or features leave a system singular. Its diagonal grows by the least of these
# shares that lets it be factorised: from rounding, up to about half the digits.
_RIDGES = 4 * EPSILON, 1e-14, 1e-12, 1e-9


class Breakdown(ArithmeticError):
    """A system cannot be solved in float64."""


def add_product(a: Floats, b: Floats, out: Floats, sign: float = 1, upper: bool = False) -> None:
    """out += sign * a.T @ b, or only its upper triangle."""
    _core.add_product(a, b, float(sign), upper, _threads.count(), out)


def product(a: Floats, b: Floats) -> Floats:
    """a.T @ b"""
    out = np.zeros((a.shape[1], b.shape[1]))
    add_product(np.ascontiguousarray(a), np.ascontiguousarray(b), out)
    return out


def cholesky(matrices: Floats) -> bool:
    """Overwrite the upper triangle of a matrix, or of each, with the U of A = U'U.

    Returns False unless all are positive definite. Further columns B become the X of U'X = B.
    """
    stack = matrices if matrices.ndim == 3 else matrices[None]
    for rows in spans(stack.shape[1], _ROWS):
        _threads.checkpoint()
        if not _core.cholesky(stack, rows.start, rows.stop, _threads.count()):
            return False
    return True


def ridged_factor(system: Callable[[], Floats]) -> Floats:
    """The `cholesky` factor of a matrix that is semidefinite at least, made afresh for each try."""
    for ridge in _RIDGES:
        matrix = system()
        matrix.reshape(-1)[:: matrix.shape[1] + 1] *= 1 + ridge
        if cholesky(matrix):
            return matrix
        del matrix
    raise Breakdown


def forward_solved(matrix: Floats, columns: Floats) -> Floats:
    """The X of U'X = columns, for the `ridged_factor` U of the matrix."""
    return ridged_factor(lambda: np.ascontiguousarray(np.hstack([matrix, columns])))[
        :, len(matrix) :
    ]


def inverse(matrix: Floats) -> Floats:
    """Of a positive definite matrix."""
    root = forward_solved(matrix, np.eye(len(matrix)))
    return product(root, root)


def solved_columns(factor: Floats, columns: Floats) -> Floats:
    """The X of U'U X = columns."""
    return np.array([solved(factor, column) for column in columns.T]).T


def solved(factors: Floats, vectors: Floats) -> Floats:
    """The x of U'U x = b, for one factor and vector or for a stack of each."""
    out = vectors.copy()
    _core.cholesky_solve(*((factors, out) if out.ndim == 2 else (factors[None], out[None])))
    return out
