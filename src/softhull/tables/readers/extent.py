"""How far a workbook's cells reach, found before it is read.

The reader holds every cell up to the last filled row and column, so one stray space far out would
cost gigabytes. The old .xls format cannot reach far, and needs no check.
"""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO
from xml.etree import ElementTree

from softhull.tables.columns import check_extent

_ADVICE = " Delete the stray cells far from the table, or save it as CSV."
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c\s[^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


@contextmanager
def _unless_unreadable(file: IO[bytes]) -> Iterator[None]:
    """A file of another format passes, and so does a damaged one, which its reader will refuse."""
    with suppress(zipfile.BadZipFile, KeyError, ElementTree.ParseError):
        yield
    file.seek(0)


def check_excel_sheet(file: IO[bytes], name: str) -> None:
    """Its own record of its extent is optional and may be wrong, so its cells are counted."""
    filled = 0
    last_row = 0
    letters: set[bytes] = set()
    with (
        _unless_unreadable(file),
        zipfile.ZipFile(file) as book,
        book.open(_member(book, name)) as xml,
    ):
        rest = b""
        while chunk := xml.read(2**20):
            whole, _, rest = (rest[-1000:] + chunk).rpartition(b">")
            cells = _FILLED_CELL.findall(whole + b">")
            filled += len(cells)
            letters.update(column for column, _ in cells)
            last_row = max([last_row, *(int(row) for _, row in cells)])
    last_column = max(map(_column_number, letters), default=0)
    check_extent(f"The cells of the sheet {name!r}", last_row, last_column, filled, _ADVICE)


def _member(book: zipfile.ZipFile, name: str) -> str:
    """The file within the workbook that has this sheet's cells."""
    sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    attributes = {sheet.get("name"): sheet.attrib for sheet in sheets}[name]
    identifier = next((v for k, v in attributes.items() if k.endswith("}id")), None)
    target = {link.get("Id"): link.get("Target", "") for link in links}[identifier]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**k for k, letter in enumerate(reversed(letters)))


def check_open_document(file: IO[bytes]) -> None:
    """All sheets of an .ods file are read at once. A row or a cell may stand for many."""
    with _unless_unreadable(file), zipfile.ZipFile(file) as book, book.open("content.xml") as xml:
        reach = _Reach()
        for _, element in ElementTree.iterparse(xml):
            if element.tag == f"{_TABLE}table-row":
                reach.add(element)
                element.clear()
            elif element.tag == f"{_TABLE}table":
                name = element.get(f"{_TABLE}name")
                what = f"The cells of the sheet {name!r}"
                check_extent(what, reach.last_row, reach.last_column, reach.filled, _ADVICE)
                reach = _Reach()


@dataclass
class _Reach:
    rows: int = 0  # with the empty ones
    last_row: int = 0
    last_column: int = 0
    filled: int = 0

    def add(self, row: ElementTree.Element) -> None:
        self.rows += int(row.get(f"{_TABLE}number-rows-repeated", 1))
        columns = 0
        for cell in row:
            columns += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            if cell.get(_VALUE_TYPE):
                self.filled += 1
                self.last_row = self.rows
                self.last_column = max(self.last_column, columns)
