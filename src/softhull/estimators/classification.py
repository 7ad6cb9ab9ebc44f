"""What the classifiers share: labels, pairs of classes, votes and probabilities."""

import re
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Hidden, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from softhull._arrays import Floats, Rows
from softhull.devices.lazy import blockwise
from softhull.estimators import inputs
from softhull.estimators.base import BaseSVM
from softhull.estimators.views import View
from softhull.models import calibration, offsets
from softhull.models.classifier import Classifier
from softhull.models.data import LabelledData

_WHOLE = re.compile(r"\s*[+-]?\d+\s*")


def _factors(class_weight: dict[Any, float], labels: list[Any]) -> Floats:
    """A label's key is the label itself or, for text such as "404", also that number."""

    def key(label: Any) -> Any:
        number = isinstance(label, str) and label not in class_weight and _WHOLE.fullmatch(label)
        return int(label) if number else label

    keys = [key(label) for label in labels]
    missing = [label for label, k in zip(labels, keys, strict=True) if k not in class_weight]
    if missing and class_weight.keys() - set(keys):  # A key without a class is then a slip.
        raise ValueError(f"The classes, {missing}, are not in class_weight")
    return np.array([class_weight.get(k, 1.0) for k in keys], np.float64)


class BaseClassifier(ClassifierMixin, BaseSVM):
    classes_, class_weight_, probA_, probB_, nu_, C_ = (View() for _ in range(6))

    _model_type = Classifier
    _one_class_left = "Invalid input - all samples with positive weights belong to the same class."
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
        y = inputs.targets(self, y, len(weight), None)
        if y.dtype.kind not in "biu":
            check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if y.dtype.kind in "iu" and 2 * len(classes) > len(y):
            check_classification_targets(y)  # which warns that these look like a regression's
        if len(classes) < 2:
            raise ValueError("The number of classes has to be greater than one; got 1 class.")
        totals, factors = np.bincount(labels, weight), np.ones(len(classes))
        if self.class_weight == "balanced":
            np.divide(
                totals.sum() / np.count_nonzero(totals), totals, out=factors, where=totals > 0
            )
        elif self.class_weight:
            factors = _factors(self.class_weight, classes.tolist())
            if not (np.isfinite(factors) & (factors >= 0)).all():
                raise ValueError(
                    f"class_weight must be finite and not negative: {self.class_weight}"
                )
        rows = np.flatnonzero(weight * factors[labels])
        labels, weight = labels[rows], weight[rows]
        present = np.bincount(labels, minlength=len(classes)) > 0
        if np.count_nonzero(present) < 2:
            raise ValueError(self._one_class_left)
        labels = (np.cumsum(present) - 1)[labels]
        data = LabelledData(X, rows, labels, weight, classes[present], factors[present])
        if not self._calibrates():
            return data
        random = check_random_state(self.random_state)
        return replace(data, fold=calibration.stratified_folds(data.members, random))

    def _calibrates(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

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

    def _has_probabilities(self) -> bool:
        if not self._calibrates():
            raise AttributeError("predict_proba is not available when probability=False.")
        return True

    @available_if(_has_probabilities)
    @blockwise
    def predict_proba(self, X: Any) -> Floats:
        """A column of probabilities for each of `classes_`.

        Near a boundary the most probable class can differ from that of `predict`, since the
        calibration also fits the point at which the odds are even.
        """
        if len(self._model.prob_a) < len(self._model.intercept):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False."
            )
        return self._apply(Classifier.probabilities, X)

    @available_if(_has_probabilities)
    @blockwise
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))
