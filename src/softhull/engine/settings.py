"""The limits under which a solver runs."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Settings:
    tol: float = 1e-3
    max_steps: float = math.inf
    max_work: float = math.inf  # nominal nanoseconds
    max_mass: float = math.inf  # the sum of the coefficients' sizes beyond which a fit is of no use
    deadline: float = math.inf  # on the clock of time.monotonic
    max_time: float | None = None  # from which the deadline came, for a warning to quote
    shrinking: bool = True
    polish: bool = True  # go beyond the tolerance where that is cheap, and probe the curvature
    cache_bytes: float = 200 * 2**20
    progress: Callable[[float], None] | None = None  # is told the share done, from 0 to 1

    def out_of_time(self) -> bool:
        return time.monotonic() > self.deadline

    def has_time_for(self, work: float) -> bool:
        """Whether so many nominal nanoseconds are left."""
        return time.monotonic() + 1e-9 * work < self.deadline

    def between(self, begin: float, end: float) -> Self:
        """The settings for the work between these shares of the progress."""
        report = self.progress
        if report is None:
            return self
        return replace(self, progress=lambda share: report(begin + share * (end - begin)))

    def with_share_of_time(self, share: float) -> Self:
        """The settings for work that may take this share of the time that is left."""
        if math.isinf(self.deadline):
            return self
        now = time.monotonic()
        return replace(self, deadline=now + share * (self.deadline - now))
