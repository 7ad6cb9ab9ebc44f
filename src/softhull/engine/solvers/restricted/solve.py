"""The loop that takes Newton's steps within a span, and decides when the fit ends."""

import math
from dataclasses import replace
from typing import NamedTuple

from softhull import _linalg
from softhull._arrays import Floats, dot
from softhull.engine.certificate import Certificate, Reason
from softhull.engine.settings import Settings
from softhull.engine.solvers.restricted.hinges import Hinges
from softhull.engine.solvers.restricted.newton import NewtonInSpan, Point
from softhull.engine.solvers.restricted.span import Span

# A fit has stalled when so many steps leave more than this share of its gap.
_PATIENCE = 60
_PROGRESS = 0.9
_COLLAPSE = 1e-4  # of its first value: the margin of hulls that overlap
# Each earlier stage has an eighth of the rows, down to so many for each vector and so many in all.
_THINNING = 8
_LEAST_FOR_VECTOR = 50
_LEAST_STAGE = 20_000
_STAGE_TOL = 0.02


class RestrictedSolution(NamedTuple):
    point: Point
    f: Floats
    alpha: Floats  # of the last step
    certificate: Certificate
    steps: int


def solve_in_stages(
    span: Span, loss: Hinges, coef: Floats, intercept: float, settings: Settings
) -> RestrictedSolution:
    """From this function on. A sample's solution is close to that of all rows, and far cheaper."""
    count = len(loss.rows)
    point = Point(coef, intercept, -1.0 if loss.finds_margin else 0.0)
    if loss.mass and loss.two_sided:
        some = loss.sample(10_000)
        point = point._replace(width=some.best_width(span.times(some.rows, coef) + intercept))
    least = max(_LEAST_FOR_VECTOR * span.basis.size, _LEAST_STAGE)
    stages = int(math.log(max(count / least, 1), _THINNING))
    rough = replace(settings, tol=max(settings.tol, _STAGE_TOL), progress=None)
    for stage in range(stages, 0, -1):
        found = _solve(span, loss.sample(count // _THINNING**stage), point, rough)
        if found.certificate.reason != Reason.TRIVIAL:
            point = found.point
    return _solve(span, loss, point, settings.between(0.1 if stages else 0.0, 1))


def audited(
    span: Span, loss: Hinges, coef: Floats, intercept: float, settings: Settings
) -> Certificate:
    """A gap needs dual variables, which the model does not store, so they are solved for."""
    f = span.times(loss.rows, coef) + intercept
    width = loss.best_width(f)
    penalty = dot(coef, _linalg.product(span.basis.gram, coef[:, None])[:, 0]) / 2
    primal = penalty + loss.total(f, width)
    finer = replace(settings, tol=settings.tol / 100)
    dual = solve_in_stages(span, loss, coef, intercept, finer).certificate.dual / _scale(loss)
    violation = _relative_gap(primal, dual, loss.surplus(f, width, loss.cap()))
    reason = Reason.OPTIMAL if violation <= 1.02 * settings.tol else Reason.VIOLATED
    return _certificate(loss, primal, dual, violation, reason)


def _solve(span: Span, loss: Hinges, start: Point, settings: Settings) -> RestrictedSolution:
    """`tol` bounds the relative duality gap."""
    method = NewtonInSpan(span, loss, start)
    cap = loss.cap()
    best = start
    primal = math.inf
    surplus = 0.0
    dual = -math.inf
    least_gap = math.inf
    gained_at = 0
    steps = 0
    while True:
        reached, multiple = method.best_multiple()
        if reached < primal:
            primal = reached
            best = method.point.times(multiple)
            surplus = loss.surplus(method.f, best.width, cap, multiple)
        dual = max(dual, method.dual)
        gap = _relative_gap(primal, dual, surplus)
        if gap < _PROGRESS * least_gap:
            least_gap = gap
            gained_at = steps
        if gap <= settings.tol:
            reason = Reason.OPTIMAL
        elif loss.finds_margin and abs(method.point.width) < _COLLAPSE * abs(start.width):
            reason = Reason.TRIVIAL
        elif settings.out_of_time():
            reason = Reason.MAX_TIME
        elif steps >= settings.max_steps:
            reason = Reason.MAX_ITER
        elif steps > gained_at + _PATIENCE:
            reason = Reason.STALLED
        else:
            if settings.progress:
                settings.progress(math.log(min(gap, 1)) / math.log(min(settings.tol, 0.5)))
            method.newton_step(0.0, settings.out_of_time)
            steps += 1
            continue
        f = method.f if best is method.point else method.values(best)
        found = _certificate(loss, primal, dual, gap, reason)
        return RestrictedSolution(best, f, method.alpha, found, steps)


def _relative_gap(primal: float, dual: float, surplus: float) -> float:
    """`surplus` is the part of both objectives that a few extreme rows make up."""
    return max(primal - dual, 0) / max(abs(primal - surplus), abs(dual - surplus), 1e-300)


def _scale(loss: Hinges) -> float:
    """A nu-SVC's objective is reported for variables that sum to 1 in each class."""
    return (2 / loss.mass) ** 2 if loss.finds_margin else 1.0


def _certificate(
    loss: Hinges, primal: float, dual: float, violation: float, reason: Reason
) -> Certificate:
    return Certificate(
        converged=reason == Reason.OPTIMAL,
        primal=_scale(loss) * primal,
        dual=_scale(loss) * min(dual, primal),
        gap=_relative_gap(primal, dual, 0.0),
        violation=violation,
        reason=str(reason),
    )
