"""The one problem that every model reduces to:

    minimise    1/2 beta' K beta - target . beta
    subject to  lower <= beta <= upper,  and each group of variables keeps its starting sum.

The residual r = target - K beta is the negative gradient. beta is optimal when each group's sum
constraint has a multiplier L with r <= L wherever beta can rise, and r >= L wherever it can fall.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from softhull import _core
from softhull._arrays import EPSILON, Floats, Indices
from softhull.engine.kernels.matrix import KernelMatrix

# Rescaling a variable moves it by a few epsilon, and filling it by those of a long sum. Within
# these shares of its bound it is put there, as it would otherwise count as free.
_RESCALING_ERROR = 1e-12
_FILLING_ERROR = 1e-13
_GOLDEN_RATIO = 0.6180339887498949  # whose multiples spread most evenly over [0, 1)


class DualPoint(NamedTuple):
    """Variables with their bounds and residuals, in the order in which the core takes them."""

    beta: Floats
    lower: Floats
    upper: Floats
    residual: Floats
    split: int

    def among(self, variables: Indices) -> "DualPoint":
        """A copy of these ascending variables."""
        return DualPoint(
            self.beta[variables],
            self.lower[variables],
            self.upper[variables],
            self.residual[variables],
            int(variables.searchsorted(self.split)),
        )

    def violation(self) -> float:
        """The most by which the KKT conditions fail in any group."""
        return max([top - bottom for top, bottom in _core.extremes(*self)])

    def kkt_margins(self) -> Floats:
        """How far each variable's residual is from those at which a pair step could move it."""
        margins = np.empty(len(self.beta))
        _core.kkt_margin(*self, margins)
        return margins


@dataclass
class Problem:
    matrix: KernelMatrix  # with a row for each variable
    target: Floats
    lower: Floats
    upper: Floats
    start: Floats  # feasible
    split: int  # the size of the first group; the rest, if any, are the second
    # The size of residual that the model lives on, such as its margin. It is told the
    # multipliers, the residuals and beta' K beta.
    scale: Callable[[Sequence[float], Floats, float], float]
    objective_scale: float = 1.0  # to the units in which the model's objective is reported
    # A one-class model's boundary must include every row whose variable can rise, so its
    # multiplier lies above all their residuals.
    inclusive: bool = False
    hard_margin: bool = False  # the nonzero bounds stand in for infinite ones
    negligible: float = -math.inf  # once beta' K beta is this small, the model is trivial

    def __post_init__(self) -> None:
        self.everything = np.arange(len(self.target))

    @property
    def groups(self) -> list[slice]:
        size = len(self.target)
        if self.split == size:
            return [slice(0, size)]
        return [slice(0, self.split), slice(self.split, size)]

    @property
    def starts_constant(self) -> bool:
        """Whether K start = 0, since the start is zero or each row's variables cancel."""
        return not self._by_row(self.start).any()

    def mass(self, beta: Floats) -> float:
        """The sum of the sizes of the rows' coefficients."""
        return float(np.abs(self._by_row(beta)).sum())

    def _by_row(self, beta: Floats) -> Floats:
        return np.asarray(np.bincount(self.matrix.distinct()[1], beta), np.float64)

    def among(self, variables: Indices, target: Floats, start: Floats) -> "Problem | None":
        """The problem on some ascending variables alone. None if a group is gone."""
        split = int(variables.searchsorted(self.split))
        if split == 0 or (split == len(variables) and len(self.groups) == 2):
            return None
        return replace(
            self,
            matrix=self.matrix.subset(variables),
            target=target,
            lower=self.lower[variables],
            upper=self.upper[variables],
            start=start,
            split=split,
        )

    def snapped(self, beta: Floats) -> Floats:
        """With the variables that miss a bound only by rounding put on it."""
        far = self.lower + self.upper  # one bound is always zero
        return np.where(np.abs(beta - far) <= _RESCALING_ERROR * np.abs(far), far, beta)

    def feasible_near(self, beta: Floats) -> Floats:
        """`beta` brought into the box and to the groups' sums, with few new nonzeros."""
        beta = self.snapped(np.minimum(np.maximum(beta, self.lower), self.upper))
        for group in self.groups:
            wanted = float(np.add.reduce(self.start[group]))
            bring_to_sum(beta[group], self.lower[group], self.upper[group], wanted)
        return beta

    def refilled(self, beta: Floats, residual: Floats) -> Floats:
        """A point in the box, brought to the groups' sums where the residuals favour it most."""
        beta = beta.copy()
        for group in self.groups:
            own = beta[group]
            order = np.argsort(residual[group], kind="stable")
            lack = float(self.start[group].sum() - own.sum())
            if lack > 0:
                own += fill(self.upper[group] - own, lack, order[::-1])
            else:
                own -= fill(own - self.lower[group], -lack, order)
        return beta


def bring_to_sum(beta: Floats, lower: Floats, upper: Floats, wanted: float) -> None:
    """Change a point of the box in place: by its free variables, or else by its nonzero ones."""
    total = np.add.reduce
    defect = wanted - float(total(beta))
    if abs(defect) <= EPSILON * total(np.abs(beta)):
        return
    up = upper - beta
    down = beta - lower
    room = up if defect > 0 else down
    share = np.minimum(up, down)
    if total(share) < abs(defect):
        share = room * (beta != 0)
    available = total(share)
    if available >= abs(defect):
        beta += share * (defect / available)
    else:
        beta += math.copysign(1, defect) * fill(room, abs(defect))
    np.minimum(np.maximum(beta, lower), upper, out=beta)


def fill(room: Floats, total: float, order: Indices | None = None) -> Floats:
    """Fill the rooms in turn until they hold `total`; by default in a fixed, scattered order."""
    if order is None:
        order = np.argsort(np.arange(len(room)) * _GOLDEN_RATIO % 1)
    ordered = np.minimum(room[order], 2 * total)
    left = total - (np.cumsum(ordered) - ordered)
    crumb = np.minimum(_FILLING_ERROR * total, ordered / 2)
    out = np.empty(len(room))
    out[order] = np.where(left >= ordered - crumb, ordered, np.where(left > crumb, left, 0))
    return out
