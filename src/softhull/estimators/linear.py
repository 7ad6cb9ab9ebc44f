"""LinearSVC, LinearSVR and l1_min_c."""

from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self, cast

import numpy as np
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from softhull._arrays import Floats, Labels, Rows, Sparse, dense
from softhull._sklearn import Interval, StrOptions, sparse_kind
from softhull.engine.kernels.design import Design
from softhull.engine.models.model import Model
from softhull.engine.models.readouts import Calibration, Classes
from softhull.engine.training import folds
from softhull.engine.training.data import AgainstRestData, JointData, TrainingData
from softhull.engine.training.formulations.base import Formulation
from softhull.engine.training.formulations.classification import CClassification, CrammerSinger
from softhull.engine.training.formulations.regression import EpsilonRegression, QuantileRegression
from softhull.estimators import inputs, labels
from softhull.estimators.base import QUANTILE
from softhull.estimators.batching import prediction
from softhull.estimators.docstrings import with_common_parts
from softhull.estimators.inputs import Constraints
from softhull.estimators.labels import ClassWeight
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
    _parameter_constraints: ClassVar[Constraints] = {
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
        class_weight: ClassWeight = None,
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self.multi_class == "ovr"
        tags.target_tags.multi_output = False  # whose columns could have any labels
        return tags

    def _has_l1_penalty(self) -> bool:
        return bool(self.penalty == "l1" and self.multi_class == "ovr")

    def _formulation(self) -> Formulation:
        if self.multi_class == "crammer_singer":
            return CrammerSinger(float(self.C))
        squared = self.loss == "squared_hinge"
        l1 = self.penalty == "l1"
        dual = not l1 if self.dual == "auto" else self.dual
        self._refuse_unless(squared and not dual if l1 else squared or dual, self.penalty)
        return CClassification(float(self.C), squared)

    def _data(self, design: Design, y: Any, weight: Floats) -> AgainstRestData:
        matrix = labels.label_matrix(y, design.count)
        if matrix is None:
            data = self._of_classes(design, y, weight)
        elif self.multi_class == "ovr":
            data = labels.multilabel_data(self, design.source, matrix, weight)
        else:
            raise ValueError("A label matrix needs multi_class='ovr', since labels do not compete.")
        if not self.probability:
            return data
        rows = np.flatnonzero(weight)
        fold = np.full(design.count, folds.NEVER)
        fold[rows] = labels.calibration_folds(self, design.source, rows, data.y[rows])
        return replace(data, fold=fold)

    def _of_classes(self, design: Design, y: Any, weight: Floats) -> AgainstRestData:
        classes, positions, factors = labels.encoded(self, y, weight)
        present = np.bincount(positions, weight) > 0
        if np.count_nonzero(present) < 2:
            raise ValueError(labels.ONE_CLASS_LEFT)
        # The rows of a class without weight count for nothing, so any class serves for them.
        positions = np.maximum(np.cumsum(present) - 1, 0)[positions]
        classes = classes[present]
        factors = factors[present]
        ones = np.ones(len(classes))
        labelled = design.source, design.everything, positions, weight, classes
        if len(classes) == 2:
            return AgainstRestData(*labelled, class_weight=ones, factors=factors[None])
        if self.multi_class == "crammer_singer":
            return JointData(*labelled, class_weight=factors, factors=np.ones((len(ones), 2)))
        # As in LIBLINEAR, a class's weight applies in its own problem alone.
        return AgainstRestData(
            *labelled, class_weight=ones, factors=np.column_stack([ones, factors])
        )

    @prediction
    def decision_function(self, X: Any) -> Floats:
        """A column for each class or label. With two classes one value, positive for the second."""
        return self._apply(Model.scores, X)

    @prediction
    def predict(self, X: Any) -> Labels | Sparse:
        """The class of the greatest decision value, or for a label matrix all positive ones."""
        found = self._apply(Model.predict, X)
        return sparse_kind()(found) if sp.issparse(found) else found

    @available_if(labels.has_probabilities)
    @prediction
    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`. Near a boundary, the greatest may not be `predict`'s."""
        labels.check_calibrated(self._model)
        return self._apply(Model.probabilities, X)

    @available_if(labels.has_probabilities)
    @prediction
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))

    def _predict_proba_lr(self, X: Any) -> Floats:
        """The sigmoids of the decision values as they are, which programs call in scikit-learn."""

        def sigmoids(model: Model, rows: Rows) -> Floats:
            count = len(model.intercept)
            plain = Calibration(-np.ones(count), np.zeros(count))
            return model.apply(
                rows, replace(cast(Classes, model.readout), calibration=plain).probabilities
            )

        return self._apply(sigmoids, X)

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
    quantile : float, default=0.5
        The share of the targets that is to lie below the prediction. Errors then cost 2 * quantile
        where the prediction is too low, and 2 * (1 - quantile) where it is too high.
        Any but 0.5 needs the loss that is not squared.
    {linear parameters}

    Attributes
    ----------
    {linear attributes}
    """

    _standard_name = "LinearSVR"
    _parameter_constraints: ClassVar[Constraints] = {
        **BaseLinear._parameter_constraints,
        "epsilon": [Interval(Real, 0, None, closed="left")],
        "quantile": QUANTILE,
        "loss": [StrOptions({"epsilon_insensitive", "squared_epsilon_insensitive"})],
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        quantile: float = 0.5,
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

    def _formulation(self) -> EpsilonRegression:
        squared = self.loss != "epsilon_insensitive"
        self._refuse_unless(squared or bool(self.dual), "l2")
        if self.quantile == 0.5:
            return EpsilonRegression(float(self.C), float(self.epsilon), squared)
        if squared:
            raise ValueError(
                f"quantile={self.quantile} needs loss='epsilon_insensitive'. Unequal costs on "
                "squared errors would give an expectile, which is no quantile."
            )
        return QuantileRegression(float(self.C), float(self.epsilon), quantile=float(self.quantile))

    def _data(self, design: Design, y: Any, weight: Floats) -> TrainingData:
        targets = inputs.numbers(self, y, design.count)
        return TrainingData(design.source, design.everything, targets, weight)

    @prediction
    def predict(self, X: Any) -> Floats:
        """The predicted target of each row, or a column for each output."""
        return self._apply(Model.values, X)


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
