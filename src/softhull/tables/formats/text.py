"""Files of text: their lines, and which format they have if no extension says so."""

import io
import itertools
import re
from collections.abc import Callable, Iterator
from typing import IO

from softhull.tables import header
from softhull.tables.formats import arff, delimited, libsvm, records
from softhull.tables.rows import Request
from softhull.tables.sheet import Sheet

TextReader = Callable[[Iterator[str], Request], Iterator[Sheet]]

BY_SUFFIX: dict[str, TextReader] = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), delimited.read),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), records.read),
    **dict.fromkeys((".svm", ".libsvm", ".svmlight"), libsvm.read),
    ".arff": arff.read,
}

_LIBSVM_ROW = re.compile(r"[-+.\deE]+(\s+qid:\d+)?(\s+\d+:[-+.\deE]+)+\s*(#|$)")
_JSON_OBJECT = re.compile(r'^\[?\s*\{\s*"[^"]', re.MULTILINE)


def read(file: IO[bytes], suffix: str, request: Request) -> Iterator[Sheet]:
    encoding = request.spelling.encoding
    stream = io.TextIOWrapper(file, encoding)
    try:
        lines = _lines(stream, request.title)
        reader = BY_SUFFIX.get(suffix)
        if reader is None:
            top = _top(lines)
            reader = _by_contents(top)
            lines = itertools.chain(top, lines)
        yield from reader(lines, request)
    except UnicodeError:
        raise ValueError(
            f"{request.title} is not text in the encoding {encoding.removesuffix('-sig')}. Save it "
            "as UTF-8, or name its own with --encoding, such as cp1252 (Excel's CSV) or utf-16."
        ) from None
    finally:
        if not file.closed:
            stream.detach()


def _lines(stream: IO[str], title: str) -> Iterator[str]:
    limit = delimited.LONGEST_LINE
    number = 1
    while line := stream.readline(limit + 1):
        if len(line) > limit:
            if number > 1 or line[0] != "[" or not _JSON_OBJECT.match(line):
                raise ValueError(
                    f"Line {number} of {title} is longer than the limit of {limit:,} characters."
                )
            line += stream.readline()  # A JSON array is held whole, and often has one line.
        yield line
        number += 1


def _top(lines: Iterator[str]) -> list[str]:
    """The first lines. ARFF's comments may run on for pages, so they do not count."""
    top = []
    counted = 0
    for line in lines:
        top.append(line)
        counted += line.strip()[:1] not in ("", "%")
        if counted == header.WITHIN:
            break
    return top


def _by_contents(top: list[str]) -> TextReader:
    sample = [line.strip() for line in top if line.strip()]
    if any(line.lower().startswith("@relation") for line in sample):
        return arff.read
    if _JSON_OBJECT.search("\n".join(sample[:3])):
        return records.read
    return libsvm.read if any(map(_LIBSVM_ROW.match, sample)) else delimited.read
