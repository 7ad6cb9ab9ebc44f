"""A file's rows, ready to fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from softhull._arrays import Floats, Indices, Matrix
from softhull.cli.training import targets, totals
from softhull.cli.training.targets import Label
from softhull.encoding import matrices
from softhull.encoding.features import Features
from softhull.encoding.matrices import Part
from softhull.tables import files, roles
from softhull.tables.cells import Cells, Reader
from softhull.tables.coding import coded
from softhull.tables.sheet import LABEL, Sheet, Spelling, listed

LEAST_ROWS = 10


class Groups(NamedTuple):
    column: str
    codes: Indices  # of each row's group


class Order(NamedTuple):
    column: str | None  # None for the file's own order
    times: Floats


@dataclass(frozen=True)
class Dataset:
    sheet: Sheet
    cells: dict[str, Cells]
    reader: Reader
    features: Features
    X: Matrix  # coded; the sheet's rows, and then any of a test file
    y: NDArray[Any]  # labels or numbers; all 0 for novelty detection
    target: str | None
    task: str
    reason: str  # for the task
    notes: dict[str, str]  # on each column
    forced: Mapping[str, str]  # the kinds that the user insists on
    remarks: list[str]  # on rows that were left out, and on the split
    groups: Groups | None = None
    order: Order | None = None
    copies: Indices | None = None  # a number for each row, which only its copies share
    cautions: tuple[str, ...] = ()  # on what the split does not respect
    test: str | None = None  # the file's name

    @property
    def rows(self) -> int:
        """Without those of a test file."""
        return len(self.sheet.lines)

    @property
    def labels(self) -> list[Label]:
        return list(np.unique(self.y).tolist()) if self.task == "classification" else []

    def targets(self, rows: Indices | slice) -> NDArray[Any] | None:
        """As an estimator takes them."""
        return None if self.task == "novelty" else self.y[rows]

    def numbered_targets(self) -> Floats | Indices:
        """With each class as its position."""
        if self.task == "regression":
            return np.asarray(self.y, np.float64)
        return np.unique(self.y, return_inverse=True)[1]

    def with_calendars(self) -> Self:
        """Each date gives its weekday and season. One that orders the rows gives nothing else."""
        features = self.features.with_calendars()
        notes = dict(self.notes)
        for feature in features:
            if feature.calendar and feature.name in notes:
                notes[feature.name] = notes[feature.name].replace(
                    "number of days", "number of days with its weekday and season"
                )
        name = self.order.column if self.order else None
        unused = name and name not in self.forced and all(f.name != name for f in features)
        clock = (
            roles.decide(self.cells[name], self.reader, None).feature if name and unused else None
        )
        if not (clock and clock.kind == "date"):
            return replace(self, features=features, notes=notes)
        clock = replace(clock, calendar=True, trend=False)
        column = coded(Features([clock]), self.sheet, self.cells, self.reader).matrix
        parts = [Part(self.X, np.arange(len(features))), Part(column, np.array([len(features)]))]
        X = matrices.assembled(parts, sparse=not isinstance(self.X, np.ndarray))
        features = Features([*features, clock])
        features.counts = self.features.counts
        notes[clock.name] = "it orders the rows, so only its weekday and season are used"
        return replace(self, features=features, X=X, notes=notes)

    def setting_aside(self, names: Sequence[str], why: str) -> Self:
        kept = [k for k, feature in enumerate(self.features) if feature.name not in names]
        notes = self.notes | dict.fromkeys(names, f"set aside: {why}")
        if not kept:
            raise roles.nothing_left(notes)
        features = Features(self.features[k] for k in kept)
        counts = self.features.counts
        features.counts = {new: counts[old] for new, old in enumerate(kept) if old in counts}
        return replace(self, features=features, X=matrices.taken(self.X, kept), notes=notes)


def load(
    path: Path,
    spelling: Spelling,
    target: str | None,
    task: str | None,
    flags: Mapping[str, list[str]],
    group: str | None = None,
    time: str | None = None,
) -> Dataset:
    """`flags` has the columns that the user gave for each kind."""
    sheet = files.read(path, spelling, [target] if target else [])
    try:
        return _of_sheet(sheet, Reader(spelling), target, task, flags, group, time)
    except ValueError as error:
        raise ValueError(f"{error} {sheet.hint}".strip()) from None


def _of_sheet(
    sheet: Sheet,
    reader: Reader,
    target: str | None,
    task: str | None,
    flags: Mapping[str, list[str]],
    group: str | None,
    time: str | None,
) -> Dataset:
    target = _one_column(sheet, target) or (LABEL if sheet.numbered else None)
    group = _one_column(sheet, group)
    time = _one_column(sheet, time)
    forced = roles.forced_kinds(flags, sheet)
    if target in forced and forced[target] != "number":
        raise ValueError(f"{target!r} is the target. Its kind is set by --task.")
    if target and target in (group, time):
        raise ValueError(f"{target!r} is the target, so the rows cannot be split by it.")
    if target is None and task != "novelty":
        raise ValueError(
            "Name the column to predict with --target, or pass --task novelty. The columns are "
            f"{listed(list(sheet.columns), 20)}."
        )
    uses = {group: "it groups the rows", time: "it orders the rows"}
    if task == "novelty":
        uses[target] = "novelty detection has no target"
        target = None
    sheet, cells = rows_to_use(sheet, reader, target)
    if len(sheet.lines) < LEAST_ROWS:
        raise ValueError(
            f"Training needs at least {LEAST_ROWS} rows, but the table has {len(sheet.lines)}. "
            + " ".join(sheet.remarks)
        )
    found = targets.Target("novelty", "as asked", np.zeros(len(sheet.lines), np.int64))
    if target:
        task = task or ("regression" if target in forced else None)
        found = targets.target(targets.cells(sheet, target, reader), reader, task, target in forced)
    decisions = roles.decide_all(
        [own for name, own in cells.items() if name != target],
        reader,
        forced,
        {name: use for name, use in uses.items() if name},
    )
    features = Features(decision.feature for decision in decisions if decision.feature)
    X, features.counts = coded(features, sheet, cells, reader)
    return Dataset(
        sheet,
        cells,
        reader,
        features,
        X,
        found.values,
        target,
        found.task,
        found.reason,
        roles.notes(decisions),
        forced,
        remarks=list(filter(None, [sheet.hint, *sheet.remarks])),
        groups=groups_by(group, cells[group].categories()[1]) if group else None,
        order=Order(time, roles.moments(cells[time], reader)) if time else None,
    )


def _one_column(sheet: Sheet, name: str | None) -> str | None:
    found = sheet.named([name]) if name else [None]
    if len(found) > 1:
        raise ValueError(f"Column {name!r} has lists, where single values are needed.")
    return found[0]


def groups_by(column: str, codes: Indices) -> Groups:
    """A row with a gap, whose code is -1, is a group of its own."""
    return Groups(column, np.where(codes < 0, codes.max() + 1 + np.arange(len(codes)), codes))


def rows_to_use(
    sheet: Sheet, reader: Reader, target: str | None, labels: Sequence[Label] | None = None
) -> tuple[Sheet, dict[str, Cells]]:
    """Without a row of totals, and without those that lack a target."""
    sheet, cells, _ = next(totals.without([sheet], reader))
    if not target:
        return sheet, cells
    gaps = targets.cells(sheet, target, reader, labels).gaps
    if not gaps.any():
        return sheet, cells
    first = int(gaps.argmax())
    sheet = sheet.take(~gaps).remarking(
        f"Left out for lack of a target: {gaps.sum():,} of {len(gaps):,} rows, the first in "
        f"{sheet.unit} {sheet.lines[first]}."
    )
    return sheet, reader.cells(sheet)
