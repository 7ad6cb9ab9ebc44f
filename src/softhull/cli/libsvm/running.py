"""What the three commands share: options in LIBSVM's style, errors and threads."""

import codecs
import math
import re
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from softhull import _threads
from softhull.cli.guard import (
    BROKEN_PIPE,
    drop_standard_output,
    open_standard_streams,
    reader_has_gone,
)
from softhull.formats.atomic import OF_WRITING, beginning_of, refuse_read_only

Number = TypeVar("Number", int, float)


class Usage(Exception):
    """A call that the command cannot make sense of."""


class Failure(Exception):
    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def warn(message: str) -> None:
    print(f"WARNING: {message}", file=sys.stderr)


def run(
    action: Callable[[Sequence[str]], None], usage: str, arguments: Sequence[str] | None
) -> int:
    """Return the exit status."""
    open_standard_streams()
    try:
        with (
            np.errstate(all="ignore"),
            warnings.catch_warnings(action="default", category=UserWarning),
        ):
            warnings.showwarning = lambda message, *_: warn(str(message))
            action(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
        return 0
    except Usage as error:
        print(*error.args, end="\n" * len(error.args), file=sys.stderr)
        print(usage, end="")
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except OSError as error:
        if reader_has_gone(error):
            return BROKEN_PIPE
        if error.errno in OF_WRITING:
            failure = f"can't write {error.filename or 'standard output'}: "
            drop_standard_output()
        else:
            failure = f"can't open file {error.filename}: " if error.filename else ""
        print(f"{failure}{error.strerror or error}", file=sys.stderr)
    except MemoryError as error:
        print(f"ERROR: out of memory. {error}".strip(), file=sys.stderr)
    except (Failure, ValueError) as error:
        print(error, file=sys.stderr)
        return getattr(error, "status", 1)
    return 1


def check_output(path: str, beginning: bytes, kind: str) -> None:
    """A file is replaced only by one of its own kind, whose `beginning` is this pattern."""
    refuse_read_only(path)
    found = beginning_of(path).removeprefix(codecs.BOM_UTF8).lstrip()
    if found and not re.match(beginning, found):
        raise Failure(
            f"ERROR: {path} holds something other than {kind}, and would be lost. Choose another "
            "name, or delete it first."
        )


def split_options(
    arguments: Sequence[str], takes: dict[str, int]
) -> tuple[list[tuple[str, list[str]]], list[str]]:
    """The options with their values, and the file names that follow.

    Only an option's first letter counts. `takes` says how many values each has.
    """
    options = []
    rest = list(arguments)
    while rest and rest[0].startswith("-"):
        flag, *rest = rest
        if flag[1:2] not in takes:
            raise Usage(f"Unknown option: {flag}")
        count = takes[flag[1]]
        if len(rest) < count:
            raise Usage(f"{flag} needs a value")
        options.append((flag, rest[:count]))
        rest = rest[count:]
    return options, rest


def number(flag: str, word: str, kind: type[Number]) -> Number:
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or (kind is int and (value % 1 or abs(value) >= 2**31)):
        wanted = "a whole number" if kind is int else "a number"
        raise Failure(f"ERROR: {flag} takes {wanted}, not {word!r}")
    return kind(value)


@contextmanager
def threads_for(multiply_adds: int) -> Iterator[None]:
    """Counting the cores needs joblib, whose import takes longer than a small job does."""
    threads = 1
    if multiply_adds > 1e9:
        from softhull.estimators.running import thread_count

        threads = thread_count(None)
    with _threads.allow(threads):
        yield
