"""LIBSVM's text format for rows, which its data files and model files share."""

import bz2
import gzip
import itertools
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import scipy.sparse as sp

from softhull import _core
from softhull._arrays import Floats, Indices, Mask, Sparse
from softhull.formats.atomic import Location

LARGEST_INDEX = 100_000_000

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open}
_CAUSES = {
    _core.Fault.leading: "expected a finite number, not {}",
    _core.Fault.pair: "expected index:value, not {}",
    _core.Fault.order: "indices must increase, but {} does not",
    _core.Fault.range: f"the index of {{}} exceeds the limit of {LARGEST_INDEX:,}",
    _core.Fault.value: "the value of {} is not a finite number",
}


class BadLabel(ValueError):
    """For which svm-scale has an exit status of its own."""


class TextRows(NamedTuple):
    leading: Floats  # a column for each number before the pairs
    X: Sparse  # CSR, in which a feature's index is its column
    lines: Indices  # from 1

    @property
    def y(self) -> Floats:
        return self.leading[:, 0]

    def refuse(self, wrong: Mask, cause: str) -> None:
        """Raise for the first row that the mask marks."""
        if wrong.any():
            raise malformed(int(self.lines[wrong.argmax()]), cause)


def malformed(line: int, cause: str) -> ValueError:
    return ValueError(f"Wrong input format at line {line}: {cause}.")


@contextmanager
def open_text(
    path: Location, encoding: str = "utf-8-sig", errors: str = "replace"
) -> Iterator[TextIO]:
    opener = _OPENERS.get(Path(path).suffix.lower(), open)
    with opener(path, "rt", encoding=encoding, errors=errors) as file:
        try:
            yield file
        except (EOFError, OSError, zlib.error) as error:
            raise ValueError(f"{path} cannot be read: {error}") from None


def read_rows(path: Location) -> TextRows:
    with open_text(path) as file:
        rows = parse_rows(file.read())
    if not len(rows.lines):
        raise ValueError(f"{path} has no rows.")
    return rows


def read_batches(path: Location) -> Iterator[TextRows]:
    with open_text(path) as file:
        line = 1
        while lines := file.readlines(2**22):
            rows = parse_rows("".join(lines), first_line=line)
            line += len(lines)
            if len(rows.lines):
                yield rows


def parse_rows(text: str, leading: int = 1, first_line: int = 1) -> TextRows:
    data = text.encode()
    most_rows = data.count(b"\n") + 1
    most_pairs = data.count(b":")
    # A number takes at least two bytes, which bounds the memory whatever `leading` is.
    numbers = np.empty(min(most_rows * leading, len(data) // 2 + 2))
    values = np.empty(most_pairs)
    columns = np.empty(most_pairs, np.int32)
    starts = np.empty(most_rows + 1, np.int64)
    lines = np.empty(most_rows, np.int64)
    fault, offset, count = _core.read_rows(
        data, leading, LARGEST_INDEX, numbers, values, columns, starts, lines
    )
    if fault != _core.Fault.none:
        word = re.split(rb"[ \t\n]", data[offset : offset + 40])[0].decode(errors="replace")
        cause = _CAUSES[fault].format(repr(word) if word else "the end of the line")
        error = malformed(first_line + data.count(b"\n", 0, offset), cause)
        raise BadLabel(*error.args) if fault == _core.Fault.leading else error
    values = values[: starts[count]]
    columns = columns[: starts[count]]
    X = sp.csr_array((values, columns, starts[: count + 1]), (count, columns.max(initial=0) + 1))
    return TextRows(
        numbers[: count * leading].reshape(count, leading), X, lines[:count] + first_line
    )


def format_rows(leading: Floats, X: Sparse, exact: bool) -> str:
    """Values keep all their digits if `exact`, and otherwise six."""
    distinct, which = np.unique(X.data, return_inverse=True)
    words = [_shortest(value) if exact else f"{value:g}" for value in distinct.tolist()]
    pairs = [f"{i}:{words[k]} " for i, k in zip(X.indices.tolist(), which.tolist(), strict=True)]
    head = "%.17g " * leading.shape[1]
    spans = itertools.pairwise(X.indptr.tolist())
    return "".join(
        f"{head % tuple(numbers)}{''.join(pairs[start:stop])}\n"
        for numbers, (start, stop) in zip(leading.tolist(), spans, strict=True)
    )


def _shortest(value: float) -> str:
    return repr(value).removesuffix(".0")
