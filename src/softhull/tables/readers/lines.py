"""A file's text, in blocks of whole lines."""

import io
import itertools
import re
from collections import deque
from collections.abc import Iterator
from typing import IO

LONGEST_LINE = 20_000_000  # characters, of a line or of a cell that runs over several
JSON_OBJECT = re.compile(r'^\[?\s*\{\s*"[^"]', re.MULTILINE)

_BLOCK = 2**14  # characters


class Text:
    def __init__(self, stream: IO[str], title: str) -> None:
        self._stream = stream
        self._title = title
        self._lines = 0  # that were read from the stream
        self._ahead: deque[str] = deque()

    def block(self) -> str:
        """Empty at the end."""
        return self._ahead.popleft() if self._ahead else self._read()

    def lines(self) -> Iterator[str]:
        return itertools.chain.from_iterable(map(io.StringIO, iter(self.block, "")))

    def peek(self) -> Iterator[str]:
        """The first lines, which are left to be read again."""
        for k in itertools.count():
            if k == len(self._ahead):
                self._ahead.append(self._read())
            if not self._ahead[k]:
                return
            yield from io.StringIO(self._ahead[k])

    def _read(self) -> str:
        start = self._stream.read(_BLOCK)
        begun = len(start) - start.rfind("\n") - 1
        rest = self._stream.readline(LONGEST_LINE + 1 - begun) if begun else ""
        self._lines += start.count("\n")
        if begun + len(rest) > LONGEST_LINE:
            if self._lines or start[0] != "[" or not JSON_OBJECT.match(start):
                raise ValueError(
                    f"Line {self._lines + 1} of {self._title} is longer than the limit of "
                    f"{LONGEST_LINE:,} characters."
                )
            rest += self._stream.readline()  # A JSON array is held whole, and often has one line.
        self._lines += bool(rest)
        return start + rest
