"""Evidence that a kernel is not positive semidefinite, so that its problem is not convex."""

import math

import numpy as np

from softhull import _threads
from softhull._arrays import Floats
from softhull.kernels.base import Kernel

_SAMPLE = 256
_ROUNDING = 1e-5  # users' matrices are often computed in float32


def is_negative(kernel: Kernel, value: Floats, least_curvature: float) -> bool:
    """Whether the pair steps, or a sample that favours support vectors, show negative curvature."""
    if kernel.definite == "proven":
        return False
    support, others = np.flatnonzero(value), np.flatnonzero(value == 0)
    support = support[:: math.ceil(2 * len(support) / _SAMPLE) or 1]
    sample = np.append(support, others[:: math.ceil(len(others) / (_SAMPLE - len(support))) or 1])
    block = kernel.block(sample, sample).astype(np.float64)
    allowance = _ROUNDING * max(np.abs(block).max(), np.abs(kernel.diagonal).max())
    if least_curvature < -4 * allowance or np.abs(block - block.T).max() > allowance:
        return True
    # Steps keep sums fixed, so only the curvature along directions of zero sum matters.
    block -= block.mean(axis=0)
    block -= block.mean(axis=1, keepdims=True)
    block[np.diag_indices(len(sample))] += allowance * math.sqrt(len(sample)) or 1.0
    try:
        with _threads.serial_blas:
            np.linalg.cholesky(block)
    except np.linalg.LinAlgError:
        return True
    return False
