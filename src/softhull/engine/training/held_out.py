"""A candidate's answers on rows that it was not fitted on."""

from typing import NamedTuple, cast

import numpy as np

from softhull._arrays import Floats, Indices, Labels, Numeric, Rows, Sparse, spans
from softhull.engine.devices.base import Device
from softhull.engine.kernels.base import BuiltInKernel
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
