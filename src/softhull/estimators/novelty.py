"""OneClassSVM and SVDD."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from softhull._arrays import Floats, Indices, Rows
from softhull.engine.kernels.base import Function
from softhull.engine.models.model import Model
from softhull.engine.training.data import TrainingData, UnlabelledData
from softhull.engine.training.formulations.novelty import OneClass, SmallestBall
from softhull.estimators.base import FRACTION, BaseSVM
from softhull.estimators.batching import prediction
from softhull.estimators.docstrings import with_common_parts
from softhull.estimators.inputs import Constraints
from softhull.estimators.views import View
from softhull.formats.state import Kind

if TYPE_CHECKING:
    import torch


class BaseDetector(OutlierMixin, BaseSVM):
    offset_ = View()

    _kind: ClassVar[Kind] = "region"
    _standard_name = "OneClassSVM"
    _parameter_constraints: ClassVar[Constraints] = {
        **BaseSVM._parameter_constraints,
        "nu": FRACTION,
    }

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Function = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: "str | torch.device" = "cpu",
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the region that holds the rows of X. y is ignored.

        A sample weight of k acts as k copies of the row, and 0 as leaving it out.
        """
        return super().fit(X, None, sample_weight)

    def _data(self, X: Rows, y: Any, weight: Floats) -> TrainingData:
        rows = np.flatnonzero(weight)
        return UnlabelledData(X, rows, np.zeros(len(rows)), weight[rows])

    @prediction
    def decision_function(self, X: Any) -> Floats:
        """Negative for a row outside the region."""
        return self._apply(Model.values, X)

    @prediction
    def score_samples(self, X: Any) -> Floats:
        """The decision value plus `offset_`: the lower, the more unusual the row."""
        return np.asarray(self.decision_function(X) + self.offset_)

    @prediction
    def predict(self, X: Any) -> Indices:
        """+1 for a row inside the region or on its boundary, and -1 for one outside."""
        return np.asarray(self._apply(Model.predict, X))


@with_common_parts
class OneClassSVM(BaseDetector):
    """Novelty detection by a plane that parts the rows from the origin in feature space.

    It takes the place of `sklearn.svm.OneClassSVM`.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training weight is rejected.
    {kernel parameters}

    Attributes
    ----------
    {attributes}
    offset_ : ndarray of shape (1,)
        The least score of a row inside the region.
    """

    def _formulation(self) -> OneClass:
        return OneClass(float(self.nu))


@with_common_parts
class SVDD(BaseDetector):
    """Novelty detection by the smallest ball around most rows in feature space.

    A row's score is minus its squared distance from the centre, which is the mean of the support
    vectors under `dual_coef_`. The decision value is that plus the squared radius:
    2 K(x, support vectors) @ dual_coef_ - K(x, x) + intercept_. For the linear kernel, `coef_` is
    the centre. A precomputed kernel must have a constant diagonal, which is taken for K(x, x).

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training weight lies outside the ball.
    {kernel parameters}

    Attributes
    ----------
    {attributes}
    radius_ : float
        The radius of the ball.
    offset_ : ndarray of shape (1,)
        Minus the squared radius.
    """

    _kind = "ball"

    def _formulation(self) -> SmallestBall:
        return SmallestBall(float(self.nu))
