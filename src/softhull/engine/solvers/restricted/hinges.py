"""All four SVMs' losses in one form, as functions of the decision values f and a level t.

A row has one hinge, or for regression two. Each costs cost * max(0, u), where

    u = sign * (target - f) + offset + pull * t.

Only a nu-SVM has a level: its margin (pull +1) or its tube (-1). Its objective has the further term
-pull * mass * t. The dual variables are alpha = cost * share, with shares from 0 to 1.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from softhull._arrays import Floats, Indices, spans
from softhull.engine import sampling
from softhull.engine.solvers.primal.losses import cap_on_losses

_STRIP = 2**15  # rows, whose temporary arrays stay in the cache


class Hinges(NamedTuple):
    rows: Indices  # of X
    sign: Any  # a row for each hinge, and a column for each row of X
    target: Floats
    cost: Floats
    offset: float
    pull: int = 0
    nu: float = 0.0

    @property
    def mass(self) -> float:
        """What a nu-SVM's dual variables sum to."""
        return self.nu * float(self.cost.sum())

    def strips(self) -> Iterator[slice]:
        return spans(len(self.rows), _STRIP)

    def excess(self, f: Floats, level: float, part: slice, multiple: float = 1.0) -> Floats:
        """u, for these rows and this multiple of f."""
        own = f[part] if multiple == 1 else multiple * f[part]
        u: Floats = self.sign[:, part] * (self.target[part] - own)
        u += self.offset + self.pull * level
        return u

    def total(self, f: Floats, level: float, multiple: float = 1.0) -> float:
        return self._beyond(0.0, f, level, multiple) - self.pull * self.mass * level

    def _beyond(self, cap: float, f: Floats, level: float, multiple: float) -> float:
        """The sum of what the hinges cost beyond so much each."""
        total = 0.0
        for part in self.strips():
            costs = self.excess(f, level, part, multiple) * self.cost[part]
            total += float(np.maximum(costs - cap, 0).sum())
        return total

    def best_level(self, f: Floats) -> float:
        """The quantile at which the hinges that are active have the whole mass."""
        some = slice(None, None, len(f) // 2**20 + 1)
        u = self.excess(f, 0.0, some)
        weights = np.broadcast_to(self.cost[some], u.shape)
        share = 1 - self.nu / len(u)
        return -self.pull * float(np.quantile(u, share, weights=weights, method="inverted_cdf"))

    def cap(self) -> float:
        """The most that a row counts for in a relative gap; see `linear.objective.yardstick`."""
        if len(self.sign) == 1:
            return cap_on_losses(self.cost)
        level = np.median(self.target[:: len(self.rows) // 2**16 + 1])
        return cap_on_losses(self.cost * np.abs(self.target - level))

    def surplus(self, f: Floats, level: float, cap: float, multiple: float = 1.0) -> float:
        """The part of the loss that lies beyond the rows' cap."""
        if cap == np.inf or self.pull > 0:  # whose losses have the small scale of its margin
            return 0.0
        return self._beyond(cap, f, level, multiple)

    def importance(self) -> Floats:
        """For samples, in which heavy rows and both classes must be present."""
        if len(self.sign) == 2:
            return self.cost
        return sampling.shares_of_class(self.cost, (self.sign[0] > 0).view(np.int8))

    def sample(self, count: int) -> "Hinges":
        """About so many rows at random, with the cost of all."""
        some, chance = sampling.by_importance(self.importance(), count)
        return self._replace(
            rows=self.rows[some],
            sign=self.sign[:, some],
            target=self.target[some],
            cost=self.cost[some] / chance,
        )
