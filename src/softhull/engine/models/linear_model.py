"""A fitted linear model, which is its weights alone."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Floats, Indices, Labels, Matrix, Sparse, dense
from softhull.engine.certificate import IMPORTED, Certificate
from softhull.engine.kernels.design import Design
from softhull.engine.models import against_rest
from softhull.engine.models.model import NO_VECTORS
from softhull.engine.solvers.primal.systems import LARGEST
from softhull.engine.training.calibration import Calibration


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearModel:
    """The functions coef . x + intercept. With `classes`, each sets one against the rest."""

    coef: Matrix  # a row for each function, fastest in Fortran's order
    intercept: Floats
    classes: Labels | None = None
    matrix: str | None = None  # "dense" or "sparse", if y had a column for each function
    prob_a: Floats = field(default_factory=lambda: np.empty(0))  # see `probabilities`
    prob_b: Floats = field(default_factory=lambda: np.empty(0))
    softmax: bool = False  # whether those are of one
    intercept_scaling: float = 1.0  # the constant feature, of which the intercept is a multiple
    # The size of the terms of a mean row's decision value, over those values' deviation.
    cancellation: float | None = None
    certificate: Certificate = IMPORTED
    n_iter: int = 0
    # For warm starts, and never stored: the dual variables, with a column for each training row.
    duals: Sparse | None = None

    def as_warm_start(self, numbers: Indices) -> Self:
        """Only what a later fit needs, with each training row known by its number."""
        duals: Any = self.duals
        shape = duals.shape[0], int(numbers.max()) + 1
        duals = sp.csr_array((duals.data, numbers[duals.indices], duals.indptr), shape)
        # Many weights follow from the variables, unless a penalty has made most of them zero.
        coef: Matrix = self.coef
        if coef.shape[1] > LARGEST:
            coef = sp.csr_array(coef) if np.mean(coef != 0) < 0.1 else NO_VECTORS
        return replace(self, coef=coef, duals=duals, certificate=IMPORTED)

    def values(self, X: Matrix) -> Floats:
        """A column for each function. They are not finite unless X is, which goes unchecked."""
        if isinstance(self.coef, np.ndarray):
            out = Design(X).times(np.ascontiguousarray(self.coef.T, np.float64))
        else:
            out = dense(X @ self.coef.T)  # type: ignore[operator]
        out += self.intercept
        return out

    def decisions(self, values: Floats) -> Floats:
        return values if self.matrix or values.shape[1] > 1 else values.reshape(-1)

    def predictions(self, values: Floats) -> Any:
        if self.classes is None:
            return self.decisions(values)
        return against_rest.predictions(values, self.classes, self.matrix)

    def probabilities(self, values: Floats) -> Floats:
        calibration = Calibration(self.prob_a, self.prob_b, self.softmax)
        return against_rest.probabilities(values, calibration, self.matrix)
