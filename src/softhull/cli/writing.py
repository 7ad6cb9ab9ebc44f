"""Writing predictions as CSV or JSON, a batch at a time."""

import json
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, TypeAlias, cast

from softhull.tables.values import is_number

Columns: TypeAlias = dict[str, list[str] | list[float]]

# A spreadsheet may take any of these for the end of a cell, whichever the file's separator is.
# The csv module quotes only that one, and before Python 3.13 not even a carriage return.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_HELD_IN_MEMORY = 2**24  # bytes


def as_csv(batches: Iterable[Columns], separator: str) -> Iterator[str]:
    for number, columns in enumerate(batches):
        head = [] if number else [separator.join(map(_as_cell, columns))]
        rows = zip(*map(_as_cells, columns.values()), strict=True)
        yield "\n".join([*head, *map(separator.join, rows), ""])


def _as_cells(values: Sequence[str] | Sequence[float]) -> Iterable[str]:
    if not isinstance(values[0], str):
        return map(str, values)
    texts = cast(Sequence[str], values)
    return map({text: _as_cell(text) for text in set(texts)}.__getitem__, texts)


def _as_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    if text.lstrip().startswith(("=", "+", "-", "@")) and not is_number(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def as_json(batches: Iterable[Columns]) -> Iterator[str]:
    """An array with an object for each row."""
    before = "[\n"
    for columns in batches:
        rows = zip(*columns.values(), strict=True)
        yield before + ",\n".join(json.dumps(dict(zip(columns, row, strict=True))) for row in rows)
        before = ",\n"
    yield "\n]\n"


def write(parts: Iterable[str], file: BinaryIO, in_doubt: Callable[[], object]) -> None:
    """A pipe cannot take back what it was given, so parts wait while their rows are in doubt."""
    with SpooledTemporaryFile(_HELD_IN_MEMORY) as held:

        def release() -> None:
            held.seek(0)
            shutil.copyfileobj(held, file)
            held.seek(0)
            held.truncate()

        for part in parts:
            held.write(part.encode(errors="backslashreplace"))
            if not in_doubt():
                release()
        release()
