"""What the classifiers share: labels, pairs of classes, votes and probabilities."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from softhull._arrays import Floats, Labels, Mask, Rows, Sparse
from softhull._sklearn import Hidden, StrOptions, sparse_kind
from softhull.engine.models.model import Model
from softhull.engine.training.data import AgainstRestData, LabelledData, MultilabelData
from softhull.engine.training.formulations import offsets
from softhull.estimators.base import BaseSVM
from softhull.estimators.batching import prediction
from softhull.estimators.inputs import Constraints
from softhull.estimators.labels import (
    ONE_CLASS_LEFT,
    calibrates,
    calibration_folds,
    check_calibrated,
    encoded,
    has_probabilities,
    label_matrix,
    multilabel_data,
    side_factors,
)
from softhull.estimators.views import View


class BaseClassifier(ClassifierMixin, BaseSVM):
    classes_ = View()
    class_weight_ = View()
    probA_ = View()
    probB_ = View()
    nu_ = View()
    C_ = View()

    multi_class: str

    _kind = "classes"
    _one_class_left = ONE_CLASS_LEFT
    _parameter_constraints: ClassVar[Constraints] = {
        **BaseSVM._parameter_constraints,
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "offset": [StrOptions(set(offsets.NAMES))],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _data(self, X: Rows, y: Any, weight: Floats) -> LabelledData:
        matrix = label_matrix(y, len(weight))
        data = (
            self._of_classes(X, y, weight) if matrix is None else self._of_labels(X, matrix, weight)
        )
        if not calibrates(self):
            return data
        return replace(data, fold=calibration_folds(self, X, data.rows, data.y))

    def _of_labels(self, X: Rows, matrix: Mask | Sparse, weight: Floats) -> MultilabelData:
        data = multilabel_data(self, X, matrix, weight)
        if not data.factors.all():
            raise ValueError("With a label matrix, class_weight must be positive for 0 and for 1.")
        return data if weight.all() else data.subset(np.flatnonzero(weight))

    def _of_classes(self, X: Rows, y: Any, weight: Floats) -> LabelledData:
        classes, labels, factors = encoded(self, y, weight)
        rows = np.flatnonzero(weight * factors[labels])
        labels = labels[rows]
        weight = weight[rows]
        present = np.bincount(labels, minlength=len(classes)) > 0
        if np.count_nonzero(present) < 2:
            raise ValueError(self._one_class_left)
        labels = (np.cumsum(present) - 1)[labels]
        classes = classes[present]
        factors = factors[present]
        if self.multi_class == "ovo" or len(classes) == 2:
            return LabelledData(X, rows, labels, weight, classes, factors)
        sides = np.ones((len(classes), 2))
        if self.class_weight == "balanced":  # in each class's own problem
            factors = np.ones(len(classes))
            sides = side_factors(self, np.bincount(labels, weight).astype(np.float64), weight)
        return AgainstRestData(X, rows, labels, weight, classes, factors, factors=sides)

    @prediction
    def decision_function(self, X: Any) -> Floats:
        """Decision values, in float64.

        With two classes, one for each row, positive for `classes_[1]`. With more, a column for
        each class or label, or for each pair under decision_function_shape="ovo" if it has pairs.
        """
        by_pair = self.decision_function_shape == "ovo"
        return self._apply(Model.values if by_pair else Model.scores, X)

    @prediction
    def predict(self, X: Any) -> Labels | Sparse:
        """The class that wins the most pairs or leads against the rest, or a label matrix."""
        if self._model and self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        found = self._apply(Model.predict, X, self.break_ties)
        return sparse_kind()(found) if sp.issparse(found) else found

    @available_if(has_probabilities)
    @prediction
    def predict_proba(self, X: Any) -> Floats:
        """A column of probabilities for each of `classes_`.

        Near a boundary the most probable class can differ from that of `predict`, since the
        calibration also fits the point at which the odds are even.
        """
        check_calibrated(self._model)
        return self._apply(Model.probabilities, X)

    @available_if(has_probabilities)
    @prediction
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))
