"""CSV, and its kin with other separators."""

import csv
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from softhull.tables import header, rows
from softhull.tables.rows import Request, Row
from softhull.tables.sheet import Sheet

LONGEST_LINE = 20_000_000  # characters, of a line or of a cell that runs over several

_SEPARATORS = [",", ";", "\t", "|"]
_END = "\x1e"  # a last line, which goes missing if a quote is left open


def read(lines: Iterator[str], request: Request) -> Iterator[Sheet]:
    top = list(itertools.islice(lines, 2 * header.WITHIN))
    separator = request.spelling.separator or _separator(top)
    records = _records(itertools.chain(top, lines), separator)
    for sheet in rows.under_header(records, request, "line", text=True):
        yield replace(sheet, separator=separator)


def _separator(top: list[str]) -> str:
    """By CleverCSV, since `csv.Sniffer` is misled by titles, footnotes and decimal commas."""
    import clevercsv

    lines = [line.strip(" \n").replace("\0", "")[:10_000] for line in top if line.strip()]
    # Its time grows with the text that it is shown.
    count = int(np.cumsum([len(line) for line in lines]).searchsorted(30_000))
    sample = "\n".join(lines[: max(count, 3)])
    dialect = clevercsv.Detector().detect(sample, delimiters=_SEPARATORS)
    return (dialect and dialect.delimiter) or ","


def _records(lines: Iterable[str], separator: str) -> Iterator[Row]:
    csv.field_size_limit(LONGEST_LINE)
    reader = csv.reader(itertools.chain(lines, [_END]), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if cells and cells[-1].endswith(_END):
                if cells == [_END]:
                    return
                raise csv.Error("it runs to the end of the file")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"Line {line} cannot be read: {error}. Is a quote left open?") from None
