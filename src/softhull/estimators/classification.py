"""What the classifiers share: labels, pairs of classes, votes and probabilities."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Hidden, StrOptions
from sklearn.utils.metaestimators import available_if

from softhull._arrays import Floats, Rows
from softhull.devices.lazy import blockwise
from softhull.estimators.base import BaseSVM
from softhull.estimators.labels import (
    ONE_CLASS_LEFT,
    calibrates,
    check_calibrated,
    encoded,
    has_probabilities,
)
from softhull.estimators.views import View
from softhull.models import calibration, offsets
from softhull.models.classifier import Classifier
from softhull.models.data import LabelledData


class BaseClassifier(ClassifierMixin, BaseSVM):
    classes_, class_weight_, probA_, probB_, nu_, C_ = (View() for _ in range(6))

    _model_type = Classifier
    _one_class_left = ONE_CLASS_LEFT
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseSVM._parameter_constraints,
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "offset": [StrOptions(set(offsets.NAMES))],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }

    def _data(self, X: Rows, y: Any, weight: Floats) -> LabelledData:
        classes, labels, factors = encoded(self, y, weight)
        rows = np.flatnonzero(weight * factors[labels])
        labels, weight = labels[rows], weight[rows]
        present = np.bincount(labels, minlength=len(classes)) > 0
        if np.count_nonzero(present) < 2:
            raise ValueError(self._one_class_left)
        labels = (np.cumsum(present) - 1)[labels]
        data = LabelledData(X, rows, labels, weight, classes[present], factors[present])
        if not calibrates(self):
            return data
        random = check_random_state(self.random_state)
        return replace(data, fold=calibration.stratified_folds(data.members, random))

    @blockwise
    def decision_function(self, X: Any) -> Floats:
        """Decision values, in float64.

        With two classes, one for each row, positive for `classes_[1]`. With more, a column for
        each class, or for each pair under decision_function_shape="ovo".
        """
        by_class = len(self._model.classes) > 2 and self.decision_function_shape != "ovo"
        return self._apply(Classifier.class_scores if by_class else Classifier.decision_function, X)

    @blockwise
    def predict(self, X: Any) -> Any:
        """The class that wins the most pairs, for each row."""
        if self._model and self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        return self._apply(Classifier.predict, X, self.break_ties)

    @available_if(has_probabilities)
    @blockwise
    def predict_proba(self, X: Any) -> Floats:
        """A column of probabilities for each of `classes_`.

        Near a boundary the most probable class can differ from that of `predict`, since the
        calibration also fits the point at which the odds are even.
        """
        check_calibrated(self._model)
        return self._apply(Classifier.probabilities, X)

    @available_if(has_probabilities)
    @blockwise
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))
