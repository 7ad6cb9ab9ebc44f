"""Labels and probabilities from a column of decision values for each class or label.

`matrix` is "dense" or "sparse" if y was a label matrix, in which any number of labels may apply.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Floats, Labels, Mask
from softhull.engine.models.probabilities import LEAST_PROBABILITY, expit, softmax
from softhull.engine.training.calibration import Calibration


def label_matrix(chosen: Mask, matrix: str) -> Any:
    return sp.csr_array(chosen, dtype=np.int64) if matrix == "sparse" else chosen.astype(np.int64)


def predictions(values: Floats, classes: Labels, matrix: str | None) -> Any:
    """A single column is positive for the second of two classes."""
    if matrix:
        return label_matrix(values > 0, matrix)
    return classes.take(values[:, 0] > 0 if values.shape[1] == 1 else values.argmax(axis=1))


def probabilities(values: Floats, calibration: Calibration, matrix: str | None) -> Floats:
    """The softmax, or else each function's sigmoid.

    Sigmoids of classes, which models of format 2 have, are scaled to sum to 1.
    """
    logits = -calibration.prob_a * values - calibration.prob_b
    if calibration.softmax:
        return softmax(logits)
    p = np.clip(expit(logits), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    if matrix:
        return p
    return np.hstack([1 - p, p]) if p.shape[1] == 1 else p / p.sum(axis=1, keepdims=True)
