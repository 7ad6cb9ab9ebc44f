"""Reasons not to trust a score, or the model behind it."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from softhull._arrays import Floats, Indices, spans
from softhull.tables import scores, summary
from softhull.tables.dataset import Dataset
from softhull.tables.roles import LIKE_AN_ID
from softhull.tables.sheet import listed

_LEAST_ROWS = 30  # below which chance explains anything
_MOST_ROWS = 5000  # of a sample
# Bounds on `_likeness`, which is 0 by chance and 1 at most.
_GIVEN_AWAY = {"classification": 0.95, "regression": 0.99}  # iris's best column has 0.9
_GROUPED = 0.3
_IN_TIME, _IN_FILE = 0.5, 0.7  # The red wines have 0.2 in their file's order.
_WHO = re.compile(
    r"(?i)(^|[^a-z])(patient|subject|participant|person|user|customer|client|account|speaker|"
    r"writer|author|student|player|animal|donor|household|session|device|machine|engine|batch)"
    r"([ _-]?(name|number|num|code))?[^a-z]*$"
)
_WHEN = re.compile(r"(?i)(^|[^a-z])(time|timestamp|date|datetime|year|epoch|step|t)([^a-z]|$)")


def of_table(data: Dataset) -> list[str]:
    if data.y is None or data.rows < _LEAST_ROWS:
        return []
    y = data.y[: data.rows]
    y = np.unique(y, return_inverse=True)[1] if data.task == "classification" else y
    found = []
    if data.rows == len(data.X):  # A test file is the user's own split.
        found = [] if data.group else _groups(data, y)
        found += [] if data.time else _times(data, y, by_file=not (found or data.group))
    return found + _given_away(data, y)


def of_scores(found: dict[str, Any], classes: list[dict[str, Any]], weighted: bool) -> list[str]:
    cautions = []
    if not scores.beats_baseline(found):
        cautions.append(
            f"The model is no better than the baseline, within noise. {summary.main_score(found)}"
        )
    if missed := [c for c in classes if c["rows"] >= 5 and c["recall"] < 0.5]:
        worst = min(missed, key=lambda c: c["recall"])
        cure = "Give it more with --class-weight" if weighted else "Try --class-weight balanced"
        cautions.append(
            f"The model mostly misses the class{'es' * (len(missed) > 1)} "
            f"{listed([c['class'] for c in missed])}: it finds {worst['recall']:.0%} of the "
            f"held-out rows of {worst['class']!r:.40}. {cure}."
        )
    return cautions


def _differences(data: Dataset, first: Any, second: Any, y: Any) -> Any:
    """Between pairs of targets, on a scale on which a random pair has a mean of 1."""
    if data.task == "regression":
        return (first - second) ** 2 / (2 * y.var() or 1)
    return (first != second) / (1 - np.sum((np.bincount(y) / len(y)) ** 2) or 1)


def _likeness(data: Dataset, y: Any, first: Indices, second: Indices) -> float:
    """How much more alike the targets of these pairs of rows are than those of any two."""
    differences = _differences(data, y[first], y[second], y)
    chance = _differences(data, y, np.random.default_rng(0).permutation(y), y)
    noise = 3 * chance.std() / np.sqrt(len(first))  # A rare class is absent from most pairs.
    return float(1 - differences.mean()) if 1 - differences.mean() > noise else 0.0


def _given_away(data: Dataset, y: Any) -> list[str]:
    """A column does if rows that are next to each other in its order have the same target."""
    rows = np.random.default_rng(0).permutation(data.rows)[:_MOST_ROWS]
    y, found = y[rows], list[str]()
    changes = y.max() if data.task == "classification" else 0  # that even a sorted target has
    if data.task == "classification" and len(y) - np.bincount(y).max() < max(10, 3 * changes):
        return []
    for part in spans(len(data.features), 2e6 / len(rows)):
        values = np.nan_to_num(data.X[rows, part], nan=np.inf, posinf=np.inf)
        order = np.argsort(values, axis=0, kind="stable")
        tied = (ordered := np.take_along_axis(values, order, 0))[1:] == ordered[:-1]
        counted = tied | (2 * tied.sum(axis=0) < len(rows))  # Few values may come in any order.
        differences = _differences(data, y[order[1:]], y[order[:-1]], y) * counted
        unavoidable = np.where(counted.all(axis=0), changes * differences.max(axis=0), 0)
        likeness = 1 - (differences.sum(axis=0) - unavoidable) / counted.sum(axis=0)
        suspect = (
            data.features[part][k] for k in np.flatnonzero(likeness >= _GIVEN_AWAY[data.task])
        )
        found += [feature.name for feature in suspect if feature.kind != "text"]
    if not found:
        return []
    return [
        f"{listed(found)} alone give{'s' * (len(found) == 1)} the answer away. If that is known "
        "only once the target is, set it aside with --ignore."
    ]


def _recurring(data: Dataset) -> Iterator[tuple[str, Indices, bool]]:
    """Columns that sort most rows into many groups; and whether name or values say identifier."""
    numeric = {data.features[k].name: k for k in data.features.numeric}
    for name, cells in data.cells.items():
        named = bool(LIKE_AN_ID.search(name) or _WHO.search(name))
        if name == data.target or not (named or name not in numeric or len(numeric) < 100):
            continue
        if name in numeric and (
            data.features[numeric[name]].kind != "number"
            or (data.X[:, numeric[name]] % 1 > 0).any()
        ):
            continue
        if "as asked" in data.notes[name] or len(cells.words) >= 10:
            codes = cells.by_row(range(len(cells.words)), -1).astype(np.int64)
            sizes = np.bincount(codes[codes >= 0], minlength=1)
            runs = np.count_nonzero(np.diff(codes)) + 1
            if len(sizes) >= 10 and sizes[sizes > 1].sum() > 0.8 * len(codes) > 2 * sizes.max():
                coded = all(re.fullmatch(r"\s*[^\W\d]+[-_ #]?\d+\s*", w) for w in cells.words[:50])
                if named or name not in numeric or runs == len(sizes):
                    yield name, codes, named or coded


def _groups(data: Dataset, y: Any) -> list[str]:
    """Without an identifier's name or form, a column's groups must show in the other columns."""
    random = np.random.default_rng(0).permutation(data.rows)
    for name, codes, plain in sorted(_recurring(data), key=lambda column: not column[2]):
        order = random[np.argsort(codes[random], kind="stable")]
        same = (codes[order[1:]] == codes[order[:-1]]) & (codes[order[1:]] >= 0)
        depends = _likeness(data, y, order[1:][same], order[:-1][same]) >= _GROUPED
        if depends and (plain or _neighbours_share(data, name, codes, random[:2000])):
            return [
                f"The scores may flatter: rows with the same {name!r} have much the same target, "
                "and fall on both sides of a random split. To score on new ones, pass "
                f"--group {_quoted(name)}."
            ]
    return []


def _standardised(values: Floats) -> Floats:
    with np.errstate(all="ignore"):
        known = np.maximum((~np.isnan(values)).sum(axis=0), 1)
        centred = np.nan_to_num(values - np.nansum(values, axis=0) / known)
        return np.asarray(np.nan_to_num(centred / centred.std(axis=0), posinf=0, neginf=0))


def _neighbours_share(data: Dataset, name: str, codes: Indices, rows: Indices) -> bool:
    """Whether most rows' nearest other row, by at least three other numbers, is of their group."""
    columns = [k for k in data.features.numeric[:1000] if data.features[k].name != name]
    if len(columns) < 3:
        return False
    X = _standardised(data.X[np.ix_(rows, columns)])
    distances = (X**2).sum(axis=1) - 2 * X @ X.T
    np.fill_diagonal(distances, np.inf)
    return bool(np.mean(codes[rows[distances.argmin(axis=1)]] == codes[rows]) > 0.7)


def _times(data: Dataset, y: Any, by_file: bool) -> list[str]:
    advice = "The scores may flatter: rows that follow each other {} have much the same target, "
    advice += "and fall on both sides of a random split. To score on the future, pass --time {}."
    for name, times in _clocks(data):
        order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
        apart = np.flatnonzero(np.diff(times[order]))  # Within one time, a file may be sorted.
        if len(apart) >= 20 and _likeness(data, y, order[apart], order[apart + 1]) >= _IN_TIME:
            return [advice.format(f"in {name!r}", _quoted(name))]
    steps, rows = np.diff(y), np.arange(data.rows)
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    is_sorted = is_sorted or (
        data.task == "classification" and np.count_nonzero(steps) < 3 * y.max() + 3
    )
    if by_file and not is_sorted and _likeness(data, y, rows[1:], rows[:-1]) >= _IN_FILE:
        X = _standardised(data.X[: min(data.rows, _MOST_ROWS), data.features.numeric[:1000]])
        if X.size and np.median((X[1:] * X[:-1]).mean(axis=0)) >= _IN_TIME:
            return [advice.format("in the file", "with a column that gives their order")]
    return []


def _clocks(data: Dataset) -> Iterator[tuple[str, Floats]]:
    """Dates, and numbers that are named for a time and run one way through the file."""
    for k in data.features.numeric:
        feature, values = data.features[k], data.X[: data.rows, k]
        if feature.kind == "date":
            yield feature.name, values
        elif _WHEN.search(feature.name):
            steps = np.diff(values)
            if (steps >= 0).all() or (steps <= 0).all():
                yield feature.name, values


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w.-]+", name) else f'"{name}"'
