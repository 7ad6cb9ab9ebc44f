"""What the classifiers' formulations share, and the C-SVC."""

import itertools
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from softhull._arrays import Floats, Indices, dot
from softhull.kernels.matrix import KernelMatrix
from softhull.models import calibration, offsets, pairs
from softhull.models.assembly import assemble
from softhull.models.classifier import Classifier
from softhull.models.data import LabelledData
from softhull.models.formulation import DecisionFunction, Formulation, Solved, Training, bounds
from softhull.solver.certificate import Reason
from softhull.solver.problem import Problem, Settings

_CALIBRATION_TOL = 0.02  # of the margin, which is far below the spread of held-out decision values


@dataclass(frozen=True)
class Classification(Formulation):
    offset: str = field(default="margin", kw_only=True)  # one of `offsets.NAMES`

    @abstractmethod
    def nu_and_C(self, function: DecisionFunction, total_weight: float) -> tuple[float, float]:
        """The parameters with which NuSVC and SVC give this function."""

    def decision_function(self, solved: Solved, training: Training) -> DecisionFunction:
        function, part = super().decision_function(solved, training), solved.subproblem
        if function.certificate.reason == Reason.TRIVIAL:
            # Its direction is noise, so it always chooses the heavier class.
            heavier, rows, coef = float(np.sign(dot(part.y, part.weight))), part.rows, function.coef
            function = function._replace(
                rows=rows[:0], coef=coef[:0], intercept=heavier, normal=None, squared_norm=0.0
            )
        elif self.offset != "margin" and len(function.rows):
            g = function.factor * solved.exact_sums()[0]
            placed = offsets.intercept(self.offset, g, part.y, part.weight, solved.solution.beta)
            function = function._replace(intercept=placed, shift=placed - function.intercept)
        if (fold := cast(LabelledData, training.data).fold) is None:
            return function
        decisions = _held_out_decisions(solved, training.settings, fold[part.rows])
        return function._replace(held_out=decisions + function.shift)

    def model(self, functions: Sequence[DecisionFunction], training: Training) -> Classifier:
        data, sigmoids = cast(LabelledData, training.data), (np.empty(0), np.empty(0))
        if data.fold is not None:
            held = [
                calibration.HeldOut(
                    cast(Floats, f.held_out), (p.y + 1) / 2, data.sample_weight[p.rows]
                )
                for f, p in zip(functions, data.subproblems, strict=True)
            ]
            slopes, biases = calibration.fit_sigmoids(held, len(data.classes))
            sigmoids = -slopes, -biases
        totals = itertools.combinations(data.totals.tolist(), 2)
        both = [
            cast(Classification, function.formulation).nu_and_C(function, sum(pair))
            for function, pair in zip(functions, totals, strict=True)
        ]
        nu, C = both[0] if len(both) == 1 else np.array(both).T
        functions = [_negated(functions[0])] if len(functions) == 1 else functions
        return assemble(
            Classifier,
            functions,
            training,
            pairs.pack([f.rows for f in functions], [f.coef for f in functions], data.y),
            classes=data.classes,
            class_weight=data.class_weight,
            shifts=np.array([function.shift for function in functions]),
            nu=nu,
            C=C,
            prob_a=sigmoids[0],
            prob_b=sigmoids[1],
            n_iter=np.array([min(function.steps, 2**31 - 1) for function in functions], np.int32),
        )


@dataclass(frozen=True)
class CClassification(Classification):
    """min |w|^2 / 2 + C sum s max(0, 1 - y f). Its variables are y alpha, which sum to zero."""

    C: float

    def problem(self, matrix: KernelMatrix, y: Floats, weight: Floats) -> Problem:
        bound, hard = bounds(self.C, weight, matrix, 1.0)
        bound *= y
        lower, upper, zeros = np.minimum(bound, 0), np.maximum(bound, 0), np.zeros(len(y))
        return Problem(matrix, y, lower, upper, zeros, len(y), lambda *_: 1.0, hard_margin=hard)

    def nu_and_C(self, function: DecisionFunction, total_weight: float) -> tuple[float, float]:
        return float(np.add.reduce(np.abs(function.coef))) / total_weight / self.C, self.C


def _negated(f: DecisionFunction) -> DecisionFunction:
    normal = None if f.normal is None else -f.normal
    return f._replace(coef=-f.coef, intercept=-f.intercept, normal=normal, shift=-f.shift)


def _held_out_decisions(solved: Solved, settings: Settings, fold: Indices) -> Floats:
    """Each row's decision value from a fit without the row's fold, started from the full one.

    Held-out rows stay in the problem with no weight, so their residuals give those values.
    """
    (formulation, part, problem, solution), decisions = solved, solved.decisions()
    if solution.certificate.reason == Reason.MAX_TIME:  # The fit's warning covers these too.
        return decisions
    loose = replace(settings, tol=max(settings.tol, _CALIBRATION_TOL), polish=False, progress=None)
    for number in range(fold.max() + 1):
        held = fold == number
        if np.count_nonzero(solution.beta[held]):  # or else the fold changes nothing
            rest = part._replace(weight=part.weight * ~held)
            refit = formulation.solve_at(problem.matrix, rest, loose, solution.beta, solution)
            # A fold's hulls can overlap where the full ones do not, which leaves it no model.
            trivial = refit.solution.certificate.reason == Reason.TRIVIAL
            decisions[held] = 0 if trivial else refit.decisions()[held]
    return decisions
