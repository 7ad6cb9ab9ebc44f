"""What training saw in each column, and whether a new file's column can be the same thing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import bdtrc

from softhull._arrays import Floats, Mask, Matrix
from softhull.encoding import matrices
from softhull.encoding.features import UNSEEN, Feature, Features
from softhull.tables.cells import Cells, Reader
from softhull.tables.coding import Coded, own_cells
from softhull.tables.sheet import amount, listed

_FAR = 3  # spans of training's range, beyond its ends
_LEAST_ROWS = 5  # that make a whole column
_NEARLY_ALL = 0.9  # A few zeros are the same in any unit.
_UNLIKELY = 1e-4
_MOST_NOTES = 5  # of one kind


def recorded(
    fitted: list[Feature], features: Features, X: Matrix, cells: Mapping[str, Cells], reader: Reader
) -> list[Feature]:
    """The fitted features, with what the training rows have in them."""
    rows = X.shape[0]
    low, high = matrices.ranges(X)
    empty = matrices.sums(X, np.isnan(matrices.entries(X).values)) / rows
    found = list(fitted)
    for k in features.numeric.tolist():
        seen = {"low": float(low[k]), "high": float(high[k]), "empty": float(empty[k])}
        found[k] = Feature(**vars(fitted[k]) | seen)
    for k, feature in features.others.items():
        gaps = own_cells(feature, cells[feature.name], reader).gaps
        unknown = _unknown(Coded(X, features.counts), k) & ~gaps
        # Values that came only once tell how often a new one will come (Good, 1953).
        once = (
            0
            if feature.kind == "text"
            else np.sum(np.unique_counts(matrices.column(X, k)).counts == 1)
        )
        rare = min((unknown.sum() + once) / max(rows - gaps.sum(), 1), 1)
        found[k] = replace(fitted[k], empty=float(gaps.mean()), rare=float(rare))
    return found


def _unknown(coded: Coded, position: int) -> Mask:
    """The rows that have no category or word of the model's in this column."""
    positions = matrices.column(coded.matrix, position).astype(np.int64)
    if position in coded.counts:
        return np.asarray(np.diff(coded.counts[position].indptr)[positions] == 0)
    return np.asarray(positions == UNSEEN)


@dataclass
class _Tally:
    counts: Floats  # of such cells, for each feature
    noted: Mask  # the features for which a few such cells deserve a note
    first: dict[int, str] = field(default_factory=dict)  # where the first one is

    def is_new(self, position: int) -> bool:
        return position not in self.first and len(self.first) < _MOST_NOTES


class Watch:
    """Counts the cells of a new file that are empty, or strange: unseen, or far out of range."""

    def __init__(self, features: Features) -> None:
        self._features = features
        self._rows = 0
        self._empty_share = np.array([feature.empty for feature in features])
        self._rare_share = np.array([feature.rare for feature in features])
        expects_others = np.array([each.pooled or each.kind == "text" for each in features])
        self._empty = _Tally(np.zeros(len(features)), self._empty_share == 0)
        self._strange = _Tally(np.zeros(len(features)), ~expects_others)
        low = np.array([feature.low for feature in features])
        high = np.array([feature.high for feature in features])
        with np.errstate(over="ignore"):
            reach = np.where(high > low, _FAR * (high - low), np.inf)
            self._highest = high + reach
            self._lowest = low - reach
        # Kilograms for grams come near 0, which is not far in spans.
        amounts = np.array([feature.kind == "number" for feature in features]) & (low > 0)
        self._lowest[amounts] = np.maximum(self._lowest, low / 10)[amounts]

    def add(self, coded: Coded, cells: Mapping[str, Cells], reader: Reader) -> None:
        matrix = coded.matrix
        self._rows += matrix.shape[0]
        values, columns = matrices.entries(matrix)
        far = (values < self._lowest[columns]) | (values > self._highest[columns])
        for tally, odd in (self._empty, np.isnan(values)), (self._strange, far):
            counts = matrices.sums(matrix, odd)
            tally.counts += counts
            for k in filter(tally.is_new, np.flatnonzero(counts * tally.noted).tolist()):
                self._note(
                    tally, k, matrices.column(matrices.with_values(matrix, odd), k) > 0, cells
                )
        for k, feature in self._features.others.items():
            gaps = own_cells(feature, cells[feature.name], reader).gaps
            for tally, odd in (self._empty, gaps), (self._strange, _unknown(coded, k) & ~gaps):
                tally.counts[k] += odd.sum()
                if odd.any() and tally.noted[k] and tally.is_new(k):
                    self._note(tally, k, odd, cells)

    def _note(self, tally: _Tally, position: int, odd: Mask, cells: Mapping[str, Cells]) -> None:
        name = self._features[position].name
        tally.first[position] = cells[name].sheet.place(name, int(odd.argmax()))

    def faults(self) -> list[str]:
        """The columns that, as far as they have been read, cannot be what training saw."""
        filled = self._rows - self._empty.counts
        found = []
        by_chance = self._empty_share**self._rows
        empty = (filled == 0) & (by_chance < _UNLIKELY) & (self._rows >= _LEAST_ROWS)
        names = [self._features[k].name for k in np.flatnonzero(empty)]
        if names:
            found.append(f"{listed(names)} {'are' if names[1:] else 'is'} empty in every row.")
        strange = self._strange.counts
        for k in np.flatnonzero((filled >= _LEAST_ROWS) & (strange >= _NEARLY_ALL * filled)):
            if bdtrc(int(strange[k]) - 1, int(filled[k]), self._rare_share[k]) < _UNLIKELY:
                feature = self._features[k]
                found.append(
                    f"{strange[k]:,.0f} of {filled[k]:,.0f} cells of {feature.name!r} are "
                    f"{_strange(feature)}."
                )
        return found

    def notes(self) -> Iterator[str]:
        for k, place in self._strange.first.items():
            feature = self._features[k]
            count = f"{self._strange.counts[k]:,.0f}"
            if feature.kind == "category":
                yield (
                    f"{place}, which training did not see. "
                    f"Such cells ({count}) count as no category."
                )
            else:
                yield f"{place}, which is {_strange(feature)} ({count} such cells)."
        for k, place in self._empty.first.items():
            yield f"{place}, where training had no gaps ({self._empty.counts[k]:,.0f} such cells)."
        odd = sum(
            np.count_nonzero(t.counts * t.noted) - len(t.first)
            for t in (self._empty, self._strange)
        )
        if odd:
            yield f"So it is with {odd:,} more columns."


def _strange(feature: Feature) -> str:
    if feature.kind == "category":
        return f"none of training's categories, {listed(list(filter(None, feature.categories)))}"
    if feature.kind == "text":
        return "without any word that training saw"
    if feature.kind != "number":
        return f"far from the {feature.kind}s of training"
    return f"far from training's range of {amount(feature.low)} to {amount(feature.high)}"
