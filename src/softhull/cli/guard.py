"""How the `softhull` command ends when something goes wrong."""

import errno
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

BROKEN_PIPE = 141  # 128 + SIGPIPE, which Windows does not define


def reader_has_gone(error: BaseException) -> bool:
    """If so, standard output is dropped, so that the flush at exit is quiet too."""
    gone = isinstance(error, BrokenPipeError)
    # Windows has no error code of its own for a closed pipe.
    if sys.platform == "win32" and isinstance(error, OSError):
        gone = gone or (error.errno == errno.EINVAL and error.filename is None)
    if gone:
        drop_standard_output()
    return gone


def drop_standard_output() -> None:
    """If what it still holds cannot be written, Python would complain of that again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def open_standard_streams() -> None:
    """Some schedulers start a program with them closed. What it prints is then dropped."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


@contextmanager
def guarded() -> Iterator[None]:
    """A user's mistake gets a message and the status 1. A signal unwinds, so no draft is left."""
    open_standard_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Windows sends no SIGTERM, but Ctrl-Break.
    ending = getattr(signal, "SIGBREAK", signal.SIGTERM)
    former = signal.signal(ending, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        yield
        sys.stdout.flush()
    except KeyboardInterrupt:
        tell("Interrupted.")
        sys.exit(128 + signal.SIGINT)
    except (OSError, ValueError, ImportError, MemoryError) as error:
        if reader_has_gone(error):
            sys.exit(BROKEN_PIPE)
        drop_standard_output()
        named = isinstance(error, OSError) and error.filename
        cause = (
            f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and named else error
        )
        tell(f"Error: {str(cause) or 'out of memory'}")
        sys.exit(1)
    finally:
        signal.signal(ending, former)
