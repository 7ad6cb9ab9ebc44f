"""Reading a table in batches, wherever it lies and whatever its format."""

import bz2
import gzip
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO, cast

import numpy as np
import scipy.sparse as sp

from softhull.formats.atomic import Location
from softhull.tables.columns import as_column
from softhull.tables.readers import text
from softhull.tables.rows import Request, check_width
from softhull.tables.sheet import Block, Column, Sheet, Spelling, listed

STANDARD_INPUT = "-"
PARQUET = ".parquet", ".pq"
WORKBOOKS = ".xlsx", ".xlsm", ".xls", ".ods"

_UNPACKERS: dict[str, Callable[[IO[bytes]], object]] = {".gz": gzip.open, ".bz2": bz2.open}
_OF_UNPACKING = (
    EOFError,
    OSError,
    NotImplementedError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
)
_ABOUT_THE_DATA = re.compile(r"^(read_?me|licen[cs]e|index)(?![a-z])|\.(names|md|pdf)$")


def read(
    path: Location, spelling: Spelling, wanted: Sequence[str], everything: bool = True
) -> Sheet:
    """All rows. The wanted columns show which row is the header."""
    parts = list(batches(path, spelling, wanted, everything))
    last = parts[-1]
    if len(parts) == 1:
        return last
    names = dict.fromkeys(name for part in parts for name in part.single)  # JSON's may differ
    check_width(len(names))
    single = {name: _joined([_column(part, name) for part in parts]) for name in names}
    block = last.block
    if block is not None:
        matrices = [part.block.matrix for part in parts if part.block is not None]
        block = Block(list(block), sp.vstack(matrices, "csr"))
    lines = np.concatenate([part.lines for part in parts])
    return replace(last, single=single, block=block, lines=lines)


def _column(sheet: Sheet, name: str) -> Column:
    return sheet.single[name] if name in sheet.single else np.full(len(sheet.lines), np.nan)


def _joined(parts: list[Column]) -> Column:
    if len({part.dtype for part in parts}) > 1:
        parts = [as_column(part.astype(object)) for part in parts]
    return np.concatenate(parts)


def batches(
    path: Location, spelling: Spelling, wanted: Sequence[str], everything: bool = False
) -> Iterator[Sheet]:
    """The wanted columns, under the names given; or all, under the file's.

    The last batch has the remarks on the whole file.
    """
    title = "Standard input" if str(path) == STANDARD_INPUT else str(path)
    request = Request(title, spelling, wanted, everything)
    empty = True
    with _opened(path) as (file, suffix):
        # These libraries are slow to import, and most files need neither.
        if suffix in PARQUET:
            from softhull.tables.readers import parquet

            sheets = parquet.read(file, request)
        elif suffix in WORKBOOKS:
            from softhull.tables.readers import workbook

            sheets = workbook.read(file, request)
        else:
            sheets = text.read(file, suffix, request)
        for sheet in sheets:
            if len(sheet.lines):
                empty = False
                yield sheet
    if empty:
        raise ValueError(f"{title} has no rows of data.")


@contextmanager
def _opened(path: Location) -> Iterator[tuple[IO[bytes], str]]:
    """The table's bytes, and the extension that they go by."""
    if str(path) == STANDARD_INPUT:
        yield sys.stdin.buffer, ""
        return
    name = PurePosixPath(Path(path).name.lower())
    with ExitStack() as stack:
        stored = stack.enter_context(open(path, "rb"))
        file: IO[bytes] = stored
        try:
            if name.suffix == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(file))
                member = _only_table(archive, path)
                file = stack.enter_context(archive.open(member))
                name = PurePosixPath(member.filename.lower())
            if name.suffix in _UNPACKERS:
                file = stack.enter_context(cast(IO[bytes], _UNPACKERS[name.suffix](file)))
                name = name.with_suffix("")
            if file is not stored and name.suffix in (*PARQUET, *WORKBOOKS):
                # Their readers jump about, and each jump back would unpack the file from its start.
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, copy)
                copy.seek(0)
                file = copy
            yield file, name.suffix
        except _OF_UNPACKING as error:
            raise ValueError(f"{path} cannot be read: {error}") from None


def _only_table(archive: zipfile.ZipFile, path: Location) -> zipfile.ZipInfo:
    members = [m for m in archive.infolist() if not m.is_dir() and _may_be_table(m.filename)]
    if len(members) != 1:
        held = listed([member.filename for member in members]) or "none"
        raise ValueError(f"{path} must hold one table, but it has {held}. Unpack the right one.")
    if members[0].flag_bits & 1:
        raise ValueError(f"{path} is protected by a password. Unpack it first.")
    return members[0]


def _may_be_table(member: str) -> bool:
    """A hidden file is not, nor one about the data, unless its extension says otherwise."""
    path = PurePosixPath(member.lower())
    if any(part.startswith((".", "__macosx")) for part in path.parts):
        return False
    known = path.suffix in (*text.BY_SUFFIX, *PARQUET, *WORKBOOKS)
    return known or not _ABOUT_THE_DATA.search(path.name)
