"""A file's rows, ready to fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Floats, Indices
from softhull.tables import files, roles, targets
from softhull.tables.cells import Cells, Reader
from softhull.tables.encoding import Fixed, coded
from softhull.tables.formats import LABEL
from softhull.tables.sheet import Sheet, Spelling, listed

LEAST_ROWS = 10


@dataclass(frozen=True)
class Dataset:
    sheet: Sheet
    cells: dict[str, Cells]
    features: Fixed
    X: Floats  # coded; the sheet's rows, and then any of a test file
    y: Any
    target: str | None
    task: str
    reason: str  # for the task
    notes: dict[str, str]  # on each column
    remarks: list[str]  # on rows that were left out
    header: bool  # whether the file has one
    group: str | None = None
    groups: Indices | None = None
    time: str | None = None
    times: Floats | None = None
    test: str | None = None  # the file's name

    @property
    def rows(self) -> int:
        """Without those of a test file."""
        return len(self.sheet.lines)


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
    sheet, reader = files.read(path, spelling, [target] if target else []), Reader(spelling)
    target, group, time = (name and sheet.named([name])[0] for name in (target, group, time))
    target = target or (LABEL if sheet.numbered else None)
    forced = roles.forced_kinds(flags, sheet)
    if target in forced:
        raise ValueError(f"{target!r} is the target. Its kind is set by --task.")
    if target and target in (group, time):
        raise ValueError(f"{target!r} is the target, so the rows cannot be split by it.")
    if target is None and task != "novelty":
        raise ValueError(
            "Name the column to predict with --target, or pass --task novelty. The columns are "
            f"{listed(list(sheet.columns), 20)}."
        )
    sheet = sheet if task == "novelty" else _with_target(sheet, target, reader, None)
    if len(sheet.lines) < LEAST_ROWS:
        raise ValueError(
            f"Training needs at least {LEAST_ROWS} rows, but {path} has {len(sheet.lines)}"
            f"{' with a target' * bool(sheet.remarks)}."
        )
    cells, y, reason = reader.cells(sheet), None, "as asked"
    if target and task != "novelty":
        task, reason, y = targets.target(targets.cells(sheet, target, reader), reader, task)
    splitting = {group: "it groups the rows", time: "it orders the rows"}
    decisions = roles.decide_all(
        [cells[n] for n in cells if n != target], reader, forced, splitting
    )
    features = Fixed(decision.feature for decision in decisions if decision.feature)
    notes = {name: note for name, _, note in decisions}
    if target and y is None:
        notes[target], target = "set aside: novelty detection has no target", None
    X, features.counts = coded(features, cells, reader)
    data = Dataset(
        sheet,
        cells,
        features,
        X,
        y,
        target,
        task or "",
        reason,
        notes,
        [*sheet.remarks],
        spelling.header,
    )
    if group:  # A row with a gap is a group of its own.
        names, codes = cells[group].categories()
        groups = np.where(codes < 0, len(names) + np.arange(len(codes)), codes)
        data = replace(data, group=group, groups=groups)
    return replace(data, time=time, times=roles.moments(cells[time], reader)) if time else data


def _with_target(sheet: Sheet, target: str | None, reader: Reader, labels: Any) -> Sheet:
    if not (target and (gaps := targets.cells(sheet, target, reader, labels).gaps).any()):
        return sheet
    remark = (
        f"Left out for lack of a target: {gaps.sum():,} of {len(gaps):,} rows, the first in "
        f"{sheet.unit} {sheet.lines[gaps.argmax()]}."
    )
    return replace(sheet.take(~gaps), remarks=(*sheet.remarks, remark))


def with_test_file(data: Dataset, path: Path, spelling: Spelling) -> Dataset:
    """Its rows are read as new ones would be: they have no say in the features."""
    wanted = [feature.name for feature in data.features] + [data.target or ""] * bool(data.target)
    labels = np.unique(data.y).tolist() if data.task == "classification" else []
    reader = Reader(replace(spelling, columns=tuple(data.sheet.columns), target=data.target))
    try:
        sheet = files.read(path, reader.spelling, wanted, everything=False)
        if not len((sheet := _with_target(sheet, data.target, reader, labels)).lines):
            raise ValueError(f"Column {data.target!r} is empty.")
        X, counts = coded(data.features, reader.cells(sheet), reader)
        y = data.y
        if data.target:
            own = targets.cells(sheet, data.target, reader, labels)
            y = np.concatenate([y, targets.like(labels, own, reader)])
    except ValueError as error:
        raise ValueError(f"In the test file {path}: {error}") from None
    features = Fixed(data.features)
    for k, before in data.features.counts.items():
        X[:, k] += before.shape[0]
        features.counts[k] = sp.vstack([before, counts[k]], "csr")
    remarks = [*data.remarks, *(f"In {path.name}: {remark}" for remark in sheet.remarks)]
    return replace(
        data, features=features, X=np.vstack([data.X, X]), y=y, remarks=remarks, test=path.name
    )
