"""From decision values to probabilities.

A function's sigmoid is 1 / (1 + exp(A f + B)), as in LIBSVM. Those of pairs of classes are coupled.
Where each class has a function, the softmax makes a probability proportional to exp(-A f - B).
"""

import numpy as np

from softhull import _linalg
from softhull._arrays import Floats

LEAST_PROBABILITY = 1e-7  # from a sigmoid
LEAST_SHARE = 1e-16  # of one class among many, so that its logarithm is finite


def expit(z: Floats) -> Floats:
    """SciPy's takes a tenth of a second to import."""
    return np.asarray(1 / (1 + np.exp(np.minimum(-z, 700))))


def softmax(logits: Floats) -> Floats:
    """For a row of logits for each sample."""
    p = np.maximum(np.exp(logits - logits.max(axis=1, keepdims=True)), LEAST_SHARE)
    return np.asarray(p / p.sum(axis=1, keepdims=True))


def coupled(logits: Floats, classes: int) -> Floats:
    """Class probabilities, a row for each sample, from a row of logits for each pair.

    With r[i, j] = P(i | i or j), they minimise the sum of (r[j, i] p[i] - r[i, j] p[j])^2, the
    second method of Wu, Lin and Weng. That is p' Q p, so p is proportional to (Q + 1)^-1 1.
    """
    wins = np.clip(expit(logits.T), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    if classes == 2:
        return np.hstack([wins, 1 - wins])
    r = np.zeros((len(wins), classes, classes))
    first, second = np.triu_indices(classes, 1)
    r[:, first, second] = wins
    r[:, second, first] = 1 - wins
    system = 1 - r * r.transpose(0, 2, 1)
    system[:, range(classes), range(classes)] += (r * r).sum(axis=1)
    system = np.ascontiguousarray(system)
    _linalg.cholesky(system)
    p = np.maximum(_linalg.solved(system, np.ones((len(wins), classes))), LEAST_SHARE)
    return np.asarray(p / p.sum(axis=1, keepdims=True))
