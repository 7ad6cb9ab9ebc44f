"""From a coded matrix to the numbers that an SVM sees.

The `Encoder` learns how to fill, scale and expand the columns, and is fitted again in each fold.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin

from softhull._arrays import Floats, Indices, Mask, Matrix, dense
from softhull.encoding import calendar, matrices, words
from softhull.encoding.features import UNSEEN, Counts, Feature, Features
from softhull.encoding.matrices import Part
from softhull.encoding.piecewise import PiecewiseLinear

UNUSUAL_GAPS = 0.01  # the share of a column under which a detector takes a gap for a fault

_DENSE_UP_TO = 300  # indicators


class Numbers(NamedTuple):
    """The fields of all numeric features, as arrays, since there may be 100,000."""

    fill: Floats
    centre: Floats
    scale: Floats
    marked: Mask
    calendar: Mask
    trend: Mask


class Encoding:
    """A column for each of the features' outputs, in order."""

    features: Sequence[Feature] = ()  # which it has once it is part of a model

    def __init__(self, numeric: Indices, numbers: Numbers, others: dict[int, Feature]) -> None:
        self.numeric = numeric
        self.numbers = numbers
        self.others = others
        widths = np.zeros(len(numeric) + len(others), np.int64)
        widths[numeric] = 1 + numbers.marked + calendar.WIDTH * numbers.calendar
        widths[list(others)] = [feature.width for feature in others.values()]
        self.width = int(widths.sum())
        self._widths = widths
        self._starts = np.cumsum(widths) - widths
        text = any(feature.kind == "text" for feature in others.values())
        self._sparse = text or sum(f.width - 1 for f in others.values()) > _DENSE_UP_TO
        # Centring turns a column's zeros into other numbers.
        centred = int(np.count_nonzero(numbers.centre))
        self._keeps_zeros = centred < matrices.FULL * len(numeric)
        self.least_stored = centred if self._keeps_zeros else self.width  # for each row

    @classmethod
    def of(cls, features: Features) -> Self:
        own = [features[k] for k in features.numeric]
        numbers = Numbers(
            fill=np.array([feature.fill for feature in own]),
            centre=np.array([feature.centre for feature in own]),
            scale=np.array([feature.scale for feature in own]),
            marked=np.array([feature.marked for feature in own], bool),
            calendar=np.array([feature.calendar for feature in own], bool),
            trend=np.array([feature.trend for feature in own], bool),
        )
        encoding = cls(features.numeric, numbers, features.others)
        encoding.features = features
        return encoding

    def named(self, names: Iterable[object]) -> Sequence[Feature]:
        """Its features. If it was made for a matrix of numbers, they get these names."""
        fields = zip(*(field.tolist() for field in self.numbers), strict=True)
        numbers = (dict(zip(Numbers._fields, own, strict=True)) for own in fields)
        both = zip(names, numbers, strict=True)
        return self.features or [Feature(str(name), "number", **own) for name, own in both]

    @property
    def owners(self) -> Indices:
        """For each output, the position of the column that it comes from."""
        return np.arange(len(self._widths)).repeat(self._widths)

    def __call__(self, matrix: Matrix, counts: Counts) -> Matrix:
        """An unseen category is all zeros, unless there is a pool."""
        if not self._keeps_zeros:
            matrix = dense(matrix)
        parts = self._scaled(matrices.taken(matrix, self.numeric) if self.others else matrix)
        if self.width == len(self.numeric) and isinstance(matrix, np.ndarray):
            return parts[0].matrix
        for k, feature in self.others.items():
            positions = matrices.column(matrix, k).astype(np.int64)
            block: Matrix
            if feature.kind == "text":
                block = words.weighted(counts[k][positions], feature.idf)
            else:
                block = _indicators(feature, positions)
            parts.append(Part(block, self._starts[k] + np.arange(feature.width)))
        return matrices.assembled(parts, self._sparse or sp.issparse(matrix))

    def _scaled(self, matrix: Matrix) -> list[Part]:
        """The numeric features, and then their indicators of gaps and their calendars."""
        fill = self.numbers.fill
        centre = self.numbers.centre
        marked = self.numbers.marked
        scale = np.where(self.numbers.trend, self.numbers.scale, np.inf)
        starts = self._starts[self.numeric]
        values, columns = matrices.entries(matrix)
        gaps = np.isnan(values)
        filled = np.where(gaps, fill[columns], values)
        whole = matrices.with_values(matrix, filled)
        calendars = [
            Part(
                calendar.outputs(matrices.column(whole, k)),
                starts[k] + 1 + marked[k] + np.arange(calendar.WIDTH),
            )
            for k in np.flatnonzero(self.numbers.calendar).tolist()
        ]
        if isinstance(matrix, np.ndarray):
            return [
                Part((filled - centre) / scale, starts),
                Part(1.0 * gaps[:, marked], starts[marked] + 1),
                *calendars,
            ]
        centred = np.flatnonzero(centre)
        others = np.flatnonzero(centre == 0)
        return [
            Part((dense(whole[:, centred]) - centre[centred]) / scale[centred], starts[centred]),
            Part(matrices.with_values(matrix, filled / scale[columns])[:, others], starts[others]),
            Part(matrices.with_values(matrix, gaps)[:, marked], starts[marked] + 1),
            *calendars,
        ]


def _indicators(feature: Feature, positions: Indices) -> Matrix:
    rows = np.flatnonzero((positions != UNSEEN) | feature.pooled)
    where = rows, positions[rows] % feature.width  # UNSEEN is the last
    return cast(Matrix, sp.csr_array((np.ones(len(rows)), where), (len(positions), feature.width)))


class Encoder(TransformerMixin, BaseEstimator):
    """Numbers are standardised, or if not `centred` scaled to a greatest size of 1.

    Numbers that are `alike`, such as pixels or wavelengths, all get the same scale. It gives rows a
    length of about 1, at which a linear model's intercept counts as much as a row. A gap gets the
    median. But if it is `detecting`, an unusual gap gets a number far outside.
    """

    def __init__(
        self, features: Features, centred: bool = True, detecting: bool = False, alike: bool = False
    ) -> None:
        self.features = features
        self.centred = centred
        self.detecting = detecting
        self.alike = alike

    def fit(self, X: Matrix, y: object = None, **unused: object) -> Self:
        """The keywords are those of `LearnedEncoder`."""
        others = {}
        self._positions: dict[int, Indices] = {}
        self._counts: Counts = {}
        for k, feature in self.features.others.items():
            positions = matrices.column(X, k).astype(np.int64)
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
        numbers = self._numbers(matrices.taken(X, self.features.numeric))
        self.encoding_ = Encoding(self.features.numeric, numbers, others)
        return self

    def _numbers(self, matrix: Matrix) -> Numbers:
        rows, width = matrix.shape
        values, columns = matrices.entries(matrix)
        gaps = np.isnan(values)
        stored = matrices.stored(matrix)
        # A sparse column that is mostly zeros has the median 0, and is not centred.
        full = stored >= matrices.FULL * rows
        fill = np.zeros(width)
        with np.errstate(all="ignore"):
            fill[full] = _medians(dense(matrices.taken(matrix, np.flatnonzero(full))))
            values = np.where(gaps, fill[columns], values)
            low, high = matrices.ranges(matrices.with_values(matrix, values))
            if self.centred:
                mean = matrices.sums(matrix, values) / rows
                squares = matrices.sums(matrix, (values - mean[columns]) ** 2)
                squares += np.where(stored < rows, (rows - stored) * mean**2, 0)
                # 0 and 1 are left on the scale of the categories.
                binary = matrices.sums(matrix, (values != 0) & (values != 1)) == 0
                centre = np.where(full & ~binary, mean, 0)
                scale = np.where(~binary & (low < high), np.sqrt(squares / rows), 1)
                if self.alike and (low < high).any():
                    scale[:] = np.sqrt(np.sum(squares[low < high]) / rows)
            else:
                centre = np.zeros(width)
                size = np.maximum(np.abs(low), np.abs(high))
                size = np.full(width, size.max(initial=0)) if self.alike else size
                scale = np.where(size > 0, size, 1)
        for k in self.features.numeric[~((scale > 0) & (scale < np.inf) & np.isfinite(centre))]:
            name = self.features[k].name or int(k)
            raise ValueError(f"Column {name!r} has numbers too large or small to scale.")
        empty = matrices.sums(matrix, gaps) / rows
        if self.detecting:
            # Standardised rows lie about sqrt(width) from their centre, and this is well beyond.
            outside = high + scale * (10 + 3 * np.sqrt(len(self.features)))
            fill = np.where(empty < UNUSUAL_GAPS, outside, fill)
        own = [self.features[k] for k in self.features.numeric.tolist()]
        dated = np.array([feature.calendar for feature in own], bool)
        trend = np.array([feature.trend for feature in own], bool)
        return Numbers(fill, centre, scale, empty > 0, dated, trend)

    @property
    def maps_(self) -> PiecewiseLinear | None:
        """What follows the encoding in `transform`."""
        return None

    @property
    def features_(self) -> list[Feature]:
        found = dict(self.encoding_.others)
        numbers = (field.tolist() for field in self.encoding_.numbers)
        for k, *fields in zip(self.features.numeric.tolist(), *numbers, strict=True):
            fitted = dict(zip(Numbers._fields, fields, strict=True))
            found[k] = Feature(**vars(self.features[k]) | fitted)
        return [found[k] for k in range(len(found))]

    def transform(self, X: Matrix) -> Matrix:
        among_seen = {
            k: positions[matrices.column(X, k).astype(np.int64)].astype(np.float64)
            for k, positions in self._positions.items()
        }
        return self.encoding_(matrices.with_columns(X, among_seen), self._counts)


def _medians(values: Floats) -> Floats:
    """Without the gaps, which sort last. 0 for a column that has nothing else."""
    known = np.maximum(len(values) - np.isnan(values).sum(axis=0), 1)
    middle = np.take_along_axis(np.sort(values, 0), np.array([known - 1, known]) // 2, 0)
    return np.asarray(np.nan_to_num(middle.mean(axis=0)))
