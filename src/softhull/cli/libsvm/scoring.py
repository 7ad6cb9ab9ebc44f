"""Predicting with a model as LIBSVM holds it, and the scores that its commands print."""

from collections.abc import Iterator

import numpy as np

from softhull._arrays import Floats, Indices, Table, spans
from softhull.io.libsvm_model import LibsvmModel
from softhull.kernels import expansions
from softhull.kernels.formula import Formula
from softhull.kernels.frame import widened
from softhull.models import calibration, pairs

LAPLACE_NOTE = (
    "Prob. model for test data: target value = predicted value + z,\n"
    "z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma="
)


def _batches(model: LibsvmModel, X: Table, for_votes: bool) -> Iterator[Floats]:
    mixing, intercept = pairs.mixing(model.coef, model.nr_sv), -model.rho
    width = max(X.shape[1], model.vectors.shape[1])
    X, vectors = widened(X, width), widened(model.vectors, width)
    expansion: expansions.Expansion
    if model.kernel == "precomputed":
        expansion = expansions.PrecomputedExpansion(vectors.data.astype(np.int64), mixing)
    elif model.kernel == "linear":
        expansion = expansions.LinearExpansion(mixing.T.tocsr() @ vectors)
    else:
        formula = Formula.of(model.kernel, model.gamma, model.degree, model.coef0)
        expansion = expansions.ComputedExpansion(formula, vectors, mixing)

    def in_doubt(sums: Floats, pair_error: Floats, row_error: Floats) -> Indices:
        return pairs.undecided(sums, intercept, pair_error, row_error, len(model.label))

    for batch in spans(X.shape[0], expansion.batch):
        rows = X[batch].toarray() if model.kernel == "precomputed" else X[batch]
        sums = expansion.sums_for_labels(rows, in_doubt) if for_votes else expansion.sums(rows)
        if not np.isfinite(sums).all():
            raise ValueError(
                "Decision values overflow: the data has values too large for this model."
            )
        yield sums + intercept[:, None]


def decisions(model: LibsvmModel, X: Table) -> Floats:
    return np.hstack(list(_batches(model, X, False)))


def predict(model: LibsvmModel, X: Table, probability: bool) -> tuple[Floats, Floats | None]:
    """The predictions, and if asked for and defined, a column of probabilities for each class."""
    classes = len(model.label)
    if classes == 1:
        return np.full(X.shape[0], float(model.label[0])), None
    if model.classifies and probability:
        slope, bias = -model.probA[:, None], -model.probB[:, None]
        chances = np.vstack(
            [
                calibration.probabilities(slope * d + bias, classes)
                for d in _batches(model, X, False)
            ]
        )
        return model.label[chances.argmax(axis=1)].astype(np.float64), chances
    if model.classifies:
        winners = [pairs.votes(d, classes).argmax(axis=0) for d in _batches(model, X, True)]
        return model.label[np.concatenate(winners)].astype(np.float64), None
    (values,) = decisions(model, X)
    if model.svm_type != "one_class":
        return values, None
    above = np.searchsorted(model.prob_density_marks, values, side="right")
    normal = np.clip(above / 10, 0.001, 0.999)
    both = np.column_stack([normal, 1 - normal]) if probability else None
    return np.where(values > 0, 1.0, -1.0), both


def regression_scores(predicted: Floats, y: Floats) -> tuple[float, float]:
    """The mean squared error, and the squared correlation."""
    a, b = predicted - predicted.mean(), y - y.mean()
    correlation = (a * b).sum() ** 2 / ((a * a).sum() * (b * b).sum())
    return float(np.mean((predicted - y) ** 2)), float(correlation)
