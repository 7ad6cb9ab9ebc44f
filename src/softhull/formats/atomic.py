"""Writing a file so that it appears whole or not at all, and takes no other file's place."""

import errno
import os
import signal
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import BinaryIO, TypeAlias

Location: TypeAlias = str | os.PathLike[str]

OF_WRITING = errno.ENOSPC, errno.EFBIG, getattr(errno, "EDQUOT", errno.ENOSPC)
_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_drafts: set[Path] = set()
_sources = ContextVar[tuple[os.stat_result, ...]]("sources", default=())


@contextmanager
def replacing(path: Location) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the path's place if the block ends without an error.

    A device, a pipe or an open descriptor such as /dev/stdout is written to as it is.
    """
    try:
        descriptor = _descriptor(path)
        if descriptor is not None:
            if sys.stdout:
                sys.stdout.flush()
            with open(os.dup(descriptor), "wb") as stream:
                yield stream
        elif os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as stream:
                yield stream
        else:
            refuse_read_only(path)
            with _draft_of(path) as file:
                yield file
    except OSError as error:
        if error.errno in OF_WRITING and error.filename is None:
            error.filename = os.fspath(path)
        raise


@contextmanager
def no_more_open_than(*sources: Location | int) -> Iterator[None]:
    """Within it, others may read a file that is written only if they may read all of these.

    A source is a path or an open descriptor. A pipe has no rights to pass on.
    """
    token = _sources.set(tuple(os.stat(source) for source in sources if os.path.isfile(source)))
    try:
        yield
    finally:
        _sources.reset(token)


def _descriptor(path: Location) -> int | None:
    """The number of the open file that the path names, perhaps through links."""
    name = os.path.abspath(path)
    for _ in range(8):
        folder, last = os.path.split(name)
        if last.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(last)
        if not os.path.islink(name):
            break
        name = os.path.join(folder, os.readlink(name))
    return None


@contextmanager
def _draft_of(path: Location) -> Iterator[BinaryIO]:
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(6).hex()}")
    former = target.stat() if target.exists() else None

    def create(name: str, flags: int) -> int:
        # Whoever opens a file keeps access to it, so the draft is never more open than its target.
        return os.open(name, flags, 0o600 if former else _allowed(0o666, group=None))

    try:
        with _removed_by_signals(draft):
            with open(draft, "xb", opener=create) as file:
                _set_access(former, file.fileno())
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        if error.filename is not None and os.fspath(error.filename) == str(draft):
            if error.filename2 and isinstance(error, PermissionError) and os.name == "nt":
                error.strerror = "It is read-only, or open in another program"
            error.filename = os.fspath(path)
            error.filename2 = None
        raise
    finally:
        draft.unlink(missing_ok=True)


def _set_access(former: os.stat_result | None, descriptor: int) -> None:
    """That of the former file or else the usual one, as far as the sources allow."""
    if sys.platform == "win32":  # where a file takes its folder's rights
        return
    if former:
        for owner in former.st_uid, -1:  # Only root may give a file away.
            with suppress(OSError):
                os.fchown(descriptor, owner, former.st_gid)
        mode = stat.S_IMODE(former.st_mode) & 0o777
        if os.fstat(descriptor).st_gid != former.st_gid:
            mode &= ~stat.S_IRWXG
    elif _allowed(0o666, group=None) != 0o666:
        umask = os.umask(0o077)  # Setting it is the only way to read it.
        os.umask(umask)
        mode = 0o666 & ~umask
    else:
        return
    with suppress(PermissionError):  # Some file systems have no modes.
        os.fchmod(descriptor, _allowed(mode, os.fstat(descriptor).st_gid))


def _allowed(mode: int, group: int | None) -> int:
    """Without the rights of those who may not read a source, for a file of this group."""
    for source in _sources.get():
        if not source.st_mode & stat.S_IROTH:
            mode &= ~stat.S_IRWXO
            if not (source.st_mode & stat.S_IRGRP and source.st_gid == group):
                mode &= ~stat.S_IRWXG
    return mode


@contextmanager
def _removed_by_signals(draft: Path) -> Iterator[None]:
    """A signal that has no handler would end the process without unwinding."""
    taken = []
    if threading.current_thread() is threading.main_thread():
        taken = [n for n in _ENDING_SIGNALS if signal.getsignal(n) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, _remove_drafts_and_end)
    _drafts.add(draft)
    try:
        yield
    finally:
        _drafts.discard(draft)
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _remove_drafts_and_end(number: int, _: FrameType | None) -> None:
    for draft in list(_drafts):
        with suppress(OSError):
            draft.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def refuse_read_only(path: Location) -> None:
    """Renaming needs only the folder's permission, and root needs none, so it is asked for here."""
    if os.path.isfile(path) and not (
        os.stat(path).st_mode & _WRITABLE and os.access(path, os.W_OK)
    ):
        raise PermissionError(errno.EACCES, "It is read-only", os.fspath(path))


def refuse_overwriting(output: Location, *inputs: Location | int) -> None:
    """An input is a path or an open descriptor."""
    for other in filter(os.path.isfile, inputs):
        if os.path.exists(output) and os.path.samefile(output, other):
            raise ValueError(f"{output} is also an input, and would be lost. Choose another name.")


def beginning_of(path: Location) -> bytes:
    """Of the file that an output would replace, to tell its kind. Empty if there is none."""
    if _descriptor(path) is not None or not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        return file.read(4096)
