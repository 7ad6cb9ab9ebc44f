"""What the classifiers' formulations share, and the C-SVC."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from softhull._arrays import Floats, Indices, Mask, dot
from softhull.engine.certificate import Certificate, Reason
from softhull.engine.kernels.matrix import KernelMatrix
from softhull.engine.models.classifier import AgainstRest, Classifier
from softhull.engine.solvers.dual.batch import Problems, Solutions
from softhull.engine.solvers.dual.problem import Problem, Settings
from softhull.engine.training import calibration
from softhull.engine.training.assembly import assemble, laid_out
from softhull.engine.training.calibration import Calibration, Refit
from softhull.engine.training.data import AgainstRestData, LabelledData
from softhull.engine.training.decomposition import OneAgainstOne, Subproblem, Subproblems
from softhull.engine.training.formulations import offsets
from softhull.engine.training.formulations.base import (
    Formulation,
    Solved,
    Training,
    bounds,
    is_moderate,
)
from softhull.engine.training.functions import DecisionFunction, DecisionFunctions


@dataclass(frozen=True)
class Classification(Formulation):
    offset: str = field(default="margin", kw_only=True)  # one of `offsets.NAMES`

    @abstractmethod
    def nu_and_C(
        self, functions: DecisionFunctions, total_weights: Floats
    ) -> tuple[Floats, Floats]:
        """The parameters with which NuSVC and SVC give these functions."""

    def suits_batches(self, training: Training) -> bool:
        return True

    def shifts(self, parts: Subproblems, solutions: Solutions, training: Training) -> Floats:
        shifts = super().shifts(parts, solutions, training)
        if self.offset == "margin":
            return shifts
        (factor, intercept) = self.scalings(parts, solutions)
        starts = parts.starts
        sums = self.problems(parts, training).target - solutions.residual
        for k in np.flatnonzero(solutions.clean):
            own = slice(starts[k], starts[k + 1])
            rest = parts.y[own], parts.weight[own], solutions.beta[own]
            shifts[k] = offsets.intercept(self.offset, factor[k] * sums[own], *rest) - intercept[k]
        return shifts

    def constant(self, part: Subproblem) -> DecisionFunction:
        """For a subproblem with one class, which needs no loss and no normal."""
        side = float(part.y[0])
        nothing = (part.rows[:0], part.y[:0])
        exact = Certificate(True, 0.0, 0.0, 0.0, 0.0, str(Reason.OPTIMAL))
        return DecisionFunction(self, *nothing, side, 1.0, 0.0, None, exact, 0, 0.0, False)

    def decision_function(self, solved: Solved, training: Training) -> DecisionFunction:
        function = super().decision_function(solved, training)
        part = solved.subproblem
        if function.certificate.reason == Reason.TRIVIAL:
            # Its direction is noise, so it always chooses the heavier class.
            heavier = float(np.sign(dot(part.y, part.weight)))
            rows = part.rows
            coef = function.coef
            function = function._replace(
                rows=rows[:0], coef=coef[:0], intercept=heavier, normal=None, squared_norm=0.0
            )
        elif self.offset != "margin" and len(function.rows):
            g = function.factor * solved.exact_sums()[0]
            placed = offsets.intercept(self.offset, g, part.y, part.weight, solved.solution.beta)
            function = function._replace(intercept=placed, shift=placed - function.intercept)
        return function

    def model(self, functions: DecisionFunctions, training: Training) -> Classifier:
        data = cast(LabelledData, training.data)
        figures = functions.figures
        terms = functions.terms
        nu, C = self.nu_and_C(functions, np.add(*data.subproblems.totals))
        sign = -1 if len(figures) == 1 else 1
        calibrated = functions.calibrator.result() if functions.calibrator else Calibration()
        fields: dict[str, Any] = {"classes": data.classes, "class_weight": data.class_weight}
        fields |= {"nu": nu, "C": C} if sign > 0 else {"nu": float(nu[0]), "C": float(C[0])}
        fields |= {"prob_a": calibrated.prob_a, "prob_b": calibrated.prob_b}
        fields["shifts"] = sign * figures["shift"]
        if isinstance(data, AgainstRestData):
            fields["class_weight"] = data.class_weight * data.factors[:, 1] / data.factors[:, 0]
            fields["softmax"] = calibrated.softmax
            layout = laid_out(terms, terms.function, len(functions), data.y)
            return assemble(AgainstRest, functions, training, layout, outputs=data.layout, **fields)
        first, second = cast(OneAgainstOne, data.subproblems).pairs[:, terms.function]
        lines = np.where(data.y[terms.rows] == first, second - 1, first)  # see `pairs`
        layout = laid_out(terms, lines, data.rivals, data.y)
        return assemble(Classifier, functions, training, layout, sign, **fields)


@dataclass(frozen=True)
class CClassification(Classification):
    """min |w|^2 / 2 + C sum s max(0, 1 - y f). Its variables are y alpha, which sum to zero."""

    C: float

    def problem(self, matrix: KernelMatrix, y: Floats, weight: Floats) -> Problem:
        bound, hard = bounds(self.C, weight, matrix, 1.0)
        bound *= y
        lower = np.minimum(bound, 0)
        upper = np.maximum(bound, 0)
        zeros = np.zeros(len(y))
        return Problem(matrix, y, lower, upper, zeros, len(y), lambda *_: 1.0, hard_margin=hard)

    def suits_batches(self, training: Training) -> bool:
        return is_moderate(self.C, training.data.weight, 1.0)

    def problems(self, parts: Subproblems, training: Training) -> Problems:
        far = self.C * parts.weight * parts.y
        box = np.minimum(far, 0), np.maximum(far, 0)
        return Problems(parts.starts, parts.rows, parts.y, *box, parts.sizes)

    def nu_and_C(
        self, functions: DecisionFunctions, total_weights: Floats
    ) -> tuple[Floats, Floats]:
        cost = functions.figures["cost"].copy()
        return functions.figures["mass"] / total_weights / cost, cost


def held_out_decisions(solved: Solved, settings: Settings, fold: Indices) -> Floats:
    """Held-out rows stay in the problem with no weight, so their residuals give their values."""
    formulation, part, problem, solution = solved
    loose = calibration.loosened(settings, len(fold))

    def refit(held: Mask, warm: bool) -> Refit:
        sides = part.y[~held]
        if not len(sides) or sides[0] == sides[-1]:  # One class is left, whose model is a constant.
            return Refit(np.full(len(held), sides[:1].sum()), True)
        if (
            warm and not solution.beta[held].any()
        ):  # A fold without support vectors changes nothing.
            return Refit(solved.decisions(), True)
        rest = part._replace(weight=part.weight * ~held)
        if warm:
            found = formulation.solve_at(problem.matrix, rest, loose, solution.beta, solution)
        else:
            found = formulation.solve_at(problem.matrix, rest, loose)
        # A fold's hulls can overlap where the full ones do not, which leaves it no model.
        if found.solution.certificate.reason == Reason.TRIVIAL:
            return Refit(np.zeros(len(held)), True)
        return Refit(found.decisions(), calibration.is_finished(found.solution.certificate))

    warm = calibration.is_finished(solution.certificate)
    return calibration.held_out_values(fold, refit, warm, settings)
