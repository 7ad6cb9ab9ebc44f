"""The facts of a model, as plain data and in words."""

import math
from collections import Counter
from typing import Any

import numpy as np

from softhull.engine.certificate import Reason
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


def facts(model: Any) -> dict[str, Any]:
    """Of anything that `load` returns."""
    steps, svm, of_targets = pipelines.split(
        model.estimator_ if isinstance(model, TableModel) else model
    )
    reduced = isinstance(svm, ReducedSet)
    svm = inner_svm(svm)
    has_kernel = isinstance(svm, BaseSVM)
    found: dict[str, Any] = {
        "task": task_of(svm),
        "model": "ReducedSet of " * reduced + type(svm).__name__,
        "parameters": _parameters(svm),
        "rows": int(svm.shape_fit_[0]) if has_kernel else None,
        "features": int((steps[0].transformer if steps else svm).n_features_in_),
        "support_vectors": len(svm.support_) if has_kernel else None,
        "certificate": {k: v for k, v in vars(svm.certificate_).items() if k != "parts"},
    }
    if steps:
        found["steps"] = [type(step).__name__ for _, step in steps]
    if of_targets:
        found["target_steps"] = [type(scaler).__name__ for scaler in of_targets]
    if hasattr(svm, "classes_"):
        found["classes"] = svm.classes_.tolist()
    if not isinstance(model, TableModel):
        return found
    table = model._description
    assessment = dict(table["assessment"] or {})
    warnings = assessment.pop("warnings", [])
    return {
        "target": model.target_,
        **found,
        "rows": table["rows"] or found["rows"],
        "columns": table["notes"],
        "categories": {f.name: list(f.categories) for f in model._features if f.kind == "category"},
        "held_out": table["scores"] | assessment,
        "warnings": warnings,
    }


def _parameters(svm: Any) -> dict[str, Any]:
    given = svm.get_params()
    usual = type(svm)().get_params()
    names = [n for n in ("kernel", "penalty", "loss", "C", "nu", "budget", "epsilon") if n in given]
    if isinstance(svm, BaseSVM):
        given["gamma"] = svm.gamma_
        names += svm._model.kernel.parameters
    rare = "class_weight", "offset", "probability", "multi_class", "intercept_scaling", "quantile"
    names += [name for name in rare if given.get(name) != usual.get(name)]
    return {name: given[name] for name in names}


def in_short(value: Any) -> str:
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


def score_rows(scores: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Each measure's name, the model's value, and the baseline's."""
    return [
        (title, shown(name, scores[name]), shown(name, scores.get(f"baseline_{name}")))
        for name, title in MEASURES.items()
        if name in scores
    ]


def main_score(scores: dict[str, Any]) -> str:
    """A sentence, or nothing for a model that has no interval."""
    if "metric" not in scores or not shown(name := scores["metric"], scores[name]):
        return ""
    low, high = (shown(name, bound) for bound in scores["interval"])
    baseline = shown(name, scores.get(f"baseline_{name}"))
    title = (
        "The share marked as novel" if name == "novel_share" else f"Its {MEASURES.get(name, name)}"
    )
    return (
        f"{title} is {shown(name, scores[name])}"
        + f" (95% interval: {low} to {high})" * bool(low)
        + f", against the baseline's {baseline}" * bool(baseline)
        + "."
    )


def certificate_in_words(certificate: dict[str, Any]) -> str:
    reason = certificate["reason"]
    gap = certificate["gap"]
    percent = np.format_float_positional(100 * gap, 2, fractional=False, trim="-")
    share = "one part in a million" if gap <= 1e-6 else f"{percent}%"
    if reason == Reason.RESTRICTED:
        return (
            "This is not the exact SVM. The fit is certified among the models on its own vectors: "
            f"none of those can improve on its training objective by more than {share}."
        )
    if certificate["converged"]:
        return (
            "The fit is certified optimal: with these parameters, no model can improve on its "
            f"training objective by more than {share}."
        )
    if reason == Reason.IMPORTED:
        return "The model was fitted by another library, so it has no certificate."
    if math.isinf(gap):
        return "The fit cannot be certified: with this kernel, the problem is not convex."
    cause = {Reason.MAX_TIME: "it ran out of time", Reason.MAX_ITER: "it ran out of steps"}.get(
        reason, reason
    )
    return (
        f"The fit is not certified ({cause}). Its training objective may be short of the optimum "
        f"by up to {share}."
    )
