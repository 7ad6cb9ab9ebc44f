"""The two objectives of a linear model, and the certificate that they give."""

import numpy as np

from softhull._arrays import Floats, dot
from softhull.engine.certificate import Certificate, Reason
from softhull.engine.solvers.primal.losses import PrimalLoss


def penalty(l1: bool, w: Floats) -> float:
    return float(np.abs(w).sum()) if l1 else dot(w, w) / 2


def objective(loss: PrimalLoss, l1: bool, w: Floats, f: Floats) -> float:
    return penalty(l1, w) + loss.total(f)


def dual_bound(conjugate: tuple[float, float], l1: bool, combined: Floats) -> float:
    """The dual objective of the best feasible multiple of beta, from its conjugate and X' beta.

    It is computed from beta alone. The primal objective less a gap would be the same number, but
    for the rounding of the primal, which a large C makes greater than the whole optimum.
    """
    linear, quadratic = conjugate
    if l1:  # whose dual asks for |X' beta| <= 1
        most = 1 / max(float(np.abs(combined).max()), 1e-300)
    else:
        most = 1.0
        quadratic += dot(combined, combined) / 2
    multiple = max(min(most, linear / (2 * quadratic)) if quadratic else min(most, 1.0), 0.0)
    return multiple * (linear - multiple * quadratic)


def yardstick(loss: PrimalLoss, l1: bool, w: Floats, f: Floats, primal: float) -> float:
    """What the gap is compared with: the objective, in which no row counts for more than a cap.

    The loss of a few extreme rows may be nearly all of the objective, and the same for every model.
    A gap that is small beside that would say nothing about the other rows.
    """
    if loss.cap == np.inf:
        return primal or 1.0
    return penalty(l1, w) + float(np.minimum(loss.by_row(f), loss.cap).sum()) or 1.0


def judged(
    loss: PrimalLoss, l1: bool, w: Floats, f: Floats, dual: float, tol: float, otherwise: Reason
) -> Certificate:
    """The certificate of these weights. Unless they meet `tol`, its reason is `otherwise`."""
    primal = objective(loss, l1, w, f)
    dual = min(dual, primal)
    violation = (primal - dual) / yardstick(loss, l1, w, f, primal)
    reason = Reason.OPTIMAL if violation <= tol else otherwise
    gap = (primal - dual) / (primal or 1.0)
    return Certificate(violation <= tol, primal, dual, gap, violation, str(reason))
