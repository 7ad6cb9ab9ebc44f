"""Rows of totals, which are known by their sums whatever they are called."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats, Indices
from softhull.tables.cells import Cells, Reader
from softhull.tables.sheet import Sheet, text_of
from softhull.tables.values import is_number

_COLUMNS_SEEN = 20  # at each end of a wide table
_OUTSTANDING = 5  # times any other value. An ordinary row is never that and their sum as well.


class Batch(NamedTuple):
    sheet: Sheet
    cells: dict[str, Cells]
    last: bool


def without(sheets: Iterable[Sheet], reader: Reader) -> Iterator[Batch]:
    """The batches, less a last row of totals. Totals anywhere else are an error."""
    sums: dict[str, _Sums] = {}
    sheets = iter(sheets)
    sheet = next(sheets)
    before = None  # It waits, since it is the last if the final one has only the totals.
    for following in sheets:
        if before:
            yield before
        before = Batch(sheet, reader.cells(sheet), last=False)
        for name, values in _numbers(before, reader).items():
            sums.setdefault(name, _Sums()).add(values, sheet.lines)
        sheet = following
    final = Batch(sheet, reader.cells(sheet), last=True)
    ends = {}
    for name, values in _numbers(final, reader).items():
        sums.setdefault(name, _Sums()).add(values[:-1], sheet.lines[:-1])
        if not np.isnan(values[-1]):
            ends[name] = float(values[-1])
    place = f"{sheet.unit.title()} {sheet.lines[-1]}"
    if _is_total(ends, sums):
        remarks = *sheet.remarks, f"{place} is a row of totals, and is left out."
        if before and len(sheet.lines) == 1:
            yield Batch(before.sheet.remarking(*remarks), before.cells, last=True)
            return
        sheet = sheet.take(slice(-1)).remarking(remarks[-1])
        final = Batch(sheet, reader.cells(sheet), last=True)
    else:
        _refuse_others(ends, sums, sheet)
    if before:
        yield before
    yield final


def _numbers(batch: Batch, reader: Reader) -> dict[str, Floats]:
    """Of the columns that have any. Words such as "Total" count as gaps."""
    names = [] if batch.sheet.numbered else list(batch.sheet.single)
    found = {}
    for name in dict.fromkeys([*names[:_COLUMNS_SEEN], *names[-_COLUMNS_SEEN:]]):
        cells = batch.cells[name]
        if cells.plain is not None or any(map(is_number, batch.sheet.single[name][:5])):
            mark = reader.spelling.decimal or cells.mark or reader.marks or reader.spelling.marks
            found[name] = cells.numbers(mark[-1:] or ".")
    return found


class _Sums:
    """What is kept of a column, however long it is."""

    def __init__(self) -> None:
        self.total = 0.0
        self.count = 0  # of the values other than 0
        self.largest = 0.0  # the value of the greatest size
        self.line = 0  # of that
        self.second = 0.0  # the greatest size among the others

    def add(self, values: Floats, lines: Indices) -> None:
        values = np.nan_to_num(values)
        sizes = np.abs(values)
        with np.errstate(over="ignore", invalid="ignore"):
            self.total += float(values.sum())
        self.count += int(np.count_nonzero(values))
        if len(values) and sizes.max() > abs(self.largest):
            row = int(sizes.argmax())
            self.second = abs(self.largest)
            self.largest = float(values[row])
            self.line = int(lines[row])
            sizes[row] = 0
        self.second = max(self.second, float(sizes.max(initial=0)))

    def give(self, value: float, total: float) -> bool:
        """Whether the value is this sum, but for the rounding of the cells."""
        decimals = len(text_of(value).partition(".")[2])
        rounding = 10.0 ** -min(decimals, 9) * self.count**0.5
        return (
            self.count >= 3 and value != 0 and abs(value - total) <= min(rounding, abs(value) / 100)
        )


def _is_total(row: dict[str, float], sums: dict[str, _Sums]) -> bool:
    """Other cells of the row may be means, so not all need be sums.

    Small whole numbers often add up by chance, so they count only if they exceed all above them.
    """
    telling = 0
    outstanding = False
    for name, value in row.items():
        above = sums[name]
        if above.give(value, above.total) and (abs(value) > abs(above.largest) or value % 1):
            telling += 1
            outstanding |= abs(value) > _OUTSTANDING * abs(above.largest)
    return (outstanding and 4 * telling >= len(row)) or (telling >= 2 and 2 * telling > len(row))


def _refuse_others(last: dict[str, float], sums: dict[str, _Sums], sheet: Sheet) -> None:
    """By now the rows above have been used, so they cannot be left out."""
    halves = [
        name
        for name, value in last.items()
        if sums[name].count >= 10
        and abs(value) > abs(sums[name].largest)
        and sums[name].give(value, sums[name].total / 2)
    ]
    if 2 * len(halves) > len(last):
        raise ValueError(
            f"{sheet.unit.title()} {sheet.lines[-1]} is half the sum of the rows above, so it is a "
            "total and some of those are subtotals. Delete all such rows."
        )
    lines = [
        column.line
        for name, column in sums.items()
        if abs(column.largest) > _OUTSTANDING * column.second
        and column.give(column.largest, column.total + last.get(name, 0) - column.largest)
    ]
    if lines and 2 * lines.count(lines[0]) >= len(sums):
        raise ValueError(
            f"{sheet.unit.title()} {lines[0]} is the sum of the other rows, so it is a row of "
            "totals. Delete it."
        )
