"""The checked training data."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from softhull._arrays import Floats, Indices, Labels, Mask, Rows
from softhull.engine.training.calibration import Calibrator
from softhull.engine.training.decomposition import (
    Decomposition,
    OfClasses,
    OneAgainstOne,
    OneAgainstRest,
    Outputs,
)


@dataclass(frozen=True)
class TrainingData:
    """The rows with weight take part. Every array after `rows` has an entry for each of those."""

    X: Rows
    rows: Indices
    y: Floats  # the targets, perhaps with a column for each output, or zeros if there are none
    sample_weight: Floats

    @property
    def weight(self) -> Floats:
        return self.sample_weight

    @cached_property
    def subproblems(self) -> Decomposition:
        return Outputs(self.y, self.weight)

    @property
    def fits_per_subproblem(self) -> int:
        return 1

    def calibrator(self) -> Calibrator | None:
        """A new one, if the model is to have probabilities."""
        return None


@dataclass(frozen=True)
class LabelledData(TrainingData):
    y: Indices  # type: ignore[assignment]  # positions in `classes`
    classes: Labels
    class_weight: Floats
    fold: Indices | None = None  # in which each row is held out, for probabilities

    @cached_property
    def weight(self) -> Floats:
        return self.sample_weight * self.class_weight[self.y]

    @cached_property
    def subproblems(self) -> OfClasses:
        return OneAgainstOne(self.y, self.classes, self.weight)

    @property
    def fits_per_subproblem(self) -> int:
        return 1 if self.fold is None else 2 + int(self.fold.max())

    @property
    def rivals(self) -> int:
        """The functions that a class takes part in."""
        return len(self.classes) - 1

    def calibrator(self) -> Calibrator | None:
        if self.fold is None:
            return None
        return Calibrator(math.comb(len(self.classes), 2), self.sample_weight, self.rivals, None)


@dataclass(frozen=True)
class AgainstRestData(LabelledData):
    """For a label matrix, all rows count as one class in `y`, and `classes` are its columns."""

    positive: Mask = field(kw_only=True)  # a row for each function
    factors: Floats = field(kw_only=True)  # on the rest's weight and on its own, for each function
    layout: str = field(kw_only=True)  # see `AgainstRest`

    @cached_property
    def subproblems(self) -> OfClasses:
        return OneAgainstRest(self.positive, self.classes, self.weight, self.factors)

    def calibrator(self) -> Calibrator | None:
        if self.fold is None:
            return None
        labels = self.y if self.layout == "classes" else None
        return Calibrator(len(self.positive), self.sample_weight, 1, labels)
