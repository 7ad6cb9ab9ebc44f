"""Decomposition: solve a working set by SMO, update the residuals, and shrink."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from softhull import _core, _threads
from softhull._arrays import Floats, Indices, Reals
from softhull.kernels.base import Kernel
from softhull.kernels.stored import CachedKernel
from softhull.solver.iterate import Iterate
from softhull.solver.problem import Settings

ONE_BLOCK = 2048  # this many variables are solved together, from their whole Gram matrix
_WORKING_SET = 1024
_FRACTION = 0.1  # of its violation, at which a working set counts as solved
_CACHE_FROM = 160  # multiply-adds for an entry; with fewer, storing gains nothing
_SHRINK_EVERY = 2  # rounds
_SHRINK_TO = 0.75  # shrinking must leave no more than this share
_KEEP = 0.5  # the greatest share of a working set that the next one takes over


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
    while iterate.steps < until:
        _threads.checkpoint()
        violation, enough = active.violation(), max(goal, resolution * accumulated)
        watch(violation)
        spent = settings.out_of_time() or iterate.work > most_work
        if not violation > enough or (rounds and spent):
            unhindered = not goal < violation <= enough
            break
        if settings.shrinking and rounds % _SHRINK_EVERY == 0:
            active = _shrunk(iterate, active, parked)
        _make_store(iterate, active, settings)
        moved, change = _round(iterate, active, enough, until)
        if not len(moved):
            unhindered = False
            break
        accumulated = math.hypot(accumulated, iterate.problem.kernel.rounding(moved, change))
        rounds += 1
    active.write_back(iterate)
    for group in parked:  # they catch up on the net change alone
        change = iterate.value[group.others] - group.values
        moved = change.nonzero()[0]
        update = iterate.kernel.product(group.variables, group.others[moved], change[moved])
        iterate.residual[group.variables] -= update
        iterate.work += iterate.kernel.product_work(len(group.variables), len(moved))
    iterate.note_rounding(accumulated)
    return unhindered and rounds > 0


def _round(iterate: Iterate, active: _Active, goal: float, until: float) -> tuple[Indices, Floats]:
    """Solve one block and update the active residuals. Return who moved, and by how much."""
    if active.gram is None:
        chosen = active.working_set()
        gram, goal, fraction = active.kernel.gram(active.variables[chosen]), goal / 2, _FRACTION
    else:
        chosen, gram, fraction = (
            iterate.problem.everything[: len(active.variables)],
            active.gram,
            0.0,
        )
    before = active.value[chosen]
    most = int(min(until - iterate.steps, 10_000 + 10 * len(chosen)))
    steps, curvature = _core.smo(gram, chosen, *active.state, goal, fraction, most)
    change = active.value[chosen] - before
    within = change.nonzero()[0]
    moved, change = active.variables[chosen[within]], change[within]
    iterate.steps += steps
    iterate.work += steps * (50 + len(chosen) / 2)
    iterate.least_curvature = min(iterate.least_curvature, curvature)
    if active.gram is None:
        active.residual -= active.kernel.product(active.variables, moved, change)
        iterate.work += active.kernel.block_work(len(chosen), len(chosen))
        iterate.work += active.kernel.product_work(len(active.variables), len(moved))
    else:
        update = np.empty(len(chosen))
        _core.stored_product(gram, chosen, within, _threads.count(), change, update)
        active.residual -= update
    return moved, change


def _shrunk(iterate: Iterate, active: _Active, parked: list[_Parked]) -> _Active:
    """Set aside the variables that no pair step could move now, if they are many."""
    if len(active.variables) <= _WORKING_SET // 2 or active.gram is not None:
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
    smaller.recent = smaller.variables.searchsorted(
        active.variables[active.recent[live[active.recent]]]
    )
    return smaller


def _make_store(iterate: Iterate, active: _Active, settings: Settings) -> None:
    """Keep the Gram matrix of a set that is one block, and the columns of a costly kernel."""
    count, kernel = len(active.variables), iterate.kernel
    capacity = int(settings.cache_bytes / (count * kernel.dtype.itemsize))
    if active.gram is None and count <= (ONE_BLOCK if capacity >= count else _WORKING_SET):
        active.gram, active.kernel = active.kernel.gram(active.variables), kernel
        iterate.work += kernel.block_work(count, count)
        if active.all:
            iterate.grams[kernel.dtype] = active.gram
    elif active.gram is None and active.kernel is kernel:
        costly = kernel.cost > _CACHE_FROM and kernel.features() is None
        if costly and capacity >= 2 * _WORKING_SET:
            active.kernel = CachedKernel(kernel, active.variables, capacity)
