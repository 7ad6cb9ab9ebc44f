"""Reading tables in batches. CleverCSV finds the separator; the names sought find the header."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import clevercsv
import numpy as np

from softhull.io.atomic import Location
from softhull.io.libsvm_data import open_text, parse_rows
from softhull.tables.sheet import (
    MOST_COLUMNS,
    Column,
    Sheet,
    Spelling,
    as_column,
    key,
    match,
    text_of,
    tidy,
)

LABEL = "label"  # the name of a LIBSVM file's first column

_LIBSVM_ROW = re.compile(r"[-+.\deE]+(\s+qid:\d+)?(\s+\d+:[-+.\deE]+)+\s*(#|$)")
_SEPARATORS = [",", ";", "\t", "|"]
_HEADER_WITHIN = 30  # rows
_END = "\x1e"  # a last line, which goes missing if a quote is left open

_Row = tuple[int, Sequence[Any]]  # its line, and its cells


def read(path: Location, spelling: Spelling, wanted: Sequence[str]) -> Sheet:
    """All rows and columns. The wanted ones show which row is the header."""
    parts = list(batches(path, spelling, wanted, everything=True))
    columns = {name: _joined([part.columns[name] for part in parts]) for name in parts[0].columns}
    return replace(parts[0], columns=columns, lines=np.concatenate([p.lines for p in parts]))


def _joined(parts: list[Column]) -> Column:
    if len({part.dtype for part in parts}) > 1:
        parts = [as_column(part.astype(object)) for part in parts]
    return np.concatenate(parts)


def batches(
    path: Location, spelling: Spelling, wanted: Sequence[str], everything: bool = False
) -> Iterator[Sheet]:
    """The wanted columns, under the names given; or all, under the file's."""
    suffix, empty = Path(path).suffix.lower(), True
    reader = _text
    if suffix in (".parquet", ".pq"):
        reader = _parquet
    elif suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        reader = _workbook
    for sheet in reader(path, spelling, wanted, everything):
        if len(sheet.lines):
            empty = False
            yield sheet
    if empty:
        raise ValueError(f"{path} has no rows of data.")


def _batch_size(columns: int) -> int:
    return min(20_000, max(200, 400_000 // max(columns, 1)))


def _chosen(names: Sequence[str], wanted: Sequence[str], everything: bool) -> dict[str, int]:
    if everything and len(names) > MOST_COLUMNS:
        raise ValueError(f"The table has {len(names):,} columns; the limit is {MOST_COLUMNS:,}.")
    found = match(wanted, names)
    return match(names, names) if everything else found


def _text(
    path: Location, spelling: Spelling, wanted: Sequence[str], everything: bool
) -> Iterator[Sheet]:
    try:
        with open_text(path, spelling.encoding, errors="strict") as file:
            top = list(itertools.islice(file, 2 * _HEADER_WITHIN))
            lines = itertools.chain(top, file)
            sample = [line.strip(" \n") for line in top if line.strip()]
            if any(map(_LIBSVM_ROW.match, sample)):
                yield from _libsvm(lines, wanted, everything)
                return
            separator = spelling.separator or _separator(sample)
            for sheet in _under_header(_records(lines, separator), wanted, everything, "line"):
                yield replace(sheet, semicolons=separator == ";")
    except UnicodeError:
        raise ValueError(
            f"{path} is not text in the encoding {spelling.encoding.removesuffix('-sig')}. Save it "
            "as UTF-8, or name its own with --encoding, such as cp1252 (Excel's CSV) or utf-16."
        ) from None


def _separator(lines: list[str]) -> str:
    size = int(np.cumsum([len(line) for line in lines]).searchsorted(30_000))
    sample = "\n".join(lines[: max(size, 3)]).replace("\0", "")[:200_000]
    dialect = clevercsv.Detector().detect(sample, delimiters=_SEPARATORS)
    return (dialect and dialect.delimiter) or ","


def _records(lines: Iterable[str], separator: str) -> Iterator[_Row]:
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


def _under_header(
    rows: Iterable[_Row], wanted: Sequence[str], everything: bool, unit: str
) -> Iterator[Sheet]:
    rows = (row for row in rows if any(str(cell).strip() for cell in row[1]))
    if not (top := list(itertools.islice(rows, _HEADER_WITHIN))):
        return
    start = _header_position([[text_of(cell) for cell in cells] for _, cells in top], wanted)
    names = [tidy(text_of(cell)) for cell in top[start][1]]
    while not names[-1] and len(names) > 1:
        names.pop()
    names = [name or f"column {k}" for k, name in enumerate(names, 1)]
    chosen, width = _chosen(names, wanted, everything), len(names)
    if not wanted and all(re.fullmatch(r"[-+]?\d*[.,]\d+", name) for name in names):
        raise ValueError("The table needs a header: a row with the name of each column.")
    rows = itertools.chain(top[start + 1 :], rows)
    while batch := list(itertools.islice(rows, _batch_size(width))):
        for line, cells in batch:
            if len(cells) < width or any(str(cell).strip() for cell in cells[width:]):
                raise ValueError(
                    f"{unit.title()} {line} has {len(cells)} cells, but the header in {unit} "
                    f"{top[start][0]} names {width} columns."
                )
        columns = {
            name: _column([cells[k] for _, cells in batch], unit) for name, k in chosen.items()
        }
        yield Sheet(columns, np.array([line for line, _ in batch]), unit)


def _header_position(rows: list[list[str]], wanted: Sequence[str]) -> int:
    """Of the rows that name the most wanted columns, the first that is about as full as any."""
    keys = set(map(key, wanted))
    hits = np.array([len(keys.intersection(map(key, cells))) for cells in rows])
    filled = np.array([sum(bool(cell.strip()) for cell in cells) for cells in rows])
    filled[hits < hits.max()] = 0
    return int(np.argmax(filled >= max(filled.max() - 1, filled.max() // 2 + 1)))


def _column(cells: list[Any], unit: str) -> Column:
    if unit == "line":
        return np.array(cells, object)
    if all(type(cell) is float or cell == "" for cell in cells):
        return np.array([np.nan if cell == "" else cell for cell in cells])
    return as_column(np.array(cells, object))


def _workbook(
    path: Location, spelling: Spelling, wanted: Sequence[str], everything: bool
) -> Iterator[Sheet]:
    import python_calamine

    try:
        with open(path, "rb") as file, python_calamine.load_workbook(file) as book:
            names = book.sheet_names
            name = next((n for n in names if key(n) == key(spelling.sheet or n)), None)
            if name is None:
                raise ValueError(f"{path} has no sheet {spelling.sheet!r}, only {names}.")
            rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    except python_calamine.CalamineError as error:
        raise ValueError(f"{path} is not a readable workbook: {error}") from None
    try:
        yield from _under_header(enumerate(rows, 1), wanted, everything, "row")
    except ValueError as error:
        hint = f" That is in the sheet {name!r}; --sheet chooses among {names}."
        raise ValueError(f"{error}{hint * (len(names) > 1)}") from None


def _parquet(
    path: Location, spelling: Spelling, wanted: Sequence[str], everything: bool
) -> Iterator[Sheet]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def column(array: Any) -> Column:
        if pa.types.is_floating(array.type) or pa.types.is_decimal(array.type):
            return np.array(array.cast(pa.float64()).to_numpy(zero_copy_only=False))
        if pa.types.is_timestamp(array.type):
            return as_column(array.to_numpy(zero_copy_only=False))
        if pa.types.is_integer(array.type) and not array.null_count:
            return as_column(array.to_numpy())
        return as_column(np.fromiter(array.to_pylist(), object, len(array)))

    with open(path, "rb") as file:
        try:
            source, done = pq.ParquetFile(file, buffer_size=2**18, pre_buffer=False), 0
            names = source.schema_arrow.names
            chosen = _chosen([tidy(name) for name in names], wanted, everything)
            needed = list({names[k] for k in chosen.values()})
            for batch in source.iter_batches(_batch_size(len(needed)), columns=needed):
                columns = {name: column(batch.column(names[k])) for name, k in chosen.items()}
                yield Sheet(columns, done + 1 + np.arange(len(batch)))
                done += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path} is not a readable Parquet file: {error}") from None


def _libsvm(lines: Iterator[str], wanted: Sequence[str], everything: bool) -> Iterator[Sheet]:
    """A feature that the file never mentions is zero throughout."""
    indices = [name for name in wanted if name.isdecimal()]
    match(wanted, [LABEL, *indices, *["1", "2", "..."] * (not indices)])
    line = 1
    while part := list(itertools.islice(lines, None if everything else _batch_size(len(wanted)))):
        rows, line = parse_rows("".join(part), first_line=line), line + len(part)
        names = [LABEL, *map(str, np.unique(rows.X.indices))] if everything else wanted
        if everything and len(names) > MOST_COLUMNS:
            raise ValueError(
                f"The file has {len(names):,} columns; the limit is {MOST_COLUMNS:,}. "
                "softhull-svm-train takes wider data."
            )
        used = {name: int(name) for name in names if name.isdecimal()}
        rows.X.resize(len(rows.y), max([rows.X.shape[1] - 1, *used.values()]) + 1)
        values = dict(zip(used, rows.X[:, list(used.values())].toarray().T, strict=True))
        columns = {name: values.get(name, rows.y) for name in names}
        yield Sheet(columns, rows.lines, "line", numbered=True)
