"""The evidence that a fit leaves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto

import numpy as np

from softhull._arrays import Records
from softhull._pickling import PickledByPublicName


class Reason(StrEnum):
    """docs/certificate.md explains each. A certificate holds the plain string, which is equal.

    Model files hold a reason's position, so a new one goes last.
    """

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
    RESTRICTED = auto()  # optimal within a ReducedSet's span


CUT_SHORT = Reason.MAX_ITER, Reason.MAX_TIME  # by a limit of the user's
STATIONARY = Reason.OPTIMAL, Reason.INDEFINITE, Reason.RESTRICTED  # the KKT conditions hold

# A fit's parts as an array. A reason is a position in REASONS, so zero is "optimal".
REASONS = tuple(map(str, Reason))
_SOLVED = 0, REASONS.index(Reason.RESTRICTED)
FIGURES = "primal", "dual", "gap", "violation"
TABLE = np.dtype([*((name, "f8") for name in FIGURES), ("reason", "u1")])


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
        "optimal", or why not; docs/certificate.md lists the reasons. A ReducedSet that is optimal
        among the models on its vectors has "restricted".
    parts : tuple of Certificate
        One for each decision function. The fields above are the worst part's, and
        `violation` is the greatest of any.
    """

    __slots__ = ("_table",)  # which stands for `parts` until they are asked for

    converged: bool
    primal: float
    dual: float
    gap: float
    violation: float
    reason: str
    parts: tuple["Certificate", ...] = field(default_factory=tuple, repr=False)

    def _parts_on_demand(self, name: str) -> tuple["Certificate", ...]:
        if name != "parts":
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        parts = tuple(map(_part, table_of(self).tolist()))
        vars(self)["parts"] = parts
        return parts

    vars()["__getattr__"] = _parts_on_demand  # hidden from mypy, which would then allow any name

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "parts": self.parts}


def record(part: Certificate) -> tuple[float, float, float, float, int]:
    return part.primal, part.dual, part.gap, part.violation, REASONS.index(part.reason)


def _part(record: tuple[float, float, float, float, int]) -> Certificate:
    primal, dual, gap, violation, code = record
    return Certificate(code in _SOLVED, primal, dual, gap, violation, REASONS[code])


def worst(table: Records) -> Certificate:
    failed = (table["reason"] != _SOLVED[0]) & (table["reason"] != _SOLVED[1])
    gaps = np.where(failed, table["gap"], -1) if failed.any() else table["gap"]
    return _part(table[gaps.argmax()].item())


def of_table(table: Records) -> Certificate:
    whole = worst(table)
    vars(whole)["violation"] = float(table["violation"].max())
    del vars(whole)["parts"]
    object.__setattr__(whole, "_table", table)
    return whole


def table_of(whole: Certificate) -> Records:
    table: Records | None = getattr(whole, "_table", None)
    return np.array(list(map(record, whole.parts)), TABLE) if table is None else table


def reasons(table: Records) -> set[str]:
    return {REASONS[code] for code in np.bincount(table["reason"]).nonzero()[0]}


def combined(parts: Sequence[Certificate]) -> Certificate:
    return of_table(np.array(list(map(record, parts)), TABLE))


# Of a model that another library fitted.
IMPORTED = combined(
    [Certificate(False, math.inf, -math.inf, math.inf, math.inf, str(Reason.IMPORTED))]
)
# Of a constant function that has no loss.
EXACT = Certificate(True, 0.0, 0.0, 0.0, 0.0, str(Reason.OPTIMAL))
