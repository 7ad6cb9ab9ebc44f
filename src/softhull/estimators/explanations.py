"""What to tell users about a fit that is not certified."""

from collections.abc import Mapping, Sequence
from typing import Any

from softhull.models.training import Machine, Space

_ADVICE = {
    "max_iter": "Solver terminated early (max_iter={max_iter}).  Consider pre-processing your data "
    "with StandardScaler or MinMaxScaler. Or raise max_iter.",
    "max_time": "The fit ran out of time (max_time={max_time}). Raise max_time, or scale the data.",
    "stalled": "The solver stalled on an ill-conditioned problem. Scale the data, or {relax}.",
    "precision": "Rounding in float64 keeps the fit from reaching tol={tol}. Scale the data, "
    "{relax}, or raise tol.",
    "unbounded": "No model fits these rows without error, as an infinite C demands, so this "
    "one is for a large finite C. Choose a smaller C.",
    "trivial": "At nu={nu} the soft hull of the rows contains the origin, so the model is trivial. "
    "Raise nu, or use the rbf kernel or SVDD.",
}

_WIDE_GAP = (
    "The KKT conditions hold to tol, but the relative duality gap is {gap:.2g}: the problem is so "
    "ill-conditioned that the least error weighs heavily. Scale the data, or {relax}."
)

_TINY_GAMMA = (
    "gamma={gamma_:.3g} is so small for this data that rounding in float64 hides the differences "
    "between kernel values. Raise gamma, or use gamma='scale'."
)

_INDEFINITE = (
    "The kernel is not symmetric and positive semidefinite: the fit saw negative curvature. The "
    "problem is not convex, so the model may not be its optimum and the duality gap is unbounded. "
    "Use a positive semidefinite kernel, such as rbf."
)


def doubts(
    parameters: Mapping[str, Any], space: Space, machines: Sequence[Machine], polished: bool
) -> list[str]:
    """One message for each kind of trouble, with the figures of its worst case."""
    settings = dict(parameters)
    settings["relax"] = (
        "lower C" if "C" in settings else "raise nu" if "nu" in settings else "raise the budget"
    )
    messages = [_INDEFINITE] if any(machine.negative_curvature for machine in machines) else []
    for reason, advice in _ADVICE.items():
        parts = [m.certificate for m in machines if m.certificate.reason == reason]
        if parts:
            worst = max(parts, key=lambda part: part.gap)
            where = f" in the worst of {len(parts)} such pairs" if len(machines) > 1 else ""
            messages.append(
                f"{advice.format(**settings)} The relative duality gap is {worst.gap:.2g} and the "
                f"KKT violation {worst.violation:.2g}{where}."
            )
    # With a violation below 1e-6, the model is exact for targets moved by that little.
    gaps = [
        m.certificate.gap
        for m in machines
        if m.certificate.converged and m.certificate.violation > 1e-6
    ]
    if polished and max(gaps, default=0) > max(settings["tol"], 1e-3):
        messages.append(_WIDE_GAP.format(gap=max(gaps), **settings))
    if settings["kernel"] == "rbf" and 0 < space.reach < 1e-13:
        messages.append(_TINY_GAMMA.format(**settings))
    return messages
