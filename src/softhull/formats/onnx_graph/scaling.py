"""A pipeline's scalers as ONNX nodes."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from softhull.encoding.steps import Affine, Scaling
from softhull.formats.onnx_graph.builder import Graph, Tensor


def scaled(scalings: Sequence[Scaling], source: str, target: str, dtype: DTypeLike) -> list[Any]:
    """From this type to the same, by way of float64, in which a far centre loses nothing."""
    numbers = itertools.count()
    graph = Graph(np.float64, lambda: f"scaling/{next(numbers)}")
    X = Tensor(graph, source).astype(np.float64)
    for scaling in scalings:
        if isinstance(scaling, Affine):
            X = (X - scaling.centre) / scaling.scale
            X = graph.node("Clip", X, *scaling.bounds) if scaling.bounds else X
            continue
        sizes = X * X if scaling.order == 2 else abs(X)
        axis = graph.constant([1])
        length = graph.node("ReduceSum" if scaling.order <= 2 else "ReduceMax", sizes, axis)
        length = graph.node("Sqrt", length) if scaling.order == 2 else length
        X = X / graph.where(length > 0, length, 1)
    X.astype(dtype)
    graph.nodes[-1].output[0] = target
    return graph.nodes
