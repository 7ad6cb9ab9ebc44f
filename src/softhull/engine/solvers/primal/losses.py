"""The losses of the linear models, as functions of the rows' decision values f.

A dual variable beta is its row's cost times a `share`. Newton's method needs a loss with a slope
everywhere, and takes the share that is best for f less a charge for leaving an `anchor`:
softness (share - anchor)^2 / 2. That is the augmented Lagrangian, and exact at a softness of 0.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from softhull import _core
from softhull._arrays import Floats, Indices, Mask, dot
from softhull.engine.kernels.design import Design

Sweeper = tuple[Indices, Callable[[_core.Sweeps, float], None]]


_EXTREME = 30  # times the typical row's loss
_SAMPLE = 2000  # rows, which tell what is typical


def typical(sizes: Floats) -> float:
    """About the median of those that are not zero, or else 1."""
    sizes = sizes[sizes > 0]
    return float(np.median(sizes[:: len(sizes) // _SAMPLE + 1])) if len(sizes) else 1.0


def cap_on_losses(losses: Floats) -> float:
    """From the rows' losses under a model that has learnt nothing."""
    cap = _EXTREME * typical(losses)
    return cap if losses.max() > cap else np.inf


def centred(values: Floats, weight: Floats | Mask) -> Floats:
    """Each column less its weighted mean. That of a weight which dwarfs the rest stays accurate."""
    heaviest = weight[0]
    top = values[0]
    for own, value in zip(weight[1:], values[1:], strict=True):
        heaviest, top = np.maximum(heaviest, own), np.where(own > heaviest, value, top)
    values = values - top
    return np.asarray(
        values - (weight * values).sum(axis=0) / np.maximum(weight.sum(axis=0), 1e-300)
    )


@dataclass(frozen=True)
class Loss(ABC):
    cost: Floats  # C times each row's weight

    ridge = 0.0  # the conjugate's curvature in a share

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Of f and of beta."""

    @property
    def scale(self) -> float:
        """Of the decision values."""
        return 1.0

    @property
    def typical_error(self) -> float:
        """Of the weights of zero, whatever a few extreme targets are."""
        return 1.0

    @abstractmethod
    def by_row(self, f: Floats) -> Floats:
        """Each row's loss, times its cost."""

    def total(self, f: Floats) -> float:
        return float(self.by_row(f).sum())

    @cached_property
    def cap(self) -> float:
        """The most that a row counts for in a relative gap. It is infinite if none is extreme."""
        return cap_on_losses(self.by_row(np.zeros(self.shape)))

    @abstractmethod
    def best_constant(self) -> Floats:
        """Decision values that are the same in every row, with the least loss or nearly."""

    @abstractmethod
    def conjugate(self, beta: Floats) -> tuple[float, float]:
        """A linear and a quadratic term. The dual objective is their difference less |w|^2 / 2."""

    @abstractmethod
    def share(self, f: Floats, anchor: Floats, softness: float) -> tuple[Floats, Mask]:
        """The best shares, and which of them are free to follow f."""

    @abstractmethod
    def bend(self, curvature: Floats | Mask, change: Floats) -> Floats:
        """The fall of the shares for this change of f. Newton's curvature is 1 where free."""

    @abstractmethod
    def pieces(self, f: Floats, affine: bool = True) -> Floats:
        """A row for each affine function of which the loss is the greatest, or its linear part."""

    @abstractmethod
    def share_of(self, p: Floats) -> Floats:
        """The shares that these weights on the pieces give."""

    @abstractmethod
    def curvature(self, ease: Floats) -> Floats:
        """For `bend`, if each piece's weight rises with it at this rate."""

    @abstractmethod
    def feasible(self, beta: Floats) -> Floats: ...

    @abstractmethod
    def sweeper(self, x: Design, f: Floats, beta: Floats, w: Floats, depth: float) -> Sweeper:
        """The rows within `depth` of moving, and the core's routine that sweeps them."""

    def times_cost(self, share: Floats) -> Floats:
        return (share.T * self.cost).T

    def per_cost(self, beta: Floats) -> Floats:
        return (beta.T / np.where(self.cost > 0, self.cost, 1)).T


@dataclass(frozen=True)
class IntervalLoss(Loss):
    """The distance of f from [low, high], or its square. A classifier's interval has one end."""

    low: Floats
    high: Floats
    squared: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cost.shape

    @property
    def ridge(self) -> float:  # type: ignore[override]
        return 0.5 * self.squared

    @cached_property
    def scale(self) -> float:
        return float(np.abs(self._error(np.zeros(self.shape))).mean()) or 1.0

    @cached_property
    def typical_error(self) -> float:
        return typical(np.abs(self._error(np.zeros(self.shape))) * (self.cost > 0))

    def _error(self, f: Floats) -> Floats:
        out = np.maximum(f, self.low)
        np.minimum(out, self.high, out=out)
        out -= f
        return out

    def by_row(self, f: Floats) -> Floats:
        error = self._error(f)
        return self.cost * (error * error if self.squared else np.abs(error))

    def best_constant(self) -> Floats:
        """The mean or the median of the targets, which for a classifier are 1 and -1."""
        low = np.where(np.isfinite(self.low), self.low, self.high)
        high = np.where(np.isfinite(self.high), self.high, self.low)
        targets = (low + high) / 2
        if self.squared:
            best = np.average(targets, weights=self.cost)
        else:
            best = np.quantile(targets, 0.5, weights=self.cost, method="inverted_cdf")
        return np.full(self.shape, best)

    def conjugate(self, beta: Floats) -> tuple[float, float]:
        used = (beta != 0).nonzero()[0]
        beta = beta[used]
        linear = dot(beta, np.where(beta > 0, self.low[used], self.high[used]))
        return linear, dot(beta, beta / self.cost[used]) / 4 if self.squared else 0.0

    def share(self, f: Floats, anchor: Floats, softness: float) -> tuple[Floats, Mask]:
        share = self._error(f - softness * anchor if softness else f)
        share *= 1 / (softness + self.ridge)
        if self.squared:
            return share, share != 0
        free = (share != 0) & (np.abs(share) < 1)
        return np.minimum(np.maximum(share, -1, out=share), 1, out=share), free

    def bend(self, curvature: Floats | Mask, change: Floats) -> Floats:
        return np.asarray(curvature * change)

    @cached_property
    def _lines(self) -> tuple[Floats, Floats]:
        """The slopes and offsets of low - f and f - high, where finite, and then of 0."""
        if np.isfinite(self.high - self.low).all():
            slopes = np.outer([-1, 1], np.ones(self.shape))
            offsets = np.array([self.low, -self.high])
        else:
            slopes = -np.sign(self.low)[None]
            offsets = np.maximum(self.low, -self.high)[None]
        zero = (0, int(not self.squared)), (0, 0)
        return np.pad(slopes, zero), np.pad(offsets, zero)

    def pieces(self, f: Floats, affine: bool = True) -> Floats:
        return self._lines[0] * f + self._lines[1] if affine else self._lines[0] * f

    def share_of(self, p: Floats) -> Floats:
        return np.asarray(-np.einsum("ij,ij->j", p, self._lines[0]))

    def curvature(self, ease: Floats) -> Floats:
        if self.squared:
            return np.asarray(ease.sum(axis=0))
        # The slopes' variance, as a sum over pairs of pieces in which nothing cancels.
        across = 4 * ease[0] * ease[1] if len(ease) == 3 else 0.0
        return np.asarray((across + ease[-1] * ease[:-1].sum(axis=0)) / ease.sum(axis=0))

    def feasible(self, beta: Floats) -> Floats:
        bound = np.where(self.cost > 0, np.inf, 0) if self.squared else self.cost
        return np.clip(
            beta, np.where(self.high < np.inf, -bound, 0), np.where(self.low > -np.inf, bound, 0)
        )

    def sweeper(self, x: Design, f: Floats, beta: Floats, w: Floats, depth: float) -> Sweeper:
        outside = np.maximum(self.low - f, f - self.high)
        settled = (beta == 0) & (outside < -depth)
        if not self.squared:
            pulled = (f < self.low) == (beta > 0)
            settled |= (np.abs(beta) == self.cost) & (outside > depth) & pulled
        state = self.low, self.high, self.cost, self.squared, beta, w
        run = partial(_core.dual_sweeps, x.native, x.bias, x.squared_norms, *state)
        return np.flatnonzero(~settled & (self.cost > 0)), run


@dataclass(frozen=True)
class JointLoss(Loss):
    """Crammer and Singer's: the most by which any other class comes within 1 of the row's own.

    A row's shares sum to 0. Its own class has at most 1, and the others at most 0.
    """

    labels: Indices
    classes: int

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.cost), self.classes

    @cached_property
    def _own(self) -> Mask:
        return np.asarray(self.labels[:, None] == np.arange(self.classes))

    def by_row(self, f: Floats) -> Floats:
        return np.asarray(self.cost * ((f - self._own).max(axis=1) - (f[self._own] - 1)))

    def best_constant(self) -> Floats:
        """The heaviest class leads by the margin if it outweighs all the others together."""
        totals = np.bincount(self.labels, self.cost, self.classes)
        return np.asarray(np.zeros(self.shape) + (2 * totals > totals.sum()))

    def conjugate(self, beta: Floats) -> tuple[float, float]:
        return float(beta[self._own].sum()), 0.0

    def share(self, f: Floats, anchor: Floats, softness: float) -> tuple[Floats, Mask]:
        # Each share's distance from its bound is a point's projection on the unit simplex.
        point = self._own - anchor + (f - self._own) / softness
        point -= point.max(axis=1, keepdims=True)
        sums = np.cumsum(np.sort(point)[:, ::-1], axis=1)
        point -= ((sums - 1) / np.arange(1, self.classes + 1)).max(axis=1, keepdims=True)
        free = point > 0
        return self._own - point * free, free & (free.sum(axis=1, keepdims=True) > 1)

    def bend(self, curvature: Floats | Mask, change: Floats) -> Floats:
        return np.asarray(curvature * centred(change.T, curvature.T).T)

    def pieces(self, f: Floats, affine: bool = True) -> Floats:
        return np.ascontiguousarray((f - self._own if affine else f).T)

    def share_of(self, p: Floats) -> Floats:
        return self._own - p.T

    def curvature(self, ease: Floats) -> Floats:
        return ease.T

    def feasible(self, beta: Floats) -> Floats:
        others = np.minimum(beta, 0) * ~self._own
        mass = -others.sum(axis=1)
        kept = np.minimum(mass, self.cost)
        return np.asarray(
            others * (kept / np.where(mass > 0, mass, 1))[:, None] + self._own * kept[:, None]
        )

    def sweeper(self, x: Design, f: Floats, beta: Floats, w: Floats, depth: float) -> Sweeper:
        residual = self._own - f
        live = residual <= residual.min(axis=1, keepdims=True) + depth
        live |= beta < self.times_cost(self._own.astype(np.float64))
        state = self.labels, self.cost, live, beta, w
        run = partial(_core.joint_sweeps, x.native, x.bias, x.squared_norms, *state)
        return np.flatnonzero((live.sum(axis=1) > 1) & (self.cost > 0)), run
