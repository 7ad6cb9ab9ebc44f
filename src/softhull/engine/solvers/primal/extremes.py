"""Linear problems whose numbers float64 cannot resolve, solved by way of milder ones.

A milder problem only suggests weights and dual variables. The certificate is always that of the
problem as it was stated.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats, Indices, dot
from softhull.engine.certificate import Certificate, Reason
from softhull.engine.kernels.design import Design
from softhull.engine.settings import Settings
from softhull.engine.solvers.primal.losses import IntervalLoss, PrimalLoss
from softhull.engine.solvers.primal.method import Start
from softhull.engine.solvers.primal.objective import dual_bound, judged, objective
from softhull.engine.solvers.primal.solve import PrimalSolution, run_methods

_AUDIT_TOL = 0.01  # of `tol`, to which an audit finds the optimum
_FAR = 1e3  # times the typical target, and the factor by which that limit grows
# Values of C |x|^2, relative to the decision values' scale, at which a failed fit is tried again.
# The first is the hard margin for nearly all data, and the later ones keep more digits.
_MILDER_STIFFNESS = 1e11, 1e8, 1e5
# Rows on the margin fall short of it by their rounding, which a huge C magnifies. Weights that are
# longer by one of these shares clear it.
_LENGTHENINGS = 0.0, 1e-14, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4, 1e-2


def solve(
    x: Design, loss: PrimalLoss, l1: bool, settings: Settings, start: Start
) -> PrimalSolution:
    """Minimise |w|^2 / 2, or with `l1` |w|_1, plus the loss. `tol` bounds the relative gap."""
    limit = _FAR * loss.typical_error
    while True:
        nearer = _drawn_in(loss, limit)
        solution = _with_milder_costs_in_reserve(x, nearer.loss, l1, settings, start)
        if nearer.is_exact_for(solution.f):
            return solution._replace(certificate=nearer.restored(solution.certificate))
        start = solution.last
        limit *= _FAR


def audited(x: Design, loss: PrimalLoss, l1: bool, w: Floats, settings: Settings) -> Certificate:
    """The certificate of these weights, with the bound of a finer fit that starts from them."""
    f = x.values(w)
    limit = _FAR * loss.typical_error
    finer = replace(settings, tol=_AUDIT_TOL * settings.tol)
    while True:
        nearer = _drawn_in(loss, limit)
        optimum = _with_milder_costs_in_reserve(x, nearer.loss, l1, finer, Start(w))
        if nearer.is_exact_for(f) and nearer.is_exact_for(optimum.f):
            dual = optimum.certificate.dual
            return nearer.restored(
                judged(nearer.loss, l1, w, f, dual, settings.tol, Reason.VIOLATED)
            )
        limit *= _FAR


class _Nearer(NamedTuple):
    """A loss whose far targets have been drawn in.

    A sentinel such as 99999999 leaves the objective no digits for the other rows. But beyond its
    interval, a loss that is not squared has a constant slope. So moving a far target closer changes
    the objective by a constant, for as long as the row's decision value does not pass it.
    """

    loss: PrimalLoss
    rows: Indices  # whose targets were moved
    targets: Floats  # where those are now
    constant: float

    def is_exact_for(self, f: Floats) -> bool:
        return not len(self.rows) or bool((f[self.rows] / self.targets < 0.5).all())

    def restored(self, certificate: Certificate) -> Certificate:
        if not self.constant:
            return certificate
        primal = certificate.primal + self.constant
        gap = certificate.gap * certificate.primal / primal
        return replace(certificate, primal=primal, dual=certificate.dual + self.constant, gap=gap)


def _drawn_in(loss: PrimalLoss, limit: float) -> _Nearer:
    unchanged = _Nearer(loss, np.empty(0, np.int64), np.empty(0), 0.0)
    if not isinstance(loss, IntervalLoss) or loss.squared:
        return unchanged
    excess = np.maximum(loss.low - limit, 0) + np.minimum(loss.high + limit, 0)
    if not excess.any():
        return unchanged
    targets = limit * np.sign(excess)
    low = np.where(excess, targets, loss.low)
    high = np.where(excess, targets, loss.high)
    rows = np.flatnonzero(excess * loss.cost)
    constant = dot(loss.cost_of(excess), np.abs(excess))
    return _Nearer(replace(loss, low=low, high=high), rows, targets[rows], constant)


def _with_milder_costs_in_reserve(
    x: Design, loss: PrimalLoss, l1: bool, settings: Settings, start: Start
) -> PrimalSolution:
    """Beyond some C the solution hardly changes, while the methods' systems lose all their digits.

    So if rounding ends a fit, it is repeated with smaller costs. Where those already give the hard
    margin, their dual variables certify it for the stated costs too.
    """
    best = run_methods(x, loss, l1, settings, start)
    if not _is_defeated(best):
        return best
    best = _combined(x, loss, l1, settings, best, best, 1.0)
    lengths = np.sqrt(x.squared_norms) if l1 else x.squared_norms
    stiffness = float(np.mean(loss.cost * lengths)) / (1.0 if loss.ridge else loss.scale)
    finer = replace(settings, tol=settings.tol / 10, progress=None)
    for milder in _MILDER_STIFFNESS:
        if stiffness > 10 * milder and _is_defeated(best) and not settings.out_of_time():
            factor = milder / stiffness
            other = run_methods(x, replace(loss, cost=factor * loss.cost), l1, finer, Start())
            best = _combined(x, loss, l1, settings, best, other, factor)
    return best


def _is_defeated(solution: PrimalSolution) -> bool:
    return solution.certificate.reason in (Reason.PRECISION, Reason.STALLED)


def _combined(
    x: Design,
    loss: PrimalLoss,
    l1: bool,
    settings: Settings,
    best: PrimalSolution,
    other: PrimalSolution,
    factor: float,
) -> PrimalSolution:
    """The better weights and bound of the two. The other had `factor` times the costs."""
    w = best.w
    f = best.f
    primal = best.certificate.primal
    for share in _LENGTHENINGS:
        longer: Floats = other.w * (1 + share)
        values = x.values(longer)
        reached = objective(loss, l1, longer, values)
        if reached < primal:
            w = longer
            f = values
            primal = reached
    dual = best.certificate.dual
    assert other.last.beta is not None
    for beta in other.last.beta, loss.feasible(other.last.beta / factor):
        dual = max(dual, dual_bound(loss.conjugate(beta), l1, x.combine(beta)))
    certificate = judged(loss, l1, w, f, dual, settings.tol, Reason(best.certificate.reason))
    work = best.work if other is best else best.work + other.work
    return PrimalSolution(w, f, Start(w, best.last.beta), certificate, best.iterations, work)
