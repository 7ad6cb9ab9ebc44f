"""CSV, and its kin with other separators.

The csv module reads the header, and any stretch of lines that has something to tell from data. A
stretch that is a plain rectangle goes to Arrow, which is five times as quick.
"""

import csv
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from softhull._arrays import Indices, Mask
from softhull.tables import header, rows
from softhull.tables.readers.lines import LONGEST_LINE, Text
from softhull.tables.rows import Body, Request, Row
from softhull.tables.sheet import Sheet, Texts

_SEPARATORS = [",", ";", "\t", "|"]
_END = "\x1e"  # a last line, which goes missing if a quote is left open
_STRETCH = 2**22  # characters at most, unless the wanted columns need more


def read(text: Text, request: Request) -> Iterator[Sheet]:
    top = list(itertools.islice(text.peek(), 2 * header.WITHIN))
    records = _Records(text, request.spelling.separator or _separator(top))
    body, first = rows.under_header(records.all(), request, "line")
    for sheet in body.remarking(_batches(records, body, first, request)):
        yield replace(sheet, separator=records.separator)


def _batches(
    records: "_Records", body: Body, first: list[Row], request: Request
) -> Iterator[Sheet]:
    chosen = request.chosen(body.names)
    has_lists = not request.everything and chosen.keys() != set(request.wanted)
    records.next_stretch(len(chosen))  # A full batch has most to say of how numbers are written.
    while True:
        data = body.rows(itertools.chain(first, records.of_stretch()))
        yield from rows.named(data, body.names, request, "line", text=True)
        first = []
        while stretch := records.next_stretch(len(chosen)):
            table = None if has_lists else _rectangle(stretch, records.separator, body)
            if table is None:
                break
            lines = records.skip(len(table))
            body.above = int(lines[-1]), [column[-1].as_py() for column in table.columns]
            arrays = {name: table.column(k).combine_chunks() for name, k in chosen.items()}
            yield Sheet(Texts(arrays), lines, "line")
        else:
            return


def _separator(top: list[str]) -> str:
    """By CleverCSV, since `csv.Sniffer` is misled by titles, footnotes and decimal commas."""
    import clevercsv

    lines = [line.strip(" \n").replace("\0", "")[:10_000] for line in top if line.strip()]
    # Its time grows with the text that it is shown.
    count = int(np.cumsum([len(line) for line in lines]).searchsorted(30_000))
    sample = "\n".join(lines[: max(count, 3)])
    dialect = clevercsv.Detector().detect(sample, delimiters=_SEPARATORS)
    return (dialect and dialect.delimiter) or ","


class _Records:
    """The rows, a stretch of lines at a time. An open quote takes more lines as it needs them."""

    def __init__(self, text: Text, separator: str) -> None:
        self.separator = separator
        self._text = text
        self._stretch = ""
        self._position = 0  # in the stretch
        self._line = 0  # the last that was read
        csv.field_size_limit(LONGEST_LINE)
        lines = iter(self._next_line, "")
        self._reader = csv.reader(
            itertools.chain(lines, [_END]), delimiter=separator, skipinitialspace=True
        )

    def _next_line(self) -> str:
        if self._position == len(self._stretch):
            self._stretch = self._text.block()
            self._position = 0
        start = self._position
        self._position = self._stretch.find("\n", start) + 1 or len(self._stretch)
        self._line += 1
        return self._stretch[start : self._position]

    def all(self) -> Iterator[Row]:
        while True:
            line = self._line + 1
            try:
                cells = next(self._reader, [_END])
                if cells == [_END]:
                    return
                if cells and cells[-1].endswith(_END):
                    raise csv.Error("it runs to the end of the file")
            except csv.Error as error:
                raise ValueError(
                    f"Line {line} cannot be read: {error}. Is a quote left open?"
                ) from None
            yield line, cells

    def of_stretch(self) -> Iterator[Row]:
        every = self.all()
        while self._position < len(self._stretch) and (row := next(every, None)):
            yield row

    def next_stretch(self, columns: int) -> str:
        """The lines for one batch of so many columns."""
        blocks = [self._stretch[self._position :]]
        lines = rows.batch_size(columns)
        room = max(_STRETCH, 20 * lines * columns)
        while lines > 0 and room > 0 and (block := self._text.block()):
            blocks.append(block)
            lines -= block.count("\n")
            room -= len(block)
        self._stretch = "".join(blocks)
        self._position = 0
        return self._stretch

    def skip(self, count: int) -> Indices:
        """The numbers of the stretch's lines, which are done with."""
        self._position = len(self._stretch)
        self._line += count
        return np.arange(self._line - count, self._line) + 1


def _rectangle(stretch: str, separator: str, body: Body) -> pa.Table | None:
    """The cells, if each line is a row of data that Arrow reads as the csv module would."""
    quote_after_space = ' "' in stretch and re.search(
        rf'(?m)(^|{re.escape(separator)}) +"', stretch
    )
    if body.notes or separator == " " or not separator.isascii() or quote_after_space:
        return None
    names = list(map(str, range(len(body.names))))
    try:
        content = stretch.encode()
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(content) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        suspect = pa.array(body.suspect, pa.string())
    except (ValueError, OverflowError):
        return None
    if f"{separator} " in stretch or "\n " in stretch or stretch[0] == " ":
        table = pa.table([pc.utf8_ltrim(column, " ") for column in table.columns], names)
    ends = table.column(0), table.column(len(names) - 1)
    # A quote that is left open takes the line's end into the last cell.
    if (
        len(table) != stretch.count("\n")
        or stretch[-1] != "\n"
        or ends[1][-1].as_py().endswith("\n")
    ):
        return None
    if any(pc.any(pc.is_in(column, suspect)).as_py() for column in ends):
        return None
    if all(_filled(column).all() for column in ends):
        return table
    # A row with one cell or none may be a footnote, or empty.
    return table if np.min(sum(1 * _filled(column) for column in table.columns)) > 1 else None


def _filled(column: pa.ChunkedArray) -> Mask:
    return np.asarray(pc.binary_length(pc.utf8_trim_whitespace(column)).to_numpy() > 0)
