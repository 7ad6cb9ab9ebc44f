"""The results of the `softhull` command, as text or JSON."""

import json
import math
import textwrap
from collections.abc import Mapping, Sequence

from softhull.cli.evaluation import Evaluation
from softhull.cli.guard import printable
from softhull.cli.training import summary
from softhull.cli.training.scores import Scores
from softhull.cli.training.summary import Facts
from softhull.tables.description import ClassScore

_MOST_CLASSES = 15  # in a confusion matrix


def show(result: Mapping[str, object], as_json: bool, *paragraphs: str) -> None:
    if as_json:
        print(json.dumps(_finite(result), indent=2))
    else:
        print(printable("\n\n".join(filter(None, paragraphs))))


def _finite(value: object) -> object:
    """JSON has no infinity or NaN."""
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def table(rows: Sequence[Sequence[object]], numbers: bool = False) -> str:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 36) for column in zip(*cells, strict=True)]
    align = ["<", *[">" if numbers else "<"] * (len(widths) - 1)]
    lines = (
        "  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, align, widths, strict=True))
        for row in cells
    )
    return "\n".join(f"  {line}".rstrip() for line in lines)


def columns(notes: dict[str, str]) -> str:
    rows = summary.column_rows(notes)
    return "Columns\n" + table(rows) if rows else ""


def scores(found: Scores, title: str) -> str:
    rows = summary.score_rows(found)
    head = [("", "model", "baseline")] if any(baseline for _, _, baseline in rows) else []
    parts = [
        f"{title}: {found.split}" if found.split else title,
        table([*head, *rows], numbers=True),
        textwrap.indent(summary.main_score(found), "  "),
    ]
    if found.by_class:
        parts.append("\n" + _by_class(found.by_class))
    return "\n".join(filter(None, parts))


def _by_class(classes: Sequence[ClassScore]) -> str:
    worst = sorted(classes, key=lambda one: one.recall if one.rows else math.inf)[:_MOST_CLASSES]
    rows: list[Sequence[object]] = [("class", "rows", "precision", "recall")]
    for one in classes:
        if one in worst:
            precision = summary.shown("precision", one.precision) or "-"
            recall = summary.shown("recall", one.recall) or "-"
            rows.append((one.label, f"{one.rows:,}", precision, recall))
    text = table(rows, numbers=True)
    if len(worst) < len(classes):
        text += f"\n  These have the lowest recall; --json has all {len(classes)}."
    return text


def faults(found: Evaluation, target: str | None) -> str:
    if found.faults is None:
        return ""
    normal, faulty = (one.rows for one in found.scores.by_class)
    label = found.faults.normal
    lines = [f"Rows whose {target!r} is {label!r} count as normal, and all others as faults."]
    if faulty:
        lines.append(f"The model catches {found.faults.caught:.1%} of {faulty:,} faults.")
    if normal:
        share = found.faults.false_alarms
        lines.append(f"It raises a false alarm on {share:.1%} of {normal:,} normal rows.")
    return "\n".join(lines)


def confusion(found: Evaluation) -> str:
    labels = [one.label for one in found.scores.by_class]
    if found.confusion is None or len(labels) > _MOST_CLASSES:
        return ""
    rows = [[label, *counts] for label, counts in zip(labels, found.confusion, strict=True)]
    return f"Actual classes down, predicted across\n{table([['', *labels], *rows], numbers=True)}"


def model(facts: Facts) -> str:
    parts = []
    held_out = facts.table.held_out if facts.table else None
    if held_out and held_out.rows:
        parts.append(scores(held_out, f"Scores on {held_out.rows:,} held-out rows"))
    if held_out and "novel_share" in held_out.measures:
        aim = f"The aim was nu, {facts.parameters['nu']:.1%}."
        parts.append(f"Expect that share of false alarms on new normal rows. {aim}")

    settings = ", ".join(f"{k}={summary.in_short(v)}" for k, v in facts.parameters.items())
    chain = ", then ".join([*facts.steps, f"{facts.model}({settings})"])
    if facts.target_steps:
        chain += f", with the target scaled by {', then '.join(facts.target_steps)}"
    count = facts.support_vectors
    held = "Weights for" if count is None else f"{count:,} support vectors, with"
    parts.append(f"Model\n  {chain}\n  {held} {facts.features:,} features")

    certificate = textwrap.fill(summary.certificate_in_words(facts.certificate), 78)
    parts.append("Certificate\n" + textwrap.indent(certificate, "  "))
    return "\n\n".join(parts)


def heading(facts: Facts) -> str:
    text = "Novelty detection" if facts.task == "novelty" else facts.task.title()
    if facts.table and facts.table.target:
        text += f" of {facts.table.target}"
    if facts.classes:
        text += f" into {len(facts.classes)} classes"
    if facts.rows:
        text += f", on {facts.rows:,} rows"
    return text
