"""The linear systems of the interior-point method's steps.

The variables `moving` change by d, and the others are held. The method carries u = (v, L), where L
has the groups' multipliers and v stands for the model, whose values f(v) tend to K beta. For
positive weights W and a right-hand side `rhs` for each variable, a step solves

    d = W (rhs - f(dv) - dL),    f(v + dv) = K (beta + d),    beta + d has the groups' sums.
"""

from abc import ABC, abstractmethod

import numpy as np

from softhull import _linalg
from softhull._arrays import Floats, Indices, Mask, dot
from softhull.engine.kernels.matrix import KernelMatrix
from softhull.engine.kernels.points import Points
from softhull.engine.solvers.dual.problem import Problem


class NewtonSystem(ABC):
    size: int  # of v

    def __init__(self, problem: Problem, row_of: Indices, beta: Floats, moving: Mask) -> None:
        """Variables with the same entry in `row_of` share their kernel values."""
        self.rows, self._place = np.unique(row_of[moving], return_inverse=True)
        split = int(np.count_nonzero(moving[: problem.split]))
        self.groups = [slice(0, split), slice(split, None)][: len(problem.groups)]
        self.target = problem.target[moving]
        self.diagonal = problem.matrix.diagonal[moving]
        held = np.where(moving, 0, beta)
        self._wanted = np.array([problem.start[g].sum() - held[g].sum() for g in problem.groups])

    @abstractmethod
    def values(self, v: Floats) -> Floats:
        """f(v) on the moving variables' rows."""

    @abstractmethod
    def squared_norm(self, v: Floats, beta: Floats) -> float:
        """Of the model, where `beta` has all variables."""

    @abstractmethod
    def factorise(self, weight: Floats) -> None: ...

    @abstractmethod
    def step(self, u: Floats, beta: Floats, rhs: Floats) -> tuple[Floats, Floats]:
        """The changes of u and of the moving variables, which are at `beta`."""

    def fitted(self, u: Floats) -> Floats:
        """f(v) + L for each moving variable."""
        out = self.values(u[: self.size])[self._place]
        for k, group in enumerate(self.groups, self.size):
            out[group] += u[k]
        return out

    def _by_row(self, values: Floats, group: slice = slice(None)) -> Floats:
        return np.bincount(self._place[group], values[group], len(self.rows)).astype(np.float64)

    def _sums(self, values: Floats) -> Floats:
        return np.array([values[group].sum() for group in self.groups])


class LowRankSystem(NewtonSystem):
    """For K = V V' with V = points[row_of]. v is the normal vector, and f(v) = V v.

    With U for V beside the groups' indicators, and E for 1 on v and 0 on L, eliminating d leaves
    (E + U'WU) du = U'(beta + W rhs) - (v, sums). That costs rows x rank^2, however ill-conditioned
    K is (Fine and Scheinberg, 2001).
    """

    def __init__(
        self, points: Points, problem: Problem, row_of: Indices, beta: Floats, moving: Mask
    ) -> None:
        super().__init__(problem, row_of, beta, moving)
        self._points = points
        self.size = points.width
        self._held = points.combine(row_of[~moving], beta[~moving])

    def values(self, v: Floats) -> Floats:
        return self._points.project(self.rows, v)

    def squared_norm(self, v: Floats, beta: Floats) -> float:
        return dot(v, v)

    def factorise(self, weight: Floats) -> None:
        rank = self.size
        matrix = np.zeros((self.size + len(self.groups),) * 2)
        matrix[:rank, :rank] = self._points.scatter(self.rows, self._by_row(weight))
        matrix[range(rank), range(rank)] += 1
        for k, group in enumerate(self.groups, rank):
            matrix[:rank, k] = self._points.combine(self.rows, self._by_row(weight, group))
            matrix[k, k] = weight[group].sum() or 1.0
        self._weight = weight
        self._factor = _linalg.ridged_factor(matrix.copy)

    def step(self, u: Floats, beta: Floats, rhs: Floats) -> tuple[Floats, Floats]:
        aimed = beta + self._weight * rhs
        normal = self._points.combine(self.rows, self._by_row(aimed)) - u[: self.size] + self._held
        du = _linalg.solved(self._factor, np.append(normal, self._sums(aimed) - self._wanted))
        return du, self._weight * (rhs - self.fitted(du))


class DenseSystem(NewtonSystem):
    """For a kernel of any rank. v has the model's values on all distinct rows.

    With T for each row's total weight, the rows' net change c solves (K + 1 / T) c = z - e. Here z
    is the weighted mean of a row's right-hand sides, and e = K beta - v. That costs rows^3 / 3.
    The step is linear in dL, which then follows from the sums.
    """

    def __init__(
        self, matrix: KernelMatrix, problem: Problem, row_of: Indices, beta: Floats, moving: Mask
    ) -> None:
        super().__init__(problem, row_of, beta, moving)
        self._matrix = matrix
        self._row_of = row_of
        self.size = matrix.size
        self._held = np.bincount(row_of, np.where(moving, 0, beta), self.size)

    def values(self, v: Floats) -> Floats:
        return v[self.rows]

    def squared_norm(self, v: Floats, beta: Floats) -> float:
        return abs(dot(v[self._row_of], beta))

    def factorise(self, weight: Floats) -> None:
        def system() -> Floats:
            matrix = np.asarray(self._matrix.block(self.rows, self.rows), np.float64)
            matrix[np.diag_indices(len(matrix))] += 1 / self._total
            return matrix

        self._weight = weight
        self._total = self._by_row(weight)
        self._from = np.empty(0)
        self._factor = np.empty(0)  # which frees the last factor first
        self._factor = _linalg.ridged_factor(system)
        self._to_multipliers = []
        for group in self.groups:
            indicator = np.zeros(len(weight))
            indicator[group] = 1
            self._to_multipliers.append(self._response(indicator, 0.0))

    def _response(self, rhs: Floats, unmet: Floats | float) -> tuple[Floats, Floats]:
        """The changes of the moving variables and of their rows' values, with no change of L."""
        place = self._place
        share = self._weight / self._total[self._place]
        mean = self._by_row(share * rhs)
        net = _linalg.solved(self._factor, mean - unmet)
        # A row's variables also move against each other, which must add nothing to their sum.
        apart = self._weight * (rhs - mean[place])
        return share * (net - self._by_row(apart))[place] + apart, mean - net / self._total

    def step(self, u: Floats, beta: Floats, rhs: Floats) -> tuple[Floats, Floats]:
        if u is not self._from:  # The predictor and the corrector start from the same point.
            self._from = u
            net = self._held + np.bincount(self.rows, self._by_row(beta), self.size)
            self._unmet = self._matrix.times(net.astype(np.float64)) - u[: self.size]
        change, values = self._response(rhs, self._unmet[self.rows])
        slopes = np.array([self._sums(response) for response, _ in self._to_multipliers])
        slopes[np.diag_indices(len(slopes))] += slopes.diagonal() == 0  # for a group that is held
        multipliers = _linalg.solved(
            _linalg.ridged_factor(slopes.copy), self._sums(beta + change) - self._wanted
        )
        for multiplier, (response, their) in zip(multipliers, self._to_multipliers, strict=True):
            change = change - multiplier * response
            values = values - multiplier * their
        dv = self._unmet.copy()
        dv[self.rows] = values
        return np.append(dv, multipliers), change
