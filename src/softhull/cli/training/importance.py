"""Which columns a model depends on, and in which direction."""

from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats, Labels, dense
from softhull.cli.training.study import Clock, Study
from softhull.encoding.features import Feature
from softhull.estimators.linear_base import BaseLinear

_MOST_ROWS = 2000  # to shuffle
_MOST_CELLS = 1e8  # to encode in all, which limits the shuffles and then the columns
_CLEAR = 0.3  # the correlation of a column's change with the output's that counts as a direction
_HIGHER = {"number": "higher", "date": "later", "time": "later in the day"}


class Importance(NamedTuple):
    name: str
    loss: float
    error: float  # its standard error, over the rows
    direction: str


class Importances(NamedTuple):
    clear: list[Importance]  # those beyond noise, the largest first
    tried: int  # columns
    out_of_time: bool


def importances(study: Study, clock: Clock) -> Importances:
    """The fall in the held-out score when one column is shuffled.

    Novelty detection has no score, so it gives the share of verdicts that change.
    """
    data = study.data
    random = np.random.default_rng(study.recipe.seed)
    width = len(data.features)
    rows = random.permutation(study.split.held)[
        : max(100, min(_MOST_ROWS, int(_MOST_CELLS / width**2)))
    ]
    X = dense(data.X[rows])
    outputs, predicted = _outputs(study, X)
    y = predicted if data.task == "novelty" else data.y[rows]

    def errors(predicted: Labels) -> Floats:
        if data.task == "regression":
            return np.asarray(np.subtract(predicted, y) ** 2 / (np.var(np.asarray(y, float)) or 1))
        return np.asarray(1.0 * (predicted != y))

    repeats = int(np.clip(min(10_000 / len(X), _MOST_CELLS / X.size / width), 1, 20))
    columns = _by_promise(study, X, outputs)[: max(20, int(_MOST_CELLS / X.size / repeats))]
    found: list[Importance] = []
    for k in columns:
        if found and clock.is_up():
            break
        shuffled = np.tile(X, (repeats, 1))
        before = shuffled[:, k].copy()
        shuffled[:, k] = np.concatenate([random.permutation(X[:, k]) for _ in range(repeats)])
        moved, guessed = _outputs(study, shuffled)
        loss = errors(guessed.reshape(repeats, -1)).mean(axis=0) - errors(predicted)
        change = moved - np.tile(outputs, (repeats, 1))
        direction = _direction(study, data.features[k], before, shuffled[:, k], change)
        error = float(loss.std()) / len(loss) ** 0.5
        found.append(Importance(data.features[k].name, float(loss.mean()), error, direction))
    clear = sorted((one for one in found if one.loss > 2 * one.error), key=lambda one: -one.loss)
    return Importances(clear, len(found), len(found) < len(columns))


def _outputs(study: Study, X: Floats) -> tuple[Floats, Labels]:
    """A column for each thing that the model can lean towards, and the predictions."""
    if study.data.task == "regression":
        predicted = study.trial.predict(X)
        return predicted[:, None], predicted
    values = study.trial.decision_function(X)
    if study.data.task == "novelty":
        return -values[:, None], values < 0
    chosen = values.argmax(axis=1) if values.ndim == 2 else 1 * (values > 0)
    return values if values.ndim == 2 else values[:, None], study.trial.classes_[chosen]


def _by_promise(study: Study, X: Floats, outputs: Floats) -> list[int]:
    """By their correlation with the outputs, in case time ends. Other than numbers count as 0.7."""
    promise = np.full(X.shape[1], 0.7)
    numeric = study.data.features.numeric
    promise[numeric] = np.abs(_correlations(X[:, numeric], outputs)).max(axis=1)
    return list(np.argsort(-promise, kind="stable").tolist())


def _correlations(first: Floats, second: Floats) -> Floats:
    """Between the columns of each. A gap counts as the mean."""
    with np.errstate(all="ignore"):
        a, b = (np.nan_to_num(m - np.nanmean(m, axis=0)) for m in (first, second))
        lengths = np.outer(np.linalg.norm(a, axis=0), np.linalg.norm(b, axis=0))
        return np.asarray(np.nan_to_num(a.T @ b / lengths))


def _direction(
    study: Study, feature: Feature, before: Floats, after: Floats, change: Floats
) -> str:
    if feature.kind == "text" or feature.may_be_names:
        return ""
    causes = [_HIGHER.get(feature.kind, "")]
    moves = (after - before)[:, None]
    if feature.kind == "category":
        common = np.argsort(-np.bincount(before[before >= 0].astype(int), minlength=1))[:12]
        causes = [feature.categories[c] or "a gap" for c in common]
        moves = 1.0 * (after[:, None] == common) - (before[:, None] == common)
    found = _correlations(moves, change)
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
