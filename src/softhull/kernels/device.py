"""Where the built-in kernels are computed."""

from softhull._arrays import Table
from softhull.kernels.base import Kernel
from softhull.kernels.computed import ComputedKernel, LinearKernel
from softhull.kernels.expansions import ComputedExpansion, Expansion
from softhull.kernels.formula import Formula, Placed
from softhull.kernels.frame import Frame


class Device:
    """This process's own core. Other devices are subclasses."""

    def kernel(self, formula: Formula, frame: Frame, X: Table) -> tuple[Kernel, Placed]:
        placed = Placed(formula, frame.place(X))
        kind = LinearKernel if formula.name == "linear" else ComputedKernel
        return kind(formula, placed), placed

    def expansion(self, formula: Formula, support_vectors: Table, mixing: Table) -> Expansion:
        return ComputedExpansion(formula, support_vectors, mixing)


CPU = Device()
