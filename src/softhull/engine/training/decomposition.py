"""The ways in which a fit falls into subproblems on one kernel, each for one decision function."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats, Indices, Labels, Mask

_SIGNS = np.array([1.0, -1.0])


class Subproblem(NamedTuple):
    """What one decision function is fitted to."""

    rows: Indices  # among those that take part
    y: Floats  # targets, or +1 for a first class and then -1 for a second
    weight: Floats
    offset: float = 0.0  # taken off the targets, to spare their digits
    labels: tuple[object, ...] = ()  # of the two classes

    @property
    def one_sided(self) -> bool:
        """Whether it has only one class, as a label may that no training row has."""
        return bool(self.labels) and self.y[0] == self.y[-1]


class Subproblems(NamedTuple):
    """Several of them, with their rows laid end to end."""

    numbers: Indices
    sizes: Indices
    rows: Indices
    y: Floats
    weight: Floats
    offset: Floats | float = 0.0

    @property
    def starts(self) -> Indices:
        starts = np.zeros(len(self.sizes) + 1, np.int64)
        self.sizes.cumsum(out=starts[1:])
        return starts


class Decomposition(Sequence[Subproblem]):
    """Each subproblem is built when it is asked for."""

    sizes: Indices  # in rows
    unit = "problems"  # what warnings call them

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, number: int) -> Subproblem:  # type: ignore[override]
        labels = self.labels(number)
        parts = self.batch(np.array([number]), by_side=True)
        return Subproblem(parts.rows, parts.y, parts.weight, float(np.sum(parts.offset)), labels)

    def labels(self, number: int) -> tuple[object, ...]:
        return ()

    @abstractmethod
    def batch(self, numbers: Indices, by_side: bool) -> Subproblems:
        """Unless `by_side`, a classifier's first class need not come first."""


class Outputs(Decomposition):
    """A problem on all rows for each column of targets."""

    unit = "outputs"

    def __init__(self, y: Floats, weight: Floats) -> None:
        self._y = np.atleast_2d(y.T)
        self._weight = weight
        self.sizes = np.full(len(self._y), len(weight))

    def batch(self, numbers: Indices, by_side: bool) -> Subproblems:
        y = self._y[numbers]
        rows = np.arange(len(numbers) * len(self._weight)) % len(self._weight)
        offset = np.median(y, axis=1)
        centred = (y - offset[:, None]).ravel()
        return Subproblems(numbers, self.sizes[numbers], rows, centred, self._weight[rows], offset)


class OfClasses(Decomposition):
    @property
    @abstractmethod
    def totals(self) -> Floats:
        """A row with the weights of all first classes, and one for the second."""


class OneAgainstOne(OfClasses):
    """The pairs (0, 1), (0, 2), ..., (1, 2), ... of classes."""

    unit = "pairs"

    def __init__(self, y: Indices, classes: Labels, weight: Floats) -> None:
        self.classes = classes
        self._y = y
        self._weight = weight
        self.order = y.argsort(kind="stable")
        self.counts = np.bincount(y)  # the rows, by class
        self.begins = self.counts.cumsum() - self.counts
        each = np.arange(len(classes))
        self.pairs = np.array((each[:, None] < each).nonzero())
        self.sizes = self.counts[self.pairs[0]] + self.counts[self.pairs[1]]

    def labels(self, number: int) -> tuple[object, ...]:
        return tuple(self.classes[self.pairs[:, number]].tolist())

    @cached_property
    def totals(self) -> Floats:
        return np.bincount(self._y, self._weight).astype(np.float64)[self.pairs]

    def batch(self, numbers: Indices, by_side: bool) -> Subproblems:
        runs = self.pairs[:, numbers].T.ravel()
        lengths = self.counts[runs]
        ends = lengths.cumsum()
        rows = self.order[
            np.arange(ends[-1]) + (self.begins[runs] + lengths - ends).repeat(lengths)
        ]
        y = _SIGNS[np.arange(len(runs)) & 1].repeat(lengths)
        return Subproblems(numbers, self.sizes[numbers], rows, y, self._weight[rows])


class OneAgainstRest(OfClasses):
    """A problem on all rows for each class or label."""

    def __init__(self, members: Mask, classes: Labels, weight: Floats, factors: Floats) -> None:
        """Each has a row of `members`, and one of `factors` for the rest's weight and its own."""
        self._members = members
        self._classes = classes
        self._weight = weight
        self._factors = factors
        self.sizes = np.full(len(members), len(weight))

    def labels(self, number: int) -> tuple[object, ...]:
        return self._classes[[number]].tolist()[0], "the rest"

    @cached_property
    def totals(self) -> Floats:
        sides = [
            np.einsum("ij,j->i", side, self._weight) for side in (self._members, ~self._members)
        ]
        return np.asarray(np.array(sides) * self._factors.T[::-1])

    def batch(self, numbers: Indices, by_side: bool) -> Subproblems:
        own = self._members[numbers]
        factors = self._factors[numbers]
        rows = np.broadcast_to(np.arange(own.shape[1]), own.shape)
        if by_side:
            own = np.take_along_axis(own, rows := np.argsort(~own, axis=1, kind="stable"), axis=1)
        weight = self._weight[rows] * np.where(own, factors[:, 1:], factors[:, :1])
        y = np.where(own, 1.0, -1.0).ravel()
        return Subproblems(numbers, self.sizes[numbers], rows.flatten(), y, weight.ravel())
