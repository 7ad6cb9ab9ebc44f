"""The systems (I + X' B X) d = g of second-order methods, where B has a block for each row.

A block is the row's curvature. With a curvature D for each class, it is diag(D) - D D' / sum(D).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from softhull import _linalg, _threads
from softhull._arrays import Floats, Indices, dense, dot, spans
from softhull.engine.kernels.base import PreparedPoints
from softhull.engine.kernels.builtin import Linear
from softhull.engine.kernels.computed import LinearMatrix
from softhull.engine.kernels.design import Design
from softhull.engine.kernels.points import Points
from softhull.engine.solvers.primal.losses import PrimalLoss

LARGEST = 2500  # unknowns of a system that is factorised, which then takes 50 MB
# Conjugate gradients are taken to need so many steps, as they do unless the columns are correlated.
# They stop at this share of the residual, and at the latest after the last number of steps.
_USUAL_STEPS = 150
_FORCING = 0.05
_MOST_STEPS = 2000
_STIFF = 1e8  # A system of such a trace loses half its digits, so its solution is refined.
_REFINEMENTS = 2
_FEW_ROWS = 300  # whose inner products are kept, for every step, class and value of C
_UNNOTICED_WORK = 1e6  # nominal nanoseconds for a step
_STALE = 1e-4  # A sum that has fallen to this share of its peak has lost too many digits to update.


class _Costs(NamedTuple):
    """Nominal nanoseconds for each way to solve a system."""

    by_weights: float  # a factor over the weights
    by_rows: float  # one over the rows, by Woodbury's identity
    iterating: float  # conjugate gradients

    @property
    def direct(self) -> float:
        return min(self.by_weights, self.by_rows)


def _costs(x: Design, loss: PrimalLoss, rows: int) -> _Costs:
    classes = math.prod(loss.shape[1:])
    size = x.size * classes
    by_weights = classes * (x.scatter_work(rows) + 2e4) + 3 * size**2 + 0.005 * size**3
    by_weights += rows * size * (0.012 * size + 1) * (classes > 1)
    by_rows = rows**2 * (x.filled * (0.15 if x.sparse else 0.02) + 0.005 * rows) + 3e4
    step = (1 + classes / 4) * 2 * x.pass_work(rows) + 5 * size + 2e4 * classes
    # A joint factor, and one over the rows, would have to fetch remote rows.
    if size > LARGEST or not (x.local or classes == 1):
        by_weights = math.inf
    if not (x.local and classes == 1 and 0 < rows < min(LARGEST, x.size)):
        by_rows = math.inf
    return _Costs(by_weights, by_rows + 2 * step, _USUAL_STEPS * step)


def _curved(curvature: Floats) -> Indices:
    return np.flatnonzero(curvature != 0 if curvature.ndim == 1 else curvature.any(axis=1))


def _gram(x: Design, rows: Indices) -> Floats:
    """A matrix with the upper triangle of the inner products of the rows, which ascend."""
    if x.count > _FEW_ROWS:
        return _inner_products(x, rows)
    if x.gram is None:
        x.gram = _inner_products(x, x.everything)
    return x.gram[np.ix_(rows, rows)]


def _inner_products(x: Design, rows: Indices) -> Floats:
    X = x.X
    out = np.full((len(rows),) * 2, x.bias**2)
    if not isinstance(X, np.ndarray):
        points = Points.compressed(X[rows].sorted_indices())
        every = np.arange(len(rows))
        out += LinearMatrix(PreparedPoints(Linear(), points)).block(every, every)
        return out
    for strip in spans(x.size - 1, 1024):
        _threads.checkpoint()
        part = np.ascontiguousarray(X[rows, strip].T, np.float64)
        _linalg.add_product(part, part, out, upper=True)
    return out


def system_work(x: Design, loss: PrimalLoss, rows: int) -> float:
    return min(_costs(x, loss, rows))


def direct_work(x: Design, loss: PrimalLoss, rows: int) -> float:
    return _costs(x, loss, rows).direct


class Systems:
    """Solves each in the cheapest way, and reuses what it can of the last."""

    def __init__(self, x: Design, loss: PrimalLoss) -> None:
        self._x = x
        self._loss = loss
        self.work = 0.0
        self._sum: Floats | None = None  # X' diag(weight) X
        self._weight = np.empty(0)
        self._peak = 0.0
        self._gram: tuple[Indices, Floats] | None = None
        self._slowness = 1.0  # of conjugate gradients, against the usual

    def solve(self, curvature: Floats, g: Floats, interrupted: Callable[[], bool]) -> Floats:
        rows = _curved(curvature)
        if not len(rows):
            return g
        costs = _costs(self._x, self._loss, len(rows))
        if costs.direct <= self._slowness * costs.iterating:
            return self.factorised(curvature)(g)
        d, steps = self._iterate(rows, curvature[rows], g, interrupted)
        self.work += costs.iterating * steps / _USUAL_STEPS
        self._slowness = max(self._slowness, steps / _USUAL_STEPS)
        return d

    def factorised(
        self, curvature: Floats, diagonal: Floats | None = None
    ) -> Callable[[Floats], Floats]:
        """The function from g to d. A `diagonal` takes the identity's place."""
        x = self._x
        rows = _curved(curvature)
        by_weights, by_rows, _ = _costs(x, self._loss, len(rows))
        stiff = curvature.ndim == 1 and dot(curvature, x.squared_norms) > _STIFF
        by_rows = max(by_rows, _UNNOTICED_WORK * stiff)  # The other factor keeps more digits.
        self.work += min(by_weights, by_rows)
        if by_weights <= by_rows or diagonal is not None:
            matrix = (
                self.scatter(curvature) if curvature.ndim == 1 else self._joint(rows, curvature)
            )
            own = np.ones(len(matrix)) if diagonal is None else diagonal
            factor = _linalg.ridged_factor(lambda: matrix + np.diag(own))
            return lambda g: _linalg.solved(factor, g.reshape(-1)).reshape(g.shape)
        if self._gram is None or not np.array_equal(self._gram[0], rows):
            self._gram = rows, _gram(x, rows)
        gram = self._gram[1]  # for Woodbury's identity
        factor = _linalg.ridged_factor(lambda: gram + np.diag(1 / curvature[rows]))

        def by_identity(g: Floats) -> Floats:
            return g - x.combine(_linalg.solved(factor, x.values(g, rows)), rows)

        def refined(g: Floats) -> Floats:
            """The identity's subtraction cancels where rows are long and stiff."""
            d = by_identity(g)
            for _ in range(_REFINEMENTS):
                d += by_identity(g - d - x.combine(curvature[rows] * x.values(d, rows), rows))
            return d

        return refined if stiff else by_identity

    def scatter(self, weight: Floats) -> Floats:
        """X' diag(weight) X, from the last one where few rows have changed."""
        x = self._x
        size = dot(weight, self._x.squared_norms)
        change = weight if self._sum is None else weight - self._weight
        fewer = np.count_nonzero(change) < np.count_nonzero(weight)
        if self._sum is None or not fewer or size < _STALE * self._peak:
            self._sum = np.zeros((x.size, x.size))
            change = weight
            self._peak = 0.0
        for sign in (1, -1):
            rows = np.flatnonzero(sign * change > 0)
            if len(rows):
                self._sum += sign * x.scatter(rows, sign * change[rows])
        self._weight = weight
        self._peak = max(self._peak, size)
        return self._sum

    def _joint(self, rows: Indices, curvature: Floats) -> Floats:
        x = self._x
        curvature = curvature[rows]
        classes = curvature.shape[1]
        out = np.zeros((classes * x.size,) * 2)
        total = curvature.sum(axis=1, keepdims=True)
        for strip in spans(len(rows), 192):
            _threads.checkpoint()
            features = np.pad(dense(x.X[rows[strip]]), ((0, 0), (0, 1)), constant_values=x.bias)
            root = (curvature[strip] / np.sqrt(total[strip]))[:, :, None] * features[:, None]
            root = np.ascontiguousarray(root.reshape(len(root), -1))
            _linalg.add_product(root, root, out, sign=-1, upper=True)
        for k, own in enumerate(spans(len(out), x.size)):  # Subtracting would cancel in these.
            others = curvature[:, :k].sum(axis=1) + curvature[:, k + 1 :].sum(axis=1)
            out[own, own] = x.scatter(rows, curvature[:, k] * others / total[:, 0])
        return out

    def _iterate(
        self, rows: Indices, curvature: Floats, g: Floats, interrupted: Callable[[], bool]
    ) -> tuple[Floats, int]:
        """Conjugate gradients, scaled by the diagonal."""
        x = self._x
        diagonal = 1 + x.combine(curvature, rows, squares=True)
        d = np.zeros(g.shape)
        residual = g.copy()
        direction = g / diagonal
        size = dot(residual, direction)
        first = size
        for step in range(1, _MOST_STEPS + 1):
            product = self._loss.hessian_product(curvature, x.values(direction, rows))
            image = direction + x.combine(product, rows)
            length = size / (dot(direction, image) or 1.0)
            d += length * direction
            residual -= length * image
            scaled = residual / diagonal
            last = size
            size = dot(residual, scaled)
            if not size > _FORCING**2 * first or interrupted():
                return d, step
            direction = scaled + size / last * direction
        return d, _MOST_STEPS
