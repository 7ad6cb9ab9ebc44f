"""The leave-one-out loss of a least-squares SVM on a few rows, and its gradient.

With A = K + 1 + ridge I and alpha = A^-1 y, a fit without row i misses it by alpha_i / (A^-1)_ii.
So one inverse holds out every row in turn. Rows of one group are held out together: their residuals
are alpha over the group's block of A^-1.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from softhull import _linalg
from softhull._arrays import Floats, Indices
from softhull.engine.kernels.base import BuiltInKernel
from softhull.engine.kernels.computed import kernel_values


class Batch(NamedTuple):
    points: Floats
    targets: Floats  # centred, with a column for each output or class
    units: Indices | None  # rows with the same number are held out together


class LeftOut:
    def __init__(self, kernel: BuiltInKernel, batch: Batch, ridge: float) -> None:
        self._kernel = kernel
        self._points = batch.points
        self._ridge = ridge
        self._values = kernel_values(kernel, batch.points, batch.points)
        system = self._values + 1  # The constant stands for the intercept.
        system[np.diag_indices(len(system))] += ridge
        self._inverse = _linalg.inverse(system)
        self._alpha = _linalg.product(self._inverse, batch.targets)
        self._together = None
        if batch.units is not None:
            self._together = batch.units[:, None] == batch.units
            self._blocks = _linalg.inverse(self._inverse * self._together)
        self.residuals = self._over_blocks(self._alpha)

    def _over_blocks(self, columns: Floats) -> Floats:
        if self._together is None:
            return np.asarray(columns / self._inverse.diagonal()[:, None])
        return _linalg.product(self._blocks, columns)

    def gradients(self, of_residuals: Floats) -> tuple[Floats, float]:
        """From a loss's gradient in the residuals, those in the points and in log(ridge)."""
        inverse = self._inverse
        u = self._over_blocks(of_residuals)
        if self._together is None:
            middle = (u * self.residuals).sum(axis=1)[:, None] * inverse
        else:
            blocks = _linalg.product(u.T, self.residuals.T) * self._together
            middle = _linalg.product(blocks, inverse)
        of_system = _linalg.product(inverse, middle)
        _linalg.add_product(
            np.ascontiguousarray(_linalg.product(inverse, u).T),
            np.ascontiguousarray(self._alpha.T),
            of_system,
            sign=-1,
        )
        # Each kernel value stands twice in the system.
        weight = of_system + of_system.T
        of_points = self._kernel.gradients(self._points, self._points, weight, self._values)
        return of_points, float(np.trace(of_system)) * self._ridge


def logistic_gradient(scores: Floats, labels: Floats) -> Floats:
    """Of the logistic loss in the scores. `labels` are +1 and -1. Two classes have one column."""
    if labels.shape[1] == 1:
        return np.asarray(-labels * expit(-labels * scores))
    return np.asarray(softmax(scores, axis=1) - (labels > 0))
