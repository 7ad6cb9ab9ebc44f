"""What the Trainer asks of the three ways in which a model can be solved for.

A `Space` holds prepared rows, and says where the model lies: in the span of all rows under a
kernel, in that of a few vectors, or in the space of the features. Its `Solver` solves and audits
one subproblem at a time. It schedules nothing, and starts no thread for a subproblem.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from softhull._arrays import Floats, Indices, Mask
from softhull.engine.certificate import Certificate, Reason
from softhull.engine.devices.base import CPU, Device
from softhull.engine.models.expansions import Expansion
from softhull.engine.models.model import Model
from softhull.engine.settings import Settings
from softhull.engine.training.calibration import Refit
from softhull.engine.training.data import TrainingData
from softhull.engine.training.decomposition import Decomposition, Subproblem
from softhull.engine.training.formulations.base import Formulation
from softhull.engine.training.functions import DecisionFunction, DecisionFunctions, Fit

Reusable = TypeVar("Reusable")  # what a solver can reuse of one solution for the next


class Outcome(NamedTuple, Generic[Reusable]):
    function: DecisionFunction
    state: Reusable


class Candidate(NamedTuple):
    """One formulation in a fit of several."""

    formulation: Formulation
    start: Model | None  # an earlier model to start from; a wrong match costs only time
    found: DecisionFunctions


class Batch(NamedTuple):
    """Work that solves several subproblems at once, for all candidates."""

    size: int
    run: Callable[[Settings], None]


class Solver(ABC, Generic[Reusable]):
    data: TrainingData
    solved_reason = Reason.OPTIMAL  # what the certificate of a solved problem says
    preparation = 0.0  # the share of a fit's progress that went into making the solver
    spreads_one_problem = True  # whether a single problem keeps all threads busy
    calibration_tol = 0.02  # of fits without a fold; held-out values vary by far more

    @property
    def subproblems(self) -> Decomposition:
        return self.data.subproblems

    @property
    def count(self) -> int:
        """The number of problems."""
        return len(self.subproblems)

    def batches(self, candidates: Sequence[Candidate], settings: Settings) -> list[Batch]:
        """They record the functions that they find. What they leave is solved one by one."""
        return []

    def expect(self, numbers: Indices, settings: Settings) -> None:
        """Prepare whatever these problems can share. They are about to be solved one by one."""

    @abstractmethod
    def gains_from_threads(self, numbers: Indices) -> bool:
        """Whether these problems can run side by side, and are more than Python's own time."""

    @abstractmethod
    def solve(
        self, number: int, candidate: Candidate, settings: Settings, previous: Reusable | None
    ) -> Outcome[Reusable]:
        """`previous` is that of the candidate before, on the same subproblem."""

    def subproblem_of(self, state: Reusable) -> Subproblem:
        """The one that a solution answers, with its rows as `refit` has them."""
        raise NotImplementedError

    def refit(self, state: Reusable, settings: Settings, held: Mask, warm: bool) -> Refit:
        """Solve again with no weight on some rows. Only a space that `refits_in_place` can."""
        raise NotImplementedError

    @abstractmethod
    def on_sample(self, sample: TrainingData) -> "Solver[Reusable]":
        """A solver for fewer rows, whose functions can stand in for this one's."""

    @abstractmethod
    def expansion(
        self, formulation: Formulation, functions: DecisionFunctions, sign: int
    ) -> tuple[Expansion, Floats]:
        """The expansion and the intercepts of these functions, all times the sign."""

    def remarks(self, functions: DecisionFunctions) -> list[str]:
        """Warnings that are particular to this solver."""
        return []

    def reconsidered(self, fit: Fit, candidate: Candidate, settings: Settings) -> Fit:
        """This fit, or a better one in another space that it has shown to be needed."""
        return fit

    @abstractmethod
    def audit(
        self, number: int, formulation: Formulation, model: Model, settings: Settings
    ) -> Certificate:
        """Judge one of the model's functions afresh, as it was before any rule moved its offset."""


class Space(ABC):
    device: Device = CPU
    refits_in_place = True  # whether a solution without some rows keeps its meaning here

    @abstractmethod
    def solver(
        self, formulation: Formulation, data: TrainingData, settings: Settings
    ) -> Solver[Any]:
        """For data on some or all of the prepared rows, and for formulations of this one's kind."""
