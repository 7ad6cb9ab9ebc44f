"""Columns that hold the answer, because they were written down after it."""

import warnings

import numpy as np
from sklearn.linear_model import orthogonal_mp
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from softhull._arrays import Floats, Indices, dense, spans
from softhull.cli.training import likeness
from softhull.cli.training.dataset import Dataset
from softhull.encoding import matrices
from softhull.tables.sheet import listed

_ALONE = {"classification": 0.95, "regression": 0.99}  # likeness; iris's best column has 0.9
_FEW = 5  # columns
_ERRORS_LEFT = 0.05  # of the baseline's, by a small tree
_VARIANCE_LEFT = 1e-4  # by a formula


def cautions(data: Dataset) -> list[str]:
    rows = np.random.default_rng(0).permutation(data.rows)[: likeness.MOST_ROWS]
    y = data.numbered_targets()[rows]
    if data.task == "classification":
        y = np.unique(y, return_inverse=True)[1]
        if len(y) - np.bincount(y).max() < max(10, 3 * y.max()):
            return []
    categories = [k for k, each in data.features.others.items() if each.kind == "category"]
    telling = np.union1d(likeness.telling_columns(data), categories[:1000]).astype(np.int64)
    every = np.union1d(data.features.numeric, categories).astype(np.int64)
    found = _alone(data, rows, every if isinstance(data.X, np.ndarray) else telling, y)
    how = "alone gives" if len(found) == 1 else "alone give"
    if not found and len(telling) > 1:
        X = likeness.sample(data, rows, telling)
        together = (
            _by_rules(X, y)
            if data.task == "classification"
            else _by_formula(X, y.astype(np.float64))
        )
        found = telling[together].tolist()
        how = "together give" if len(found) > 1 else "alone gives"
    if not found:
        return []
    return [
        f"{listed([data.features[k].name for k in found])} {how} the answer away. If that is "
        "known only once the target is, set it aside with --ignore."
    ]


def _alone(data: Dataset, rows: Indices, columns: Indices, y: Floats | Indices) -> list[int]:
    """A column does if rows that are next to each other in its order have the same target."""
    changes = y.max() if data.task == "classification" else 0  # that even a sorted target has
    sample = data.X[rows]
    found: list[int] = []
    for part in spans(len(columns), 2e6 / len(rows)):
        values = dense(matrices.taken(sample, columns[part]))
        values = np.nan_to_num(values, nan=np.inf, posinf=np.inf)
        order = np.argsort(values, axis=0, kind="stable")
        ordered = np.take_along_axis(values, order, 0)
        tied = ordered[1:] == ordered[:-1]
        counted = tied | (2 * tied.sum(axis=0) < len(rows))  # Few values may come in any order.
        differences = likeness.differences(y[order[1:]], y[order[:-1]], y) * counted
        unavoidable = np.where(counted.all(axis=0), changes * differences.max(axis=0), 0)
        alike = 1 - (differences.sum(axis=0) - unavoidable) / counted.sum(axis=0)
        found += columns[part][alike >= _ALONE[data.task]].tolist()
    return found


def _by_rules(X: Floats, y: Floats | Indices) -> Indices:
    """The columns of a small tree that is almost never wrong on rows that it has not seen."""
    X = likeness.standardised(X) - 1e6 * np.isnan(X)
    sizes = np.unique_counts(y).counts
    tree = DecisionTreeClassifier(max_leaf_nodes=len(sizes) + _FEW, random_state=0)
    errors = np.count_nonzero(cross_val_predict(tree, X, y, cv=KFold(3)) != y)
    # Two errors are added, so that a few lucky rows prove nothing.
    if errors + 2 > _ERRORS_LEFT * (len(y) - sizes.max()):
        return np.empty(0, np.int64)
    used = np.flatnonzero(tree.fit(X, y).feature_importances_ > 0.01)
    return used if len(used) <= _FEW else used[:0]


def _by_formula(X: Floats, y: Floats) -> Indices:
    """The columns of which the target is a weighted sum, or a product of powers."""
    with np.errstate(all="ignore"):
        logarithms = np.log(np.where(X > 0, X, np.nan))
    ways = [(X, y)]
    if (y > 0).all():
        ways.append((logarithms, np.log(y)))
    for columns, target in ways:
        unit_columns = likeness.standardised(columns) / np.sqrt(len(y))
        unit_target = likeness.standardised(target) / np.sqrt(len(y))
        most = min(_FEW, X.shape[1], len(y) // 10)
        with warnings.catch_warnings(action="ignore"):  # It warns if it needs fewer columns.
            weights = orthogonal_mp(unit_columns, unit_target, n_nonzero_coefs=most)
        if np.sum((unit_columns @ weights - unit_target) ** 2) < _VARIANCE_LEFT:
            return np.flatnonzero(np.abs(weights) > np.sqrt(_VARIANCE_LEFT))
    return np.empty(0, np.int64)
