"""C's literals, and a kernel's formula as C expressions."""

import math
import re
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import TypeAlias, cast

from softhull.engine.kernels.base import BuiltInKernel

LONGEST_TEXT = 4095  # bytes, which any C99 compiler must accept

Operand: TypeAlias = "Expression | float"


def number(value: float) -> str:
    """Not every C library has a constant for infinity or NaN."""
    if not math.isfinite(value):
        raise ValueError(f"The C export holds only finite numbers, but the model has {value}.")
    return repr(float(value))


def text(value: object) -> str:
    """In UTF-8. Only plain characters stand for themselves, so nothing can end the string."""
    data = str(value).encode(errors="replace")
    if len(data) > LONGEST_TEXT or 0 in data:
        raise ValueError(
            f"A string in C has at most {LONGEST_TEXT:,} bytes, none of them zero, so it cannot "
            f"hold {value!r:.60}."
        )
    return '"' + re.sub(rb"[^\w .,:;()=<>+-]", lambda c: b"\\%03o" % c[0][0], data).decode() + '"'


def initialiser(words: Iterable[str]) -> str:
    """C has no empty arrays, so one has a zero."""
    lines = [""]
    for word in words:
        if len(lines[-1]) + len(word) > 92:
            lines.append("")
        lines[-1] += f" {word},"
    return "{\n   " + "\n   ".join(lines) + "\n}" if lines[-1] else "{0}"


def _code(operand: Operand) -> str:
    return operand.code if isinstance(operand, Expression) else number(operand)


def _operator(sign: str) -> Callable[["Expression", Operand], "Expression"]:
    return lambda self, other: Expression(f"({self.code} {sign} {_code(other)})")


class Expression:
    """The class also serves a kernel's formula as the array library `xp`."""

    def __init__(self, code: str) -> None:
        self.code = code

    __add__, __sub__, __mul__, __truediv__ = map(_operator, "+-*/")
    __gt__, __lt__ = map(_operator, "><")

    def __pow__(self, degree: int) -> "Expression":
        return Expression(f"pow({self.code}, {degree})")

    def __abs__(self) -> "Expression":
        return Expression(f"fabs({self.code})")

    def clip(self, max: float) -> "Expression":
        return self.minimum(max)

    def exp2(self) -> "Expression":
        return Expression(f"exp({self.code} * {number(math.log(2))})")  # Arduino has no exp2.

    def tanh(self) -> "Expression":
        return Expression(f"tanh({self.code})")

    def minimum(self, other: Operand) -> "Expression":
        return (self < other).where(self, other)

    def where(self, yes: Operand, no: Operand) -> "Expression":
        return Expression(f"({self.code} ? {_code(yes)} : {_code(no)})")


def formula(kernel: BuiltInKernel) -> dict[str, str]:
    """The term, of x and z, and the shape, of the total and the biases b and c."""
    xp = cast(ModuleType, Expression)
    x, z, total, b, c = map(Expression, ("x", "z", "total", "b", "c"))
    if type(kernel).term is BuiltInKernel.term:  # Any other term includes the biases' share.
        total = total + b + c
    return {"term": kernel.term(xp, x, z).code, "shape": kernel.apply_shape(xp, total, (b, c)).code}
