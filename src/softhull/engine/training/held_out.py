"""A candidate's answers on rows that it was not fitted on."""

from typing import NamedTuple, cast

import numpy as np

from softhull._arrays import Floats, Indices, Labels, Numeric, Rows, Sparse, spans
from softhull.engine.devices.base import Device
from softhull.engine.kernels.base import BuiltInKernel
from softhull.engine.models.readouts import Classes, Readout
from softhull.engine.training.data import TrainingData
from softhull.engine.training.functions import Fit


class Split(NamedTuple):
    training: TrainingData
    held: Rows  # checked, and as the space's models take them


class HeldOut(NamedTuple):
    """One candidate on one split. Its answers are computed in batches when they are asked for."""

    candidate: int
    fit: Fit
    rows: Rows
    device: Device

    @property
    def readout(self) -> Readout:
        return self.fit.model.readout

    def values(self) -> Floats:
        return self.fit.model.values(self.rows, self.device)

    def scores(self) -> Floats:
        return self.fit.model.scores(self.rows, self.device)

    def predictions(self, break_ties: bool = False) -> Labels | Sparse:
        return self.fit.model.predict(self.rows, self.device, break_ties)

    def probabilities(self) -> Floats:
        return self.fit.model.probabilities(self.rows, self.device)

    def function_values(self, number: int, some: Indices) -> Floats:
        """One function's values on some of the rows, positive for its first class."""
        model = self.fit.model
        kernel = cast(BuiltInKernel, model.kernel)
        coef = model.expansion.coef_matrix()[:, [number]]
        evaluator = self.device.evaluator(kernel, model.expansion.vectors, coef)
        rows = cast(Numeric, self.rows)
        parts = [evaluator.sums(rows[some[part]])[0] for part in spans(len(some), evaluator.batch)]
        return np.asarray(model.readout.sign * (np.concatenate(parts) + model.intercept[number]))


class KnownValues(NamedTuple):
    """Answers as `HeldOut` gives them, from values that were computed with no model."""

    readout: Readout
    table: Floats  # a row for each function, and a column for each held-out row

    def of(self, rows: slice) -> "KnownValues":
        return KnownValues(self.readout, np.ascontiguousarray(self.table[:, rows]))

    def in_doubt(self, error: float) -> Indices:
        """The rows whose prediction could change, if each value errs by up to so much."""
        functions, rows = self.table.shape
        rule = self.readout.doubt(np.zeros(functions), break_ties=False)
        return (
            rule(self.table, np.full(functions, error), np.ones(rows)) if rule else np.arange(rows)
        )

    def values(self) -> Floats:
        return Readout().scores(self.table)

    def scores(self) -> Floats:
        return self.readout.scores(self.table)

    def predictions(self, break_ties: bool = False) -> Labels | Sparse:
        return self.readout.name(self.readout.choose(self.table, break_ties))

    def probabilities(self) -> Floats:
        return cast(Classes, self.readout).probabilities(self.table)
