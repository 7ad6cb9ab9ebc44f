"""Learning a monotone map of each column, so that the kernel's distances are those that matter.

Each column is cut at its quantiles, and the map rises by a learned amount over each piece. Adam
lowers the leave-one-out loss of a least-squares SVM on small batches of rows, which stands in for
the real one. docs/algorithm.md has the method.
"""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from softhull import _threads
from softhull._arrays import Floats, Indices, dot
from softhull.automatic.leave_out import Batch, LeftOut, logistic_gradient
from softhull.encoding.piecewise import PiecewiseLinear
from softhull.engine.kernels.builtin import DistanceKernel

# All these figures are tuned.
_PIECES = 16
_LEVELS = np.r_[0, ndtr(np.linspace(-2.3, 2.3, _PIECES - 1)), 1]  # of the quantiles
_BATCH = 160  # rows
_STEPS = 40, 160  # the least and the most
_ROWS_PER_STEP = 50
_SCALES_ONLY = 0.5  # of those steps, which suffice where nothing bends
_RANDOM_EVERY = 3  # batches
_TRIAL_BATCHES = 4
_RATE = 0.25
_MOMENTUM = 0.7
_MEMORY = 0.9  # of the squared gradients
_LEAST_GRADIENT = 0.1  # Smaller ones are not scaled up.
# The prior deviations of the logarithm of a column's scale, of its smooth bending, of each piece by
# itself, and of each category within its column.
_SCALE_PRIOR = 2.0
_BEND_PRIOR = 0.5
_PIECE_PRIOR = 0.3
_CATEGORY_PRIOR = 0.5
_BEND_LENGTH = 0.15  # as a share of a column's pieces
_NEIGHBOURS_AMONG = 2e6  # values, of the rows among which a batch's are the nearest
_STALE_AFTER = 8  # steps, after which those rows are drawn and placed again
_LEAST_RIDGE = 1e-5
_NEGLIGIBLE = 1e-3  # of the mean distance. Columns that add no more than this together are dropped.


class Examples(NamedTuple):
    X: Floats
    owners: Indices  # of the columns. The indicators of one owner share a scale.
    targets: Floats  # standardised numbers, or +1 and -1, with a column for each class
    classifies: bool
    importance: Floats  # with which a row is drawn
    units: Indices | None  # rows with the same number are held out together


class Metric(NamedTuple):
    """For the kernel at gamma = 1."""

    maps: PiecewiseLinear
    ridge: float  # of the least-squares SVM
    error: float  # the root mean square of its held-out residuals
    trial_error: float  # the same on batches that are alike for all kernels, to compare them


class _Pieces:
    """Where each row lies on each column's pieces. Arrays of those have a row for each column."""

    def __init__(self, X: Floats) -> None:
        ordered = np.sort(X, axis=0).T
        self.columns = np.flatnonzero(ordered[:, 0] < ordered[:, -1])
        self.knots = np.empty((len(self.columns), _PIECES + 1))
        self.first_rises = np.zeros((len(self.columns), _PIECES))
        self.counts = np.empty(len(self.columns), np.int64)
        self._places = np.empty((len(X), len(self.columns)))
        for j, column in enumerate(self.columns):
            knots = _knots(ordered[column])
            count = len(knots) - 1
            self.counts[j] = count
            self.knots[j] = knots[np.minimum(np.arange(_PIECES + 1), count)]
            self.first_rises[j, :count] = _first_rises(ordered[column], knots)
            self._places[:, j] = np.interp(X[:, column], knots, np.arange(count + 1))

    def locate(self, rows: Indices) -> tuple[Indices, Floats]:
        """Each cell's piece, as a position in a flat array, and the share of it that is covered."""
        places = self._places[rows]
        piece = np.minimum(places.astype(np.int64), self.counts - 1)
        return piece + _PIECES * np.arange(len(self.counts)), places - piece

    def points(self, rises: Floats, rows: Indices) -> Floats:
        piece, covered = self.locate(rows)
        below = rises.cumsum(axis=1) - rises
        return np.asarray(below.take(piece) + covered * rises.take(piece))

    def gradient(self, rows: Indices, of_points: Floats) -> Floats:
        """In the rises. A piece moves all the rows above it, and in part those within it."""
        piece, covered = self.locate(rows)

        def by_piece(values: Floats) -> Floats:
            sums = np.bincount(piece.ravel(), values.ravel(), self.first_rises.size)
            return np.asarray(sums.reshape(-1, _PIECES), np.float64)

        within = by_piece(of_points)
        above = within.sum(axis=1, keepdims=True) - within.cumsum(axis=1)
        return np.asarray(above + by_piece(of_points * covered))


def _knots(ordered: Floats) -> Floats:
    distinct = np.unique(ordered)
    if len(distinct) <= _PIECES + 1:
        return distinct
    return np.unique(ordered[np.rint(_LEVELS * (len(ordered) - 1)).astype(np.int64)])


def _first_rises(ordered: Floats, knots: Floats) -> Floats:
    """Those of the standardised column, or of its normal scores if it is skewed or has outliers."""
    if len(knots) == 2:
        return np.ones(1)
    standard = (ordered - ordered.mean()) / ordered.std()
    squares = standard * standard
    heights = knots
    if abs(dot(squares, standard)) > len(ordered) or dot(squares, squares) > 10 * len(ordered):
        ranks = (ordered.searchsorted(knots, "left") + ordered.searchsorted(knots, "right")) / 2
        shares = ranks / len(ordered)
        heights = ndtri(shares.clip(1e-3, 1 - 1e-3)) + 1e-6 * shares
    return np.asarray(np.diff(heights) / np.interp(ordered, knots, heights).std())


class _Parameters:
    """The logarithm of each rise is a sum of parameters, which lie in one vector.

    The first three are the scale of all columns, the ridge, and the scale of a classifier's scores.
    Then come the scale of each column, its bending, and each piece's own term. All but the first
    three are in units of their prior deviation.
    """

    def __init__(self, pieces: _Pieces, owners: Indices, first_rises: Floats, bends: bool) -> None:
        self._first_rises = first_rises
        counts = pieces.counts
        single = counts == 1
        keys = np.where(single, -1 - owners[pieces.columns], np.arange(len(counts)))
        self._group = np.unique(keys, return_inverse=True)[1]
        used = np.arange(_PIECES) < counts[:, None]
        middles = (np.arange(_PIECES) + 0.5) / counts[:, None]
        near = np.exp(-(((middles[:, :, None] - middles[:, None]) / _BEND_LENGTH) ** 2) / 2)
        near *= used[:, None] & used[:, :, None]
        near /= np.maximum(np.linalg.norm(near, axis=2, keepdims=True), 1e-300)
        self._bending = near * (_BEND_PRIOR * (bends & ~single))[:, None, None]
        self._own = np.where(single, _CATEGORY_PRIOR, _PIECE_PRIOR * bends)[:, None]
        groups = int(self._group.max()) + 1
        self._cuts = np.cumsum([3, groups, first_rises.size])
        self.vector = np.zeros(self._cuts[-1] + first_rises.size)
        self.precision = np.ones(len(self.vector))
        self.precision[:3] = 0
        self.precision[3 : 3 + groups] = _SCALE_PRIOR**-2

    def rises(self) -> Floats:
        common, scales, bends, own = np.split(self.vector, self._cuts)
        logs = np.einsum("jst,jt->js", self._bending, bends.reshape(-1, _PIECES))
        logs += self._own * own.reshape(-1, _PIECES) + (common[0] + scales[self._group])[:, None]
        return np.asarray(self._first_rises * np.exp(logs))

    @property
    def ridge(self) -> float:
        return math.exp(self.vector[1]) + _LEAST_RIDGE

    @property
    def sharpness(self) -> float:
        return 2 * math.exp(self.vector[2])

    def gradient(self, of_logs: Floats, of_ridge: float, of_sharpness: float) -> Floats:
        """From those in the logarithms of the rises, the ridge and the sharpness."""
        by_column = of_logs.sum(axis=1)
        bends = np.einsum("jst,js->jt", self._bending, of_logs)
        common = [by_column.sum(), of_ridge, of_sharpness]
        scales = np.bincount(self._group, by_column)
        return np.concatenate([common, scales, bends.ravel(), (self._own * of_logs).ravel()])


@dataclass
class _Adam:
    mean: Floats | float = 0.0
    square: Floats | float = 0.0
    steps: int = 0

    def direction(self, gradient: Floats) -> Floats:
        self.steps += 1
        self.mean = _MOMENTUM * self.mean + (1 - _MOMENTUM) * gradient
        self.square = _MEMORY * self.square + (1 - _MEMORY) * gradient**2
        size = np.sqrt(self.square / (1 - _MEMORY**self.steps) + _LEAST_GRADIENT**2)
        return np.asarray(self.mean / (1 - _MOMENTUM**self.steps) / size)


class _Batches:
    """Some are random, and show the broad shape. The others are neighbours, and show the fine."""

    def __init__(self, examples: Examples, pieces: _Pieces, random: np.random.Generator) -> None:
        self._examples = examples
        self._pieces = pieces
        self._random = random
        self._mean = examples.targets.mean(axis=0)
        self._among = max(int(_NEIGHBOURS_AMONG / len(pieces.columns)), 4 * _BATCH)

    def drawn(self, count: int) -> Indices:
        """By their importance, in a random order."""
        keys = self._random.exponential(size=len(self._examples.X)) / self._examples.importance
        some = keys.argpartition(count)[:count] if count < len(keys) else np.arange(len(keys))
        return np.asarray(some[keys[some].argsort()])

    def rows(self, step: int, rises: Floats) -> Indices:
        if step % _STALE_AFTER == 0:
            self._pool = self.drawn(min(self._among, max(len(self._examples.X) // 2, _BATCH)))
            self._points = self._pieces.points(rises, self._pool).astype(np.float32)
        if step % _RANDOM_EVERY == 0 or len(self._examples.X) <= 2 * _BATCH:
            rows = self.drawn(4 * _BATCH)
        else:
            centre = self._points[self._random.integers(len(self._pool))]
            distances = np.einsum("ij->i", np.abs(self._points - centre))
            rows = self._pool[distances.argsort(kind="stable")]
        units = self._examples.units
        if units is not None:  # A batch of one group would have nothing to learn from.
            rows = rows[rank_within(units[rows]) < _BATCH // 4]
        return rows[:_BATCH]

    def left_out(self, kernel: DistanceKernel, rows: Indices, parameters: _Parameters) -> LeftOut:
        examples = self._examples
        units = None if examples.units is None else examples.units[rows]
        points = self._pieces.points(parameters.rises(), rows)
        return LeftOut(
            kernel, Batch(points, examples.targets[rows] - self._mean, units), parameters.ridge
        )


def rank_within(labels: Indices) -> Indices:
    """How many earlier entries have the same label."""
    order = labels.argsort(kind="stable")
    ordered = labels[order]
    rank = np.empty(len(labels), np.int64)
    rank[order] = np.arange(len(labels)) - ordered.searchsorted(ordered)
    return rank


def learned(
    examples: Examples, kernel: DistanceKernel, bends: bool, seed: int, deadline: float
) -> Metric | None:
    """Unless it `bends`, each column only gets a scale. None if no column varies."""
    pieces = _Pieces(examples.X)
    if not len(pieces.columns):
        return None
    batches = _Batches(examples, pieces, np.random.default_rng(seed))
    some = batches.drawn(400)
    first = pieces.first_rises
    first = first / _distances(kernel, pieces.points(first, some)).sum() ** (1 / kernel.norm_order)
    parameters = _Parameters(pieces, examples.owners, first, bends)
    parameters.vector[1] = math.log(0.5 if examples.classifies else 0.1)
    count = len(examples.X)
    steps = int(np.clip(count / _ROWS_PER_STEP, *_STEPS) * (1 if bends else _SCALES_ONLY))
    adam = _Adam()
    variance = 0.0
    for step in range(steps):
        _threads.checkpoint()
        if step and time.monotonic() > deadline:
            break
        rises = parameters.rises()
        rows = batches.rows(step, rises)
        targets = examples.targets[rows]
        left_out = batches.left_out(kernel, rows, parameters)
        residuals = left_out.residuals
        variance += (float(np.mean(residuals**2)) - variance) * max(0.2, 1 / (step + 1))
        of_residuals = residuals / max(variance, 1e-12)
        of_sharpness = 0.0
        if examples.classifies:
            scores = parameters.sharpness * (targets - residuals)
            of_scores = logistic_gradient(scores, targets)
            of_residuals = -parameters.sharpness * of_scores
            of_sharpness = dot(of_scores, scores)
        of_points, of_ridge = left_out.gradients(of_residuals)
        of_logs = pieces.gradient(rows, of_points) * rises
        gradient = parameters.gradient(of_logs, of_ridge, of_sharpness)
        gradient += parameters.precision * parameters.vector * len(rows) / count
        parameters.vector -= _RATE * min(1, 2 * (1 - step / steps)) * adam.direction(gradient)
    trials = _Batches(examples, pieces, np.random.default_rng(seed + 1))
    each = (trials.rows(step, pieces.first_rises) for step in range(_TRIAL_BATCHES))
    squares = [np.mean(trials.left_out(kernel, rows, parameters).residuals ** 2) for rows in each]
    maps = _maps(pieces, parameters.rises(), kernel, some)
    return Metric(maps, parameters.ridge, math.sqrt(variance), math.sqrt(np.mean(squares)))


def _distances(kernel: DistanceKernel, points: Floats) -> Floats:
    """What each column adds to the mean distance between rows. It is never zero."""
    between = kernel.distance(np, points, np.roll(points, 1, axis=0)).mean(axis=0)
    return np.asarray(between + 1e-12)


def _maps(pieces: _Pieces, rises: Floats, kernel: DistanceKernel, rows: Indices) -> PiecewiseLinear:
    heights = np.pad(rises.cumsum(axis=1), ((0, 0), (1, 0)))
    # A rare value may lie far off, so a column counts by its whole range too.
    sizes = np.maximum(
        _distances(kernel, pieces.points(rises, rows)), heights[:, -1] ** kernel.norm_order / 100
    )
    order = sizes.argsort(kind="stable")
    kept = np.sort(order[sizes[order].cumsum() >= _NEGLIGIBLE * sizes.sum()])
    return PiecewiseLinear(pieces.columns[kept], pieces.knots[kept], heights[kept])
