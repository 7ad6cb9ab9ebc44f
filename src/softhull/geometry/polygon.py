"""The corners of a soft hull in the plane.

An edge between two known corners is split at the extreme point along its normal, until no edge
has a point beyond it. Between two nearby directions, most points keep all of their weight or none
throughout. Those are set aside, so that later splits sort only a few points.
"""

from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats, dot
from softhull.engine.solvers.dual.problem import fill


class _Undecided(NamedTuple):
    """Points that share the weight `total`; those set aside contribute `fixed` to the mean."""

    x: Floats
    y: Floats
    room: Floats
    total: float
    fixed: Floats

    def corner(self, normal: Floats) -> Floats:
        height = (normal[0] * self.x + normal[1] * self.y).round(14)
        # Ties fall to the counterclockwise end of an edge, so the point is a true corner.
        order = np.lexsort((normal[1] * self.x - normal[0] * self.y, -height))
        weight = fill(self.room, self.total, order)
        return self._with(weight)

    def _with(self, weight: Floats) -> Floats:
        return np.array([self.fixed[0] + dot(weight, self.x), self.fixed[1] + dot(weight, self.y)])

    def between(self, first: Floats, second: Floats) -> "_Undecided":
        """What is still open for the directions between two normals."""
        if len(self.x) < 64:
            return self
        x = self.x - self.x.mean()
        y = self.y - self.y.mean()
        heights = first[0] * x + first[1] * y, second[0] * x + second[1] * y
        least = np.minimum(*heights) - 1e-12
        most = np.maximum(*heights) + 1e-12
        full = least > self._last_filled(most)
        empty = most < self._last_filled(least)
        weight = self.room * full
        keep = ~(full | empty)
        fixed = self._with(weight)
        return _Undecided(
            self.x[keep], self.y[keep], self.room[keep], self.total - weight.sum(), fixed
        )

    def _last_filled(self, height: Floats) -> float:
        order = np.argsort(-height)
        return float(
            height[order[np.cumsum(self.room[order])[:-1].searchsorted(self.total - 1e-12)]]
        )


def corners(points: Floats, room: Floats, tolerance: float = 1e-13) -> Floats:
    """Counterclockwise from the leftmost. Corners within `tolerance` of an edge may be left out.

    It is relative to the points' extent on each axis.
    """
    extent = np.ptp(points, axis=0)
    extent[extent == 0] = 1
    x, y = ((points[room > 0] - points[0]) / extent).T.copy()
    everything = _Undecided(x, y, room[room > 0], 1.0, np.zeros(2))
    axes = np.array([[-1.0, 0], [0, -1], [1, 0], [0, 1]])
    known = [(everything.corner(axis), axis) for axis in axes]
    found = []
    waiting = [(known[k - 1], known[k], everything) for k in (0, 3, 2, 1)]
    while waiting:
        (start, first), (end, second), undecided = waiting.pop()
        normal = np.array([end[1] - start[1], start[0] - end[0]])
        length = float(np.hypot(*normal))
        if length <= 1e-13:
            continue
        normal = normal / length
        undecided = undecided.between(first, second)
        middle = undecided.corner(normal), normal
        if dot(normal, middle[0] - start) > tolerance:
            waiting += [(middle, (end, second), undecided), ((start, first), middle, undecided)]
        else:
            found.append(start)
    return np.asarray(points[0] + extent * np.array(found or [known[0][0]]))
