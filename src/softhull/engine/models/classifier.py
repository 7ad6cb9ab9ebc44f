"""A fitted classifier: votes, scores for each class, and probabilities."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Floats, Indices, Labels, Rows, Sparse, count_rows, dense
from softhull.engine.devices.base import CPU, Device
from softhull.engine.models import against_rest, pairs
from softhull.engine.models.model import Model, in_batches
from softhull.engine.models.probabilities import coupled
from softhull.engine.training.calibration import Calibration


@dataclass(frozen=True, eq=False, kw_only=True)
class Classifier(Model):
    """A pair's decision value is positive for its first class, as in LIBSVM. With only two classes
    it is positive for the second, as in scikit-learn; `sign` converts between the two."""

    classes: Labels
    class_weight: Floats
    shifts: Floats  # what the rule for the offset added to each intercept
    nu: float | Floats  # with which NuSVC, and SVC, give each pair's function
    C: float | Floats
    prob_a: Floats = field(default_factory=lambda: np.empty(0))  # see `probabilities`
    prob_b: Floats = field(default_factory=lambda: np.empty(0))
    precedence: Indices | None = None  # the order of a LIBSVM file's classes, which breaks ties

    @classmethod
    def imported(cls, **fields: Any) -> Self:
        sums = len(fields["intercept"])
        unknown = math.nan if sums == 1 else np.full(sums, math.nan)
        fields.setdefault("class_weight", np.ones(len(fields["classes"])))
        return super().imported(nu=unknown, C=unknown, shifts=np.zeros(sums), **fields)

    @property
    def sign(self) -> int:
        return -1 if len(self.classes) == 2 else 1

    @cached_property
    def position(self) -> dict[object, int]:
        """Of each label in `classes`."""
        return {label: k for k, label in enumerate(self.classes.tolist())}

    def _for_first_classes(self, decisions: Floats) -> Floats:
        return -decisions if self.sign < 0 else decisions

    def predict(self, X: Rows, device: Device = CPU, break_ties: bool = False) -> Labels:
        if (count := len(self.classes)) == 1:  # as a LIBSVM file may have
            return self.classes.repeat(count_rows(X))
        tally = pairs.one_against_rest if break_ties and count > 2 else pairs.votes
        order = slice(None) if self.precedence is None else self.precedence

        def winners(decisions: Floats) -> Indices:
            return np.asarray(
                tally(self._for_first_classes(decisions), count)[order].argmax(axis=0)
            )

        def batch_winners(rows: Rows) -> Indices:
            intercept = np.array(self.intercept, np.float64)
            if (wins := self._expansion_on(device).votes(rows, intercept, count)) is None:
                return self.apply(rows, winners, device, for_votes=True)
            return np.asarray(wins[order].argmax(axis=0))

        if count > 2 and not break_ties:
            found = in_batches(batch_winners, X, self._expansion_on(device).voting_batch(count))
        else:
            found = self.apply(X, winners, device, tally is pairs.votes)
        return self.classes[order][found]

    def class_scores(self, X: Rows, device: Device = CPU) -> Floats:
        """For more than two classes, a column for each."""
        return self.apply(X, lambda d: pairs.one_against_rest(d, len(self.classes)).T, device)

    def probabilities(self, X: Rows, device: Device = CPU) -> Floats:
        if len(self.classes) == 1:
            return np.ones((count_rows(X), 1))

        def finish(decisions: Floats) -> Floats:
            logits = (
                -self.prob_a[:, None] * self._for_first_classes(decisions) - self.prob_b[:, None]
            )
            return coupled(logits, len(self.classes))

        return self.apply(X, finish, device)


@dataclass(frozen=True, eq=False, kw_only=True)
class SharedPairs(Classifier):
    """Every pair uses all vectors, which belong to no class, and has its own row of `dual_coef`."""

    outputs: str = "pairs"

    def coef_matrix(self) -> Sparse:
        return cast(Sparse, sp.csr_array(dense(self.dual_coef).T))


@dataclass(frozen=True, eq=False, kw_only=True)
class AgainstRest(Classifier):
    """A function for each class or label, positive for it, with a row of `dual_coef` of its own."""

    outputs: str  # "classes", or for a label matrix "dense" or "sparse"
    softmax: bool = False  # whether `prob_a` and `prob_b` are those of one

    @property
    def matrix(self) -> str | None:
        return None if self.outputs == "classes" else self.outputs

    @property
    def sign(self) -> int:
        return 1

    def coef_matrix(self) -> Sparse:
        return cast(Sparse, sp.csr_array(dense(self.dual_coef).T))

    def standard_form(self) -> Model:
        raise ValueError(
            "This format holds pairs of classes, but the model sets each class or label against "
            "the rest. Use ONNX or softhull.save."
        )

    def predict(self, X: Rows, device: Device = CPU, break_ties: bool = False) -> Any:
        if self.matrix:
            chosen = self.apply(X, lambda values: values.T > 0, device, for_votes=True)
            return against_rest.label_matrix(chosen, self.matrix)
        return self.classes[self.apply(X, lambda values: values.argmax(axis=0), device, True)]

    def class_scores(self, X: Rows, device: Device = CPU) -> Floats:
        return self.decision_function(X, device)

    def probabilities(self, X: Rows, device: Device = CPU) -> Floats:
        calibration = Calibration(self.prob_a, self.prob_b, self.softmax)
        return self.apply(
            X, lambda values: against_rest.probabilities(values.T, calibration, self.matrix), device
        )

    def _in_doubt(self, sums: Floats, sum_error: Floats, row_error: Floats) -> Indices:
        values = sums + self.intercept[:, None]
        error = sum_error[:, None] * row_error
        if self.matrix:
            return np.flatnonzero((np.abs(values) <= error).any(axis=0))
        return np.flatnonzero((values + error >= (values - error).max(axis=0)).sum(axis=0) > 1)
