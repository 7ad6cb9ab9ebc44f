"""The checked training data, and its decomposition into subproblems on one kernel."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats, Indices, Labels, Rows

_SIGNS = np.array([1.0, -1.0])


class Subproblem(NamedTuple):
    """What one decision function is fitted to."""

    rows: Indices  # among those that take part
    y: Floats  # targets, or +1 for a pair's first class and then -1 for its second
    weight: Floats
    offset: float = 0.0  # taken off the targets, to spare their digits
    labels: tuple[object, ...] = ()  # of a pair of classes


class OneAgainstOne(Sequence[Subproblem]):
    """The pairs (0, 1), (0, 2), ..., (1, 2), ... of classes, each built when it is asked for."""

    def __init__(self, members: list[Indices], labels: Labels, weight: Floats) -> None:
        self._members, self._labels, self._weight = members, labels.tolist(), weight
        self._pairs = list(itertools.combinations(range(len(members)), 2))

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, index: int) -> Subproblem:  # type: ignore[override]
        a, b = self._pairs[index]
        first, second = self._members[a], self._members[b]
        rows, y = np.concatenate((first, second)), _SIGNS.repeat((len(first), len(second)))
        return Subproblem(rows, y, self._weight[rows], 0.0, (self._labels[a], self._labels[b]))


@dataclass(frozen=True)
class TrainingData:
    """The rows with weight take part. Every array after `rows` has an entry for each of those."""

    X: Rows
    rows: Indices
    y: Floats  # the targets, which are zeros if there are none
    sample_weight: Floats

    @property
    def weight(self) -> Floats:
        return self.sample_weight

    @cached_property
    def subproblems(self) -> Sequence[Subproblem]:
        offset = float(np.median(self.y))
        return [Subproblem(np.arange(len(self.rows)), self.y - offset, self.weight, offset)]

    @property
    def fits_per_subproblem(self) -> int:
        return 1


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
    def totals(self) -> Floats:
        return np.bincount(self.y, self.weight).astype(np.float64)

    @cached_property
    def members(self) -> list[Indices]:
        order, ends = self.y.argsort(kind="stable"), np.bincount(self.y).cumsum().tolist()
        return [order[start:end] for start, end in itertools.pairwise([0, *ends])]

    @cached_property
    def subproblems(self) -> Sequence[Subproblem]:
        return OneAgainstOne(self.members, self.classes, self.weight)

    @property
    def fits_per_subproblem(self) -> int:
        return 1 if self.fold is None else 2 + int(self.fold.max())
