"""Reading a table in batches, wherever it lies and whatever its format."""

import bz2
import gzip
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np

from softhull.io.atomic import Location
from softhull.tables import formats
from softhull.tables.rows import Request
from softhull.tables.sheet import Column, Sheet, Spelling, as_column, key, listed, text_of

STANDARD_INPUT = "-"

_UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}
_ABOUT_THE_DATA = re.compile(r"(?i)(^|/)(\.|__MACOSX|read_?me|licen[cs]e|index$)|\.(names|md|pdf)$")
_TOTAL = re.compile(r"(?i)\s*(grand\s+)?(totals?|sum)\s*:?\s*")


def read(
    path: Location, spelling: Spelling, wanted: Sequence[str], everything: bool = True
) -> Sheet:
    """All rows. The wanted columns show which row is the header."""
    *earlier, last = batches(path, spelling, wanted, everything)
    if not earlier:
        return last
    parts = [*earlier, last]
    names = dict.fromkeys(name for part in parts for name in part.columns)  # JSON's may differ
    columns = {name: _joined([_column(part, name) for part in parts]) for name in names}
    return replace(
        last, columns=columns, lines=np.concatenate([p.lines for p in parts]), leading=()
    )


def _column(sheet: Sheet, name: str) -> Column:
    return sheet.columns[name] if name in sheet.columns else np.full(len(sheet.lines), np.nan)


def _joined(parts: list[Column]) -> Column:
    if len({part.dtype for part in parts}) > 1:
        parts = [as_column(part.astype(object)) for part in parts]
    return np.concatenate(parts)


def batches(
    path: Location, spelling: Spelling, wanted: Sequence[str], everything: bool = False
) -> Iterator[Sheet]:
    """The wanted columns, under the names given; or all, under the file's.

    A last row of totals is left out, with a remark on the last batch.
    """
    title = "Standard input" if str(path) == STANDARD_INPUT else str(path)
    last, above = None, set[str]()
    with _opened(path) as (file, suffix):
        read = formats.BY_SUFFIX.get(suffix, formats.text)
        for sheet in read(file, Request(title, spelling, wanted, everything)):
            if len(sheet.lines):
                if last:
                    above |= _words_for_totals(last, slice(None))
                    yield last
                last = sheet
    if not last:
        raise ValueError(f"{title} has no rows of data.")
    first = next(filter(str.strip, (text_of(column[-1]) for column in last.leading)), "")
    above |= _words_for_totals(last, slice(-1))
    if _TOTAL.fullmatch(first) and key(first) not in above and len(last.lines) > 1:
        remark = f"{last.unit.title()} {last.lines[-1]} is a row of totals, and is left out."
        last = replace(last.take(slice(-1)), remarks=(remark,))
    yield last


def _words_for_totals(sheet: Sheet, rows: slice) -> set[str]:
    """If they occur higher up, they are values like any other."""
    cells = (cell for column in sheet.leading if column.dtype == object for cell in column[rows])
    return set(map(key, filter(_TOTAL.fullmatch, set(cells))))


@contextmanager
def _opened(path: Location) -> Iterator[tuple[IO[bytes], str]]:
    """The table's bytes, and the extension that they go by."""
    if str(path) == STANDARD_INPUT:
        yield sys.stdin.buffer, ""
        return
    name = PurePosixPath(Path(path).name.lower())
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(open(path, "rb"))
        try:
            if name.suffix == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(file))
                member = _only_table(archive, path)
                file, name = archive.open(member), PurePosixPath(member.filename.lower())
            if unpack := _UNPACKERS.get(name.suffix):
                file, name = unpack(file), name.with_suffix("")
            yield stack.enter_context(file), name.suffix
        except (EOFError, OSError, zlib.error, zipfile.BadZipFile, NotImplementedError) as error:
            raise ValueError(f"{path} cannot be read: {error}") from None


def _only_table(archive: zipfile.ZipFile, path: Location) -> zipfile.ZipInfo:
    members = [
        m for m in archive.infolist() if not (m.is_dir() or _ABOUT_THE_DATA.search(m.filename))
    ]
    if len(members) != 1:
        held = listed([member.filename for member in members]) or "none"
        raise ValueError(f"{path} must hold one table, but it has {held}. Unpack the right one.")
    if members[0].flag_bits & 1:
        raise ValueError(f"{path} is protected by a password. Unpack it first.")
    return members[0]
