"""Exact interventional Shapley values of a model's decision functions.

Each feature belongs to a player. A coalition takes its players' features from the row that is
explained, and the others from a row of the background. docs/algorithm.md has the formulas.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, cast

import numpy as np
import scipy.sparse as sp
from scipy.special import roots_legendre

from softhull import _core, _threads
from softhull._arrays import Floats, Indices, Matrix, Sparse, dense, spans, stored_values
from softhull.engine.kernels import slopes
from softhull.engine.kernels.base import BuiltInKernel
from softhull.engine.kernels.builtin import DistanceKernel, Laplacian, Tanimoto
from softhull.engine.kernels.sparse import columns_in_use, keep_columns
from softhull.engine.models.expansions import Ball
from softhull.engine.models.model import Model

_LEAST_EXPONENT = -1100.0  # as in native/shapley.hpp
_TERMS = 1e7  # for a thread in one call of the core, which Ctrl-C cannot stop
_RATIO_COST = 20  # of a term of the Tanimoto kernel, beside the others'
_MOST_ROWS = 16  # at a time. Sparse ones then have few columns between them.


class Game(NamedTuple):
    background: Matrix
    owners: Indices  # each feature's player
    players: int
    cache_bytes: float
    progress: Callable[[float], None] | None = None


def refusal(model: Model) -> str:
    """Why the model has no exact values, or nothing if it has."""
    kernel = model.kernel
    if not isinstance(kernel, BuiltInKernel):
        return "A precomputed kernel or a function does not say what each feature contributes."
    if kernel.shape == "tanh":
        return f"The {kernel.name} kernel is no sum, product or power of the features' terms."
    if kernel.power > _core.MOST_EXPLAINED_DEGREE:
        return f"Beyond degree {_core.MOST_EXPLAINED_DEGREE}, rounding swamps the formula's terms."
    return ""


def shapley_values(model: Model, X: Matrix, game: Game) -> Floats:
    """An array of rows, players and decision functions."""
    expansion = model.expansion
    kernel = cast(BuiltInKernel, model.kernel)
    out = np.zeros((X.shape[0], game.players, len(model.intercept)))
    normals = expansion.normals
    if isinstance(expansion, Ball) and normals is not None:
        _add_of_distance(dense(normals)[0], X, game, out)
    elif normals is not None:
        _add_of_weights(normals, X, game, out)
    elif isinstance(expansion, Ball):
        _add_of_vectors(kernel, expansion.vectors, 2 * expansion.coef_matrix(), X, game, out)
        _take_off_diagonal(kernel, X, game, out)
    else:
        _add_of_vectors(kernel, expansion.vectors, expansion.coef_matrix(), X, game, out)
    return out


def _by_player(game: Game) -> Sparse:
    """Sums over each player's features."""
    width = len(game.owners)
    parts = np.ones(width), (game.owners, np.arange(width))
    return cast(Sparse, sp.csr_array(parts, (game.players, width)))


def _mean(rows: Matrix) -> Floats:
    return slopes.combined(np.full((1, rows.shape[0]), 1 / rows.shape[0]), rows).ravel()


def _add_of_weights(normals: Matrix, X: Matrix, game: Game, out: Floats) -> None:
    """In a sum over the features, each has its own term less that term's mean."""
    mean = _mean(game.background)
    summing = _by_player(game)
    for rows in spans(X.shape[0], game.cache_bytes / 32 / len(mean)):
        _threads.checkpoint()
        moves = dense(X[rows]) - mean
        for function in range(normals.shape[0]):
            terms = moves * dense(normals[[function]])
            out[rows, :, function] += dense(summing @ terms.T).T


def _add_of_distance(centre: Floats, X: Matrix, game: Game, out: Floats) -> None:
    """For minus the squared distance from the centre."""
    count = game.background.shape[0]
    summing = _by_player(game)
    size = game.cache_bytes / 32 / len(centre)
    squares = (((dense(game.background[r]) - centre) ** 2).sum(axis=0) for r in spans(count, size))
    mean = sum(squares, 0 * centre) / count
    for rows in spans(X.shape[0], size):
        out[rows, :, 0] += dense(summing @ (mean - (dense(X[rows]) - centre) ** 2).T).T


def _take_off_diagonal(kernel: BuiltInKernel, X: Matrix, game: Game, out: Floats) -> None:
    """For the term -K(x, x) of a ball, which is a function of the sum of x_k^2 or of x_k."""
    if kernel.unit_diagonal:
        return
    ones = np.ones((1, X.shape[1]))
    if kernel.norm_order == 1:
        _add_of_weights(-ones, X, game, out)
        return
    squares = game._replace(background=_mapped(game.background, np.square), progress=None)
    _add_of_vectors(kernel, ones, sp.csr_array([[-1.0]]), _mapped(X, np.square), squares, out)


def _mapped(matrix: Matrix, function: Callable[[Floats], Floats]) -> Matrix:
    """For a function that takes 0 to 0."""
    copy = matrix.astype(np.float64)
    values = cast(Floats, stored_values(copy))
    values[:] = function(values)
    return copy


def _add_of_vectors(
    kernel: BuiltInKernel, vectors: Matrix, coef: Sparse, X: Matrix, game: Game, out: Floats
) -> None:
    """For sum_j coef[j] K(z_j, x)."""
    if isinstance(kernel, Tanimoto):
        empty = slopes.squared_norms(vectors) == 0
        if empty.any():  # K(0, x) is 1 for x = 0 and else 0, as is a narrow Laplacian kernel's.
            marks = game._replace(background=_mapped(game.background, np.sign), progress=None)
            narrow = Laplacian(gamma=-_LEAST_EXPONENT)
            _add_of_vectors(narrow, vectors[empty], coef[empty], _mapped(X, np.sign), marks, out)
        vectors = vectors[~empty]
        coef = coef[~empty]
    if not (vectors.shape[0] and kernel.power):
        return
    scale = kernel.frame(np.zeros((1, 1))).scale
    expansion = _Expansion(kernel, scale, vectors, coef, _at_zero(kernel, scale, vectors))
    count = X.shape[0]
    # A sample's size may be that of the data, so the background too is taken in parts.
    for rows in spans(count, _MOST_ROWS):
        for others in spans(game.background.shape[0], 4 * _MOST_ROWS):
            _add_of_block(expansion, X[rows], game.background[others], game, out[rows])
        if game.progress:
            game.progress(rows.stop / count)


class _Expansion(NamedTuple):
    kernel: BuiltInKernel
    scale: float  # which takes rows to the units of the core's formula
    vectors: Matrix
    coef: Sparse
    at_zero: Floats  # see `Explained` in native/api.hpp


def _at_zero(kernel: BuiltInKernel, scale: float, vectors: Matrix) -> Floats:
    if isinstance(kernel, Tanimoto):
        return slopes.squared_norms(vectors)
    if not isinstance(kernel, DistanceKernel):
        return 2 * kernel.bias(np.zeros(vectors.shape[0]))

    def term(z: Floats) -> Floats:
        return np.asarray(np.maximum(kernel.term(np, 0.0, scale * z), _LEAST_EXPONENT))

    parts = spans(vectors.shape[0], 2**20 * vectors.shape[0] / (stored_values(vectors).size + 1))
    ones = np.ones((1, vectors.shape[1]))
    return np.concatenate(
        [slopes.inner_products(ones, _mapped(vectors[p], term))[0] for p in parts]
    )


def _add_of_block(
    expansion: _Expansion, X: Matrix, others: Matrix, game: Game, out: Floats
) -> None:
    """The core gets just the columns that these rows use, as dense arrays."""
    columns = _columns_in_use(X, others)
    if not len(columns):
        return
    order = np.argsort(game.owners[columns], kind="stable")
    players, player = np.unique(game.owners[columns][order], return_inverse=True)

    def taken(matrix: Matrix) -> Floats:
        own = (
            matrix[:, columns] if isinstance(matrix, np.ndarray) else keep_columns(matrix, columns)
        )
        return np.asarray(expansion.scale * dense(own).take(order, axis=1))

    rows = taken(X)
    background = taken(others)
    differing = np.mean(rows[0] != background) * len(columns) + np.mean(rows != 0) * len(columns)
    functions = out.shape[2]
    cost = (differing + 1) * (_RATIO_COST if isinstance(expansion.kernel, Tanimoto) else 1)
    cost *= 1 + functions / 20
    terms = _TERMS * _threads.count()
    count = expansion.vectors.shape[0]
    # The vectors are cut by sizes that do not depend on the threads, and so the sums do not either.
    each = min(game.cache_bytes / 64 / (len(columns) + functions), _TERMS / cost / 8, 2048)
    results = game.cache_bytes / 16 / (len(players) * functions)
    rules = _gauss_rules(math.ceil(math.log2(len(players) + 1)))
    for part in spans(count, max(each // _core.EXPLAINED_PADDING, 1) * _core.EXPLAINED_PADDING):
        size = part.stop - part.start
        padded = np.minimum(np.arange(size + -size % _core.EXPLAINED_PADDING), size - 1)
        vectors = np.ascontiguousarray(taken(expansion.vectors[part])[padded].T)
        coef = np.zeros((functions, len(padded)))
        coef[:, :size] = dense(expansion.coef[part]).T
        at_zero = expansion.at_zero[part][padded]
        for some in spans(len(background), min(results, _TERMS * 8 / cost / size)):
            pairs = min(results, terms / cost / size)
            for own in spans(len(rows), pairs / (some.stop - some.start)):
                _threads.checkpoint()
                found = np.zeros(
                    (own.stop - own.start, some.stop - some.start, len(players), functions)
                )
                _core.shapley(
                    expansion.kernel.formula,
                    vectors,
                    coef,
                    at_zero,
                    player.astype(np.int64),
                    rules,
                    rows[own],
                    background[some],
                    _threads.count(),
                    found,
                )
                out[own, players] += found.sum(axis=1) / game.background.shape[0]


def _columns_in_use(*matrices: Matrix) -> Indices:
    used = (
        np.flatnonzero(m.any(axis=0)) if isinstance(m, np.ndarray) else columns_in_use(m)
        for m in matrices
    )
    return np.unique(np.concatenate(list(used))).astype(np.int64)


@cache
def _gauss_rules(bits: int) -> tuple[Floats, Floats, Indices]:
    """Nodes, weights and starts of rules on [0, 1], up to the largest that 2^bits players need."""
    sizes = list(range(1, _core.MOST_EXPLAINED_DEGREE // 2 + 1))
    while sizes[-1] < 4 + 2.4 * math.sqrt(2**bits):
        sizes.append(math.ceil(1.2 * sizes[-1]))
    nodes, weights = map(np.concatenate, zip(*map(roots_legendre, sizes), strict=True))
    return (nodes + 1) / 2, weights / 2, np.cumsum([0, *sizes])
