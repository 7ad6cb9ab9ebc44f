"""The loop that gives a linear model's method its iterations, and decides when the fit ends."""

import math
from collections.abc import Callable
from typing import NamedTuple

from softhull import _threads
from softhull._arrays import Floats
from softhull.engine.certificate import Certificate, Reason
from softhull.engine.kernels.base import overflow
from softhull.engine.kernels.design import Design
from softhull.engine.settings import Settings
from softhull.engine.solvers.primal.descent import DualDescent
from softhull.engine.solvers.primal.interior import InteriorPoint
from softhull.engine.solvers.primal.l1_penalty import L1Method
from softhull.engine.solvers.primal.losses import IntervalLoss, PrimalLoss
from softhull.engine.solvers.primal.method import PrimalMethod, Start
from softhull.engine.solvers.primal.newton import second_order
from softhull.engine.solvers.primal.objective import judged, yardstick
from softhull.engine.solvers.primal.systems import LARGEST

_AIM = 0.5  # of `tol`, so that an audit with its own dual bound agrees
# A fit goes on to this gap, where all solvers' models agree, while its work stays under so many
# nominal nanoseconds and it still gains. That is in vain unless the work allows many passes.
_POLISHED = 1e-15
_POLISH_WORK = 5e6
_POLISH_PASSES = 100
# A second-order method is the first choice if it costs at most so many passes over the rows, which
# is what coordinate descent takes at best, plus a time that nobody would notice. Both are tuned.
_PASSES = 80
_UNNOTICED_WORK = 1e7
# A fit has stalled when so many steps, and as many as it took to get there, cut its gap by a tenth.
_PATIENCE = 300
_PROGRESS = 0.9
_SETTLING = 2  # further steps for a method that has met the gap, but is unsettled
_STEPS_GROW_EVERY = 20  # iterations. So max_iter=1000 allows 25,000 steps, far beyond any need.


class PrimalSolution(NamedTuple):
    w: Floats  # the best weights, with the bias's last
    f: Floats  # their decision values
    last: Start  # from which to go on
    certificate: Certificate
    iterations: int
    work: float


class _Best(NamedTuple):
    primal: float
    w: Floats
    f: Floats


def _first_method(x: Design, loss: PrimalLoss, l1: bool, start: Start) -> PrimalMethod:
    if not x.local:
        return _without_sweeps(x, loss, l1, start)
    if l1:
        if not (isinstance(loss, IntervalLoss) and loss.is_squared_hinge):
            raise ValueError("The L1 penalty takes only the squared hinge loss.")
        return L1Method(x, loss, start)
    descent = _PASSES * x.pass_work(x.count) + _UNNOTICED_WORK
    work, method = second_order(x, loss, x.count)
    return method(start) if work < descent else DualDescent(x, loss, start)


def _without_sweeps(x: Design, loss: PrimalLoss, l1: bool, start: Start) -> PrimalMethod:
    """Coordinate descent takes one row or column after another, which a cluster cannot share."""
    if l1 and x.size > LARGEST:
        raise ValueError(
            f"With device='dask', the L1 penalty takes fewer than {LARGEST:,} features. Use "
            "penalty='l2', or device='cpu'."
        )
    return InteriorPoint(x, loss, l1=True) if l1 else second_order(x, loss, x.count)[1](start)


class _Resumed(PrimalMethod):
    """Judges a start as it stands, since a method keeps only the weights or only the variables."""

    def __init__(self, x: Design, loss: PrimalLoss, l1: bool, w: Floats, beta: Floats) -> None:
        super().__init__(x, loss, w)
        self.beta = loss.feasible(beta)
        self._l1 = l1
        if l1:
            self._judge_l1()
        else:
            self._judge()

    def advance(self, goal: float, interrupted: Callable[[], bool]) -> bool:
        return False

    def successor(self) -> PrimalMethod:
        return _first_method(self.x, self.loss, self._l1, Start(self.w, self.beta))


def run_methods(
    x: Design, loss: PrimalLoss, l1: bool, settings: Settings, start: Start
) -> PrimalSolution:
    """Until the gap meets `tol`, or a limit or rounding ends the fit."""
    if start.w is None or start.beta is None:
        method = _first_method(x, loss, l1, start)
    else:
        method = _Resumed(x, loss, l1, start.w, start.beta)
    # The weights of zero are a model too, and the variables of zero a bound.
    best = _Best(loss.total(0 * method.f), 0 * method.w, 0 * method.f)
    dual = 0.0
    earlier_work = 0.0
    steps = 0
    iterations = 0
    left = 0
    small = settings.polish and _POLISH_PASSES * x.pass_work(x.count) < _POLISH_WORK
    least_gap = math.inf
    gained_at = 0
    reason = None
    while True:
        _threads.checkpoint()
        primal = method.bounds.primal
        work = earlier_work + method.work
        if not math.isfinite(sum(method.bounds)):
            raise overflow()
        if primal <= best.primal * (1 + _POLISHED):  # Near the optimum, a tie goes to the later.
            best = _Best(primal, method.w.copy(), method.f.copy())
        dual = max(dual, method.bounds.dual)
        scale = yardstick(loss, l1, best.w, best.f, best.primal)
        relative = max(best.primal - dual, 0.0) / scale
        if relative < _PROGRESS * least_gap:
            least_gap = relative
            gained_at = steps
        polishing = small and work < _POLISH_WORK and steps < gained_at + 10
        aim = min(_AIM * settings.tol, _POLISHED if polishing else 1.0)
        unsettled = steps <= gained_at + _SETTLING and method.is_unsettled(settings.tol)
        if (relative <= aim and not unsettled) or reason:
            break
        if not left and iterations >= settings.max_steps:
            reason = Reason.MAX_ITER
        elif steps and settings.out_of_time():
            reason = Reason.MAX_TIME
        elif work > settings.max_work or steps > 2 * gained_at + _PATIENCE:
            reason = Reason.STALLED
        if reason:
            break
        if settings.progress and relative > settings.tol:
            settings.progress(math.log(relative) / math.log(settings.tol))
        undone = relative > settings.tol * (1 if steps else _AIM)
        successor = method.successor() if undone else None
        if successor:
            method = successor
            earlier_work = work
        if not left:
            left = 1 + iterations // _STEPS_GROW_EVERY
            iterations += 1
        steps += 1
        left -= 1
        if not method.advance(aim * scale, settings.out_of_time):
            reason = Reason.PRECISION
    certificate = judged(loss, l1, best.w, best.f, dual, settings.tol, reason or Reason.PRECISION)
    return PrimalSolution(best.w, best.f, Start(best.w, method.beta), certificate, iterations, work)
