"""Files of text: which format they have if no extension says so."""

import io
import itertools
import re
from collections.abc import Callable, Iterator
from typing import IO

from softhull.tables import header
from softhull.tables.readers import arff, delimited, libsvm, records
from softhull.tables.readers.lines import JSON_OBJECT, Text
from softhull.tables.rows import Request
from softhull.tables.sheet import Sheet

TextReader = Callable[[Text, Request], Iterator[Sheet]]

BY_SUFFIX: dict[str, TextReader] = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), delimited.read),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), records.read),
    **dict.fromkeys((".svm", ".libsvm", ".svmlight"), libsvm.read),
    ".arff": arff.read,
}

_LIBSVM_ROW = re.compile(r"[-+.\deE]+(\s+qid:\d+)?(\s+\d+:[-+.\deE]+)+\s*(#|$)")
_MOST_COMMENTS = 10_000  # lines


def read(file: IO[bytes], suffix: str, request: Request) -> Iterator[Sheet]:
    encoding = request.spelling.encoding
    stream = io.TextIOWrapper(file, encoding)
    try:
        text = Text(stream, request.title)
        yield from (BY_SUFFIX.get(suffix) or _by_contents(text))(text, request)
    except UnicodeError:
        raise ValueError(
            f"{request.title} is not text in the encoding {encoding.removesuffix('-sig')}. Save it "
            "as UTF-8, or name its own with --encoding, such as cp1252 (Excel's CSV) or utf-16."
        ) from None
    finally:
        if not file.closed:
            stream.detach()


def _by_contents(text: Text) -> TextReader:
    # ARFF's comments may run on for pages, so they do not count.
    lines = (line.strip() for line in itertools.islice(text.peek(), _MOST_COMMENTS))
    sample = list(itertools.islice((each for each in lines if each[:1] not in "%"), header.WITHIN))
    if any(line.lower().startswith("@relation") for line in sample):
        return arff.read
    if JSON_OBJECT.search("\n".join(sample[:3])):
        return records.read
    return libsvm.read if any(map(_LIBSVM_ROW.match, sample)) else delimited.read
