"""Pictures of soft hulls, and of the path of nu."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from softhull._arrays import Floats, Indices, count_rows, take_rows
from softhull.encoding import transformers
from softhull.estimators import inputs, pipelines
from softhull.estimators.classification import BaseClassifier
from softhull.estimators.classifiers import NuSVC
from softhull.estimators.running import Supervision, supervised
from softhull.geometry.description import Description, descriptions
from softhull.geometry.nu import NuPath, nu_range
from softhull.geometry.polygon import corners
from softhull.geometry.projection import on_plane
from softhull.plot.style import (
    COLOURS,
    axes_or_new,
    label_features,
    plane_data,
    scatter,
    with_legend,
)

_OFFSETS = {
    "margin": ("#555555", (0, (9, 2))),
    "midpoint": ("#009E73", (0, (6, 2, 1, 2))),
    "min_error": ("#CC79A7", (0, (1, 1.3))),
    "bayes": ("#D55E00", (0, (4, 1.5, 1, 1.5, 1, 1.5))),
}


_SAME_NU = 1e-6
_TOUCHING = 2e-3  # the share by which nu may lie below the least at which the hulls are apart


class _Hulls(NamedTuple):
    rows: Indices  # of the two classes
    classes: tuple[object, object]
    mu: Floats
    nu: float
    pair: Description | None  # of a model of this nu, or of the least at which there is one
    touch: bool = False  # whether nu is about that at which the hulls part


def hulls(
    model: BaseEstimator,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    nu: float | None = None,
    classes: tuple[object, object] | None = None,
    offsets: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw both soft hulls, their nearest points, the boundary and its margins.

    A linear model of two features is drawn in the data's own plane. Any other is projected
    exactly on a plane in feature space that contains the normal.

    Parameters
    ----------
    model : fitted SVC, NuSVC or BudgetSVC, or a Pipeline or search around one
        The picture is then of the rows as the classifier sees them.
    X, y, sample_weight
        As they were passed to `fit`.
    nu : float, default=None
        Draws the hulls of this nu under the model's kernel, in place of the model's own. Where
        they touch or overlap, there is no boundary to draw.
    classes : pair of labels, default=None
        The pair to draw; needed if there are more than two classes.
    offsets : bool, default=True
        Whether to draw where the other offsets would put the boundary.
    """
    steps = pipelines.split(model).steps
    names: Any = getattr(X, "columns", None)
    model, X = pipelines.unwrapped(model, X)
    if classes is None and len(getattr(model, "classes_", ())) > 2:
        raise ValueError(f"Choose a pair to draw with classes=, from {model.classes_.tolist()}.")
    if nu is None:
        (pair,) = descriptions(model, X, y, sample_weight, classes)
        shown = _Hulls(
            pair.rows, pair.classes, np.broadcast_to(pair.mu, len(pair.rows)), pair.nu, pair
        )
    else:
        shown, model, X = _of_another_nu(model, X, y, sample_weight, nu, classes)
    second = np.asarray(y).ravel()[shown.rows] == shown.classes[1]
    ax = axes_or_new(ax)
    flat = _is_flat(model)
    if flat:
        points = plane_data(X)[shown.pair.rows if shown.pair else slice(None)]
        if steps:  # Only a scaler leaves each feature its meaning.
            kept = names is not None and all(transformers.is_scaler(step) for _, step in steps)
            names = [f"{name}, scaled" for name in names] if kept else getattr(X, "columns", None)
        label_features(ax, names)
        # Equal units show the right angles, but would squeeze features of unlike ranges to a line.
        extent = np.ptp(points, axis=0)
        if extent.max() < 4 * extent.min():
            ax.set_aspect("equal")
    else:
        assert shown.pair
        points = on_plane(model, X, shown.pair)
        ax.set(xlabel="distance from the boundary", ylabel="main direction along the boundary")

    sides = ~second, second
    for k, side in enumerate(sides):
        scatter(ax, points[side], k, shown.classes[k], len(points))
        outline = corners(points[side], np.minimum(shown.mu[side], 1), tolerance=1e-6)
        ax.fill(*outline.T, facecolor=(COLOURS[k], 0.25), edgecolor=COLOURS[k], lw=1.8, zorder=3)
    ax.fill([], [], facecolor=("grey", 0.25), edgecolor="grey", label="soft hulls")
    if shown.pair and shown.pair.nu <= shown.nu * (1 + _SAME_NU):
        nearest = [shown.pair.weights[side] @ points[side] for side in sides]
        _draw_between(ax, shown.pair, nearest, points, model.offset, offsets, flat)
    else:
        ax.set_title(f"nu = {shown.nu:.3g}: the soft hulls {'touch' if shown.touch else 'overlap'}")
    return with_legend(ax)


def _is_flat(model: BaseEstimator) -> bool:
    """Whether its feature space is the data's own plane."""
    return model._model.expansion.normals is not None and model.n_features_in_ == 2


def _of_another_nu(
    model: BaseEstimator,
    X: Any,
    y: Any,
    sample_weight: Any,
    nu: float,
    classes: tuple[object, object] | None,
) -> tuple[_Hulls, NuSVC, Any]:
    """Also the NuSVC of this nu, or of the least at which the hulls are apart, and its rows."""
    if not isinstance(model, BaseClassifier):
        raise TypeError(f"Expected softhull's SVC, NuSVC or BudgetSVC, not {type(model).__name__}.")
    kernel = model._model.kernel
    labels = inputs.targets(model, y, count_rows(X), None)
    known = model.classes_.tolist()
    chosen = [label for label in known if classes is None or label in classes]
    if len(chosen) != 2:
        raise ValueError(f"{classes} is not a pair of the model's classes, {known}.")
    rows = np.flatnonzero((labels == chosen[0]) | (labels == chosen[1]))
    factors = model.class_weight_[model.classes_.searchsorted(labels[rows])]
    weight = inputs.weights(sample_weight, len(labels))[rows] * factors
    X = np.asarray(X)[np.ix_(rows, rows)] if kernel.pairwise else take_rows(X, rows)
    of_kernel: dict[str, Any] = {
        "kernel": kernel.argument,
        "gamma": kernel.gamma,
        "degree": kernel.degree,
        "coef0": kernel.coef0,
    }
    other = NuSVC(nu=nu, offset=model.offset, n_jobs=model.n_jobs, **of_kernel)
    with supervised(Supervision.as_they_are()):  # The picture shows what it would warn of.
        other.fit(X, labels[rows], weight)
    pair = None
    if len(other.support_) or not _is_flat(other):  # Hulls about one centre are never apart.
        (pair,) = descriptions(other, X, labels[rows], weight)
    mu = 2 * weight / (nu * weight.sum())
    touch = False
    if pair and pair.nu > nu * (1 + _SAME_NU):
        # NuSVC keeps a little above the least nu, so its own does not tell.
        usable = nu_range(X, labels[rows], sample_weight=weight, **of_kernel)
        touch = bool(usable) and usable.low <= nu * (1 + _TOUCHING)
    return _Hulls(rows, (chosen[0], chosen[1]), mu, nu, pair, touch), other, X


def _draw_between(
    ax: Axes,
    pair: Description,
    nearest: list[Floats],
    points: Floats,
    offset: str,
    other_offsets: bool,
    flat: bool,
) -> None:
    """The nearest points, the boundary and its margins."""
    ax.plot(
        *np.transpose(nearest), "k-o", lw=1.2, ms=5, mfc="white", zorder=6, label="nearest points"
    )

    normal = (nearest[1] - nearest[0]) / pair.distance if flat else np.array([1.0, 0])
    middle = (nearest[0] + nearest[1]) / 2
    length = pair.distance / 2  # of w

    def line(b: float, **style: Any) -> None:
        """Where w.x + b is zero."""
        foot = middle + normal * (pair.offsets["midpoint"] - b) / length
        ax.axline(tuple(foot), tuple(foot + np.ptp(points) * normal[::-1] * [-1, 1]), **style)

    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    line(pair.offsets[offset], color="black", lw=1.6, zorder=5, label="boundary")
    for sign, label in ((1, "margins"), (-1, None)):
        line(pair.offsets["margin"] + sign * pair.rho, color="black", lw=0.8, ls="--", label=label)
    for name, (colour, dashes) in _OFFSETS.items():
        if other_offsets and name != offset:
            line(
                pair.offsets[name],
                color=colour,
                ls=dashes,
                lw=1.4,
                zorder=4,
                label=f"{name} offset",
            )
    ax.set(**limits, title=f"nu = {pair.nu:.3g}: the soft hulls are {pair.distance:.3g} apart")


def path(result: NuPath, *, ax: Axes | None = None) -> Axes:
    """Draw the result of `geometry.nu_path`: the two shares that nu lies between, and on a second
    axis the distance between the hulls. With many classes, each is the mean over the pairs.
    """
    ax = axes_or_new(ax)
    order = np.argsort(result.nu)
    nu = result.nu[order]
    support, errors, distance = (
        measure.reshape(len(nu), -1).mean(axis=1)[order]
        for measure in (result.support_share, result.error_share, result.distance)
    )
    ax.plot(nu, support, "-^", color=COLOURS[0], ms=4, label="support vectors")
    ax.plot(nu, nu, color="grey", lw=0.8, ls="--", label="nu")
    ax.plot(nu, errors, "-v", color=COLOURS[1], ms=4, label="margin errors")
    ax.set(xlabel="nu", ylabel="share of the rows' weight", ylim=(0, None))
    style: dict[str, Any] = {"color": "black", "marker": "o", "ms": 3, "lw": 1.2}
    ax.plot([], [], **style, label="distance (right axis)")
    right = ax.twinx()
    right.plot(nu, distance, **style)
    right.set(ylabel="distance between the soft hulls", ylim=(0, None))
    right.spines["top"].set_visible(False)
    ax.legend(frameon=False, fontsize="small", loc="upper left")
    return ax
