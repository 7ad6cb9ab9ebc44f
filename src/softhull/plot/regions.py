"""Pictures of a model over its own features: a classifier's regions, or a regression's tube."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array

from softhull._arrays import Floats
from softhull.estimators import pipelines
from softhull.estimators.base import BaseSVM
from softhull.estimators.reduced import inner_svm
from softhull.plot.style import (
    COLOURS,
    axes_or_new,
    label_features,
    marker_size,
    plane_data,
    scatter,
    with_legend,
)


def boundary(model: BaseEstimator, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw a model's regions over two features, or a regression on one with its tube.

    The support vectors are ringed.

    Parameters
    ----------
    model : fitted estimator, or a Pipeline or search around one
    X, y
        As they were passed to `fit`.
    """
    svm = pipelines.split(model).last
    if get_tags(model).input_tags.pairwise or not hasattr(svm, "predict"):
        raise TypeError("boundary draws models of explicit features.")
    if (is_classifier(svm) or is_regressor(svm)) and y is None:
        raise ValueError("The picture of a classifier or a regression needs y.")
    if is_regressor(svm):
        return _regression(model, svm, X, y, ax)
    points = plane_data(X)
    ax = axes_or_new(ax)
    across = _extent(ax, points[:, 0], ax.get_xlim(), ax.get_autoscalex_on(), 0.08)
    up = _extent(ax, points[:, 1], ax.get_ylim(), ax.get_autoscaley_on(), 0.08)
    mesh = np.meshgrid(np.linspace(*across, 400), np.linspace(*up, 400))
    grid = _like(X, model, np.stack(mesh, axis=-1).reshape(-1, 2))

    labels = getattr(model, "classes_", [])
    if len(labels) > 2:
        region = np.searchsorted(labels, model.predict(grid)).reshape(mesh[0].shape)
        shades = ListedColormap([(COLOURS[k % len(COLOURS)], 0.16) for k in range(len(labels))])
        ax.pcolormesh(
            *mesh, region, cmap=shades, vmin=-0.5, vmax=len(labels) - 0.5, rasterized=True
        )
        for k in np.unique(region):
            ax.contour(*mesh, region == k, [0.5], colors="black", linewidths=1)
    else:
        values = model.decision_function(grid).reshape(mesh[0].shape)
        sides = COLOURS[:2] if len(labels) else ["white", COLOURS[0]]
        ax.contourf(*mesh, values, [-1e300, 0, 1e300], colors=sides, alpha=0.16)
        ax.contour(*mesh, values, [0], colors="black", linewidths=1.6)
        ax.plot([], [], "k-", lw=1.6, label="boundary")
        if len(labels):
            margins = np.array([-1, 1]) + (
                svm._model.findings.shifts if isinstance(svm, BaseSVM) else 0
            )
            ax.contour(*mesh, values, margins, colors="black", linewidths=0.8, linestyles="--")
            ax.plot([], [], "k--", lw=0.8, label="margins")
    groups = {label: np.asarray(y).ravel() == label for label in labels} or {"rows": slice(None)}
    for k, (label, rows) in enumerate(groups.items()):
        scatter(ax, points[rows], k, label, len(points))
    _ring_support_vectors(ax, svm, points)
    label_features(ax, getattr(X, "columns", None))
    return with_legend(ax)


def _regression(model: BaseEstimator, svm: BaseEstimator, X: Any, y: Any, ax: Axes | None) -> Axes:
    if np.shape(X)[1:] != (1,) or np.size(y) != np.shape(X)[0]:
        raise ValueError(
            "The picture of a regression needs one feature and one target, but X has shape "
            f"{np.shape(X)} and y {np.shape(y)}."
        )
    x = np.asarray(check_array(X.toarray() if hasattr(X, "toarray") else X), np.float64)
    points = np.column_stack([x, np.ravel(y)]).astype(np.float64)
    ax = axes_or_new(ax)
    grid = np.linspace(*_extent(ax, x[:, 0], ax.get_xlim(), ax.get_autoscalex_on(), 0), 600)
    curve = np.ravel(model.predict(_like(X, model, grid[:, None])))
    below, above = _tube(model, X, y)
    if below or above:
        lower = _moved_as_fitted(model, curve, -below)
        upper = _moved_as_fitted(model, curve, above)
        label = f"tube, ±{above:.3g}" if below == above else f"tube, -{below:.3g} to +{above:.3g}"
        label = "tube" if pipelines.split(model).of_targets else label
        ax.fill_between(grid, lower, upper, label=label, color=COLOURS[1], alpha=0.3, linewidth=0)
    ax.plot(grid, curve, "k-", lw=1.6, label="prediction", zorder=4)
    scatter(ax, points, 0, "rows", len(points))
    _ring_support_vectors(ax, svm, points)
    label_features(ax, [*getattr(X, "columns", ["feature"]), getattr(y, "name", None) or "target"])
    return with_legend(ax)


def _tube(model: BaseEstimator, X: Any, y: Any) -> tuple[float, float]:
    """How far it reaches below the prediction and above it, for the targets that the SVM saw."""
    last = pipelines.split(model).last
    svm = inner_svm(last)
    if not hasattr(svm, "nu"):
        epsilon = getattr(svm, "epsilon", 0.0)
        quantile = getattr(svm, "quantile", 0.5)
        return 2 * quantile * epsilon, 2 * (1 - quantile) * epsilon
    # NuSVR's tube ends between its support vectors and the other rows.
    predicted, targets = (
        pipelines.targets_as_fitted(model, each) for each in (model.predict(X), y)
    )
    errors = np.abs(np.ravel(predicted) - np.ravel(targets))
    has_support = len(getattr(last, "support_", ())) > 0
    epsilon = errors[last.support_].min() if has_support else np.quantile(errors, 1 - svm.nu)
    return epsilon, epsilon


def _moved_as_fitted(model: BaseEstimator, curve: Floats, by: float) -> Floats:
    """Predictions, moved by so much on the scale of the targets that the SVM saw."""
    moved = pipelines.targets_as_fitted(model, curve)[:, None] + by
    for transformer in reversed(pipelines.split(model).of_targets):
        moved = transformer.inverse_transform(moved)
    return np.ravel(moved)


def _extent(
    ax: Axes, values: Floats, limits: tuple[float, float], follows_data: bool, margin: float
) -> tuple[float, float]:
    """What to draw along one axis: the limits that the user set, or else all that it shows."""
    if not follows_data:
        return min(limits), max(limits)
    room = margin * (np.ptp(values) or 1)
    ends = [values.min() - room, values.max() + room, *(limits if ax.has_data() else ())]
    return min(ends), max(ends)


def _like(X: Any, model: BaseEstimator, rows: Floats) -> Any:
    """In X's kind of frame, if the model knows its features by name."""
    if not hasattr(model, "feature_names_in_"):
        return rows
    return type(X)(dict(zip(model.feature_names_in_, rows.T, strict=True)))


def _ring_support_vectors(ax: Axes, svm: BaseEstimator, points: Floats) -> None:
    if getattr(svm, "shape_fit_", [0])[0] == len(points):  # or else a step has resampled the rows
        ring: dict[str, Any] = {"facecolor": "none", "edgecolor": "black", "linewidth": 0.6}
        size = 3.5 * marker_size(len(points))
        across, up = points[svm.support_].T
        ax.scatter(across, up, s=size, label="support vectors", zorder=3, **ring)
