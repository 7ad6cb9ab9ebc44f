"""Models in the span of all rows under a kernel, which are solved for through the dual."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from softhull._arrays import Floats, Indices, Mask, Rows
from softhull.engine.certificate import Certificate, Reason
from softhull.engine.devices.base import CPU, Device, TrainingKernel
from softhull.engine.kernels.base import Kernel
from softhull.engine.kernels.builtin import DistanceKernel
from softhull.engine.kernels.matrix import KernelMatrix
from softhull.engine.kernels.stored import StoredMatrix, kept, with_entries
from softhull.engine.kernels.supplied import Precomputed
from softhull.engine.models.expansions import Expansion
from softhull.engine.models.model import Model
from softhull.engine.settings import Settings
from softhull.engine.training import calibration
from softhull.engine.training.calibration import Refit
from softhull.engine.training.data import TrainingData
from softhull.engine.training.decomposition import OneAgainstOne, Subproblem
from softhull.engine.training.formulations.base import FitContext, Formulation, Solved, WarmStart
from softhull.engine.training.formulations.novelty import SmallestBall
from softhull.engine.training.functions import DecisionFunction, DecisionFunctions
from softhull.engine.training.kernel import audit, support
from softhull.engine.training.kernel.batches import Batches
from softhull.engine.training.kernel.warm import warm_start
from softhull.engine.training.space import Batch, Candidate, Outcome, Solver, Space

_THREADED_FROM = 1e7  # multiply-adds for a problem's kernel values. Tinier ones are mostly Python.
_STEP_COST = 60  # what the pair steps add, in multiply-adds for each kernel value
_LEAST_REACH = 1e-13  # Kernel values then differ from 1 only in their last three digits.

Observer: TypeAlias = Callable[[Solved, DecisionFunction], None]


@dataclass
class KernelSpace(Space):
    """A kernel over some ascending rows of X. It is prepared once, when a fit first needs it."""

    kernel: Kernel
    X: Rows
    rows: Indices
    cache_bytes: float
    device: Device = CPU
    observe: Observer | None = None  # is shown each solution, which rules out the batches
    known: Floats | None = None  # the X of this space's `stored` one, if that is at hand
    _prepared: dict[bool, TrainingKernel] = field(default_factory=dict)

    def prepared(self, movable: bool) -> TrainingKernel:
        """For `movable`, see `BuiltInKernel.frame`."""
        if movable not in self._prepared:
            prepared = self.device.training_kernel(
                self.kernel, self.X, self.rows, movable, self.cache_bytes
            )
            if self.known is not None:
                prepared = prepared._replace(matrix=with_entries(prepared.matrix, self.known))
            self._prepared[movable] = prepared
        return self._prepared[movable]

    def stored(self, movable: bool) -> "KernelSpace":
        """The same space with all its kernel values in memory, for many fits on parts of it.

        Its X is the matrix of those values, so a row is known by its position in `rows`.
        """
        source = self.prepared(movable).matrix
        everything = np.arange(source.size)
        values = source.block(everything, everything)
        matrix = StoredMatrix(values, source.definite)
        prepared = {movable: TrainingKernel(matrix)}
        return KernelSpace(Precomputed(), values, everything, self.cache_bytes, _prepared=prepared)

    def solver(
        self, formulation: Formulation, data: TrainingData, settings: Settings
    ) -> "KernelSolver":
        prepared = self.prepared(formulation.movable)
        if data.rows is not self.rows:
            matrix = prepared.matrix.subset(self.rows.searchsorted(data.rows))
            prepared = prepared._replace(matrix=matrix)
        formulation.check_kernel(self.kernel, prepared.matrix)
        return KernelSolver(FitContext(self.kernel, prepared, data, settings.tol), self.observe)


class KernelSolver(Solver[Solved]):
    def __init__(self, context: FitContext, observe: Observer | None = None) -> None:
        self.data = context.data
        self._context = context
        self._observe = observe
        self._matrix = context.prepared.matrix
        self._batches = Batches(self._matrix, self.data)

    def batches(self, candidates: Sequence[Candidate], settings: Settings) -> list[Batch]:
        return [] if self._observe else self._batches.of(candidates, settings)

    def expect(self, numbers: Indices, settings: Settings) -> None:
        if len(numbers) > 1 and not isinstance(self.subproblems, OneAgainstOne):
            self._matrix = kept(self._matrix, settings.cache_bytes)  # since all read all of it

    def gains_from_threads(self, numbers: Indices) -> bool:
        rows = float(self.subproblems.sizes[numbers].mean())
        fits = 1 if self.data.fold is None else 2 + int(self.data.fold.max())
        work = rows**2 * (self._matrix.cost + _STEP_COST)
        return self._matrix.thread_safe and work > _THREADED_FROM * fits

    def part(self, number: int) -> tuple[KernelMatrix, Subproblem]:
        """A subproblem, after the matrix over its rows."""
        part = self.subproblems.by_side(number)
        return self._matrix.subset(part.rows), part

    def solve(
        self, number: int, candidate: Candidate, settings: Settings, previous: Solved | None
    ) -> Outcome[Solved]:
        formulation = candidate.formulation
        matrix, part = self.part(number)
        begun = self._batches.unfinished.get((formulation, number))
        warm = previous.warm_start() if previous else None
        if begun:
            warm = WarmStart(begun.coef, formulation.cost)
            settings = replace(settings, max_steps=settings.max_steps - begun.steps)
        elif candidate.start:
            warm = warm_start(candidate.start, self.data, number)
        solved = formulation.solve(matrix, part, settings, warm)
        function = formulation.decision_function(solved, self._context)
        if self._observe:
            self._observe(solved, function)
        if begun:
            function = replace(function, steps=function.steps + begun.steps)
        return Outcome(function, solved)

    def subproblem_of(self, state: Solved) -> Subproblem:
        return state.subproblem

    def refit(self, state: Solved, settings: Settings, held: Mask, warm: bool) -> Refit:
        """Held-out rows stay in the problem, so their residuals give their values."""
        part = state.subproblem
        sides = part.y[~held]
        if not len(sides) or sides[0] == sides[-1]:  # One class is left, whose model is a constant.
            return Refit(np.full(len(held), sides[:1].sum()), finished=True)
        if warm and not state.by_row()[held].any():  # Rows that do not support change nothing.
            return Refit(state.decisions(), finished=True)
        matrix = state.problem.matrix.distinct()[0]
        rest = part._replace(weight=part.weight * ~held)
        previous = state.solution if warm else None
        start = state.solution.beta if warm else None
        found = state.formulation.solve_at(matrix, rest, settings, start, previous)
        # A fold's hulls can overlap where the full ones do not, which leaves it no model.
        if found.solution.certificate.reason == Reason.TRIVIAL:
            return Refit(np.zeros(len(held)), finished=True)
        return Refit(found.decisions(), calibration.is_finished(found.solution.certificate))

    def on_sample(self, sample: TrainingData) -> "KernelSolver":
        prepared = self._context.prepared
        order = np.argsort(self.data.rows, kind="stable")
        places = order[self.data.rows.searchsorted(sample.rows, sorter=order)]
        prepared = prepared._replace(matrix=prepared.matrix.subset(places))
        return KernelSolver(self._context._replace(prepared=prepared, data=sample))

    def expansion(
        self, formulation: Formulation, functions: DecisionFunctions, sign: int
    ) -> tuple[Expansion, Floats]:
        if isinstance(formulation, SmallestBall):
            return support.ball(functions, self._context)
        return support.support_vectors(functions, self._context, sign)

    def remarks(self, functions: DecisionFunctions) -> list[str]:
        kernel = self._context.kernel
        if not (
            isinstance(kernel, DistanceKernel) and 0 < self._context.prepared.reach < _LEAST_REACH
        ):
            return []
        return [
            f"gamma={kernel.gamma:.3g} is so small for this data that rounding in float64 hides "
            "the differences between kernel values. Raise gamma, or use gamma='scale'."
        ]

    def audit(
        self, number: int, formulation: Formulation, model: Model, settings: Settings
    ) -> Certificate:
        matrix, part = self.part(number)
        given = audit.function_of(model, number, matrix, part, self._context)
        solved = formulation.as_solved(model, number, given.coef, part.weight)
        return audit.judged(solved, matrix, part, given, settings.tol)
