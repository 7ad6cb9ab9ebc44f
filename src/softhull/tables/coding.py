"""A table's cells as the matrix that an `Encoding` takes.

It has a number or a position for each cell, and learns nothing from the rows. The position is that
of a category, or of a row in the column's word counts.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Floats, Matrix, dense
from softhull.encoding import matrices, words
from softhull.encoding.features import UNSEEN, Counts, Feature, Features
from softhull.encoding.matrices import Part
from softhull.encoding.spelling import category_key
from softhull.tables.cells import Cells, Reader
from softhull.tables.sheet import Block, Sheet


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
        columns = [_column(features[k], cells[features[k].name], reader) for k in rest]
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
        _column(own[k], cells[own[k].name], reader)  # which refuses the cell, and says where it is
    for code in codes:
        applies = np.array([code in (*each.codes, *reader.gaps.codes) for each in own], bool)
        values[(values == code) & applies[columns]] = np.nan
    return Part(matrix, np.array(chosen, np.int64))


def _column(feature: Feature, cells: Cells, reader: Reader) -> Floats:
    if feature.kind == "date":
        return reader.dates(cells, feature.order, feature.first_year)
    if feature.kind == "time":
        return reader.times(cells)
    if feature.kind == "number":
        values = reader.numbers(cells.without(feature.unit), percent=feature.percent)
        return np.where(np.isin(values, feature.codes), np.nan, values) if feature.codes else values
    if feature.kind == "text":
        return cells.by_row(range(len(cells.words)), len(cells.words))
    position = feature.positions()
    cells = own_cells(feature, cells, reader)
    found = (position.get(category_key(word), UNSEEN) for word in cells.words)
    return cells.by_row(found, position.get("", UNSEEN))


def own_cells(feature: Feature, cells: Cells, reader: Reader) -> Cells:
    """A category is no gap, even if it is spelled as one."""
    labels = feature.positions().keys() - {""} if feature.kind == "category" else ()
    return reader.with_labels(cells, labels)
