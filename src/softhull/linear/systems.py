"""Newton's systems (I + X' B X) d = g, where B has a block for each row whose shares are free."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from softhull import _linalg, _threads
from softhull._arrays import Floats, Indices, Mask, dot, spans
from softhull.kernels.base import PreparedPoints
from softhull.kernels.builtin import Linear
from softhull.kernels.computed import LinearMatrix
from softhull.kernels.design import Design
from softhull.kernels.points import Points
from softhull.linear.losses import Loss

LARGEST = 2500  # unknowns of a system that is factorised, which then takes 50 MB
# Conjugate gradients are taken to need so many steps, as they do unless the columns are correlated.
# They stop at this share of the residual, and at the latest after the last number of steps.
_USUAL_STEPS, _FORCING, _MOST_STEPS = 150, 0.05, 2000
_STALE = 1e-4  # A sum that has fallen to this share of its peak has lost too many digits to update.


def _costs(x: Design, loss: Loss, rows: int) -> list[float]:
    """Nominal nanoseconds for a factor over the weights, one over the rows, and iterations."""
    classes = math.prod(loss.shape[1:])
    size, blocks = x.size * classes, classes * (classes + 1) / 2
    by_weights = x.scatter_work(rows) + blocks * (2e4 + 3 * x.size**2) + 0.005 * size**3
    by_rows = rows**2 * (x.filled * (0.15 if x.sparse else 0.02) + 0.005 * rows) + 3e4
    step = (1 + classes / 4) * 2 * x.pass_work(rows) + 5 * size + 2e4 * classes
    return [
        by_weights if size <= LARGEST else math.inf,
        by_rows + 2 * step if classes == 1 and rows < min(LARGEST, x.size) else math.inf,
        _USUAL_STEPS * step,
    ]


def _gram(x: Design, rows: Indices) -> Floats:
    """A matrix with the upper triangle of the rows' inner products."""
    X: Any = x.X
    out = np.full((len(rows),) * 2, x.bias**2)
    if x.sparse:
        points, every = Points.compressed(X[rows].sorted_indices()), np.arange(len(rows))
        out += LinearMatrix(PreparedPoints(Linear(), points)).block(every, every)
        return out
    for strip in spans(x.size - 1, 1024):
        _threads.checkpoint()
        part = np.ascontiguousarray(X[rows, strip].T, np.float64)
        _linalg.add_product(part, part, out, upper=True)
    return out


def system_work(x: Design, loss: Loss, rows: int) -> float:
    return min(_costs(x, loss, rows))


class Systems:
    """Solves each in the cheapest way. A row's block is its `stiffness` times the loss's bend."""

    def __init__(self, x: Design, loss: Loss) -> None:
        self._x, self._loss, self.work = x, loss, 0.0
        self._sum: Floats | None = None  # X' diag(weight) X of the last system
        self._weight, self._peak = np.empty(0), 0.0
        self._slowness = 1.0  # of conjugate gradients, against the usual

    def solve(
        self, free: Mask, stiffness: Floats, g: Floats, interrupted: Callable[[], bool]
    ) -> Floats:
        rows = np.flatnonzero((free if free.ndim == 1 else free.any(axis=1)) & (stiffness > 0))
        if not len(rows):
            return g
        by_weights, by_rows, iterating = _costs(self._x, self._loss, len(rows))
        if self._slowness * iterating < min(by_weights, by_rows):
            d, steps = self._iterate(rows, free[rows], stiffness[rows], g, interrupted)
            self.work += iterating * steps / _USUAL_STEPS
            self._slowness = max(self._slowness, steps / _USUAL_STEPS)
            return d
        self.work += min(by_weights, by_rows)
        if by_rows < by_weights:  # Woodbury's identity
            matrix = _gram(self._x, rows) + np.diag(1 / stiffness[rows])
            coef = _linalg.solved(_linalg.ridged_factor(matrix.copy), self._x.values(g, rows))
            return g - self._x.combine(coef, rows)
        matrix = (
            self.scatter(free * stiffness) if free.ndim == 1 else self._joint(rows, free, stiffness)
        )
        factor = _linalg.ridged_factor(lambda: matrix + np.eye(len(matrix)))
        return _linalg.solved(factor, g.reshape(-1)).reshape(g.shape)

    def scatter(self, weight: Floats) -> Floats:
        """X' diag(weight) X, from the last one where few rows have changed."""
        x, size = self._x, dot(weight, self._x.squared_norms)
        change = weight if self._sum is None else weight - self._weight
        fewer = np.count_nonzero(change) < np.count_nonzero(weight)
        if self._sum is None or not fewer or size < _STALE * self._peak:
            self._sum, change, self._peak = np.zeros((x.size, x.size)), weight, 0.0
        for sign in (1, -1):
            if len(rows := np.flatnonzero(sign * change > 0)):
                self._sum += sign * x.scatter(rows, sign * change[rows])
        self._weight, self._peak = weight, max(self._peak, size)
        return self._sum

    def _joint(self, rows: Indices, free: Mask, stiffness: Floats) -> Floats:
        """A row couples each two of its free classes, with its stiffness over their number."""
        x, free, classes = self._x, free[rows], free.shape[1]
        weight, out = stiffness[rows] / free.sum(axis=1), np.zeros((classes, x.size) * 2)
        for a, b in itertools.combinations(range(classes), 2):
            if (both := free[:, a] & free[:, b]).any():
                block = x.scatter(rows[both], weight[both])
                out[a, :, a] += block
                out[b, :, b] += block
                out[a, :, b] = -block - np.triu(block, 1).T
        return out.reshape(classes * x.size, -1)

    def _iterate(
        self,
        rows: Indices,
        free: Mask,
        stiffness: Floats,
        g: Floats,
        interrupted: Callable[[], bool],
    ) -> tuple[Floats, int]:
        """Conjugate gradients, scaled by the diagonal."""
        x, stiffness = self._x, stiffness if free.ndim == 1 else stiffness[:, None]
        diagonal = 1 + x.combine(free * stiffness, rows, squares=True)
        d, residual, direction = np.zeros(g.shape), g.copy(), g / diagonal
        first = size = dot(residual, direction)
        for step in range(1, _MOST_STEPS + 1):
            bent = stiffness * self._loss.bend(free, x.values(direction, rows))
            image = direction + x.combine(bent, rows)
            length = size / (dot(direction, image) or 1.0)
            d += length * direction
            residual -= length * image
            scaled = residual / diagonal
            size, last = dot(residual, scaled), size
            if not size > _FORCING**2 * first or interrupted():
                return d, step
            direction = scaled + size / last * direction
        return d, _MOST_STEPS
