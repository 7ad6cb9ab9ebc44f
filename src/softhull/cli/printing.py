"""The results of the `softhull` command, as text or JSON."""

import json
import math
import textwrap
from collections.abc import Sequence
from typing import Any

from softhull.cli.guard import printable
from softhull.tables import summary

_MOST_COLUMNS = 40  # to list one by one
_MOST_CLASSES = 15  # in a confusion matrix


def show(result: dict[str, Any], as_json: bool, *paragraphs: str) -> None:
    if as_json:
        print(json.dumps(_finite(result), indent=2))
    else:
        print(printable("\n\n".join(filter(None, paragraphs))))


def _finite(value: Any) -> Any:
    """JSON has no infinity or NaN."""
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def table(rows: Sequence[Sequence[Any]], numbers: bool = False) -> str:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 36) for column in zip(*cells, strict=True)]
    align = ["<", *[">" if numbers else "<"] * (len(widths) - 1)]
    lines = (
        "  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, align, widths, strict=True))
        for row in cells
    )
    return "\n".join(f"  {line}".rstrip() for line in lines)


def columns(notes: dict[str, str]) -> str:
    """In a wide table, the plain numbers are only counted."""
    plain = [name for name, note in notes.items() if note in ("number, scaled", "number, 0 or 1")]
    rows = list(notes.items())
    if len(notes) > _MOST_COLUMNS and plain:
        rows = [row for row in rows if row[0] not in plain] + [
            (f"{len(plain):,} columns", "numbers")
        ]
    return "Columns\n" + table(rows) if rows else ""


def scores(found: dict[str, float], title: str) -> str:
    rows = summary.score_rows(found)
    head = [("", "model", "baseline")] if any(row[2] for row in rows) else []
    return f"{title.format(found['rows'])}\n{table([*head, *rows], numbers=True)}"


def confusion(classes: list[Any], counts: list[list[int]]) -> str:
    rows = [["", *classes], *([label, *row] for label, row in zip(classes, counts, strict=True))]
    small = len(classes) <= _MOST_CLASSES
    return f"Actual classes down, predicted across\n{table(rows, numbers=True)}" if small else ""


def model(facts: dict[str, Any]) -> str:
    settings = ", ".join(f"{k}={summary.in_short(v)}" for k, v in facts["parameters"].items())
    certificate = summary.certificate_in_words(facts["certificate"])
    count, steps = facts["support_vectors"], "".join(f"{s}, then " for s in facts.get("steps", ()))
    held = "Weights for" if count is None else f"{count:,} support vectors, with"
    parts = [
        scores(facts["held_out"], "Scores on {:,} held-out rows")
        if "rows" in facts.get("held_out", ())
        else "",
        _novelty(facts),
        f"Model\n  {steps}{facts['model']}({settings})\n  {held} {facts['features']:,} features",
        "Certificate\n" + textwrap.indent(textwrap.fill(certificate, 78), "  "),
    ]
    return "\n\n".join(filter(None, parts))


def _novelty(facts: dict[str, Any]) -> str:
    if "novel_share" not in facts.get("held_out", ()):
        return ""
    aim = facts["parameters"]["nu"]
    return f"Expect that share of false alarms on new normal rows. The aim was nu, {aim:.1%}."


def heading(facts: dict[str, Any]) -> str:
    if facts["task"] == "novelty":
        return f"Novelty detection, on {facts['rows']:,} rows"
    target = f" of {facts['target']}" if facts.get("target") else ""
    classes = f" into {len(facts['classes'])} classes" if "classes" in facts else ""
    rows = f", on {facts['rows']:,} rows" if facts["rows"] else ""
    return f"{facts['task'].title()}{target}{classes}{rows}"
