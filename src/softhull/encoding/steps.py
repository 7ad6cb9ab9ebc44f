"""The steps that take a row of numbers to the model. The exports walk a list of them once."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from softhull._arrays import Floats, Indices, Matrix, dense
from softhull.encoding.columns import Encoding
from softhull.encoding.piecewise import PiecewiseLinear


class Affine(NamedTuple):
    """(x - centre) / scale in each column, clipped to the bounds if there are any."""

    centre: Floats
    scale: Floats
    bounds: tuple[float, float] | None = None

    def __call__(self, X: Floats) -> Floats:
        scaled = (X - self.centre) / self.scale
        return scaled.clip(*self.bounds) if self.bounds else scaled

    def is_usable(self) -> bool:
        numbers = np.concatenate([self.centre, self.scale, np.asarray(self.bounds or (), float)])
        return bool(np.isfinite(numbers).all() and self.scale.all())


class Projection(NamedTuple):
    """(x - centre) @ axes, the affine map that mixes columns."""

    centre: Floats
    axes: Floats  # a column for each result
    deviation: Floats  # of each result, among the training rows

    def __call__(self, X: Floats) -> Floats:
        return (X - self.centre) @ self.axes

    def is_usable(self) -> bool:
        return all(np.isfinite(array).all() for array in self)


class UnitLength(NamedTuple):
    """x / |x|, in the norm of order 1, 2 or infinity. A row of zeros stays as it is."""

    order: float

    def __call__(self, X: Floats) -> Floats:
        length = np.linalg.norm(X, self.order, axis=1, keepdims=True)
        return X / np.where(length > 0, length, 1)

    def is_usable(self) -> bool:
        return True


NumericStep: TypeAlias = Affine | PiecewiseLinear | Projection | UnitLength
Step: TypeAlias = Encoding | NumericStep  # An encoding of columns can only come first.


def width_after(step: Step, width: int) -> int:
    if isinstance(step, Encoding):
        return step.width
    if isinstance(step, PiecewiseLinear):
        return len(step.columns)
    return int(step.axes.shape[1]) if isinstance(step, Projection) else width


def applied(steps: Sequence[NumericStep], X: Matrix) -> Matrix:
    for step in steps:
        X = step(X) if isinstance(step, PiecewiseLinear) else step(dense(X))
    return X


def owners_after(steps: Sequence[Step], width: int) -> Indices | None:
    """For each result, the column that it comes from. None if a step mixes columns."""
    owners = np.arange(width)
    for step in steps:
        if isinstance(step, Encoding):
            owners = owners[step.owners]
        elif isinstance(step, PiecewiseLinear):
            owners = owners[step.columns]
        elif not isinstance(step, Affine):
            return None
    return owners
