"""What a model's decision values mean: targets, votes, scores of classes, or sides of a region.

Here an array of values has a row for each decision function and a column for each row of X. The
results have a row for each row of X.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Floats, Indices, Labels, Sparse
from softhull.engine.kernels.evaluators import Doubt
from softhull.engine.models import pairs
from softhull.engine.models.probabilities import LEAST_PROBABILITY, coupled, expit, softmax


class Calibration(NamedTuple):
    """The parameters of a classifier's probabilities. `probabilities` has the formulas."""

    prob_a: Floats = np.empty(0)
    prob_b: Floats = np.empty(0)
    softmax: bool = False
    decides: bool = False  # whether the predicted class is the most probable one

    def logits(self, values: Floats) -> Floats:
        return -self.prob_a[:, None] * values - self.prob_b[:, None]


class Readout:
    """By itself, this is a regression's: each function predicts one output."""

    @property
    def sign(self) -> int:
        """The factor from the functions as they are solved for to those that the model holds."""
        return 1

    def scores(self, values: Floats) -> Floats:
        """One value for each row, or with several functions a column for each."""
        return values[0] if len(values) == 1 else values.T

    def choose(self, values: Floats, break_ties: bool) -> Labels:
        """The predictions, as an array that `name` has yet to turn into the user's labels."""
        return self.scores(values)

    def name(self, chosen: Labels) -> Labels | Sparse:
        return chosen

    def doubt(self, intercept: Floats, break_ties: bool) -> Doubt | None:
        """A rule that finds the rows whose label rough values leave open. None needs exact ones."""
        return None


class Region(Readout):
    """A one-class model's. A row is inside, or +1, unless its value is negative."""

    def choose(self, values: Floats, break_ties: bool) -> Labels:
        return np.where(values[0] >= 0, 1, -1)

    def doubt(self, intercept: Floats, break_ties: bool) -> Doubt:
        return partial(_near_zero, intercept)


@dataclass(frozen=True, eq=False)
class Classes(Readout, ABC):
    """A classifier's."""

    classes: Labels
    calibration: Calibration = Calibration()

    @abstractmethod
    def probabilities(self, values: Floats) -> Floats:
        """A column for each class."""


@dataclass(frozen=True, eq=False)
class Pairs(Classes):
    """A function for each pair of classes, which votes for one of them.

    Its value is positive for the pair's first class, as in LIBSVM. With only two classes it is
    positive for the second, as in scikit-learn.
    """

    precedence: Indices | None = None  # the order of a LIBSVM file's classes, which breaks ties

    @property
    def sign(self) -> int:
        return -1 if len(self.classes) == 2 else 1

    @cached_property
    def position(self) -> dict[object, int]:
        """Of each label in `classes`."""
        return {label: k for k, label in enumerate(self.classes.tolist())}

    def scores(self, values: Floats) -> Floats:
        """With more than two classes, a column for each class."""
        if len(self.classes) == 2:
            return super().scores(values)
        return pairs.one_against_rest(values, len(self.classes)).T

    def choose(self, values: Floats, break_ties: bool) -> Labels:
        count = len(self.classes)
        if break_ties and count > 2:
            return self.winners(pairs.one_against_rest(values, count))
        return self.winners(pairs.votes(self._for_first_classes(values), count))

    def winners(self, tally: Floats) -> Indices:
        """From a row of votes for each class."""
        if self.precedence is None:
            return np.asarray(tally.argmax(axis=0))
        return np.asarray(self.precedence[tally[self.precedence].argmax(axis=0)])

    def name(self, chosen: Labels) -> Labels:
        return self.classes[cast(Indices, chosen)]

    def doubt(self, intercept: Floats, break_ties: bool) -> Doubt | None:
        count = len(self.classes)
        if break_ties and count > 2:
            return None

        def undecided(sums: Floats, sum_error: Floats, row_error: Floats) -> Indices:
            own = np.array(intercept, np.float64)
            return pairs.undecided(sums, own, sum_error, row_error, count)

        return undecided

    def probabilities(self, values: Floats) -> Floats:
        logits = self.calibration.logits(self._for_first_classes(values))
        return coupled(logits, len(self.classes))

    def _for_first_classes(self, values: Floats) -> Floats:
        return values if self.sign > 0 else -values


@dataclass(frozen=True, eq=False)
class AgainstRest(Classes):
    """A function for each class or label, positive for it. Two classes may share the second's."""

    # If y was a label matrix, in which any number of labels may apply, "dense" or "sparse".
    matrix: str | None = None

    def choose(self, values: Floats, break_ties: bool) -> Labels:
        if self.matrix:
            return values.T > 0
        return np.asarray(values[0] > 0 if len(values) == 1 else values.argmax(axis=0))

    def name(self, chosen: Labels) -> Labels | Sparse:
        if self.matrix == "sparse":
            return cast(Sparse, sp.csr_array(chosen, dtype=np.int64))
        if self.matrix:
            return chosen.astype(np.int64)
        return self.classes.take(cast(Indices, chosen))

    def doubt(self, intercept: Floats, break_ties: bool) -> Doubt:
        return partial(_near_zero if self.matrix or len(intercept) == 1 else _near_top, intercept)

    def probabilities(self, values: Floats) -> Floats:
        """The softmax, or else each function's sigmoid. Those of classes are scaled to sum to 1."""
        logits = self.calibration.logits(values).T
        if self.calibration.softmax:
            return softmax(logits)
        chances = np.clip(expit(logits), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        if self.matrix:
            return chances
        if len(values) == 1:
            return np.hstack([1 - chances, chances])
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))


def _near_zero(intercept: Floats, sums: Floats, sum_error: Floats, row_error: Floats) -> Indices:
    """The rows in which the sign of some value is in doubt."""
    clear = np.abs(sums + intercept[:, None]) > sum_error[:, None] * row_error
    return np.flatnonzero(~clear.all(axis=0))


def _near_top(intercept: Floats, sums: Floats, sum_error: Floats, row_error: Floats) -> Indices:
    """The rows in which more than one value could be the greatest."""
    values = sums + intercept[:, None]
    error = sum_error[:, None] * row_error
    could_lead = values + error >= (values - error).max(axis=0)
    return np.flatnonzero(could_lead.sum(axis=0) != 1)
