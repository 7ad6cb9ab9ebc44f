"""Fitting each decision function within a span: on coordinates that are held, or in passes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from softhull import _linalg
from softhull._arrays import Floats, Indices, dense, shape_of
from softhull.engine import sampling
from softhull.engine.certificate import Certificate, Reason
from softhull.engine.kernels.builtin import Linear
from softhull.engine.models.expansions import Expansion, SupportVectors
from softhull.engine.models.model import Model
from softhull.engine.settings import Settings
from softhull.engine.solvers.restricted.hinges import Hinges
from softhull.engine.solvers.restricted.solve import RestrictedSolution, audited, solve_in_stages
from softhull.engine.solvers.restricted.span import Span
from softhull.engine.training.data import LabelledData, TrainingData
from softhull.engine.training.decomposition import Subproblem
from softhull.engine.training.formulations import offsets
from softhull.engine.training.formulations.base import Formulation
from softhull.engine.training.formulations.classification import CClassification
from softhull.engine.training.formulations.nu_classification import NuClassification
from softhull.engine.training.functions import DecisionFunction, DecisionFunctions
from softhull.engine.training.kernel.space import KernelSpace
from softhull.engine.training.space import Batch, Candidate, Outcome, Solver
from softhull.engine.training.trainer import Trainer

# A function with at most so many rows for each vector, or in all, has their coordinates held.
_HELD = 6
_FEW = 3000
_PLACED_ON = 200_000  # rows, which decide an offset


class InSpan(NamedTuple):
    """A function of a fitted model, positive for its first class and with the offset "margin"."""

    coef: Floats
    intercept: float
    nu: float  # NaN for a regression
    C: float


def starts_of(model: Model, coef: Floats) -> list[InSpan]:
    """The model's functions, each with its row of these coefficients."""
    count = len(model.intercept)
    found = model.findings
    sign = model.readout.sign
    intercept = sign * (model.intercept - (0.0 if found.shifts is None else found.shifts))
    nu = np.broadcast_to(math.nan if found.nu is None else found.nu, count)
    C = np.broadcast_to(math.nan if found.C is None else found.C, count)
    return [
        InSpan(sign * coef[k], float(intercept[k]), float(nu[k]), float(C[k])) for k in range(count)
    ]


class SpanSolver(Solver[None]):
    solved_reason = Reason.RESTRICTED
    preparation = 0.5

    def __init__(self, span: Span, data: TrainingData, starts: Sequence[InSpan]) -> None:
        self.data = data
        self._span = span
        self._starts = starts
        self._most_held = max(_HELD * span.basis.size, _FEW)  # rows of a function

    def batches(self, candidates: Sequence[Candidate], settings: Settings) -> list[Batch]:
        """Many small functions share one copy of the coordinates, and so their inner products."""
        sizes = self.subproblems.sizes
        fits = 8 * len(self.data.rows) * self._span.basis.size <= settings.cache_bytes
        if not (len(sizes) > 1 and fits and sizes.max() <= self._most_held):
            return []
        if candidates[0].found.done.any():
            return []
        return [Batch(len(sizes), partial(self._solve_together, candidates))]

    def _solve_together(self, candidates: Sequence[Candidate], settings: Settings) -> None:
        X = self._span.features(self.data.rows)
        data = replace(self.data, X=X, rows=np.arange(len(X)), fold=None, numbers=None)
        for k, candidate in enumerate(candidates):
            if k and settings.out_of_time():
                return
            functions = self._on_coordinates(candidate.formulation, data, settings)
            for number, function in enumerate(functions):
                if not self.subproblems.constant_side(number):  # which the Trainer records
                    candidate.found.put(number, function)

    def expect(self, numbers: Indices, settings: Settings) -> None:
        _ = self._span.basis.whitening  # once, before threads share it
        if len(numbers) > 1:
            self._span.hold(self.data.rows)

    def gains_from_threads(self, numbers: Indices) -> bool:
        return True

    def on_sample(self, sample: TrainingData) -> "SpanSolver":
        return SpanSolver(self._span, sample, self._starts)

    def solve(
        self, number: int, candidate: Candidate, settings: Settings, previous: None
    ) -> Outcome[None]:
        part = self.subproblems.in_order(number)
        formulation = candidate.formulation
        if len(part.rows) <= self._most_held:
            found = self._on_coordinates(formulation, self._data_of(part), settings)
            return Outcome(found[0], None)
        start = self._starts[number]
        loss = self._hinges(formulation, part, start.C)
        del part  # which may be large
        function = self._in_passes(formulation, loss, start, settings)
        if function.certificate.reason == Reason.TRIVIAL:
            by_cost = CClassification(start.C, offset=formulation.offset)
            loss = self._hinges(by_cost, self.subproblems.in_order(number), start.C)
            remark = (
                f"On {self._span.basis.size} vectors the soft hulls overlap at "
                f"nu={formulation.stated_nu:g}. The model is that of C={start.C:.4g}. "
                "Raise nu or n_vectors."
            )
            function = replace(self._in_passes(by_cost, loss, start, settings), remark=remark)
        return Outcome(function, None)

    def _hinges(self, formulation: Formulation, part: Subproblem, C: float) -> Hinges:
        """A nu-SVC's costs are scaled by the C of a like model, so that its margin is about 1."""
        rows = self.data.rows
        rows = rows if len(part.rows) == len(rows) else rows[part.rows]
        loss = Hinges.of(formulation.loss(part.y, part.weight), rows)
        return loss._replace(cost=C * loss.cost, mass=C * loss.mass) if loss.finds_margin else loss

    def _in_passes(
        self, formulation: Formulation, loss: Hinges, start: InSpan, settings: Settings
    ) -> DecisionFunction:
        solution = solve_in_stages(self._span, loss, start.coef, start.intercept, settings)
        point = solution.point
        margin = -point.width if loss.finds_margin and point.width < 0 else 1.0
        shift = _shift(formulation.offset, loss, solution) / margin
        return DecisionFunction(
            formulation=formulation,
            certificate=solution.certificate,
            intercept=point.intercept / margin + shift,
            mass=float(solution.alpha.sum()) / margin,
            normal=point.coef / margin,
            factor=start.C / margin if loss.finds_margin else 1.0,
            shift=shift,
            tube=point.width,
            steps=solution.steps,
        )

    def _data_of(self, part: Subproblem) -> TrainingData:
        """One subproblem's, with its rows' coordinates as X."""
        X = self._span.features(self.data.rows[part.rows])
        rows = np.arange(len(X))
        if not part.labels:
            return TrainingData(X, rows, part.y, part.weight)
        second = (part.y < 0).astype(np.int64)
        return LabelledData(X, rows, second, part.weight, np.array(part.labels, object), np.ones(2))

    def _on_coordinates(
        self, formulation: Formulation, data: TrainingData, settings: Settings
    ) -> list[DecisionFunction]:
        """In an orthonormal basis of the span, the problems are those of the linear kernel."""
        space = KernelSpace(Linear(), data.X, data.rows, settings.cache_bytes)
        finer = replace(settings, tol=settings.tol / 4, polish=False)
        solver = space.solver(formulation, data, finer)
        candidate = Candidate(formulation, None, DecisionFunctions(solver.count))
        Trainer(space, finer).solve_all(solver, candidate, finer)
        expansion, intercept = solver.expansion(formulation, candidate.found, 1)
        assert expansion.normals is not None
        coef = _linalg.product(dense(expansion.normals).T, self._span.basis.whitening.T)
        return [
            replace(candidate.found.summary(k, formulation), normal=coef[k], intercept=intercept[k])
            for k in range(solver.count)
        ]

    def expansion(
        self, formulation: Formulation, functions: DecisionFunctions, sign: int
    ) -> tuple[Expansion, Floats]:
        self._span.release()
        basis = self._span.basis
        dual_coef = np.zeros((len(functions), basis.size))
        for number, function in functions.alone.items():
            if function.normal is not None:
                dual_coef[number] = sign * function.normal
        data = self.data
        n_support = np.zeros(data.y.max() + 1 if isinstance(data, LabelledData) else 1, np.int32)
        n_support[0] = basis.size  # The vectors are no rows of the data, and belong to no class.
        expansion = SupportVectors(
            kernel=basis.kernel,
            support=np.arange(basis.size, dtype=np.int32),
            support_vectors=basis.vectors,
            n_support=n_support,
            dual_coef=dual_coef,
            shape_fit=shape_of(data.X),
            costs=functions.figures["factor"] * functions.figures["cost"],
        )
        return expansion.with_fresh_normals(), sign * functions.figures["intercept"]

    def audit(
        self, number: int, formulation: Formulation, model: Model, settings: Settings
    ) -> Certificate:
        given = self._starts[number]
        if isinstance(formulation, NuClassification):
            formulation = replace(formulation, nu=given.nu)
        loss = self._hinges(formulation, self.subproblems.in_order(number), given.C)
        return audited(self._span, loss, given.coef, given.intercept, settings)


def _shift(offset: str, loss: Hinges, solution: RestrictedSolution) -> float:
    """What this rule for the offset adds to the intercept."""
    if offset == "margin":
        return 0.0
    rows, chance = sampling.by_importance(loss.importance(), _PLACED_ON)
    alpha = solution.alpha[0, rows] / chance
    if not alpha.any():
        return 0.0
    y = loss.sign[0, rows].astype(np.float64)
    return offsets.intercept(offset, solution.f[rows], y, loss.cost[0, rows] / chance, alpha)
