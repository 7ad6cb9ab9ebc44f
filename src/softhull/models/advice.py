"""What to tell users about a fit that is not certified."""

from collections.abc import Sequence

from softhull.kernels.builtin import DistanceKernel
from softhull.models.formulation import DecisionFunction, Formulation, Training
from softhull.solver.certificate import Reason

# A converged fit warns of a gap above this and `tol`. With a violation below the second figure it
# does not, since the model is then exact for targets that are moved by so little.
_WIDE, _EXACT = 1e-3, 1e-6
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


def convergence_warnings(
    formulation: Formulation, functions: Sequence[DecisionFunction], training: Training
) -> list[str]:
    """One message for each kind of trouble, with the figures of its worst case."""
    kernel, over_rows, _, settings = training
    quoted = vars(formulation) | vars(settings) | {"max_iter": settings.max_steps}
    quoted |= {"remedy": formulation.remedy, "gamma": kernel.gamma}
    certificates = [function.certificate for function in functions]
    messages = [_INDEFINITE] if any(f.negative_curvature for f in functions) else []
    for reason in _ADVICE:
        parts = [part for part in certificates if part.reason == reason]
        if parts and reason not in formulation.explained:
            worst = max(parts, key=lambda part: part.gap)
            where = f" in the worst of {len(parts)} such pairs" if len(functions) > 1 else ""
            messages.append(
                f"{_ADVICE[reason].format(**quoted)} The relative duality gap is {worst.gap:.2g} "
                f"and the KKT violation {worst.violation:.2g}{where}."
            )
    gap = max((c.gap for c in certificates if c.converged and c.violation > _EXACT), default=0)
    if settings.polish and gap > max(settings.tol, _WIDE):
        messages.append(_WIDE_GAP.format(gap=gap, **quoted))
    if isinstance(kernel, DistanceKernel) and 0 < over_rows.reach < _LEAST_REACH:
        messages.append(_TINY_GAMMA.format(**quoted))
    return messages + formulation.remarks(functions, training)
