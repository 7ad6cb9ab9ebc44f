"""A `Loss` as hinges, which are read in strips so that ten million rows need little memory.

A row has a hinge for each finite end of its interval. With sign +1 for a lower end and -1 for an
upper one, that costs cost * max(0, e), where e = sign * (target - f) - width. Only a loss with nu
has a width, for which it pays mass * width. A hinge's dual variable lies between 0 and its cost.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from softhull._arrays import Floats, Indices, Reals, spans
from softhull.engine import sampling
from softhull.engine.loss import Loss
from softhull.engine.solvers.primal.losses import cap_on_losses

_STRIP = 2**15  # rows, whose temporary arrays stay in the cache


class Hinges(NamedTuple):
    rows: Indices  # of X
    # These have a row for each hinge, and a column for each row of X.
    sign: NDArray[np.int8]
    target: Reals
    cost: Floats
    mass: float  # what the dual variables sum to, or 0 if there is no nu

    @classmethod
    def of(cls, loss: Loss, rows: Indices) -> Self:
        if loss.squared:
            raise ValueError("The solver for reduced sets takes no squared loss.")
        mass = loss.nu * float(loss.cost.sum())
        if not loss.two_sided:
            sign = np.where(loss.has_low, np.int8(1), np.int8(-1))
            target = loss.only_end()
            narrow = target.astype(np.float16)  # which holds the usual margins exactly
            return cls(
                rows,
                sign[None],
                (narrow if (narrow == target).all() else target)[None],
                loss.cost[None],
                mass,
            )
        signs = np.broadcast_to(np.array([[1], [-1]], np.int8), (2, len(rows)))
        if loss.cost_below is loss.cost_above and (loss.has_low & loss.has_high).all():
            cost = np.broadcast_to(loss.cost, signs.shape)
        else:
            cost = np.array(loss.finite_costs())
        return cls(rows, signs, np.array(loss.finite_ends()), cost, mass)

    @property
    def two_sided(self) -> bool:
        return len(self.sign) == 2

    @property
    def finds_margin(self) -> bool:
        """Whether it is a nu-SVC's, whose width is minus its margin."""
        return bool(self.mass) and not self.two_sided

    def strips(self) -> Iterator[slice]:
        return spans(len(self.rows), _STRIP)

    def excess(self, f: Floats, width: float, part: slice, multiple: float = 1.0) -> Floats:
        """e, for these rows and this multiple of f."""
        own = f[part] if multiple == 1 else multiple * f[part]
        excess: Floats = self.sign[:, part] * (self.target[:, part] - own)
        excess -= width
        return excess

    def total(self, f: Floats, width: float, multiple: float = 1.0) -> float:
        return self._beyond(0.0, f, width, multiple) + self.mass * width

    def _beyond(self, cap: float, f: Floats, width: float, multiple: float) -> float:
        """The sum of what the hinges cost beyond so much each."""
        total = 0.0
        for part in self.strips():
            costs = self.excess(f, width, part, multiple) * self.cost[:, part]
            total += float(np.maximum(costs - cap, 0).sum())
        return total

    def best_width(self, f: Floats) -> float:
        """The quantile at which the hinges that are active have the whole mass."""
        if not self.mass:
            return 0.0
        some = slice(None, None, len(f) // 2**20 + 1)
        share = max(1 - self.mass / float(self.cost.sum()), 0.0)
        excess = self.excess(f, 0.0, some)
        return float(np.quantile(excess, share, weights=self.cost[:, some], method="inverted_cdf"))

    def middles(self, some: slice = slice(None)) -> Floats:
        """Of a regression's intervals."""
        return np.asarray(self.target[:, some].mean(axis=0))

    def cap(self) -> float:
        """The most that a row counts for in a relative gap; see `primal.objective.yardstick`."""
        if not self.two_sided:
            return cap_on_losses(self.cost[0])
        middles = self.middles()
        typical_target = np.median(middles[:: len(middles) // 2**16 + 1])
        return cap_on_losses(self.importance() * np.abs(middles - typical_target))

    def surplus(self, f: Floats, width: float, cap: float, multiple: float = 1.0) -> float:
        """The part of the loss that lies beyond the rows' cap."""
        if cap == np.inf or self.finds_margin:  # whose losses have the small scale of its margin
            return 0.0
        return self._beyond(cap, f, width, multiple)

    def importance(self) -> Floats:
        """Of each row for samples, in which heavy rows and both classes must be present."""
        if self.two_sided:
            return np.asarray(self.cost.max(axis=0))
        return sampling.shares_of_class(self.cost[0], (self.sign[0] > 0).view(np.int8))

    def sample(self, count: int) -> "Hinges":
        """About so many rows at random, with the cost of all."""
        some, chance = sampling.by_importance(self.importance(), count)
        cost = self.cost[:, some] / chance
        mass = self.mass * float(cost.sum() / self.cost.sum())
        return Hinges(self.rows[some], self.sign[:, some], self.target[:, some], cost, mass)
