"""Reasons not to trust a score, or the model behind it."""

from typing import Any

from softhull.cli.training import giveaways, scores, summary
from softhull.cli.training.dataset import Dataset
from softhull.cli.training.dependence import LEAST_ROWS
from softhull.tables.sheet import listed


def of_table(data: Dataset) -> list[str]:
    found = [] if data.test else list(data.cautions)  # A test file is the user's own split.
    if data.task != "novelty" and data.rows >= LEAST_ROWS:
        found += giveaways.cautions(data)
    return found


def of_detector(found: dict[str, Any], nu: float, in_order: bool) -> list[str]:
    if not (in_order and found["novel_share"] > 2 * nu and found["interval"][0] > nu):
        return []
    return [
        f"The readings drift: {found['novel_share']:.0%} of the latest rows are novel to a model "
        f"of the earlier ones, where the aim was {nu:.0%}. Train again often, or set aside the "
        "columns that drift with --ignore."
    ]


def of_scores(found: dict[str, Any], classes: list[dict[str, Any]], weighted: bool) -> list[str]:
    cautions = []
    if not scores.beats_baseline(found):
        cautions.append(
            f"The model is no better than the baseline, within noise. {summary.main_score(found)}"
        )
    if missed := [c for c in classes if c["rows"] >= 5 and c["recall"] < 0.5]:
        worst = min(missed, key=lambda c: c["recall"])
        cure = "Give it more with --class-weight" if weighted else "Try --class-weight balanced"
        cautions.append(
            f"The model mostly misses the class{'es' * (len(missed) > 1)} "
            f"{listed([c['class'] for c in missed])}: it finds {worst['recall']:.0%} of the "
            f"held-out rows of {worst['class']!r:.40}. {cure}."
        )
    return cautions
