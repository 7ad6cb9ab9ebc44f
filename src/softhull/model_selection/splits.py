"""One fit's share of the data."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator, LeaveOneOut

from softhull._arrays import Indices, Mask, count_rows
from softhull._sklearn import Arguments
from softhull.engine.devices.lazy import in_memory


class Split(NamedTuple):
    size: int  # the rows of the whole data
    test: Indices
    # The training rows. None stands for all the others, which keeps leave-one-out small in memory.
    listed: Indices | None
    order: Indices | None = None  # for a shuffle: row i has the target of row order[i]
    columns: Indices | None = None  # of X, if not all

    @classmethod
    def of(cls, size: int, train: ArrayLike, test: ArrayLike) -> "Split":
        """From a splitter's indices or masks."""
        rows = np.arange(size)
        training = rows[np.asarray(train)] if np.size(train) else rows[:0]
        held = rows[np.asarray(test)] if np.size(test) else rows[:0]
        split = cls(size, held, None)
        if len(training) + len(held) == size and np.array_equal(training, split.train):
            return split
        return split._replace(listed=training)

    @property
    def train(self) -> Indices:
        if self.listed is not None:
            return self.listed
        others = np.ones(self.size, bool)
        others[self.test] = False
        return others.nonzero()[0]

    def rows(self, part: str) -> Indices:
        """`part` is "test" or "train"."""
        return self.test if part == "test" else self.train

    def sources(self, rows: Indices) -> Indices:
        """The rows of y that hold these rows' targets."""
        return rows if self.order is None else self.order[rows]

    def among(self, kept: Mask) -> "Split":
        train = self.train
        return self._replace(test=self.test[kept[self.test]], listed=train[kept[train]])


def splits_of(splitter: BaseCrossValidator, X: Any, y: Any, arguments: Arguments) -> list[Split]:
    size = count_rows(X)
    if type(splitter) is LeaveOneOut and size > 1:  # Listing its training rows takes size² steps.
        return [Split(size, row, None) for row in np.arange(size)[:, None]]
    splits = [Split.of(size, train, test) for train, test in splitter.split(X, y, **arguments)]
    if not splits:
        raise ValueError("No fits were performed: cv gave no splits.")
    return splits


def numbered_groups(groups: Any, count: int) -> Indices:
    groups = np.asarray(in_memory(groups))
    if groups.shape != (count,):
        raise ValueError(f"groups has shape {groups.shape}, but X has {count} rows.")
    return np.asarray(np.unique(groups, return_inverse=True)[1], np.int64)
