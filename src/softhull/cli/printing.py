"""The results of the `softhull` command, as text or JSON."""

import json
import math
import textwrap
from collections.abc import Sequence
from typing import Any

from softhull.cli.guard import printable
from softhull.cli.training import summary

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
    if isinstance(value, list):
        return list(map(_finite, value))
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
    rows = summary.column_rows(notes)
    return "Columns\n" + table(rows) if rows else ""


def scores(found: dict[str, Any], title: str) -> str:
    rows = summary.score_rows(found)
    head = [("", "model", "baseline")] if any(row[2] for row in rows) else []
    title = title.format(found["rows"]) + (f": {found['split']}" if "split" in found else "")
    parts = [
        title,
        table([*head, *rows], numbers=True),
        textwrap.indent(summary.main_score(found), "  "),
    ]
    if classes := found.get("by_class"):
        worst = sorted(classes, key=lambda c: c["recall"] if c["rows"] else 2)[:_MOST_CLASSES]
        cells = [
            (
                c["class"],
                f"{c['rows']:,}",
                *(summary.shown(n, c[n]) or "-" for n in ("precision", "recall")),
            )
            for c in classes
            if c in worst
        ]
        some = f"\n  These have the lowest recall; --json has all {len(classes)}." * (
            len(worst) < len(classes)
        )
        parts.append(
            "\n" + table([("class", "rows", "precision", "recall"), *cells], numbers=True) + some
        )
    return "\n".join(filter(None, parts))


def faults(found: dict[str, Any], target: str) -> str:
    normal, faulty = (c["rows"] for c in found["by_class"])
    lines = [
        f"Rows whose {target!r} is {found['normal']!r} count as normal, and all others as faults."
    ]
    if faulty:
        lines.append(f"The model catches {found['caught']:.1%} of {faulty:,} faults.")
    if normal:
        lines.append(
            f"It raises a false alarm on {found['false_alarms']:.1%} of {normal:,} normal rows."
        )
    return "\n".join(lines)


def confusion(classes: list[Any], counts: list[list[int]]) -> str:
    rows = [["", *classes], *([label, *row] for label, row in zip(classes, counts, strict=True))]
    small = len(classes) <= _MOST_CLASSES
    return f"Actual classes down, predicted across\n{table(rows, numbers=True)}" if small else ""


def model(facts: dict[str, Any]) -> str:
    settings = ", ".join(f"{k}={summary.in_short(v)}" for k, v in facts["parameters"].items())
    certificate = summary.certificate_in_words(facts["certificate"])
    count = facts["support_vectors"]
    steps = "".join(f"{s}, then " for s in facts.get("steps", ()))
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
