"""Which columns a model depends on, and in which direction, by its Shapley values."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from softhull._arrays import Floats, Indices, dense, spans
from softhull.automatic.wishes import Clock
from softhull.cli.training.study import Study, summary_of
from softhull.encoding import steps
from softhull.encoding.features import Feature
from softhull.engine.models import pairs, shapley
from softhull.engine.models.readouts import Pairs
from softhull.estimators.linear_base import BaseLinear
from softhull.estimators.reduced import inner_svm
from softhull.explanation.explaining import Explainer
from softhull.tables.description import Learned

_MOST_ROWS = 200  # to explain
_LEAST_ROWS = 20
_MOST_VALUES = 2e7  # of the result
_MOST_TERMS = 2e8  # values of the support vectors, times the rows
_LEAST_SHARE = 0.02  # of the greatest importance, below which a column is not shown
_CLEAR = 0.5  # the correlation of a column with its Shapley values that counts as a direction
_HIGHER = {"number": "higher", "date": "later", "time": "later in the day"}


class Importance(NamedTuple):
    name: str
    size: float  # the mean size of its Shapley values
    direction: str


class Importances(NamedTuple):
    clear: list[Importance]  # the largest first
    rows: int  # that were explained
    refusal: str = ""  # why there are none


def importances(study: Study, clock: Clock, most: int) -> Importances:
    """On held-out rows, for the model that has not seen them."""
    data = study.data
    encoder = study.trial[0]
    svm = inner_svm(study.trial[1])
    model = svm._model
    refusal = shapley.refusal(model)
    if refusal:
        return Importances([], 0, refusal)
    width = len(data.features)
    owners = steps.owners_after([encoder.encoding_, *Learned(encoder.maps_).steps], width)
    assert owners is not None
    explainer = Explainer(svm, model, owners, width)
    background = summary_of(study.trial, data, study.split.kept)
    functions = len(model.intercept)
    terms = model.expansion.vectors.shape[0] * min(len(owners), 500) * (1 + functions / 20)
    count = min(_MOST_ROWS, _MOST_VALUES / (width * functions), _MOST_TERMS / max(terms, 1))
    rows = np.random.default_rng(study.recipe.seed).permutation(study.split.held)
    rows = rows[: max(int(count), _LEAST_ROWS)]
    found = list[Floats]()
    for part in spans(len(rows), _LEAST_ROWS):
        if not (found and clock.is_up()):
            found.append(explainer.values(encoder.transform(data.X[rows[part]]), background))
    values = _by_leaning(study, np.concatenate(found))
    sizes = np.abs(values).max(axis=2).mean(axis=0)
    order: Indices = np.argsort(-sizes, kind="stable")[:most]
    order = order[sizes[order] > _LEAST_SHARE * sizes.max()]
    cells = dense(data.X[rows[: len(values)]][:, order])
    clear = [
        Importance(
            data.features[k].name,
            float(sizes[k]),
            _direction(study, data.features[k], own, values[:, k]),
        )
        for k, own in zip(order.tolist(), cells.T, strict=True)
    ]
    return Importances(clear, len(values))


def _by_leaning(study: Study, values: Floats) -> Floats:
    """With a last axis for each thing that the model can lean towards."""
    readout = inner_svm(study.trial[1])._model.readout
    if study.data.task == "novelty":
        return -values
    if not (isinstance(readout, Pairs) and len(readout.classes) > 2):
        return values
    classes = len(readout.classes)
    by_pair = values.reshape(-1, values.shape[2]).T
    totals = pairs.by_class(by_pair, -by_pair, classes)
    return np.asarray(totals.T.reshape(*values.shape[:2], classes) / (classes - 1))


def _correlations(first: Floats, second: Floats) -> Floats:
    """Between the columns of each. A gap counts as the mean."""
    with np.errstate(all="ignore"):
        a, b = (np.nan_to_num(m - np.nanmean(m, axis=0)) for m in (first, second))
        lengths = np.outer(np.linalg.norm(a, axis=0), np.linalg.norm(b, axis=0))
        return np.asarray(np.nan_to_num(a.T @ b / lengths))


def _direction(study: Study, feature: Feature, cells: Floats, values: Floats) -> str:
    if feature.kind == "text" or feature.may_be_names or not feature.trend:
        return ""
    causes = [_HIGHER.get(feature.kind, "")]
    levels = rankdata(cells, nan_policy="omit")[:, None]  # so that a few far values do not decide
    if feature.kind == "category":
        common = np.argsort(-np.bincount(cells[cells >= 0].astype(int), minlength=1))[:12]
        causes = [feature.categories[c] or "a gap" for c in common]
        levels = 1.0 * (cells[:, None] == common)
    found = _correlations(levels, values)
    strength = np.abs(found) if found.shape[1] == 1 else found
    cause, output = np.unravel_index((strength + 1e-9 * found).argmax(), found.shape)
    if strength[cause, output] < _CLEAR:
        return "no single direction"
    return f"{causes[cause]} → {_leaning(study, int(output), found[cause, output] > 0)}"


def _leaning(study: Study, output: int, rises: bool) -> str:
    if study.data.task == "regression":
        return f"{'higher' if rises else 'lower'} {study.data.target}"
    if study.data.task == "novelty":
        return "more unusual" if rises else "more ordinary"
    classes = study.trial.classes_
    label = classes[int(rises) if len(classes) == 2 else output]
    return f"more likely {label if isinstance(label, str) else f'{study.data.target} = {label}'}"


def heaviest(study: Study, most: int = 8) -> list[tuple[str, list[str]]]:
    """For a linear model: what it can lean towards, and the inputs with most weight that way."""
    svm = study.trial[1]
    if not isinstance(svm, BaseLinear):
        return []
    features = study.trial[0].features_
    only_text = len(features) == 1 and features[0].kind == "text"
    names = features[0].categories if only_text else [n for f in features for n in _inputs(f)]
    weights = np.atleast_2d(dense(svm.coef_))
    sides = (
        [(0, False), (0, True)] if len(weights) == 1 else [(k, True) for k in range(len(weights))]
    )
    found = []
    for output, rises in sides:
        own = weights[output] if rises else -weights[output]
        top = dict.fromkeys(names[k] for k in np.argsort(-own)[:most] if own[k] > 0)
        found.append((_leaning(study, output, rises), list(top)))
    return found


def _inputs(feature: Feature) -> list[str]:
    """What the report calls each of the model's inputs that come from this column."""
    if feature.may_be_names:
        return [f"some values of {feature.name}"] * feature.width
    return feature.outputs()
