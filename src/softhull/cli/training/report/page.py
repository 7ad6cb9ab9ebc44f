"""Filling the report's template."""

import jinja2
import numpy as np

from softhull.automatic.wishes import Clock
from softhull.cli.training import evidence, importance, scores, summary
from softhull.cli.training.report import figures, hulls, maps
from softhull.cli.training.scores import Scores
from softhull.cli.training.study import Study
from softhull.cli.training.summary import Facts, TableFacts
from softhull.tables.sheet import text_of

_SOME_SIGNAL = 0.75  # AUC, which a model of a rare class can have with the baseline's accuracy
_MOST_BARS = 30
_MOST_CELLS = 14  # of a suspect row
_MOST_CLASSES = 30  # in the confusion matrix


def render(study: Study, source: str, remarks: list[str]) -> str:
    """With a time limit, the report's own fits get half as much again."""
    data = study.data
    facts = summary.facts(study.model)
    clock = Clock(study.recipe.max_time and study.recipe.max_time / 2)
    table = summary.table_facts(study.model)
    held_out = table.held_out
    parts: dict[str, object] = {}
    learnt = held_out.beats_baseline() or held_out.measures.get("auc", 0) > _SOME_SIGNAL
    if data.task == "classification":
        parts = _for_classes(study, held_out)
    elif data.task == "regression":
        parts["residuals"] = figures.residuals(study.answers.y, study.answers.predicted)
    candidates = len(study.search.cv_results_["params"]) if study.search else 0
    if study.search and candidates > 1:
        parts |= {"search": figures.search(study.search), "candidates": candidates}
    if learnt:
        found = importance.importances(study, clock, _MOST_BARS)
        parts |= {"importances": found, "maps": maps.learned(study, _MOST_BARS)}
        parts["heaviest"] = importance.heaviest(study)[:_MOST_CLASSES]
        parts["suspects"] = _suspects(study, clock, [one.name for one in found.clear])
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("softhull.cli.training.report", "assets"),
        autoescape=True,
    )
    templates.filters |= {"short": summary.in_short, "count": "{:,}".format}
    templates.filters["percent"] = lambda share: "-" if np.isnan(share) else f"{share:.0%}"
    return templates.get_template("report.html").render(
        source=source,
        facts=facts,
        verdict=_verdict(facts, table),
        trusted=held_out.beats_baseline() and not table.warnings,
        main_score=summary.main_score(held_out),
        remarks=[
            *(w for w in table.warnings if summary.main_score(held_out) not in w),
            *remarks,
        ],
        scores=summary.score_rows(held_out),
        certificate=summary.certificate_in_words(facts.certificate),
        columns=summary.column_rows(table.columns),
        used=len(data.features),
        **parts,
    )


def _verdict(facts: Facts, table: TableFacts) -> str:
    found = table.held_out
    task = facts.task
    if task == "novelty":
        share = found.measures["novel_share"]
        return (
            f"The model raises a false alarm on about {share:.1%} of new ordinary "
            f"rows; the aim was {facts.parameters['nu']:.1%}. With no examples of novel rows, "
            "nothing here shows how many of those it catches."
        )
    # The verdict goes by the main measure, so the figures beside it are that one's.
    metric = found.metric
    own = summary.shown(metric, found.measures[metric])
    usual = summary.shown(metric, found.of_baseline.get(metric))
    guess = f"always guessing the {'commonest class' if task == 'classification' else 'mean'}"
    if metric == "accuracy":
        figures = f"It is right on {own} of the rows that it had not seen, and {guess} on {usual}."
    elif metric == "mae" or (metric == "r2" and _errors_agree(found)):
        own = summary.shown("mae", found.measures["mae"])
        usual = summary.shown("mae", found.of_baseline["mae"])
        figures = (
            f"On rows that it had not seen, it is off by {own} on average, and {guess} by {usual}."
        )
    else:
        measure = summary.MEASURES[metric]
        figures = (
            f"On rows that it had not seen, its {measure} is {own}, and that of {guess} {usual}."
        )
    if not found.beats_baseline():
        return f"The model is no better than the baseline, as far as these rows can tell. {figures}"
    but = ", but read the warnings below" if table.warnings else ""
    return f"The model does clearly better than guessing{but}. {figures}"


def _errors_agree(found: Scores) -> bool:
    """The mean error is plainer than R², but may tell another story."""
    return found.beats_baseline() == (found.measures["mae"] < found.of_baseline["mae"])


def _for_classes(study: Study, held_out: Scores) -> dict[str, object]:
    classes = np.unique(study.data.y).tolist()  # A test file may have more than the model.
    counts = scores.confusion(study.answers, len(classes))
    mixed = counts + counts.T
    sizes = counts.sum(axis=1)
    known = np.searchsorted(classes, study.model.classes_)
    pairs = np.triu_indices(len(known), 1)
    first = known[pairs[0]]
    second = known[pairs[1]]
    most = np.lexsort((sizes[first] + sizes[second], mixed[first, second]))[-1]
    shown = np.sort(
        np.argsort(2 * counts.diagonal() - mixed.sum(axis=1), kind="stable")[:_MOST_CLASSES]
    )
    parts: dict[str, object] = {
        "shown": [classes[k] for k in shown],
        "counts": counts[np.ix_(shown, shown)].tolist(),
        "sizes": np.maximum(sizes[shown], 1).tolist(),
        "rates": [held_out.by_class[k] for k in shown],
    }
    try:
        return parts | {"hulls": hulls.slider(study, (int(pairs[0][most]), int(pairs[1][most])))}
    except ValueError as error:
        return parts | {"no_hulls": str(error)}


def _suspects(study: Study, clock: Clock, by_importance: list[str]) -> dict[str, object]:
    """Only the line tells which row it is, since other cells may name people."""
    data = study.data
    found = evidence.suspects(study, clock)
    hidden = {each.name for each in data.features if each.kind == "text" or each.may_be_names}
    in_order = dict.fromkeys([*by_importance, *(feature.name for feature in data.features)])
    names = [name for name in in_order if name not in hidden][:_MOST_CELLS]
    rows = [
        {
            "line": int(data.sheet.lines[row]),
            "actual": data.y[row].item(),
            "predicted": predicted,
            "doubt": doubt,
            "cells": [text_of(data.sheet.columns[name][row]) for name in names],
        }
        for row, predicted, doubt in zip(
            found.rows, found.predicted.tolist(), found.doubt.tolist(), strict=True
        )
    ]
    return {"names": names, "rows": rows, "checked": found.checked, "unit": data.sheet.unit}
