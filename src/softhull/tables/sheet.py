"""Rows of a table in memory, and how their file is written."""

import difflib
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from softhull._arrays import Floats, Indices, Mask, Matrix, dense
from softhull.encoding.spelling import key

if TYPE_CHECKING:
    import pyarrow as pa

MOST_COLUMNS = 100_000
LABEL = "label"  # the name of a LIBSVM file's first column

# A column of lists of numbers becomes the columns name[0], name[1] and so on.
ELEMENT = re.compile(r"(?P<list>.+)\[(?P<position>\d+)\]", re.DOTALL)

Column: TypeAlias = NDArray[Any]  # float64 with NaN for a gap, or objects that are all strings


@dataclass(frozen=True)
class Spelling:
    """What is known about a file before it is read. None leaves it to the file's own evidence."""

    encoding: str = "utf-8-sig"
    separator: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None  # "day-first" or "month-first"
    missing: tuple[str, ...] = ()
    header: bool = True
    # The rest comes from the model that is to read the file.
    columns: tuple[str, ...] = ()  # of its training file
    target: str | None = None  # among them, which a new file may lack
    marks: str = ""  # the decimal marks that its training file showed
    from_one: bool = False  # whether it numbers all its features, from 1
    width: int | None = (
        None  # the numbers that it makes of a sparse row, if not one for each column
    )


class Block(Mapping[str, Column]):
    """Columns of numbers in one matrix, so that many cost little and sparse ones stay sparse."""

    def __init__(self, names: Sequence[str], matrix: Matrix) -> None:
        self.position = {name: k for k, name in enumerate(names)}
        self.matrix = matrix

    def __getitem__(self, name: str) -> Floats:
        return dense(self._by_column[:, [self.position[name]]])[:, 0]

    @cached_property
    def _by_column(self) -> Matrix:
        """Taking one column from sparse rows would cost as much as taking all."""
        return self.matrix if isinstance(self.matrix, np.ndarray) else sp.csc_array(self.matrix)

    def __contains__(self, name: object) -> bool:
        return name in self.position

    def __iter__(self) -> Iterator[str]:
        return iter(self.position)

    def __len__(self) -> int:
        return len(self.position)


class Texts(Mapping[str, Column]):
    """Columns of text as Arrow holds them. Those that are numbers need never become strings."""

    def __init__(self, arrays: "dict[str, pa.Array]") -> None:
        self.arrays = arrays
        self._made: dict[str, Column] = {}

    def __getitem__(self, name: str) -> Column:
        if name not in self._made:
            self._made[name] = self.arrays[name].to_numpy(zero_copy_only=False)
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self.arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)


@dataclass(frozen=True)
class Sheet:
    single: Mapping[str, Column]  # the columns that are not in the block
    lines: Indices  # where each row is in its file
    unit: str = "row"
    block: Block | None = None
    separator: str = ""  # which hints at the decimal mark
    numbered: bool = False  # the columns are LIBSVM's features
    remarks: tuple[str, ...] = ()  # on what was left out
    hint: str = ""  # for an error's message, if another part of the file may have been meant

    @property
    def columns(self) -> Mapping[str, Column]:
        if self.block is None:
            return self.single
        return ChainMap(self.block, self.single)  # type: ignore[arg-type]  # It is only read.

    def take(self, rows: Mask | slice) -> Self:
        single = {name: column[rows] for name, column in self.single.items()}
        block = self.block
        if block is not None:
            block = Block(list(block), block.matrix[rows])
        return replace(self, single=single, block=block, lines=self.lines[rows])

    def remarking(self, *remarks: str) -> Self:
        return replace(self, remarks=(*self.remarks, *remarks))

    def named(self, given: Iterable[str]) -> list[str]:
        """The columns that a user means, in any letter case. A list's name means its elements."""
        names = list(self.columns)
        found = []
        for name in given:
            if name in self.columns:
                found.append(name)
            else:
                elements = [each for each in names if _is_element(each, name)]
                found += elements or [names[match([name], names)[name]]]
        return found

    def place(self, name: str, row: int) -> str:
        """The start of a message about a cell."""
        cell = text_of(self.columns[name][row])
        return f"Column {name!r} has {cell!r:.60} in {self.unit} {self.lines[row]}"


def list_of(name: str) -> str | None:
    """The column of lists, if this is the name of one of their elements."""
    element = ELEMENT.fullmatch(name)
    return element["list"] if element else None


def _is_element(name: str, of: str) -> bool:
    parent = list_of(name)
    return parent is not None and key(parent) == key(of)


def text_of(cell: object) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else repr(float(cell)).removesuffix(".0")
    if isinstance(cell, timedelta):  # as a spreadsheet shows it
        minutes, seconds = divmod(abs(cell).total_seconds(), 60)
        hours, minutes = divmod(int(minutes), 60)
        sign = "-" if cell < timedelta(0) else ""
        return f"{sign}{hours}:{minutes:02}:{seconds:09.6f}".removesuffix(".000000")
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, Decimal):
        return f"{cell:f}"
    return "" if cell is None else str(cell)


def match(wanted: Iterable[str], names: Sequence[str]) -> dict[str, int]:
    """The position of each wanted column. An exact name wins over one in another case."""
    wanted = list(wanted)
    exact = {name: position for position, name in enumerate(names)}
    if len(exact) == len(names) and all(name in exact for name in wanted):
        return {name: exact[name] for name in wanted}
    alike: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        alike.setdefault(key(name), []).append(position)
    found = {}
    lacking = []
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
        noun = "columns" if len(lacking) > 1 else "column"
        raise ValueError(
            f"The table has no {noun} {listed(lacking, 50)}. "
            + (f"Is it {near[0]!r}? " if near else "")
            + f"Its columns are {listed(names, 20)}."
        )
    return found


def listed(items: Sequence[object], most: int = 5) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(f"{item!r:.80}" for item in items[:most]) + rest


def amount(value: float) -> str:
    """To four digits, but in full from a thousand on, as in 1,450,000."""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e15 else f"{value:.4g}"
