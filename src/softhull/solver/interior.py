"""A primal-dual interior-point method for a kernel of low rank, K = V V'.

With w = V'b, multipliers L of the sums and s, z >= 0 of the bounds, the optimum satisfies

    V w + L - target = s - z,    s (b - lower) = 0,    z (upper - b) = 0.

Eliminating all but u = (w, L) from a Newton step leaves (E + U'DU) du = U'(b + D p) - (w, sums),
where U is V beside the groups' indicators, E is 1 on w and 0 on L, D is diagonal, and p is the
step's right-hand side. So a step costs rows x rank^2, however ill-conditioned K is.
Fine and Scheinberg (2001) and Ferris and Munson (2002) solve SVMs in this way.
"""

from collections.abc import Callable

import numpy as np

from softhull import _core, _threads
from softhull._arrays import EPSILON, Floats, Indices, Mask, dot
from softhull.kernels.points import Points
from softhull.solver.problem import Problem

MOST_STEPS = 150  # six times what a usual problem takes
_TO_BOUNDARY = 0.995  # the share of the way to the nearest bound that a step may go, as is usual
# Collinear features leave the Newton matrix singular. Its diagonal grows by the least of these
# shares that lets it be factorised: from rounding, up to about half the digits.
_RIDGES = 4 * EPSILON, 1e-14, 1e-12, 1e-9
# The weights D are capped so that U'DU stays within 1e12 of the identity beside it, which then
# keeps four digits. The cap may bend the gradient by no more than the second share.
_DAMPING, _MOST_BENDING = 1e-12, 1e-4
# The method ends at this relative complementarity, which leaves five digits for rounding. Under a
# huge C the normal is a small part of the objective and settles last, so the objective counts for
# at most _NORMAL_WEIGHT times |w|^2, though for no less than float64 can resolve.
_CLOSE_ENOUGH, _NORMAL_WEIGHT, _LEAST_SHARE = 1e-11, 1e5, 1e-7
_REPAIRS = 3  # Newton steps after rounding; each is needed only if the last one met a new bound


class _Breakdown(ArithmeticError):
    """The Newton system cannot be solved in float64."""


class _Newton:
    """The Newton system for the variables `moving`, with the others held at `beta`."""

    def __init__(
        self, problem: Problem, points: Points, rows: Indices, beta: Floats, moving: Mask
    ) -> None:
        self.points, self.rows, self.rank = points, rows[moving], points.width
        split = int(np.count_nonzero(moving[: problem.split]))
        self.groups = [slice(0, split), slice(split, None)][: len(problem.groups)]
        self.target = problem.target[moving]
        held = np.where(moving, 0, beta)
        sums = [held[g].sum() - problem.start[g].sum() for g in problem.groups]
        self._held = np.append(points.combine(rows[~moving], beta[~moving]), sums)

    def gradient(self, u: Floats) -> Floats:
        return self._apply(u) - self.target

    def factorise(self, weight: Floats) -> None:
        rank, size = self.rank, self.rank + len(self.groups)
        matrix = np.zeros((size, size))
        matrix[:rank, :rank] = self.points.scatter(self.rows, weight)
        matrix[range(rank), range(rank)] += 1
        for k, group in enumerate(self.groups, rank):
            matrix[:rank, k] = self.points.combine(self.rows[group], weight[group])
            matrix[k, k] = weight[group].sum() or 1.0
        self._weight = weight
        for ridge in _RIDGES:
            self._factor = matrix[None].copy()
            self._factor[0, range(size), range(size)] *= 1 + ridge
            if _core.cholesky(self._factor, _threads.count()):
                return
        raise _Breakdown

    def step(self, u: Floats, beta: Floats, pull: Floats) -> tuple[Floats, Floats]:
        """The changes of u and of the moving variables."""
        aimed = beta + self._weight * pull
        sums = [aimed[group].sum() for group in self.groups]
        defect = np.append(self.points.combine(self.rows, aimed) - u[: self.rank], sums)
        du = defect + self._held
        _core.cholesky_solve(self._factor, du[None])
        return du, self._weight * (pull - self._apply(du))

    def _apply(self, u: Floats) -> Floats:
        out = self.points.project(self.rows, u[: self.rank])
        for k, group in enumerate(self.groups, self.rank):
            out[group] += u[k]
        return out


class _Path:
    """A point near the central path, advanced by Mehrotra's predictor and corrector."""

    def __init__(self, newton: _Newton, lower: Floats, upper: Floats, beta: Floats) -> None:
        self.newton, self.lower, self.upper = newton, lower, upper
        # The distances to the bounds are kept apart, since near a bound they would cancel.
        self.below, self.above = beta - lower, upper - beta
        self.u = np.zeros(newton.rank + len(newton.groups))
        pull = float(np.abs(newton.target).max())
        norms = newton.points.squared_norms[newton.rows]
        if not pull:
            pull = float(norms.mean() * np.abs(beta).mean()) or 1.0
        self.s, self.z = np.full(len(beta), pull), np.full(len(beta), pull)
        self._damping = min(
            _DAMPING * float(norms.mean()), _MOST_BENDING * pull / float((upper - lower).max())
        )

    @property
    def beta(self) -> Floats:
        return np.where(self.below < self.above, self.lower + self.below, self.upper - self.above)

    @property
    def complementarity(self) -> float:
        return dot(self.below, self.s) + dot(self.above, self.z)

    @property
    def weight(self) -> Floats:
        weight: Floats = 1 / (self.s / self.below + self.z / self.above + self._damping)
        return weight

    def advance(self) -> None:
        below, above, s, z, beta = self.below, self.above, self.s, self.z, self.beta
        self.newton.factorise(self.weight)
        gradient = self.newton.gradient(self.u)

        def direction(low: Floats | float, high: Floats | float) -> tuple[Floats, ...]:
            du, db = self.newton.step(self.u, beta, low - high - gradient)
            shrink_below, shrink_above = db / below, db / above
            ds, dz = low - s * (1 + shrink_below), high - z * (1 - shrink_above)
            fastest = max(-shrink_below.min(), shrink_above.max(), -(ds / s).min(), -(dz / z).min())
            if not np.isfinite(fastest):
                raise _Breakdown
            return du, db, ds, dz, _TO_BOUNDARY / np.maximum(fastest, _TO_BOUNDARY)

        du, db, ds, dz, t = direction(0.0, 0.0)
        now = self.complementarity
        reached = dot(below + t * db, s + t * ds) + dot(above - t * db, z + t * dz)
        # Mehrotra's centring: aim for the cube of the share that the predictor would leave.
        aim = (reached / now) ** 3 * now / (2 * len(s))
        du, db, ds, dz, t = direction((aim - db * ds) / below, (aim + db * dz) / above)
        self.u, self.s, self.z = self.u + t * du, s + t * ds, z + t * dz
        self.below, self.above = below + t * db, above - t * db


def interior_point(
    problem: Problem, points: Points, rows: Indices, interrupted: Callable[[], bool]
) -> tuple[Floats, Floats, int]:
    """Solve the problem with V = points[rows]. Return a feasible b, w, and the steps taken."""
    beta = problem.start.copy()
    width = problem.upper - problem.lower
    moving = width > 0
    for group in problem.groups:
        share = (beta - problem.lower)[group].sum() / (width[group].sum() or 1.0)
        if share > 0 and (beta < problem.upper)[group].any():
            beta[group] = problem.lower[group] + share * width[group]
        else:  # the sum holds the whole group at its bounds
            moving[group] = False
    moving &= (beta > problem.lower) & (beta < problem.upper)
    if not moving.any():
        return beta, points.combine(rows, beta), 0
    newton = _Newton(problem, points, rows, beta, moving)
    path = _Path(newton, problem.lower[moving], problem.upper[moving], beta[moving])
    steps, closeness = 0, 1.0
    while steps < MOST_STEPS and closeness > _CLOSE_ENOUGH:
        _threads.checkpoint()
        try:
            path.advance()
        except _Breakdown:
            break
        steps += 1
        beta[moving], normal = path.beta, path.u[: points.width]
        squared_norm, complementarity = dot(normal, normal), path.complementarity
        # Where the model is clearly trivial, no variable tends to a bound to be rounded to.
        if interrupted() or max(squared_norm, complementarity) < problem.negligible / 100:
            return problem.feasible_near(beta), normal, steps
        size = max(squared_norm, abs(dot(problem.target, beta)), problem.negligible)
        size = min(size, max(_NORMAL_WEIGHT * squared_norm, _LEAST_SHARE * size))
        closeness = complementarity / (size or 1.0)
    return *_rounded(problem, points, rows, beta, moving, path), steps


def _rounded(
    problem: Problem, points: Points, rows: Indices, beta: Floats, moving: Mask, path: _Path
) -> tuple[Floats, Floats]:
    """Put variables on the bounds that they tend to, and let the free ones make up for it."""
    scale = np.minimum(path.upper - path.lower, np.abs(beta).max())
    pull = np.abs(path.newton.gradient(path.u) + path.newton.target).max() or 1.0
    at_lower = (path.below / scale < path.s / pull) & (path.below < path.above)
    at_upper = (path.above / scale < path.z / pull) & (path.above <= path.below)
    beta[moving] = np.where(at_lower, path.lower, np.where(at_upper, path.upper, path.beta))
    weight, u = np.zeros(len(beta)), path.u
    weight[moving] = path.weight
    for _ in range(_REPAIRS):
        free = moving & (beta > problem.lower) & (beta < problem.upper)
        if not free.any():
            break
        newton = _Newton(problem, points, rows, beta, free)
        try:
            newton.factorise(weight[free])
        except _Breakdown:
            break
        du, db = newton.step(u, beta[free], np.zeros(len(newton.rows)))
        u = u + du
        beta[free] = np.clip(beta[free] + db, problem.lower[free], problem.upper[free])
    return problem.feasible_near(beta), u[: points.width]
