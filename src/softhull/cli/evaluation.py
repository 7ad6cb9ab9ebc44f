"""Scoring a model's answers against a column of a file."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from softhull._arrays import Floats, Indices, Labels, Mask, Matrix
from softhull.cli.guard import tell
from softhull.cli.training import scores, targets
from softhull.cli.training.scores import Answers, Scores
from softhull.cli.training.targets import Label
from softhull.encoding.spelling import category_key
from softhull.tables.cells import Cells, Reader
from softhull.tables.model import TableModel
from softhull.tables.sheet import Sheet, listed
from softhull.tables.values import is_number

_USUALLY = 0.6  # the share of the rows from which one word can be taken to mean normal


class _Rows(NamedTuple):
    """Those that have a target."""

    y: Floats  # a number, or a position in `labels`
    predicted: Labels
    decision: Floats  # NaN unless there are two classes, or it is a detector
    labels: list[str]  # the keys of the model's classes, and then any others


class Faults(NamedTuple):
    """How a detector did on rows that are known to be normal or not."""

    novel_share: float
    normal: str  # the label of the normal rows
    caught: float
    false_alarms: float


class Evaluation(NamedTuple):
    task: str
    scores: Scores
    confusion: Indices | None = None
    faults: Faults | None = None

    def as_json(self) -> dict[str, object]:
        found: dict[str, object] = {"task": self.task, **self.scores.figures()}
        found["metric"] = self.scores.metric
        found["interval"] = list(self.scores.interval)
        if self.confusion is not None:
            found["classes"] = [one.label for one in self.scores.by_class]
            found["confusion"] = self.confusion.tolist()
            found["by_class"] = msgspec.to_builtins(self.scores.by_class)
        return found | self.faults._asdict() if self.faults else found


def scored(
    model: TableModel, batches: Iterable[tuple[Sheet, Matrix]], target: str | None, reader: Reader
) -> Evaluation:
    rows = _answered(model, batches, target, reader)
    assessment = model._description.assessment
    metric = assessment.metric if assessment else None
    if model.task_ == "classification":
        return _of_classes(model, rows, str(target), metric)
    if model.task_ == "novelty" and target:
        return _of_faults(rows, target)
    answers = Answers(rows.y, np.asarray(rows.predicted, np.float64))
    baseline = model._description.baseline
    return Evaluation(model.task_, scores.scores(model.task_, answers, baseline, metric))


def _answered(
    model: TableModel, batches: Iterable[tuple[Sheet, Matrix]], target: str | None, reader: Reader
) -> _Rows:
    svm = model.estimator_
    classes = model.classes_.tolist() if model.task_ == "classification" else []
    position = {category_key(str(label)): k for k, label in enumerate(classes)}
    decides = len(classes) == 2 or (model.task_ == "novelty" and target)
    no_gaps = list(targets.ALSO_LABELS) if model.task_ == "novelty" else classes
    parts = []
    for sheet, X in batches:
        y = np.zeros(len(sheet.lines))
        if target:
            cells = targets.cells(sheet, target, reader, no_gaps)
            y = reader.numbers(cells) if model.task_ == "regression" else _numbered(cells, position)
        decision = svm.decision_function(X) if decides else np.full(len(y), np.nan)
        parts.append((y, svm.predict(X), decision))
    y, predicted, decision = map(np.concatenate, zip(*parts, strict=True))
    known = ~np.isnan(y)
    if not known.any():
        raise ValueError(f"Column {target!r} is empty, so there is nothing to score against.")
    if not known.all():
        tell(f"Note: {np.sum(~known):,} of {len(y):,} rows have no target, and are left out.")
    return _Rows(y[known], predicted[known], decision[known], list(position))


def _numbered(cells: Cells, position: dict[str, int]) -> Floats:
    """A word that has no position yet is given the next."""
    keys = map(category_key, cells.words)
    return cells.by_row(position.setdefault(key, len(position)) for key in keys)


def _of_classes(model: TableModel, rows: _Rows, target: str, metric: str | None) -> Evaluation:
    own = model.classes_.tolist()
    y = np.minimum(rows.y, len(own)).astype(np.int64)
    other = y == len(own)
    if other.all():
        raise ValueError(f"Column {target!r} has none of the model's classes, {listed(own)}.")
    if other.any():
        tell(f"Note: {other.sum():,} rows are of classes that the model does not know.")
    decision = rows.decision if len(own) == 2 else None
    answers = Answers(y, model.classes_.searchsorted(rows.predicted), decision)
    usual = model._description.baseline
    baseline = own.index(usual) if usual in own else None
    found = scores.scores("classification", answers, baseline, metric)
    labels = [*own, "(other)"] if other.any() else own
    return _with_classes("classification", found, answers, labels)


def _with_classes(task: str, found: Scores, answers: Answers, labels: list[Label]) -> Evaluation:
    found = replace(found, by_class=scores.by_class(answers, labels))
    return Evaluation(task, found, scores.confusion(answers, len(labels)))


def _of_faults(rows: _Rows, target: str) -> Evaluation:
    """As a classifier of normal rows and faults, beside a detector that never raises an alarm."""
    y = rows.y.astype(np.int64)
    alarms = rows.predicted == -1
    normal = _normal(rows.labels, y, alarms, target)
    faulty = np.array([label != normal for label in rows.labels])[y]
    answers = Answers(faulty.astype(np.int64), alarms.astype(np.int64), -rows.decision)
    found = scores.scores("classification", answers, 0, "balanced_accuracy")
    faults = Faults(
        novel_share=float(alarms.mean()),
        normal=normal,
        caught=float(alarms[faulty].mean()) if faulty.any() else np.nan,
        false_alarms=float(alarms[~faulty].mean()) if not faulty.all() else np.nan,
    )
    return _with_classes("novelty", found, answers, ["normal", "fault"])._replace(faults=faults)


def _normal(labels: Sequence[str], y: Indices, alarms: Mask, target: str) -> str:
    """The label that means no fault: 0 or false, 1 beside -1, or else the usual one."""
    if "-1" in labels and set(labels) <= {"-1", "1"}:
        return "1"
    for label in "0", "false":
        if label in labels:
            return label
    usual = y == np.bincount(y).argmax()
    label = labels[int(y[usual][0])]
    # If the usual rows raise more alarms than the others, they may be the faults.
    calm = not usual.all() and alarms[usual].mean() <= alarms[~usual].mean()
    if usual.mean() >= _USUALLY and calm and not is_number(label):
        return label
    raise ValueError(
        f"Column {target!r} has {listed(labels)}, and does not show which rows are normal. Write 0 "
        "for those, and 1 for a fault."
    )
