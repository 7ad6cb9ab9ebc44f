"""Reasons not to trust a score, or the model behind it."""

from softhull.cli.training import giveaways, summary
from softhull.cli.training.dataset import Dataset
from softhull.cli.training.dependence import LEAST_ROWS
from softhull.cli.training.scores import Scores
from softhull.tables.sheet import listed


def of_table(data: Dataset) -> list[str]:
    found = [] if data.test else list(data.cautions)  # A test file is the user's own split.
    if data.task != "novelty" and data.rows >= LEAST_ROWS:
        found += giveaways.cautions(data)
    return found


def of_detector(found: Scores, nu: float, in_order: bool) -> list[str]:
    novel_share = found.measures["novel_share"]
    least_share, _ = found.interval
    if not (in_order and novel_share > 2 * nu and least_share > nu):
        return []
    return [
        f"The readings drift: {novel_share:.0%} of the latest rows are novel to a model "
        f"of the earlier ones, where the aim was {nu:.0%}. Train again often, or set aside the "
        "columns that drift with --ignore."
    ]


def of_scores(found: Scores, weighted: bool) -> list[str]:
    cautions = []
    if not found.beats_baseline():
        cautions.append(
            f"The model is no better than the baseline, within noise. {summary.main_score(found)}"
        )
    missed = [one for one in found.by_class if one.rows >= 5 and one.recall < 0.5]
    if missed:
        worst = min(missed, key=lambda one: one.recall)
        cure = "Give it more with --class-weight" if weighted else "Try --class-weight balanced"
        cautions.append(
            f"The model mostly misses the {'classes' if len(missed) > 1 else 'class'} "
            f"{listed([one.label for one in missed])}: it finds {worst.recall:.0%} of the "
            f"held-out rows of {worst.label!r:.40}. {cure}."
        )
    return cautions
