"""From columns to the numbers that an SVM sees.

A `coded` matrix has a number or a category's position for each cell, and learns nothing from the
rows. The `Encoder` then fills, scales and expands it, and is fitted again in each fold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin

from softhull._arrays import Floats, Matrix
from softhull.tables.cells import Cells, Reader, category_key

KINDS = ("number", "date", "category")
UNSEEN = -1

_DENSE_UP_TO = 300  # indicators


@dataclass(frozen=True)
class Feature:
    name: str
    kind: str
    categories: tuple[str, ...] = ()  # of which "" is a gap
    order: str = ""  # of day and month in the training data
    fill: float = 0.0  # NaN if gaps are not allowed
    centre: float = 0.0
    scale: float = 1.0
    marked: bool = False  # whether an indicator of gaps follows the number

    def coded(self, cells: Cells, reader: Reader) -> Floats:
        if self.kind == "date":
            return reader.dates(cells, self.order)
        if self.kind == "number":
            return reader.numbers(cells)
        position = {category_key(name): k for k, name in enumerate(self.categories)}
        found = (position.get(category_key(word), UNSEEN) for word in cells.words)
        return cells.by_row(found, position.get("", UNSEEN))

    def fitted(self, values: Floats, centred: bool) -> Self:
        """Numbers are standardised, or else scaled to a greatest size of 1."""
        gaps = np.isnan(values)
        fill = 0.0 if gaps.all() else float(np.median(values[~gaps]))
        values, centre, scale = np.where(gaps, fill, values), 0.0, 1.0
        if not centred:
            scale = float(np.abs(values).max()) or 1.0
        elif not np.isin(values, (0, 1)).all():  # which are left on the scale of the categories
            centre, scale = float(values.mean()), float(values.std()) if np.ptp(values) else 1.0
        if not 0 < scale < np.inf:
            raise ValueError(f"Column {self.name!r} has numbers too large or small to scale.")
        return replace(self, fill=fill, centre=centre, scale=scale, marked=bool(gaps.any()))

    def outputs(self) -> list[str]:
        if self.kind == "category":
            return [f"{self.name} is {name or 'missing'}" for name in self.categories]
        return [self.name, *[f"{self.name} is missing"] * self.marked]


def coded(features: Sequence[Feature], cells: Mapping[str, Cells], reader: Reader) -> Floats:
    return np.column_stack([feature.coded(cells[feature.name], reader) for feature in features])


def encode(features: Sequence[Feature], matrix: Floats) -> Matrix:
    """A column for each of the features' outputs, in order. An unseen category is all zeros."""
    values, slots, width = [], [], 0
    for feature, column in zip(features, matrix.T, strict=True):
        if feature.kind == "category":
            values.append(column != UNSEEN)
            slots.append(width + np.maximum(column, 0).astype(np.int32))
            width += len(feature.categories)
            continue
        gaps = np.isnan(column)
        scaled = (np.where(gaps, feature.fill, column) - feature.centre) / feature.scale
        for output in (scaled, gaps)[: 1 + feature.marked]:
            values.append(output)
            slots.append(np.full(len(matrix), width, np.int32))
            width += 1
    starts = np.arange(len(matrix) + 1) * len(values)
    parts = np.array(values, np.float64).T.ravel(), np.array(slots).T.ravel(), starts
    out = sp.csr_array(parts, (len(matrix), width))
    out.eliminate_zeros()
    return cast(Matrix, out if width - len(values) > _DENSE_UP_TO else out.toarray())


class Encoder(TransformerMixin, BaseEstimator):
    def __init__(self, features: "Fixed", centred: bool = True) -> None:
        self.features, self.centred = features, centred

    def fit(self, X: Floats, y: Any = None) -> Self:
        self.features_, self._positions = [], {}
        for k, (feature, column) in enumerate(zip(self.features, X.T, strict=True)):
            if feature.kind != "category":
                self.features_.append(feature.fitted(column, self.centred))
                continue
            seen = np.unique(column).astype(np.int64)
            self._positions[k] = np.full(len(feature.categories), UNSEEN)
            self._positions[k][seen] = np.arange(len(seen))
            self.features_.append(
                replace(feature, categories=tuple(feature.categories[c] for c in seen))
            )
        return self

    def transform(self, X: Floats) -> Matrix:
        X = X.copy()
        for k, positions in self._positions.items():
            X[:, k] = positions[X[:, k].astype(np.int64)]
        return encode(self.features_, X)


class Fixed(list[Feature]):
    """Features that scikit-learn's `clone` shares, where it would copy them for each candidate."""

    def __sklearn_clone__(self) -> Self:
        return self
