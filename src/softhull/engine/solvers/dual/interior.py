"""A primal-dual interior-point method, whose steps do not grow with the problem's condition.

With multipliers L of the sums and s, z >= 0 of the bounds, the optimum satisfies

    K beta + L - target = s - z,    s (beta - lower) = 0,    z (upper - beta) = 0.

Each step is Newton's for these, with the products aimed at a small positive value. Eliminating s
and z leaves a `NewtonSystem`.
"""

from collections.abc import Callable

import numpy as np

from softhull import _threads
from softhull._arrays import Floats, Mask, dot
from softhull._linalg import Breakdown
from softhull.engine.solvers.dual.kkt_systems import NewtonSystem
from softhull.engine.solvers.dual.problem import Problem

MOST_STEPS = 150  # six times what a usual problem takes
_TO_BOUNDARY = 0.995  # the share of the way to the nearest bound that a step may go, as is usual
# The weights W are capped so that V'WV stays within 1e12 of the identity beside it, which then
# keeps four digits. The cap may distort the gradient by no more than the second share.
_DAMPING = 1e-12
_MOST_DISTORTION = 1e-4
# The method ends at this relative complementarity, which leaves five digits for rounding. Under a
# huge C the normal is a small part of the objective and settles last, so the objective counts for
# at most _NORMAL_WEIGHT times |w|^2, though for no less than float64 can resolve.
_CLOSE_ENOUGH = 1e-11
_NORMAL_WEIGHT = 1e5
_LEAST_SHARE = 1e-7
_REPAIRS = 3  # Newton steps after rounding, which each meet new bounds or refine the last


Systems = Callable[[Floats, Mask], NewtonSystem]  # given the variables, and those that may move


class _Path:
    """A point near the central path, advanced by Mehrotra's predictor and corrector."""

    def __init__(self, newton: NewtonSystem, lower: Floats, upper: Floats, beta: Floats) -> None:
        self.newton = newton
        self.lower = lower
        self.upper = upper
        # The distances to the bounds are kept apart, since near a bound they would cancel.
        self.below = beta - lower
        self.above = upper - beta
        self.u = np.zeros(newton.size + len(newton.groups))
        gradient_scale = float(np.abs(newton.target).max())
        norms = newton.diagonal
        if not gradient_scale:
            gradient_scale = float(norms.mean() * np.abs(beta).mean()) or 1.0
        self.s = np.full(len(beta), gradient_scale)
        self.z = np.full(len(beta), gradient_scale)
        self._damping = min(
            _DAMPING * float(norms.mean()),
            _MOST_DISTORTION * gradient_scale / float((upper - lower).max()),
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
        below = self.below
        above = self.above
        s = self.s
        z = self.z
        beta = self.beta
        self.newton.factorise(self.weight)
        gradient = self.newton.fitted(self.u) - self.newton.target

        def direction(low: Floats | float, high: Floats | float) -> tuple[Floats, ...]:
            du, db = self.newton.step(self.u, beta, low - high - gradient)
            shrink_below = db / below
            shrink_above = db / above
            ds = low - s * (1 + shrink_below)
            dz = high - z * (1 - shrink_above)
            fastest = max(-shrink_below.min(), shrink_above.max(), -(ds / s).min(), -(dz / z).min())
            if not np.isfinite(fastest):
                raise Breakdown
            return du, db, ds, dz, _TO_BOUNDARY / np.maximum(fastest, _TO_BOUNDARY)

        du, db, ds, dz, t = direction(0.0, 0.0)
        now = self.complementarity
        reached = dot(below + t * db, s + t * ds) + dot(above - t * db, z + t * dz)
        # Mehrotra's centring: aim for the cube of the share that the predictor would leave.
        aim = (reached / now) ** 3 * now / (2 * len(s))
        du, db, ds, dz, t = direction((aim - db * ds) / below, (aim + db * dz) / above)
        self.u = self.u + t * du
        self.s = s + t * ds
        self.z = z + t * dz
        self.below = below + t * db
        self.above = above - t * db


def interior_point(
    problem: Problem, systems: Systems, interrupted: Callable[[], bool]
) -> tuple[Floats, Floats | None, int]:
    """Return a feasible beta, the system's v if there was anything to solve, and the steps."""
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
        return beta, None, 0
    newton = systems(beta, moving)
    path = _Path(newton, problem.lower[moving], problem.upper[moving], beta[moving])
    steps = 0
    closeness = 1.0
    while steps < MOST_STEPS and closeness > _CLOSE_ENOUGH:
        _threads.checkpoint()
        try:
            path.advance()
        except Breakdown:
            break
        steps += 1
        beta[moving] = path.beta
        normal = path.u[: newton.size]
        squared_norm = newton.squared_norm(normal, beta)
        complementarity = path.complementarity
        # Where the model is clearly trivial, no variable tends to a bound to be rounded to.
        if interrupted() or max(squared_norm, complementarity) < problem.negligible / 100:
            return problem.feasible_near(beta), normal, steps
        size = max(squared_norm, abs(dot(problem.target, beta)), problem.negligible)
        size = min(size, max(_NORMAL_WEIGHT * squared_norm, _LEAST_SHARE * size))
        closeness = complementarity / (size or 1.0)
    return *_rounded(problem, systems, beta, moving, path), steps


def _rounded(
    problem: Problem, systems: Systems, beta: Floats, moving: Mask, path: _Path
) -> tuple[Floats, Floats]:
    """Put variables on the bounds that they tend to, and let the free ones make up for it."""
    scale = np.minimum(path.upper - path.lower, np.abs(beta).max())
    gradient_scale = np.abs(path.newton.fitted(path.u)).max() or 1.0
    at_lower = (path.below / scale < path.s / gradient_scale) & (path.below < path.above)
    at_upper = (path.above / scale < path.z / gradient_scale) & (path.above <= path.below)
    beta[moving] = np.where(at_lower, path.lower, np.where(at_upper, path.upper, path.beta))
    weight = np.zeros(len(beta))
    u = path.u
    weight[moving] = path.weight
    factorised = None
    path_size = path.newton.size
    del path.newton  # which frees its factor
    for _ in range(_REPAIRS):
        free = moving & (beta > problem.lower) & (beta < problem.upper)
        if not free.any():
            break
        if factorised is None or (free != factorised).any():
            newton = systems(beta, free)
            factorised = free
            try:
                newton.factorise(weight[free])
            except Breakdown:
                break
        du, db = newton.step(u, beta[free], np.zeros(len(newton.target)))
        u = u + du
        beta[free] = np.clip(beta[free] + db, problem.lower[free], problem.upper[free])
    return problem.feasible_near(beta), u[:path_size]
