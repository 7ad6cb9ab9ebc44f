"""The encoder whose last step is a learned map of each column."""

import math
import time
from typing import Self

import numpy as np

from softhull._arrays import Floats, Indices, Labels, Matrix, dense
from softhull.automatic import metric
from softhull.automatic.rows import in_order_of_need
from softhull.encoding import matrices
from softhull.encoding.columns import Encoder
from softhull.encoding.features import Features
from softhull.encoding.piecewise import PiecewiseLinear
from softhull.engine.kernels.builtin import RBF, DistanceKernel, Laplacian

_MOST_ROWS = 20_000  # to learn from
_MOST_VALUES = 1e7


class LearnedEncoder(Encoder):
    """Its rows suit the kernel at gamma = 1. It leaves out free text.

    For the Laplacian kernel each column's map may bend. For the smooth one it only gets a scale.
    """

    def __init__(
        self,
        features: Features,
        smooth: bool,
        classifies: bool,
        spread_matters: bool = False,
        seed: int = 0,
        max_time: float | None = None,
    ) -> None:
        super().__init__(features)
        self.smooth = smooth
        self.classifies = classifies
        self.spread_matters = spread_matters  # as it does for a quantile
        self.seed = seed
        self.max_time = max_time

    @property
    def kernel(self) -> DistanceKernel:
        return RBF(gamma=1.0) if self.smooth else Laplacian(gamma=1.0)

    def fit(  # type: ignore[override]  # It takes two of the keywords that `Encoder` ignores.
        self,
        X: Matrix,
        y: Labels,
        sample_weight: Floats | None = None,
        units: Indices | None = None,
    ) -> Self:
        """Rows with the same number in `units` are held out together."""
        deadline = time.monotonic() + (self.max_time or math.inf)
        super().fit(X)
        owners = self.encoding_.owners
        texts = [k for k, feature in self.features.others.items() if feature.kind == "text"]
        columns = np.flatnonzero(~np.isin(owners, texts))
        labels = np.unique(y, return_inverse=True)[1] if self.classifies else None
        most = int(min(_MOST_ROWS, _MOST_VALUES / len(columns)))
        rows = np.sort(in_order_of_need(X.shape[0], labels, self.seed)[:most])
        importance = np.ones(len(rows)) if sample_weight is None else sample_weight[rows]
        if labels is None:
            targets = self._standardised(np.asarray(y[rows], np.float64))
        else:
            own = labels[rows]
            classes = int(labels.max()) + 1
            targets = 2.0 * (own[:, None] == np.arange(classes)[classes == 2 :]) - 1
            # A batch needs some rows of a rare class.
            importance = importance / np.bincount(own)[own] ** 0.5
        examples = metric.Examples(
            X=dense(matrices.taken(super().transform(X[rows]), columns)),
            owners=owners[columns],
            targets=targets,
            classifies=self.classifies,
            importance=importance,
            units=None if units is None else units[rows],
        )
        found = metric.learned(examples, self.kernel, not self.smooth, self.seed, deadline)
        level = PiecewiseLinear(np.zeros(1, np.int64), np.array([[0.0, 1.0]]), np.zeros((1, 2)))
        found = found or metric.Metric(level, ridge=1.0, error=1.0, trial_error=1.0)
        self.metric_ = found._replace(maps=found.maps._replace(columns=columns[found.maps.columns]))
        return self

    def _standardised(self, y: Floats) -> Floats:
        y = without_extremes(y)
        columns = [y, np.abs(y - np.median(y))] if self.spread_matters else [y]
        return np.column_stack([(each - each.mean()) / (each.std() or 1.0) for each in columns])

    @property
    def maps_(self) -> PiecewiseLinear:
        return self.metric_.maps

    def transform(self, X: Matrix) -> Matrix:
        return self.metric_.maps(super().transform(X))


def without_extremes(y: Floats) -> Floats:
    """A squared loss would attend to nothing but a few wild targets, which an SVR's does not."""
    low, high = np.quantile(y, [0.02, 0.98])
    reach = 2 * (high - low)
    return np.asarray(y.clip(low - reach, high + reach)) if reach else y
