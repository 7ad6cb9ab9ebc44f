"""The soft convex hull of explicit points."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from softhull._arrays import Floats
from softhull.engine.devices.base import CPU
from softhull.engine.kernels.builtin import Linear
from softhull.engine.settings import Settings
from softhull.engine.solvers.dual.problem import Problem, fill
from softhull.engine.solvers.dual.solve import solve
from softhull.estimators.running import computing
from softhull.geometry.polygon import corners

_TOUCHING = 1e-7  # a distance below this share of the hull's extent counts as none


class Nearest(NamedTuple):
    """A point of the hull, and the nearest one of the other."""

    point: Floats
    other: Floats

    @property
    def distance(self) -> float:
        return float(np.linalg.norm(self.point - self.other))


class SoftHull:
    """All weighted means of the points in which no point's weight exceeds its mu.

    With mu of 1 it is the convex hull. As mu falls it shrinks to a centroid, and then vanishes.

    Parameters
    ----------
    points : array-like of shape (n_points, n_dimensions)
    mu : float or array-like of shape (n_points,)
        The greatest weight of each point. Together they must reach 1.
    """

    def __init__(self, points: ArrayLike, mu: ArrayLike) -> None:
        self.points = np.array(points, np.float64)
        if self.points.ndim != 2 or not self.points.size or not np.isfinite(self.points).all():
            raise ValueError(
                "points must be a finite array with a row for each point, and not empty."
            )
        mu = np.asarray(mu, np.float64)
        if mu.shape not in ((), (len(self.points),)) or not (mu >= 0).all():
            raise ValueError(f"mu must be one number or {len(self.points)}, none negative or NaN.")
        self.mu = np.broadcast_to(mu, len(self.points)).copy()
        self._room = np.minimum(self.mu, 1)
        total = float(self._room.sum())
        if total < 1 - 1e-9:
            raise ValueError(
                f"The soft hull is empty: mu sums to {total:.6g} over the points, and must reach "
                f"1. A common mu must be at least 1/{len(self.points)}."
            )
        self._room /= min(total, 1)

    def __repr__(self) -> str:
        mu = f"{self.mu[0]:.4g}" if (self.mu == self.mu[0]).all() else "one for each"
        return f"SoftHull({len(self.points)} points in {self.points.shape[1]} dimensions, mu={mu})"

    def extreme_point(self, direction: ArrayLike) -> Floats:
        """A point of the hull that lies furthest in `direction`."""
        depth = -np.einsum(
            "ij,j->i", self.points - self.points[0], self._vector(direction, "direction")
        )
        return self._mean(fill(self._room, 1.0, np.argsort(depth)))

    def vertices(self) -> Floats:
        """The corners of a two-dimensional hull, counterclockwise from the leftmost."""
        if self.points.shape[1] != 2:
            raise ValueError(f"vertices needs two dimensions, not {self.points.shape[1]}.")
        return corners(self.points, self._room)

    def contains(self, point: ArrayLike) -> bool:
        """Whether the point is in the hull, to within 1e-7 of the points' extent on each axis."""
        extent = np.ptp(self.points, axis=0)
        extent = np.where(extent > 0, extent, np.maximum(np.abs(self.points[0]) * 1e-7, 1e-300))
        offset = (self._vector(point, "point") - self.points[0]) / extent
        if np.abs(offset).max() > 2:
            return False
        return (
            SoftHull((self.points - self.points[0]) / extent, self._room).nearest(offset).distance
            <= _TOUCHING
        )

    def nearest(self, other: "SoftHull | ArrayLike") -> Nearest:
        """The nearest points of this hull and of another, or of a point.

        The result unpacks as (point, other) and has a `distance`. Hulls that overlap give a point
        that they share.
        """
        if not isinstance(other, SoftHull):
            other = SoftHull(self._vector(other, "point")[None], 1)
        self._vector(other.points[0], "other hull's points")
        points = np.vstack([self.points, other.points])
        split = len(self.points)
        zeros = np.zeros(len(points))
        with computing(None):
            matrix = CPU.training_kernel(Linear(), points, np.arange(len(points))).matrix
            scale = float(matrix.diagonal.max()) or 1.0
            problem = Problem(
                matrix,
                zeros,
                np.append(zeros[:split], -other._room),
                np.append(self._room, zeros[split:]),
                np.append(fill(self._room, 1.0), -fill(other._room, 1.0)),
                split,
                lambda _, __, squared_distance: squared_distance,
                negligible=1e-20 * scale,
            )
            solution = solve(problem, Settings(tol=1e-9))
        gap = solution.optimality.gap
        squared_distance = solution.optimality.squared_norm
        if gap > 1e-6 * squared_distance + 1e-14 * scale and squared_distance > 1e-16 * scale:
            message = f"The nearest points are inexact: {solution.certificate}"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return Nearest(self._mean(solution.beta[:split]), other._mean(-solution.beta[split:]))

    def _mean(self, weight: Floats) -> Floats:
        return np.asarray(
            self.points[0] + np.einsum("i,ij->j", weight, self.points - self.points[0])
        )

    def _vector(self, given: ArrayLike, name: str) -> Floats:
        vector = np.atleast_1d(np.asarray(given, np.float64))
        if vector.shape != self.points.shape[1:] or not np.isfinite(vector).all():
            raise ValueError(f"The {name} must have {self.points.shape[1]} finite coordinates.")
        return vector
