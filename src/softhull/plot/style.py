"""What the pictures share.

Colours are from the palette of Okabe and Ito, and shapes and dashes repeat what they say.
"""

from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine, TightLayoutEngine
from sklearn.utils.validation import check_array

from softhull._arrays import Floats

COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999"]
_MARKERS = "o^sDvP<X>"


def axes_or_new(ax: Axes | None) -> Axes:
    ax = ax or plt.subplots(figsize=(7.5, 4.8), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(text: object) -> str:
    """matplotlib reads dollar signs as mathematics, and hides labels that start with _."""
    return str(text).replace("$", r"\$").replace("_", " _", str(text).startswith("_"))


def label_features(ax: Axes, names: Any) -> None:
    first, second = ["first feature", "second feature"] if names is None else names
    ax.set(xlabel=plain(first), ylabel=plain(second))


def plane_data(X: Any) -> Floats:
    if np.shape(X)[1:] != (2,):
        raise ValueError(f"This picture needs two features, but X has shape {np.shape(X)}.")
    return np.asarray(check_array(X.toarray() if hasattr(X, "toarray") else X), np.float64)


def marker_size(count: int) -> float:
    return float(np.clip(300 / np.sqrt(count), 2, 28))


def scatter(ax: Axes, points: Floats, k: int, label: object, count: int) -> None:
    ax.scatter(
        points[:, 0],
        points[:, 1],
        s=marker_size(count),
        color=COLOURS[k % len(COLOURS)],
        marker=_MARKERS[k % len(_MARKERS)],
        alpha=0.75 if count < 2000 else 0.35,
        linewidth=0,
        label=plain(label),
        rasterized=count > 5000,
        zorder=2,
    )


def with_legend(ax: Axes) -> Axes:
    """Beside the axes if the figure's layout makes room there, and otherwise within them."""
    if isinstance(
        ax.figure.figure.get_layout_engine(), ConstrainedLayoutEngine | TightLayoutEngine
    ):
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1.01, 1))
    else:
        ax.legend(fontsize="x-small", loc="best", framealpha=0.85).set_zorder(10)
    return ax
