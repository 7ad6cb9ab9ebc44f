"""From rows of cells to batches of columns."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple, TypeVar

import numpy as np

from softhull.encoding.spelling import key
from softhull.tables import columns, header
from softhull.tables.sheet import MOST_COLUMNS, Column, Sheet, Spelling, match, text_of
from softhull.tables.values import is_value

Row = tuple[int, Sequence[object]]  # its line, and its cells

Item = TypeVar("Item")

_BYTE_ORDER_MARK = "\ufeff"


class Request(NamedTuple):
    title: str  # of the file, for messages
    spelling: Spelling
    wanted: Sequence[str]
    everything: bool

    def chosen(self, names: Sequence[str]) -> dict[str, int]:
        """The position of each column to read."""
        if self.everything:
            check_width(len(names))
        found = match(columns.sources(self.wanted, names), names)
        return match(names, names) if self.everything else found

    def sheet(self, found: dict[str, Column], lines: Sequence[int], unit: str) -> Sheet:
        """Of what the chosen columns gave."""
        if self.everything:
            check_width(len(found))
        else:
            found = columns.only(self.wanted, found, len(lines))
        return Sheet(found, np.array(lines, np.int64), unit)

    def sparse_batch(self, rows: Iterator[Item]) -> list[Item]:
        """The next rows of a sparse file. Training takes them all at once."""
        width = len(self.wanted) if self.spelling.width is None else self.spelling.width
        return list(itertools.islice(rows, None if self.everything else batch_size(width)))


def check_width(count: int) -> None:
    if count > MOST_COLUMNS:
        raise ValueError(f"The table has {count:,} columns; the limit is {MOST_COLUMNS:,}.")


def batch_size(columns: int) -> int:
    return min(20_000, max(200, 400_000 // max(columns, 1)))


def under_header(rows: Iterator[Row], request: Request, unit: str) -> "tuple[Body, list[Row]]":
    """What the header says of the rows below it, and those of them that were read to find it."""
    top: list[Row] = []
    for row in rows:
        filled = _filled(row[1])
        if filled:
            top.append(row)
        if request.everything:
            check_width(filled)
        if len(top) == header.WITHIN:
            break
    if not top:
        raise ValueError(f"{request.title} has no rows of data.")
    words = [list(map(text_of, cells)) for _, cells in top]
    if not request.spelling.header:
        return Body(header.by_position(words, request.spelling), unit), top
    places = [f"{unit} {line}" for line, _ in top]
    start = header.position(words, request.wanted)
    header.check(words, start, places, request.wanted)
    return Body(header.names(words[start]), unit, places[start], words[start]), top[start + 1 :]


def named(
    rows: Iterator[Row], names: list[str], request: Request, unit: str, text: bool
) -> Iterator[Sheet]:
    """Each row has a cell for each name. With `text`, every cell is a string.

    Those that are not chosen are let go at once.
    """
    chosen = request.chosen(names)
    positions = list(chosen.values())
    pick = itemgetter(*positions) if positions[1:] else lambda cells: [cells[positions[0]]]
    while True:
        lines: list[int] = []
        flat: list[object] = []
        for line, cells in itertools.islice(rows, batch_size(len(chosen))):
            lines.append(line)
            flat += pick(cells)
        if not lines:
            return
        found: dict[str, Column] = {}
        for k, name in enumerate(chosen):
            own = flat[k :: len(chosen)]
            found |= (
                {name: np.fromiter(own, object, len(own))} if text else columns.typed(name, own)
            )
        yield request.sheet(found, lines, unit)


def _filled(cells: Sequence[object]) -> int:
    return sum(map(bool, map(str.strip, map(str, cells))))


class Body:
    """The rows of data among those below a header: not the empty ones, headers or footnotes."""

    def __init__(
        self, names: list[str], unit: str, place: str = "", heading: Sequence[str] = ()
    ) -> None:
        self.names = names
        self._unit = unit
        self._source = f"the header in {place} names" if place else "the table has"
        # A header of mere numbers could be a row of data as well.
        in_words = not all(map(is_value, filter(None, heading)))
        self._heading = list(map(key, heading[: len(names)])) if in_words else []
        self._repeats: list[int] = []  # the lines of the header
        self.notes: list[Row] = []  # which are footnotes if no data follows them
        self.above: Row | None = None  # the last row of data
        # A row that begins or ends so may be a header. Joined files repeat their byte-order marks.
        self.suspect = {mark + name for name in names for mark in ("", _BYTE_ORDER_MARK)}

    def rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        width = len(self.names)
        for row in rows:
            cells = row[1]
            fits = len(cells) == width and cells[0] not in self.suspect
            if not (fits and str(cells[0]).strip() and str(cells[-1]).strip()):
                if not _filled(cells) or self._is_header(row):
                    continue
                if self.above and self._may_be_note(row, self.above):
                    self.notes.append(row)
                    continue
                for each in *self.notes, row:
                    self._check(each)
            if self.notes:
                for note in self.notes:
                    self._check(note)
                    yield note
                self.notes = []
            self.above = row
            yield row

    def _check(self, row: Row) -> None:
        line, cells = row
        width = len(self.names)
        if len(cells) < width or _filled(cells[width:]):
            raise ValueError(
                f"{self._unit.title()} {line} has {len(cells)} cells, but {self._source} {width} "
                "columns."
            )

    def _is_header(self, row: Row) -> bool:
        line, cells = row
        if not self._heading or _heading_key(cells[0]) not in self._heading:
            return False
        found = list(map(_heading_key, cells[: len(self.names)]))
        if found == self._heading:
            self._repeats.append(line)
        elif sorted(found) == sorted(self._heading):
            raise ValueError(
                f"{self._unit.title()} {line} is a second header, with the columns in another "
                "order. Put the parts in one order."
            )
        return found == self._heading

    def _may_be_note(self, row: Row, above: Row) -> bool:
        """Words that have not the table's shape, and stand apart from it or below its numbers."""
        line, cells = row
        last_line, last_cells = above
        width = len(self.names)
        if width == 1 or len(self.notes) >= header.WITHIN:
            return False
        if len(cells) >= width and not _filled(cells[width:]) and _filled(cells) > 1:
            return False
        position, first = next((k, c) for k, c in enumerate(map(text_of, cells)) if c.strip())
        if is_value(first):
            return False
        apart = bool(self.notes) or line > last_line + 1 or len(cells) == 1
        below_values = position < width and is_value(text_of(last_cells[position]))
        return apart or (below_values and len(first.split()) > 1)

    def remarking(self, sheets: Iterable[Sheet]) -> Iterator[Sheet]:
        """The same batches, of which the last says what was left out."""
        last = None
        for sheet in sheets:
            if last is not None:
                yield last
            last = sheet
        if last is not None:
            yield last.remarking(*self._remarks())

    def _remarks(self) -> tuple[str, ...]:
        found = []
        if self._repeats:
            more = f" and {len(self._repeats) - 1:,} more" if self._repeats[1:] else ""
            found.append(f"The header recurs in {self._unit} {self._repeats[0]}{more}: left out.")
        if self.notes:
            found.append(
                f"The text below the table, from {self._unit} {self.notes[0][0]} on, is left out."
            )
        return tuple(found)


def _heading_key(cell: object) -> str:
    return key(text_of(cell).removeprefix(_BYTE_ORDER_MARK).strip('"'))
