"""From decision values to a graph's labels, scores and probabilities."""

import math
from typing import NamedTuple, cast

import numpy as np

from softhull._arrays import Labels
from softhull.engine.models import pairs
from softhull.engine.models.model import Model
from softhull.engine.models.probabilities import LEAST_PROBABILITY, LEAST_SHARE
from softhull.engine.models.readouts import AgainstRest, Classes, Pairs, Region
from softhull.formats.onnx_graph.builder import Graph, Tensor


class Style(NamedTuple):
    """What an estimator's parameters, and a wrapper around it, ask of a classifier's outputs."""

    break_ties: bool = False
    by_pair: bool = False  # decision_function_shape="ovo"
    raw_scores: bool = False  # decision values even if there are probabilities
    wrapped: bool = False  # A wrapper reads two classes' scores as probabilities, unless raw.


class Output(NamedTuple):
    tensor: Tensor
    shape: list[int]  # of each row's part
    dtype: type | None = None  # if not that of the input


def outputs(model: Model, decisions: Tensor, style: Style) -> dict[str, Output]:
    """With the names and shapes that skl2onnx gives to those of scikit-learn's SVMs."""
    graph = decisions.graph
    readout = model.readout
    if isinstance(readout, Region):
        novel = graph.node("Or", decisions < 0, graph.node("IsNaN", decisions.astype(np.float32)))
        label = graph.where(novel, graph.constant(-1), graph.constant(1))
        return {"label": Output(label, [1], np.int64), "scores": Output(decisions, [1])}
    if not isinstance(readout, Classes):
        return {"variable": Output(decisions, [len(model.intercept)])}

    def of_classes(style: Style) -> dict[str, Output]:
        if isinstance(readout, Pairs):
            return _by_votes(readout, decisions, style)
        return _against_rest(cast(AgainstRest, readout), decisions, len(model.intercept), style)

    found = of_classes(style)
    if readout.calibration.decides:
        chances = of_classes(Style()) if style.raw_scores else found
        found["label"] = _leading(readout.classes, chances["probabilities"].tensor)
    return found


def _leading(classes: Labels, scores: Tensor) -> Output:
    """The class with the greatest score, or the first of those."""
    graph = scores.graph
    labels = _as_onnx_labels(classes)
    winner = graph.node("ArgMax", scores, axis=1, keepdims=0)
    return Output(
        graph.node("Gather", graph.constant(labels, labels.dtype), winner), [], labels.dtype.type
    )


def _by_votes(readout: Pairs, decisions: Tensor, style: Style) -> dict[str, Output]:
    graph = decisions.graph
    count = len(readout.classes)
    for_first = decisions * readout.sign
    # Each class meets the others in turn, as the first of the pair where `side` is +1.
    own, other = np.nonzero(1 - np.eye(count))
    pair = pairs.index(np.minimum(own, other), np.maximum(own, other), count).reshape(count, -1)
    side = np.where(own < other, 1, -1).reshape(count, -1)

    def by_class(to_first: Tensor, in_all: float) -> Tensor:
        """Each class's total, where the second of a pair gets `in_all` less the first's part."""
        return (to_first.take(pair) * side + in_all * (side < 0)).sum(count - 1).reshaped(count)

    votes = by_class((for_first > 0).astype(graph.dtype), 1)
    confidence = by_class(for_first, 0)
    wins = graph.where(for_first < 0, 0, 1)
    class_scores = by_class(wins, 1) + confidence / ((abs(confidence) + 1) * 3)
    order = np.arange(count) if readout.precedence is None else readout.precedence
    tally = class_scores if style.break_ties and count > 2 else votes
    label = _leading(readout.classes[order], tally.take(order))
    if len(readout.calibration.prob_a) and not style.raw_scores:
        scores = Output(_probabilities(readout, for_first), [count])
    elif count == 2 and style.wrapped and not style.raw_scores:
        scores = Output(_like_probabilities(decisions), [2])
    elif count == 2:  # ONNX's own SVM operator gives (f, -f).
        scores = Output(decisions * ([-1, 1] if style.raw_scores else [1, -1]), [2])
    else:
        scores = (
            Output(decisions, [math.comb(count, 2)])
            if style.by_pair
            else Output(class_scores, [count])
        )
    return {"label": label, "probabilities": scores}


def _against_rest(
    readout: AgainstRest, decisions: Tensor, count: int, style: Style
) -> dict[str, Output]:
    """For so many functions."""
    graph = decisions.graph
    binary = count == 1 and not readout.matrix
    scores = decisions * [-1, 1] if binary else decisions
    if readout.matrix:
        label = Output((decisions > 0).astype(np.int64), [count], np.int64)
    else:
        label = _leading(readout.classes, scores)
    if readout.calibration.softmax and not style.raw_scores:
        shares = graph.node(
            "Softmax", decisions * -readout.calibration.prob_a - readout.calibration.prob_b, axis=1
        )
        scores = graph.node("Max", shares, LEAST_SHARE)
    elif len(readout.calibration.prob_a) and not style.raw_scores:
        p = _sigmoid(decisions * -readout.calibration.prob_a - readout.calibration.prob_b)
        if readout.matrix:
            scores = p
        elif binary:
            scores = p * [-1, 1] + [1, 0]  # the columns 1 - p and p
        else:
            scores = p / p.sum(count)
    elif binary and style.wrapped and not style.raw_scores:
        scores = _like_probabilities(decisions)
    return {"label": label, "probabilities": Output(scores, [len(readout.classes)])}


def _like_probabilities(decisions: Tensor) -> Tensor:
    """Two that sum to 1. The second rises with the decision value, and passes 1 / 2 at 0."""
    return decisions / (abs(decisions) + 1) * [-0.5, 0.5] + 0.5


def _sigmoid(logits: Tensor) -> Tensor:
    p = logits.graph.node("Sigmoid", logits)
    return logits.graph.node("Max", p.clip(1 - LEAST_PROBABILITY), LEAST_PROBABILITY)


def _as_onnx_labels(classes: Labels) -> Labels:
    labels = classes.tolist()
    if all(isinstance(label, str) for label in labels):
        return np.array(labels, object)
    if not all(
        isinstance(label, int | float) and label == int(label) and abs(label) < 2**63
        for label in labels
    ):
        raise ValueError(f"ONNX has whole numbers or text as labels, not {classes[0]!r}.")
    return np.array(labels, np.int64)


def _probabilities(readout: Pairs, for_first: Tensor) -> Tensor:
    """As `probabilities.coupled`. ONNX has no solver, so a scan eliminates the unknowns."""
    graph = for_first.graph
    count = len(readout.classes)
    wins = _sigmoid(for_first * -readout.calibration.prob_a - readout.calibration.prob_b)
    if count == 2:
        return wins * [1, -1] + [0, 1]
    i, j = np.indices((count, count))
    identity = np.eye(count)
    pair = np.where(i == j, 0, pairs.index(np.minimum(i, j), np.maximum(i, j), count))
    r = wins.take(pair) * np.sign(j - i) + (i > j)
    lost = graph.node("Transpose", r, perm=[0, 2, 1])
    system = (lost * lost).sum(count) * identity - r * lost + 1
    augmented = system @ np.eye(count, count + 1) + np.eye(1, count + 1, count)

    def eliminate(body: Graph, matrix: Tensor, row: Tensor, column: Tensor) -> Tensor:
        """One step of Gauss and Jordan, which needs no pivoting in a positive definite system."""
        pivot_row = body.node("MatMul", row, matrix)
        unit = body.node("Transpose", row, perm=[1, 0])
        return matrix - (matrix @ column - unit) * (pivot_row / (pivot_row @ column))

    solved = graph.scan(
        eliminate,
        augmented,
        [count, count + 1],
        identity[:, None],
        np.eye(count, count + 1)[..., None],
    )
    p = graph.node("Max", (solved @ np.eye(count + 1)[:, count:]).reshaped(count), LEAST_SHARE)
    return p / p.sum(count)
