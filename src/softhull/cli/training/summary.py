"""The facts of a model, as plain data and in words."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np
from sklearn.base import BaseEstimator

from softhull.cli.training.scores import Scores
from softhull.cli.training.targets import Label
from softhull.engine.certificate import Certificate, Reason
from softhull.estimators import pipelines
from softhull.estimators.base import BaseSVM
from softhull.estimators.reduced import ReducedSet, inner_svm
from softhull.tables.model import TableModel, task_of
from softhull.tables.sheet import amount

_MOST_COLUMNS = 40  # to list one by one

MEASURES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "f1": "mean F1",
    "auc": "AUC",
    "r2": "R²",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "novel_share": "marked as novel",
}


@dataclass(frozen=True)
class TableFacts:
    """What only a model from `softhull train` records."""

    target: str | None
    columns: dict[str, str]  # a note on how each was read
    categories: dict[str, list[str]]
    held_out: Scores
    warnings: list[str]

    def as_json(self) -> dict[str, object]:
        scores = self.held_out
        held_out: dict[str, object] = {**scores.figures()} if scores.measures else {}
        if scores.metric:
            held_out |= msgspec.to_builtins(scores.assessment(self.warnings))
            del held_out["warnings"]  # which stand beside it
        return vars(self) | {"held_out": held_out}


@dataclass(frozen=True)
class Facts:
    task: str
    model: str
    parameters: dict[str, object]
    rows: int | None
    features: int
    support_vectors: int | None  # None for a model that holds weights
    certificate: Certificate
    steps: list[str] = field(default_factory=list)
    target_steps: list[str] = field(default_factory=list)
    classes: list[Label] = field(default_factory=list)
    table: TableFacts | None = None

    def as_json(self) -> dict[str, object]:
        """Lists that do not apply to the model are left out."""
        found = {name: value for name, value in vars(self).items() if value != []}
        del found["table"]
        found["certificate"] = {k: v for k, v in vars(self.certificate).items() if k != "parts"}
        return found | self.table.as_json() if self.table else found


def facts(model: BaseEstimator | TableModel) -> Facts:
    """Of anything that `load` returns."""
    if isinstance(model, TableModel):
        inner = facts(model.estimator_)
        rows = model._description.rows or inner.rows
        return replace(inner, rows=rows, table=table_facts(model))
    parts = pipelines.split(model)
    svm = inner_svm(parts.last)
    name = type(svm).__name__
    has_kernel = isinstance(svm, BaseSVM)
    return Facts(
        task=task_of(svm),
        model=f"ReducedSet of {name}" if isinstance(parts.last, ReducedSet) else name,
        parameters=_parameters(svm),
        rows=int(svm.shape_fit_[0]) if has_kernel else None,
        features=int((parts.steps[0].transformer if parts.steps else svm).n_features_in_),
        support_vectors=len(svm.support_) if has_kernel else None,
        certificate=svm.certificate_,
        steps=[type(step.transformer).__name__ for step in parts.steps],
        target_steps=[type(scaler).__name__ for scaler in parts.of_targets],
        classes=svm.classes_.tolist() if hasattr(svm, "classes_") else [],
    )


def table_facts(model: TableModel) -> TableFacts:
    stored = model._description
    assessment = stored.assessment
    return TableFacts(
        target=model.target_,
        columns=stored.notes,
        categories={f.name: list(f.categories) for f in model._features if f.kind == "category"},
        held_out=Scores.from_stored(stored.scores, assessment),
        warnings=assessment.warnings if assessment else [],
    )


def _parameters(svm: BaseEstimator) -> dict[str, object]:
    given = svm.get_params()
    usual = type(svm)().get_params()
    names = [n for n in ("kernel", "penalty", "loss", "C", "nu", "budget", "epsilon") if n in given]
    if isinstance(svm, BaseSVM):
        given["gamma"] = svm.gamma_
        names += svm._model.kernel.parameters
    rare = "class_weight", "offset", "probability", "multi_class", "intercept_scaling", "quantile"
    names += [name for name in rare if given.get(name) != usual.get(name)]
    return {name: given[name] for name in names}


def in_short(value: object) -> str:
    return amount(float(value)) if isinstance(value, float | np.floating) else str(value)


def column_rows(notes: dict[str, str]) -> list[tuple[str, str]]:
    """In a wide table, the numbers are only counted, and so is any other note that recurs."""
    if len(notes) <= _MOST_COLUMNS:
        return list(notes.items())
    kinds = {name: "numbers" if note.startswith("number") else note for name, note in notes.items()}
    many = {kind: count for kind, count in Counter(kinds.values()).items() if count > 3}
    rows = [(name, note) for name, note in notes.items() if kinds[name] not in many]
    return rows + [(f"{count:,} columns", kind) for kind, count in many.items()]


def shown(name: str, value: float | None) -> str:
    """A value of this measure."""
    if value is None or math.isnan(value):
        return ""
    if name in ("r2", "auc", "f1"):
        return f"{value:z.3f}"
    if name not in ("rmse", "mae"):
        return f"{value:.1%}"
    return amount(value)


def score_rows(scores: Scores) -> list[tuple[str, str, str]]:
    """Each measure's name, the model's value, and the baseline's."""
    return [
        (title, shown(name, scores.measures[name]), shown(name, scores.of_baseline.get(name)))
        for name, title in MEASURES.items()
        if name in scores.measures
    ]


def main_score(scores: Scores) -> str:
    """A sentence, or nothing for a model that has no main measure."""
    name = scores.metric
    value = shown(name, scores.measures.get(name))
    if not value:
        return ""
    title = "The share marked as novel" if name == "novel_share" else f"Its {MEASURES[name]}"
    sentence = f"{title} is {value}"
    low, high = (shown(name, end) for end in scores.interval)
    if low:
        sentence += f" (95% interval: {low} to {high})"
    baseline = shown(name, scores.of_baseline.get(name))
    if baseline:
        sentence += f", against the baseline's {baseline}"
    return f"{sentence}."


def certificate_in_words(certificate: Certificate) -> str:
    reason = certificate.reason
    gap = certificate.gap
    percent = np.format_float_positional(100 * gap, 2, fractional=False, trim="-")
    share = "one part in a million" if gap <= 1e-6 else f"{percent}%"
    if reason == Reason.RESTRICTED:
        return (
            "This is not the exact SVM. The fit is certified among the models on its own vectors: "
            f"none of those can improve on its training objective by more than {share}."
        )
    if certificate.converged:
        return (
            "The fit is certified optimal: with these parameters, no model can improve on its "
            f"training objective by more than {share}."
        )
    if reason == Reason.IMPORTED:
        return "The model was fitted by another library, so it has no certificate."
    if math.isinf(gap):
        return "The fit cannot be certified: with this kernel, the problem is not convex."
    causes: dict[str, str] = {
        Reason.MAX_TIME: "it ran out of time",
        Reason.MAX_ITER: "it ran out of steps",
    }
    cause = causes.get(reason, reason)
    return (
        f"The fit is not certified ({cause}). Its training objective may be short of the optimum "
        f"by up to {share}."
    )
