"""The picture of a search's scores."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from softhull._arrays import Floats
from softhull._sklearn import Arguments
from softhull.plot.style import (
    axes_or_new,
    plain,
)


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

    ax = axes_or_new(ax)
    _heat_map(ax, shown, plain(f"mean test {metric}"))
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
    ax.set_xlabel(plain(across.name.rpartition("__")[2]))
    ax.set_ylabel(plain(up.name.rpartition("__")[2]))


def _in_order(values: list[Any]) -> list[Any]:
    """Distinct values, with numbers in rising order before any others."""
    distinct = {repr(value): value for value in values}.values()
    return sorted(distinct, key=lambda value: value if isinstance(value, Real) else np.inf)


def _tick(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else plain(value)


def _short(labels: list[str]) -> list[str]:
    """With two digits, if those tell the numbers apart."""
    try:
        short = [
            f"{float(f'{float(label):.2g}'):g}" if float(label) % 1 else label for label in labels
        ]
    except ValueError:
        return labels
    return short if len(set(short)) == len(labels) else labels
