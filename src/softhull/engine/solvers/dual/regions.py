"""Block SMO on one region at a time, for a large problem whose rows lie on separate islands.

A round then costs a pass over its region alone, and its working set holds variables that interact.
Only the sum constraints tie the islands together. So the worst violators from everywhere visit each
region, and take up what it sheds. No island is cut, since sweeps would carry changes across a cut
only slowly.
"""

import math
from dataclasses import replace

import numpy as np

from softhull import _core
from softhull._arrays import Indices
from softhull.engine.settings import Settings
from softhull.engine.solvers.dual.iterate import Iterate
from softhull.engine.solvers.dual.method import Limits
from softhull.engine.solvers.dual.smo import block_smo

# These are all tuned.
_REGION = 5000  # Small islands are joined up to so many variables.
_LARGEST_SHARE = 0.5  # If one region has more of them, sweeps save too little.
_VISITORS = 1024
_FRACTION = 0.2  # A sweep aims at this share of the violation that it starts from.
_STALE = 0.01  # At this share of their worst error, float32 residuals would begin to mislead.


def _regions(islands: Indices) -> Indices:
    """The number of each variable's."""
    sizes = np.bincount(islands)
    region = np.empty(len(sizes), np.int64)
    number = 0
    held = 0
    for island in np.argsort(-sizes, kind="stable"):
        region[island] = number
        held = held + sizes[island]
        if held >= _REGION:
            number += 1
            held = 0
    return region[islands]


def has_regions(iterate: Iterate, settings: Settings) -> bool:
    """A fit that may well be cut short has none, since it must not leave any untouched."""
    islands = iterate.matrix.islands
    if islands is None or settings.max_steps < math.inf:
        return False
    if not settings.has_time_for(iterate.matrix.block_work(len(islands), len(islands))):
        return False
    return bool(np.bincount(_regions(islands)).max() <= _LARGEST_SHARE * len(islands))


def sweep_regions(iterate: Iterate, limits: Limits, settings: Settings) -> bool:
    """A `Method`, which visits each region once."""
    steps = iterate.steps
    in_float32 = iterate.matrix is not iterate.problem.matrix
    if in_float32 and iterate.point.violation() < _STALE * iterate.error:
        iterate.refresh()
    first = iterate.point.violation()
    if first <= limits.violation:
        return True
    iterate.report(first, limits.violation, settings)
    own = limits._replace(violation=max(limits.violation, _FRACTION * first))
    assert iterate.matrix.islands is not None
    regions = _regions(iterate.matrix.islands)
    visitors = np.empty(_VISITORS, np.int64)
    for number in range(regions.max() + 1):
        members = regions == number
        members[visitors[: _core.select(*iterate.point, regions[:0], visitors)]] = True
        _solve_region(iterate, members.nonzero()[0], own, replace(settings, progress=None))
    return iterate.steps > steps


def _solve_region(iterate: Iterate, among: Indices, limits: Limits, settings: Settings) -> None:
    beta = iterate.beta[among]
    residual = iterate.residual[among]
    iterate.momentum = None  # which was gathered in another region
    block_smo(iterate, limits, settings, among)
    change = iterate.beta[among] - beta
    moved = change.nonzero()[0]
    everything = iterate.problem.everything
    iterate.residual[among] = residual
    iterate.residual -= iterate.matrix.product(everything, among[moved], change[moved])
    iterate.work += iterate.matrix.product_work(len(everything), len(moved))
