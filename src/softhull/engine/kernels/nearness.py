"""Products that leave out negligible entries, as most are when gamma is large.

The rows are sorted into the leaves of a k-d tree. No entry between two leaves exceeds the kernel of
the nearest points of their bounding boxes. `KernelMatrix.rounding` counts what is left out.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from softhull import _core, _threads
from softhull._arrays import Floats, Indices, Mask, dense, spans
from softhull.engine.kernels.base import PreparedPoints
from softhull.engine.kernels.builtin import DistanceKernel
from softhull.engine.kernels.computed import ComputedMatrix
from softhull.engine.kernels.matrix import KernelMatrix

# In units of epsilon. Entries of this size add less to a sum's error than its rounding does.
_OMITTED = 2.0**-6
# These are tuned. With fewer rows, the leaves are too coarse to repay sorting. With more features,
# boxes are too loose a bound.
_LEAST_ROWS = 20_000
_MOST_FEATURES = 128
_PROBE = 128  # rows, whose entries with each other are looked at first
_MOST_LARGE = 0.1  # the share of those that may matter
_MOST_NEAR = 0.4  # the share of all entries that may then lie between near leaves
_LEAF_ROWS = 128  # at least
_LEAVES = 500  # About so many, since their table grows with the square of their number.
# A tree that takes more passes over the rows is given up. Heavy tails make it so deep, since a cut
# in the middle of a feature's range then takes off only a few rows.
_MOST_PASSES = 40
_STRIP = 2**17  # values, which stay in the cache
_ISLANDS_APART = 28  # Leaves of different islands are so far apart, where entries are below 2^-14.
_LEAST_ENTRIES = 2e6  # in a product that is worth sorting
# One call of the core takes so many, whatever the threads: a row's terms depend on its panel.
_CALL_ROWS = 2**16
_CALL_COLUMNS = 2**13


def _farthest(dtype: np.dtype[np.floating]) -> float:
    """The distance d in the kernel's frame at which 2^(-d / 2) becomes negligible."""
    return -2 * math.log2(_OMITTED * float(np.finfo(dtype).eps))


class _Box(NamedTuple):
    rows: Indices
    low: Floats
    high: Floats


def _box(X: Floats, rows: Indices) -> _Box:
    low = np.full(X.shape[1], np.inf)
    high = -low
    for strip in spans(len(rows), _STRIP / X.shape[1]):
        _threads.checkpoint()
        values = X.take(rows[strip], axis=0)
        np.minimum(low, values.min(axis=0), out=low)
        np.maximum(high, values.max(axis=0), out=high)
    return _Box(rows, low, high)


def _leaf_boxes(X: Floats) -> list[_Box] | None:
    """Those of a k-d tree. Cuts at the widest feature's middle keep one-hot categories apart."""
    most_rows = max(_LEAF_ROWS, len(X) // _LEAVES)
    allowed = _MOST_PASSES * len(X)
    waiting = [np.arange(len(X))]
    leaves = []
    while waiting:
        box = _box(X, waiting.pop())
        allowed -= len(box.rows)
        if allowed < 0:
            return None
        widest = int((box.high - box.low).argmax())
        lesser = X[box.rows, widest] < box.low[widest] / 2 + box.high[widest] / 2
        if len(box.rows) > most_rows and lesser.any():
            waiting += [box.rows[~lesser], box.rows[lesser]]
        else:
            leaves.append(box)
    return leaves


class Leaves:
    def __init__(self, boxes: list[_Box], kernel: DistanceKernel) -> None:
        count = len(boxes)
        self.sizes = np.array([len(box.rows) for box in boxes])
        self.leaf = np.empty(self.sizes.sum(), np.min_scalar_type(count))  # which sorts by counting
        for number, box in enumerate(boxes):
            self.leaf[box.rows] = number
        self.distances = np.zeros((count, count))
        lows = np.array([box.low for box in boxes]).T.copy()
        highs = np.array([box.high for box in boxes]).T.copy()

        def measure(some: slice) -> None:
            _threads.checkpoint()
            for low, high in zip(lows, highs, strict=True):
                nearest = np.clip(low, low[some, None], high[some, None])
                self.distances[some] += kernel.distance(np, nearest, np.clip(nearest, low, high))

        _threads.side_by_side(measure, list(spans(count, 2**15 / count)))
        _, island = connected_components(self.distances < _ISLANDS_APART)
        self.islands: Indices = island[self.leaf].astype(np.int64)

    def near(self, dtype: np.dtype[np.floating]) -> Mask:
        return self.distances < _farthest(dtype)

    def share(self, near: Mask) -> float:
        """Of all entries, that lie between near leaves."""
        entries = np.einsum("i,ij,j", self.sizes, near, self.sizes)
        return float(entries) / len(self.leaf) ** 2


class _Targets(NamedTuple):
    """A copy of some rows in the order of the leaves, which a product reads from end to end."""

    rows: Indices
    order: Indices  # of `rows`
    leaves: Indices
    points: _core.Points64


class NearMatrix(ComputedMatrix):
    omitted = _OMITTED

    def __init__(self, prepared: PreparedPoints, leaves: Leaves, single: bool = False) -> None:
        super().__init__(prepared, single)
        self._leaves = leaves
        self._near = leaves.near(self.dtype)
        self._share = leaves.share(self._near)
        self.islands = leaves.islands
        # Round after round asks for the same rows: a region's, and in between for all.
        self._kept: dict[bool, _Targets] = {}

    def _targets(self, rows: Indices) -> _Targets:
        most = 2 * len(rows) > self.size
        kept = self._kept.get(most)
        if kept and np.array_equal(kept.rows, rows):
            return kept
        order = self._leaves.leaf[rows].argsort(kind="stable")
        points = self.prepared.points.take(rows[order])
        bias = self.prepared.bias[rows[order]]
        leaves = self._leaves.leaf[rows[order]].astype(np.int64)
        kept = _Targets(rows.copy(), order, leaves, points.native(bias, self._single))
        self._kept[most] = kept
        return kept

    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        if len(rows) * len(columns) < _LEAST_ENTRIES:
            return super().product(rows, columns, coef)
        targets = self._targets(rows)
        sums = np.zeros(len(rows))
        each = np.arange(len(rows))
        order = self._leaves.leaf[columns].argsort(kind="stable")
        columns = columns[order]
        coef = coef[order]
        leaves = self._leaves.leaf[columns].astype(np.int64)
        sources = self.prepared.native(self._single)
        for j in spans(len(columns), _CALL_COLUMNS):
            for i in spans(len(rows), _CALL_ROWS):
                _threads.checkpoint()
                entries = self.prepared.kernel.formula, targets.points, each[i], sources, columns[j]
                nearness = self._near, targets.leaves[i], leaves[j]
                _core.near_product(*entries, _threads.count(), *nearness, coef[j], sums[i])
        out = np.empty(len(rows))
        out[targets.order] = sums
        return out

    def product_work(self, rows: int, columns: int) -> float:
        return self.block_work(rows, columns) * self._share

    def _in_float32(self) -> KernelMatrix:
        return NearMatrix(self.prepared, self._leaves, single=True)


def skipping(matrix: ComputedMatrix) -> ComputedMatrix:
    """The same matrix, whose products skip negligible entries if there are enough of them."""
    prepared = matrix.prepared
    single = np.dtype(np.float32)
    suitable = matrix.size >= _LEAST_ROWS and prepared.points.width <= _MOST_FEATURES
    kernel = prepared.kernel
    if not (suitable and isinstance(kernel, DistanceKernel)):
        return matrix
    probe = np.arange(0, matrix.size, matrix.size // _PROBE)
    if (matrix.block(probe, probe) > 2 ** (-_farthest(single) / 2)).mean() > _MOST_LARGE:
        return matrix
    boxes = _leaf_boxes(dense(prepared.points.as_matrix()))
    if boxes is None:
        return matrix
    leaves = Leaves(boxes, kernel)
    return (
        matrix if leaves.share(leaves.near(single)) > _MOST_NEAR else NearMatrix(prepared, leaves)
    )
