"""Newton's method on the augmented Lagrangian, for linear models and for reduced sets.

Both minimise a quadratic penalty plus a loss of the decision values f. A hinge has no curvature to
guide Newton's method, so it is smoothed. For a row of cost C, with u = beta / C,

    max(0, e)   becomes   max over 0 <= u <= 1 of   u e - smoothing (u - centre)^2 / 2.

Once a smoothed problem is nearly solved, the proximal centre moves to its dual variables and the
smoothing falls (Rockafellar, 1976). Each smoothed problem is piecewise quadratic, so Newton's
method ends on it in finitely many steps (Keerthi and DeCoste, 2005).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from softhull._linalg import Breakdown

# A line search ends at this share of its first slope, or after so many tries. Both are tuned.
_FLAT = 0.015
_MOST_TRIES = 40
_MOST_GROWTH = 100  # of a step's length, from one try to the next


class Derivatives(NamedTuple):
    """Of the smoothed objective, along a direction."""

    slope: float
    curvature: float


class AugmentedLagrangian(ABC):
    """A subclass holds the point, and says how to compute with its rows."""

    smoothing: float
    least_smoothing: float
    reduction: float  # the factor on the smoothing at each new centre

    def newton_step(self, goal: float, interrupted: Callable[[], bool]) -> bool:
        """One step towards this duality gap. False if rounding prevents it."""
        try:
            decrement = self.find_direction(interrupted)
        except Breakdown:
            return False
        length = self._line_search(decrement) if decrement > 0 else 0.0
        moved = self.move(length, goal)
        if not (self.smoothing and self.is_nearly_solved(decrement, length, goal)):
            return moved
        self.smoothing = max(self.reduction * self.smoothing, self.least_smoothing)
        self.move_centre()
        return True

    def _line_search(self, decrement: float) -> float:
        """The length of least objective, by Newton's method on its piecewise linear slope."""
        low = 0.0
        high = math.inf
        length = 1.0
        for _ in range(_MOST_TRIES):
            slope, curvature = self.derivatives(length)
            if not abs(slope) > _FLAT * decrement:
                return length
            if slope > 0:
                high = length
            else:
                low = length
            length -= slope / (curvature or 1e-300)
            if not low < length < min(high, _MOST_GROWTH * (low + 1)):
                length = (low + high) / 2 if high < math.inf else 2 * low
        return low

    @abstractmethod
    def find_direction(self, interrupted: Callable[[], bool]) -> float:
        """Solve H d = -g, and keep d. Returns the squared Newton decrement, -g . d."""

    @abstractmethod
    def derivatives(self, length: float) -> Derivatives:
        """At so many times d from the point."""

    @abstractmethod
    def move(self, length: float, goal: float) -> bool:
        """Go there, and renew the dual variables and both bounds. Returns whether it is new."""

    @abstractmethod
    def is_nearly_solved(self, decrement: float, length: float, goal: float) -> bool:
        """Whether the smoothing accounts for far more of the gap than further steps would gain."""

    @abstractmethod
    def move_centre(self) -> None:
        """To the present dual variables. The smoothing has just been lowered."""
