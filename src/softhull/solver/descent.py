"""Decomposition: solve a working set by SMO, update the residuals, and shrink."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from softhull import _core, _threads
from softhull._arrays import Floats, Indices, Reals, dot
from softhull.kernels.base import Kernel
from softhull.kernels.stored import CachedKernel
from softhull.solver.iterate import Iterate
from softhull.solver.momentum import Momentum
from softhull.solver.problem import Settings

ONE_BLOCK = 2048  # this many variables are solved together, from their whole Gram matrix
_WORKING_SET = 1024
_FRACTION = 0.1  # of its violation, at which a working set counts as solved
_CACHE_FROM = 160  # multiply-adds for an entry; with fewer, storing gains nothing
_SHRINK_EVERY = 2  # rounds
_SHRINK_TO = 0.75  # shrinking must leave no more than this share
_KEEP = 0.5  # the greatest share of a working set that the next one takes over
_CRAWL = 20  # steps for each support vector, beyond which momentum pays
_LEAST_SWEEP = 400  # steps between its pushes; otherwise one for each free variable
_CRAWLING_BLOCK = 3072  # ONE_BLOCK, when there are so many steps to repay the Gram matrix


class Limits(NamedTuple):
    violation: float  # among the active variables
    steps: float  # these two count from the start of the fit
    work: float


class _Parked(NamedTuple):
    """Variables that shrinking set aside, and the values that the others had at the time."""

    variables: Indices
    others: Indices
    values: Floats


class _Active:
    """The variables still in play. Unless they are all, they are gathered into new arrays."""

    def __init__(self, iterate: Iterate, kernel: Kernel, variables: Indices | None = None) -> None:
        problem = iterate.problem
        self.kernel, self.all = kernel, variables is None
        self.variables = problem.everything if variables is None else variables
        self.state = iterate.value, problem.lower, problem.upper, iterate.residual, problem.split
        if variables is not None:
            value, lower, upper, residual = (array[variables] for array in self.state[:4])
            self.state = value, lower, upper, residual, int(variables.searchsorted(problem.split))
        self.value, self.lower, self.upper, self.residual, _ = self.state
        self.gram: Reals | None = iterate.grams.get(kernel.dtype) if self.all else None
        self.recent = self.variables[:0]  # the last working set, newest members first

    def violation(self) -> float:
        return max([top - bottom for top, bottom in _core.extremes(*self.state)])

    def free(self) -> int:
        return int(np.count_nonzero((self.value > self.lower) & (self.value < self.upper)))

    def working_set(self) -> Indices:
        """The worst violators, and free variables of the last set, which prevent zigzagging."""
        last, value = self.recent, self.value[self.recent]
        kept = last[(value > self.lower[last]) & (value < self.upper[last])][
            : int(_WORKING_SET * _KEEP)
        ]
        chosen = np.empty(_WORKING_SET, np.int64)
        chosen = chosen[: _core.select(*self.state, kept, chosen)]
        self.recent = np.concatenate([chosen[len(kept) :], kept])
        return np.sort(chosen)

    def write_back(self, iterate: Iterate) -> None:
        if not self.all:
            iterate.value[self.variables] = self.value
            iterate.residual[self.variables] = self.residual


def descend(
    iterate: Iterate, limits: Limits, settings: Settings, watch: Callable[[float], None]
) -> bool:
    """Take rounds until a limit is reached or time is up. All residuals are then current.

    Returns False if rounding prevented progress.
    """
    goal, until, most_work = limits
    active = _Active(iterate, iterate.kernel)
    parked: list[_Parked] = []
    magnitude = iterate.problem.kernel.magnitude
    # Below a small part of the typical rounding error, progress is no longer real.
    resolution = 0.05 * iterate.epsilon * float(np.add.reduce(magnitude)) / len(magnitude)
    accumulated, rounds, unhindered = 0.0, 0, True
    first, unpushed = active.violation(), 0  # the latter counts rounds
    while iterate.steps < until:
        _threads.checkpoint()
        violation = active.violation() if rounds else first
        enough = max(goal, resolution * accumulated)
        watch(violation)
        spent = settings.out_of_time() or iterate.work > most_work
        if not violation > enough or (rounds and spent):
            unhindered = not goal < violation <= enough
            break
        if iterate.momentum and parked and violation < first / 10:
            break  # so slow a descent carries parked variables back into play
        most = math.ceil(min(_steps_in_round(iterate, active), until - iterate.steps))
        swept = bool(iterate.momentum) and _has_swept(active, unpushed)
        if settings.shrinking and _time_to_shrink(iterate, active, rounds, swept):
            active = _shrunk(iterate, active, parked)
        _make_store(iterate, active, settings)
        if swept and iterate.steps + most < until:
            pushed = iterate.problem.kernel.rounding(*_push(iterate, active))
            accumulated, unpushed = math.hypot(accumulated, pushed), 0
        allowed = iterate.steps + most
        moved, change = _round(iterate, active, enough, most)
        if not len(moved) and not swept:
            unhindered = False
            break
        accumulated = math.hypot(accumulated, iterate.problem.kernel.rounding(moved, change))
        solved = not len(moved) or (active.gram is not None and iterate.steps < allowed)
        rounds, unpushed = rounds + 1, 0 if solved else unpushed + 1
    active.write_back(iterate)
    for group in parked:  # they catch up on the net change alone
        change = iterate.value[group.others] - group.values
        moved = change.nonzero()[0]
        update = iterate.kernel.product(group.variables, group.others[moved], change[moved])
        iterate.residual[group.variables] -= update
        iterate.work += iterate.kernel.product_work(len(group.variables), len(moved))
    iterate.note_rounding(accumulated)
    return unhindered and rounds > 0


def _steps_in_round(iterate: Iterate, active: _Active) -> float:
    """Rounds are long until pair steps are seen to crawl. Then momentum begins.

    It waits for a set of mostly free variables, since its pushes would keep others from settling.
    """
    if not iterate.momentum:
        support = int(np.count_nonzero(iterate.value)) if iterate.steps > 2000 else 0
        crawling = iterate.steps >= 2000 + _CRAWL * support and iterate.kernel.definite != "no"
        if not crawling or (active.gram is None and 4 * active.free() < len(active.variables)):
            return 2000 + _CRAWL * min(len(active.variables), ONE_BLOCK) / 4
        active.write_back(iterate)
        iterate.momentum = Momentum(iterate.value)
    return 2 * _WORKING_SET if active.gram is None else max(_LEAST_SWEEP, active.free())


def _has_swept(active: _Active, rounds: int) -> bool:
    """Whether this many rounds can have reached every free variable."""
    return rounds > 0 and (active.gram is not None or rounds * _WORKING_SET >= active.free())


def _time_to_shrink(iterate: Iterate, active: _Active, rounds: int, swept: bool) -> bool:
    if active.gram is not None:  # which would have to be computed again
        return swept and rounds % 3 == 0
    return swept if iterate.momentum else rounds % _SHRINK_EVERY == 0


def _round(iterate: Iterate, active: _Active, goal: float, most: int) -> tuple[Indices, Floats]:
    """Solve one block and update the active residuals. Return who moved, and by how much."""
    if active.gram is None:
        chosen = active.working_set()
        gram, goal, fraction = active.kernel.gram(active.variables[chosen]), goal / 2, _FRACTION
        iterate.work += active.kernel.block_work(len(chosen), len(chosen))
    else:
        chosen = iterate.problem.everything[: len(active.variables)]
        gram, fraction = active.gram, 0.0
    before = active.value[chosen]
    steps, curvature = _core.smo(gram, chosen, *active.state, goal, fraction, most)
    change = active.value[chosen] - before
    within = change.nonzero()[0]
    iterate.steps += steps
    iterate.work += steps * (50 + len(chosen) / 2)
    iterate.least_curvature = min(iterate.least_curvature, curvature)
    return _follow(iterate, active, chosen[within], change[within])


def _push(iterate: Iterate, active: _Active) -> tuple[Indices, Floats]:
    assert iterate.momentum
    value, lower, upper, _, split = active.state
    ahead = iterate.momentum.push(active.variables, value, lower, upper, split)
    moved = (ahead != value).nonzero()[0]
    change, value[moved] = ahead[moved] - value[moved], ahead[moved]
    return _follow(iterate, active, moved, change)


def _follow(
    iterate: Iterate, active: _Active, moved: Indices, change: Floats
) -> tuple[Indices, Floats]:
    """Update the residuals for a change of these active variables."""
    if active.gram is None:
        update = active.kernel.product(active.variables, active.variables[moved], change)
        iterate.work += active.kernel.product_work(len(update), len(moved))
    else:
        update = np.empty(len(active.variables))
        rows = iterate.problem.everything[: len(update)]
        _core.stored_product(active.gram, rows, moved, _threads.count(), change, update)
    if iterate.momentum:
        iterate.momentum.gain += dot(change, active.residual[moved] - update[moved] / 2)
    active.residual -= update
    return active.variables[moved], change


def _shrunk(iterate: Iterate, active: _Active, parked: list[_Parked]) -> _Active:
    """Set aside the variables that no pair step could move now, if they are many."""
    if len(active.variables) <= _WORKING_SET // (4 if iterate.momentum else 2):
        return active
    slack = np.empty(len(active.variables))
    _core.slack(*active.state, slack)
    live = slack <= 0
    if np.count_nonzero(live) > _SHRINK_TO * len(live):
        return active
    active.write_back(iterate)
    # A cache that holds few of its columns does better to start again on the shorter ones.
    keep = isinstance(active.kernel, CachedKernel) and active.kernel.holds_most
    smaller = _Active(iterate, active.kernel if keep else iterate.kernel, active.variables[live])
    parked.append(_Parked(active.variables[~live], smaller.variables, smaller.value.copy()))
    if active.gram is None:
        smaller.recent = smaller.variables.searchsorted(
            active.variables[active.recent[live[active.recent]]]
        )
    return smaller


def _make_store(iterate: Iterate, active: _Active, settings: Settings) -> None:
    """Keep the Gram matrix of a set that is one block, and the columns of a costly kernel."""
    count, kernel = len(active.variables), iterate.kernel
    capacity = int(settings.cache_bytes / (count * kernel.dtype.itemsize))
    largest = _CRAWLING_BLOCK if iterate.momentum else ONE_BLOCK
    if active.gram is None and count <= (largest if capacity >= count else _WORKING_SET):
        active.gram, active.kernel = active.kernel.gram(active.variables), kernel
        iterate.work += kernel.block_work(count, count)
        if active.all:
            iterate.grams[kernel.dtype] = active.gram
    elif active.gram is None and active.kernel is kernel:
        costly = kernel.cost > _CACHE_FROM and kernel.local and kernel.features() is None
        if costly and capacity >= 2 * _WORKING_SET:
            active.kernel = CachedKernel(kernel, active.variables, capacity)
