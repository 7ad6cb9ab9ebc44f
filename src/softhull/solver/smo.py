"""Block SMO: solve a working set by pair steps, update all residuals at once, and shrink.

Working sets and shrinking follow Joachims (1999), and the pair steps in the core Fan, Chen and Lin
(2005). docs/algorithm.md derives the step.
"""

import math
from typing import NamedTuple

import numpy as np

from softhull import _core, _threads
from softhull._arrays import Floats, Indices, Reals, dot
from softhull.kernels.matrix import KernelMatrix
from softhull.kernels.stored import CachedMatrix, is_costly
from softhull.kernels.triangle import TriangleMatrix
from softhull.solver.iterate import Iterate
from softhull.solver.method import Limits
from softhull.solver.momentum import Momentum
from softhull.solver.problem import Settings

# These are all tuned.
ONE_BLOCK = 2048  # So many variables are solved together, from their whole Gram matrix,
_CRAWLING_BLOCK = 3072  # or so many when crawling steps will repay it.
_WORKING_SET = 1024  # Its Gram matrix is 4 MB in float32.
_FRACTION = 0.1  # At this share of its violation a working set is left, as the rest has moved on.
_KEEP = 0.5  # The next working set takes over at most this share.
# If under this share of a working set moves, its violators are neighbours whom a few steps serve.
# The next is then filled up to the second share with variables from everywhere.
_CROWDED, _SPREAD = 0.1, 0.75
_MOST_MOVE = 0.9  # If this share of the first working set moves, most columns will be needed.
_SHRINK_EVERY = 2  # Rounds between tries to shrink, which costs a pass over the variables.
_SHRINK_TO = 0.75  # Shrinking must leave no more than this share, to repay the gathering.
_LEAST_ROUND = 2000  # A round may take this many steps, which dwarf its cost in Python.
_CRAWL = 20  # Beyond this many steps for each support vector, momentum pays,
_LEAST_FREE = 0.25  # if this share of the variables is free: pushes keep the others from settling.
_LEAST_SWEEP = 400  # A push follows a step for each free variable, but no fewer than these.
_DRIFT = 10  # Once momentum has cut the violation so often, parked variables are in play again.
# Progress is no longer real once the violation is this share of a residual's typical error. It is
# below 1 since the estimates are pessimistic, and `Iterate.verify` catches what passes wrongly.
_RESOLUTION = 0.05


class _Parked(NamedTuple):
    """Variables that shrinking set aside, and the values that the others had at the time."""

    variables: Indices
    others: Indices
    values: Floats


class _ActiveSet:
    """The variables still in play. Unless they are all, they are gathered into new arrays."""

    def __init__(
        self, iterate: Iterate, matrix: KernelMatrix, variables: Indices | None = None
    ) -> None:
        problem = iterate.problem
        self.matrix, self.all = matrix, variables is None
        self.variables = problem.everything if variables is None else variables
        self.state = iterate.beta, problem.lower, problem.upper, iterate.residual, problem.split
        if variables is not None:
            beta, lower, upper, residual = (array[variables] for array in self.state[:4])
            self.state = beta, lower, upper, residual, int(variables.searchsorted(problem.split))
        self.beta, self.lower, self.upper, self.residual, _ = self.state
        self.gram: Reals | None = iterate.shared.grams.get(matrix.dtype) if self.all else None
        self.recent = self.variables[:0]  # the last working set, newest members first
        self.crowded = False  # whether few of them moved

    def violation(self) -> float:
        return max([top - bottom for top, bottom in _core.extremes(*self.state)])

    def free(self) -> int:
        return int(np.count_nonzero((self.beta > self.lower) & (self.beta < self.upper)))

    def working_set(self, turn: int) -> Indices:
        """The worst violators, and free variables of the last set, which prevent zigzagging."""
        last, beta = self.recent, self.beta[self.recent]
        kept = last[(beta > self.lower[last]) & (beta < self.upper[last])][
            : int(_WORKING_SET * _KEEP)
        ]
        if self.crowded and len(self.beta) > 2 * _WORKING_SET:
            stride = -(-len(self.beta) // (int(_WORKING_SET * _SPREAD) - len(kept)))
            spread = np.arange(turn % stride, len(self.beta), stride)
            kept = np.concatenate([kept, np.setdiff1d(spread, kept, assume_unique=True)])
        chosen = np.empty(_WORKING_SET, np.int64)
        chosen = chosen[: _core.select(*self.state, kept, chosen)]
        self.recent = np.concatenate([chosen[len(kept) :], kept])
        return np.sort(chosen)

    def write_back(self, iterate: Iterate) -> None:
        if not self.all:
            iterate.beta[self.variables] = self.beta
            iterate.residual[self.variables] = self.residual


def block_smo(
    iterate: Iterate, limits: Limits, settings: Settings, among: Indices | None = None
) -> bool:
    """A `Method`, which takes at least one round. Residuals outside `among` are left stale."""
    goal, until, most_work = limits
    active = _ActiveSet(iterate, iterate.matrix, among)
    parked: list[_Parked] = []
    magnitude = iterate.problem.matrix.magnitude
    resolution = _RESOLUTION * iterate.epsilon * float(np.add.reduce(magnitude)) / len(magnitude)
    accumulated, rounds, unhindered = 0.0, 0, True
    first, unpushed = active.violation(), 0  # rounds since momentum's last push
    while iterate.steps < until:
        _threads.checkpoint()
        violation = active.violation() if rounds else first
        enough = max(goal, resolution * accumulated)
        iterate.report(violation, goal, settings)
        spent = settings.out_of_time() or iterate.work > most_work
        if not violation > enough or (rounds and spent):
            unhindered = not goal < violation <= enough
            break
        if iterate.momentum and parked and violation < first / _DRIFT:
            break
        most = math.ceil(min(_steps_in_round(iterate, active), until - iterate.steps))
        swept = bool(iterate.momentum) and _has_swept(active, unpushed)
        if settings.shrinking and _time_to_shrink(iterate, active, rounds, swept):
            active = _shrunk(iterate, active, parked)
        _make_store(iterate, active, settings)
        if swept and iterate.steps + most < until:
            pushed = iterate.problem.matrix.rounding(*_push(iterate, active))
            accumulated, unpushed = math.hypot(accumulated, pushed), 0
        allowed = iterate.steps + most
        moved, change = _round(iterate, active, enough, most)
        if not len(moved) and not swept:
            unhindered = False
            break
        accumulated = math.hypot(accumulated, iterate.problem.matrix.rounding(moved, change))
        solved = not len(moved) or (active.gram is not None and iterate.steps < allowed)
        rounds, unpushed = rounds + 1, 0 if solved else unpushed + 1
    active.write_back(iterate)
    for group in parked:  # they catch up on the net change alone
        change = iterate.beta[group.others] - group.values
        moved = change.nonzero()[0]
        whole = isinstance(active.matrix, TriangleMatrix) and active.matrix.holds(group.variables)
        matrix = active.matrix if whole else iterate.matrix
        update = matrix.product(group.variables, group.others[moved], change[moved])
        iterate.residual[group.variables] -= update
        iterate.work += iterate.matrix.product_work(len(group.variables), len(moved))
    iterate.note_rounding(accumulated)
    return unhindered and rounds > 0


def _steps_in_round(iterate: Iterate, active: _ActiveSet) -> float:
    """Rounds are long until pair steps are seen to crawl. Then momentum begins."""
    if not iterate.momentum:
        excess, count = iterate.steps - _LEAST_ROUND, len(active.variables)
        crawling = excess >= 0 and excess >= _CRAWL * int(np.count_nonzero(iterate.beta))
        crawling = crawling and iterate.matrix.definite != "no"
        if not crawling or (active.gram is None and active.free() < _LEAST_FREE * count):
            return _LEAST_ROUND + _CRAWL * min(count, ONE_BLOCK) / 4
        active.write_back(iterate)
        iterate.momentum = Momentum(iterate.beta)
    return 2 * _WORKING_SET if active.gram is None else max(_LEAST_SWEEP, active.free())


def _has_swept(active: _ActiveSet, rounds: int) -> bool:
    """Whether this many rounds can have reached every free variable."""
    return rounds > 0 and (active.gram is not None or rounds * _WORKING_SET >= active.free())


def _time_to_shrink(iterate: Iterate, active: _ActiveSet, rounds: int, swept: bool) -> bool:
    if active.gram is not None:  # Shrinking would discard the Gram matrix, so it is tried seldom.
        return swept and rounds % 3 == 0
    return swept if iterate.momentum else rounds % _SHRINK_EVERY == 0


def _round(iterate: Iterate, active: _ActiveSet, goal: float, most: int) -> tuple[Indices, Floats]:
    """Solve one block and update the active residuals. Return who moved, and by how much."""
    if active.gram is None:
        chosen = active.working_set(iterate.steps)
        gram, goal, fraction = active.matrix.gram(active.variables[chosen]), goal / 2, _FRACTION
        iterate.work += active.matrix.block_work(len(chosen), len(chosen))
    else:
        chosen = iterate.problem.everything[: len(active.variables)]
        gram, fraction = active.gram, 0.0
    before = active.beta[chosen]
    steps, curvature = _core.smo(gram, chosen, *active.state, goal, fraction, most)
    change = active.beta[chosen] - before
    within = change.nonzero()[0]
    if not iterate.steps and active.gram is None and len(within) > _MOST_MOVE * len(chosen):
        active.matrix = active.matrix.completed()
    active.crowded = len(within) < _CROWDED * len(chosen)
    iterate.steps += steps
    iterate.work += steps * (50 + len(chosen) / 2)  # a step's fixed cost, and its two passes
    iterate.least_curvature = min(iterate.least_curvature, curvature)
    return _follow(iterate, active, chosen[within], change[within])


def _push(iterate: Iterate, active: _ActiveSet) -> tuple[Indices, Floats]:
    assert iterate.momentum
    beta, lower, upper, _, split = active.state
    ahead = iterate.momentum.push(active.variables, beta, lower, upper, split)
    moved = (ahead != beta).nonzero()[0]
    change, beta[moved] = ahead[moved] - beta[moved], ahead[moved]
    return _follow(iterate, active, moved, change)


def _follow(
    iterate: Iterate, active: _ActiveSet, moved: Indices, change: Floats
) -> tuple[Indices, Floats]:
    """Update the residuals for a change of these active variables."""
    if active.gram is None:
        update = active.matrix.product(active.variables, active.variables[moved], change)
        iterate.work += active.matrix.product_work(len(update), len(moved))
    else:
        update = np.empty(len(active.variables))
        rows = iterate.problem.everything[: len(update)]
        _core.stored_product(active.gram, rows, moved, _threads.count(), change, update)
    if iterate.momentum:
        # A change d lowers the objective by d . (r - K d / 2).
        iterate.momentum.gain += dot(change, active.residual[moved] - update[moved] / 2)
    active.residual -= update
    return active.variables[moved], change


def _shrunk(iterate: Iterate, active: _ActiveSet, parked: list[_Parked]) -> _ActiveSet:
    """Set aside the variables that no pair step could move now, if they are many."""
    if len(active.variables) <= _WORKING_SET // (4 if iterate.momentum else 2):
        return active
    margin = np.empty(len(active.variables))
    _core.kkt_margin(*active.state, margin)
    live = margin <= 0
    if np.count_nonzero(live) > _SHRINK_TO * len(live):
        return active
    active.write_back(iterate)
    # A cache that holds few of its columns does better to start again on the shorter ones.
    keep = isinstance(active.matrix, CachedMatrix | TriangleMatrix) and active.matrix.holds_most
    smaller = _ActiveSet(iterate, active.matrix if keep else iterate.matrix, active.variables[live])
    smaller.crowded = active.crowded
    parked.append(_Parked(active.variables[~live], smaller.variables, smaller.beta.copy()))
    if active.gram is None:
        smaller.recent = smaller.variables.searchsorted(
            active.variables[active.recent[live[active.recent]]]
        )
    return smaller


def _make_store(iterate: Iterate, active: _ActiveSet, settings: Settings) -> None:
    """Keep the Gram matrix of a set that is one block, and the columns of a costly kernel."""
    count, matrix = len(active.variables), iterate.matrix
    capacity = int(settings.cache_bytes / (count * matrix.dtype.itemsize))
    cacheable = is_costly(matrix) and capacity >= 2 * _WORKING_SET
    largest = _CRAWLING_BLOCK if iterate.momentum else ONE_BLOCK
    if active.gram is None and count <= (largest if capacity >= count else _WORKING_SET):
        active.gram, active.matrix = active.matrix.gram(active.variables), matrix
        iterate.work += matrix.block_work(count, count)
        if active.all:
            iterate.shared.grams[matrix.dtype] = active.gram
    elif active.gram is None and active.matrix is matrix and cacheable:
        active.matrix = CachedMatrix(matrix, active.variables, capacity)
