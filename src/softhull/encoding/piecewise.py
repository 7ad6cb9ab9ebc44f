"""A monotone map of each column, in straight pieces."""

from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats, Indices, Matrix, dense
from softhull.encoding import matrices


class PiecewiseLinear(NamedTuple):
    """Result j comes from column columns[j], and is heights[j, s] where that is knots[j, s].

    It is level beyond the first and last knot. A column with fewer knots than others repeats its
    last one.
    """

    columns: Indices  # ascending
    knots: Floats
    heights: Floats

    def __call__(self, X: Matrix) -> Floats:
        out = np.asfortranarray(dense(matrices.taken(X, self.columns)))
        for column, knots, heights in zip(out.T, self.knots, self.heights, strict=True):
            column[:] = np.interp(column, knots, heights)
        return np.ascontiguousarray(out)

    def is_usable(self) -> bool:
        columns, knots, heights = self
        if not all(isinstance(array, np.ndarray) for array in self):
            return False
        typed = columns.dtype == np.int64 and knots.dtype == heights.dtype == np.float64
        if not (typed and knots.ndim == 2 and knots.shape == heights.shape and knots.shape[1] > 1):
            return False
        if not (columns.shape == knots.shape[:1] and len(columns) and columns[0] >= 0):
            return False
        finite = np.isfinite(knots).all() and np.isfinite(heights).all()
        return bool(finite and (np.diff(columns) > 0).all() and (np.diff(knots) >= 0).all())

    @property
    def slopes(self) -> Floats:
        """Of each piece, and 0 for one of no length."""
        lengths = np.diff(self.knots)
        return np.asarray(np.diff(self.heights) / np.where(lengths > 0, lengths, np.inf))
