"""Rows of a table in memory, and how their file is written."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from softhull._arrays import Indices

MOST_COLUMNS = 100_000

Column: TypeAlias = NDArray[Any]  # float64 with NaN for a gap, or objects that are all strings


@dataclass(frozen=True)
class Spelling:
    """What the user has said about a file. None leaves it to the file's own evidence."""

    encoding: str = "utf-8-sig"
    separator: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None  # "day-first" or "month-first"
    missing: tuple[str, ...] = ()
    header: bool = True
    columns: tuple[str, ...] = ()  # of the file that a model was trained on, and so of one like it
    target: str | None = None  # among them, which a new file may lack


@dataclass(frozen=True)
class Sheet:
    columns: dict[str, Column]
    lines: Indices  # where each row is in its file
    unit: str = "row"
    semicolons: bool = False  # which suggest that a point may group thousands
    numbered: bool = False  # the columns are LIBSVM's features
    leading: tuple[Column, ...] = ()  # the file's first columns, wanted or not
    remarks: tuple[str, ...] = ()  # on rows that were left out

    def take(self, rows: Any) -> Self:
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows], leading=())

    def named(self, given: Iterable[str]) -> list[str]:
        """The columns that a user means, whatever the letter case."""
        names, given = list(self.columns), list(given)
        if all(name in self.columns for name in given):
            return given
        return [names[k] for k in match(given, names).values()]

    def place(self, name: str, row: int) -> str:
        """The start of a message about a cell."""
        cell = text_of(self.columns[name][row])
        return f"Column {name!r} has {cell!r:.60} in {self.unit} {self.lines[row]}"


def text_of(cell: Any) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else repr(float(cell)).removesuffix(".0")
    return "" if cell is None else str(cell)


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())


def key(text: str) -> str:
    """Equal for texts that differ only in letter case, spacing or the coding of accents."""
    if text.isascii() and text.isalnum():
        return text.lower()
    return unicodedata.normalize("NFKC", tidy(text)).casefold()


def match(wanted: Iterable[str], names: Sequence[str]) -> dict[str, int]:
    """The position of each wanted column. An exact name wins over one in another case."""
    alike: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        alike.setdefault(key(name), []).append(position)
    found, lacking = {}, []
    for name in wanted:
        positions = alike.get(key(name), [])
        positions = [k for k in positions if names[k] == name] or positions
        if len(positions) > 1:
            raise ValueError(f"{len(positions)} columns are named {name!r}. Rename all but one.")
        if positions:
            found[name] = positions[0]
        else:
            lacking.append(name)
    if lacking:
        taken = set(found.values())
        spare = [name for k, name in enumerate(names) if k not in taken]
        near = difflib.get_close_matches(lacking[0], spare[:5000], 1, 0.7)
        raise ValueError(
            f"The table has no column{'s' * (len(lacking) > 1)} {listed(lacking, 50)}. "
            + (f"Is it {near[0]!r}? " if near else "")
            + f"Its columns are {listed(names, 20)}."
        )
    return found


def listed(items: Sequence[Any], most: int = 5) -> str:
    rest = f" and {len(items) - most:,} more" * (len(items) > most)
    return ", ".join(f"{item!r:.80}" for item in items[:most]) + rest


def from_frame(frame: Any, wanted: Sequence[str]) -> Sheet:
    """From a pandas or polars frame, or a dict of columns."""
    if not (isinstance(frame, dict) or hasattr(frame, "columns")):
        raise TypeError(
            f"This model takes a data frame or a dict with the columns {listed(wanted)}, not "
            f"{type(frame).__name__}."
        )
    names = list(frame if isinstance(frame, dict) else frame.columns)
    positions = match(wanted, [str(name) for name in names])
    columns = {name: as_column(frame[names[k]]) for name, k in positions.items()}
    if len(shapes := {column.shape for column in columns.values()}) > 1:
        raise ValueError(f"The columns differ in length: {sorted(size for (size,) in shapes)}.")
    return Sheet(columns, np.arange(shapes.pop()[0]))


def as_column(cells: Any) -> Column:
    cells = np.atleast_1d(np.asarray(cells))
    if cells.dtype.kind == "f" or (cells.dtype.kind in "iu" and (np.abs(cells) < 2**53).all()):
        return np.asarray(cells, np.float64)
    return np.array(list(map(text_of, cells)), object)
