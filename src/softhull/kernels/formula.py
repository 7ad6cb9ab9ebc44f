"""The built-in kernels, each as shape(x.z + bias(x) + bias(z)) on scaled points."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from softhull import _core
from softhull._arrays import Floats, Table
from softhull.kernels.base import Definite
from softhull.kernels.frame import Frame
from softhull.kernels.points import Points

REMOTE = 4096  # beyond this squared norm, rbf subtracts the points, which caps the rounding


@dataclass(frozen=True)
class Formula:
    name: str  # "linear", "poly", "rbf" or "sigmoid"
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0

    @classmethod
    def of(cls, name: str, gamma: float, degree: int, coef0: float) -> "Formula":
        """The formula without the parameters that it does not use."""
        if name == "linear":
            return cls(name)
        return cls(name, gamma, degree if name == "poly" else 1, 0 if name == "rbf" else coef0)

    @property
    def shape(self) -> _core.Shape:
        shapes = {"rbf": _core.Shape.exp2, "sigmoid": _core.Shape.tanh}
        return shapes.get(self.name, _core.Shape.power)

    @property
    def definite(self) -> Definite:
        # At degree 1 a negative coef0 is a constant, which the sum constraints cancel.
        indefinite = self.name == "sigmoid" or (self.coef0 < 0 and self.degree > 1)
        return "no" if indefinite else "proven"

    def frame(self, X: Table, movable: bool = True) -> Frame:
        """A frame for X. `movable` says that the model does not depend on the origin."""
        scale = math.sqrt(self.gamma)
        if self.name == "rbf":  # exp(-gamma |x - z|^2) = 2^(-|x' - z'|^2 / 2)
            return Frame.around(X, scale * math.sqrt(2 / math.log(2)), centred=True)
        return Frame.around(X, scale, centred=movable and self.name == "linear")


class Placed:
    """Points with what a formula needs to know about each."""

    def __init__(self, formula: Formula, points: Points) -> None:
        self._formula, self.points = formula, points
        self._native: dict[bool, _core.Points64] = {}
        norms = points.squared_norms
        self.bias = -norms / 2 if formula.name == "rbf" else np.full(len(norms), formula.coef0 / 2)
        self.diagonal: Floats
        if formula.name == "rbf":
            self.diagonal, squared = np.ones(len(norms)), 1 + np.minimum(norms, REMOTE)
        elif formula.name == "sigmoid":
            self.diagonal, squared = np.tanh(norms + formula.coef0), norms + abs(formula.coef0)
        else:
            self.diagonal = (norms + formula.coef0) ** formula.degree
            squared = max(formula.degree, 1) * (norms + abs(formula.coef0)) ** formula.degree
        self.magnitude: Floats = np.sqrt(squared)
        greatest, farthest = squared.max(initial=0), norms.max(initial=0)
        if not (greatest < 1e250 and farthest < 1e300):
            raise overflow()
        self.fits_float32 = bool(1e-10 < greatest < 1e15 and farthest < 1e30)

    def native(self, single: bool) -> _core.Points64:
        if single not in self._native:
            self._native[single] = self.points.native(self.bias, single)
        return self._native[single]

    def __reduce__(self) -> tuple[Any, ...]:
        return Placed, (self._formula, self.points)


def overflow() -> ValueError:
    return ValueError(
        "The dual coefficients or intercepts are not finite, or would not be: values overflow "
        "float64. Scale the data, or lower gamma, degree or C."
    )
