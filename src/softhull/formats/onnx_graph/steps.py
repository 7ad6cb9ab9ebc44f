"""A predictor's steps as ONNX nodes. They use float64, in which a far centre loses nothing."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike
from onnx import NodeProto, ValueInfoProto, helper

from softhull.encoding import calendar
from softhull.encoding.columns import Encoding
from softhull.encoding.features import Feature, refuse_text
from softhull.encoding.piecewise import PiecewiseLinear
from softhull.encoding.steps import Affine, NumericStep, Projection
from softhull.formats.onnx_graph.builder import Graph, Tensor
from softhull.formats.predictor import Predictor

_ML = "ai.onnx.ml"


def preparation(
    predictor: Predictor, target: str, outputs: list[str], dtype: DTypeLike
) -> tuple[list[NodeProto], list[ValueInfoProto]]:
    """The nodes that make the model's input `target` of this type, and the graph's inputs."""
    numbers = itertools.count()
    graph = Graph(np.float64, lambda: f"steps/{next(numbers)}")
    inputs = [_input("X", dtype, predictor.width)]
    if not predictor.steps:
        return [], inputs
    X = Tensor(graph, "X")
    for step in predictor.steps:
        if isinstance(step, Encoding) and step.features:
            X, inputs = _encoded(graph, step.features, outputs)
        elif isinstance(step, Encoding):
            X = _numbers(X.astype(np.float64), step)
        else:
            X = _mapped(X.astype(np.float64), step)
    X.astype(dtype)
    graph.nodes[-1].output[0] = target
    return graph.nodes, inputs


def _input(name: str, dtype: DTypeLike, width: int) -> ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, [None, width])


def _mapped(X: Tensor, step: NumericStep) -> Tensor:
    graph = X.graph
    if isinstance(step, Affine):
        X = (X - step.centre) / step.scale
        return graph.node("Clip", X, *step.bounds) if step.bounds else X
    if isinstance(step, Projection):
        return (X - step.centre) @ step.axes
    if isinstance(step, PiecewiseLinear):  # Each piece adds its slope times the part that X covers.
        column = X.take(step.columns[:, None])
        covered = graph.node(
            "Max", graph.minimum(column, step.knots[:, 1:]) - step.knots[:, :-1], 0
        )
        rises = (covered * step.slopes).sum(step.slopes.shape[1])
        return rises.reshaped(len(step.columns)) + step.heights[:, 0]
    sizes = X * X if step.order == 2 else abs(X)
    length = graph.node("ReduceSum" if step.order <= 2 else "ReduceMax", sizes, graph.constant([1]))
    length = graph.node("Sqrt", length) if step.order == 2 else length
    return X / graph.where(length > 0, length, 1)


def _encoded(
    graph: Graph, features: Sequence[Feature], outputs: list[str]
) -> tuple[Tensor, list[ValueInfoProto]]:
    """Each column is an input of its own, under its name unless an output has that."""
    refuse_text(features, "The ONNX export")
    inputs = []
    parts = []
    for feature in features:
        column = Tensor(graph, f"{feature.name}_" if feature.name in outputs else feature.name)
        is_category = feature.kind == "category"
        inputs.append(_input(column.name, object if is_category else np.float64, 1))
        parts += _indicators(column, feature) if is_category else _number(column, feature)
    first, *others = (part.astype(np.float64) for part in parts)
    return first.beside(others), inputs


def _indicators(column: Tensor, feature: Feature) -> list[Tensor]:
    graph = column.graph
    spelled = feature.spelled()
    positions = graph.node(
        "LabelEncoder",
        column,
        domain=_ML,
        keys_strings=list(spelled),
        values_int64s=list(spelled.values()),
    )
    known = list(range(len(feature.categories)))
    hot = graph.node("OneHotEncoder", positions, domain=_ML, cats_int64s=known, zeros=1)
    indicators = graph.node("Flatten", hot).astype(np.float64)
    if not feature.pooled:
        return [indicators]
    return [indicators, indicators.sum(len(known)) < 0.5]


def _number(column: Tensor, feature: Feature) -> list[Tensor]:
    graph = column.graph
    gaps = graph.node("IsNaN", column)
    for code in feature.codes:
        gaps = graph.node("Or", gaps, graph.node("Equal", column, code))
    filled = graph.where(gaps, feature.fill, column)
    scaled = (filled - feature.centre) / feature.scale
    parts = [scaled * float(feature.trend)] + [gaps] * feature.marked
    return [*parts, *_calendar(filled)] if feature.calendar else parts


def _calendar(days: Tensor) -> list[Tensor]:
    """As `calendar.outputs`."""
    graph = days.graph
    whole = graph.node("Floor", days)
    shifted = whole + calendar.FIRST_WEEKDAY
    weekday = shifted - graph.node("Floor", shifted / 7) * 7
    times = days.beside([days, days - whole, days - whole])
    return [
        abs(weekday - np.arange(7)) < 0.5,
        graph.node("Sin", times * calendar.RATES + calendar.PHASES),
    ]


def _numbers(X: Tensor, encoding: Encoding) -> Tensor:
    """For a matrix of numbers with no names."""
    graph = X.graph
    numbers = encoding.numbers
    gaps = graph.node("IsNaN", X)
    scaled = (graph.where(gaps, numbers.fill, X) - numbers.centre) / numbers.scale
    owners = encoding.owners
    is_mark = np.diff(owners, prepend=-1) == 0
    return scaled.beside([gaps.astype(np.float64)]).take(owners + len(numbers.fill) * is_mark)
