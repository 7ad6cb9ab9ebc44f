"""The columns that a model uses, and their cells as a matrix.

A `coded` matrix has a number or a position for each cell, and learns nothing from the rows. The
position is that of a category, or of a row in the column's word counts.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Floats, Indices, Matrix, Sparse, dense
from softhull.encoding import matrices, words
from softhull.encoding.matrices import Part
from softhull.tables.cells import Cells, Reader
from softhull.tables.sheet import Block, Sheet
from softhull.tables.values import PERCENT, USUAL_FIRST_YEAR, category_key

NUMERIC = "number", "date", "time"
KINDS = (*NUMERIC, "category", "text")
UNSEEN = -1
FEW_VALUES = 20  # Up to this many distinct values are not identifiers, and need no pool.

Counts: TypeAlias = dict[int, Sparse]  # the word counts of each text column, by its position


@dataclass(frozen=True)
class Feature:
    name: str
    kind: str

    # How its cells are read.
    categories: tuple[str, ...] = ()  # of which "" is a gap; for text, its words
    spellings: tuple[str, ...] = ()  # the other ways in which training wrote a category or a gap
    codes: tuple[float, ...] = ()  # the numbers that mean a gap
    unit: str = ""  # which may follow a number
    percent: float = PERCENT  # what the cell 1% is worth
    order: str = ""  # of day and month in the training data
    first_year: int = USUAL_FIRST_YEAR  # of the hundred that a year of two digits lies in

    # How they are encoded.
    fill: float = 0.0  # NaN if gaps are not allowed
    centre: float = 0.0
    scale: float = 1.0
    marked: bool = False  # whether an indicator of gaps follows the number
    pooled: bool = False  # whether an indicator of all other categories follows them
    idf: tuple[float, ...] = ()

    # What training saw.
    low: float = -math.inf
    high: float = math.inf
    empty: float = 0.0  # the share of gaps
    rare: float = 0.0  # the share of other cells that have no category or word of the model's

    def coded(self, cells: Cells, reader: Reader) -> Floats:
        if self.kind == "date":
            return reader.dates(cells, self.order, self.first_year)
        if self.kind == "time":
            return reader.times(cells)
        if self.kind == "number":
            values = reader.numbers(cells.without(self.unit), percent=self.percent)
            return np.where(np.isin(values, self.codes), np.nan, values) if self.codes else values
        if self.kind == "text":
            return cells.by_row(range(len(cells.words)), len(cells.words))
        position = self._positions()
        cells = self.own_cells(cells, reader)
        found = (position.get(category_key(word), UNSEEN) for word in cells.words)
        return cells.by_row(found, position.get("", UNSEEN))

    def own_cells(self, cells: Cells, reader: Reader) -> Cells:
        """A category is no gap, even if it is spelled as one."""
        labels = self._positions().keys() - {""} if self.kind == "category" else ()
        return reader.with_labels(cells, labels)

    def _positions(self) -> dict[str, int]:
        return {category_key(name): k for k, name in enumerate(self.categories)}

    def spelled(self) -> dict[str, int]:
        """The position of the category for each text that training had."""
        position = self._positions()
        gap = position.get("", UNSEEN)
        others = {word: position.get(category_key(word), gap) for word in self.spellings}
        return {name: k for k, name in enumerate(self.categories)} | others

    @property
    def may_be_names(self) -> bool:
        """Many categories may be people who recur, so a report quotes none of them."""
        return self.kind == "category" and (self.pooled or len(self.categories) > FEW_VALUES)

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

    def stored(self) -> dict[str, object]:
        """Without the fields that have their defaults."""
        return {k: v for k, v in vars(self).items() if v != getattr(Feature, k, None)}


class Features(list[Feature]):
    """scikit-learn's `clone` shares these, where it would copy a list for each candidate."""

    def __init__(self, features: Iterable[Feature]) -> None:
        super().__init__(features)
        self.others = {k: each for k, each in enumerate(self) if each.kind not in NUMERIC}
        self.numeric: Indices = np.delete(np.arange(len(self)), list(self.others))
        self.counts: Counts = {}  # for the rows of training

    def __sklearn_clone__(self) -> Self:
        return self


class Coded(NamedTuple):
    matrix: Matrix  # sparse if the file is, and most of its cells are 0
    counts: Counts


def coded(features: Features, sheet: Sheet, cells: Mapping[str, Cells], reader: Reader) -> Coded:
    counts = {
        k: words.counts([*cells[feature.name].words, ""], feature.categories)
        for k, feature in features.others.items()
        if feature.kind == "text"
    }
    parts = [] if sheet.block is None else [_in_bulk(features, sheet.block, cells, reader)]
    sparse = any(sp.issparse(part.matrix) for part in parts)
    rest = np.delete(np.arange(len(features)), parts[0].columns if parts else [])
    if len(rest):
        columns = [features[k].coded(cells[features[k].name], reader) for k in rest]
        parts.append(Part(np.array(columns).T, rest))
    return Coded(matrices.assembled(parts, sparse), counts)


def _in_bulk(features: Features, block: Block, cells: Mapping[str, Cells], reader: Reader) -> Part:
    """The numbers that lie in the block, all at once."""
    chosen = [k for k, each in enumerate(features) if each.kind == "number" and each.name in block]
    own = [features[k] for k in chosen]
    matrix = matrices.taken(block.matrix, [block.position[feature.name] for feature in own])
    codes = {*reader.gaps.codes, *(code for feature in own for code in feature.codes)}
    if 0 in codes or matrices.stored(matrix).sum() >= matrices.FULL * math.prod(matrix.shape):
        matrix = dense(matrix)
    values, columns = matrices.entries(matrix)
    for k in np.flatnonzero(matrices.sums(matrix, np.isinf(values))):
        own[k].coded(cells[own[k].name], reader)  # which refuses the cell, and says where it is
    for code in codes:
        applies = np.array([code in (*each.codes, *reader.gaps.codes) for each in own], bool)
        values[(values == code) & applies[columns]] = np.nan
    return Part(matrix, np.array(chosen, np.int64))
