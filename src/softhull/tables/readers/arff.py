"""Weka's ARFF, through the parser that scikit-learn ships."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from softhull import _sklearn
from softhull.encoding.spelling import tidy
from softhull.tables import columns, rows
from softhull.tables.readers.lines import Text
from softhull.tables.rows import Request
from softhull.tables.sheet import Block, Column, Sheet

_ATTRIBUTE = re.compile(
    r"""@attribute\s+(?P<name>'(\\.|[^'\\])*'|"(\\.|[^"\\])*"|[^\s{]+)\s*"""
    r"(?P<type>\{.*\}|\w+)\s*(?P<format>[^%]*)",
    re.IGNORECASE,
)
# The parts of Java's SimpleDateFormat, as strptime has them.
_DATE_PARTS = {
    "yy": "%y", "y": "%Y", "MMM": "%b", "MMMM": "%B", "M": "%m", "d": "%d", "D": "%j",
    "EEEE": "%A", "E": "%a", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p",
    "Z": "%z", "X": "%z", "z": "%Z",
}  # fmt: skip


class _Attribute(NamedTuple):
    name: str
    type: str | list[str]  # as the parser gives it: a word, or the nominal values
    date_format: str  # empty for any other type, and for a date in the usual ISO form


def read(text: Text, request: Request) -> Iterator[Sheet]:
    parser = _sklearn.arff()
    source = _Source(text.lines())
    if source.empty:
        return
    try:
        layout = parser.LOD_GEN if source.sparse else parser.DENSE_GEN
        found = parser.load(source, return_type=layout)
        attributes = [
            _Attribute(tidy(name), kind, date_format)
            for (name, kind), date_format in zip(found["attributes"], source.formats, strict=True)
        ]
        data = ((source.line, row) for row in found["data"])
        names = [attribute.name for attribute in attributes]
        formats = {name: attributes[k].date_format for name, k in request.chosen(names).items()}
        if source.sparse:
            sheets = _sparse(data, attributes, request)
        else:
            sheets = rows.named(data, names, request, "line", text=False)
        for sheet in sheets:
            dates = {name: _iso_dates(sheet, name, form) for name, form in formats.items() if form}
            yield replace(sheet, single={**sheet.single, **dates})
    except parser.ArffException as error:
        error.line = source.line
        try:
            cause = str(error)
        except (TypeError, ValueError):  # It quotes the row into a format string.
            cause = f"line {source.line} does not fit the attributes."
        raise ValueError(f"{request.title} is not readable as ARFF: {cause}"[:300]) from None


class _Source:
    """The lines, with the declarations in the one spelling that the parser reads rightly."""

    def __init__(self, lines: Iterator[str]) -> None:
        self.line = 0
        self.formats: list[str] = []
        top = []
        for line in lines:
            top.append(self._declaration(line.strip()))
            if top[-1][:1] not in ("", "%", "@"):
                break
        self.empty = not any(top)
        self.sparse = not self.empty and top[-1].startswith("{")
        self._lines = itertools.chain(top, lines)

    def __iter__(self) -> Iterator[str]:
        for line in self._lines:
            self.line += 1
            yield line

    def _declaration(self, line: str) -> str:
        if line.lower().startswith("@relation"):
            return "@relation table"
        if not line.lower().startswith("@attribute"):
            return line
        parts = _ATTRIBUTE.match(line)
        if not parts:
            self.formats.append("")
            return "@attribute ?"  # which the parser refuses, with its line
        kind = parts["type"]
        if kind.lower() == "relational":
            raise ValueError(
                f"The attribute {parts['name']} is relational: each of its cells is a table, which "
                "an SVM cannot take. Flatten it first, as Weka's MultiInstanceToPropositional does."
            )
        dated = kind.lower() == "date"
        date_format = parts["format"].strip()
        if date_format[:1] in ("'", '"'):
            date_format = date_format[1:-1].replace("\\'", "'")
        self.formats.append(date_format if dated else "")
        # The parser knows no dates, and cuts off an integer's fraction, which Weka keeps.
        kind = {"date": "string", "integer": "real"}.get(kind.lower(), kind)
        return f"@attribute {parts['name']} {kind}"


def _iso_dates(sheet: Sheet, name: str, date_format: str) -> Column:
    def translated(part: re.Match[str]) -> str:
        if part["quoted"] is not None:
            return part["quoted"] or "'"
        return _DATE_PARTS.get(part[0]) or _DATE_PARTS.get(part["letter"], "%" + part["letter"])

    pattern = re.sub(
        r"'(?P<quoted>[^']*)'|(?P<letter>[A-Za-z])(?P=letter)*", translated, date_format
    )
    dates = []
    for row, cell in enumerate(sheet.single[name].tolist()):
        try:
            known = isinstance(cell, str) and cell
            dates.append(datetime.strptime(cell, pattern).isoformat() if known else "")
        except (ValueError, re.error):
            raise ValueError(
                f"{sheet.place(name, row)}, which is no date of the declared form {date_format}."
            ) from None
    return np.array(dates, object)


def _sparse(
    data: Iterator[tuple[int, dict[int, object]]], attributes: list[_Attribute], request: Request
) -> Iterator[Sheet]:
    """A value that a row leaves out is 0, or a nominal attribute's first."""
    chosen = request.chosen([attribute.name for attribute in attributes])
    numeric = {name: k for name, k in chosen.items() if _is_numeric(attributes[k])}
    in_block = {k: column for column, k in enumerate(numeric.values())}
    others = {name: k for name, k in chosen.items() if name not in numeric}
    while batch := request.sparse_batch(data):
        records = [record for _, record in batch]
        columns.check_extent(
            "The attributes that are not numbers", len(batch), len(others), sum(map(len, records))
        )
        single: dict[str, Column] = {}
        for name, k in others.items():
            kind = attributes[k].type
            left_out = kind[0] if isinstance(kind, list) else None
            single |= columns.typed(name, [record.get(k, left_out) for record in records])
        block = Block(list(numeric), _matrix(records, in_block))
        yield Sheet(single, np.array([line for line, _ in batch]), "line", block)


def _is_numeric(attribute: _Attribute) -> bool:
    """Nominal values such as {0, 1} are too."""
    if isinstance(attribute.type, str):
        return attribute.type != "STRING"
    return attribute.type[0] == "0" and all(str(value).isdecimal() for value in attribute.type)


def _matrix(records: Iterable[dict[int, object]], column_of: dict[int, int]) -> sp.csr_array:
    values = []
    indices = []
    starts = [0]
    for record in records:
        for k in sorted(filter(column_of.__contains__, record), key=column_of.__getitem__):
            values.append(record[k])
            indices.append(column_of[k])
        starts.append(len(values))
    shape = len(starts) - 1, len(column_of)
    return sp.csr_array((np.array(values, np.float64), indices, starts), shape)
