"""The report's matplotlib pictures, as data URLs."""

import base64
import io

from matplotlib.figure import Figure
from sklearn.base import is_classifier

from softhull import plot
from softhull._arrays import Floats, Indices
from softhull.model_selection.search_cv import SearchCV


def search(result: SearchCV) -> str:
    figure = Figure(figsize=(5.6, 4), layout="constrained")
    plot.search(result, ax=figure.subplots())
    figure.axes[-1].set_ylabel(f"cross-validated {_scored_by(result)}")
    return _url(figure)


def _scored_by(result: SearchCV) -> str:
    usual = "accuracy" if is_classifier(result) else "share of rows accepted"
    name = {"r2": "R²", "roc_auc": "AUC", "f1_macro": "F1"}.get(
        result.scoring, result.scoring or usual
    )
    return str(name).replace("neg_", "minus ").replace("_", " ")


def residuals(y: Floats | Indices, predicted: Floats | Indices) -> str:
    figure = Figure(figsize=(5.6, 3.8), layout="constrained")
    ax = figure.subplots()
    many = len(y) > 1500
    ax.scatter(
        predicted, y - predicted, 5 if many else 14, "#0072B2", alpha=0.45, lw=0, rasterized=many
    )
    ax.axhline(0, color="black", lw=0.8)
    ax.set(xlabel="predicted", ylabel="actual minus predicted")
    for axis in ax.xaxis, ax.yaxis:  # Prices would otherwise be shown as multiples of 1e6.
        axis.set_major_formatter("{x:,.12g}")
    ax.locator_params(axis="x", nbins=5)
    ax.spines[["top", "right"]].set_visible(False)
    return _url(figure)


def _url(figure: Figure) -> str:
    out = io.BytesIO()
    figure.savefig(
        out, format="svg", dpi=200, metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
    )
    return "data:image/svg+xml;base64," + base64.b64encode(out.getvalue()).decode()
