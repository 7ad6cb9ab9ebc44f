"""ReducedSet."""

import math
from collections.abc import Callable
from copy import deepcopy
from numbers import Integral
from typing import Any, ClassVar, Self, cast

from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from softhull._pickling import PickledByPublicName
from softhull._sklearn import HasMethods, Interval
from softhull.engine.kernels.base import BuiltInKernel
from softhull.engine.training.kernel.space import KernelSpace
from softhull.engine.training.reduced.space import ReducedSpace
from softhull.engine.training.trainer import Trainer
from softhull.estimators import converter, inputs, views
from softhull.estimators.base import BaseSVM
from softhull.estimators.batching import Method
from softhull.estimators.classifiers import SVC, NuSVC
from softhull.estimators.common import Estimator
from softhull.estimators.inputs import Constraints
from softhull.estimators.regressors import SVR, NuSVR
from softhull.estimators.running import report
from softhull.formats import migrations
from softhull.formats.schema import FORMAT, State

MOST_VECTORS = 10_000  # Each of its square matrices then takes 800 MB.


def _offered(name: str) -> Callable[[Method], Method]:
    return cast(
        Callable[[Method], Method],
        available_if(lambda self: hasattr(getattr(self, "_svm", self.estimator), name)),
    )


def _shown(name: str) -> property:
    return property(lambda self: getattr(self._fitted_svm(), name))


class ReducedSet(PickledByPublicName, MetaEstimatorMixin, BaseEstimator):
    """A small SVM: the best model in the span of at most `n_vectors` vectors.

    The vectors are chosen from an exact fit of some rows, and for the rbf and poly kernels then
    moved. The SVM's own objective is minimised over all rows, in memory that does not grow with
    rows times vectors. It is not the exact SVM; docs/reduced.md says what it gives up.

    Parameters
    ----------
    estimator : SVC, NuSVC, SVR or NuSVR
        With a built-in kernel and a finite C. Its parameters all apply, but `tol` bounds the
        relative duality gap, and `warm_start` is ignored.
    n_vectors : int, default=500
        The most vectors, which all classes and outputs share. The limit is 10,000.

    Attributes
    ----------
    vectors_ : array or sparse matrix of shape (vectors, n_features)
    dual_coef_ : ndarray of shape (functions, vectors)
        A function is dual_coef_ @ K(vectors_, x) + intercept_. There is one for each output, or as
        the estimator has them: for each pair of classes, or each class or label.
    coef_ : ndarray of shape (functions, n_features)
        The weights on the features, for the linear kernel alone.
    intercept_ : ndarray of shape (functions,)
    certificate_ : Certificate
        Of the problem that is restricted to these vectors. If that is solved, its reason is
        "restricted", and never "optimal".
    classes_, gamma_, epsilon_, n_iter_, n_features_in_, feature_names_in_, feature_importances_
        As the estimator's.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        "estimator": [HasMethods("fit")],
        "n_vectors": [Interval(Integral, 1, MOST_VECTORS, closed="both")],
    }

    vectors_ = _shown("support_vectors_")
    dual_coef_ = _shown("dual_coef_")
    intercept_ = _shown("intercept_")
    certificate_ = _shown("certificate_")
    classes_ = _shown("classes_")
    gamma_ = _shown("gamma_")
    epsilon_ = _shown("epsilon_")
    n_iter_ = _shown("n_iter_")
    n_features_in_ = _shown("n_features_in_")
    feature_names_in_ = _shown("feature_names_in_")
    coef_ = _shown("coef_")
    feature_importances_ = _shown("feature_importances_")

    def __init__(self, estimator: SVC | NuSVC | SVR | NuSVR, n_vectors: int = 500) -> None:
        self.estimator = estimator
        self.n_vectors = n_vectors

    def __sklearn_tags__(self) -> Tags:
        return deepcopy(get_tags(self.estimator))

    def __sklearn_is_fitted__(self) -> bool:
        return "_svm" in vars(self)

    def _fitted_svm(self) -> BaseSVM:
        """A copy of the estimator that predicts with the reduced model."""
        check_is_fitted(self)
        svm: BaseSVM = self._svm
        return svm

    @classmethod
    def _around(cls, svm: BaseSVM, n_vectors: int) -> Self:
        """For a stored one."""
        model = cls(clone(svm), n_vectors)
        model._svm = svm
        return model

    def _check_parameters(self) -> None:
        inputs.check_parameters(self)
        svm = self.estimator
        if not isinstance(svm, SVC | NuSVC | SVR | NuSVR):
            raise TypeError(
                "ReducedSet takes softhull's SVC, NuSVC, SVR or NuSVR, not "
                f"{type(svm).__module__}.{type(svm).__name__}. In a pipeline, it takes the "
                "SVM's place."
            )
        if type(svm).fit is not Estimator.fit:
            raise TypeError(f"ReducedSet would skip {type(svm).__name__}'s own fit.")
        inputs.check_parameters(svm)
        if not issubclass(svm._kernel_type(), BuiltInKernel):
            raise ValueError(
                "ReducedSet needs a built-in kernel, not a function or a precomputed one."
            )
        if math.isinf(getattr(svm, "C", 1)):
            raise ValueError("ReducedSet needs a finite C: few vectors may allow no hard margin.")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. X may be a read-only memory map or, with device="dask", a Dask array.

        The arguments are the estimator's. If this fails, an earlier fit stays as it was.
        """
        self._check_parameters()
        svm = clone(self.estimator)
        with svm._training(X, y, sample_weight) as task:
            whole = cast(KernelSpace, task.space)
            space = ReducedSpace(
                cast(BuiltInKernel, whole.kernel), int(self.n_vectors), whole.device
            )
            (fit,) = Trainer(space, task.settings).fit([svm._formulation()], task.data)
        views.show(svm, fit.model)
        self._svm = svm
        report(fit)
        return self

    def predict(self, X: Any) -> Any:
        """As the estimator's."""
        return self._fitted_svm().predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, or R² for regression."""
        return float(self._fitted_svm().score(X, y, sample_weight))

    @_offered("decision_function")
    def decision_function(self, X: Any) -> Any:
        """As the estimator's."""
        return self._fitted_svm().decision_function(X)

    @_offered("predict_proba")
    def predict_proba(self, X: Any) -> Any:
        """As the estimator's, which needs probability=True."""
        return self._fitted_svm().predict_proba(X)

    @_offered("predict_log_proba")
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        return self._fitted_svm().predict_log_proba(X)

    def __getstate__(self) -> State:
        state = {**vars(self), "_format": FORMAT}
        if "_svm" in state:
            state["svm"] = state.pop("_svm")
        return state

    def __setstate__(self, stored: State) -> None:
        state = migrations.reduced_set(stored)
        del state["_format"]
        if "svm" in state:
            self._svm = state.pop("svm")
        self.__dict__.update(state)


def inner_svm(model: BaseEstimator) -> BaseEstimator:
    """The estimator that holds a model's fit."""
    return model._fitted_svm() if isinstance(model, ReducedSet) else model


converter.register(ReducedSet)
