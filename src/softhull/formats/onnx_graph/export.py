"""A whole graph, in the cheapest precision that gives the model's answers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import helper
from onnx.reference import ReferenceEvaluator

from softhull._arrays import dense, spans
from softhull.engine.kernels.base import BuiltInKernel
from softhull.engine.models.classifier import Classifier
from softhull.engine.models.linear_model import LinearModel
from softhull.engine.models.model import Model
from softhull.engine.training.formulations.novelty import Detector
from softhull.formats import precision
from softhull.formats.onnx_graph.builder import Graph, Tensor
from softhull.formats.onnx_graph.decisions import decision_values, linear_values
from softhull.formats.onnx_graph.outputs import Output, Style, by_function, outputs

OPSETS = {"": 18, "ai.onnx.ml": 3}
MOST_FEATURES = 2**24  # since the input is dense

_CHECKED_ROWS = 1000
_CHECKED_VALUES = 2**22  # in one tensor of a batch, and at most 256 times that for all features
_FINE = precision.TOLERABLE / 10  # the error up to which the graph computes in float32


def add_model(
    model: Model | LinearModel,
    width: int,
    style: Style,
    source: str,
    dtype: DTypeLike,
    name: Callable[[], str] | None = None,
) -> tuple[list[Any], dict[str, Output]]:
    """The nodes and outputs for the input `source`. It raises if they would not be the model's."""
    if width > MOST_FEATURES:
        raise ValueError(f"An ONNX model takes dense rows of up to {MOST_FEATURES:,} features.")
    # A linear model has no rows on which float32 could be tried.
    single = isinstance(model, Model) and _float32_serves(model, width, style, dtype)
    graph = Graph(np.float32 if single else np.float64, name)
    found = _outputs(model, width, style, Tensor(graph, source), dtype)[1]
    return _needed(graph.nodes, [output.tensor.name for output in found.values()]), found


def _float32_serves(model: Model, width: int, style: Style, dtype: DTypeLike) -> bool:
    if not isinstance(model.kernel, BuiltInKernel):
        raise ValueError("ONNX can hold the built-in kernels, but no function or precomputed one.")
    if not len(model.intercept):
        raise ValueError("The model has only one class, and so nothing to compute.")
    # A one-class boundary passes through training rows, whose side float32 sums cannot tell.
    single = np.dtype(dtype) == np.float32 and not isinstance(model, Detector)
    changed, error = _check(model, width, style, np.float32, dtype) if single else (1.0, 1.0)
    if not (single := not changed and error <= _FINE):
        changed, error = _check(model, width, style, np.float64, dtype)
    if not error <= precision.TOLERABLE:
        raise ValueError(
            f"An ONNX graph would not predict the same: in {np.dtype(dtype)}, the support vectors' "
            f"decision values move by {error:.2g} of their deviation. Centre and scale the data."
        )
    return single


def _outputs(
    model: Model | LinearModel, width: int, style: Style, X: Tensor, dtype: DTypeLike
) -> tuple[Tensor, dict[str, Output]]:
    X = X.astype(X.graph.dtype)
    if isinstance(model, LinearModel):
        found = by_function(model, decisions := linear_values(model, X), style)
    else:
        found = outputs(model, decisions := decision_values(model, X, width), style)
    cast = {
        n: o if o.dtype else o._replace(tensor=o.tensor.astype(dtype)) for n, o in found.items()
    }
    return decisions.astype(dtype), cast


def _needed(nodes: list[Any], results: list[str]) -> list[Any]:
    wanted = set(results)
    kept = []
    for node in reversed(nodes):
        if node.output[0] in wanted:
            wanted.update(node.input)
            kept.append(node)
    return kept[::-1]


def whole_model(
    nodes: list[Any], inputs: list[Any], found: dict[str, Output], reals: DTypeLike
) -> Any:
    """`reals` is the type of the outputs that have none of their own."""
    described = []
    for name, (tensor, shape, dtype) in found.items():
        nodes = [*nodes, helper.make_node("Identity", [tensor.name], [name], name)]
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype or reals))
        described.append(helper.make_tensor_value_info(name, kind, [None, *shape]))
    versions = [
        helper.make_opsetid(d, v) for d, v in OPSETS.items() if d in {n.domain for n in nodes}
    ]
    graph = helper.make_graph(nodes, "softhull", inputs, described)
    return helper.make_model(graph, opset_imports=versions, ir_version=8, producer_name="softhull")


def rows_input(name: str, width: int, dtype: DTypeLike) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, [None, width])


def _check(
    model: Model, width: int, style: Style, inner: DTypeLike, outer: DTypeLike
) -> tuple[float, float]:
    """Run the graph on support vectors: the share of changed labels, and the relative error."""
    count = len(model.support)
    with np.errstate(all="ignore"):
        graph = Graph(inner)
        decisions, found = _outputs(model, width, style, Tensor(graph, "X"), outer)
        if not count:
            return 0.0, 0.0
        names = [decisions.name, next(iter(found.values())).tensor.name]
        ends = [[helper.make_empty_tensor_value_info(n) for n in side] for side in (["X"], names)]
        run = ReferenceEvaluator(
            helper.make_graph(_needed(graph.nodes, names), "check", *ends), {"": 18}
        ).run
        vectors = count if model.normals is None else 1
        filled = (
            width
            if isinstance(model.support_vectors, np.ndarray)
            else model.support_vectors.nnz / count
        )
        most = int(
            np.clip(256 * _CHECKED_VALUES / (vectors * max(filled, width / 16)), 32, _CHECKED_ROWS)
        )
        rows = np.arange(0, count, -(-count // most))
        changed = 0
        moves = []
        exact = []
        for part in spans(
            len(rows), _CHECKED_VALUES / max(vectors, width, 2 * len(model.intercept))
        ):
            X = dense(model.support_vectors[rows[part]])
            values, labels = run(None, {"X": X.astype(outer)})
            exact.append(model.decision_function(X).reshape(values.shape))
            moves.append(np.abs(values - exact[-1]).max())
            if isinstance(model, Classifier):
                own: Any = model.predict(X, break_ties=style.break_ties)
                differing = labels != (own if isinstance(own, np.ndarray) else own.toarray())
                changed += int(np.count_nonzero(differing.reshape(len(X), -1).any(axis=1)))
            elif isinstance(model, Detector):
                changed += int(np.count_nonzero(labels.ravel() != model.predict(X)))
        scale = precision.deviation(model, np.vstack(exact))
    return changed / len(rows), float(np.max(moves)) / scale
