"""Probabilities: a sigmoid for each pair of classes, fitted to held-out decision values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softhull import _linalg
from softhull._arrays import Floats, Indices
from softhull.solver.problem import Settings

_LEAST_SLOPE = 1e-3  # positive, so that a probability always rises with its decision value
LEAST_PROBABILITY = 1e-7


_TOL = 0.02  # of the margin, which is far below the spread of held-out decision values
_EXACT_UP_TO = 200  # rows; with so few, one held-out value shows in the sigmoid


class HeldOut(NamedTuple):
    """The rows of several functions, laid end to end."""

    decisions: Floats
    first: Floats  # 1 for a row of the first class, else 0
    weight: Floats
    sizes: Indices


def loosened(settings: Settings, rows: int, tol: float = _TOL) -> Settings:
    """For the fits without a fold."""
    if rows <= _EXACT_UP_TO:
        return replace(settings, progress=None)
    return replace(settings, tol=max(settings.tol, tol), polish=False, progress=None)


def expit(z: Floats) -> Floats:
    """SciPy's takes a tenth of a second to import."""
    return np.asarray(1 / (1 + np.exp(np.minimum(-z, 700))))


def fold_count(classes: int) -> int:
    """Fewer folds serve for many classes, where coupling averages over the pairs' errors."""
    return 5 if classes == 2 else 3


def stratified_folds(members: Sequence[Indices], random: np.random.RandomState) -> Indices:
    """A fold for each row. A class's only row gets -1, and is never held out."""
    fold, dealt = np.full(sum(map(len, members)), -1), 0
    for rows in members:
        if len(rows) > 1:
            fold[random.permutation(rows)] = (dealt + np.arange(len(rows))) % fold_count(
                len(members)
            )
            dealt += len(rows)
    return fold


def fit_sigmoids(held_out: HeldOut, rivals: int) -> tuple[Floats, Floats]:
    """Slopes and biases with P(first class) = expit(slope * decision + bias), by Newton's method.

    LIBSVM's probA and probB are their negatives.

    As in Platt's method, targets are drawn in by one imagined row of each class. That row is
    shared among a class's `rivals`, or the doubt would grow with the number of classes.
    """
    f, first, weight, sizes = held_out
    starts = np.cumsum(sizes) - sizes

    def total(terms: Floats) -> Floats:
        return np.add.reduceat(terms, starts)

    def spread(each: Floats) -> Floats:
        return np.repeat(each, sizes)

    weight = weight * spread(np.maximum(sizes / total(weight), 1))  # a row counts at least once
    imagined, ones, zeros = 1 / rivals, total(weight * first), total(weight * (1 - first))
    doubt = np.where(first, *(spread(imagined / (n + 2 * imagined)) for n in (ones, zeros)))
    target = np.abs(first - doubt)
    weight /= spread(total(weight))
    mean = total(weight * f)
    f = f - spread(mean)
    deviation = np.sqrt(total(weight * f * f))
    deviation[deviation <= 1e-12 * np.abs(mean)] = 1
    f /= spread(deviation)

    def loss(slope: Floats, bias: Floats) -> Floats:
        z = spread(slope) * f + spread(bias)
        return total(weight * (np.log1p(np.exp(-np.abs(z))) + np.maximum(z, 0) - target * z))

    prior = total(weight * target)
    slope, bias = np.ones(len(sizes)), np.log(prior / (1 - prior))
    best = loss(slope, bias)
    for _ in range(100):
        p = expit(spread(slope) * f + spread(bias))
        error, curve = weight * (p - target), weight * p * (1 - p)
        g_slope, g_bias = total(error * f), total(error)
        h_slope, h_both, h_bias = (
            total(curve * f * f) + 1e-12,
            total(curve * f),
            total(curve) + 1e-12,
        )
        d_slope = (h_both * g_bias - h_bias * g_slope) / (h_slope * h_bias - h_both**2)
        d_slope = np.maximum(d_slope, _LEAST_SLOPE - slope)
        d_bias = -(g_bias + h_both * d_slope) / h_bias
        step = np.where(g_slope * d_slope + g_bias * d_bias < -1e-9 * best, 1.0, 0.0)
        if not step.any():
            break
        for _ in range(40):
            worse = (tried := loss(slope + step * d_slope, bias + step * d_bias)) > best
            if not worse.any():
                break
            step[worse] /= 2
        slope, bias, best = slope + step * d_slope, bias + step * d_bias, tried
    return slope / deviation, bias - slope * mean / deviation


def probabilities(logits: Floats, classes: int) -> Floats:
    """Class probabilities, a row for each sample, from a row of logits for each pair.

    With r[i, j] = P(i | i or j), they minimise the sum of (r[j, i] p[i] - r[i, j] p[j])^2, the
    second method of Wu, Lin and Weng. That is p' Q p, so p is proportional to (Q + 1)^-1 1.
    """
    wins = np.clip(expit(logits.T), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    if classes == 2:
        return np.hstack([wins, 1 - wins])
    r = np.zeros((len(wins), classes, classes))
    first, second = np.triu_indices(classes, 1)
    r[:, first, second], r[:, second, first] = wins, 1 - wins
    system = 1 - r * r.transpose(0, 2, 1)
    system[:, range(classes), range(classes)] += (r * r).sum(axis=1)
    _linalg.cholesky(system := np.ascontiguousarray(system))
    p = np.maximum(_linalg.solved(system, np.ones((len(wins), classes))), 1e-16)
    return np.asarray(p / p.sum(axis=1, keepdims=True))
