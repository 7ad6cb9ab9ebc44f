"""A reader for each format of table."""

import csv
import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import IO, Any

import clevercsv
import numpy as np

from softhull import _sklearn
from softhull.io.libsvm_data import parse_rows
from softhull.tables import header, rows
from softhull.tables.rows import Request, Row
from softhull.tables.sheet import MOST_COLUMNS, Column, Sheet, as_column, key, match, tidy

LABEL = "label"  # the name of a LIBSVM file's first column
MOST_LIBSVM_CELLS = 200_000_000  # with the zeros, which a table holds

_LIBSVM_ROW = re.compile(r"[-+.\deE]+(\s+qid:\d+)?(\s+\d+:[-+.\deE]+)+\s*(#|$)")
_ARFF_DATE = re.compile(r"""(?i)^(\s*@attribute\s+('.*?'|".*?"|\S+)\s+)date\b.*""")
_SEPARATORS = [",", ";", "\t", "|"]
_END = "\x1e"  # a last line, which goes missing if a quote is left open


def text(file: IO[bytes], request: Request) -> Iterator[Sheet]:
    """Its first lines show what kind it is, since standard input has no extension."""
    encoding = request.spelling.encoding
    stream = io.TextIOWrapper(file, encoding)
    try:
        top = list(itertools.islice(stream, 2 * header.WITHIN))
        while top and top[-1].startswith("%") and (line := stream.readline()):  # ARFF's comments
            top.append(line)
        lines, sample = itertools.chain(top, stream), [t.strip(" \n") for t in top if t.strip()]
        if any(line.lstrip().lower().startswith("@relation") for line in sample):
            yield from _arff(lines, request)
        elif re.search(r'(?m)^\[?\s*\{\s*"[^"]', "\n".join(sample[:3])):
            yield from _json(lines, request, array=sample[0][0] == "[")
        elif any(map(_LIBSVM_ROW.match, sample)):
            yield from _libsvm(lines, request)
        else:
            separator = request.spelling.separator or _separator(sample)
            for sheet in rows.under_header(_records(lines, separator), request, "line", text=True):
                yield replace(sheet, semicolons=separator == ";")
    except UnicodeError:
        raise ValueError(
            f"{request.title} is not text in the encoding {encoding.removesuffix('-sig')}. Save it "
            "as UTF-8, or name its own with --encoding, such as cp1252 (Excel's CSV) or utf-16."
        ) from None
    finally:
        if not file.closed:
            stream.detach()


def _separator(lines: list[str]) -> str:
    """By CleverCSV, whose time grows with the text that it is shown."""
    size = int(np.cumsum([len(line) for line in lines]).searchsorted(30_000))
    some = [line.replace("\0", "")[:10_000] for line in lines[: max(size, 3)]]
    dialect = clevercsv.Detector().detect("\n".join(some), delimiters=_SEPARATORS)
    if dialect and dialect.delimiter:
        return dialect.delimiter
    return max(_SEPARATORS, key=lambda separator: "".join(some[:1]).count(separator))


def _records(lines: Iterable[str], separator: str) -> Iterator[Row]:
    csv.field_size_limit(2**31 - 1)  # A cell may be a whole document.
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


def _arff(lines: Iterable[str], request: Request) -> Iterator[Sheet]:
    arff, line = _sklearn.arff(), 0

    def counted() -> Iterator[str]:
        nonlocal line
        for line, words in enumerate(lines, 1):  # noqa: B007
            yield _ARFF_DATE.sub(r"\1string", words)  # The library knows no dates; the cells do.

    try:
        found = arff.load(counted(), return_type=arff.DENSE_GEN)
        names = [tidy(name) for name, _ in found["attributes"]]
        yield from rows.named(((line, row) for row in found["data"]), names, request, "line", False)
    except arff.ArffException as error:
        error.line = line
        raise ValueError(f"{request.title} is not readable as ARFF: {error}"[:300]) from None


def _json(lines: Iterable[str], request: Request, array: bool) -> Iterator[Sheet]:
    """An object for each row, on a line of its own or in one array. A missing key is a gap."""

    def parsed(words: str, first: int) -> Any:
        try:
            return json.loads(words, parse_constant=str)
        except (ValueError, RecursionError) as error:
            cause, line = getattr(error, "msg", error), first + getattr(error, "lineno", 1) - 1
            raise ValueError(f"Line {line} is not valid JSON: {cause}.") from None

    each = ((k, parsed(words.strip(), k)) for k, words in enumerate(lines, 1) if words.strip())
    records = enumerate(parsed("".join(lines), 1), 1) if array else each
    unit, names = "row" if array else "line", dict[str, None]()
    while batch := list(itertools.islice(records, rows.batch_size(len(names)))):
        for place, record in batch:
            if not isinstance(record, dict):
                raise ValueError(
                    f"{unit.title()} {place} is no JSON object with a key for each column."
                )
            names.update(dict.fromkeys(record))
        cells = ((place, [_flat(record.get(name)) for name in names]) for place, record in batch)
        yield from rows.named(cells, list(map(tidy, names)), request, unit, False)


def _flat(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def _workbook(file: IO[bytes], request: Request) -> Iterator[Sheet]:
    import python_calamine

    try:
        with python_calamine.load_workbook(file) as book:
            names, asked = book.sheet_names, request.spelling.sheet
            visible = python_calamine.SheetVisibleEnum.Visible
            shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
            name = next((n for n in [*shown, *names] if key(n) == key(asked or n)), None)
            if name is None:
                raise ValueError(f"{request.title} has no sheet {asked!r}, only {names}.")
            cells = book.get_sheet_by_name(name).to_python(
                skip_empty_area=not request.spelling.header
            )
    except python_calamine.CalamineError as error:
        raise ValueError(f"{request.title} is not a readable workbook: {error}") from None
    try:
        yield from rows.under_header(enumerate(cells, 1), request, "row", text=False)
    except ValueError as error:
        hint = f" That is in the sheet {name!r}; --sheet chooses among {names}."
        raise ValueError(f"{error}{hint * (len(names) > 1)}") from None


def _parquet(file: IO[bytes], request: Request) -> Iterator[Sheet]:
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

    try:
        source, done = pq.ParquetFile(file, buffer_size=2**18, pre_buffer=False), 0
        names = source.schema_arrow.names
        chosen = request.chosen([tidy(name) for name in names])
        needed = list({*names[:1], *(names[k] for k in chosen.values())})
        for batch in source.iter_batches(rows.batch_size(len(needed)), columns=needed):
            columns = {name: column(batch.column(names[k])) for name, k in chosen.items()}
            leading = (column(batch.column(names[0])),)
            yield Sheet(columns, done + 1 + np.arange(len(batch)), leading=leading)
            done += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{request.title} is not a readable Parquet file: {error}") from None


def _libsvm(lines: Iterator[str], request: Request) -> Iterator[Sheet]:
    """A feature that the file never mentions is zero throughout."""
    wanted, everything = request.wanted, request.everything
    indices = [name for name in wanted if name.isdecimal()]
    match(wanted, [LABEL, *indices, *["1", "2", "..."] * (not indices)])
    line, size = 1, None if everything else rows.batch_size(len(wanted))
    while part := list(itertools.islice(lines, size)):
        found, line = parse_rows("".join(part), first_line=line), line + len(part)
        names = [LABEL, *map(str, np.unique(found.X.indices))] if everything else wanted
        if len(names) > MOST_COLUMNS or len(names) * len(found.y) > MOST_LIBSVM_CELLS:
            raise ValueError(
                f"The file has {len(found.y):,} rows of {len(names):,} columns; the limits are "
                f"{MOST_COLUMNS:,} columns and {MOST_LIBSVM_CELLS:,} cells. softhull-svm-train "
                "takes larger data."
            )
        used = {name: int(name) for name in names if name.isdecimal()}
        found.X.resize(len(found.y), max([found.X.shape[1] - 1, *used.values()]) + 1)
        values = dict(zip(used, found.X[:, list(used.values())].T.toarray(), strict=True))
        columns = {name: values.get(name, found.y) for name in names}
        yield Sheet(columns, found.lines, "line", numbered=True)


BY_SUFFIX: dict[str, Callable[[IO[bytes], Request], Iterator[Sheet]]] = {
    **dict.fromkeys((".parquet", ".pq"), _parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _workbook),
}
