"""Writing a file so that it appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

Location: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: Location) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the path's place if the block ends without an error."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists() and os.name == "posix":  # Windows could not remove a read-only draft.
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            if error.filename2 and isinstance(error, PermissionError) and os.name == "nt":
                error.strerror = "It is read-only, or open in another program"
            error.filename, error.filename2 = os.fspath(path), None
        raise
    finally:
        draft.unlink(missing_ok=True)


def refuse_overwriting(output: Location | None, *inputs: Location | None) -> None:
    for other in filter(None, inputs):
        if output is None or not os.path.isfile(other):
            continue
        if os.path.exists(output) and os.path.samefile(output, other):
            raise ValueError(f"{output} is also an input, and would be lost. Choose another name.")
