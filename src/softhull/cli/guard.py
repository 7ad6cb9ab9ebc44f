"""How the `softhull` command ends when something goes wrong."""

import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


@contextmanager
def guarded() -> Iterator[None]:
    """A user's mistake gets a message and the status 1. A signal unwinds, so no draft is left."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    former = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
        sys.stdout.flush()
    except KeyboardInterrupt:
        tell("Interrupted.")
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        sys.exit(128 + signal.SIGPIPE)
    except (OSError, ValueError, ImportError, MemoryError) as error:
        named = isinstance(error, OSError) and error.filename
        cause = (
            f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and named else error
        )
        tell(f"Error: {str(cause) or 'out of memory'}")
        sys.exit(1)
    finally:
        signal.signal(signal.SIGTERM, former)
