"""An estimator together with the preprocessing of its table."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from softhull._arrays import Floats, Labels, Matrix
from softhull._pickling import PickledByPublicName
from softhull.encoding import matrices
from softhull.encoding.columns import Encoding
from softhull.encoding.features import Feature, Features
from softhull.encoding.steps import NumericStep, applied, width_after
from softhull.engine.certificate import Certificate
from softhull.engine.models.readouts import AgainstRest
from softhull.estimators import pipelines
from softhull.estimators.predictors import predictor_of
from softhull.estimators.reduced import inner_svm
from softhull.formats.predictor import Predictor
from softhull.formats.schema import State, require
from softhull.tables.cells import Cells, Reader
from softhull.tables.coding import Coded, coded
from softhull.tables.columns import from_frame
from softhull.tables.description import Description, Learned
from softhull.tables.sheet import LABEL, MOST_COLUMNS, Sheet, Spelling


class TableModel(PickledByPublicName):
    """What `softhull train` makes and `softhull.load` returns: a model of a table's own columns.

    Its methods take a pandas or polars frame, or a dict of columns. Columns are matched by name in
    any order and letter case, and others are ignored.

    Attributes
    ----------
    estimator_ : the fitted SVM, which takes the result of `transform`
    task_ : "classification", "regression" or "novelty"
    target_ : str or None
    feature_names_in_ : ndarray of str
        The columns that it needs.
    classes_, certificate_
        The estimator's.
    """

    _from_one = False  # whether the columns are called 1, 2 and so on for lack of names

    def __init__(
        self,
        estimator: BaseEstimator,
        description: Description | State,
        learned: Learned = Learned(),
        steps: Sequence[NumericStep] = (),
    ) -> None:
        """The `steps` are those of a saved Pipeline that the command was given."""
        if not isinstance(description, Description):  # as files and pickles have it
            stored = description
            description = Description.restored(stored)
            learned = Learned.restored(stored)
        _check(estimator, description)
        self.estimator_ = estimator
        self._description = description
        self._features = Features(description.features)
        self._numbers = {feature.name for feature in self._features if feature.kind == "number"}
        self._encoding = Encoding.of(self._features)
        self._learned = learned
        self._steps = [*learned.steps, *steps]
        width = self._encoding.width
        learned.check_widths(width, estimator.n_features_in_)
        for step in self._steps:
            width = width_after(step, width)
        require(width == estimator.n_features_in_, "the table's features")
        self.target_ = description.target
        self.task_ = task_of(estimator)
        self.feature_names_in_ = np.array([feature.name for feature in self._features], object)

    @classmethod
    def _around(cls, saved: BaseEstimator) -> Self:
        """For a model from `save`: its columns are numbers, with their names or from 1."""
        predictor = predictor_of(saved, "The command")
        parts = pipelines.split(saved)
        estimator = (
            inner_svm(parts.last)._showing(predictor.model) if parts.of_targets else parts.last
        )
        if predictor.width > MOST_COLUMNS or predictor.model.kernel.pairwise:
            raise ValueError(
                f"The command takes models of up to {MOST_COLUMNS:,} columns, with a built-in "
                "kernel. Use this one from Python, or export it for softhull-svm-predict."
            )
        if _has_outputs(estimator):
            raise ValueError("The command predicts one column, but this model has several outputs.")
        vars(inner_svm(estimator)).pop("feature_names_in_", None)  # since it is given arrays
        named = predictor.names is not None
        names = predictor.names or range(1, predictor.width + 1)
        features: Sequence[Feature] = [
            Feature(str(name), "number", fill=math.nan) for name in names
        ]
        steps = list(predictor.steps)
        if steps and isinstance(steps[0], Encoding):
            features = cast(Encoding, steps.pop(0)).named(names)
        description = Description.of_columns(features, target=None if named else LABEL)
        model = cls(estimator, description, steps=cast(list[NumericStep], steps))
        model._from_one = not named
        return model

    def _predictor(self) -> Predictor:
        inner = predictor_of(self.estimator_, "A table's model")
        return inner._replace(steps=[self._encoding, *self._steps], width=len(self._features))

    def _stored(self) -> State:
        return self._description.stored() | self._learned.stored()

    def __getstate__(self) -> tuple[BaseEstimator, State]:
        return self.estimator_, self._stored()

    def __setstate__(self, stored: tuple[BaseEstimator, State]) -> None:
        TableModel.__init__(self, *stored)

    def __repr__(self) -> str:
        return f"TableModel({self.estimator_!r}, on {len(self._features)} columns)"

    @property
    def classes_(self) -> Labels:
        return cast(Labels, self.estimator_.classes_)

    @property
    def certificate_(self) -> Certificate:
        return cast(Certificate, self.estimator_.certificate_)

    def transform(self, frame: Any) -> Matrix:
        """The filled, scaled and encoded rows."""
        reader = self._reader(Spelling())
        sheet = from_frame(frame, self.feature_names_in_.tolist(), self._numbers)
        return self._encoded(self._coded(sheet, reader.cells(sheet), reader))

    def _reader(self, spelling: Spelling) -> Reader:
        """For a file that is written as the training file was."""
        table = self._description
        columns = list(table.notes or self.feature_names_in_)
        if self.target_ and table.target_position is not None:
            columns.insert(table.target_position, self.target_)
        known = replace(
            spelling,
            missing=(*table.missing, *spelling.missing),
            header=spelling.header and table.header,
            columns=tuple(columns),
            target=self.target_,
            marks=table.marks,
            from_one=self._from_one,
            width=None if self._steps else self._encoding.least_stored,
        )
        return Reader(known)

    def _coded(self, sheet: Sheet, cells: dict[str, Cells], reader: Reader) -> Coded:
        found = coded(self._features, sheet, cells, reader)
        unfilled = self._features.numeric[np.isnan(self._encoding.numbers.fill)]
        gaps = matrices.sums(found.matrix, np.isnan(matrices.entries(found.matrix).values))
        for k in unfilled[gaps[unfilled] > 0]:
            row = int(np.isnan(matrices.column(found.matrix, k)).argmax())
            place = sheet.place(self._features[k].name, row)
            raise ValueError(f"{place}, but this model has no rule for filling gaps.")
        return found

    def _encoded(self, rows: Coded) -> Matrix:
        return applied(self._steps, self._encoding(rows.matrix, rows.counts))

    def predict(self, frame: Any) -> Labels:
        """A label or a number for each row. For novelty detection, 1 is normal and -1 is novel."""
        return np.asarray(self.estimator_.predict(self.transform(frame)))

    def decision_function(self, frame: Any) -> Floats:
        """As the estimator's."""
        return np.asarray(self.estimator_.decision_function(self.transform(frame)))

    def predict_proba(self, frame: Any) -> Floats:
        """A column for each of `classes_`, if it was trained with --probability."""
        return np.asarray(self.estimator_.predict_proba(self.transform(frame)))


def task_of(estimator: BaseEstimator) -> str:
    if is_classifier(estimator):
        return "classification"
    return "regression" if is_regressor(estimator) else "novelty"


def _has_outputs(estimator: BaseEstimator) -> bool:
    model = inner_svm(estimator)._model
    if isinstance(model.readout, AgainstRest):
        return bool(model.readout.matrix)
    return is_regressor(estimator) and len(model.intercept) > 1


def _check(estimator: BaseEstimator, table: Description) -> None:
    require(not inner_svm(estimator)._kernel_type().pairwise, "the table")
    require(not _has_outputs(estimator), "the table")
    kinds = float | None if is_regressor(estimator) else int | str | None
    require(isinstance(table.baseline, kinds), "the table's baseline")
