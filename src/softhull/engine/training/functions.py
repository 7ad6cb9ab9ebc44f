"""The decision functions of a fit, as arrays, since there may be half a million."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np

from softhull._arrays import Floats, Indices, Records
from softhull.engine import certificate
from softhull.engine.certificate import Certificate
from softhull.engine.models.expansions import SparseRow
from softhull.engine.models.model import Model
from softhull.engine.training.calibration import Calibrator

# `cost` and `nu` are those of the formulation that was solved in the end, and `mass` is the sum of
# the sizes of the rows' dual coefficients. `DecisionFunction` explains the others.
_NAMES = "intercept", "factor", "shift", "tube", "steps", "work", "mass", "cost", "nu", "seconds"
FIGURES = np.dtype([(name, "f8") for name in _NAMES])


class Parameters(Protocol):
    """Of a formulation."""

    @property
    def cost(self) -> float: ...

    @property
    def stated_nu(self) -> float: ...


@dataclass(frozen=True, kw_only=True)
class DecisionFunction:
    """What is kept of one subproblem's solution. A classifier's is positive for its first class."""

    formulation: Parameters  # that was solved in the end
    certificate: Certificate
    intercept: float
    # The rows with a dual coefficient, among those that take part, and their coefficients.
    rows: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    coef: Floats = field(default_factory=lambda: np.empty(0))
    mass: float = 0.0
    # Its weights in the solver's own coordinates, where `coef` gives them badly or not at all.
    normal: Floats | None = None
    squared_norm: float = 0.0  # of its normal in feature space
    factor: float = 1.0  # from the problem's variables to `coef`
    shift: float = 0.0  # the part of the intercept that is not the optimum's
    tube: float = 0.0  # the half-width that a nu-SVR found
    steps: int = 0
    work: float = 0.0  # nominal nanoseconds
    negative_curvature: bool = False
    remark: str = ""  # a warning that the solver has for the user
    last_iterate: SparseRow | None = None  # of a fit that was cut short, by rows of X


class Terms(NamedTuple):
    """The coefficients that are not zero. Those of one function lie together."""

    function: Indices
    rows: Indices
    coef: Floats


class DecisionFunctions:
    """Those of one formulation. Threads may fill in different functions at once."""

    def __init__(self, count: int, calibrator: Calibrator | None = None) -> None:
        self.calibrator = calibrator
        self.figures: Records = np.zeros(count, FIGURES)
        self.certificates: Records = np.zeros(count, certificate.TABLE)
        self.done = np.zeros(count, bool)
        self.alone: dict[int, DecisionFunction] = {}  # those that no batch gave
        self._batches: list[Terms] = []

    def __len__(self) -> int:
        return len(self.done)

    def put(self, number: int, function: DecisionFunction, seconds: float = 0.0) -> None:
        self.figures[number] = (
            function.intercept,
            function.factor,
            function.shift,
            function.tube,
            function.steps,
            function.work,
            function.mass,
            function.formulation.cost,
            function.formulation.stated_nu,
            seconds,
        )
        self.certificates[number] = certificate.record(function.certificate)
        self.alone[number] = function
        self.done[number] = True

    def put_many(
        self, numbers: Indices, figures: Records, certificates: Records, terms: Terms
    ) -> None:
        self.figures.put(numbers, figures)
        self.certificates.put(numbers, certificates)
        self._batches.append(terms)
        self.done[numbers] = True

    def summary(self, number: int, formulation: Parameters) -> DecisionFunction:
        """A function's figures, with no coefficients. A batch solves the stated `formulation`."""
        figures = self.figures[number]
        return DecisionFunction(
            formulation=self.alone[number].formulation if number in self.alone else formulation,
            certificate=certificate.worst(self.certificates[[number]]),
            intercept=figures["intercept"],
            mass=figures["mass"],
            factor=figures["factor"],
            shift=figures["shift"],
            tube=figures["tube"],
            steps=int(figures["steps"]),
            work=figures["work"],
        )

    def fill_from(self, other: "DecisionFunctions", rows: Indices) -> None:
        """Take the functions that are missing from a fit of these rows, which has just those."""
        missing = ~self.done
        self.figures[missing] = other.figures[missing]
        self.certificates[missing] = other.certificates[missing]
        self._batches += [terms._replace(rows=rows[terms.rows]) for terms in other._batches]
        for number, function in other.alone.items():
            self.alone[number] = replace(function, rows=rows[function.rows])
        self.done[:] = True

    def terms(self) -> Terms:
        pieces = [
            Terms(np.full(len(function.rows), number), function.rows, function.coef)
            for number, function in self.alone.items()
        ]
        pieces += self._batches
        if len(pieces) == 1:
            return pieces[0]
        return Terms(*map(np.concatenate, zip(*pieces, strict=True)))


class Fit(NamedTuple):
    model: Model
    warnings: list[str]
    work: float  # nominal nanoseconds of the hardest problem
    seconds: float  # on its own problems, summed over the threads
