"""A whole graph, in the cheapest precision that gives the model's answers."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike
from onnx import ModelProto, NodeProto, ValueInfoProto, helper
from onnx.reference import ReferenceEvaluator

from softhull._arrays import dense, spans, stored_per_row
from softhull.engine.kernels.base import BuiltInKernel
from softhull.engine.models.model import Model
from softhull.engine.models.readouts import Classes, Region
from softhull.formats import precision
from softhull.formats.onnx_graph.builder import Graph, Tensor
from softhull.formats.onnx_graph.decisions import decision_values
from softhull.formats.onnx_graph.outputs import Output, Style, outputs
from softhull.formats.onnx_graph.steps import preparation
from softhull.formats.predictor import Predictor

OPSETS = {"": 18, "ai.onnx.ml": 3}
MOST_FEATURES = 2**24  # since the input is dense

_CHECKED_ROWS = 1000
_CHECKED_VALUES = 2**22  # in one tensor of a batch, and at most 256 times that for all features
_FINE = precision.TOLERABLE / 10  # the error up to which the graph computes in float32


def onnx_model(predictor: Predictor) -> ModelProto:
    """Its input has float32 rows, or float64 ones where float32 would change the answers."""
    model = predictor.model
    dtype = np.float64 if precision.needs_float64(model, predictor.steps) else np.float32
    source = "svm/X" if predictor.steps else "X"
    style = Style(predictor.break_ties, predictor.by_pair)
    nodes, found = add_model(model, predictor.model_width, style, source, dtype)
    before, inputs = preparation(predictor, source, list(found), dtype)
    return _whole_model([*before, *nodes], inputs, found, dtype)


def add_model(
    model: Model,
    width: int,
    style: Style,
    source: str,
    dtype: DTypeLike,
    name: Callable[[], str] | None = None,
) -> tuple[list[NodeProto], dict[str, Output]]:
    """The nodes and outputs for the input `source`. It raises if they would not be the model's."""
    if width > MOST_FEATURES:
        raise ValueError(f"An ONNX model takes dense rows of up to {MOST_FEATURES:,} features.")
    single = _float32_serves(model, width, style, dtype)
    graph = Graph(np.float32 if single else np.float64, name)
    found = _outputs(model, width, style, Tensor(graph, source), dtype)[1]
    return _needed(graph.nodes, [output.tensor.name for output in found.values()]), found


def _float32_serves(model: Model, width: int, style: Style, dtype: DTypeLike) -> bool:
    if not isinstance(model.kernel, BuiltInKernel):
        raise ValueError("ONNX can hold the built-in kernels, but no function or precomputed one.")
    if not len(model.intercept):
        raise ValueError("The model has only one class, and so nothing to compute.")
    if not model.expansion.typical_rows(1).shape[0]:  # Nothing can show that float32 would serve.
        return False
    # A one-class boundary passes through training rows, whose side float32 sums cannot tell.
    single = np.dtype(dtype) == np.float32 and not isinstance(model.readout, Region)
    if single:
        changed, error = _check(model, width, style, np.float32, dtype)
        single = not changed and error <= _FINE
    if not single:
        changed, error = _check(model, width, style, np.float64, dtype)
    if not error <= precision.TOLERABLE:
        raise ValueError(
            f"An ONNX graph would not predict the same: in {np.dtype(dtype)}, the support vectors' "
            f"decision values move by {error:.2g} of their deviation. Centre and scale the data."
        )
    return single


def _outputs(
    model: Model, width: int, style: Style, X: Tensor, dtype: DTypeLike
) -> tuple[Tensor, dict[str, Output]]:
    X = X.astype(X.graph.dtype)
    decisions = decision_values(model, X, width)
    found = outputs(model, decisions, style)
    for name, output in found.items():
        if not output.dtype:
            found[name] = output._replace(tensor=output.tensor.astype(dtype))
    return decisions.astype(dtype), found


def _needed(nodes: list[NodeProto], results: list[str]) -> list[NodeProto]:
    wanted = set(results)
    kept = []
    for node in reversed(nodes):
        if node.output[0] in wanted:
            wanted.update(node.input)
            kept.append(node)
    return kept[::-1]


def _whole_model(
    nodes: list[NodeProto], inputs: list[ValueInfoProto], found: dict[str, Output], reals: DTypeLike
) -> ModelProto:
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


def _check(
    model: Model, width: int, style: Style, inner: DTypeLike, outer: DTypeLike
) -> tuple[float, float]:
    """Run the graph on support vectors: the share of changed labels, and the relative error."""
    vectors = model.expansion.vectors
    count = vectors.shape[0]
    terms = count if model.expansion.normals is None else 1  # of a row's decision value
    affordable = 256 * _CHECKED_VALUES / (terms * max(stored_per_row(vectors), width / 16))
    rows = model.expansion.typical_rows(int(np.clip(affordable, 32, _CHECKED_ROWS)))
    changed = 0
    moves = []
    exact = []
    with np.errstate(all="ignore"):
        graph = Graph(inner)
        decisions, found = _outputs(model, width, style, Tensor(graph, "X"), outer)
        names = [decisions.name, next(iter(found.values())).tensor.name]
        ends = [[helper.make_empty_tensor_value_info(n) for n in side] for side in (["X"], names)]
        checked = helper.make_graph(_needed(graph.nodes, names), "check", *ends)
        runner = ReferenceEvaluator(checked, {"": 18})
        batch = _CHECKED_VALUES / max(terms, width, 2 * len(model.intercept))
        for part in spans(rows.shape[0], batch):
            X = dense(rows[part])
            values, labels = runner.run(None, {"X": X.astype(outer)})
            exact.append(model.values(X).reshape(values.shape))
            moves.append(np.abs(values - exact[-1]).max())
            if isinstance(model.readout, Classes | Region):
                own = model.predict(X, break_ties=style.break_ties)
                own = own if isinstance(own, np.ndarray) else own.toarray()
                differing = labels.reshape(len(X), -1) != own.reshape(len(X), -1)
                changed += int(np.count_nonzero(differing.any(axis=1)))
        scale = precision.deviation(model, np.vstack(exact))
    return changed / rows.shape[0], float(np.max(moves)) / scale
