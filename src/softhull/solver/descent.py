"""Decomposition: solve a working set by SMO, update the residuals, and shrink."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from softhull import _core, _threads
from softhull._arrays import Floats, Indices
from softhull.kernels.base import Kernel
from softhull.kernels.stored import StoredKernel, stored
from softhull.solver.iterate import Iterate, slack
from softhull.solver.problem import Settings

_WORKING_SET = 1024
_WHOLE_UP_TO = 2048  # this many variables are solved as one block
_FRACTION = 0.1  # of its violation, at which a working set counts as solved
_SHRINK_EVERY = 4  # rounds
_SHRINK_TO = 0.7  # shrinking must leave no more than this share
_KEEP = 0.5


@dataclass(frozen=True)
class _Parked:
    """Variables that shrinking set aside, and the values that the others had at the time."""

    variables: Indices
    others: Indices
    values: Floats


class _Active:
    """The variables still in play, gathered into arrays of their own."""

    def __init__(self, iterate: Iterate, variables: Indices, kernel: Kernel) -> None:
        problem = iterate.problem
        self.variables, self.kernel = variables, kernel
        self.value, self.residual = iterate.value[variables], iterate.residual[variables]
        self.lower, self.upper = problem.lower[variables], problem.upper[variables]
        self.split = int(np.searchsorted(variables, problem.split))
        self.state = self.value, self.lower, self.upper, self.residual, self.split
        self.recent = np.empty(0, np.int64)  # the last working set, newest members first
        self.entries = 0  # kernel entries used on this set

    def violation(self) -> float:
        return max(top - bottom for top, bottom in _core.extremes(*self.state))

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
        iterate.value[self.variables] = self.value
        iterate.residual[self.variables] = self.residual


def descend(
    iterate: Iterate, goal: float, until: float, settings: Settings, watch: Callable[[float], None]
) -> bool:
    """Take rounds until the active variables violate by at most `goal`, or `until` steps in all.

    It also ends when time is up, and with False when rounding prevents progress. All residuals
    are then current.
    """
    active = _Active(iterate, iterate.everything, iterate.kernel)
    parked: list[_Parked] = []
    # Below a small part of the typical rounding error, progress is no longer real.
    resolution = 0.05 * iterate.epsilon * float(iterate.problem.kernel.magnitude.mean())
    accumulated, rounds, unhindered = 0.0, 0, True
    while iterate.steps < until:
        _threads.checkpoint()
        violation, enough = active.violation(), max(goal, resolution * accumulated)
        watch(violation)
        if not violation > enough or (rounds and settings.out_of_time()):
            unhindered = not goal < violation <= enough
            break
        if settings.shrinking and rounds % _SHRINK_EVERY == 0:
            active = _shrunk(iterate, active, parked)
        whole = _keep_if_worthwhile(iterate, active, settings)
        chosen = np.arange(len(active.variables)) if whole else active.working_set()
        before, members = active.value[chosen], active.variables[chosen]
        steps, curvature = _core.smo(
            active.kernel.gram(members),
            chosen,
            *active.state,
            enough if whole else enough / 2,
            0.0 if whole else _FRACTION,
            int(min(until - iterate.steps, 10_000 + 10 * len(chosen))),
        )
        change = active.value[chosen] - before
        moved = np.flatnonzero(change)
        iterate.steps += steps
        iterate.least_curvature = min(iterate.least_curvature, curvature)
        if not len(moved):
            unhindered = False
            break
        members, change = members[moved], change[moved]
        active.residual -= active.kernel.product(active.variables, members, change)
        accumulated = math.hypot(accumulated, iterate.kernel.rounding(members, change))
        entries = len(moved) * len(active.variables) + len(chosen) ** 2
        active.entries += entries
        iterate.work += 0.01 * entries * active.kernel.cost + steps * (50 + len(chosen) / 2)
        rounds += 1
        STATS["rounds"] += 1
        STATS["entries"] += entries
    active.write_back(iterate)
    for group in parked:  # they catch up on the net change alone
        change = iterate.value[group.others] - group.values
        moved = np.flatnonzero(change)
        update = iterate.kernel.product(group.variables, group.others[moved], change[moved])
        iterate.residual[group.variables] -= update
        STATS["catch"] += len(moved) * len(group.variables)
    iterate.note_rounding(accumulated)
    STATS["descents"] += 1
    return unhindered and rounds > 0


import collections

STATS = collections.Counter()


def _shrunk(iterate: Iterate, active: _Active, parked: list[_Parked]) -> _Active:
    """Set aside the variables that no pair step could move now, if they are many."""
    if len(active.variables) <= _WORKING_SET:
        return active
    live = slack(*active.state) <= 0
    if np.count_nonzero(live) > _SHRINK_TO * len(live):
        return active
    active.write_back(iterate)
    parked.append(_Parked(active.variables[~live], active.variables[live], active.value[live]))
    smaller = _Active(iterate, active.variables[live], active.kernel)
    smaller.recent = (np.cumsum(live) - 1)[active.recent[live[active.recent]]]
    return smaller


def _keep_if_worthwhile(iterate: Iterate, active: _Active, settings: Settings) -> bool:
    """Store the active Gram matrix if it is small, or once recomputing it has cost as much.

    Say whether the active variables are few enough to be one working set.
    """
    count, kernel = len(active.variables), active.kernel
    fits = count**2 * kernel.dtype.itemsize <= settings.cache_bytes
    whole = count <= (_WHOLE_UP_TO if fits else _WORKING_SET)
    costly = kernel.cost > 2 * StoredKernel.cost and active.entries > count**2 / 2
    if kernel is iterate.kernel and (whole or (fits and costly)):
        active.kernel = stored(kernel, active.variables)
    return whole
