"""From rows of cells to batches of columns."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from softhull.tables import header
from softhull.tables.sheet import MOST_COLUMNS, Column, Sheet, Spelling, as_column, match, text_of

LEADING = 3  # columns, in which a row of totals may have its word

Row = tuple[int, Sequence[Any]]  # its line, and its cells


class Request(NamedTuple):
    title: str  # of the file, for messages
    spelling: Spelling
    wanted: Sequence[str]
    everything: bool

    def chosen(self, names: Sequence[str]) -> dict[str, int]:
        """The position of each column to read."""
        if self.everything and len(names) > MOST_COLUMNS:
            raise ValueError(
                f"The table has {len(names):,} columns; the limit is {MOST_COLUMNS:,}."
            )
        found = match(self.wanted, names)
        return match(names, names) if self.everything else found


def batch_size(columns: int) -> int:
    return min(20_000, max(200, 400_000 // max(columns, 1)))


def under_header(rows: Iterable[Row], request: Request, unit: str, text: bool) -> Iterator[Sheet]:
    """With `text`, every cell is a string."""
    rows = (row for row in rows if any(str(cell).strip() for cell in row[1]))
    if not (top := list(itertools.islice(rows, header.WITHIN))):
        return
    words = [list(cells if text else map(text_of, cells)) for _, cells in top]
    places = [f"{unit} {line}" for line, _ in top]
    if request.spelling.header:
        start = header.position(words, request.wanted)
        header.check(words, start, places, request.wanted)
        names, top = header.names(words[start]), top[start + 1 :]
        source = f"the header in {places[start]} names"
    else:
        names, source = header.by_position(words, request.spelling), "the table has"
    yield from named(itertools.chain(top, rows), names, request, unit, text, source)


def named(
    rows: Iterator[Row], names: list[str], request: Request, unit: str, text: bool, source: str = ""
) -> Iterator[Sheet]:
    """`source` says what gave the names."""
    chosen, width = request.chosen(names), len(names)
    while batch := list(itertools.islice(rows, batch_size(width))):
        grid = np.empty((len(batch), width), object)
        for k, (line, cells) in enumerate(batch):
            if len(cells) < width or any(str(cell).strip() for cell in cells[width:]):
                raise ValueError(
                    f"{unit.title()} {line} has {len(cells)} cells, but {source} {width} columns."
                )
            grid[k] = cells[:width]
        columns = {k: grid[:, k] for k in [*range(min(LEADING, width)), *chosen.values()]}
        columns = columns if text else {k: typed(cells.tolist()) for k, cells in columns.items()}
        yield Sheet(
            {name: columns[k] for name, k in chosen.items()},
            np.array([line for line, _ in batch]),
            unit,
            leading=tuple(columns.values())[: min(LEADING, width)],
        )


def typed(cells: list[Any]) -> Column:
    """Numbers if all are, and otherwise text. A whole number too long for a float stays text."""
    if all(
        type(c) is float or c in ("", None) or (type(c) is int and abs(c) < 2**53) for c in cells
    ):
        return np.array([None if cell == "" else cell for cell in cells], np.float64)
    return as_column(np.fromiter(cells, object, len(cells)))
