"""The one statement of a loss. Every solver derives its own problem from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softhull._arrays import Floats, Mask


@dataclass(frozen=True)
class Loss:
    """A row whose decision value is f, and so lies d = f - target from its target, costs

        cost_below max(0, low - d)^p + cost_above max(0, d - high)^p,

    where p is 2 if the loss is squared, and otherwise 1. So the interval [low, high] costs nothing.
    One of a row's ends may be infinite, as one of a classifier's is. Each array has an entry for
    each row.

    With nu > 0, the fit also chooses a width t by which all intervals grow at both ends, and pays
    nu t for each unit of the rows' cost. That is a nu-SVR's tube, or minus a nu-SVC's margin.
    """

    target: Floats
    low: Floats
    high: Floats
    cost_below: Floats
    cost_above: Floats
    squared: bool = False
    nu: float = 0.0

    @cached_property
    def has_low(self) -> Mask:
        return self.low > -np.inf

    @cached_property
    def has_high(self) -> Mask:
        return self.high < np.inf

    @cached_property
    def two_sided(self) -> bool:
        """Whether some row has both ends, as in a regression."""
        return bool(np.count_nonzero(self.has_low & self.has_high))

    @cached_property
    def cost(self) -> Floats:
        """Each row's mean cost over the ends that it has."""
        if self.cost_below is self.cost_above:
            return self.cost_below
        below = np.where(self.has_low, self.cost_below, self.cost_above)
        above = np.where(self.has_high, self.cost_above, self.cost_below)
        return np.asarray((below + above) / 2)

    def finite_ends(self, origin: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """The interval's ends as values of f - origin. The other stands in for an infinite one."""
        target = self.target - origin
        low = np.where(self.has_low, self.low, self.high)
        high = np.where(self.has_high, self.high, self.low)
        return target + low, target + high

    def only_end(self) -> Floats:
        """The value of f at each row's end, if the loss is not two-sided."""
        return self.target + np.where(self.has_low, self.low, self.high)

    def finite_costs(self) -> tuple[Floats, Floats]:
        """`cost_below` and `cost_above`, with zero beyond an infinite end."""
        below = np.where(self.has_low, self.cost_below, 0)
        above = np.where(self.has_high, self.cost_above, 0)
        return below, above


def hinge(
    y: Floats, cost: Floats, margin: float = 1.0, squared: bool = False, nu: float = 0
) -> Loss:
    """cost max(0, margin - y f), for labels y of +1 and -1."""
    positive = y > 0
    low = np.where(positive, margin, -np.inf)
    high = np.where(positive, np.inf, -margin)
    return Loss(np.zeros(len(y)), low, high, cost, cost, squared, nu)


def tube(y: Floats, cost: Floats, epsilon: float, squared: bool = False, nu: float = 0) -> Loss:
    """cost max(0, |y - f| - epsilon)"""
    return Loss(y, np.full(len(y), -epsilon), np.full(len(y), epsilon), cost, cost, squared, nu)


def pinball(y: Floats, cost: Floats, epsilon: float, quantile: float) -> Loss:
    """A tube with the cost 2 q where f is too low, and 2 (1 - q) where it is too high.

    Its optimum leaves the share q of the targets below f. A tube that is centred on f would pull
    it towards the median, since it forgives more rows on that side. So its width is divided in the
    ratio that cancels this to first order: the side that costs more gets less of it.
    """
    below = 2 * quantile
    above = 2 * (1 - quantile)
    low = np.full(len(y), -above * epsilon)
    high = np.full(len(y), below * epsilon)
    return Loss(y, low, high, below * cost, above * cost)
