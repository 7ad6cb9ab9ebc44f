"""The checked training data. Its kind decides the subproblems, and the readout of the model."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from softhull._arrays import Floats, Indices, Labels, Mask, Rows, Sparse
from softhull.engine import sampling
from softhull.engine.models.readouts import AgainstRest, Calibration, Pairs, Readout, Region
from softhull.engine.sampling import Sample
from softhull.engine.training.calibration import Calibrator
from softhull.engine.training.decomposition import (
    Decomposition,
    OfClasses,
    OneAgainstOne,
    OneAgainstRest,
    Outputs,
)

_LEAST_OF_CLASS = 100  # rows that a sample takes of each class or label, as far as its size allows


@dataclass(frozen=True)
class TrainingData:
    """Rows with targets. Every array after `rows` has an entry for each of those."""

    X: Rows
    rows: Indices  # of X, which take part; a linear model keeps those of no weight too
    y: Floats  # perhaps with a column for each output
    sample_weight: Floats
    fold: Indices | None = field(default=None, kw_only=True)  # of each row, for probabilities
    # By which a warm start knows each row of X, if X is only a part of the data.
    numbers: Indices | None = field(default=None, kw_only=True)

    @property
    def weight(self) -> Floats:
        return self.sample_weight

    @property
    def identities(self) -> Indices:
        """The numbers of the rows that take part."""
        return self.rows if self.numbers is None else self.numbers[self.rows]

    @cached_property
    def subproblems(self) -> Decomposition:
        return Outputs(self.y, self.weight)

    @property
    def functions(self) -> int:
        return len(self.subproblems)

    def readout(self, calibration: Calibration) -> Readout:
        return Readout()

    def calibrator(self) -> Calibrator | None:
        """A new one, if the model is to have probabilities."""
        return None

    def subset(self, some: Indices) -> Self:
        """With these of the rows that take part, and with no calibration."""
        weight = self.sample_weight[some]
        return replace(self, rows=self.rows[some], y=self.y[some], sample_weight=weight, fold=None)

    def strata(self) -> Iterator[Indices]:
        """The sets of rows that a sample must not lose."""
        return iter(())

    def sample(self, size: float, least: float = _LEAST_OF_CLASS) -> Sample:
        """About so many rows, by their weights. Each stratum keeps `least`, and one for certain."""
        importance = self.weight * (size / self.weight.sum())
        for members in self.strata():
            own = self.weight[members]
            if own.any():
                importance[members] = np.maximum(importance[members], own * (least / own.sum()))
                heaviest = members[own.argmax()]
                importance[heaviest] = max(importance[heaviest], 2.0)
        # Heavy rows cannot take up all of their part, so the rest of the size goes to the others.
        return sampling.by_importance(importance, max(np.minimum(importance, 1).sum(), size))


@dataclass(frozen=True)
class UnlabelledData(TrainingData):
    """For a one-class model. Its targets are zeros."""

    def readout(self, calibration: Calibration) -> Readout:
        return Region()


@dataclass(frozen=True)
class LabelledData(TrainingData):
    """Rows with classes, which are set against each other in pairs."""

    y: Indices  # type: ignore[assignment]  # positions in `classes`
    classes: Labels
    class_weight: Floats

    @cached_property
    def weight(self) -> Floats:
        if (self.class_weight == 1).all():
            return self.sample_weight
        return self.sample_weight * self.class_weight[self.y]

    @cached_property
    def subproblems(self) -> OfClasses:
        return OneAgainstOne(self.y, self.classes, self.weight)

    @property
    def relative_class_weight(self) -> Floats:
        """What the estimator shows as `class_weight_`."""
        return self.class_weight

    def readout(self, calibration: Calibration) -> Readout:
        return Pairs(self.classes, calibration)

    def calibrator(self) -> Calibrator | None:
        if self.fold is None:
            return None
        return Calibrator(self.functions, self.sample_weight, len(self.classes) - 1, None)

    def strata(self) -> Iterator[Indices]:
        return iter(np.split(np.argsort(self.y, kind="stable"), np.bincount(self.y).cumsum()[:-1]))


@dataclass(frozen=True)
class AgainstRestData(LabelledData):
    """Each class is set against the rest. Two classes may share one function, the second's."""

    factors: Floats = field(kw_only=True)  # on the rest's weight and on its own, for each function

    @cached_property
    def subproblems(self) -> OfClasses:
        names = self.classes[-len(self.factors) :]
        return OneAgainstRest(self._members, names, self.weight, self.factors)

    def _members(self, numbers: Indices) -> Mask:
        skipped = len(self.classes) - len(self.factors)
        return np.asarray(self.y == skipped + numbers[:, None])

    @property
    def relative_class_weight(self) -> Floats:
        return self.class_weight * self.factors[:, 1] / self.factors[:, 0]

    def readout(self, calibration: Calibration) -> Readout:
        return AgainstRest(self.classes, calibration)

    def calibrator(self) -> Calibrator | None:
        if self.fold is None:
            return None
        competing = self.y if self.functions > 1 else None
        return Calibrator(self.functions, self.sample_weight, 1, competing)


@dataclass(frozen=True)
class JointData(AgainstRestData):
    """Crammer and Singer's: one problem, which gives a function for each class."""

    @property
    def functions(self) -> int:
        return len(self.classes)


@dataclass(frozen=True)
class MultilabelData(AgainstRestData):
    """For a label matrix, whose columns are the `classes`. In `y`, all rows are of one class."""

    positive: Mask | Sparse = field(kw_only=True)  # a row for each label

    def _members(self, numbers: Indices) -> Mask:
        own = self.positive[numbers]
        return own if isinstance(own, np.ndarray) else own.toarray() != 0

    def readout(self, calibration: Calibration) -> Readout:
        layout = "dense" if isinstance(self.positive, np.ndarray) else "sparse"
        return AgainstRest(self.classes, calibration, layout)

    def calibrator(self) -> Calibrator | None:
        if self.fold is None:
            return None
        return Calibrator(self.functions, self.sample_weight, 1, None)

    def subset(self, some: Indices) -> Self:
        return replace(super().subset(some), positive=self.positive[:, some])

    def strata(self) -> Iterator[Indices]:
        """The rarer side of each label."""
        for number in range(self.functions):
            (own,) = self._members(np.array([number]))
            yield np.flatnonzero(own if 2 * np.count_nonzero(own) < len(own) else ~own)
