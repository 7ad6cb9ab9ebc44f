"""What to tell users about a fit that is not certified."""

from softhull._arrays import Records
from softhull.engine import certificate
from softhull.engine.certificate import REASONS, Reason
from softhull.engine.settings import Settings
from softhull.engine.training.data import TrainingData
from softhull.engine.training.formulations.base import Formulation
from softhull.engine.training.functions import DecisionFunctions

# A converged fit warns of a gap above this and `tol`. With a violation below the second figure it
# does not, since the model is then exact for targets that are moved by so little.
_WIDE = 1e-3
_EXACT = 1e-6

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

_INDEFINITE = (
    "The kernel is not symmetric and positive semidefinite: the fit saw negative curvature. The "
    "problem is not convex, so the model may not be its optimum and the duality gap is unbounded. "
    "Use a positive semidefinite kernel, such as rbf."
)


def convergence_warnings(
    formulation: Formulation, functions: DecisionFunctions, data: TrainingData, settings: Settings
) -> list[str]:
    """One message for each kind of trouble, with the figures of its worst case."""
    table = functions.certificates
    alone = functions.alone.values()
    messages = []
    if any(function.negative_curvature for function in alone):
        messages.append(_INDEFINITE)
    if table["reason"].any():
        unit = data.subproblems.unit if len(functions) > 1 else None
        messages += _unfinished_warnings(formulation, table, settings, unit)
    inexact = (table["reason"] == 0) & (table["violation"] > _EXACT)
    gap = table["gap"].max(where=inexact, initial=0)
    if settings.polish and gap > max(settings.tol, _WIDE):
        messages.append(_WIDE_GAP.format(gap=gap, remedy=formulation.remedy))
    messages += [function.remark for function in alone if function.remark][:1]
    return messages + formulation.remarks(functions, data)


def _unfinished_warnings(
    formulation: Formulation, table: Records, settings: Settings, unit: str | None
) -> list[str]:
    """`unit` is what the problems are called, if there are several."""
    messages = []
    for reason in sorted(certificate.reasons(table), key=REASONS.index):
        if reason not in _ADVICE or reason in formulation.explained:
            continue
        parts = table[table["reason"] == REASONS.index(reason)]
        worst = certificate.worst(parts)
        message = _ADVICE[Reason(reason)].format(
            max_iter=settings.max_steps,
            max_time=settings.max_time,
            tol=settings.tol,
            nu=formulation.stated_nu,
            remedy=formulation.remedy,
        )
        message += f" The relative duality gap is {worst.gap:.2g}"
        if worst.violation != worst.gap:
            message += f" and the KKT violation {worst.violation:.2g}"
        if unit:
            message += f" in the worst of {len(parts)} such {unit}"
        messages.append(f"{message}.")
    return messages
