"""The six models, each stated as the one problem.

Variables are signed, so that a row's coefficient in the decision function is its variable, or
for regression the sum of its two. They are scaled as in LIBSVM, which gives `tol` its meaning.
`y` holds targets, or +1 for a pair's first class and then -1 for its second.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from softhull._arrays import Floats
from softhull.kernels.base import Kernel, Subset
from softhull.solver.certificate import Standing
from softhull.solver.problem import Problem, fill

# Points in feature space nearer than this, relative to the longest row, cannot be told apart:
# float64 resolves a distance only to about 3e-8, as it is the root of a sum of kernel values.
RESOLUTION = 1e-6


class Formulation(ABC):
    movable = True  # whether moving the origin in feature space changes only the intercept

    @property
    def cost(self) -> float:
        """The bound on a variable, for a unit of weight."""
        return float(getattr(self, "C", 1.0))

    @abstractmethod
    def problem(self, kernel: Kernel, y: Floats, weight: Floats) -> Problem: ...

    def model(self, problem: Problem, standing: Standing) -> tuple[float, float]:
        """The factor from variables to coefficients, and the intercept."""
        return 1.0, sum(standing.levels) / len(standing.levels)

    def for_coefficients(self, coef: Floats, weight: Floats) -> "Formulation":
        """The formulation that a solution with these coefficients solves more plainly, or this."""
        return self

    def variables(self, problem: Problem, coef: Floats) -> tuple[Floats, float]:
        """The variables behind a fitted model's coefficients, and the factor between them."""
        return self.spread(coef), 1.0

    def spread(self, coef: Floats) -> Floats:
        """Variables whose sums, row by row, are `coef`."""
        return coef

    def levels(self, best: Sequence[float], factor: float, intercept: float) -> list[float]:
        """The levels of a fitted model: the best ones, moved to agree with its intercept."""
        return [level - sum(best) / len(best) + intercept / factor for level in best]


@dataclass(frozen=True)
class CClassification(Formulation):
    C: float

    def problem(self, kernel: Kernel, y: Floats, weight: Floats) -> Problem:
        bound, hard = _bounds(self.C, weight, kernel, 1.0)
        bound *= y
        lower, upper = np.minimum(bound, 0), np.maximum(bound, 0)
        return Problem(kernel, y, lower, upper, np.zeros(len(y)), len(y), lambda *_: 1.0, hard=hard)


@dataclass(frozen=True)
class NuClassification(Formulation):
    """The nearest points of two soft hulls. Each class's variables sum to nu S / 2 in size."""

    nu: float

    def problem(self, kernel: Kernel, y: Floats, weight: Floats) -> Problem:
        split = int(np.count_nonzero(y > 0))
        first, second = weight[:split], weight[split:]
        total = float(min(self.nu * weight.sum() / 2, first.sum(), second.sum()))
        return Problem(
            kernel,
            np.zeros(len(y)),
            np.where(y > 0, 0, -weight),
            np.where(y > 0, weight, 0),
            np.append(fill(first, total), -fill(second, total)),
            split,
            lambda levels, _, squared_norm: _margin(levels, squared_norm, 2 * total),
            objective_scale=1 / total / total,
            negligible=_negligible(kernel, total),
        )

    def model(self, problem: Problem, standing: Standing) -> tuple[float, float]:
        rho = _margin(standing.levels, standing.squared_norm, float(np.abs(problem.start).sum()))
        factor = 1 / rho if rho > 0 else 1.0
        return factor, factor * sum(standing.levels) / 2

    def variables(self, problem: Problem, coef: Floats) -> tuple[Floats, float]:
        factor = float(np.abs(coef).sum() / np.abs(problem.start).sum()) or 1.0
        return coef / factor, factor

    def levels(self, best: Sequence[float], factor: float, intercept: float) -> list[float]:
        return [(intercept - 1) / factor, (intercept + 1) / factor]


def _margin(levels: Sequence[float], squared_norm: float, mass: float) -> float:
    """rho, from the levels b - rho and b + rho.

    At the optimum it is at least the support vectors' mean margin, which keeps it positive before.
    """
    return max((levels[1] - levels[0]) / 2, squared_norm / mass)


def largest_nu(first: float, second: float) -> float:
    """For classes of these total weights. There the lighter one's hull is its centroid."""
    return 2 * min(first, second) / (first + second)


class _Regression(Formulation):
    """A row has a variable for lying above the tube, in the first half, and one for below."""

    def _problem(self, kernel: Kernel, y: Floats, bound: Floats, epsilon: float) -> Problem:
        count, zeros = len(y), np.zeros(len(y))
        spread = float(np.ptp(y)) or 1.0
        return Problem(
            Subset(kernel, np.tile(np.arange(count), 2), repeats=True),
            np.append(y - epsilon, y + epsilon),
            np.append(zeros, -bound),
            np.append(bound, zeros),
            np.zeros(2 * count),
            2 * count,
            lambda *_: spread,
        )

    def spread(self, coef: Floats) -> Floats:
        return np.append(np.maximum(coef, 0), np.minimum(coef, 0))


@dataclass(frozen=True)
class EpsilonRegression(_Regression):
    C: float
    epsilon: float

    def problem(self, kernel: Kernel, y: Floats, weight: Floats) -> Problem:
        spread = float(np.ptp(y))
        bound, hard = _bounds(self.C, weight, kernel, spread or 1.0)
        # In a tube of no width, a row's two variables could both grow and cancel at no cost.
        epsilon = max(self.epsilon, 1e-13 * spread)
        return replace(self._problem(kernel, y, bound, epsilon), hard=hard)


@dataclass(frozen=True)
class NuRegression(_Regression):
    """Each half sums to C nu S / 2 in size, and the levels lie a tube's width apart."""

    C: float
    nu: float

    def problem(self, kernel: Kernel, y: Floats, weight: Floats) -> Problem:
        bound = self.C * weight
        half = fill(bound, self.nu * float(bound.sum()) / 2)
        problem = self._problem(kernel, y, bound, 0.0)
        return replace(problem, start=np.append(half, -half), split=len(y))

    def for_coefficients(self, coef: Floats, weight: Floats) -> Formulation:
        # Coefficients fall short of the sum only if parts of a row's two variables cancel.
        short = np.abs(coef).sum() < (1 - 1e-9) * self.C * self.nu * weight.sum()
        return EpsilonRegression(self.C, 0.0) if short else self


@dataclass(frozen=True)
class OneClass(Formulation):
    """The point of one soft hull that is nearest the origin. The variables sum to nu S."""

    nu: float
    movable = False

    def problem(self, kernel: Kernel, y: Floats, weight: Floats) -> Problem:
        zeros, total = np.zeros(len(weight)), self.nu * float(weight.sum())
        return Problem(
            kernel,
            zeros,
            zeros,
            weight,
            fill(weight, total),
            len(weight),
            lambda _, residual, __: float(np.ptp(residual)),
            inclusive=True,
            negligible=_negligible(kernel, total),
        )


@dataclass(frozen=True)
class Ball(Formulation):
    """The smallest ball. Its decision function is 2 K @ coef - K(x, x) + intercept."""

    nu: float

    def problem(self, kernel: Kernel, y: Floats, weight: Floats) -> Problem:
        problem = OneClass(self.nu).problem(kernel, y, weight)
        total = float(problem.start.sum())
        target = total / 2 * kernel.diagonal
        return replace(
            problem, target=target, objective_scale=2 / total / total, negligible=-math.inf
        )

    def model(self, problem: Problem, standing: Standing) -> tuple[float, float]:
        factor = 1 / float(problem.start.sum())
        return factor, 2 * factor * standing.levels[0]

    def variables(self, problem: Problem, coef: Floats) -> tuple[Floats, float]:
        factor = 1 / float(problem.start.sum())
        return coef / factor, factor

    def levels(self, best: Sequence[float], factor: float, intercept: float) -> list[float]:
        return [intercept / (2 * factor)]


def _negligible(kernel: Kernel, total: float) -> float:
    # Explicit features give the distance directly, with no root to halve its digits.
    resolution = 1e-10 if kernel.features() else RESOLUTION
    return (resolution * total) ** 2 * float(np.abs(kernel.diagonal).max())


def _bounds(C: float, weight: Floats, kernel: Kernel, unit: float) -> tuple[Floats, bool]:
    """C times the weights, and whether a finite bound had to stand in for one beyond float64.

    A solution that stays clear of the stand-in is also the solution for any larger C.
    """
    bound, stand_in = C * weight, 1e10 * unit
    largest = np.maximum.reduce(bound)
    if not largest < 1e6 * stand_in:
        stand_in /= min(1.0, float(np.abs(kernel.diagonal).max()) or 1.0)
    if largest < 1e6 * stand_in:
        return bound, False
    return np.where(weight > 0, np.minimum(bound, stand_in), 0), True
