"""Points that stay on a PyTorch device, and their kernel values: fused, or in bounded tiles."""

import copy
import importlib.util
import math
import os
import shutil
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from softhull import _threads
from softhull._arrays import spans
from softhull.engine.kernels.base import INNER_PRODUCT, REMOTE, PreparedPoints
from softhull.engine.kernels.builtin import DistanceKernel

_STRIP = 1024  # columns of a tile
_DENSE_UP_TO = 2**28  # values; sparse rows that fill no more are stored dense, which is faster
_LAUNCH = 2e12  # multiply-adds in one fused product, which Ctrl-C cannot stop
# The device does one thing at a time anyway. So threads take turns, and share one budget of tiles.
_turn = threading.RLock()


# The caller's CUDA stream. It belongs to a thread, so a session notes it for its helpers.
session_stream = ContextVar[Any]("session_stream", default=None)


def _can_build_launchers() -> bool:
    """Triton compiles C against Python's headers at run time. Without them, tiles do the work."""
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    header = os.path.join(sysconfig.get_path("include"), "Python.h")
    return any(map(shutil.which, compilers)) and os.path.exists(header)


class Place:
    """A device with its index, and the budget for tiles on it."""

    def __init__(self, where: torch.device, tile_bytes: float) -> None:
        self.where = where
        self.tile_bytes = max(tile_bytes, 2**20)
        self._on_gpu = where.type == "cuda" and torch.cuda.is_available()
        served = self._on_gpu and torch.cuda.get_device_capability(where) >= (8, 0)
        served = served and not torch.version.hip and _can_build_launchers()
        served = served or os.environ.get("TRITON_INTERPRET") == "1"
        self.fuses = bool(served and importlib.util.find_spec("triton"))

    def send(self, array: NDArray[np.generic]) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=self.where)

    def has_true_float32(self) -> bool:
        """Where the process allows TF32 or bfloat16 in PyTorch's products, those are not used."""
        backends: Any = torch.backends
        products = backends.cuda.matmul, backends.mkldnn.matmul
        return all(product.fp32_precision in ("none", "ieee") for product in products)

    def stream(self) -> Any:
        """The session's if it is on this GPU, or else the thread's own. None without a GPU."""
        noted = session_stream.get()
        if noted is not None and noted.device == self.where:
            return noted
        return torch.cuda.current_stream(self.where) if self._on_gpu else None

    @contextmanager
    def working(self) -> Iterator[None]:
        """Triton launches on the thread's current device, so that is set too."""
        current = torch.cuda.device(self.where) if self._on_gpu else nullcontext()
        stream = torch.cuda.stream(self.stream()) if self._on_gpu else nullcontext()
        try:
            with _turn, current, stream, torch.autocast(self.where.type, enabled=False):
                yield
        except torch.OutOfMemoryError as error:
            raise MemoryError(
                f"The device {self.where} is out of memory. It must hold the data and tiles of "
                f"{self.tile_bytes / 2**20:.0f} MB. Lower cache_size, or use device='cpu'."
            ) from error


class DevicePoints:
    """Rows are given by tensors of their numbers, so that nothing here waits for the host."""

    def __init__(self, place: Place, prepared: PreparedPoints) -> None:
        self.place = place
        self.kernel = prepared.kernel
        self._points = prepared.points
        self._cost = prepared.entry_cost
        points = prepared.points
        self._bias = place.send(prepared.bias)
        # The biases of a distance would cancel most of an inner product.
        self._remote = (
            isinstance(self.kernel, DistanceKernel) and prepared.size.max(initial=0) > REMOTE
        )
        self._values = place.send(points.values)
        self.matrix: Tensor | None = None  # the rows, if they are dense
        if points.columns is None or points.starts is None:
            self.matrix = self._values.view(points.count, points.width)
            return
        self._columns = place.send(points.columns)
        self._starts = place.send(points.starts)
        if points.count * points.width <= min(_DENSE_UP_TO, 32 * len(points.values)):
            self.matrix = self._rows(self.every(), None)

    def every(self) -> Tensor:
        return torch.arange(self._points.count, device=self.place.where)

    def in_float32(self) -> "DevicePoints":
        """Rounded on the device, so that the rows are sent once."""
        single = copy.copy(self)
        single._bias = self._bias.float()
        if self.matrix is None:
            single._values = self._values.float()
        else:
            single.matrix = self.matrix.float()
        return single

    def _fused(self, rows: Tensor, sources: "DevicePoints", columns: Tensor) -> Any:
        """The first arguments of a fused kernel, or None if there is none for these points."""
        if not self.place.fuses or self.matrix is None or sources.matrix is None:
            return None
        from softhull.engine.devices.fused import Side

        accumulation, shape, degree = self.kernel.formula
        if accumulation == INNER_PRODUCT and (self._remote or sources._remote):
            accumulation = "squared"
        x = Side(self.matrix, self._bias, rows)
        z = Side(sources.matrix, sources._bias, columns)
        return (accumulation, shape, degree), x, z

    def product(
        self, rows: Tensor, sources: "DevicePoints", columns: Tensor, coef: Tensor
    ) -> Tensor:
        """K[rows, columns] @ coef, in float64."""
        out = coef.new_zeros(len(rows))
        if not (len(rows) and len(columns) and self._fused(rows, sources, columns)):
            for i, j, tile in self.tiles(rows, sources, columns):
                out[i].addmv_(tile.double(), coef[j])
            return out
        from softhull.engine.devices import fused

        for j in spans(len(columns), max(_LAUNCH / len(rows) / self._cost, _STRIP)):
            _threads.checkpoint()
            out += fused.product(coef[j], *self._fused(rows, sources, columns[j]))
        return out

    def gram(self, rows: Tensor, width: int) -> Tensor:
        """K[rows, rows], followed by columns of zeros up to this width."""
        out = self._bias.new_zeros(len(rows), width)
        given = self._fused(rows, self, rows)
        if given:
            from softhull.engine.devices import fused

            fused.block(out, *given)
            return out
        for i, j, tile in self.tiles(rows, self, rows):
            out[i, j] = tile
        return out

    def tiles(
        self, rows: Tensor, sources: "DevicePoints", columns: Tensor
    ) -> Iterator[tuple[slice, slice, Tensor]]:
        """Pieces of K[rows, columns], with where each belongs."""
        room = self.place.tile_bytes / 32  # values in each of the few arrays that a tile needs
        if self._fused(rows, sources, columns):
            from softhull.engine.devices import fused

            for j in spans(len(columns), _STRIP):
                for i in spans(len(rows), room / (j.stop - j.start)):
                    _threads.checkpoint()
                    tile = self._bias.new_empty(i.stop - i.start, j.stop - j.start)
                    fused.block(tile, *self._fused(rows[i], sources, columns[j]))
                    yield i, j, tile
            return
        points = sources._points
        narrow = self.matrix is not None or sources.matrix is not None
        most = room / points.width if narrow else math.sqrt(room / max(points.filled, 1))
        for j in spans(len(columns), min(_STRIP, most)):
            used = None if narrow else sources._features(columns[j])
            z = sources._rows(columns[j], used)
            other = sources._bias[columns[j]]
            for i in spans(len(rows), room / (sum(z.shape) + 4 * self._points.filled)):
                _threads.checkpoint()
                x = self._rows(rows[i], used)
                own = self._bias[rows[i]]
                if self.kernel.accumulation == INNER_PRODUCT and not self._remote:
                    total = _with_bias(x, own, 0) @ _with_bias(z, other, 1).T
                elif self._points.sparse and not self._remote:
                    total = self._sparse_terms(x, z)
                else:
                    total = self._summed_terms(x, z)
                yield i, j, self.kernel.apply_shape(torch, total, (own[:, None], other))

    def _summed_terms(self, x: Tensor, z: Tensor) -> Tensor:
        """Over as many features at a time as the budget for tiles allows."""
        total = x.new_zeros(len(x), len(z))
        for k in spans(x.shape[1], self.place.tile_bytes / 64 / total.numel()):
            _threads.checkpoint()
            total += self.kernel.term(torch, x.T[k, :, None], z.T[k, None]).sum(0)
        return total

    def _sparse_terms(self, x: Tensor, z: Tensor) -> Tensor:
        """The total for a row of zeros, and the change that each nonzero of x makes to that."""
        row, feature = x.nonzero().T
        z = z.T.contiguous()
        absent = self.kernel.term(torch, z.new_zeros(1), z)
        total = absent.sum(0).repeat(len(x), 1)
        for part in spans(len(row), self.place.tile_bytes / 64 / z.shape[1]):
            i = row[part]
            k = feature[part]
            total.index_add_(0, i, self.kernel.term(torch, x[i, k, None], z[k]) - absent[k])
        return total

    def _entries(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """For each stored value of these sparse rows: its row among them, and its position."""
        first = self._starts[rows]
        lengths = self._starts[rows + 1] - first
        row = torch.repeat_interleave(lengths)
        skipped = first - lengths.cumsum(0) + lengths
        return row, torch.arange(len(row), device=row.device) + skipped[row]

    def _features(self, rows: Tensor) -> Tensor:
        found: Tensor = torch.unique(self._columns[self._entries(rows)[1]]).long()
        return found

    def _rows(self, rows: Tensor, used: Tensor | None) -> Tensor:
        """Dense rows. With `used`, only those features, and one that has the others' norm."""
        if self.matrix is not None:
            return self.matrix[rows]
        row, position = self._entries(rows)
        column = self._columns[position].long()
        value = self._values[position]
        if used is None:
            out = value.new_zeros(len(rows), self._points.width)
            return out.index_put_((row, column), value)
        slot = torch.searchsorted(used, column)
        known = torch.cat([used, used.new_full((1,), -1)])[slot] == column
        slot = torch.where(known, slot, len(used))
        order = self.kernel.norm_order
        out = value.new_zeros(len(rows), len(used) + 1)
        out.index_put_(
            (row, slot), torch.where(known, value, value.abs() ** order), accumulate=True
        )
        out[:, -1].pow_(1 / order)
        return out


def _with_bias(points: Tensor, bias: Tensor, place: int) -> Tensor:
    """(x, b, 1) . (z, 1, c) = x . z + b + c, which saves a pass over the tile."""
    extra = points.new_ones(len(points), 2)
    extra[:, place] = bias
    return torch.cat([points, extra], dim=1)
