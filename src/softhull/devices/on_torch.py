"""The built-in kernels on a PyTorch device, in tiles within a memory budget."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from softhull import _threads
from softhull._arrays import Floats, Indices, Matrix, Numeric, Reals, Sparse, spans
from softhull.devices.base import Device
from softhull.kernels.base import INNER_PRODUCT, REMOTE, BuiltInKernel, PreparedPoints
from softhull.kernels.builtin import DistanceKernel, Linear
from softhull.kernels.computed import ComputedMatrix
from softhull.kernels.expansions import ComputedExpansion, Expansion
from softhull.kernels.frame import Frame
from softhull.kernels.matrix import KernelMatrix, LowRankMatrix

_STRIP = 1024  # columns of a tile
_DENSE_UP_TO = 2**28  # values; sparse rows that fill no more are stored dense, which is faster


class TorchDevice(Device):
    def __init__(self, name: object, tile_bytes: float) -> None:
        try:
            self.where = torch.device(name)
            torch.ones(1, dtype=torch.float64, device=self.where).item()
        except Exception as error:  # whose type depends on the backend
            raise ValueError(
                f"device={name!r} is not 'cpu', 'dask' or a PyTorch device that is present and "
                f"has float64. PyTorch says: {str(error).splitlines()[0]}"
            ) from None
        self.name, self.tile_bytes = name, max(tile_bytes, 2**20)

    def _matrix(
        self, kernel: BuiltInKernel, frame: Frame, X: Numeric
    ) -> tuple[KernelMatrix, PreparedPoints]:
        prepared = PreparedPoints(kernel, frame.place(cast(Matrix, X)))
        kind = TorchLinearMatrix if isinstance(kernel, Linear) else TorchMatrix
        return kind(self, prepared), prepared

    def expansion(self, kernel: BuiltInKernel, vectors: Matrix, coef_matrix: Sparse) -> Expansion:
        return TorchExpansion(self, kernel, vectors, coef_matrix)

    def send(self, array: NDArray[np.generic], dtype: torch.dtype | None = None) -> Tensor:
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
    """Prepared points that stay on the device."""

    def __init__(self, device: TorchDevice, prepared: PreparedPoints, single: bool) -> None:
        self.device, self.kernel, self.prepared = device, prepared.kernel, prepared
        self.dtype, points = torch.float32 if single else torch.float64, prepared.points
        self._bias = device.send(prepared.bias, self.dtype)
        self._remote = (prepared.size > REMOTE) & isinstance(self.kernel, DistanceKernel)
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
        across, points = self.index(rows), sources.prepared.points
        narrow = self._matrix is not None or sources._matrix is not None
        room = self.device.tile_bytes / 32  # values in each of the few arrays that a tile needs
        most = room / points.width if narrow else math.sqrt(room / max(points.filled, 1))
        for j in spans(len(columns), min(_STRIP, most)):
            down = self.device.send(columns[j])
            used = None if narrow else sources._features(down)
            z = sources._rows(down, used)
            for i in spans(len(rows), room / (sum(z.shape) + 4 * self.prepared.points.filled)):
                _threads.checkpoint()
                x = self._rows(across[i], used)
                own, other = self._bias[across[i]], sources._bias[down]
                remote = self._remote[rows[i]].nonzero()[0]  # whose sums would cancel
                if self.kernel.accumulation == INNER_PRODUCT:
                    total = _with_bias(x, own, 0) @ _with_bias(z, other, 1).T
                else:
                    total = self._sparse_terms(x, z) if points.sparse else self._summed_terms(x, z)
                if len(remote):
                    far = self.device.send(remote)
                    total[far] = self._summed_terms(x[far], z)
                yield i, j, self.kernel.apply_shape(torch, total, (own[:, None], other))

    def _summed_terms(self, x: Tensor, z: Tensor) -> Tensor:
        """Over as many features at a time as the budget for tiles allows."""
        total = x.new_zeros(len(x), len(z))
        for k in spans(x.shape[1], self.device.tile_bytes / 64 / total.numel()):
            _threads.checkpoint()
            total += self.kernel.term(torch, x.T[k, :, None], z.T[k, None]).sum(0)
        return total

    def _sparse_terms(self, x: Tensor, z: Tensor) -> Tensor:
        """The total for a row of zeros, and the change that each nonzero of x makes to that."""
        (row, feature), z = x.nonzero().T, z.T.contiguous()
        absent = self.kernel.term(torch, z.new_zeros(1), z)
        total = absent.sum(0).repeat(len(x), 1)
        for part in spans(len(row), self.device.tile_bytes / 64 / z.shape[1]):
            i, k = row[part], feature[part]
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
        if self._matrix is not None:
            return self._matrix[rows]
        row, position = self._entries(rows)
        column, value = self._columns[position].long(), self._values[position]
        if used is None:
            out = value.new_zeros(len(rows), self.prepared.points.width)
            return out.index_put_((row, column), value)
        slot = torch.searchsorted(used, column)
        known = torch.cat([used, used.new_full((1,), -1)])[slot] == column
        slot, order = torch.where(known, slot, len(used)), self.kernel.norm_order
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


class TorchMatrix(ComputedMatrix):
    local = False

    def __init__(self, device: TorchDevice, prepared: PreparedPoints, single: bool = False) -> None:
        super().__init__(prepared, single)
        with device.working():
            self._resident, self._device = _Resident(device, prepared, single), device

    def fill(self, rows: Indices, columns: Indices, out: Reals) -> None:
        with self._device.working():
            for i, j, tile in self._resident.tiles(rows, self._resident, columns):
                out[j, i] = tile.T.contiguous().cpu().numpy()

    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        points = self._resident
        with self._device.working():
            weights = self._device.send(coef)
            out = weights.new_zeros(len(rows))
            for i, j, tile in points.tiles(rows, points, columns):
                out[i].addmv_(tile.double(), weights[j])
            return np.asarray(out.cpu().numpy())

    def as_float32(self) -> KernelMatrix:
        return super().as_float32() if self._device.has_true_float32() else self

    def _in_float32(self) -> KernelMatrix:
        return TorchMatrix(self._device, self.prepared, single=True)


class TorchLinearMatrix(TorchMatrix, LowRankMatrix):
    def __init__(self, device: TorchDevice, prepared: PreparedPoints) -> None:
        super().__init__(device, prepared)
        self.points, self.rows = prepared.points, np.arange(self.size)

    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        if (matrix := self._resident._matrix) is None:
            return super().product(rows, columns, coef)
        with self._device.working():
            normal = self._device.send(coef) @ matrix[self._device.send(columns)]
            return np.asarray((matrix @ normal)[self._resident.index(rows)].cpu().numpy())

    def as_float32(self) -> KernelMatrix:
        return self


class TorchExpansion(ComputedExpansion):
    def __init__(
        self, device: TorchDevice, kernel: BuiltInKernel, vectors: Matrix, coef_matrix: Sparse
    ) -> None:
        super().__init__(kernel, vectors, coef_matrix)
        self._device, self._coef_matrix = device, coef_matrix
        self._sources: dict[bool, _Resident] = {}
        self.batch = max(self.batch, int(device.tile_bytes / 8 / (self._count + self._cost)))

    def _sums(self, prepared: PreparedPoints, rows: Indices, single: bool) -> Floats:
        device, single = self._device, single and self._device.has_true_float32()
        with device.working():
            if single not in self._sources:
                self._sources[single] = _Resident(device, self._support, single)
            targets = _Resident(device, prepared, single)
            out = torch.zeros(self._count, len(rows), dtype=torch.float64, device=device.where)
            for i, j, tile in targets.tiles(rows, self._sources[single], self._columns):
                if i.start == 0:  # a strip of support vectors is in few classes' sums
                    strip = self._coef_matrix[j]
                    used = np.unique(strip.indices).astype(np.int64)
                    sums, coef = device.send(used), device.send(strip[:, used].toarray())
                out[sums, i] += (tile.double() @ coef).T
            return np.asarray(out.cpu().numpy())
