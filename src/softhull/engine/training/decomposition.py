"""The ways in which a fit falls into subproblems, each for one decision function."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats, Indices, Labels, Mask, PerProblem, spans

_SIGNS = np.array([1.0, -1.0])


class Subproblem(NamedTuple):
    """What one decision function is fitted to."""

    rows: Indices  # among those that take part
    y: Floats  # targets, or +1 for a first class and -1 for a second
    weight: Floats
    offset: float = 0.0  # a typical target, which the dual solver takes off to spare the digits
    labels: tuple[object, ...] = ()  # of the two classes


class Subproblems(NamedTuple):
    """Several of them, with their rows laid end to end."""

    numbers: Indices
    sizes: Indices
    rows: Indices
    y: Floats
    weight: Floats
    offset: PerProblem = 0.0

    @property
    def starts(self) -> Indices:
        starts = np.zeros(len(self.sizes) + 1, np.int64)
        self.sizes.cumsum(out=starts[1:])
        return starts


class Decomposition(ABC):
    """Each subproblem is built when it is asked for, since there may be half a million."""

    sizes: Indices  # in rows
    unit = "problems"  # what warnings call them

    def __len__(self) -> int:
        return len(self.sizes)

    def labels(self, number: int) -> tuple[object, ...]:
        return ()

    def constant_side(self, number: int) -> float:
        """+1 for a label that every row with weight has, -1 for one that none has, and else 0."""
        return 0.0

    @abstractmethod
    def in_order(self, number: int) -> Subproblem:
        """With its rows ascending, for a solver that reads them where they lie."""

    @abstractmethod
    def batch(self, numbers: Indices, by_side: bool) -> Subproblems:
        """Unless `by_side`, a classifier's first class need not come first."""

    def by_side(self, number: int) -> Subproblem:
        """With a classifier's first class first."""
        parts = self.batch(np.array([number]), by_side=True)
        offset = float(np.sum(parts.offset))
        return Subproblem(parts.rows, parts.y, parts.weight, offset, self.labels(number))


class Outputs(Decomposition):
    """A problem on all rows for each column of targets."""

    unit = "outputs"

    def __init__(self, y: Floats, weight: Floats) -> None:
        self._y = np.atleast_2d(y.T)
        self._weight = weight
        self.sizes = np.full(len(self._y), len(weight))

    def in_order(self, number: int) -> Subproblem:
        return Subproblem(np.arange(len(self._weight)), self._y[number], self._weight)

    def batch(self, numbers: Indices, by_side: bool) -> Subproblems:
        y = self._y[numbers]
        rows = np.arange(y.size) % len(self._weight)
        offset = np.median(y, axis=1)
        return Subproblems(
            numbers, self.sizes[numbers], rows, y.ravel(), self._weight[rows], offset
        )


class OfClasses(Decomposition):
    @property
    @abstractmethod
    def totals(self) -> Floats:
        """A row with the weights of all first classes, and one for the second."""


class OneAgainstOne(OfClasses):
    """The pairs (0, 1), (0, 2), ..., (1, 2), ... of classes.

    The rows may be those of several fits. Each fit then numbers its classes on from the last one's.
    """

    unit = "pairs"

    def __init__(self, y: Indices, classes: Labels, weight: Floats, fits: int = 1) -> None:
        self.classes = classes
        self._y = y
        self._weight = weight
        self.counts = np.bincount(y)
        self.begins = self.counts.cumsum() - self.counts  # of each class's rows in `order`
        each = np.arange(len(classes))
        self.pairs = np.array((each[:, None] < each).nonzero())
        if fits > 1:
            skipped = len(classes) * np.arange(fits)
            self.pairs = (self.pairs[:, None] + skipped[:, None]).reshape(2, -1)
        self.sizes = self.counts[self.pairs[0]] + self.counts[self.pairs[1]]

    @cached_property
    def order(self) -> Indices:
        """The rows, by class."""
        return self._y.argsort(kind="stable")

    def labels(self, number: int) -> tuple[object, ...]:
        return tuple(self.classes[self.pairs[:, number]].tolist())

    @cached_property
    def totals(self) -> Floats:
        return np.bincount(self._y, self._weight).astype(np.float64)[self.pairs]

    def in_order(self, number: int) -> Subproblem:
        first, second = self.pairs[:, number]
        rows = np.flatnonzero((self._y == first) | (self._y == second))
        own = slice(None) if len(rows) == len(self._y) else rows  # which copies nothing
        y = np.where(self._y[own] == first, 1.0, -1.0)
        return Subproblem(rows, y, self._weight[own], labels=self.labels(number))

    def batch(self, numbers: Indices, by_side: bool) -> Subproblems:
        runs = self.pairs[:, numbers].T.ravel()
        lengths = self.counts[runs]
        ends = lengths.cumsum()
        places = np.arange(ends[-1]) + (self.begins[runs] + lengths - ends).repeat(lengths)
        rows = self.order[places]
        y = _SIGNS[np.arange(len(runs)) & 1].repeat(lengths)
        return Subproblems(numbers, self.sizes[numbers], rows, y, self._weight[rows])


class OneAgainstRest(OfClasses):
    """A problem on all rows for each class or label."""

    def __init__(
        self, members: Callable[[Indices], Mask], names: Labels, weight: Floats, factors: Floats
    ) -> None:
        """`members` gives a row for each of some problems, which marks the rows of its own side.

        Each problem has a name, and a row of `factors` for the rest's weight and for its own.
        """
        self._members = members
        self._names = names
        self._weight = weight
        self._factors = factors
        self.sizes = np.full(len(factors), len(weight))

    def labels(self, number: int) -> tuple[object, ...]:
        return self._names[[number]].tolist()[0], "the rest"

    def constant_side(self, number: int) -> float:
        own, rest = self._plain_totals[:, number]
        if not rest:
            return 1.0
        return 0.0 if own else -1.0

    @cached_property
    def totals(self) -> Floats:
        return np.asarray(self._plain_totals * self._factors.T[::-1])

    @cached_property
    def _plain_totals(self) -> Floats:
        totals = np.empty((2, len(self)))
        for some in spans(len(self), 2**20 / len(self._weight)):
            own = self._members(np.arange(some.start, some.stop))
            totals[0, some] = np.einsum("ij,j->i", own, self._weight)
            totals[1, some] = np.einsum("ij,j->i", ~own, self._weight)
        return totals

    def in_order(self, number: int) -> Subproblem:
        (own,) = self._members(np.array([number]))
        of_rest, of_own = self._factors[number]
        weight = self._weight
        if (of_rest, of_own) != (1, 1):
            weight = weight * np.where(own, of_own, of_rest)
        y = np.where(own, 1.0, -1.0)
        return Subproblem(np.arange(len(y)), y, weight, labels=self.labels(number))

    def batch(self, numbers: Indices, by_side: bool) -> Subproblems:
        own = self._members(numbers)
        factors = self._factors[numbers]
        rows = np.broadcast_to(np.arange(own.shape[1]), own.shape)
        if by_side:
            rows = np.argsort(~own, axis=1, kind="stable")
            own = np.take_along_axis(own, rows, axis=1)
        weight = self._weight[rows] * np.where(own, factors[:, 1:], factors[:, :1])
        y = np.where(own, 1.0, -1.0).ravel()
        return Subproblems(numbers, self.sizes[numbers], rows.flatten(), y, weight.ravel())
