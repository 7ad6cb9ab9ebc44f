"""What the user has asked of an automatic model, and the clock that it runs against."""

import math
import time
from dataclasses import dataclass
from typing import Any

from softhull.estimators.labels import ClassWeight


@dataclass(frozen=True)
class Wishes:
    class_weight: ClassWeight = None
    probability: bool = False
    quantile: float = 0.5
    scoring: Any = None
    seed: int = 0
    n_jobs: int | None = None
    device: str = "cpu"


class Clock:
    def __init__(self, seconds: float | None) -> None:
        self._end = time.monotonic() + (seconds or math.inf)

    def share(self, part: float) -> float | None:
        """Of the time left, as a value for max_time."""
        left = self._end - time.monotonic()
        return None if math.isinf(left) else max(part * left, 0.05)

    def is_up(self) -> bool:
        return time.monotonic() > self._end
