"""A fitted model. It predicts, and it is what gets saved and exported."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from softhull._arrays import Floats, Indices, Labels, Rows, Sparse, count_rows, spans, take_rows
from softhull.engine.certificate import IMPORTED, Certificate
from softhull.engine.devices.base import CPU, Device
from softhull.engine.kernels.base import Kernel
from softhull.engine.kernels.evaluators import Doubt
from softhull.engine.models.expansions import Expansion
from softhull.engine.models.readouts import Classes, Pairs, Readout

Value = TypeVar("Value", bound=np.generic)
# Of all that is held for each decision value of a batch. Probabilities of pairs take the most.
_BYTES_PER_VALUE = 80
_allowed_bytes = ContextVar("allowed_bytes", default=sys.maxsize)


@contextmanager
def within_memory(allowed: float) -> Iterator[None]:
    """Predictions then take rows in batches whose values need no more bytes, or else one by one."""
    token = _allowed_bytes.set(int(min(allowed, sys.maxsize)))
    try:
        yield
    finally:
        _allowed_bytes.reset(token)


class NotFinite(ValueError):
    """Some decision value is not finite."""


class Findings(NamedTuple):
    """What a fit found beyond its functions. No prediction reads it, and None does not apply."""

    n_iter: int | NDArray[np.int32] = 0
    fit_status: int = 0  # as in scikit-learn: 1 unless the KKT conditions hold
    class_weight: Floats | None = None
    shifts: Floats | None = None  # what the rule for the offset added to each intercept
    nu: float | Floats | None = None  # with which NuSVC gives each function
    C: float | Floats | None = None  # with which SVC does
    epsilon: float | Floats | None = None  # the half-width of a nu-SVR's tube
    offset: Floats | None = None  # the least score of a row inside a one-class model's region
    radius: float | None = None  # of SVDD's ball
    libsvm_probability: Floats | None = None  # of a LIBSVM file that holds no classifier


@dataclass(frozen=True, eq=False)
class Model:
    """Decision functions f(x) = expansion(x) + intercept, and the readout that interprets them."""

    expansion: Expansion
    intercept: Floats
    readout: Readout
    certificate: Certificate = IMPORTED
    findings: Findings = Findings()

    @property
    def kernel(self) -> Kernel:
        return self.expansion.kernel

    def as_warm_start(self, numbers: Indices) -> Self:
        """Only what a later fit needs, with each training row known by its number."""
        return replace(self, expansion=self.expansion.as_warm_start(numbers), certificate=IMPORTED)

    def deciding_by_probability(self) -> Self:
        """A calibrated classifier's, changed to predict the most probable class."""
        readout = self.readout
        assert isinstance(readout, Classes)
        calibration = readout.calibration._replace(decides=True)
        return replace(self, readout=replace(readout, calibration=calibration))

    def values(self, X: Rows, device: Device = CPU) -> Floats:
        """One value for each row, or with several functions a column for each."""
        return self.apply(X, Readout().scores, device)

    def scores(self, X: Rows, device: Device = CPU) -> Floats:
        """As `values`, except that pairs of many classes give a column for each class."""
        return self.apply(X, self.readout.scores, device)

    def predict(self, X: Rows, device: Device = CPU, break_ties: bool = False) -> Labels | Sparse:
        """Targets, classes, a label matrix, or +1 and -1."""
        readout = self.readout
        if isinstance(readout, Pairs) and len(readout.classes) == 1:  # as a LIBSVM file may have
            return readout.classes.repeat(count_rows(X))
        if isinstance(readout, Classes) and readout.calibration.decides:
            return np.asarray(readout.classes[self.probabilities(X, device).argmax(axis=1)])
        if isinstance(readout, Pairs) and len(readout.classes) > 2 and not break_ties:
            batch = self.expansion.evaluator(device).voting_batch(len(readout.classes))
            return readout.name(in_batches(partial(self._elected, readout, device), X, batch))
        return readout.name(self._chosen(X, device, break_ties))

    def probabilities(self, X: Rows, device: Device = CPU) -> Floats:
        assert isinstance(self.readout, Classes)
        if len(self.readout.classes) == 1:
            return np.ones((count_rows(X), 1))
        return self.apply(X, self.readout.probabilities, device)

    def apply(
        self,
        X: Rows,
        finish: Callable[[Floats], NDArray[Value]],
        device: Device = CPU,
        in_doubt: Doubt | None = None,
    ) -> NDArray[Value]:
        """Turn each batch's values, a row for each function, into a result for each row of X."""
        if not len(self.intercept):
            raise ValueError("The model has only one class, and so no decision function.")

        def finished(rows: Rows) -> NDArray[Value]:
            values = self.expansion.values(rows, self.intercept, device, in_doubt)
            if not np.isfinite(values).all():
                raise NotFinite(
                    "Decision values overflow float64: X has values too large for this model."
                )
            return finish(values)

        affordable = max(_allowed_bytes.get() // (_BYTES_PER_VALUE * len(self.intercept)), 1)
        return in_batches(finished, X, min(self.expansion.evaluator(device).batch, affordable))

    def _chosen(self, X: Rows, device: Device, break_ties: bool) -> Labels:
        choose = partial(self.readout.choose, break_ties=break_ties)
        return self.apply(X, choose, device, self.readout.doubt(self.intercept, break_ties))

    def _elected(self, readout: Pairs, device: Device, X: Rows) -> Labels:
        """The core can count votes without holding the values of all pairs."""
        intercept = np.array(self.intercept, np.float64)
        wins = self.expansion.evaluator(device).votes(X, intercept, len(readout.classes))
        return self._chosen(X, device, break_ties=False) if wins is None else readout.winners(wins)


def in_batches(function: Callable[[Rows], NDArray[Value]], X: Rows, size: int) -> NDArray[Value]:
    count = count_rows(X)
    if count <= size:
        return np.ascontiguousarray(function(X))
    for batch in spans(count, size):
        result = function(take_rows(X, batch))
        if batch.start == 0:
            out = np.empty((count, *result.shape[1:]), result.dtype)
        out[batch] = result
    return out
