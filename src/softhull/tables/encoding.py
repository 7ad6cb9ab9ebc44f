"""From columns to the numbers that an SVM sees.

A `coded` matrix has a number or a position for each cell, and learns nothing from the rows. The
position is that of a category, or of a row in the column's word counts. The `Encoder` then fills,
scales and expands the matrix, and is fitted again in each fold.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin

from softhull._arrays import Floats, Indices, Mask, Matrix, dense
from softhull.tables import words
from softhull.tables.cells import Cells, Reader
from softhull.tables.values import PERCENT, USUAL_FIRST_YEAR, category_key

NUMERIC = "number", "date", "time"
KINDS = (*NUMERIC, "category", "text")
UNSEEN = -1

_DENSE_UP_TO = 300  # indicators

Counts: TypeAlias = dict[int, Any]  # the word counts of each text column, by its position


@dataclass(frozen=True)
class Feature:
    name: str
    kind: str
    categories: tuple[str, ...] = ()  # of which "" is a gap; for text, its words
    order: str = ""  # of day and month in the training data
    fill: float = 0.0  # NaN if gaps are not allowed
    centre: float = 0.0
    scale: float = 1.0
    marked: bool = False  # whether an indicator of gaps follows the number
    pooled: bool = False  # whether an indicator of all other categories follows them
    first_year: int = USUAL_FIRST_YEAR  # of the hundred that a year of two digits lies in
    percent: float = PERCENT  # what the cell 1% is worth
    idf: tuple[float, ...] = ()

    def coded(self, cells: Cells, reader: Reader) -> Floats:
        if self.kind == "date":
            return reader.dates(cells, self.order, self.first_year)
        if self.kind == "time":
            return reader.times(cells)
        if self.kind == "number":
            return reader.numbers(cells, percent=self.percent)
        if self.kind == "text":
            return cells.by_row(range(len(cells.words)), len(cells.words))
        position = {category_key(name): k for k, name in enumerate(self.categories)}
        cells = reader.with_labels(cells, position.keys() - {""})
        found = (position.get(category_key(word), UNSEEN) for word in cells.words)
        return cells.by_row(found, position.get("", UNSEEN))

    @property
    def width(self) -> int:
        return 1 + self.marked if self.kind in NUMERIC else len(self.categories) + self.pooled

    def outputs(self) -> list[str]:
        if self.kind in NUMERIC:
            return [self.name, *[f"{self.name} is missing"] * self.marked]
        if self.kind == "text":
            return [f"{self.name} has '{word}'" for word in self.categories]
        names = [*self.categories, *["another"] * self.pooled]
        return [f"{self.name} is {name or 'missing'}" for name in names]

    def stored(self) -> dict[str, Any]:
        """Without the fields that have their defaults."""
        return {k: v for k, v in vars(self).items() if v != getattr(Feature, k, None)}


def coded(
    features: Sequence[Feature], cells: Mapping[str, Cells], reader: Reader
) -> tuple[Floats, Counts]:
    counts = {
        k: words.counts([*cells[feature.name].words, ""], feature.categories)
        for k, feature in enumerate(features)
        if feature.kind == "text"
    }
    return np.array([f.coded(cells[f.name], reader) for f in features]).T.copy(), counts


class _Numbers(NamedTuple):
    """The fields of all numeric features, as arrays, since there may be 100,000."""

    fill: Floats
    centre: Floats
    scale: Floats
    marked: Mask


class Encoding:
    """A column for each of the features' outputs, in order."""

    def __init__(self, numeric: Indices, numbers: _Numbers, others: dict[int, Feature]) -> None:
        self.numeric, self.numbers, self.others = numeric, numbers, others
        widths = np.zeros(len(numeric) + len(others), np.int64)
        widths[numeric] = 1 + numbers.marked
        widths[list(others)] = [feature.width for feature in others.values()]
        self._starts, self.width = np.cumsum(widths) - widths, int(widths.sum())
        text = any(feature.kind == "text" for feature in others.values())
        self._sparse = text or sum(f.width - 1 for f in others.values()) > _DENSE_UP_TO

    @classmethod
    def of(cls, features: Sequence[Feature]) -> Self:
        numeric, others = _by_kind(features)
        fields = (np.array([getattr(features[k], n) for k in numeric]) for n in _Numbers._fields)
        fill, centre, scale, marked = fields
        return cls(numeric, _Numbers(fill, centre, scale, marked.astype(bool)), others)

    def __call__(self, matrix: Floats, counts: Counts) -> Matrix:
        """An unseen category is all zeros, unless there is a pool."""
        fill, centre, scale, marked = self.numbers
        values = matrix.take(self.numeric, axis=1) if self.others else matrix
        gaps, starts = np.isnan(values), self._starts[self.numeric]
        scaled = (np.where(gaps, fill, values) - centre) / scale
        if self.width == len(self.numeric):
            return np.asarray(scaled)
        blocks = [(scaled, starts), (gaps[:, marked], starts[marked] + 1)]
        for k, feature in self.others.items():
            block = _expanded(feature, matrix[:, k].astype(np.int64), counts.get(k))
            blocks.append((block, self._starts[k] + np.arange(feature.width)))
        if self._sparse:
            joined = sp.hstack([sp.csr_array(block) for block, _ in blocks], "csr", np.float64)
            columns = np.concatenate([slots for _, slots in blocks]).astype(joined.indices.dtype)
            out = sp.csr_array((joined.data, columns[joined.indices], joined.indptr), joined.shape)
            out.sort_indices()
            return cast(Matrix, out)
        table = np.zeros((len(matrix), self.width))
        for block, slots in blocks:
            table[:, slots] = dense(block)
        return table


def _by_kind(features: Sequence[Feature]) -> tuple[Indices, dict[int, Feature]]:
    others = {k: feature for k, feature in enumerate(features) if feature.kind not in NUMERIC}
    return np.delete(np.arange(len(features)), list(others)), others


def _expanded(feature: Feature, positions: Indices, counts: Any) -> Any:
    if feature.kind == "text":
        return words.weighted(counts[positions], feature.idf)
    rows = np.flatnonzero((positions != UNSEEN) | feature.pooled)
    where = rows, positions[rows] % feature.width  # UNSEEN is the last
    return sp.csr_array((np.ones(len(rows)), where), (len(positions), feature.width))


class Fixed(list[Feature]):
    """Features that scikit-learn's `clone` shares, where it would copy them for each candidate."""

    def __init__(self, features: Iterable[Feature]) -> None:
        super().__init__(features)
        self.numeric, self.others = _by_kind(self)
        self.counts: Counts = {}

    def __sklearn_clone__(self) -> Self:
        return self


class Encoder(TransformerMixin, BaseEstimator):
    """Numbers are standardised, or if not `centred` scaled to a greatest size of 1."""

    def __init__(self, features: Fixed, centred: bool = True) -> None:
        self.features, self.centred = features, centred

    def fit(self, X: Floats, y: Any = None) -> Self:
        others, self._positions, self._counts = {}, {}, {}
        for k, feature in self.features.others.items():
            positions = X[:, k].astype(np.int64)
            if feature.kind == "text":
                idf = words.rarity(self.features.counts[k][positions])
                seen = np.flatnonzero(idf) if idf.any() else np.arange(1)
                self._counts[k] = self.features.counts[k][:, seen]
                feature = replace(feature, idf=tuple(idf[seen].tolist()))
            else:
                seen = np.unique(positions[positions != UNSEEN])
                self._positions[k] = np.full(len(feature.categories) + 1, UNSEEN)
                self._positions[k][seen] = np.arange(len(seen))
            others[k] = replace(feature, categories=tuple(feature.categories[c] for c in seen))
        numbers = self._numbers(X.take(self.features.numeric, axis=1))
        self.encoding_ = Encoding(self.features.numeric, numbers, others)
        return self

    def _numbers(self, values: Floats) -> _Numbers:
        gaps = np.isnan(values)
        known = np.maximum(len(values) - gaps.sum(axis=0), 1)
        middle = np.take_along_axis(np.sort(values, 0), np.array([known - 1, known]) // 2, 0)
        with np.errstate(all="ignore"):
            fill = np.nan_to_num(middle.mean(axis=0))  # the median, since NaN sorts last
            values = np.where(gaps, fill, values)
            centre, scale = 0 * fill, np.abs(values).max(axis=0)
            varied = scale > 0
            if self.centred:  # 0 and 1 are left on the scale of the categories.
                binary = ((values == 0) | (values == 1)).all(axis=0)
                centre, scale = np.where(binary, 0, values.mean(axis=0)), values.std(axis=0)
                varied = ~binary & (values != values[0]).any(axis=0)
        scale = np.where(varied, scale, 1.0)
        for k in self.features.numeric[~((scale > 0) & (scale < np.inf) & np.isfinite(centre))]:
            name = self.features[k].name
            raise ValueError(f"Column {name!r} has numbers too large or small to scale.")
        return _Numbers(fill, centre, scale, gaps.sum(axis=0) > 0)

    @property
    def features_(self) -> list[Feature]:
        found, numbers = dict(self.encoding_.others), (a.tolist() for a in self.encoding_.numbers)
        for k, *fields in zip(self.features.numeric.tolist(), *numbers, strict=True):
            fitted = dict(zip(_Numbers._fields, fields, strict=True))
            found[k] = Feature(**vars(self.features[k]) | fitted)
        return [found[k] for k in range(len(found))]

    def transform(self, X: Floats) -> Matrix:
        X = X.copy() if self._positions else X
        for k, positions in self._positions.items():
            X[:, k] = positions[X[:, k].astype(np.int64)]
        return self.encoding_(X, self._counts)
