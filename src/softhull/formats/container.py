"""The model file's container: a JSON tree whose arrays follow it as raw bytes.

docs/file-format.md has the layout.
"""

import json
import math
import os
import re
import struct
import zlib
from typing import Any

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Labels
from softhull.formats.atomic import Location, replacing
from softhull.formats.schema import FORMAT

LARGEST_TREE = 2**26  # bytes
MAGIC = b"SOFTHULL"
_HEAD = struct.Struct("<8sIIQQ")  # magic, format, checksum, and the bytes of the tree and arrays
_DTYPE = re.compile(r"\|b1|\|[iu]1|<[iuf][248]|(<U|\|S)[1-9]\d{0,5}|<[Mm]8\[\w{1,2}\]")


def write(tree: object, path: Location) -> None:
    buffers: list[bytes] = []
    text = json.dumps(_encoded(tree, buffers), allow_nan=False).encode()
    if len(text) > LARGEST_TREE:
        raise ValueError(
            f"The model's names and labels exceed the limit of {LARGEST_TREE:,} bytes."
        )
    checksum = 0
    for part in (text, *buffers):
        checksum = zlib.crc32(part, checksum)
    with replacing(path) as file:
        file.write(_HEAD.pack(MAGIC, FORMAT, checksum, len(text), sum(map(len, buffers))))
        file.writelines((text, *buffers))


def read(path: Location) -> Any:
    with open(path, "rb") as file:
        head = file.read(_HEAD.size)
        size = os.fstat(file.fileno()).st_size
        if not head or not MAGIC.startswith(head[:8]):
            hint = " For LIBSVM's, use read_libsvm_model." if head.startswith(b"svm_type") else ""
            raise ValueError(f"{path} is not a softhull model file.{hint}")
        if len(head) < _HEAD.size:
            raise ValueError(f"{path} is truncated: it ends after {len(head)} bytes.")
        _, version, checksum, tree_size, arrays_size = _HEAD.unpack(head)
        if version > FORMAT:
            raise ValueError(
                f"{path} has format {version}, from a newer softhull. This one reads up to "
                f"format {FORMAT}. Upgrade to open it."
            )
        if tree_size > LARGEST_TREE:
            raise ValueError(f"{path} is oversized: its header exceeds {LARGEST_TREE:,} bytes.")
        stated = _HEAD.size + tree_size + arrays_size
        if size != stated:
            cause = "truncated" if size < stated else "oversized"
            raise ValueError(f"{path} is {cause}: it has {size:,} bytes, and states {stated:,}.")
        text = file.read(tree_size)
        arrays = file.read()
    if zlib.crc32(arrays, zlib.crc32(text)) != checksum or not version:
        raise ValueError(f"{path} is corrupt: its checksum does not match.")
    try:
        return _Decoder(arrays).decoded(json.loads(text))
    except (ValueError, TypeError, RecursionError, OverflowError) as error:
        raise ValueError(f"{path} is inconsistent: {error}") from None


def _encoded(value: Any, buffers: list[bytes]) -> object:
    """JSON's own scalars and lists, or an object with one key that names the type."""
    if type(value) is str or (type(value) is float and math.isfinite(value)):  # the commonest
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, list):
        return [_encoded(item, buffers) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encoded(list(value), buffers)}
    if isinstance(value, dict):
        return {"dict": [[_encoded(k, buffers), _encoded(v, buffers)] for k, v in value.items()]}
    if sp.issparse(value):
        parts = [list(value.shape), value.data, value.indices, value.indptr]
        return {
            "csr_array" if isinstance(value, sp.sparray) else "csr_matrix": _encoded(parts, buffers)
        }
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": _encoded(value.tolist(), buffers)}
    if isinstance(value, np.ndarray) and _DTYPE.fullmatch(value.dtype.newbyteorder("<").str):
        value = value.astype(value.dtype.newbyteorder("<"), copy=False)
        buffers.append(value.tobytes())
        return {"array": [value.dtype.str, list(value.shape)]}
    raise ValueError(f"A model file holds only numbers and text, not {value!r:.60}. Use pickle.")


class _Decoder:
    """Each array takes the next bytes, so together they cannot outgrow the file."""

    def __init__(self, arrays: bytes) -> None:
        self._left = memoryview(arrays)

    def decoded(self, node: object) -> Any:
        if isinstance(node, list):
            return [self.decoded(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((kind, content),) = node.items()
        content = self.decoded(content)
        if kind == "array":
            return self._array(*content)
        if kind in ("csr_array", "csr_matrix"):
            return _sparse(getattr(sp, kind), *content)
        if kind == "objects" and all(isinstance(item, int | float | str) for item in content):
            return np.array(list(content), object)
        if kind not in ("float", "tuple", "dict"):
            raise ValueError(f"it has an invalid value of the type {kind!r:.30}.")
        return {"float": float, "tuple": tuple, "dict": dict}[kind](content)

    def _array(self, dtype: str, shape: list[int]) -> Labels:
        if (
            not _DTYPE.fullmatch(dtype)
            or len(shape) > 2
            or not all(type(n) is int and n >= 0 for n in shape)
        ):
            raise ValueError("an array has an invalid type or shape.")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size > len(self._left):
            raise ValueError(f"an array of shape {shape} is oversized for the file.")
        data = self._left[:size]
        self._left = self._left[size:]
        if "U" in dtype and np.frombuffer(data, "<u4").max(initial=0) > 0x10FFFF:
            raise ValueError("an array of text holds something else.")
        return np.frombuffer(data, dtype).reshape(shape).copy()


def _sparse(kind: type, shape: list[int], *parts: Labels) -> object:
    kinds = [part.dtype.kind for part in parts if isinstance(part, np.ndarray) and part.ndim == 1]
    if kinds != ["f", "i", "i"] or len(shape) != 2 or (np.diff(parts[2]) < 0).any():
        raise ValueError("a sparse matrix has invalid parts.")
    matrix = kind(parts, shape=tuple(shape))
    matrix.check_format()
    matrix.sum_duplicates()
    return matrix
