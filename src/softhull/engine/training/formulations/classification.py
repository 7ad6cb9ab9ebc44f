"""What the classifiers' formulations share, the C-SVC, and Crammer and Singer's."""

from dataclasses import dataclass, replace

import numpy as np

from softhull._arrays import Floats, dot
from softhull.engine.certificate import Reason
from softhull.engine.loss import Loss, hinge
from softhull.engine.models.model import Findings, Model
from softhull.engine.training.data import LabelledData, TrainingData
from softhull.engine.training.formulations import offsets
from softhull.engine.training.formulations.base import FitContext, Formulation, Solved
from softhull.engine.training.functions import DecisionFunction, DecisionFunctions


@dataclass(frozen=True)
class Classification(Formulation):
    def findings(self, model: Model, functions: DecisionFunctions, data: TrainingData) -> Findings:
        """A C-SVC is the nu-SVC whose nu is the share of C S that its coefficients take up."""
        assert isinstance(data, LabelledData)
        figures = functions.figures
        C = figures["factor"] * figures["cost"]
        total_weight = data.subproblems.totals.sum(axis=0)[: len(C)]
        nu = np.where(np.isnan(figures["nu"]), figures["mass"] / total_weight / C, figures["nu"])
        sign = model.readout.sign
        return model.findings._replace(
            class_weight=data.relative_class_weight,
            shifts=sign * figures["shift"],
            nu=nu if sign > 0 else float(nu[0]),
            C=C if sign > 0 else float(C[0]),
        )

    def keeps_its_loss(self) -> bool:
        return True  # Every solver applies the rule for the offset.

    def decision_function(self, solved: Solved, context: FitContext) -> DecisionFunction:
        function = super().decision_function(solved, context)
        part = solved.subproblem
        if function.certificate.reason == Reason.TRIVIAL:
            # Its direction is noise, so it always chooses the heavier class.
            return replace(
                function,
                intercept=float(np.sign(dot(part.y, part.weight))),
                rows=function.rows[:0],
                coef=function.coef[:0],
                mass=0.0,
                normal=None,
                squared_norm=0.0,
            )
        if self.offset == "margin" or not len(function.rows):
            return function
        sums = function.factor * solved.exact_sums()[0][: len(part.rows)]
        placed = offsets.intercept(self.offset, sums, part.y, part.weight, solved.by_row())
        return replace(function, intercept=placed, shift=placed - function.intercept)


@dataclass(frozen=True)
class CClassification(Classification):
    """min |w|^2 / 2 + C sum s max(0, 1 - y f), or with the square of each hinge."""

    C: float
    squared: bool = False

    def loss(self, y: Floats, weight: Floats) -> Loss:
        return hinge(y, self.C * weight, squared=self.squared)


@dataclass(frozen=True)
class CrammerSinger(Classification):
    """min sum_m |w_m|^2 / 2 + C sum s max_m (f_m - f_y + [m != y])

    Two classes have opposite weights. Their difference v minimises |v|^2 / 4 plus the hinge loss,
    which is half the objective of a C-SVC with twice the cost.
    """

    C: float

    def loss(self, y: Floats, weight: Floats) -> Loss:
        return hinge(y, 2 * self.C * weight)
