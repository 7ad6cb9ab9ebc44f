"""Fitting the formulas of `models.probabilities` to held-out decision values."""

from typing import NamedTuple

import numpy as np

from softhull import _threads
from softhull._arrays import Floats, Indices, dot
from softhull.engine.models.probabilities import expit

_LEAST_SLOPE = 1e-3  # positive, so that a probability always rises with its decision value
_BIAS_PRECISION = 1.0  # of the normal prior on a softmax's biases, which keeps small classes level


class Judged(NamedTuple):
    """The rows of several functions, laid end to end."""

    decisions: Floats
    first: Floats  # 1 for a row of the first class, else 0
    weight: Floats
    sizes: Indices


def fit_sigmoids(judged: Judged, rivals: int) -> tuple[Floats, Floats]:
    """Slopes and biases with P(first class) = expit(slope * decision + bias), by Newton's method.

    LIBSVM's probA and probB are their negatives.

    As in Platt's method, targets are drawn in by one imagined row of each class. That row is
    shared among a class's `rivals`, or the doubt would grow with the number of classes.
    """
    f = judged.decisions
    first = judged.first
    weight = judged.weight
    sizes = judged.sizes
    starts = np.cumsum(sizes) - sizes

    def total(terms: Floats) -> Floats:
        return np.add.reduceat(terms, starts)

    def by_row(each: Floats) -> Floats:
        return np.repeat(each, sizes)

    rows = total((weight > 0).astype(np.float64))
    weight = weight * by_row(np.maximum(rows / total(weight), 1))  # a row counts at least once
    imagined = 1 / rivals
    ones = total(weight * first)
    zeros = total(weight * (1 - first))
    doubt = np.where(first, *(by_row(imagined / (n + 2 * imagined)) for n in (ones, zeros)))
    target = np.abs(first - doubt)
    weight /= by_row(total(weight))
    mean = total(weight * f)
    f = f - by_row(mean)
    deviation = np.sqrt(total(weight * f * f))
    deviation[deviation <= 1e-12 * np.abs(mean)] = 1
    f /= by_row(deviation)

    def loss(slope: Floats, bias: Floats) -> Floats:
        z = by_row(slope) * f + by_row(bias)
        return total(weight * (np.log1p(np.exp(-np.abs(z))) + np.maximum(z, 0) - target * z))

    prior = total(weight * target)
    slope = np.ones(len(sizes))
    bias = np.log(prior / (1 - prior))
    best = loss(slope, bias)
    for _ in range(100):
        p = expit(by_row(slope) * f + by_row(bias))
        error = weight * (p - target)
        curve = weight * p * (1 - p)
        g_slope = total(error * f)
        g_bias = total(error)
        h_slope = total(curve * f * f) + 1e-12
        h_both = total(curve * f)
        h_bias = total(curve) + 1e-12
        d_slope = (h_both * g_bias - h_bias * g_slope) / (h_slope * h_bias - h_both**2)
        d_slope = np.maximum(d_slope, _LEAST_SLOPE - slope)
        d_bias = -(g_bias + h_both * d_slope) / h_bias
        step = np.where(g_slope * d_slope + g_bias * d_bias < -1e-9 * best, 1.0, 0.0)
        if not step.any():
            break
        for _ in range(40):
            tried = loss(slope + step * d_slope, bias + step * d_bias)
            worse = tried > best
            if not worse.any():
                break
            step[worse] /= 2
        slope = slope + step * d_slope
        bias = bias + step * d_bias
        best = tried
    return slope / deviation, bias - slope * mean / deviation


def fit_softmax(values: Floats, labels: Indices, weight: Floats) -> tuple[float, Floats]:
    """One slope, and a bias for each class, with P(class) proportional to exp(slope f + bias).

    `values` has a column for each class. Sigmoids of their own would each have too few rows of
    their class, and would not know that one class must win. One imagined row of a wrong class keeps
    the slope finite where no held-out row is wrong.
    """
    from scipy.optimize import minimize  # whose import would double LIBSVM's commands' start

    count, classes = values.shape
    weight = weight * max(count / weight.sum(), 1)  # a row counts at least once
    total = float(weight.sum())
    doubt = 1 / (total + 2)
    f = values - values.mean(axis=1, keepdims=True)
    deviation = float(f.std()) or 1.0
    f /= deviation
    own_values = (1 - doubt) * dot(weight, f[np.arange(count), labels])
    own_weights = (1 - doubt) * np.bincount(labels, weight, classes) + doubt * total / classes
    # In these units all the unknowns have about the same curvature.
    units = 1 / np.sqrt(np.append(total, own_weights + _BIAS_PRECISION))

    def loss(unknowns: Floats) -> tuple[float, Floats]:
        _threads.checkpoint()
        slope = unknowns[0] * units[0]
        biases = unknowns[1:] * units[1:]
        logits = slope * f + biases
        top = logits.max(axis=1)
        expected = np.exp(logits - top[:, None])
        sums = expected.sum(axis=1)
        expected *= (weight / sums)[:, None]
        value = dot(weight, top + np.log(sums)) - slope * own_values - dot(biases, own_weights)
        value += _BIAS_PRECISION * dot(biases, biases) / 2
        by_bias = expected.sum(axis=0) - own_weights + _BIAS_PRECISION * biases
        return value, np.append(dot(expected, f) - own_values, by_bias) * units

    start = np.append(1.0, np.zeros(classes)) / units
    bounds = [(_LEAST_SLOPE / units[0], None), *[(None, None)] * classes]
    options = {"ftol": 1e-14, "gtol": 1e-7, "maxiter": 200}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return float(found[0] * units[0]) / deviation, found[1:] * units[1:]
