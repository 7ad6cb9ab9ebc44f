"""A class for each kernel, and its values as matrices and as expansions. Internal."""

import os
from collections.abc import Callable
from functools import partial

from softhull import _core
from softhull.engine.kernels.base import Function, Kernel
from softhull.engine.kernels.builtin import BUILT_IN
from softhull.engine.kernels.supplied import FunctionKernel, Precomputed

_forced = os.environ.get("SOFTHULL_CPU")
if _forced:
    if _forced.lower() not in _core.isas():
        raise ValueError(f"SOFTHULL_CPU is {_forced!r}, but this CPU runs only {_core.isas()}.")
    _core.set_isa(_forced.lower())

NAMED: dict[str, type[Kernel]] = {**BUILT_IN, Precomputed.name: Precomputed}


def kernel_type(argument: object) -> type[Kernel]:
    """The class for an estimator's `kernel` argument, which may not have been checked yet."""
    return NAMED.get(argument, Kernel) if isinstance(argument, str) else FunctionKernel


def kernel_of(argument: str | Function, gamma: float, degree: int, coef0: float) -> Kernel:
    kind: Callable[[float, int, float], Kernel]
    kind = partial(FunctionKernel, function=argument) if callable(argument) else NAMED[argument]
    return kind(float(gamma), int(degree), float(coef0))
