"""The interface of the methods that improve an iterate. None of them decides when a fit ends."""

from typing import NamedTuple, Protocol

from softhull.engine.settings import Settings
from softhull.engine.solvers.dual.iterate import Iterate


class Limits(NamedTuple):
    """Where a method hands back control. Steps and work count from the start of the fit."""

    violation: float
    steps: float
    work: float


class Method(Protocol):
    def __call__(self, iterate: Iterate, limits: Limits, settings: Settings) -> bool:
        """Improve the iterate in place, and leave it feasible with all residuals current.

        Returns False if the method cannot run within the limits, or rounding prevented progress.
        """
