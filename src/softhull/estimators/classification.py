"""What the classifiers share: labels, pairs of classes, votes and probabilities."""

import itertools
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state, compute_class_weight
from sklearn.utils._param_validation import Hidden, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from softhull._arrays import Floats, Indices, Table
from softhull.estimators import inputs
from softhull.estimators.base import BaseSVM
from softhull.estimators.inputs import Sample
from softhull.estimators.lazy import blockwise
from softhull.models import calibration, offsets, pairs
from softhull.models.training import (
    Contest,
    Contests,
    Machine,
    Solved,
    Space,
)
from softhull.solver.problem import Settings


class BaseClassifier(ClassifierMixin, BaseSVM):
    """A pair's decision value is positive for its first class. With only two classes, the
    fitted attributes and `decision_function` have the opposite sign, as in scikit-learn."""

    nu_: Any
    C_: Any
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseSVM._parameter_constraints,
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "offset": [StrOptions(set(offsets.NAMES))],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }

    def _sample(self, y: Any, weight: Floats) -> Sample:
        y = inputs.targets(self, y, len(weight), None)
        if y.dtype.kind not in "biu":
            check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("The number of classes has to be greater than one; got 1 class.")
        totals, factors = np.bincount(labels, weight), np.ones(len(classes))
        if self.class_weight == "balanced":
            np.divide(
                totals.sum() / np.count_nonzero(totals), totals, out=factors, where=totals > 0
            )
        elif self.class_weight:
            factors = compute_class_weight(self.class_weight, classes=classes, y=y)
            if not (np.isfinite(factors) & (factors >= 0)).all():
                raise ValueError(
                    f"class_weight must be finite and not negative: {self.class_weight}"
                )
        rows = np.flatnonzero(weight * factors[labels])
        labels, weight = labels[rows], weight[rows]
        present = np.bincount(labels, minlength=len(classes)) > 0
        self.classes_, self.class_weight_ = classes[present], factors[present]
        self._check_classes((totals * factors)[present])
        sample = Sample(rows, (np.cumsum(present) - 1)[labels], weight, weight * factors[labels])
        if not self._calibrates():
            return sample
        members, random = self._contests(sample).members, check_random_state(self.random_state)
        return replace(sample, fold=calibration.stratified_folds(members, random))

    def _sibling(self, sample: Sample, changes: dict[str, Any]) -> Self:
        sibling = super()._sibling(sample, changes)
        sibling._check_classes(np.bincount(sample.y, sample.weight).astype(np.float64))
        return sibling

    def _check_classes(self, totals: Floats) -> None:
        """Refuse classes of these total weights, before any work on the kernel."""
        if len(totals) < 2:
            raise ValueError(
                "Invalid input - all samples with positive weights belong to the same class."
            )

    def _contests(self, sample: Sample) -> Contests:
        return Contests(sample.y, sample.weight)

    def _calibrates(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    def _machine(
        self, solved: Solved, contest: Contest, sample: Sample, settings: Settings
    ) -> Machine:
        machine = offsets.machine(self.offset, solved, contest)
        if sample.fold is None:
            return machine
        fold = sample.fold[contest.rows]
        decisions = calibration.held_out_decisions(solved, contest, settings, fold)
        return machine._replace(held_out=decisions + machine.shift)

    def _layout(self, sample: Sample, machines: list[Machine]) -> tuple[Indices, Indices, Floats]:
        return pairs.pack(machines, sample.y)

    def _publish(self, X: Table, sample: Sample, space: Space, machines: list[Machine]) -> None:
        self.probA_ = self.probB_ = np.empty(0)
        if sample.fold is not None:
            self.probA_, self.probB_ = calibration.platt(
                machines, self._contests(sample), sample.sample_weight
            )
        machines = [machines[0].negated()] if len(machines) == 1 else machines
        super()._publish(X, sample, space, machines)
        self._shifts = np.array([machine.shift for machine in machines])
        totals = itertools.combinations(np.bincount(sample.y, sample.weight).tolist(), 2)
        both = [machine.nu_and_C(sum(pair)) for machine, pair in zip(machines, totals, strict=True)]
        self.nu_, self.C_ = both[0] if len(both) == 1 else np.array(both).T
        self.n_iter_ = np.array([min(machine.steps, 2**31 - 1) for machine in machines], np.int32)

    def _for_first_classes(self, decisions: Floats) -> Floats:
        return -decisions if len(decisions) == 1 else decisions

    @blockwise
    def decision_function(self, X: Table) -> Floats:
        """Decision values, in float64.

        With two classes, one for each row, positive for `classes_[1]`. With more, a column for
        each class, or for each pair under decision_function_shape="ovo".
        """

        def finish(decisions: Floats) -> Floats:
            if len(decisions) == 1:
                return decisions.ravel()
            if self.decision_function_shape == "ovo":
                return decisions.T
            return pairs.one_against_rest(decisions, len(self.classes_)).T

        return self._predict_with(X, finish)

    @blockwise
    def predict(self, X: Table) -> Any:
        """The class that wins the most contests, for each row."""
        self._check_is_fitted()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        classes = len(self.classes_)
        tally = pairs.one_against_rest if self.break_ties and classes > 2 else pairs.votes
        order = self.__dict__.get("_precedence", slice(None))  # in ties, as a LIBSVM file had it
        winners = self._predict_with(
            X,
            lambda d: tally(self._for_first_classes(d), classes)[order].argmax(axis=0),
            tally is pairs.votes,
        )
        return self.classes_[order][winners]

    def _has_probabilities(self) -> bool:
        if not self._calibrates():
            raise AttributeError("predict_proba is not available when probability=False.")
        return True

    @available_if(_has_probabilities)
    @blockwise
    def predict_proba(self, X: Table) -> Floats:
        """A column of probabilities for each of `classes_`.

        Near a boundary the most probable class can differ from that of `predict`, since the
        calibration also fits the point at which the odds are even.
        """
        self._check_is_fitted()
        if not len(self.probA_):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False."
            )

        def finish(decisions: Floats) -> Floats:
            logits = (
                -self.probA_[:, None] * self._for_first_classes(decisions) - self.probB_[:, None]
            )
            return calibration.probabilities(logits, len(self.classes_))

        return self._predict_with(X, finish)

    @available_if(_has_probabilities)
    @blockwise
    def predict_log_proba(self, X: Table) -> Floats:
        """The logarithm of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))
