"""Filling the report's template."""

from typing import Any

import jinja2
import numpy as np

from softhull.tables import evidence, scores, summary
from softhull.tables.report import figures, hulls
from softhull.tables.sheet import text_of
from softhull.tables.study import Clock, Study

_MOST_BARS = 30
_MOST_CELLS = 14  # of a suspect row
_MOST_CLASSES = 30  # in the confusion matrix


def render(study: Study, source: str, remarks: list[str]) -> str:
    """With a time limit, the report's own fits get half as much again."""
    data, facts = study.data, summary.facts(study.model)
    clock = Clock(study.recipe.max_time and study.recipe.max_time / 2)
    held = study.fold == 0
    predicted, parts = study.trial.predict(data.X[held]), dict[str, Any]()
    if data.task == "classification":
        parts = _for_classes(study, data.y[held], predicted)
    elif data.task == "regression":
        parts["residuals"] = figures.residuals(data.y[held], predicted)
    if study.search:
        parts["search"] = figures.search(study.search)
        parts["candidates"] = len(study.search.cv_results_["params"])
    importances = evidence.importances(study, clock)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("softhull.tables.report", "assets"),
        autoescape=True,
    )
    templates.filters |= {"short": summary.in_short, "count": "{:,}".format}
    return templates.get_template("report.html").render(
        source=source,
        facts=facts,
        remarks=remarks,
        scores=summary.score_rows(facts["held_out"]),
        certificate=summary.certificate_in_words(facts["certificate"]),
        importances=importances[:_MOST_BARS],
        largest=max(importances[0].mean, 1e-12),
        suspects=_suspects(study, clock, [importance.name for importance in importances]),
        **parts,
    )


def _for_classes(study: Study, y: Any, predicted: Any) -> dict[str, Any]:
    classes = study.model.classes_.tolist()
    counts = scores.confusion(y, predicted, classes)
    mixed, sizes = counts + counts.T, counts.sum(axis=1)
    first, second = np.triu_indices(len(classes), 1)
    most = np.lexsort((sizes[first] + sizes[second], mixed[first, second]))[-1]
    shown = np.sort(
        np.argsort(2 * counts.diagonal() - mixed.sum(axis=1), kind="stable")[:_MOST_CLASSES]
    )
    parts: dict[str, Any] = {
        "shown": [classes[k] for k in shown],
        "counts": counts[np.ix_(shown, shown)].tolist(),
        "sizes": np.maximum(sizes[shown], 1).tolist(),
    }
    try:
        return parts | {"hulls": hulls.slider(study, (int(first[most]), int(second[most])))}
    except ValueError as error:
        return parts | {"no_hulls": str(error)}


def _suspects(study: Study, clock: Clock, by_importance: list[str]) -> dict[str, Any]:
    """Columns that were set aside come first, as they tell which row it is."""
    data, found = study.data, evidence.suspects(study, clock)
    aside = [name for name, note in data.notes.items() if "identifier" in note or "text," in note]
    names = [*aside[:3], *by_importance][:_MOST_CELLS]
    rows = [
        {
            "line": int(data.sheet.lines[row]),
            "actual": None if data.y is None else data.y[row].item(),
            "predicted": predicted,
            "doubt": doubt,
            "cells": [text_of(data.sheet.columns[name][row]) for name in names],
        }
        for row, predicted, doubt in zip(
            found.rows, found.predicted.tolist(), found.doubt.tolist(), strict=True
        )
    ]
    return {"names": names, "rows": rows, "checked": found.checked, "unit": data.sheet.unit}
