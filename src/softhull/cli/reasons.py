"""The columns that `softhull predict --explain` adds."""

import numpy as np

from softhull._arrays import Floats, Matrix, spans
from softhull.cli.writing import Columns
from softhull.engine.models import pairs
from softhull.engine.models.readouts import Classes, Pairs
from softhull.explanation import background
from softhull.explanation.explaining import explainer_of_table
from softhull.tables.model import TableModel

_REASONS = 3
_VALUES = 2**22  # at a time


class Reasons:
    def __init__(self, model: TableModel) -> None:
        self._table = model
        self._explainer = explainer_of_table(model)
        self._background = model._learned.background

    def columns(self, X: Matrix) -> Columns:
        """Each row's strongest reasons: a column's name, and its effect on the prediction."""
        count = X.shape[0]
        if self._background is None and count == 1:
            raise ValueError(
                "This model holds no typical rows to compare with, so --explain takes a sample of "
                "the new ones, and one is too few. Pass more rows, or train it again."
            )
        if self._background is None and count:
            self._background = X[background.sample(count)]
        explainer = self._explainer
        most = min(_REASONS, explainer.columns)
        strongest = np.empty((count, most), np.int64)
        effects = np.empty((count, most))
        for part in spans(count, _VALUES / (explainer.columns * len(explainer.model.intercept))):
            values = self._for_predictions(X[part])
            strongest[part] = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :most]
            effects[part] = np.take_along_axis(values, strongest[part], axis=1)
        names = np.where(effects != 0, self._table.feature_names_in_[strongest], "")
        found: Columns = {}
        for k in range(most):
            found[f"reason_{k + 1}"] = names[:, k].tolist()
            found[f"effect_{k + 1}"] = (effects[:, k] + 0.0).tolist()
        return found

    def _for_predictions(self, X: Matrix) -> Floats:
        """Positive for the predicted class or verdict, and for a higher number."""
        assert self._background is not None
        svm, model, *_ = self._explainer
        values = self._explainer.values(X, self._background)
        if self._table.task_ == "regression":
            return values[:, :, 0]
        predicted = svm.predict(X)
        readout = model.readout
        if not isinstance(readout, Classes):
            return np.asarray(values[:, :, 0] * predicted[:, None])
        winner = (predicted[:, None] == readout.classes).argmax(axis=1)
        each = np.arange(len(winner))
        if len(readout.classes) == 2:
            return np.asarray(values[:, :, 0] * (2 * winner[:, None] - 1))
        if not isinstance(readout, Pairs):
            return np.asarray(values[each, :, winner])
        scores = svm.decision_function(X)  # The winner is explained against the runner-up.
        scores[each, winner] = -np.inf
        rival = scores.argmax(axis=1)
        pair = pairs.index(
            np.minimum(winner, rival), np.maximum(winner, rival), len(readout.classes)
        )
        return np.asarray(values[each, :, pair] * np.sign(rival - winner)[:, None])
