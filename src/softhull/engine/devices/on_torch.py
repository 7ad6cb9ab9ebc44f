"""The built-in kernels on a PyTorch device."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import cast
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from softhull._arrays import Floats, Indices, Matrix, Numeric, Reals, Sparse
from softhull.engine.devices.base import Device
from softhull.engine.devices.residuals import TorchResiduals
from softhull.engine.devices.tiles import DevicePoints, Place, session_stream
from softhull.engine.kernels.base import BuiltInKernel, PreparedPoints
from softhull.engine.kernels.builtin import Linear
from softhull.engine.kernels.computed import ComputedMatrix
from softhull.engine.kernels.evaluators import ComputedEvaluator, Evaluator
from softhull.engine.kernels.frame import Frame
from softhull.engine.kernels.matrix import KernelMatrix, LowRankMatrix
from softhull.engine.kernels.resident import Residuals, Variables

# "cuda" means each thread's own current device, so a session notes the user's for its helpers.
_in_session = ContextVar[torch.device | None]("in_session", default=None)


class TorchDevice(Device):
    def __init__(self, name: object, tile_bytes: float) -> None:
        try:
            where = torch.device(name)
            outer = _in_session.get()
            if outer and where.index is None and where.type == outer.type:
                where = outer
            probe = torch.ones(1, dtype=torch.float64, device=where)
            probe.item()
        except Exception as error:  # whose type depends on the backend
            raise ValueError(
                f"device={name!r} is not 'cpu', 'dask' or a PyTorch device that is present and "
                f"has float64. PyTorch says: {str(error).splitlines()[0]}"
            ) from None
        self.name = probe.device
        self.place = Place(probe.device, tile_bytes)

    @contextmanager
    def session(self) -> Iterator[None]:
        token = _in_session.set(self.place.where)
        stream_token = session_stream.set(self.place.stream())
        try:
            yield
        finally:
            session_stream.reset(stream_token)
            _in_session.reset(token)

    def _matrix(
        self, kernel: BuiltInKernel, frame: Frame, X: Numeric
    ) -> tuple[KernelMatrix, PreparedPoints]:
        prepared = PreparedPoints(kernel, frame.place(cast(Matrix, X)))
        kind = TorchLinearMatrix if isinstance(kernel, Linear) else TorchMatrix
        with self.place.working():
            return kind(prepared, DevicePoints(self.place, prepared)), prepared

    def evaluator(self, kernel: BuiltInKernel, vectors: Matrix, coef_matrix: Sparse) -> Evaluator:
        return TorchEvaluator(self.place, kernel, vectors, coef_matrix)


class TorchMatrix(ComputedMatrix):
    local = False

    def __init__(self, prepared: PreparedPoints, held: DevicePoints, single: bool = False) -> None:
        super().__init__(prepared, single)
        self._held = held
        self._place = held.place

    def fill(self, rows: Indices, columns: Indices, out: Reals) -> None:
        with self._place.working():
            send = self._place.send
            for i, j, tile in self._held.tiles(send(rows), self._held, send(columns)):
                out[j, i] = tile.T.contiguous().cpu().numpy()

    def product(self, rows: Indices, columns: Indices, coef: Floats) -> Floats:
        with self._place.working():
            return np.asarray(
                self._product(*map(self._place.send, (rows, columns, coef))).cpu().numpy()
            )

    def _product(self, rows: Tensor, columns: Tensor, coef: Tensor) -> Tensor:
        return self._held.product(rows, self._held, columns, coef)

    def residuals(self, variables: Variables) -> Residuals:
        return TorchResiduals(self._held, self._product, variables)

    def as_float32(self) -> KernelMatrix:
        return super().as_float32() if self._place.has_true_float32() else self

    def _in_float32(self) -> KernelMatrix:
        with self._place.working():
            return TorchMatrix(self.prepared, self._held.in_float32(), single=True)


class TorchLinearMatrix(TorchMatrix, LowRankMatrix):
    def __init__(self, prepared: PreparedPoints, held: DevicePoints) -> None:
        super().__init__(prepared, held)
        self.points = prepared.points
        self.rows = np.arange(self.size)

    def _product(self, rows: Tensor, columns: Tensor, coef: Tensor) -> Tensor:
        matrix = self._held.matrix
        if matrix is None:
            return super()._product(rows, columns, coef)
        return (matrix @ (coef @ matrix[columns]))[rows]

    def as_float32(self) -> KernelMatrix:
        return self


class TorchEvaluator(ComputedEvaluator):
    def __init__(
        self, place: Place, kernel: BuiltInKernel, vectors: Matrix, coef_matrix: Sparse
    ) -> None:
        super().__init__(kernel, vectors, coef_matrix)
        self._place = place
        self._coef_matrix = coef_matrix
        # By precision. A batch's rows stay until their doubtful sums have been computed again.
        self._held = WeakKeyDictionary[PreparedPoints, dict[bool, DevicePoints]]()
        self.batch = max(self.batch, int(place.tile_bytes / 8 / (self._count + self._cost)))

    def votes(self, X: object, intercept: Floats, classes: int) -> None:
        """They are counted from the sums."""

    def _on_device(self, prepared: PreparedPoints, single: bool) -> DevicePoints:
        if prepared not in self._held:
            self._held[prepared] = {False: DevicePoints(self._place, prepared)}
        held = self._held[prepared]
        if single not in held:
            held[single] = held[False].in_float32()
        return held[single]

    def _sums(self, prepared: PreparedPoints, rows: Indices, single: bool) -> Floats:
        place = self._place
        single = single and self._place.has_true_float32()
        if not len(rows):
            return np.empty((self._count, 0))
        with place.working():
            targets, sources = (
                self._on_device(points, single) for points in (prepared, self._support)
            )
            wanted = targets.every() if len(rows) == prepared.points.count else place.send(rows)
            if self._single_sum is not None:
                out = targets.product(
                    wanted, sources, sources.every(), place.send(self._single_sum)
                )
                return np.asarray(out[None].cpu().numpy())
            out = torch.zeros(self._count, len(rows), dtype=torch.float64, device=place.where)
            for i, j, tile in targets.tiles(wanted, sources, sources.every()):
                if i.start == 0:  # a strip of support vectors is in few classes' sums
                    strip = self._coef_matrix[j]
                    used = np.unique(strip.indices).astype(np.int64)
                    sums = place.send(used)
                    coef = place.send(strip[:, used].toarray())
                out[sums, i] += (tile.double() @ coef).T
            return np.asarray(out.cpu().numpy())
