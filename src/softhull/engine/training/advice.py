"""What to tell users about a fit that is not certified."""

from typing import Any

import numpy as np

from softhull._arrays import Floats
from softhull.engine import certificate
from softhull.engine.certificate import REASONS, Reason
from softhull.engine.kernels.builtin import DistanceKernel
from softhull.engine.solvers.dual.problem import Settings
from softhull.engine.training.formulations.base import Formulation, Training
from softhull.engine.training.functions import DecisionFunctions

# A converged fit warns of a gap above this and `tol`. With a violation below the second figure it
# does not, since the model is then exact for targets that are moved by so little.
_WIDE = 1e-3
_EXACT = 1e-6
_LEAST_REACH = 1e-13  # Kernel values then differ from 1 only in their last three digits.

_ADVICE = {
    Reason.MAX_ITER: "Solver terminated early (max_iter={max_iter}).  Consider pre-processing your "
    "data with StandardScaler or MinMaxScaler. Or raise max_iter.",
    Reason.MAX_TIME: "The fit ran out of time (max_time={max_time}). Raise max_time, or scale the "
    "data.",
    Reason.STALLED: "The solver stalled on an ill-conditioned problem. Scale the data, or "
    "{remedy}.",
    Reason.PRECISION: "Rounding in float64 keeps the fit from reaching tol={tol}. Scale the data, "
    "{remedy}, or raise tol.",
    Reason.UNBOUNDED: "No model fits these rows without error, as an infinite C demands, so this "
    "one is for a large finite C. Choose a smaller C.",
    Reason.TRIVIAL: "At nu={nu} the soft hull of the rows contains the origin, so the model is "
    "trivial. Raise nu, or use the rbf kernel or SVDD.",
}

_WIDE_GAP = (
    "The KKT conditions hold to tol, but the relative duality gap is {gap:.2g}: the problem is so "
    "ill-conditioned that the least error weighs heavily. Scale the data, or {remedy}."
)

_TINY_GAMMA = (
    "gamma={gamma:.3g} is so small for this data that rounding in float64 hides the differences "
    "between kernel values. Raise gamma, or use gamma='scale'."
)

_INDEFINITE = (
    "The kernel is not symmetric and positive semidefinite: the fit saw negative curvature. The "
    "problem is not convex, so the model may not be its optimum and the duality gap is unbounded. "
    "Use a positive semidefinite kernel, such as rbf."
)


def tube_warnings(epsilon: float, y: Floats) -> list[str]:
    """`y` has the targets with weight. A constant within epsilon of them all is optimal."""
    ranges = np.atleast_1d(np.ptp(y, axis=0))
    inside = np.flatnonzero((ranges > 0) & (ranges <= 2 * epsilon))
    if not len(inside):
        return []
    which = f" of output {inside[0]}" if len(ranges) > 1 else ""
    return [
        f"The tube holds every target{which}, so the model learns nothing: epsilon={epsilon:g} is "
        f"at least half of their range, {ranges[inside[0]]:.3g}. Lower epsilon, or "
        "scale the targets."
    ]


def unfinished_warnings(
    table: Any,
    settings: Settings,
    remedy: str,
    unit: str | None,
    **parameters: object,
) -> list[str]:
    """One for each reason, with the figures of its worst case. `unit` names several problems."""
    quoted = parameters | vars(settings) | {"max_iter": settings.max_steps, "remedy": remedy}
    messages = []
    present = certificate.reasons(table)
    for reason, advice in _ADVICE.items():
        if reason in present:
            worst = certificate.worst(parts := table[table["reason"] == REASONS.index(reason)])
            kkt = f" and the KKT violation {worst.violation:.2g}" * (worst.violation != worst.gap)
            where = f" in the worst of {len(parts)} such {unit}" if unit else ""
            messages.append(
                f"{advice.format(**quoted)} The relative duality gap is "
                f"{worst.gap:.2g}{kkt}{where}."
            )
    return messages


def convergence_warnings(
    formulation: Formulation, functions: DecisionFunctions, training: Training
) -> list[str]:
    """One message for each kind of trouble, with the figures of its worst case."""
    kernel, over_rows, data, settings = training
    table = functions.certificates
    remedy = formulation.remedy
    messages = []
    if any(function.negative_curvature for function in functions.alone.values()):
        messages.append(_INDEFINITE)
    if table["reason"].any():
        explained = np.isin(table["reason"], [REASONS.index(r) for r in formulation.explained])
        unit = data.subproblems.unit if len(functions) > 1 else None
        messages += unfinished_warnings(
            table[~explained], settings, remedy, unit, **vars(formulation)
        )
    gap = table["gap"].max(where=(table["reason"] == 0) & (table["violation"] > _EXACT), initial=0)
    if settings.polish and gap > max(settings.tol, _WIDE):
        messages.append(_WIDE_GAP.format(gap=gap, remedy=remedy))
    if isinstance(kernel, DistanceKernel) and 0 < over_rows.reach < _LEAST_REACH:
        messages.append(_TINY_GAMMA.format(gamma=kernel.gamma))
    return messages + formulation.remarks(functions, training)
