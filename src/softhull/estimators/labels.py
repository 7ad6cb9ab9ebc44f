"""Checking a classifier's labels, and resolving its class weights."""

import re
from typing import Any, TypeAlias, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets

from softhull._arrays import Floats, Indices, Labels, Mask, Rows, Sparse, count_rows, stored_values
from softhull.engine.devices.lazy import in_memory
from softhull.engine.models.model import Model
from softhull.engine.models.readouts import Classes
from softhull.engine.training import copies, folds
from softhull.engine.training.data import MultilabelData
from softhull.estimators import inputs
from softhull.estimators.running import groups_of

ClassWeight: TypeAlias = dict[Any, float] | str | None  # keyed by the user's labels

ONE_CLASS_LEFT = "Invalid input - all samples with positive weights belong to the same class."

_WHOLE = re.compile(r"\s*[+-]?\d+\s*")


def encoded(estimator: BaseEstimator, y: Any, weight: Floats) -> tuple[Labels, Indices, Floats]:
    """The classes, each row's position among them, and each class's factor."""
    y = inputs.targets(estimator, y, len(weight), None)
    if y.dtype.kind not in "biu":
        check_classification_targets(y)
    classes, labels = np.unique(y, return_inverse=True)
    if y.dtype.kind in "iu" and 2 * len(classes) > len(y):
        check_classification_targets(y)  # which warns that these look like a regression's
    if len(classes) < 2:
        raise ValueError("The number of classes has to be greater than one; got 1 class.")
    totals = np.bincount(labels, weight).astype(np.float64)
    return classes, labels, class_factors(estimator.class_weight, classes.tolist(), totals)


def label_matrix(y: Any, count: int) -> Mask | Sparse | None:
    """A matrix of several labels as booleans, dense or CSC. None for any other y."""
    if not inputs.has_columns(y):
        return None
    y = check_array(in_memory(y), accept_sparse="csc", dtype=None, input_name="y")
    inputs.check_count(y, count)
    values = set(np.unique(stored_values(y)).tolist()) if y.dtype.kind in "biuf" else {None}
    if not (values <= {0, 1} or (values <= {-1, 1} and not sp.issparse(y))):
        raise ValueError(
            "A matrix y must hold only 0 and 1, or only -1 and 1, with a column for each label. "
            "For several outputs with classes of their own, use MultiOutputClassifier."
        )
    return cast("Mask | Sparse", y > 0)


def multilabel_data(
    estimator: BaseEstimator, X: Rows, matrix: Mask | Sparse, weight: Floats
) -> MultilabelData:
    """On all rows, for what `label_matrix` returned."""
    positive: Mask | Sparse
    if isinstance(matrix, np.ndarray):
        positive = np.ascontiguousarray(matrix.T)
        totals = np.einsum("ij,j->i", positive, weight)
    else:
        positive = sp.csr_array(matrix.T)
        totals = positive @ weight
    rows = np.arange(len(weight))
    return MultilabelData(
        X,
        rows,
        y=0 * rows,
        sample_weight=weight,
        classes=np.arange(len(totals)),
        class_weight=np.ones(len(totals)),
        factors=side_factors(estimator, totals, weight),
        positive=positive,
    )


def side_factors(estimator: BaseEstimator, totals: Floats, weight: Floats) -> Floats:
    """For labels with these total weights, a row each with the factors of its classes 0 and 1."""
    both = np.column_stack([np.maximum(weight.sum() - totals, 0), totals])
    return np.array([class_factors(estimator.class_weight, [0, 1], pair) for pair in both])


def class_factors(
    class_weight: ClassWeight, labels: list[object], totals: Floats, all_classes: bool = True
) -> Floats:
    """A label's key is the label itself or, for text such as "404", also that number."""
    factors = np.ones(len(labels))
    if isinstance(class_weight, str):  # which can only be "balanced"
        np.divide(totals.sum() / np.count_nonzero(totals), totals, out=factors, where=totals > 0)
        return factors
    if not class_weight:
        return factors

    def key(label: object) -> object:
        number = isinstance(label, str) and label not in class_weight and _WHOLE.fullmatch(label)
        return int(str(label)) if number else label

    keys = [key(label) for label in labels]
    missing = [label for label, k in zip(labels, keys, strict=True) if k not in class_weight]
    if (
        all_classes and missing and class_weight.keys() - set(keys)
    ):  # A key without a class is then a slip.
        raise ValueError(f"The classes, {missing}, are not in class_weight")
    factors = np.array([class_weight.get(k, 1.0) for k in keys], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative: {class_weight}")
    return factors


def calibrates(estimator: BaseEstimator) -> bool:
    return estimator.probability != "deprecated" and bool(estimator.probability)


def calibration_folds(estimator: BaseEstimator, X: Rows, rows: Indices, labels: Indices) -> Indices:
    """For the rows that take part, which have these labels. Copies and groups stay whole."""
    count = count_rows(X)
    repeats = copies.of_rows(X, labels, rows)
    groups = groups_of(count)
    units = folds.joined(repeats, None if groups is None else groups[rows])
    return folds.stratified(labels, units, check_random_state(estimator.random_state))


def has_probabilities(estimator: BaseEstimator) -> bool:
    if not calibrates(estimator):
        raise AttributeError("predict_proba is not available when probability=False.")
    return True


def check_calibrated(model: Model) -> None:
    if len(cast(Classes, model.readout).calibration.prob_a) < len(model.intercept):
        raise NotFittedError("predict_proba is not available when fitted with probability=False.")
