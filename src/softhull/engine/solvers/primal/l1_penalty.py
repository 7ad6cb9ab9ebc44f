"""The L1 penalty with the squared hinge, which selects features:

    minimise over w     |w|_1 + sum cost max(0, 1 - y f)^2.

Each iteration checks all features, and solves on a working set: those in use, and the worst
violators. Coordinate descent serves for that until it has cost what Newton's method would.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from softhull import _core, _linalg, _threads
from softhull._arrays import Floats, Indices, dot
from softhull.engine.kernels.design import Design
from softhull.engine.solvers.primal.interior import InteriorPoint, interior_work
from softhull.engine.solvers.primal.losses import IntervalLoss
from softhull.engine.solvers.primal.method import PrimalMethod, Start
from softhull.engine.solvers.primal.systems import LARGEST, Systems

# These are all tuned.
_LEAST_NEW = 100  # features that may join a working set
_GROWTH = 1.0  # or so many for each feature in use
_REDUCTION = 0.01  # of the gap, at which a working set is left
_AIM = 0.3  # of the goal, since a sweep sees each violation before the later steps add to it
_JOINING = 5  # times `tol`, by which an unused feature's gradient may exceed the penalty's slope
_RUNS = 6  # of sweeps over its working set, in one iteration
_SWEEPS = 10  # in each run
_HEAVY = 60  # longest columns, which take a Newton step together after each run
_USUAL_SWEEPS = 3000  # in a whole fit, in passes over the working set
_STEPS = 4  # of Newton's in one iteration
_USUAL_STEPS = 25  # of Newton's in a whole fit
_RESCUE = 2  # The interior-point method runs once the others have cost so many times what it would.
_NEAR = 0.8  # Its working set keeps the features whose gradient has at least this size.
_SUFFICIENT = 0.01  # Armijo's share of the predicted fall
_HALVINGS = 40  # the most in one line search
# Levenberg's damping, as shares of the curvature that all rows would give.
_MOST_DAMPING = 1e-2
_LEAST_DAMPING = 1e-12


class L1Method(PrimalMethod):
    loss: IntervalLoss
    entry_work = 1.0

    def __init__(self, x: Design, loss: IntervalLoss, start: Start) -> None:
        super().__init__(x, loss, start.w)
        self._swept = 0.0
        self._damping = _LEAST_DAMPING
        self._interior = False
        self._whole = Systems(x, loss)
        if start.w is None and x.bias:
            # The best intercept comes first. Until then, frequent features seem to matter most.
            negative_gradient = 2 * x.bias * dot(loss.cost, np.sign(loss.low))
            self.w[-1] = (negative_gradient - np.clip(negative_gradient, -1, 1)) / (
                2 * x.bias**2 * loss.cost.sum() or 1.0
            )
            self.f += x.bias * self.w[-1]
        self._appraise()

    def _appraise(self, beta: Floats | None = None) -> None:
        unit_beta = self.loss.unit_beta(self.f, self.f, 0)[0]
        self.beta = self.loss.times_cost(unit_beta) if beta is None else beta
        self._negative_gradient = self._judge_l1()

    def advance(self, goal: float, interrupted: Callable[[], bool]) -> bool:
        x = self.x
        former = self.w.copy()
        columns = self._working_set()
        goal = _AIM * max(goal, _REDUCTION * self.bounds.gap)
        whole = x.size <= min(LARGEST, max(2 * len(columns), _LEAST_NEW))
        part = x if whole else x.with_columns(columns)
        chosen = slice(None) if whole else np.append(columns, x.size - 1)
        w = self.w[chosen]
        self.work = self.work + x.pass_work(x.count) * (not whole)
        beta = None
        if part.size <= LARGEST and (
            self._interior or self.work > _RESCUE * interior_work(part, self.loss)
        ):
            w, beta = self._interior_point(part, goal, interrupted)
        elif part.size <= LARGEST and self._swept >= self._newton_work(part):
            systems = self._whole if whole else Systems(part, self.loss)
            w = self._newton(part, systems, w, self.f, goal, interrupted)
        else:
            before = self.work
            self._descend(part, w, goal, interrupted)
            self._swept += self.work - before
        self.w[chosen] = w
        self.f = part.values(w)
        self._appraise(beta)
        return bool((self.w != former).any())

    def is_unsettled(self, tol: float) -> bool:
        """Whether a feature that belongs in the model has no weight.

        Just above `l1_min_c` the first one lowers the objective by far less than `tol`.
        """
        unused = self.w == 0
        allowed = 1 + (_JOINING * tol if self.w.any() else 1e-9)
        return bool(np.abs(self._negative_gradient[unused]).max(initial=0) > allowed)

    def _descend(self, x: Design, w: Floats, goal: float, interrupted: Callable[[], bool]) -> None:
        """Sweeps in place. Frequent features are nearly collinear, so they take joint steps."""
        labels = np.sign(self.loss.low)
        heavy = None
        features = x.transposed(labels)
        slack = 1 - labels * self.f
        run = partial(_core.primal_sweeps, features.native, self.loss.cost, slack, w)
        entries = _SWEEPS * features.count * (features.filled + 24)
        for _ in range(_RUNS):
            before = self.work
            sweeps = self._sweeps(features.everything.copy(), np.inf, goal)
            self._sweep(sweeps, run, entries, interrupted)
            if self.work - before < entries * self.entry_work or interrupted():
                return
            if heavy is None:
                longest = np.sort(np.argsort(-features.squared_norms[:-1])[:_HEAVY])
                heavy = x.with_columns(longest)
                places = np.append(longest, -1)
                systems = Systems(heavy, self.loss)
            moved = self._newton(
                heavy, systems, w[places], labels * (1 - slack), np.inf, interrupted
            )
            slack -= labels * heavy.values(moved - w[places])
            w[places] = moved

    def _interior_point(
        self, x: Design, goal: float, interrupted: Callable[[], bool]
    ) -> tuple[Floats, Floats]:
        method = InteriorPoint(x, self.loss, l1=True)
        self._interior = True
        while method.advance(goal, interrupted) and method.bounds.gap > goal and not interrupted():
            _threads.checkpoint()
        self.work += method.work
        return method.w, method.beta

    def _working_set(self) -> Indices:
        used = self.w[:-1] != 0
        negative_gradient = np.abs(self._negative_gradient[:-1])
        if self._interior:  # which leaves all at nearly their optimal gradient, and cannot resume
            used |= (negative_gradient > _NEAR) & (negative_gradient <= 1)
        violators = np.flatnonzero((negative_gradient > 1) & ~used)
        most = int(max(_LEAST_NEW, _GROWTH * np.count_nonzero(used)))
        if len(violators) > most:  # A step on one alone gains about the square of this.
            promise = (negative_gradient[violators] - 1) / self.x.column_norms[violators]
            violators = violators[promise >= np.partition(promise, -most)[-most]][: 2 * most]
        used[violators] = True
        used[negative_gradient.argmax()] = True  # so that it is never empty
        return np.flatnonzero(used)

    def _newton_work(self, part: Design) -> float:
        """Or 0 if that is the first choice."""
        work = _USUAL_STEPS * (part.scatter_work(np.count_nonzero(self.beta)) + 30 * part.size**2)
        sweeps = _USUAL_SWEEPS * part.pass_work(part.count)
        return work if work > sweeps + 1e7 and part.sparse else 0.0

    def _newton(
        self,
        x: Design,
        systems: Systems,
        w: Floats,
        f: Floats,
        goal: float,
        interrupted: Callable[[], bool],
    ) -> Floats:
        """Proximal Newton steps (Lee, Sun and Saunders, 2014), damped as by Levenberg."""
        loss = self.loss
        full = x.combine(2 * loss.cost, squares=True)
        objective = float(np.abs(w).sum()) + loss.total(f)
        most_work = self.work + _RESCUE * interior_work(x, loss)
        for step in range(_STEPS):
            unit_beta, free = loss.unit_beta(f, f, 0)
            negative_gradient = x.combine(loss.times_cost(unit_beta))
            worst = _violation(negative_gradient, w)
            spent = interrupted() or self.work > most_work
            if step and (worst * float(np.abs(w).sum()) <= goal or spent):
                break
            hessian = systems.scatter(2 * loss.cost * free)
            hessian = hessian + np.triu(hessian, 1).T + np.diag(self._damping * full)
            z, factors = _lasso(hessian, negative_gradient.copy(), w.copy(), _REDUCTION * worst)
            d = z - w
            change = x.values(d)
            length = 1.0
            fall = dot(negative_gradient, d) + float((np.abs(w) - np.abs(w + d)).sum())
            self.work += x.scatter_work(np.count_nonzero(free)) + 0.01 * x.size**3 + 2e5
            self.work += factors * 0.01 * x.size**3
            for _ in range(_HALVINGS):
                tried = float(np.abs(w + length * d).sum()) + loss.total(f + length * change)
                # A fall below the objective's rounding cannot be seen, and is taken on trust.
                if tried <= objective * (1 + 1e-14) - _SUFFICIENT * length * fall:
                    break
                length /= 2
            else:
                break
            w = w + length * d
            f = f + length * change
            objective = tried
            # As in Levenberg and Marquardt's method, a step that was cut short calls for more.
            if length == 1:
                self._damping = max(0.1 * self._damping, _LEAST_DAMPING)
            elif length <= 0.2:
                self._damping = min(30 * self._damping, _MOST_DAMPING)
        return w


def _violation(negative_gradient: Floats, w: Floats) -> float:
    return float(
        np.where(w == 0, np.abs(negative_gradient) - 1, np.abs(negative_gradient - np.sign(w))).max(
            initial=0
        )
    )


def _lasso(
    hessian: Floats, negative_gradient: Floats, z: Floats, goal: float
) -> tuple[Floats, int]:
    """Minimise a quadratic plus |z|_1, given the quadratic's negative gradient at z.

    Sweeps find the signs. With those fixed the problem is a linear system, whose solution is
    approached until a weight reaches zero and leaves it. Also returns the number of such systems.
    """
    factors = 0
    for _ in range(_STEPS):
        if _core.lasso_sweeps(hessian, negative_gradient, z, max(20, len(z) // 10), goal) <= goal:
            break
        for _ in range(min(len(z), 10 + 10**8 // len(z) ** 3)):
            used = z.nonzero()[0]
            if not len(used):
                break
            try:
                factor = _linalg.ridged_factor(hessian[np.ix_(used, used)].copy)
            except _linalg.Breakdown:
                break
            d = _linalg.solved(factor, negative_gradient[used] - np.sign(z[used]))
            factors += 1
            reach = np.divide(-z[used], d, out=np.ones(len(d)), where=z[used] * (z[used] + d) < 0)
            length = reach.min()
            d *= length
            negative_gradient -= np.einsum("i,ij->j", d, hessian[used])
            z[used] += d
            if length == 1:
                break
            z[used[reach.argmin()]] = 0
    return z, factors
