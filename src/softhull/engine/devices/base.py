"""The device interface, which this process's own core implements."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, Protocol, TypeAlias, TypeVar, cast

from softhull._arrays import Indices, Matrix, Numeric, RemoteRows, Rows, Sparse, take_rows
from softhull.engine.kernels.base import BuiltInKernel, Kernel, PreparedPoints
from softhull.engine.kernels.builtin import Linear
from softhull.engine.kernels.computed import ComputedMatrix, LinearMatrix
from softhull.engine.kernels.design import Design
from softhull.engine.kernels.evaluators import ComputedEvaluator, Evaluator
from softhull.engine.kernels.frame import Frame
from softhull.engine.kernels.matrix import KernelMatrix, LowRankMatrix
from softhull.engine.kernels.nearness import skipping
from softhull.engine.kernels.supplied import SuppliedKernel

Value = TypeVar("Value", covariant=True)
BlockCheck: TypeAlias = Callable[[object], Matrix]  # turns a block of the user's X into floats


class TrainingKernel(NamedTuple):
    """A kernel's matrix over the training rows."""

    matrix: KernelMatrix
    frame: Frame | None = None  # in which a built-in kernel placed the rows
    reach: float = 0.0  # the greatest size of a placed row


class Future(Protocol[Value]):
    def result(self) -> Value: ...


class DataLost(ConnectionError):
    """The workers that held a shared value have gone. Once it is shared again, work can go on."""


class Workers(Protocol):
    """Other processes that run whole fits, such as those of a search."""

    def share(self, value: object) -> Future[object]:
        """Send a value to all workers. Rows that the device holds are joined there."""

    def submit(self, function: Callable[..., Value], *arguments: object) -> Future[Value]:
        """Run a call on one thread of a worker. An argument that is a future becomes its value."""

    def as_completed(self, futures: Iterable[Future[Value]]) -> Iterator[Future[Value]]:
        """It raises DataLost if a call lacks its arguments."""


class Device:
    """Other devices override `_matrix`, and whichever of the public methods differ."""

    name: object = "cpu"

    def training_kernel(
        self, kernel: Kernel, X: Rows, rows: Indices, movable: bool = True, cache_bytes: float = 0
    ) -> TrainingKernel:
        """The matrix over X[rows]. For `movable`, see `BuiltInKernel.frame`."""
        self.check(type(kernel))
        if isinstance(kernel, SuppliedKernel):
            return TrainingKernel(kernel.matrix(X, rows, cache_bytes))
        kernel = cast(BuiltInKernel, kernel)
        X = cast(Numeric, X)
        X = take_rows(X, rows) if len(rows) < X.shape[0] else X
        frame = kernel.frame(X, movable)
        matrix, prepared = self._matrix(kernel, frame, X)
        if isinstance(kernel, Linear) and not isinstance(matrix, LowRankMatrix):
            # The frame moves the rows, and only their normal can move the intercept back.
            raise TypeError(f"device={self.name!r} must give the linear kernel a LowRankMatrix.")
        return TrainingKernel(matrix, frame, float(prepared.size.max()))

    def _matrix(
        self, kernel: BuiltInKernel, frame: Frame, X: Numeric
    ) -> tuple[KernelMatrix, PreparedPoints]:
        prepared = PreparedPoints(kernel, frame.place(cast(Matrix, X)))
        if isinstance(kernel, Linear):
            return LinearMatrix(prepared), prepared
        return skipping(ComputedMatrix(prepared)), prepared

    def evaluator(self, kernel: BuiltInKernel, vectors: Matrix, coef_matrix: Sparse) -> Evaluator:
        return ComputedEvaluator(kernel, vectors, coef_matrix)

    def check(self, kernel: type[Kernel]) -> None:
        if self is not CPU and issubclass(kernel, SuppliedKernel):
            raise ValueError(
                f"device={self.name!r} computes the built-in kernels. A function or a precomputed "
                "kernel needs device='cpu'."
            )

    def session(self) -> AbstractContextManager[None]:
        """Around a whole fit or search, in the user's thread."""
        return nullcontext()

    def design(self, X: Numeric, bias: float) -> Design:
        """A linear model's checked rows."""
        if self is not CPU:
            raise ValueError(f"The linear models run on device='cpu' or 'dask', not {self.name}.")
        return Design(cast(Matrix, X), bias).without_repeats()

    def hold(self, X: object, check: BlockCheck) -> RemoteRows | None:
        """The user's X, checked and left where it is, if it is of this device's own kind."""
        return None

    def distribute(self, X: Numeric) -> Numeric:
        """Checked rows, put where passes over them are to run."""
        return X

    def workers(self) -> Workers | None:
        return None

    def connection(self, address: str | None) -> AbstractContextManager[object]:
        """For the command, which must set up what a program would have set up already."""
        if address:
            raise ValueError("--scheduler names a Dask cluster, so it needs --device dask.")
        return nullcontext()


CPU = Device()
