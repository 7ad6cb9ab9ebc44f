"""Excel's and LibreOffice's workbooks."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import python_calamine as calamine

from softhull.encoding.spelling import key
from softhull.tables import rows
from softhull.tables.readers import extent
from softhull.tables.rows import Request, Row
from softhull.tables.sheet import Sheet, listed


def read(file: IO[bytes], request: Request) -> Iterator[Sheet]:
    try:
        extent.check_open_document(file)
        with calamine.load_workbook(file) as book:
            names = _candidates(book, request)
            for name in names:
                extent.check_excel_sheet(file, name)
                sheet = book.get_sheet_by_name(name)
                if sheet.start is not None:
                    break
            else:
                return
    except calamine.CalamineError as error:
        raise ValueError(f"{request.title} is not a readable workbook: {error}") from None
    hint = ""
    if len(names) > 1:
        hint = f"Only the sheet {name!r} is read; --sheet chooses among {listed(names, 20)}."
    try:
        cells = _rows(sheet, request)
        body, top = rows.under_header(cells, request, "row")
        data = body.rows(itertools.chain(top, cells))
        for batch in body.remarking(rows.named(data, body.names, request, "row", text=False)):
            yield replace(batch, hint=hint)
    except ValueError as error:
        raise ValueError(f"{error} {hint}".strip()) from None


def _candidates(book: calamine.CalamineWorkbook, request: Request) -> list[str]:
    """The sheet that was asked for, or else the visible ones. A chart has no cells."""
    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    asked = request.spelling.sheet
    if asked:
        found = [name for name in names if key(name) == key(asked)]
        if not found:
            raise ValueError(f"{request.title} has no sheet {asked!r}, only {listed(names, 20)}.")
        return found[:1]
    return [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible] or names


def _rows(sheet: calamine.CalamineSheet, request: Request) -> Iterator[Row]:
    """A cell that is merged over several rows belongs to each of them."""
    # Without a header, the columns go by their positions, so empty ones at the left count.
    trimmed = request.spelling.header
    cells = sheet.to_python(skip_empty_area=trimmed)
    top, left = (sheet.start if trimmed else None) or (0, 0)
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if 0 <= first - top < len(cells) and 0 <= column - left < len(cells[0]):
            for row in cells[first - top : last - top + 1]:
                row[column - left] = cells[first - top][column - left]
    return enumerate(cells, top + 1)
