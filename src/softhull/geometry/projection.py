"""Rows projected on a plane in feature space that contains the normal.

Projection is linear, so the soft hull of the projected rows is the exact shadow of the soft hull.
Since the plane holds the normal, the shadows are as far apart as the hulls.
"""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from softhull._arrays import Floats, dot
from softhull.engine.devices.base import CPU
from softhull.estimators import inputs
from softhull.estimators.running import computing
from softhull.geometry.description import Description

_SAMPLE = 400


def on_plane(model: BaseEstimator, X: Any, description: Description) -> Floats:
    """Each row's signed distance from the boundary, and its place along a second unit axis.

    That axis is at right angles to the normal, and a sample of the rows spreads most along it.
    """
    X = inputs.table(model, X, type(model._model.kernel), fitting=False)
    along = description.signed_distance
    count = len(description.rows)
    sample = np.arange(0, count, -(-count // _SAMPLE))
    with computing(model.n_jobs):
        matrix = CPU.training_kernel(model._model.kernel, X, description.rows).matrix
        across = matrix.block(sample, sample) - np.outer(along[sample], along[sample])
        across -= across.mean(axis=0)
        across -= across.mean(axis=1, keepdims=True)
        spreads, axes = np.linalg.eigh(across)
        if spreads[-1] <= 1e-12 * len(sample) * matrix.diagonal.max():  # the rows lie on one line
            return np.column_stack([along, np.zeros(count)])
        coef = (axes[:, -1] - axes[:, -1].mean()) / np.sqrt(spreads[-1])
        second = matrix.product(np.arange(count), sample, coef) - dot(coef, along[sample]) * along
    second -= second.mean()
    return np.column_stack([along, second * np.sign(second[np.abs(second).argmax()])])
