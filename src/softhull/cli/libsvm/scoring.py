"""Predicting with a model as LIBSVM holds it, and the scores that its commands print."""

from dataclasses import replace

import numpy as np

from softhull._arrays import Floats, Matrix, Sparse
from softhull.engine.kernels.sparse import widened
from softhull.engine.models.model import Model
from softhull.engine.models.standard import support_vectors_of
from softhull.formats.libsvm_model import LibsvmModel

LAPLACE_NOTE = (
    "Prob. model for test data: target value = predicted value + z,\n"
    "z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma="
)


def decisions(stored: LibsvmModel, X: Sparse) -> Floats:
    return Model.values(*_of_one_width(stored, X))


def _of_one_width(stored: LibsvmModel, X: Sparse) -> tuple[Model, Matrix]:
    model = stored.as_model(first_index=0)
    expansion = support_vectors_of(model)
    width = max(X.shape[1], expansion.shape_fit[1])
    X = widened(X, width)
    model = replace(model, expansion=expansion.widened(width))
    return model, X.toarray() if model.kernel.pairwise else X


def predict(stored: LibsvmModel, X: Sparse, probability: bool) -> tuple[Floats, Floats | None]:
    """The predictions, and if asked for and defined, a column of probabilities for each class."""
    if len(stored.label) == 1:
        chances = np.ones((X.shape[0], 1)) if probability else None
        return np.full(X.shape[0], float(stored.label[0])), chances
    model, rows = _of_one_width(stored, X)
    if stored.classifies and probability:
        chances = model.probabilities(rows)
        return stored.label[chances.argmax(axis=1)].astype(np.float64), chances
    if stored.svm_type != "one_class":
        return np.asarray(model.predict(rows), np.float64), None
    values = model.values(rows)
    above = np.searchsorted(stored.prob_density_marks, values, side="right")
    normal = np.clip(above / 10, 0.001, 0.999)
    both = np.column_stack([normal, 1 - normal]) if probability else None
    return np.where(values > 0, 1.0, -1.0), both


def regression_scores(predicted: Floats, y: Floats) -> tuple[float, float]:
    """The mean squared error, and the squared correlation."""
    a = predicted - predicted.mean()
    b = y - y.mean()
    correlation = (a * b).sum() ** 2 / ((a * a).sum() * (b * b).sum())
    return float(np.mean((predicted - y) ** 2)), float(correlation)
