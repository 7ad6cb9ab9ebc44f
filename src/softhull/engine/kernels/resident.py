"""What the solver asks of a device that keeps the residuals, so that a round copies little."""

from typing import NamedTuple, Protocol

from softhull._arrays import Floats, Indices, Reals


class Variables(NamedTuple):
    rows: Indices  # of the matrix, for each
    beta: Floats
    lower: Floats
    upper: Floats
    residual: Floats
    split: int  # where the second group begins


class Survey(NamedTuple):
    """Of the active variables."""

    chosen: Indices  # the working set, ascending
    residual: Floats  # its own
    gram: Reals  # its own, laid out as `KernelMatrix.gram` does
    violation: float
    free: int
    live: int  # those that a pair step could move now, and the working set
    support: int  # among all variables
    gain: float  # by which the last change lowered the objective


class Residuals(Protocol):
    """Variables are known by their numbers. At first all are active."""

    def survey(self, size: int, scattered: int, turn: int) -> Survey:
        """Choose a working set: those kept, `scattered` more from everywhere, which vary with
        `turn`, and the worst violators. This is one copy to the host."""

    def shrink(self) -> None:
        """Park the variables that the last survey did not find live."""

    def update(self, moved: Indices, beta: Floats, kept: Indices) -> None:
        """Give these variables new values, and the active residuals their change. Keep some for
        the next working set. This is one copy to the device."""

    def finish(self) -> tuple[Floats, Indices]:
        """All residuals, and for each variable the number of shrinkings that it outlasted."""
