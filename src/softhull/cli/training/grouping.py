"""Finding a column whose values say which rows come from the same person or thing."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from softhull._arrays import Indices
from softhull.cli.training import likeness
from softhull.cli.training.dataset import Dataset, Groups, groups_by
from softhull.encoding import matrices
from softhull.tables.numerals import LIKE_AN_ID, SURELY_AN_ID

_ALIKE = 0.3  # the likeness of targets within groups that matters
_SEVERAL = 10  # groups. Fewer may well be categories, even under an identifier's name.
_MANY = 30  # groups, which codes such as A1 and A2 need to count as identifiers
_CONFINED = 0.9  # the share of rows, short of all since two people may have one name
_WHO = re.compile(
    r"(?i)(^|[^a-z])(patient|subject|participant|person|user|customer|client|account|speaker|"
    r"writer|author|student|player|animal|donor|household|session|device|machine|engine|batch)"
    r"([ _-]?(name|number|num|code))?[^a-z]*$"
)
_CODE = re.compile(r"\s*[^\W\d]+[-_ #]?\d+\s*")


class Found(NamedTuple):
    groups: Groups
    sure: bool  # If not, new rows may well come from the same groups.


class _Candidate(NamedTuple):
    name: str
    codes: Indices  # -1 for a gap
    groups: int
    named: bool  # as an identifier is
    coded: bool  # with values such as P17


def found(data: Dataset) -> Found | None:
    """Groups matter if their rows have alike targets, or for a detector, alike features."""
    y = data.numbered_targets()
    shuffled = np.random.default_rng(0).permutation(data.rows)
    doubtful = None
    for own in sorted(_candidates(data), key=lambda each: not (each.named or each.coded)):
        order = shuffled[np.argsort(own.codes[shuffled], kind="stable")]
        same = (own.codes[order[1:]] == own.codes[order[:-1]]) & (own.codes[order[1:]] >= 0)
        if data.task == "novelty":
            matters = (own.named or own.coded) and _show_in_other_columns(data, own, shuffled)
        else:
            matters = likeness.of_targets(y, order[1:][same], order[:-1][same]) >= _ALIKE
        if not matters:
            continue
        identifier = own.named or (own.coded and own.groups >= _MANY)
        if own.groups >= _SEVERAL and (identifier or _show_in_other_columns(data, own, shuffled)):
            return Found(groups_by(own.name, own.codes), sure=True)
        if own.named or own.coded:
            doubtful = doubtful or Found(groups_by(own.name, own.codes), sure=False)
    return doubtful


def aliases(data: Dataset, groups: Groups) -> list[str]:
    """The features whose values each belong to one group, as a patient's name does.

    A new group has a new value, so nothing that is learned from them carries over.
    """
    kinds = {feature.name: feature.kind for feature in data.features}
    names = []
    for own in _candidates(data):
        is_label = own.name in kinds and (own.named or kinds[own.name] == "category")
        if not is_label or own.name == groups.column or own.name in data.forced:
            continue
        known = own.codes >= 0
        pairs = np.unique([own.codes[known], groups.codes[known]], axis=1)
        groups_of_value = np.bincount(pairs[0])
        if np.mean(groups_of_value[own.codes[known]] == 1) >= _CONFINED:
            names.append(own.name)
    return names


def _candidates(data: Dataset) -> Iterator[_Candidate]:
    """Columns that sort most rows into many groups."""
    position = {feature.name: k for k, feature in enumerate(data.features)}
    few_numbers = len(data.features.numeric) < 100
    for name, cells in {} if data.sheet.numbered else data.cells.items():
        feature = data.features[position[name]] if name in position else None
        named = bool(LIKE_AN_ID.search(name) or _WHO.search(name))
        numeric = cells.typed if feature is None else feature.kind != "category"
        if name == data.target or (numeric and not (named or few_numbers)):
            continue
        if feature and numeric:
            values = matrices.column(data.X, position[name])
            if feature.kind != "number" or feature.unit or (values % 1 > 0).any():
                continue
        labels, codes = cells.categories()
        sizes = np.bincount(codes[codes >= 0], minlength=1)
        recurring = sizes[sizes > 1].sum() / len(codes)
        if len(sizes) < (5 if named else _SEVERAL) or sizes.max() >= 0.4 * len(codes):
            continue
        in_runs = np.count_nonzero(np.diff(codes)) + 1 == len(sizes)
        coded = all(map(_CODE.fullmatch, labels[:50]))
        if recurring > (0.3 if named or coded else 0.8) and (named or in_runs or not numeric):
            # A number that may be a measurement needs more than its name, as an index of air does.
            if (
                named
                and feature
                and numeric
                and not (SURELY_AN_ID.search(name) or _WHO.search(name))
            ):
                named = _is_nominal(data, position[name])
            yield _Candidate(name, codes, len(sizes), named, coded)


def _is_nominal(data: Dataset, position: int) -> bool:
    """Whether rows with neighbouring numbers have targets that are no more alike than any."""
    values = matrices.column(data.X, position)
    shuffled = np.random.default_rng(0).permutation(data.rows)
    order = shuffled[np.argsort(values[shuffled], kind="stable")]
    steps = np.flatnonzero(np.diff(values[order]) > 0)
    y = data.numbered_targets()
    return bool(likeness.differences(y[order[steps]], y[order[steps + 1]], y).mean() > 1 - _ALIKE)


def _show_in_other_columns(data: Dataset, own: _Candidate, shuffled: Indices) -> bool:
    """Whether most rows' nearest other row, by at least three other numbers, is of their group."""
    columns = [k for k in likeness.telling_columns(data) if data.features[k].name != own.name]
    if len(columns) < 3:
        return False
    # Whole groups are sampled, unless they are large, so that each row has others of its own.
    rows = shuffled[own.codes[shuffled] >= 0]
    rows = rows[own.codes[rows] % -(-own.groups // 200) == 0][:2000]
    X = likeness.standardised(likeness.sample(data, rows, np.array(columns)))
    distances = (X**2).sum(axis=1) - 2 * X @ X.T
    np.fill_diagonal(distances, np.inf)
    return bool(np.mean(own.codes[rows[distances.argmin(axis=1)]] == own.codes[rows]) > 0.7)
