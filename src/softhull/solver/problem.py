"""The one problem that every model reduces to, and what the solver returns for it.

    minimise    1/2 b' K b - target . b
    subject to  lower <= b <= upper,  and each group of variables keeps its starting sum.

The residual r = target - K b is the negative gradient. b is optimal when each group has a
level L with r <= L wherever b can rise, and r >= L wherever it can fall.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from softhull._arrays import EPSILON, Floats, Indices
from softhull.kernels.base import Kernel


@dataclass
class Problem:
    kernel: Kernel  # with a row for each variable
    target: Floats
    lower: Floats
    upper: Floats
    start: Floats  # feasible
    split: int  # the size of the first group; the rest, if any, are the second
    # The size of residual that the model lives on, such as its margin. It is told the levels, the
    # residuals and b' K b.
    unit: Callable[[Sequence[float], Floats, float], float]
    objective_scale: float = 1.0  # to the units in which the model's objective is reported
    inclusive: bool = False  # put the level above the residual of every variable that can rise
    hard: bool = False  # the nonzero bounds stand in for infinite ones
    negligible: float = -math.inf  # once b' K b is this small, the model is trivial

    def __post_init__(self) -> None:
        self.everything = np.arange(len(self.target))

    @property
    def groups(self) -> list[slice]:
        size = len(self.target)
        return [slice(0, self.split), slice(self.split, size)][: 1 + (self.split < size)]

    def snapped(self, value: Floats) -> Floats:
        """Rescaled variables miss their bounds by rounding, and would then count as free."""
        far = self.lower + self.upper  # one bound is always zero
        return np.where(np.abs(value - far) <= 1e-12 * np.abs(far), far, value)

    def feasible_near(self, value: Floats) -> Floats:
        """`value` brought into the box and to the groups' sums, with few new nonzeros."""
        value = self.snapped(np.minimum(np.maximum(value, self.lower), self.upper))
        for group in self.groups:
            wanted = float(np.add.reduce(self.start[group]))
            bring_to_sum(value[group], self.lower[group], self.upper[group], wanted)
        return value

    def refilled(self, value: Floats, residual: Floats) -> Floats:
        """A point in the box, brought to the groups' sums where the residuals favour it most."""
        value = value.copy()
        for group in self.groups:
            own, order = value[group], np.argsort(residual[group], kind="stable")
            lack = float(self.start[group].sum() - own.sum())
            if lack > 0:
                own += fill(self.upper[group] - own, lack, order[::-1])
            else:
                own -= fill(own - self.lower[group], -lack, order)
        return value


def bring_to_sum(value: Floats, lower: Floats, upper: Floats, wanted: float) -> None:
    """Change a point of the box in place: by its free variables, or else by its nonzero ones."""
    total = np.add.reduce
    defect = wanted - float(total(value))
    if abs(defect) <= EPSILON * total(np.abs(value)):
        return
    up, down = upper - value, value - lower
    room, share = up if defect > 0 else down, np.minimum(up, down)
    if total(share) < abs(defect):
        share = room * (value != 0)
    if (available := total(share)) >= abs(defect):
        value += share * (defect / available)
    else:
        value += math.copysign(1, defect) * fill(room, abs(defect))
    np.minimum(np.maximum(value, lower), upper, out=value)


def fill(room: Floats, total: float, order: Indices | None = None) -> Floats:
    """Fill the rooms in turn until they hold `total`; by default in a fixed, scattered order."""
    if order is None:
        order = np.argsort(np.arange(len(room)) * 0.6180339887498949 % 1)
    ordered = np.minimum(room[order], 2 * total)
    left = total - (np.cumsum(ordered) - ordered)
    crumb = np.minimum(1e-13 * total, ordered / 2)  # rounding must not leave a room all but full
    out = np.empty(len(room))
    out[order] = np.where(left >= ordered - crumb, ordered, np.where(left > crumb, left, 0))
    return out


@dataclass(frozen=True)
class Settings:
    tol: float = 1e-3
    max_steps: float = math.inf
    max_work: float = math.inf  # nominal nanoseconds
    deadline: float = math.inf  # on the clock of time.monotonic
    shrinking: bool = True
    polish: bool = True  # go beyond the tolerance where that is cheap, and probe the curvature
    cache_bytes: float = 200 * 2**20
    progress: Callable[[float], None] | None = None  # told the share done, from 0 to 1

    def out_of_time(self) -> bool:
        return time.monotonic() > self.deadline
