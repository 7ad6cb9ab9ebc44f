"""Choosing vectors whose span comes closest to an exact model's normal vectors.

Those are w_k = sum_s coef[s, k] K(x_s, .). The span captures the squared lengths of their
projections on it, and a vector's gain is what it adds to that sum.
"""

import math
from typing import NamedTuple, cast

import numpy as np
import scipy.sparse as sp

from softhull import _linalg, _threads
from softhull._arrays import Floats, Indices, Matrix, Sparse, dense, dot, spans
from softhull.engine import sampling
from softhull.engine.devices.base import CPU
from softhull.engine.kernels.base import BuiltInKernel
from softhull.engine.models.expansions import Expansion
from softhull.engine.settings import Settings
from softhull.engine.solvers.restricted.span import STRIP, Basis

_MOST_NORMALS = 64  # More are mixed at random into so many, which keeps the gains about the same.
_MANY_NORMALS = 16  # From so many on, a matrix product sums their values fastest.
_CANDIDATES = 6  # for each vector, or as many as four strips hold
_SHORTLIST = 192  # candidates of the greatest gain
_BATCH = 48  # that are picked from them before all gains are renewed
# A vector must have this share of its squared length outside the span of the earlier ones. The
# Gram matrix's factor then keeps half the digits.
_NEW = 1e-8
# Moving takes Adam's steps, at first of this length in the kernel's own unit. A ridge keeps vectors
# from meeting, where their coefficients would grow and cancel.
_STEP = 0.2
_MOST_STEPS = 12
_RIDGE = 1e-6
_ENOUGH = 0.01  # of the squared lengths; if less is left outside the span, nothing is moved
# The loss's curvature at a row, in units of coefficient / deviation of values. It counts for at
# most so many vectors, since it gains less with more, and costs their number squared.
_CURVATURE = 2.0
_FEW = 256


class Normals(NamedTuple):
    kernel: BuiltInKernel
    vectors: Matrix
    coef: Floats  # a column for each normal

    @classmethod
    def of(cls, expansion: Expansion) -> "Normals":
        coef: Matrix = expansion.coef_matrix()
        count = coef.shape[1]
        if count > _MOST_NORMALS:
            signs = np.random.default_rng(0).choice([-1.0, 1.0], (count, _MOST_NORMALS))
            coef = coef @ signs
        return cls(cast(BuiltInKernel, expansion.kernel), expansion.vectors, dense(coef))

    def at(self, X: Matrix) -> Floats:
        """Their values, a column for each."""
        if self.coef.shape[1] < _MANY_NORMALS:
            return CPU.evaluator(self.kernel, self.vectors, sp.csr_array(self.coef)).sums(X).T
        rows = Basis(self.kernel, X)
        out = np.zeros((rows.size, self.coef.shape[1]))
        for part in spans(len(self.coef), max(STRIP / rows.size, 96)):
            _threads.checkpoint()
            coef = np.ascontiguousarray(self.coef[part])
            _linalg.add_product(rows.block(self.vectors[part]), coef, out)
        return out


def candidates(expansion: Expansion, wanted: int) -> Matrix:
    """The support vectors, or a sample. The linear kernel's normals are vectors themselves."""
    vectors = expansion.vectors
    most = max(_CANDIDATES * wanted, 4 * STRIP // wanted)
    if vectors.shape[0] > most:
        sizes = abs(sp.csr_array(expansion.coef_matrix()))
        shares = sizes @ (1 / np.maximum(sizes.sum(axis=0), 1e-300))  # of each function's mass
        vectors = vectors[sampling.by_importance(shares, most).rows]
    normals = expansion.normals
    if normals is None or normals.shape[0] > wanted:
        return vectors
    if isinstance(vectors, np.ndarray):
        return np.vstack([dense(normals), vectors])
    return cast(Sparse, sp.vstack([normals, vectors], "csr"))


def greedy(normals: Normals, pool: Matrix, wanted: int) -> Indices:
    """Orthogonal least squares, by a Cholesky factor that pivots on the gain.

    It ends early if no candidate is new. An indefinite kernel is then definite on those chosen.
    """
    every = np.arange(pool.shape[0])
    matrix = CPU.training_kernel(normals.kernel, pool, every, movable=False).matrix
    # What is left, outside the span, of each candidate's squared length and of its normals' values.
    length = matrix.diagonal.copy()
    values = np.ascontiguousarray(normals.at(pool).T)
    least = np.maximum(_NEW * matrix.magnitude**2, 1e-280)
    chosen = list[int]()
    factor = np.empty((min(wanted, len(every)), len(every)))
    while (done := len(chosen)) < len(factor):
        _threads.checkpoint()
        short = np.argsort(-_gains(values, length, least), kind="stable")[:_SHORTLIST]
        earlier = np.ascontiguousarray(factor[:done, short])
        gram = np.asarray(matrix.block(short, short), np.float64)
        _linalg.add_product(earlier, earlier, gram, sign=-1)
        most = min(_BATCH, len(factor) - done, 1 + done // 2)
        picks = _picks(gram.copy(), values[:, short], least[short], most)
        if not picks:
            break
        rows = np.asarray(matrix.block(every, short[picks]), np.float64)
        _linalg.add_product(np.ascontiguousarray(earlier[:, picks]), factor[:done], rows, sign=-1)
        solved = _linalg.forward_solved(
            gram[np.ix_(picks, picks)], np.hstack([rows, values[:, short[picks]].T])
        )
        new = np.ascontiguousarray(solved[:, : len(every)])
        factor[done : done + len(picks)] = new
        _linalg.add_product(np.ascontiguousarray(solved[:, len(every) :]), new, values, sign=-1)
        length -= (new * new).sum(axis=0)
        length[short[picks]] = 0
        chosen += short[picks].tolist()
    return np.array(chosen, np.int64)


def _gains(values: Floats, length: Floats, least: Floats) -> Floats:
    return np.where(length > least, (values * values).sum(axis=0) / np.maximum(length, least), -1)


def _picks(gram: Floats, values: Floats, least: Floats, most: int) -> list[int]:
    """The same, one at a time, on a small matrix that it overwrites."""
    picks: list[int] = []
    while len(picks) < most and (gains := _gains(values, gram.diagonal(), least)).max() >= 0:
        best = int(gains.argmax())
        picks.append(best)
        row = gram[best] / gram[best, best]
        values = values - np.outer(values[:, best], row)
        gram -= np.outer(gram[best], row)
    return picks


def moved(normals: Normals, start: Matrix, settings: Settings) -> Matrix:
    """Ascent on what the span captures (Burges, 1996). Sparse vectors keep their zeros.

    Near an optimum w*, the SVM's objective grows like |w - w*|^2 + curvature * the squared changes
    of the rows' values. Few vectors are moved by that norm, with the support vectors as the rows.
    """
    kernel = normals.kernel
    frame = kernel.frame(start, movable=False)
    if not kernel.has_slope or frame.used is not None or np.prod(start.shape) > 16 * STRIP:
        return start
    values = normals.at(normals.vectors)
    length = dot(values, normals.coef)
    curvature = 0.0
    values = values - values.mean(axis=0)  # The offset serves for their mean.
    count = start.shape[0]
    if count <= _FEW and count * len(values) <= 2 * STRIP and values.any():
        curvature = _CURVATURE * np.abs(normals.coef).mean() / values.std()
    enough = (1 - _ENOUGH) * length + curvature * dot(values, values)
    Z = dense(start).copy()
    best = (-math.inf, dense(start))
    free = frame.centre != Z if frame.sparse else True
    momentum = np.zeros(Z.shape)
    size = np.zeros((len(Z), 1))
    unit = kernel.unit_length(Z)
    for step in range(_MOST_STEPS):
        captured, gradient = _captured(normals, Z, frame.centre, values, curvature)
        best = (captured, Z) if captured > best[0] else best
        if captured > enough or settings.out_of_time():
            break
        gradient *= free
        momentum += (gradient - momentum) * 0.3
        size += ((gradient * gradient).sum(axis=1, keepdims=True) - size) / (step + 1)
        Z = Z + momentum * (_STEP * unit * (1 - step / _MOST_STEPS) / np.sqrt(size + 1e-300))
    return cast(Matrix, sp.csr_array(best[1]) if sp.issparse(start) else best[1])


def _captured(
    normals: Normals, Z: Floats, centre: Floats, targets: Floats, curvature: float
) -> tuple[float, Floats]:
    """tr(B' G^-1 B), for the vectors' Gram matrix G and the normals' values B; and its gradient.

    With the coefficients A = G^-1 B, that is the gradient at each z_j of the inner product of row j
    of A with what is left of the normals. The rows add to G, to B and to what is left.
    """
    basis = Basis(normals.kernel, Z)
    gram = basis.gram + np.diag(_RIDGE * basis.gram.diagonal())
    if curvature:
        block = basis.block(normals.vectors)
        rows = block - block.mean(axis=0)
        _linalg.add_product(rows, rows, gram, curvature)
        values = _linalg.product(block, normals.coef + curvature * targets)
    else:
        block = None
        values = normals.at(Z)
    own = _linalg.solved_columns(_linalg.ridged_factor(gram.copy), values)
    left = normals.coef
    if curvature:
        left = left + curvature * (targets - _linalg.product(rows.T, own))
    gradient = np.zeros(Z.shape)
    total_weight = np.zeros(len(Z))
    for vectors, coef, known in (normals.vectors, left, block), (Z, -own, basis.gram):
        for part in spans(vectors.shape[0], STRIP / len(Z)):
            _threads.checkpoint()
            X = dense(vectors[part])
            weight = _linalg.product(coef[part].T, own.T)
            weight *= normals.kernel.slope(basis.block(X) if known is None else known[part], X, Z)
            _linalg.add_product(weight, X - centre, gradient)
            total_weight += weight.sum(axis=0)
    if normals.kernel.unit_diagonal:  # a kernel of x - z
        gradient -= total_weight[:, None] * (Z - centre)
    return dot(own, values), gradient
