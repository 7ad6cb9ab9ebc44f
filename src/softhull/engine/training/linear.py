"""The problems of LinearSVC and LinearSVR, which are LIBLINEAR's. The intercept is a weight."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np

from softhull._arrays import Floats, Indices, Labels, Matrix
from softhull.engine.kernels.design import Design
from softhull.engine.solvers.primal.losses import IntervalLoss, JointLoss, Loss
from softhull.engine.training.advice import tube_warnings
from softhull.engine.training.calibration import Calibrator


@dataclass(frozen=True)
class LinearData:
    """Rows without weight stay in the design, so that it need not be copied."""

    design: Design
    y: Indices | Matrix  # positions in `classes`, or else a column for each function
    weight: Floats  # of the samples
    classes: Labels | None = None
    # A factor for each class. For a label matrix, a row for each label with those of 0 and 1.
    class_weight: Floats | None = None
    matrix: str | None = None  # see `LinearModel`
    fold: Indices | None = None  # in which each row is held out, for probabilities
    may_raise_bias: bool = False  # whether intercept_scaling is "auto"

    @property
    def rows(self) -> Indices:
        return self.design.everything

    @property
    def functions(self) -> int:
        if self.classes is None or self.matrix:
            return int(self.y.shape[1])
        return len(self.classes) if len(self.classes) > 2 else 1

    def calibrator(self) -> Calibrator | None:
        """A new one, if the model is to have probabilities."""
        if self.fold is None:
            return None
        competing = self.functions > 1 and not self.matrix
        return Calibrator(
            self.functions, self.weight, 1, cast(Indices, self.y) if competing else None
        )

    def constant_side(self, index: int) -> float:
        """1 for a label that every row with weight has, -1 for one that none has, and else 0."""
        if self.classes is None or not self.matrix:
            return 0.0
        positive = self.column(index)[self.weight > 0]
        return 1.0 if positive.all() else 0.0 if positive.any() else -1.0

    def column(self, index: int) -> Any:
        """A function's targets, or whether each row is on its positive side."""
        y: Any = self.y
        if self.classes is not None and not self.matrix:
            return y == (index if self.functions > 1 else 1)
        return y[:, [index]].toarray().ravel() if self.matrix == "sparse" else y[:, index]


@dataclass(frozen=True)
class LinearFormulation(ABC):
    C: float
    squared: bool  # whether the loss is
    l1: bool = False  # whether the penalty is |w|_1 and not |w|^2 / 2

    remedy: ClassVar[str] = "lower C"

    def problems(self, data: LinearData) -> int:
        return data.functions

    @abstractmethod
    def loss(self, data: LinearData, index: int) -> Loss: ...

    def objective_scale(self, data: LinearData) -> float:
        """From a problem's objective to the model's."""
        return 1.0

    def remarks(self, data: LinearData) -> list[str]:
        """Warnings that are particular to this model."""
        return []


@dataclass(frozen=True)
class OneAgainstRest(LinearFormulation):
    """min penalty(w) + C sum s max(0, 1 - y f)^p

    As in LIBLINEAR, with more than two classes a class's weight applies in its own problem alone.
    """

    def loss(self, data: LinearData, index: int) -> Loss:
        positive = data.column(index)
        factors = cast(Floats, data.class_weight)
        if data.matrix or data.functions == 1:
            other, own = factors[index] if data.matrix else factors
        else:
            other = 1.0
            own = factors[index]
        cost = self.C * data.weight * np.where(positive, own, other)
        low = np.where(positive, 1.0, -np.inf)
        high = np.where(positive, np.inf, -1.0)
        return IntervalLoss(cost, low, high, self.squared)


@dataclass(frozen=True)
class CrammerSinger(LinearFormulation):
    """min sum |w_m|^2 / 2 + C sum s max_m (f_m - f_y + [m != y])

    Two classes have opposite weights. Their difference minimises |v|^2 / 4 plus the hinge loss.
    """

    def problems(self, data: LinearData) -> int:
        return 1

    def loss(self, data: LinearData, index: int) -> Loss:
        if data.functions == 1:
            return OneAgainstRest(2 * self.C, squared=False).loss(data, 0)
        labels = cast(Indices, data.y)
        cost = self.C * data.weight * cast(Floats, data.class_weight)[labels]
        return JointLoss(cost, labels, data.functions)

    def objective_scale(self, data: LinearData) -> float:
        return 0.5 if data.functions == 1 else 1.0


@dataclass(frozen=True)
class LinearRegression(LinearFormulation):
    """min |w|^2 / 2 + C sum s max(0, |y - f| - epsilon)^p"""

    epsilon: float = 0.0

    def loss(self, data: LinearData, index: int) -> Loss:
        y = data.column(index)
        return IntervalLoss(self.C * data.weight, y - self.epsilon, y + self.epsilon, self.squared)

    def remarks(self, data: LinearData) -> list[str]:
        return tube_warnings(self.epsilon, cast(Floats, data.y)[data.weight > 0])
