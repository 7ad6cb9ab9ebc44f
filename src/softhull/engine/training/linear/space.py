"""Linear models, which are solved for in their weights. As in LIBLINEAR, the intercept is one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from softhull._arrays import Floats, Indices, Mask, dense
from softhull.engine import certificate
from softhull.engine.certificate import CUT_SHORT, Certificate, Reason
from softhull.engine.kernels.design import Design
from softhull.engine.models.expansions import Expansion, Weights
from softhull.engine.models.model import Model
from softhull.engine.settings import Settings
from softhull.engine.solvers.primal import extremes
from softhull.engine.solvers.primal.losses import IntervalLoss, JointLoss, PrimalLoss
from softhull.engine.solvers.primal.method import Start
from softhull.engine.solvers.primal.solve import PrimalSolution
from softhull.engine.training import calibration
from softhull.engine.training.calibration import Refit
from softhull.engine.training.data import JointData, LabelledData, TrainingData
from softhull.engine.training.decomposition import OneAgainstRest, Subproblem
from softhull.engine.training.formulations.base import Formulation
from softhull.engine.training.formulations.classification import CrammerSinger
from softhull.engine.training.functions import DecisionFunctions, Fit
from softhull.engine.training.linear import intercept
from softhull.engine.training.linear.batches import Batches, are_small
from softhull.engine.training.linear.functions import (
    LinearFunction,
    cancellations,
    solved,
    weights_of,
)
from softhull.engine.training.space import Batch, Candidate, Outcome, Solver, Space
from softhull.engine.training.trainer import Trainer

_THREADED_FROM = 1e5  # nominal nanoseconds for a pass. Smaller problems are mostly Python.


@dataclass(frozen=True)
class WeightSpace(Space):
    """Its data has all the design's rows, so that those of no weight need not be copied out."""

    design: Design
    l1: bool = False  # whether the penalty is |w|_1, and not |w|^2 / 2
    may_free_intercept: bool = False  # whether intercept_scaling is "auto"

    def solver(
        self, formulation: Formulation, data: TrainingData, settings: Settings
    ) -> "WeightSolver":
        if not formulation.is_just_its_loss():
            raise TypeError(f"A linear model would skip {type(formulation).__name__}'s own steps.")
        return WeightSolver(self, data)


class _State(NamedTuple):
    part: Subproblem
    loss: PrimalLoss
    solution: PrimalSolution


class WeightSolver(Solver[_State]):
    spreads_one_problem = False
    calibration_tol = 1e-3  # which is a relative gap here

    def __init__(self, space: WeightSpace, data: TrainingData) -> None:
        self.data = data
        self._space = space
        self._joint = isinstance(data, JointData)
        # Either penalty gives an empty column the weight zero, so the solvers need not see it.
        self._columns = space.design.columns_worth_keeping()
        self._design = space.design
        if self._columns is not None:
            self._design = space.design.renumbered(self._columns)

    @property
    def count(self) -> int:
        return 1 if self._joint else len(self.subproblems)

    @cached_property
    def _mean_row(self) -> Floats:
        weight = self.data.sample_weight
        return self._design.combine(weight / weight.sum())[:-1]

    @cached_property
    def _centre(self) -> intercept.Centre:
        return intercept.Centre.of(self._mean_row)

    def batches(self, candidates: Sequence[Candidate], settings: Settings) -> list[Batch]:
        subproblems = self.subproblems
        if not isinstance(subproblems, OneAgainstRest) or self._joint or self._space.l1:
            return []
        if not are_small(self._design):
            return []
        batches = Batches(
            self._design, self._columns, subproblems, self._mean_row, self._start_weights
        )
        return batches.of(candidates, settings)

    def expect(self, numbers: Indices, settings: Settings) -> None:
        # These are computed on all threads, before the problems share them out.
        _ = self._design.squared_norms
        _ = self._mean_row

    def gains_from_threads(self, numbers: Indices) -> bool:
        return self._design.pass_work(self._design.count) > _THREADED_FROM

    def on_sample(self, sample: TrainingData) -> "WeightSolver":
        rows = self._space.design.source[sample.rows]
        space = WeightSpace(Design(rows, self._design.bias), self._space.l1)
        return WeightSolver(space, sample)

    def _loss(self, formulation: Formulation, part: Subproblem) -> PrimalLoss:
        if self._joint:
            labels = cast(Indices, self.data.y)
            return JointLoss(formulation.cost * self.data.weight, labels, self.data.functions)
        return IntervalLoss.of(formulation.loss(part.y, part.weight))

    def _objective_scale(self, formulation: Formulation) -> float:
        """From a problem's objective to the model's; see `CrammerSinger`."""
        return 0.5 if isinstance(formulation, CrammerSinger) and not self._joint else 1.0

    def solve(
        self, number: int, candidate: Candidate, settings: Settings, previous: _State | None
    ) -> Outcome[_State]:
        formulation = candidate.formulation
        l1 = self._space.l1
        part = previous.part if previous else self.subproblems.in_order(number)
        loss = self._loss(formulation, part)
        start = previous.solution.last if previous else Start()
        if candidate.start and len(candidate.start.intercept) == self.data.functions:
            start = self._start(candidate.start, number)
        solution = extremes.solve(self._design, loss, l1, settings, start)
        scale = self._objective_scale(formulation)
        penalty = intercept.Penalty()
        if self._space.may_free_intercept:
            evidence = intercept.evidence_of(solution, loss, l1)
            penalty = intercept.weighed(evidence, l1, self._centre, scale)
        weights = solution.w.copy()
        weights[..., -1] *= self._design.bias
        beta = solution.last.beta
        assert beta is not None
        support = np.flatnonzero(beta.any(axis=1) if self._joint else beta != 0)
        values = solution.f.reshape(len(solution.f), -1)
        cancellation = cancellations(np.atleast_2d(weights), values, self._mean_row)
        function = LinearFunction(
            formulation=formulation,
            certificate=_rescaled(solution.certificate, scale),
            intercept=float(weights.flat[-1]),
            rows=support,
            coef=beta[support],
            steps=solution.iterations,
            work=solution.work,
            weights=weights,
            columns=self._columns,
            penalty=penalty,
            cancellation=float(cancellation.max()),
        )
        return Outcome(function, _State(part, loss, solution))

    def _own_rows(self, number: int) -> Indices:
        """Of a model's weights."""
        return np.arange(self.data.functions) if self._joint else np.array([number])

    def _weights_of(self, model: Model, number: int) -> Floats:
        """For all columns, and then for the bias."""
        own = self._own_rows(number)
        last = model.intercept[own] / (self._design.bias or np.inf)
        weights = np.concatenate([dense(model.expansion.vectors[own]), last[:, None]], axis=1)
        return weights if self._joint else np.asarray(weights[0])

    def _start_weights(self, model: Model, number: int) -> Floats | None:
        if model.expansion.vectors.shape != (self.data.functions, self._space.design.size - 1):
            return None
        w = self._weights_of(model, number)
        return w if self._columns is None else w.take(np.append(self._columns, -1), axis=-1)

    def _start(self, model: Model, number: int) -> Start:
        expansion = cast(Weights, model.expansion)
        w = self._start_weights(model, number)
        if expansion.duals is None:
            return Start(w)
        # Rows that the model did not have point to a last column of zeros.
        known = np.pad(dense(expansion.duals[self._own_rows(number)]), ((0, 0), (0, 1)))
        beta = known.take(self.data.identities, axis=1, mode="clip")
        return Start(w, beta.T if self._joint else beta[0])

    def subproblem_of(self, state: _State) -> Subproblem:
        return state.part

    def refit(self, state: _State, settings: Settings, held: Mask, warm: bool) -> Refit:
        rest = replace(state.loss, cost=state.loss.cost * ~held)
        start = state.solution.last if warm else Start()
        found = extremes.solve(self._design, rest, self._space.l1, settings, start)
        return Refit(found.f, calibration.is_finished(found.certificate))

    def expansion(
        self, formulation: Formulation, functions: DecisionFunctions, sign: int
    ) -> tuple[Expansion, Floats]:
        return weights_of(functions, self._space.design)

    def reconsidered(self, fit: Fit, candidate: Candidate, settings: Settings) -> Fit:
        """This fit, unless one with a free intercept is markedly better."""
        if not self._space.may_free_intercept:
            return fit
        penalty = intercept.of_all([each.penalty for each in solved(candidate.found)])
        if penalty.possible_harm <= penalty.tolerated_harm:
            return fit
        freed = replace(self._space, design=self._space.design.with_bias(penalty.free_scaling))
        solver = WeightSolver(freed, self.data)
        # The dual variables are far from balanced, and so would be a poor start.
        weights = replace(cast(Weights, fit.model.expansion), duals=None)
        found = DecisionFunctions(self.count, self.data.calibrator())
        second = Candidate(candidate.formulation, replace(fit.model, expansion=weights), found)
        (other,) = Trainer(freed, replace(settings, progress=None)).complete(solver, [second])
        free = intercept.of_all([each.penalty for each in solved(found)])
        before = candidate.found.certificates["primal"].sum()
        cut_short = not certificate.reasons(found.certificates).isdisjoint(CUT_SHORT)
        if fit.model.certificate.converged and cut_short:
            # Only the bound can clear the first fit. Otherwise the second gives its warning.
            harmed = before - found.certificates["dual"].sum() > penalty.tolerated_harm
        else:
            harmed = before - found.certificates["primal"].sum() > penalty.tolerated_harm
            if isinstance(self.data, LabelledData):
                harmed = harmed and penalty.gives_worse_labels_than(free)
        chosen = other if harmed else fit
        return chosen._replace(work=max(fit.work, other.work), seconds=fit.seconds + other.seconds)

    def audit(
        self, number: int, formulation: Formulation, model: Model, settings: Settings
    ) -> Certificate:
        """A gap needs dual variables, which are solved for, since the model has none."""
        loss = self._loss(formulation, self.subproblems.in_order(number))
        w = self._weights_of(model, number)
        # The model may have weights for columns that are empty here, and the penalty counts them.
        found = extremes.audited(self._space.design, loss, self._space.l1, w, settings)
        if not self._design.bias and model.intercept[self._own_rows(number)].any():
            found = replace(found, converged=False, reason=str(Reason.INFEASIBLE))
        return _rescaled(found, self._objective_scale(formulation))


def _rescaled(found: Certificate, scale: float) -> Certificate:
    return replace(found, primal=scale * found.primal, dual=scale * found.dual)
