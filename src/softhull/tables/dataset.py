"""A file's rows, ready to fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from softhull._arrays import Floats
from softhull.tables import files, roles
from softhull.tables.cells import Reader
from softhull.tables.encoding import Fixed, coded
from softhull.tables.sheet import Sheet, Spelling, listed

LEAST_ROWS = 10


@dataclass(frozen=True)
class Dataset:
    sheet: Sheet
    features: Fixed
    X: Floats  # coded
    y: Any
    target: str | None
    task: str
    reason: str  # for the task
    notes: dict[str, str]  # on each column
    remarks: list[str]  # on rows that were left out


def load(
    path: Path,
    spelling: Spelling,
    target: str | None,
    task: str | None,
    flags: Mapping[str, list[str]],
) -> Dataset:
    """`flags` has the columns that the user gave for each kind."""
    sheet, reader = files.read(path, spelling, [target] if target else []), Reader(spelling)
    target = sheet.named([target])[0] if target else files.LABEL if sheet.numbered else None
    forced, remarks = roles.forced_kinds(flags, sheet), []
    if target in forced:
        raise ValueError(f"{target!r} is the target. Its kind is set by --task.")
    if target is None and task != "novelty":
        raise ValueError(
            "Name the column to predict with --target, or pass --task novelty. The columns are "
            f"{listed(list(sheet.columns), 20)}."
        )
    if (total := roles.is_total(sheet)).any():
        remarks.append(
            f"{sheet.unit.title()} {sheet.lines[-1]} is a row of totals, and is left out."
        )
        sheet = sheet.take(~total)
    if (
        target
        and task != "novelty"
        and (gaps := roles.target_cells(sheet, target, reader).gaps).any()
    ):
        remarks.append(
            f"Left out for lack of a target: {gaps.sum():,} of {len(gaps):,} rows, the first in "
            f"{sheet.unit} {sheet.lines[gaps.argmax()]}."
        )
        sheet = sheet.take(~gaps)
    if len(sheet.lines) < LEAST_ROWS:
        raise ValueError(
            f"Training needs at least {LEAST_ROWS} rows, but {path} has {len(sheet.lines)}"
            f"{' with a target' * bool(remarks)}."
        )
    cells, y, reason = reader.cells(sheet), None, "as asked"
    if target and task != "novelty":
        task, reason, y = roles.target(roles.target_cells(sheet, target, reader), reader, task)
    decisions = [roles.decide(cells[n], reader, forced.get(n)) for n in cells if n != target]
    features = Fixed(decision.feature for decision in decisions if decision.feature)
    if not features:
        causes = "".join(f"\n  {name}: {note}" for name, _, note in decisions[:20])
        raise ValueError(
            f"No column is left to learn from. --number or --category keeps one.{causes}"
        )
    notes = {name: note for name, _, note in decisions}
    if target and y is None:
        notes[target], target = "set aside: novelty detection has no target", None
    X = coded(features, cells, reader)
    return Dataset(sheet, features, X, y, target, task or "", reason, notes, remarks)
