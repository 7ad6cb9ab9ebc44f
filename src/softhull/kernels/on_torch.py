"""The built-in kernels on a PyTorch device, in tiles within a memory budget."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from softhull import _threads
from softhull._arrays import Floats, Indices, Reals, Table, spans
from softhull.kernels.base import Kernel
from softhull.kernels.computed import ComputedKernel
from softhull.kernels.device import Device
from softhull.kernels.expansions import ComputedExpansion, Expansion
from softhull.kernels.formula import REMOTE, Formula, Placed
from softhull.kernels.frame import Frame
from softhull.kernels.points import Points

_STRIP = 1024  # columns of a tile
_DENSE_UP_TO = 2**28  # values; sparse rows that fill no more are stored dense, which is faster


class TorchDevice(Device):
    def __init__(self, name: Any, tile_bytes: float) -> None:
        try:
            self.where = torch.device(name)
            torch.ones(1, dtype=torch.float64, device=self.where).item()
        except Exception as error:  # whose type depends on the backend
            raise ValueError(
                f"device={name!r} is not 'cpu', 'dask' or a PyTorch device that is present and "
                f"has float64. PyTorch says: {str(error).splitlines()[0]}"
            ) from None
        self.tile_bytes = max(tile_bytes, 2**20)

    def kernel(self, formula: Formula, frame: Frame, X: Table) -> tuple[Kernel, Placed]:
        placed = Placed(formula, frame.place(X))
        with self.working():
            return TorchKernel(_Resident(self, formula, placed, single=False)), placed

    def expansion(self, formula: Formula, support_vectors: Table, mixing: Table) -> Expansion:
        with self.working():
            return TorchExpansion(self, formula, support_vectors, mixing)

    def send(self, array: NDArray[Any], dtype: torch.dtype | None = None) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), dtype=dtype, device=self.where)

    def has_true_float32(self) -> bool:
        """Where the process allows TF32 or bfloat16 in products, all work is in float64."""
        backends: Any = torch.backends
        products = backends.cuda.matmul, backends.mkldnn.matmul
        return all(product.fp32_precision in ("none", "ieee") for product in products)

    @contextmanager
    def working(self) -> Iterator[None]:
        try:
            with torch.autocast(self.where.type, enabled=False):
                yield
        except torch.OutOfMemoryError as error:
            raise MemoryError(
                f"The device {self.where} is out of memory. It must hold the data and tiles of "
                f"{self.tile_bytes / 2**20:.0f} MB. Lower cache_size, or use device='cpu'."
            ) from error


class _Resident:
    """Placed points that stay on the device."""

    def __init__(self, device: TorchDevice, formula: Formula, placed: Placed, single: bool) -> None:
        self.device, self.formula, self.placed = device, formula, placed
        self.dtype, points = torch.float32 if single else torch.float64, placed.points
        self._bias = device.send(placed.bias, self.dtype)
        self._remote = (points.squared_norms > REMOTE) & (formula.name == "rbf")
        self._values = device.send(points.values, self.dtype)
        self._matrix: Tensor | None = None
        self._last = np.empty(0, np.int64), device.send(np.empty(0, np.int64))
        if points.columns is None or points.starts is None:
            self._matrix = self._values.view(points.count, points.width)
            return
        self._columns, self._starts = device.send(points.columns), device.send(points.starts)
        if points.count * points.width <= min(_DENSE_UP_TO, 32 * len(points.values)):
            everything = self.index(np.arange(points.count))
            self._matrix = self._rows(everything, self.index(np.arange(points.width)))

    def index(self, rows: Indices) -> Tensor:
        """The active rows stay the same for many rounds, so they are sent once."""
        last = self._last
        if not np.array_equal(last[0], rows):
            last = self._last = rows.copy(), self.device.send(rows)
        return last[1]

    def tiles(
        self, rows: Indices, sources: "_Resident", columns: Indices
    ) -> Iterator[tuple[slice, slice, Tensor]]:
        """Pieces of K[rows, columns], with where each belongs."""
        across, points = self.index(rows), sources.placed.points
        narrow = self._matrix is not None or sources._matrix is not None
        room = self.device.tile_bytes / 32  # values in each of the few arrays that a tile needs
        most = room / points.width if narrow else math.sqrt(room / max(points.filled, 1))
        for j in spans(len(columns), min(_STRIP, most)):
            down = self.device.send(columns[j])
            used = None if narrow else sources._features(down)
            z = sources._rows(down, used)
            for i in spans(len(rows), room / (sum(z.shape) + 4 * self.placed.points.filled)):
                _threads.checkpoint()
                x = self._rows(across[i], used)
                tile = _with_bias(x, self._bias[across[i]], 0) @ (
                    _with_bias(z, sources._bias[down], 1).T
                )
                if len(remote := self._remote[rows[i]].nonzero()[0]):  # whose sums would cancel
                    far = self.device.send(remote)
                    exactly = "donot_use_mm_for_euclid_dist"
                    tile[far] = torch.cdist(x[far], z, compute_mode=exactly).square() / -2
                yield i, j, self._shaped(tile)

    def _shaped(self, tile: Tensor) -> Tensor:
        if self.formula.name == "rbf":
            return tile.clamp_(max=0).exp2_()
        return tile.tanh_() if self.formula.name == "sigmoid" else tile.pow_(self.formula.degree)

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
        """Dense rows. With `used`, only those features, and one that has the others' length."""
        if self._matrix is not None:
            return self._matrix[rows]
        row, position = self._entries(rows)
        column, value = self._columns[position].long(), self._values[position]
        if used is None:
            out = value.new_zeros(len(rows), self.placed.points.width)
            return out.index_put_((row, column), value)
        slot = torch.searchsorted(used, column)
        known = torch.cat([used, used.new_full((1,), -1)])[slot] == column
        slot, value = torch.where(known, slot, len(used)), torch.where(known, value, value**2)
        out = value.new_zeros(len(rows), len(used) + 1)
        out.index_put_((row, slot), value, accumulate=True)
        out[:, -1].sqrt_()
        return out


def _with_bias(points: Tensor, bias: Tensor, place: int) -> Tensor:
    """(x, b, 1) . (z, 1, c) = x . z + b + c, which saves a pass over the tile."""
    extra = points.new_ones(len(points), 2)
    extra[:, place] = bias
    return torch.cat([points, extra], dim=1)


class TorchKernel(ComputedKernel):
    local = False

    def __init__(self, resident: _Resident) -> None:
        super().__init__(resident.formula, resident.placed, resident.dtype == torch.float32)
        self._resident, self._device = resident, resident.device

    def fill(self, rows: Indices, columns: Indices, out: Reals) -> None:
        with self._device.working():
            for i, j, tile in self._resident.tiles(rows, self._resident, columns):
                out[j, i] = tile.T.contiguous().cpu().numpy()

    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        points = self._resident
        with self._device.working():
            weights = self._device.send(coef)
            out = weights.new_zeros(len(rows))
            if self._formula.name == "linear" and points._matrix is not None:
                normal = weights @ points._matrix[self._device.send(columns)]
                out = (points._matrix @ normal)[points.index(rows)]
            else:
                for i, j, tile in points.tiles(rows, points, columns):
                    out[i].addmv_(tile.double(), weights[j])
            return np.asarray(out.cpu().numpy())

    def rough(self) -> Kernel:
        exact = self._formula.name == "linear" or not self._device.has_true_float32()
        return self if exact else super().rough()

    @cached_property
    def _rough(self) -> Kernel:
        with self._device.working():
            return TorchKernel(_Resident(self._device, self._formula, self._placed, single=True))

    def features(self) -> tuple[Points, Indices] | None:
        linear = self._formula.name == "linear"
        return (self._placed.points, np.arange(self.size)) if linear else None


class TorchExpansion(ComputedExpansion):
    def __init__(
        self, device: TorchDevice, formula: Formula, support_vectors: Table, mixing: Table
    ) -> None:
        super().__init__(formula, support_vectors, mixing)
        self._device, self._mixing = device, mixing
        self._sources: dict[bool, _Resident] = {}
        self.batch = max(self.batch, int(device.tile_bytes / 8 / (self._count + self._cost)))

    def _sums(self, placed: Placed, rows: Indices, single: bool) -> Floats:
        device, single = self._device, single and self._device.has_true_float32()
        with device.working():
            if single not in self._sources:
                self._sources[single] = _Resident(device, self._formula, self._support, single)
            targets = _Resident(device, self._formula, placed, single)
            out = torch.zeros(self._count, len(rows), dtype=torch.float64, device=device.where)
            for i, j, tile in targets.tiles(rows, self._sources[single], self._columns):
                if i.start == 0:  # a strip of support vectors is in few classes' sums
                    strip = self._mixing[j]
                    used = np.unique(strip.indices).astype(np.int64)
                    sums, coef = device.send(used), device.send(strip[:, used].toarray())
                out[sums, i] += (tile.double() @ coef).T
            return np.asarray(out.cpu().numpy())
