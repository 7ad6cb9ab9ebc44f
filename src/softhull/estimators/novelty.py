"""OneClassSVM and SVDD."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from softhull._arrays import Floats, Indices, Table, dot
from softhull.estimators import export
from softhull.estimators.base import FRACTION, BaseSVM
from softhull.estimators.docstrings import with_common_parts
from softhull.estimators.inputs import Sample
from softhull.estimators.lazy import blockwise
from softhull.kernels import expansions
from softhull.kernels.formula import Formula
from softhull.kernels.function import Function
from softhull.models.formulations import Ball, OneClass
from softhull.models.training import Machine, Space


class BaseDetector(OutlierMixin, BaseSVM):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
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
        device: Any = "cpu",
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Table, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the region that holds the rows of X. y is ignored.

        A sample weight of k acts as k copies of the row, and 0 as leaving it out.
        """
        return super().fit(X, None, sample_weight)

    def _sample(self, y: Any, weight: Floats) -> Sample:
        rows = np.flatnonzero(weight)
        return Sample(rows, np.zeros(len(rows)), weight[rows], weight[rows])

    @blockwise
    def decision_function(self, X: Table) -> Floats:
        """Negative for a row outside the region."""
        return self._predict_with(X, lambda decisions: decisions[0])

    @blockwise
    def score_samples(self, X: Table) -> Floats:
        """The decision value plus `offset_`: the lower, the more unusual the row."""
        return np.asarray(self.decision_function(X) + self.offset_)

    @blockwise
    def predict(self, X: Table) -> Indices:
        """+1 for a row inside the region or on its boundary, and -1 for one outside."""
        return self._predict_with(
            X, lambda decisions: np.where(decisions[0] >= 0, 1, -1), for_votes=True
        )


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

    def _publish(self, X: Table, sample: Sample, space: Space, machines: list[Machine]) -> None:
        super()._publish(X, sample, space, machines)
        self.offset_ = -self.intercept_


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

    def _formulation(self) -> Ball:
        return Ball(float(self.nu))

    def _check_space(self, space: Space) -> None:
        self._diagonal = np.nan
        if self.kernel == "precomputed":
            diagonal = space.kernel.diagonal
            if np.ptp(diagonal) > 1e-6 * np.abs(diagonal).max():
                raise ValueError(
                    "SVDD needs K(x, x) for new rows, which a precomputed kernel gives only if its "
                    "diagonal is constant. Pass the kernel as a function, or normalise it."
                )
            self._diagonal = float(diagonal.min())

    def _publish(self, X: Table, sample: Sample, space: Space, machines: list[Machine]) -> None:
        (ball,) = machines
        squared_radius = ball.intercept + ball.squared_norm
        if self.kernel == "linear" and space.frame:  # whose origin is not the data's
            ball = ball._replace(normal=space.normal(ball) + space.frame.centre)
        super()._publish(X, sample, space, [ball])
        self.radius_ = max(squared_radius, 0.0) ** 0.5
        self.offset_ = np.array([-squared_radius])
        if ball.normal is not None:
            self.intercept_ = np.array([squared_radius - dot(ball.normal, ball.normal)])

    def _build_expansion(self) -> expansions.Expansion:
        choice = self._choice()
        if self._normals is not None and isinstance(choice, Formula):
            return expansions.DistanceExpansion(choice, self.support_vectors_, self._mixing())
        return super()._build_expansion()

    def _decisions(self, expansion: expansions.Expansion, X: Table, for_votes: bool) -> Floats:
        if self._normals is not None:
            return np.asarray(-self.offset_ - expansion.sums(X))
        own = self._diagonal if self._kernel[0] == "precomputed" else expansion.self_similarity(X)
        score = 2 * expansion.sums(X) - own + self.intercept_ + self.offset_
        return np.asarray(score - self.offset_)  # so that it is `score_samples` less `offset_`

    def _standard_form(self) -> OneClassSVM:
        if self._kernel[0] not in ("rbf", "precomputed"):
            raise ValueError(
                "Other libraries have no SVDD, and it equals a one-class SVM only where K(x, x) is "
                "constant, as with the rbf kernel. Use softhull.save for this model."
            )
        plain: OneClassSVM = export.recast(OneClassSVM, self)
        own = 1.0 if self._kernel[0] == "rbf" else self._diagonal
        plain.dual_coef_, plain.intercept_ = 2 * self.dual_coef_, self.intercept_ - own
        plain.offset_ = -plain.intercept_
        return plain
