"""Evidence that a kernel is not positive semidefinite, so that its problem is not convex."""

import math

import numpy as np

from softhull import _linalg
from softhull._arrays import Floats
from softhull.engine.kernels.matrix import KernelMatrix

_SAMPLE = 256  # rows, whose Cholesky factor takes under a millisecond
_ROUNDING = 1e-5  # a hundred epsilons of float32, in which users' matrices are often computed


def least_allowed(matrix: KernelMatrix) -> float:
    """The curvature of a pair that rounding could give, since it has the error of four entries."""
    if matrix.definite == "proven":
        return -math.inf
    return -4 * _ROUNDING * float(np.abs(matrix.diagonal).max())


def is_negative(matrix: KernelMatrix, beta: Floats, least_curvature: float) -> bool:
    """Whether the pair steps, or a sample that favours support vectors, show negative curvature."""
    if matrix.definite == "proven":
        return False
    support = np.flatnonzero(beta)
    others = np.flatnonzero(beta == 0)
    support = support[:: math.ceil(2 * len(support) / _SAMPLE) or 1]
    sample = np.append(support, others[:: math.ceil(len(others) / (_SAMPLE - len(support))) or 1])
    block = matrix.block(sample, sample).astype(np.float64)
    allowance = _ROUNDING * max(np.abs(block).max(), np.abs(matrix.diagonal).max())
    # A pair's curvature, K_ii + K_jj - 2 K_ij, has the error of four entries.
    if least_curvature < -4 * allowance or np.abs(block - block.T).max() > allowance:
        return True
    # Steps keep sums fixed, so only the curvature along directions of zero sum matters.
    block -= block.mean(axis=0)
    block -= block.mean(axis=1, keepdims=True)
    block[np.diag_indices(len(sample))] += allowance * math.sqrt(len(sample)) or 1.0
    return not _linalg.cholesky(block)
