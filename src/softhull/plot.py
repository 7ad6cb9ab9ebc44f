"""Pictures of soft hulls, boundaries and paths. Each function takes `ax=` and returns the axes.

Colours are from the palette of Okabe and Ito, and shapes and dashes repeat what they say.
"""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.layout_engine import ConstrainedLayoutEngine, TightLayoutEngine
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array

from softhull._arrays import Floats
from softhull._sklearn import Arguments
from softhull.encoding import transformers
from softhull.estimators import pipelines
from softhull.estimators.base import BaseSVM
from softhull.estimators.reduced import inner_svm
from softhull.geometry.description import descriptions
from softhull.geometry.nu import NuPath
from softhull.geometry.polygon import corners
from softhull.geometry.projection import on_plane

__all__ = ["boundary", "hulls", "path", "search"]

_COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999"]
_MARKERS = "o^sDvP<X>"
_OFFSETS = {
    "margin": ("#555555", (0, (9, 2))),
    "midpoint": ("#009E73", (0, (6, 2, 1, 2))),
    "min_error": ("#CC79A7", (0, (1, 1.3))),
    "bayes": ("#D55E00", (0, (4, 1.5, 1, 1.5, 1, 1.5))),
}


def hulls(
    model: BaseEstimator,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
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
    (pair,) = descriptions(model, X, y, sample_weight, classes)
    second = np.asarray(y).ravel()[pair.rows] == pair.classes[1]
    ax = _axes(ax)
    flat = pair.nearest_points is not None and model.n_features_in_ == 2
    if flat:
        points = _plane_data(X)[pair.rows]
        if steps:  # Only a scaler leaves each feature its meaning.
            kept = names is not None and all(transformers.is_scaler(step) for _, step in steps)
            names = [f"{name}, scaled" for name in names] if kept else getattr(X, "columns", None)
        _label_features(ax, names)
        # Equal units show the right angles, but would squeeze features of unlike ranges to a line.
        extent = np.ptp(points, axis=0)
        if extent.max() < 4 * extent.min():
            ax.set_aspect("equal")
    else:
        points = on_plane(model, X, pair)
        ax.set(xlabel="distance from the boundary", ylabel="main direction along the boundary")

    mu = np.broadcast_to(pair.mu, len(points))
    nearest = []
    for k, side in enumerate((~second, second)):
        _scatter(ax, points[side], k, pair.classes[k], len(points))
        outline = corners(points[side], np.minimum(mu[side], 1), tolerance=1e-6)
        ax.fill(*outline.T, facecolor=(_COLOURS[k], 0.25), edgecolor=_COLOURS[k], lw=1.8, zorder=3)
        nearest.append(pair.weights[side] @ points[side])
    ax.fill([], [], facecolor=("grey", 0.25), edgecolor="grey", label="soft hulls")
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
    line(pair.offsets[model.offset], color="black", lw=1.6, zorder=5, label="boundary")
    for sign, label in ((1, "margins"), (-1, None)):
        line(pair.offsets["margin"] + sign * pair.rho, color="black", lw=0.8, ls="--", label=label)
    for name, (colour, dashes) in _OFFSETS.items():
        if offsets and name != model.offset:
            line(
                pair.offsets[name],
                color=colour,
                ls=dashes,
                lw=1.4,
                zorder=4,
                label=f"{name} offset",
            )
    ax.set(**limits, title=f"nu = {pair.nu:.3g}: the soft hulls are {pair.distance:.3g} apart")
    return _with_legend(ax)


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
    points = _plane_data(X)
    ax = _axes(ax)
    across = _extent(ax, points[:, 0], ax.get_xlim(), ax.get_autoscalex_on(), 0.08)
    up = _extent(ax, points[:, 1], ax.get_ylim(), ax.get_autoscaley_on(), 0.08)
    mesh = np.meshgrid(np.linspace(*across, 400), np.linspace(*up, 400))
    grid = _like(X, model, np.stack(mesh, axis=-1).reshape(-1, 2))

    labels = getattr(model, "classes_", [])
    if len(labels) > 2:
        region = np.searchsorted(labels, model.predict(grid)).reshape(mesh[0].shape)
        shades = ListedColormap([(_COLOURS[k % len(_COLOURS)], 0.16) for k in range(len(labels))])
        ax.pcolormesh(
            *mesh, region, cmap=shades, vmin=-0.5, vmax=len(labels) - 0.5, rasterized=True
        )
        for k in np.unique(region):
            ax.contour(*mesh, region == k, [0.5], colors="black", linewidths=1)
    else:
        values = model.decision_function(grid).reshape(mesh[0].shape)
        sides = _COLOURS[:2] if len(labels) else ["white", _COLOURS[0]]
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
        _scatter(ax, points[rows], k, label, len(points))
    _ring_support_vectors(ax, svm, points)
    _label_features(ax, getattr(X, "columns", None))
    return _with_legend(ax)


def _regression(model: BaseEstimator, svm: BaseEstimator, X: Any, y: Any, ax: Axes | None) -> Axes:
    if np.shape(X)[1:] != (1,) or np.size(y) != np.shape(X)[0]:
        raise ValueError(
            "The picture of a regression needs one feature and one target, but X has shape "
            f"{np.shape(X)} and y {np.shape(y)}."
        )
    x = np.asarray(check_array(X.toarray() if hasattr(X, "toarray") else X), np.float64)
    points = np.column_stack([x, np.ravel(y)]).astype(np.float64)
    ax = _axes(ax)
    grid = np.linspace(*_extent(ax, x[:, 0], ax.get_xlim(), ax.get_autoscalex_on(), 0), 600)
    curve = np.ravel(model.predict(_like(X, model, grid[:, None])))
    below, above = _tube(model, X, y)
    if below or above:
        lower = _moved_as_fitted(model, curve, -below)
        upper = _moved_as_fitted(model, curve, above)
        label = f"tube, ±{above:.3g}" if below == above else f"tube, -{below:.3g} to +{above:.3g}"
        label = "tube" if pipelines.split(model).of_targets else label
        ax.fill_between(grid, lower, upper, label=label, color=_COLOURS[1], alpha=0.3, linewidth=0)
    ax.plot(grid, curve, "k-", lw=1.6, label="prediction", zorder=4)
    _scatter(ax, points, 0, "rows", len(points))
    _ring_support_vectors(ax, svm, points)
    _label_features(ax, [*getattr(X, "columns", ["feature"]), getattr(y, "name", None) or "target"])
    return _with_legend(ax)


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
        size = 3.5 * _size(len(points))
        across, up = points[svm.support_].T
        ax.scatter(across, up, s=size, label="support vectors", zorder=3, **ring)


def path(result: NuPath, *, ax: Axes | None = None) -> Axes:
    """Draw the result of `geometry.nu_path`: the two shares that nu lies between, and on a second
    axis the distance between the hulls. With many classes, each is the mean over the pairs.
    """
    ax = _axes(ax)
    order = np.argsort(result.nu)
    nu = result.nu[order]
    support, errors, distance = (
        measure.reshape(len(nu), -1).mean(axis=1)[order]
        for measure in (result.support_share, result.error_share, result.distance)
    )
    ax.plot(nu, support, "-^", color=_COLOURS[0], ms=4, label="support vectors")
    ax.plot(nu, nu, color="grey", lw=0.8, ls="--", label="nu")
    ax.plot(nu, errors, "-v", color=_COLOURS[1], ms=4, label="margin errors")
    ax.set(xlabel="nu", ylabel="share of the rows' weight", ylim=(0, None))
    style: dict[str, Any] = {"color": "black", "marker": "o", "ms": 3, "lw": 1.2}
    ax.plot([], [], **style, label="distance (right axis)")
    right = ax.twinx()
    right.plot(nu, distance, **style)
    right.set(ylabel="distance between the soft hulls", ylim=(0, None))
    right.spines["top"].set_visible(False)
    ax.legend(frameon=False, fontsize="small", loc="upper left")
    return ax


def search(
    result: Any, *, x: str | None = None, y: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a search's mean scores as a heat map, with a star on the best.

    Parameters
    ----------
    result : fitted SearchCV or GridSearchCV, or a Pipeline that ends in one
    x, y : str, default=None
        The parameters on the axes; by default the two with most values. A cell shows the best
        over any others. One marked with a cross was not scored on every fold.
    """
    while isinstance(result, Pipeline):
        result = result[-1]
    candidates = result.cv_results_["params"]
    x, y = _parameters_on_axes(candidates, x, y)
    across = _SearchAxis.of(candidates, x)
    up = _SearchAxis.of(candidates, y)
    metric = _deciding_metric(result)
    by_fold = [result.cv_results_[f"split{k}_test_{metric}"] for k in range(result.n_splits_)]
    scores = np.ma.masked_invalid(by_fold).T

    # Each cell has the best of its candidates, and prefers those that were scored on every fold.
    whole = np.full((len(up.ticks), len(across.ticks)), np.nan)
    partial = whole.copy()
    for row, column, own in zip(up.positions, across.positions, scores, strict=True):
        if own.count():
            grid = whole if own.count() == len(own) else partial
            grid[row, column] = np.fmax(grid[row, column], own.mean())
    shown = np.where(np.isnan(whole), partial, whole)

    ax = _axes(ax)
    _heat_map(ax, shown, _plain(f"mean test {metric}"))
    if np.isnan(shown).any():
        _mark(ax, [], [], "s", 70, "no score")
    rows, columns = np.nonzero(np.isnan(whole) & ~np.isnan(partial))
    if len(rows):
        _mark(ax, columns, rows, "X", 35, "not scored on every fold")
    if hasattr(result, "best_index_"):
        best = result.best_index_
        label = f"best: {scores[best].filled(np.nan).mean():.4f}"
        _mark(ax, across.positions[best], up.positions[best], "*", 240, label)
    _label_search(ax, across, up)
    return ax


class _SearchAxis(NamedTuple):
    name: str
    ticks: list[str]
    positions: list[int]  # of each candidate among the ticks

    @classmethod
    def of(cls, candidates: list[Arguments], name: str) -> "_SearchAxis":
        """A candidate that lacks the parameter has the tick "-"."""
        ticks = [_tick(value) for value in _values(candidates, name)]
        if any(name not in params for params in candidates):
            ticks.append("-")
        ticks = list(dict.fromkeys(ticks))
        positions = [ticks.index(_tick(params.get(name, "-"))) for params in candidates]
        return cls(name, ticks, positions)


def _values(candidates: list[Arguments], name: str) -> list[object]:
    return _in_order([params[name] for params in candidates if name in params])


def _parameters_on_axes(
    candidates: list[Arguments], x: str | None, y: str | None
) -> tuple[str, str]:
    """Those that were asked for, and otherwise those with most values."""
    names = list(dict.fromkeys(name for params in candidates for name in params))
    for name in x, y:
        if name and name not in names:
            raise ValueError(f"The search has no parameter {name!r}. It has {names}.")
    others = sorted(set(names) - {x, y}, key=lambda name: (-len(_values(candidates, name)), name))
    spare = sorted(others[: (x, y).count(None)])
    x = x or (spare.pop() if spare else "")
    y = y or (spare.pop() if spare else "")
    return x, y


def _deciding_metric(result: BaseEstimator) -> str:
    if isinstance(result.refit, str) and result.multimetric_:
        return result.refit
    first: str = next(key for key in result.cv_results_ if key.startswith("mean_test_"))
    return first.removeprefix("mean_test_")


def _heat_map(ax: Axes, scores: Floats, label: str) -> None:
    known = scores[~np.isnan(scores)] if not np.isnan(scores).all() else np.zeros(1)
    # The worst scores would squeeze all that matter into one shade.
    low, high = np.quantile(known, [0.2, 1])
    low = low if low < high else min(known.min(), high - 1e-3)
    image = ax.imshow(scores, origin="lower", cmap="cividis", vmin=low, vmax=high, aspect="auto")
    extend = "min" if known.min() < low else "neither"
    ax.figure.colorbar(image, ax=ax, label=label, extend=extend, format="{x:.4g}")


def _mark(ax: Axes, x: ArrayLike, y: ArrayLike, marker: str, size: int, label: str) -> None:
    ax.scatter(x, y, size, marker=marker, label=label, edgecolor="black", facecolor="white", lw=0.7)


def _label_search(ax: Axes, across: _SearchAxis, up: _SearchAxis) -> None:
    if ax.collections:
        ax.legend(
            frameon=False,
            fontsize="small",
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=3,
            columnspacing=0.8,
            handletextpad=0.2,
        )
    for axis, labels, most in (ax.xaxis, across.ticks, 12), (ax.yaxis, up.ticks, 16):
        step = -(-len(labels) // most)
        axis.set_ticks(range(0, len(labels), step), _short(labels)[::step])
    across_labels = [label.get_text() for label in ax.get_xticklabels()]
    if len(across_labels) * (max(map(len, across_labels)) + 1) > 42:
        plt.setp(ax.get_xticklabels(), rotation=45, ha="right", rotation_mode="anchor")
    ax.set_xlabel(_plain(across.name.rpartition("__")[2]))
    ax.set_ylabel(_plain(up.name.rpartition("__")[2]))


def _in_order(values: list[Any]) -> list[Any]:
    """Distinct values, with numbers in rising order before any others."""
    distinct = {repr(value): value for value in values}.values()
    return sorted(distinct, key=lambda value: value if isinstance(value, Real) else np.inf)


def _tick(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else _plain(value)


def _short(labels: list[str]) -> list[str]:
    """With two digits, if those tell the numbers apart."""
    try:
        short = [
            f"{float(f'{float(label):.2g}'):g}" if float(label) % 1 else label for label in labels
        ]
    except ValueError:
        return labels
    return short if len(set(short)) == len(labels) else labels


def _axes(ax: Axes | None) -> Axes:
    ax = ax or plt.subplots(figsize=(7.5, 4.8), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _plane_data(X: Any) -> Floats:
    if np.shape(X)[1:] != (2,):
        raise ValueError(f"This picture needs two features, but X has shape {np.shape(X)}.")
    return np.asarray(check_array(X.toarray() if hasattr(X, "toarray") else X), np.float64)


def _plain(text: object) -> str:
    """matplotlib reads dollar signs as mathematics, and hides labels that start with _."""
    return str(text).replace("$", r"\$").replace("_", " _", str(text).startswith("_"))


def _label_features(ax: Axes, names: Any) -> None:
    first, second = ["first feature", "second feature"] if names is None else names
    ax.set(xlabel=_plain(first), ylabel=_plain(second))


def _size(count: int) -> float:
    return float(np.clip(300 / np.sqrt(count), 2, 28))


def _scatter(ax: Axes, points: Floats, k: int, label: object, count: int) -> None:
    ax.scatter(
        points[:, 0],
        points[:, 1],
        s=_size(count),
        color=_COLOURS[k % len(_COLOURS)],
        marker=_MARKERS[k % len(_MARKERS)],
        alpha=0.75 if count < 2000 else 0.35,
        linewidth=0,
        label=_plain(label),
        rasterized=count > 5000,
        zorder=2,
    )


def _with_legend(ax: Axes) -> Axes:
    """Beside the axes if the figure's layout makes room there, and otherwise within them."""
    if isinstance(
        ax.figure.figure.get_layout_engine(), ConstrainedLayoutEngine | TightLayoutEngine
    ):
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1.01, 1))
    else:
        ax.legend(fontsize="x-small", loc="best", framealpha=0.85).set_zorder(10)
    return ax
