"""Writing ONNX nodes as array expressions. Every operator is the same from opset 11 on."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, helper, numpy_helper

Operand: TypeAlias = "Tensor | ArrayLike"


class Graph:
    """Its nodes so far. It also serves a kernel's formula as the array library `xp`."""

    def __init__(self, dtype: DTypeLike, name: Callable[[], str] | None = None) -> None:
        numbers = itertools.count()
        self.dtype = np.dtype(dtype)
        self.nodes = list[NodeProto]()
        self._name = name or (lambda: f"svm/{next(numbers)}")

    def node(self, operator: str, *operands: Operand, **attributes: object) -> "Tensor":
        """Operands that are no tensors become constants of the graph's type."""
        inputs = [
            (o if isinstance(o, Tensor) else self.constant(o, self.dtype)).name for o in operands
        ]
        name = self._name()
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return Tensor(self, name)

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.int64) -> "Tensor":
        return self.node("Constant", value=numpy_helper.from_array(np.asarray(values, dtype)))

    def scan(
        self, step: Callable[..., "Tensor"], state: "Tensor", shape: list[int], *sequences: Operand
    ) -> "Tensor":
        """The last of state = step(body, state, *items), for the items along the first axes.

        Each row's part of the state has this `shape`.
        """
        body = Graph(self.dtype, self._name)
        inputs = [Tensor(body, self._name()) for _ in range(1 + len(sequences))]
        result = step(body, *inputs)
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        before = [helper.make_tensor_value_info(tensor.name, kind, None) for tensor in inputs]
        after = helper.make_tensor_value_info(result.name, kind, [None, *shape])
        graph = helper.make_graph(body.nodes, self._name(), before, [after])
        return self.node("Scan", state, *sequences, body=graph, num_scan_inputs=len(sequences))

    def exp2(self, x: "Tensor") -> "Tensor":
        return self.node("Exp", x * math.log(2))

    def tanh(self, x: "Tensor") -> "Tensor":
        return self.node("Tanh", x)

    def minimum(self, x: Operand, y: Operand) -> "Tensor":
        return self.node("Min", x, y)

    def where(self, condition: "Tensor", x: Operand, y: Operand) -> "Tensor":
        return self.node("Where", condition, x, y)


def _operator(name: str) -> Callable[["Tensor", Operand], "Tensor"]:
    return lambda self, other: self.graph.node(name, self, other)


class Tensor:
    """The first axis is the rows', whose number is not known."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph = graph
        self.name = name

    __array_ufunc__ = None  # so that NumPy leaves arithmetic with tensors to them
    __add__ = _operator("Add")
    __sub__ = _operator("Sub")
    __mul__ = _operator("Mul")
    __truediv__ = _operator("Div")
    __pow__ = _operator("Pow")
    __matmul__ = _operator("MatMul")
    __gt__ = _operator("Greater")
    __lt__ = _operator("Less")

    def __abs__(self) -> "Tensor":
        return self.graph.node("Abs", self)

    def clip(self, max: float) -> "Tensor":
        return self.graph.minimum(self, max)

    def astype(self, dtype: DTypeLike) -> "Tensor":
        return self.graph.node("Cast", self, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def take(self, columns: ArrayLike) -> "Tensor":
        return self.graph.node("Gather", self, self.graph.constant(columns), axis=1)

    def reshaped(self, *shape: int) -> "Tensor":
        """With this shape for each row."""
        return self.graph.node("Reshape", self, self.graph.constant([0, *shape]))

    def sum(self, length: int) -> "Tensor":
        """Over the last axis, which has this length and is kept."""
        return self @ np.ones((length, 1))

    def beside(self, others: Sequence["Tensor"], axis: int = 1) -> "Tensor":
        return self.graph.node("Concat", self, *others, axis=axis)
