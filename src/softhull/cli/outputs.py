"""The files that the `softhull` command may replace."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from softhull.formats.atomic import beginning_of, refuse_overwriting, refuse_read_only
from softhull.formats.container import MAGIC
from softhull.saving import load
from softhull.tables.files import STANDARD_INPUT


class Kind(NamedTuple):
    name: str
    beginning: bytes  # a pattern


MODEL = Kind("a model", MAGIC)
REPORT = Kind("a report", rb"<!doctype html>.*default-src 'none'; img-src data:")
PREDICTIONS = Kind("a table", rb"(?i)(?!%b|\s*<!doctype)[^\0]*\Z" % MAGIC)
EXPORTS = {
    "onnx": Kind("an ONNX model", rb"\x08[\x01-\x20]\x12"),  # its version, and who wrote it
    "c": Kind("a model in C", rb"\s*/\* A support vector machine, written by softhull"),
    "libsvm": Kind("a LIBSVM model", rb"svm_type "),
}
RANGES = Kind("svm-scale's ranges", rb"[xy]\r?\n[-\d]")


def sources(*paths: Path | None) -> list[Path | int]:
    """These inputs, with a descriptor for standard input, which may well be a file."""
    found: list[Path | int] = []
    for path in filter(None, paths):
        if str(path) != STANDARD_INPUT:
            found.append(path)
        else:
            with suppress(OSError):  # A program may have put another object in its place.
                found.append(sys.stdin.fileno())
    return found


def check(outputs: Mapping[Kind, Path | None], inputs: Sequence[Path | int], force: bool) -> None:
    """Before the work, so that none is wasted."""
    paths = {kind: path for kind, path in outputs.items() if path}
    if len(set(map(os.path.realpath, paths.values()))) < len(paths):
        raise ValueError(
            f"Two outputs are both {next(iter(paths.values()))}. Give each its own name."
        )
    for kind, path in paths.items():
        refuse_overwriting(path, *inputs)
        if path.is_dir() or not (path.exists() or os.access(f"{path.parent}/", os.W_OK)):
            cause = "it is a folder" if path.is_dir() else "its folder is missing or read-only"
            raise ValueError(f"{path} cannot be written: {cause}.")
        refuse_read_only(path)
        found = b"" if force else beginning_of(path)
        if found and not re.match(kind.beginning, found, re.DOTALL):
            raise ValueError(
                f"{path} holds something other than {kind.name}, and would be lost. Choose "
                "another name, or pass --force."
            )


def check_default_name(path: Path, target: str | None) -> None:
    """The user never named this file, so it may be replaced only by a model of the same thing."""
    if not beginning_of(path):
        return
    try:
        former = load(path).target_
    except (ValueError, AttributeError):
        held = "a model that `train` did not write, or that this release cannot read"
    else:
        if former == target:
            return
        held = f"a model of {former!r}" if former else "a detector of novelty"
    raise ValueError(
        f"{path} holds {held}, and would be lost. Name a file with -o, or pass --force."
    )
