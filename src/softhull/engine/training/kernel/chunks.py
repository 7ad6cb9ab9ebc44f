"""Cutting a fit's small subproblems into chunks, and computing each kernel value once for them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from softhull._arrays import Indices, Mask, Reals, spans
from softhull.engine.kernels.grams import Grams, GramSource
from softhull.engine.models import pairs
from softhull.engine.training.decomposition import Decomposition, OneAgainstOne

# These are tuned. A group of classes is closed once it has so many rows, or so many classes. The
# tile between two groups then fits the second cache, and wastes few of a vector's lanes.
_GROUP_ROWS = 600
_GROUP_CLASSES = 48
# A chunk is closed at so many variables, squared sizes of problems, or multiply-adds for its
# tiles. It then takes a few hundredths of a second, which repays its Python and lets Ctrl-C in.
_VARIABLES = 2**15
_SQUARES = 1.6e7
_MULTIPLY_ADDS = 1e9


class Chunk(NamedTuple):
    numbers: Indices  # of its subproblems
    grams: Callable[[], Grams]


def chunks(
    source: GramSource, subproblems: Decomposition, small: Mask, cache_bytes: float
) -> list[Chunk]:
    size = source.stored.size
    numbers = small.nonzero()[0]
    if isinstance(subproblems, OneAgainstOne) and size > _GROUP_ROWS:
        return list(_Tiling(source, subproblems, small, cache_bytes).chunks())
    whole = source.stored.gram(np.arange(size)).reshape(-1)
    each = int(subproblems.sizes.sum()) / len(subproblems)
    parts = spans(len(numbers), min(_VARIABLES / each, _SQUARES / each**2))
    return [Chunk(numbers[part], lambda: source.grams(whole, whole, None)) for part in parts]


class _Tiling:
    """Classes form groups. A tile between two groups serves their pairs alone, and is not kept.

    Those within the groups serve all pairs. They are kept if they fit half of the cache.
    """

    def __init__(
        self, source: GramSource, pairing: OneAgainstOne, small: Mask, cache_bytes: float
    ) -> None:
        self._source = source
        self._pairing = pairing
        self._small = small
        self._classes = [list[int]()]
        rows = 0
        counts = pairing.counts.tolist()
        used = np.bincount(pairing.pairs[:, small].ravel())
        for k in used.nonzero()[0].tolist():
            if rows >= _GROUP_ROWS or len(self._classes[-1]) == _GROUP_CLASSES:
                self._classes.append([])
                rows = 0
            self._classes[-1].append(k)
            rows += counts[k]
        self._rows = list[Indices]()
        self._place = np.zeros((2, len(counts)), np.int64)
        for number, group in enumerate(self._classes):  # Each class has a group, and a place in it.
            runs = [pairing.order[pairing.begins[k] :][: counts[k]] for k in group]
            self._rows.append(np.concatenate(runs))
            sizes = pairing.counts[group]
            self._place[0, group] = number
            self._place[1, group] = sizes.cumsum() - sizes
        self._widths = np.array([len(rows) for rows in self._rows])
        self._kept: tuple[Reals, Indices] | None = None
        if (self._widths**2).sum() * source.stored.dtype.itemsize <= cache_bytes / 2:
            self._kept = self._own(np.arange(len(self._rows)))

    def chunks(self) -> Iterator[Chunk]:
        count = len(self._rows)
        within = ((g, g) for g in range(count))
        between = ((g, h) for g in range(count) for h in range(g + 1, count))
        for tiles in (within, between):
            held = list[tuple[int, int]]()
            numbers = list[Indices]()
            load = 0.0
            for g, h in tiles:
                own = self._pairs_of(g, h)
                if len(own):
                    held.append((g, h))
                    numbers.append(own)
                    sizes = self._pairing.sizes[own]
                    work = self._widths[g] * self._widths[h] * self._source.stored.cost * (g != h)
                    variables = sizes.sum() / _VARIABLES
                    squares = (sizes * sizes).sum() / _SQUARES
                    load += max(variables, squares, work / _MULTIPLY_ADDS)
                if load >= 1:
                    yield self._chunk(held, numbers)
                    held = []
                    numbers = []
                    load = 0.0
            if held:
                yield self._chunk(held, numbers)

    def _pairs_of(self, g: int, h: int) -> Indices:
        first = np.array(self._classes[g])[:, None]
        second = np.array(self._classes[h])
        numbers = pairs.index(first, second, len(self._pairing.counts))[first < second]
        return np.asarray(numbers[self._small[numbers]])

    def _chunk(self, tiles: list[tuple[int, int]], numbers: list[Indices]) -> Chunk:
        return Chunk(np.concatenate(numbers), partial(self._grams, tiles, numbers))

    def _own(self, groups: Indices) -> tuple[Reals, Indices]:
        """The tiles within these groups, and the offset of each group's."""
        offsets = np.zeros(len(self._rows), np.int64)
        values, offsets[groups] = self._source.blocks([(self._rows[g],) * 2 for g in groups])
        return values, offsets

    def _grams(self, tiles: list[tuple[int, int]], numbers: list[Indices]) -> Grams:
        own, own_offsets = self._kept or self._own(np.unique(tiles))
        if tiles[0][0] == tiles[0][1]:
            cross = own
            offsets = own_offsets[[g for g, _ in tiles]]
        else:
            cross, offsets = self._source.blocks([(self._rows[g], self._rows[h]) for g, h in tiles])
        classes = self._pairing.pairs[:, np.concatenate(numbers)]
        groups, begins = self._place[:, classes]
        strides = self._widths[groups]
        places = np.empty((classes.shape[1], 7), np.int64)
        places[:, 0:4:2] = (own_offsets[groups] + begins * (strides + 1)).T
        places[:, 1:4:2] = strides.T
        corners = offsets.repeat([len(own) for own in numbers])
        places[:, 4] = corners + begins[1] * strides[0] + begins[0]
        places[:, 5] = strides[0]
        places[:, 6] = self._pairing.counts[classes[0]]
        return self._source.grams(own, cross, places)
