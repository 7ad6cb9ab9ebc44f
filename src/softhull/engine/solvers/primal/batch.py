"""Many small classifiers with the squared hinge at once. The core solves each by Newton's method.

Only a result at the exact optimum counts. Any other is left to `extremes.solve`.
"""

from typing import NamedTuple

import numpy as np

from softhull import _core, _threads
from softhull._arrays import Floats, Mask, Records
from softhull.engine.kernels.design import Design

FIGURES = np.dtype([(name, "f8") for name in ("primal", "dual", "steps")])

MOST_STEPS = 40  # A problem takes five to fifteen.
_EXACT = 1e-13  # a relative gap that only rounding leaves


class Solutions(NamedTuple):
    """Each array has a row for each problem."""

    w: Floats
    f: Floats
    beta: Floats
    figures: Records
    converged: Mask

    def among(self, kept: Mask) -> "Solutions":
        return Solutions(
            self.w[kept], self.f[kept], self.beta[kept], self.figures[kept], self.converged[kept]
        )


def step_work(x: Design) -> float:
    """Nominal nanoseconds for one step on one problem."""
    return float(x.scatter_work(x.count) + 0.05 * x.size**3)


def solve_batch(x: Design, label: Floats, cost: Floats, start: Floats, tol: float) -> Solutions:
    w = start.copy()
    f = np.empty(label.shape)
    beta = np.empty(label.shape)
    figures = np.empty((len(label), FIGURES.itemsize // 8))
    _threads.checkpoint()
    _core.solve_linear_batch(
        x.native, x.bias, label, cost, MOST_STEPS, _threads.count(), w, f, beta, figures
    )
    found = figures.view(FIGURES).reshape(-1)
    primal = found["primal"]
    finite = np.isfinite(figures).all(axis=1)
    converged = finite & (np.abs(primal - found["dual"]) < min(_EXACT, tol) * primal)
    return Solutions(w, f, beta, found, converged)
