"""Pictures of Shapley values."""

from numbers import Integral, Real

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from numpy.typing import NDArray
from scipy.stats import rankdata

from softhull._arrays import Floats
from softhull.explanation.explaining import Explanation
from softhull.plot.style import COLOURS, axes_or_new, plain, with_legend
from softhull.tables.sheet import amount

_LOWERS = COLOURS[0]
_RAISES = COLOURS[1]
_MOST_DOTS = 1000  # for each column
_LONGEST_LABEL = 36


def contributions(
    explanation: Explanation,
    row: int | None = None,
    *,
    output: int | str | None = None,
    most: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw one row's reasons, as steps from the base value to its own, or those of all rows.

    Parameters
    ----------
    explanation : the result of `softhull.explain`
    row : int, default=None
        Its position. None draws a dot for each row and column, coloured by the column's value.
    output : int or str, default=None
        One of several decision functions, by position or by its name in `output_names`. None takes
        the row's greatest. For all rows, it draws each function's mean effect.
    most : int, default=10
        The columns to name. A row's others are drawn as one.
    """
    values = np.atleast_3d(explanation.values)
    base = np.reshape(explanation.base_values, (len(values), -1))
    names = explanation.output_names or ["decision value"]
    if not (row is None or (isinstance(row, Integral) and -len(values) <= row < len(values))):
        raise ValueError(f"row must be a position among the {len(values)} rows, not {row!r}.")
    if not (isinstance(most, Integral) and most > 0):
        raise ValueError(f"most must be a positive integer, not {most!r}.")
    if output is not None and output not in (*names, *range(len(names))):
        raise ValueError(f"output must be a position or one of {names}, not {output!r}.")
    chosen = names.index(output) if isinstance(output, str) else output
    ax = axes_or_new(ax)
    if row is not None:
        chosen = int((base[row] + values[row].sum(axis=0)).argmax()) if chosen is None else chosen
        cells = zip(explanation.feature_names, explanation.data[row], strict=True)
        labels = [_label(name, cell) for name, cell in cells]
        _steps(ax, values[row, :, chosen], base[row, chosen], labels, most)
    elif chosen is None and len(names) > 1:
        _bars(ax, np.abs(values).mean(axis=0), explanation.feature_names, names, most)
    else:
        _dots(ax, values[:, :, chosen or 0], explanation, most)
    if chosen is not None and len(names) > 1:
        ax.set_title(plain(names[chosen]), pad=24)  # above the legend
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return ax


def _short(text: str) -> str:
    return plain(text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…")


def _label(name: str, cell: object) -> str:
    if isinstance(cell, Real) and not isinstance(cell, bool):
        return f"{name} = {amount(float(cell))}" if cell == cell else f"{name} is missing"
    return f"{name} is missing" if cell is None else f"{name} = {cell}"


def _steps(ax: Axes, values: Floats, base: float, labels: list[str], most: int) -> None:
    order = np.argsort(-np.abs(values), kind="stable")
    shown = order if len(order) <= most + 1 else order[:most]
    steps = values[shown].tolist()
    ticks = [_short(labels[k]) for k in shown]
    if len(shown) < len(order):
        steps.append(values[order[most:]].sum())
        ticks.append(f"{len(order) - most:,} other columns")
    moves = np.array(steps[::-1])  # The walk begins at the bottom, and ends with the largest.
    ends = base + moves.cumsum()
    places = np.arange(len(moves))
    bars = ax.barh(places, moves, 0.65, ends - moves, color=np.where(moves > 0, _RAISES, _LOWERS))
    ax.bar_label(
        bars, [("+" if move > 0 else "") + _brief(move) for move in moves], padding=3, size="small"
    )
    ax.vlines(ends[:-1], places[:-1], places[1:], color="grey", lw=0.6, zorder=0)
    ax.axvline(base, color="grey", ls="--", lw=0.8, zorder=0, label=f"background: {_brief(base)}")
    ax.axvline(ends[-1], color="black", lw=0.8, zorder=0, label=f"this row: {_brief(ends[-1])}")
    ax.set_yticks(places, ticks[::-1])
    ax.use_sticky_edges = False
    ax.margins(x=0.15)
    ax.set_xlabel("decision value")
    ax.legend(frameon=False, fontsize="small", ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))


def _brief(value: float) -> str:
    return amount(value) if abs(value) >= 999.5 else f"{value:.3g}"


def _bars(ax: Axes, sizes: Floats, columns: list[str], outputs: list[str], most: int) -> None:
    order = np.argsort(-sizes.sum(axis=1), kind="stable")[:most][::-1]
    own = sizes[order]
    if len(outputs) > len(COLOURS):
        own = own.sum(axis=1, keepdims=True)
        outputs = [f"all {len(outputs)} functions"]
    for k, name in enumerate(outputs):
        left = own[:, :k].sum(axis=1)
        ax.barh(
            range(len(own)), own[:, k], 0.65, left, color=COLOURS[k], label=_short(name), ec="white"
        )
    ax.set_yticks(range(len(own)), [_short(columns[k]) for k in order])
    ax.set_xlabel("mean size of the Shapley values")
    with_legend(ax)


def _dots(ax: Axes, values: Floats, explanation: Explanation, most: int) -> None:
    order = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:most][::-1]
    rows = np.arange(0, len(values), -(-len(values) // _MOST_DOTS))
    ramp = LinearSegmentedColormap.from_list("value", [_LOWERS, "#BBBBBB", _RAISES])
    shades = ramp.with_extremes(bad="#444444")
    random = np.random.default_rng(0)
    span = float(np.ptp(values[:, order])) or 1.0
    for place, k in enumerate(order):
        own = values[rows, k]
        # The dots spread sideways in proportion to how crowded they are.
        _, bins, crowd = np.unique(
            np.rint(own / span * 60), return_inverse=True, return_counts=True
        )
        heights = place + 0.38 * np.sqrt(crowd[bins] / crowd.max()) * random.uniform(
            -1, 1, len(own)
        )
        shade = _ranks(explanation.data[rows, k])
        dots = ax.scatter(
            own, heights, 10, shade, cmap=shades, vmin=0, vmax=1, lw=0, plotnonfinite=True
        )
    ax.axvline(0, color="grey", lw=0.8, zorder=0)
    ax.set_yticks(range(len(order)), [_short(explanation.feature_names[k]) for k in order])
    ax.set_xlabel("Shapley value")
    scale = ax.figure.colorbar(dots, ax=ax, aspect=30, label="the column's value, if a number")
    scale.set_ticks([0, 1], labels=["low", "high"])


def _ranks(cells: NDArray[np.generic]) -> Floats:
    """From 0 to 1. NaN for a gap, and for what is no number."""
    numbers = np.array(
        [cell if isinstance(cell, Real) else np.nan for cell in cells.tolist()], np.float64
    )
    ranks = rankdata(numbers, nan_policy="omit")
    low = np.nanmin(ranks, initial=len(ranks))
    return np.asarray((ranks - low) / max(np.nanmax(ranks, initial=0) - low, 1))
