"""The evidence that a fit leaves. Pickles name this module, so `Certificate` stays in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto

from softhull._pickling import PickledByPublicName


class Reason(StrEnum):
    """docs/certificate.md explains each. A certificate holds the plain string, which is equal."""

    OPTIMAL = auto()
    MAX_ITER = auto()
    MAX_TIME = auto()
    STALLED = auto()
    PRECISION = auto()
    UNBOUNDED = auto()
    TRIVIAL = auto()
    INDEFINITE = auto()
    IMPORTED = auto()
    VIOLATED = auto()
    INFEASIBLE = auto()


CUT_SHORT = Reason.MAX_ITER, Reason.MAX_TIME  # by a limit of the user's
STATIONARY = Reason.OPTIMAL, Reason.INDEFINITE  # the KKT conditions hold


@dataclass(frozen=True)
class Certificate(PickledByPublicName):
    """Evidence that a fit is optimal, or the reason why it may not be.

    Attributes
    ----------
    converged : bool
        Whether the fit is certified: the problem is convex and `violation` is at most `tol`.
    primal, dual : float
        The objective of the model, and that of its dual. The optimum lies between them.
    gap : float
        (primal - dual) relative to the larger in size. Infinite for an indefinite kernel, or
        where rounding swamps the decision values.
    violation : float
        The worst violation of the KKT conditions over all rows, on the scale of `tol`.
    reason : str
        "optimal", or why not; docs/certificate.md lists the reasons.
    parts : tuple of Certificate
        One for each pair of classes, or one in all. The fields above are the worst part's, and
        `violation` is the greatest of any.
    """

    converged: bool
    primal: float
    dual: float
    gap: float
    violation: float
    reason: str
    parts: tuple["Certificate", ...] = field(default=(), repr=False)


def combined(parts: Sequence[Certificate]) -> Certificate:
    worst = max(parts, key=lambda part: (not part.converged, part.gap))
    violation = max(part.violation for part in parts)
    return Certificate(
        worst.converged, worst.primal, worst.dual, worst.gap, violation, worst.reason, tuple(parts)
    )


# Of a model that another library fitted.
IMPORTED = combined(
    [Certificate(False, math.inf, -math.inf, math.inf, math.inf, str(Reason.IMPORTED))]
)
