"""LinearSVC, LinearSVR and l1_min_c."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from softhull._arrays import Floats, dense
from softhull._sklearn import Interval, StrOptions, sparse_kind
from softhull.engine.kernels.design import Design
from softhull.engine.models import against_rest
from softhull.engine.training import folds
from softhull.engine.training.calibration import Calibration
from softhull.engine.training.linear import (
    CrammerSinger,
    LinearData,
    LinearFormulation,
    LinearRegression,
    OneAgainstRest,
)
from softhull.estimators import inputs, labels
from softhull.estimators.batching import prediction
from softhull.estimators.docstrings import with_common_parts
from softhull.estimators.linear_base import BaseLinear


@with_common_parts
class LinearSVC(ClassifierMixin, BaseLinear):
    """Linear support vector classification, in place of `sklearn.svm.LinearSVC`.

    `y` may also be a dense or sparse matrix of 0 and 1, with a column for each label.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        Half the weights' squared length, or the sum of their sizes, which makes most of them 0.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        The L1 penalty needs the first.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        Each class against the rest, or all in one problem, which ignores `penalty` and `loss`.
    class_weight : dict or "balanced", default=None
        Factors on C for each class. With more than two classes under "ovr", a class's factor
        applies in its own problem alone. For a label matrix the classes are 0 and 1.
    probability : bool, default=False
        Whether to calibrate probabilities for `predict_proba`, by cross-validation.
    {linear parameters}

    Attributes
    ----------
    {linear attributes}
    classes_
        As in scikit-learn. A class without sample weight is left out.
    probA_, probB_ : arrays with a value for each row of `coef_`
        With `probability`, the sigmoids 1 / (1 + exp(A f + B)). With more than two classes, a
        class's probability is in proportion to exp(-A f - B).
    """

    _standard_name = "LinearSVC"
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseLinear._parameter_constraints,
        "penalty": [StrOptions({"l1", "l2"})],
        "loss": [StrOptions({"hinge", "squared_hinge"})],
        "multi_class": [StrOptions({"ovr", "crammer_singer"})],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "probability": ["boolean"],
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = 0,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = 1000,
        probability: bool = False,
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._store_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self.multi_class == "ovr"
        tags.target_tags.multi_output = False  # whose columns could have any labels
        return tags

    def _formulation(self) -> LinearFormulation:
        if self.multi_class == "crammer_singer":
            return CrammerSinger(float(self.C), squared=False)
        squared = self.loss == "squared_hinge"
        l1 = self.penalty == "l1"
        dual = not l1 if self.dual == "auto" else self.dual
        self._refuse_unless(squared and not dual if l1 else squared or dual, self.penalty)
        return OneAgainstRest(float(self.C), squared, l1)

    def _data(self, design: Design, y: Any, weight: Floats) -> LinearData:
        if (matrix := labels.label_matrix(y, design.count)) is not None:
            if self.multi_class != "ovr":
                raise ValueError(
                    "A label matrix needs multi_class='ovr', since labels do not compete."
                )
            classes = np.arange(matrix.shape[1])
            given = matrix
            factors = labels.label_factors(self, matrix, weight)
            layout = "sparse" if sp.issparse(y) else "dense"
        else:
            classes, given, factors = labels.encoded(self, y, weight)
            present = np.bincount(given, weight) > 0
            if np.count_nonzero(present) < 2:
                raise ValueError(labels.ONE_CLASS_LEFT)
            given = np.maximum(np.cumsum(present) - 1, 0)[given]
            layout = None
            classes = classes[present]
            factors = factors[present]
        fold = None
        if self.probability:
            rows = np.flatnonzero(weight)
            own = np.zeros(len(rows), np.int64) if layout else given[rows]
            fold = np.full(design.count, folds.NEVER)
            fold[rows] = labels.calibration_folds(self, design.source, rows, own)
        return LinearData(design, given, weight, classes, factors, layout, fold)

    @prediction
    def decision_function(self, X: Any) -> Floats:
        """A column for each class or label. With two classes one value, positive for the second."""
        model, values = self._values(X)
        return model.decisions(values)

    @prediction
    def predict(self, X: Any) -> Any:
        """The class of the greatest decision value, or for a label matrix all positive ones."""
        model, values = self._values(X)
        found = model.predictions(values)
        return sparse_kind()(found) if sp.issparse(found) else found

    @available_if(labels.has_probabilities)
    @prediction
    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`. Near a boundary, the greatest may not be `predict`'s."""
        model, values = self._values(X)
        labels.check_calibrated(model)
        return model.probabilities(values)

    @available_if(labels.has_probabilities)
    @prediction
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))

    def _predict_proba_lr(self, X: Any) -> Floats:
        """The sigmoids of the decision values as they are, which programs call in scikit-learn."""
        model, values = self._values(X)
        count = values.shape[1]
        plain = Calibration(-np.ones(count), np.zeros(count))
        return against_rest.probabilities(values, plain, model.matrix)

    def sparsify(self) -> Self:
        """Make `coef_` a CSR matrix, which is smaller if most weights are 0."""
        check_is_fitted(self, "coef_")
        self.coef_ = sparse_kind()(self.coef_)
        return self

    def densify(self) -> Self:
        """Make `coef_` an array again."""
        check_is_fitted(self, "coef_")
        self.coef_ = np.asfortranarray(dense(self.coef_))
        return self


@with_common_parts
class LinearSVR(RegressorMixin, BaseLinear):
    """Linear support vector regression, in place of `sklearn.svm.LinearSVR`.

    `y` may also be a matrix, with a column for each output.

    Parameters
    ----------
    epsilon : float, default=0.0
        The half-width of the tube within which errors cost nothing.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        The error beyond the tube, or its square.
    {linear parameters}

    Attributes
    ----------
    {linear attributes}
    """

    _standard_name = "LinearSVR"
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseLinear._parameter_constraints,
        "epsilon": [Interval(Real, 0, None, closed="left")],
        "loss": [StrOptions({"epsilon_insensitive", "squared_epsilon_insensitive"})],
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float | str = "auto",
        dual: bool | str = "auto",
        verbose: bool | int = 0,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = 1000,
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self) -> LinearRegression:
        squared = self.loss != "epsilon_insensitive"
        self._refuse_unless(squared or bool(self.dual), "l2")
        return LinearRegression(float(self.C), squared, epsilon=float(self.epsilon))

    def _data(self, design: Design, y: Any, weight: Floats) -> LinearData:
        y = inputs.numbers(self, y, design.count)
        return LinearData(
            design, y.reshape(len(y), -1), weight, matrix="dense" * (y.ndim - 1) or None
        )

    @prediction
    def predict(self, X: Any) -> Floats:
        """The predicted target of each row, or a column for each output."""
        model, values = self._values(X)
        return model.decisions(values)


def l1_min_c(
    X: Any,
    y: Any,
    *,
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
) -> float:
    """The C up to which the L1 penalty leaves every weight at 0. It is scikit-learn's function.

    Parameters
    ----------
    X, y
        As for `LinearSVC.fit`, with no sample or class weights.
    loss : {"squared_hinge", "log"}, default="squared_hinge"
        That of LinearSVC, or of logistic regression.
    fit_intercept, intercept_scaling
        Those of the model.
    """
    shared = {"fit_intercept": fit_intercept, "intercept_scaling": intercept_scaling}
    return float(svm.l1_min_c(X, y, loss=loss, **shared))
