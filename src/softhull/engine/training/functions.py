"""The decision functions of a fit, as arrays, since there may be half a million."""

from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from softhull._arrays import Floats, Indices
from softhull.engine import certificate
from softhull.engine.certificate import Certificate
from softhull.engine.training.calibration import Calibrator

_OF_FUNCTION = "intercept", "factor", "steps", "work", "shift"
FIGURES = np.dtype([(name, "f8") for name in (*_OF_FUNCTION, "cost", "mass", "seconds")])


class Parameters(Protocol):
    @property
    def cost(self) -> float: ...


class DecisionFunction(NamedTuple):
    """sum_j coef[j] K(rows[j], x) + intercept, in the training kernel's frame."""

    formulation: Parameters  # that was solved in the end
    rows: Indices
    coef: Floats
    intercept: float
    factor: float  # from variables to coefficients
    squared_norm: float  # of the sum, in feature space
    normal: Floats | None  # the sum as a vector, if that is more accurate than `coef`
    certificate: Certificate
    steps: int
    work: float
    negative_curvature: bool
    shift: float = 0.0  # the part of the intercept that is not the optimum's
    last_iterate: tuple[Indices, Floats] | None = None  # of a fit cut short: rows and coefficients


class Terms(NamedTuple):
    """The coefficients that are not zero. Those of one function lie together."""

    function: Indices
    rows: Indices
    coef: Floats


class DecisionFunctions:
    """Threads may fill in different functions at once."""

    def __init__(self, count: int, calibrator: Calibrator | None = None) -> None:
        self.calibrator = calibrator
        # `mass` is the sum of the coefficients' sizes, and `cost` the formulation's.
        self.figures: Any = np.zeros(count, FIGURES)
        self.certificates: Any = np.zeros(count, certificate.TABLE)
        self.done = np.zeros(count, bool)
        self.alone: dict[int, DecisionFunction] = {}  # those that no batch gave
        self._terms: list[Terms] = []

    def __len__(self) -> int:
        return len(self.done)

    def put(self, number: int, function: DecisionFunction, seconds: float = 0.0) -> None:
        own = (getattr(function, name) for name in _OF_FUNCTION)
        mass = np.add.reduce(np.abs(function.coef))
        self.figures[number] = *own, function.formulation.cost, mass, seconds
        self.certificates[number] = certificate.record(function.certificate)
        self.done[number] = True
        self.alone[number] = function
        self._terms.append(Terms(np.full(len(function.rows), number), function.rows, function.coef))

    def put_many(self, numbers: Indices, figures: Any, certificates: Any, terms: Terms) -> None:
        for table, records in ((self.figures, figures), (self.certificates, certificates)):
            table.put(numbers, records)
        self.done[numbers] = True
        self._terms.append(terms)

    @cached_property
    def terms(self) -> Terms:
        pieces = self._terms
        self._terms = []
        return (
            pieces[0]
            if len(pieces) == 1
            else Terms(*map(np.concatenate, zip(*pieces, strict=True)))
        )
