"""A fitted classifier in the terms of Crisp and Burges."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from softhull._arrays import Floats, Indices, Matrix, count_rows, dot, stored_values, take_rows
from softhull.engine.devices import device_for
from softhull.engine.models.model import Model
from softhull.engine.models.readouts import AgainstRest
from softhull.engine.models.standard import support_vectors_of
from softhull.engine.training.formulations import offsets
from softhull.estimators import inputs, pipelines
from softhull.estimators.classification import BaseClassifier
from softhull.estimators.running import computing

ROLES = ("outside", "on", "inside", "misclassified")


@dataclass(frozen=True, repr=False)
class Description:
    """The geometry of one pair of classes, of which the second has y = +1.

    The normal is w = (z+ - z-) / 2 for the hulls' nearest points z. `rho`, `offsets` and `slack`
    are on its scale: the model's decision value is (w.x + offset) / rho.

    Attributes
    ----------
    classes : tuple
    rows : ndarray
        The pair's rows in X, to which the arrays below belong. With two classes, all rows.
    weights : ndarray
        Each row's weight in its class's nearest point. They sum to 1 in each class.
    nearest_points : ndarray of shape (2, n_features), or None
        z- and z+, for the linear kernel.
    distance : float
        Between the nearest points.
    margin_width : float
        Between the two margins.
    mu : float or ndarray
        The greatest weight that a row may have; an array if the rows' weights differ.
    nu, C, budget : float
        With which NuSVC, SVC and BudgetSVC give this model.
    rho : float
        The value of y (w.x + b) on the margins.
    offsets : dict
        b under each rule: "margin", "midpoint", "min_error" and "bayes".
    slack : ndarray
        Each row's shortfall from its margin.
    signed_distance : ndarray
        From the model's boundary, positive on the second class's side.
    roles : ndarray of str
        "outside" the margin, "on" it to within `tol`, "inside" it, or "misclassified".
    """

    classes: tuple[object, object]
    rows: Indices
    weights: Floats
    nearest_points: Matrix | None
    distance: float
    margin_width: float
    mu: float | Floats
    nu: float
    C: float
    budget: float
    rho: float
    offsets: dict[str, float]
    slack: Floats
    signed_distance: Floats
    roles: NDArray[np.str_]

    def __repr__(self) -> str:
        low = np.min(self.mu)
        high = np.max(self.mu)
        mu = f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"
        outside, on, inside, wrong = (np.count_nonzero(self.roles == role) for role in ROLES)
        return (
            f"Classes {self.classes[0]!r} and {self.classes[1]!r}, {len(self.rows):,} rows\n"
            f"  soft hulls   {self.distance:.4g} apart, with mu = {mu}\n"
            f"  margin       {self.margin_width:.4g} wide, with rho = {self.rho:.4g}\n"
            f"  equivalents  nu = {self.nu:.4g}, C = {self.C:.4g}, budget = {self.budget:.4g}\n"
            f"  offsets      {', '.join(f'{name} {b:.4g}' for name, b in self.offsets.items())}\n"
            f"  rows         {outside:,} outside the margin, {on:,} on it, {inside:,} inside it, "
            f"{wrong:,} misclassified"
        )


class Descriptions(dict[tuple[object, object], Description]):
    """A description for each pair of classes, keyed by their labels."""

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.values()))


def describe(
    model: BaseEstimator, X: Any, y: Any, sample_weight: Any = None
) -> Description | Descriptions:
    """The soft hulls, margins, offsets and rows of a fitted SVC, NuSVC or BudgetSVC.

    Parameters
    ----------
    model : fitted classifier, or a Pipeline or search around one
        Points and distances are then in the space that the classifier sees.
    X, y, sample_weight
        As they were passed to `fit`.

    Returns
    -------
    Description, or with more than two classes a dict of them, keyed by the pair of labels.
    """
    model, X = pipelines.unwrapped(model, X)
    each = Descriptions((part.classes, part) for part in descriptions(model, X, y, sample_weight))
    return each if len(each) > 1 else next(iter(each.values()))


def descriptions(
    model: BaseEstimator,
    X: Any,
    y: Any,
    sample_weight: Any,
    only: tuple[object, object] | None = None,
) -> Iterator[Description]:
    if not isinstance(model, BaseClassifier):
        raise TypeError(f"Expected softhull's SVC, NuSVC or BudgetSVC, not {type(model).__name__}.")
    fitted = model._model
    expansion = support_vectors_of(fitted)
    if isinstance(fitted.readout, AgainstRest):
        raise ValueError(
            "Soft hulls are described for pairs of classes. To see one class or label against the "
            "rest, fit a model on just that."
        )
    if math.isinf(fitted.certificate.gap):
        raise ValueError("The kernel is not positive semidefinite, so it has no soft hulls.")
    if count_rows(X) != model.shape_fit_[0]:
        raise ValueError(
            f"X has {count_rows(X)} rows, but the model was fitted on {model.shape_fit_[0]}."
        )
    X = inputs.table(model, X, type(fitted.kernel), fitting=False)
    y = inputs.targets(model, y, count_rows(X), None)
    labels = model.classes_.tolist()
    if (y[model.support_] != model.classes_.repeat(expansion.n_support)).any():
        raise ValueError("y differs from the labels that the model was fitted on.")
    weight = inputs.weights(sample_weight, len(y))
    pairs = list(itertools.combinations(range(len(labels)), 2))
    chosen = [
        k for k, (a, b) in enumerate(pairs) if only is None or {labels[a], labels[b]} == set(only)
    ]
    if not chosen:
        raise ValueError(f"{only} is not a pair of the model's classes, {labels}.")

    # Each class's rows need the decision values of its own pairs only.
    members = [np.flatnonzero(y == label) for label in model.classes_]
    device = device_for(model.device, model.cache_size)
    values: dict[tuple[int, int], Floats] = {}
    for c, rows in enumerate(members):
        own = [k for k in chosen if c in pairs[k]]
        if own:
            with computing(model.n_jobs):
                table = fitted.apply(take_rows(X, rows), partial(_columns, own), device)
            values.update({(k, c): column for k, column in zip(own, table.T, strict=True)})

    sign = -fitted.readout.sign
    for k in chosen:
        a, b = pairs[k]
        rows = np.append(members[a], members[b])
        order = np.argsort(rows)
        rows = rows[order]
        decisions = sign * np.append(values[k, a], values[k, b])[order]
        signs = np.where(y[rows] == model.classes_[b], 1.0, -1.0)
        coef = sign * expansion.coefficients(rows, np.where(signs > 0, a, b - 1))
        s = weight[rows] * model.class_weight_[np.where(signs > 0, b, a)]
        yield _describe(
            fitted, model.tol, k, X, (labels[a], labels[b]), rows, signs, s, coef, decisions
        )


def _columns(pairs: list[int], decisions: Floats) -> Floats:
    return decisions[pairs].T


def _describe(
    model: Model,
    tol: float,
    k: int,
    X: Matrix,
    classes: tuple[object, object],
    rows: Indices,
    y: Floats,
    s: Floats,
    coef: Floats,
    decisions: Floats,
) -> Description:
    """`coef` and `decisions` are positive for the pair's second class, where y is +1."""
    sign = -model.readout.sign
    found = model.findings
    normals = model.expansion.normals
    assert found.C is not None and found.nu is not None and found.shifts is not None
    if not coef.any():
        raise ValueError(f"The model is trivial for classes {classes}, so it has no geometry.")
    C = float(np.ravel(found.C)[k])
    nu = float(np.ravel(found.nu)[k])
    if not math.isclose(np.abs(coef).sum() / C / s.sum(), nu, rel_tol=1e-6):
        raise ValueError("y and sample_weight must be those that the model was fitted on.")
    rho = 1 / float(np.abs(coef).sum())
    intercept = sign * float(model.intercept[k])
    weights = 2 * rho * np.abs(coef)
    points = None
    length = math.sqrt(max(dot(coef, decisions), 0))  # of the decision function's normal
    if normals is not None:
        length = float(np.linalg.norm(stored_values(normals[[k]])))
        points = sp.csr_array([weights * (y < 0), weights * (y > 0)]) @ X[rows]
    margin_intercept = intercept - sign * float(found.shifts[k])
    margins = y * (decisions - intercept + margin_intercept)
    placed = {"margin": margin_intercept}
    for name in offsets.NAMES[1:]:  # on decision values, whose size does not grow with an offset
        placed[name] = intercept + offsets.intercept(
            name, decisions[s > 0], y[s > 0], s[s > 0], coef[s > 0]
        )
    mu = 2 * rho * C * s if math.isfinite(C) else np.where(s > 0, math.inf, 0)
    on = np.abs(margins - 1) <= max(tol, model.certificate.parts[k].violation)
    roles = np.select([y * decisions <= 0, on, margins < 1], [3, 1, 2], 0)
    return Description(
        classes=classes,
        rows=rows,
        weights=weights,
        nearest_points=points,
        distance=2 * rho * length,
        margin_width=2 / length if length else math.inf,
        mu=float(mu[0]) if (mu == mu[0]).all() else mu,
        nu=nu,
        C=C,
        budget=dot(s, np.maximum(1 - margins, 0)),
        rho=rho,
        offsets={name: rho * b for name, b in placed.items()},
        slack=rho * np.maximum(1 - margins, 0),
        signed_distance=decisions / (length or math.nan),
        roles=np.array(ROLES)[roles],
    )
