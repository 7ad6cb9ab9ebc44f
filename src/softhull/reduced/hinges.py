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

    def excess(self, f: Floats, level: float, part: slice) -> Floats:
        """u, for these rows."""
        u: Floats = self.sign[:, part] * (self.target[part] - f[part])
        u += self.offset + self.pull * level
        return u

    def total(self, f: Floats, level: float) -> float:
        each = (np.maximum(self.excess(f, level, p), 0) * self.cost[p] for p in self.strips())
        return float(sum(map(np.sum, each))) - self.pull * self.mass * level

    def best_level(self, f: Floats) -> float:
        """The quantile at which the hinges that are active have the whole mass."""
        some = slice(None, None, len(f) // 2**20 + 1)
        u = self.excess(f, 0.0, some)
        weights = np.broadcast_to(self.cost[some], u.shape)
        share = 1 - self.nu / len(u)
        return -self.pull * float(np.quantile(u, share, weights=weights, method="inverted_cdf"))

    def sample(self, count: int) -> "Hinges":
        """So many rows at random, with the cost of all."""
        some = np.sort(
            np.random.default_rng(0).choice(len(self.rows), count, replace=False, shuffle=False)
        )
        cost = self.cost[some] * (self.cost.sum() / self.cost[some].sum())
        return self._replace(
            rows=self.rows[some], sign=self.sign[:, some], target=self.target[some], cost=cost
        )
