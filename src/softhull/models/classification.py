"""What the classifiers' formulations share, and the C-SVC."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from softhull._arrays import Floats, Indices, dot
from softhull.kernels.matrix import KernelMatrix
from softhull.models import calibration, offsets
from softhull.models.assembly import assemble, laid_out
from softhull.models.classifier import AgainstRest, Classifier
from softhull.models.data import AgainstRestData, LabelledData
from softhull.models.decomposition import OneAgainstOne, Subproblem, Subproblems
from softhull.models.formulation import Formulation, Solved, Training, bounds, is_moderate
from softhull.models.functions import DecisionFunction, DecisionFunctions
from softhull.solver.batch import Problems, Solutions
from softhull.solver.certificate import Certificate, Reason
from softhull.solver.problem import Problem, Settings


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
        (factor, intercept), starts = self.scalings(parts, solutions), parts.starts
        sums = self.problems(parts, training).target - solutions.residual
        for k in np.flatnonzero(solutions.clean):
            own = slice(starts[k], starts[k + 1])
            rest = parts.y[own], parts.weight[own], solutions.beta[own]
            shifts[k] = offsets.intercept(self.offset, factor[k] * sums[own], *rest) - intercept[k]
        return shifts

    def constant(self, part: Subproblem) -> DecisionFunction:
        """For a subproblem with one class, which needs no loss and no normal."""
        side, nothing = float(part.y[0]), (part.rows[:0], part.y[:0])
        exact = Certificate(True, 0.0, 0.0, 0.0, 0.0, str(Reason.OPTIMAL))
        sure = side * math.log(len(part.y) + 1)  # the odds of Laplace's rule of succession
        return DecisionFunction(
            self, *nothing, side, 1.0, 0.0, None, exact, 0, 0.0, False, bias=sure
        )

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
        if (data := cast(LabelledData, training.data)).fold is None:
            return function
        decisions = _held_out_decisions(solved, training.settings, data.fold[part.rows])
        rest = (part.y + 1) / 2, data.sample_weight[part.rows], np.array([len(decisions)])
        held_out = calibration.HeldOut(decisions + function.shift, *rest)
        (slope,), (bias,) = calibration.fit_sigmoids(held_out, data.rivals)
        return function._replace(slope=slope, bias=bias)

    def model(self, functions: DecisionFunctions, training: Training) -> Classifier:
        data, figures, terms = cast(LabelledData, training.data), functions.figures, functions.terms
        nu, C = self.nu_and_C(functions, np.add(*data.subproblems.totals))
        calibrated, sign = slice(0 if data.fold is None else None), -1 if len(figures) == 1 else 1
        fields: dict[str, Any] = {"classes": data.classes, "class_weight": data.class_weight}
        fields |= {"nu": nu, "C": C} if sign > 0 else {"nu": float(nu[0]), "C": float(C[0])}
        fields |= {"prob_a": -figures["slope"][calibrated], "prob_b": -figures["bias"][calibrated]}
        fields["shifts"] = sign * figures["shift"]
        if isinstance(data, AgainstRestData):
            fields["class_weight"] = data.class_weight * data.factors[:, 1] / data.factors[:, 0]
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
        lower, upper, zeros = np.minimum(bound, 0), np.maximum(bound, 0), np.zeros(len(y))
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


def _held_out_decisions(solved: Solved, settings: Settings, fold: Indices) -> Floats:
    """Each row's decision value from a fit without the row's fold, started from the full one.

    Held-out rows stay in the problem with no weight, so their residuals give those values.
    """
    (formulation, part, problem, solution), decisions = solved, solved.decisions()
    if solution.certificate.reason == Reason.MAX_TIME:  # The fit's warning covers these too.
        return decisions
    loose = calibration.loosened(settings, len(fold))
    for number in range(fold.max() + 1):
        held = fold == number
        sides = part.y[~held]
        # A fold without support vectors changes nothing, and one with a whole class leaves no fit.
        if np.count_nonzero(solution.beta[held]) and len(sides) and sides[0] != sides[-1]:
            rest = part._replace(weight=part.weight * ~held)
            refit = formulation.solve_at(problem.matrix, rest, loose, solution.beta, solution)
            # A fold's hulls can overlap where the full ones do not, which leaves it no model.
            trivial = refit.solution.certificate.reason == Reason.TRIVIAL
            decisions[held] = 0 if trivial else refit.decisions()[held]
    return decisions
