"""AutoSVC and AutoSVR."""

from abc import abstractmethod
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin, RegressorMixin, TransformerMixin, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from softhull._arrays import Floats, Indices, Labels, Matrix, dense
from softhull._pickling import PickledByPublicName
from softhull._sklearn import StrOptions
from softhull.automatic import reading
from softhull.automatic.choice import Folding, choose
from softhull.automatic.growth import decide_by_probability, grown
from softhull.automatic.preparation import Preparation
from softhull.automatic.rows import Pair, Rows, in_order_of_need
from softhull.automatic.wishes import Clock, Wishes
from softhull.encoding.steps import Step
from softhull.engine.certificate import Certificate
from softhull.engine.models import gradients
from softhull.estimators import inputs, labels
from softhull.estimators.base import QUANTILE
from softhull.estimators.common import Estimator
from softhull.estimators.docstrings import with_common_parts
from softhull.estimators.inputs import Constraints
from softhull.estimators.pipelines import SelfPreparing
from softhull.estimators.reduced import inner_svm
from softhull.estimators.running import computing, jobs_allowed, progress_bar
from softhull.formats import migrations
from softhull.formats.schema import FORMAT, State, require
from softhull.model_selection.splits import numbered_groups

_CHOOSING = 0.35  # of max_time
_IMPORTANCE_ROWS = 250


class _Automatic(PickledByPublicName, TransformerMixin, SelfPreparing):
    _parameter_constraints: ClassVar[Constraints] = {
        "cv": ["cv_object"],
        "scoring": [str, callable, None],
        "random_state": ["random_state"],
        **{
            name: Estimator._parameter_constraints[name]
            for name in ("max_time", "n_jobs", "verbose")
        },
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags

    @abstractmethod
    def _targets(self, y: Any, weight: Floats) -> Labels: ...

    @abstractmethod
    def _wishes(self, seed: int) -> Wishes: ...

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Prepare the columns, choose a model and fit it. If that fails, an earlier fit stays.

        Parameters
        ----------
        X : array, sparse matrix, or pandas or polars frame
            A frame may hold numbers, categories, booleans, dates, text and gaps.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
        groups : array-like of shape (n_samples,), default=None
            Rows of one group, such as a patient's visits, are held out together.
        """
        inputs.check_parameters(self)
        clock = Clock(self.max_time)
        seed = self.random_state
        seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        wishes = self._wishes(int(seed))
        title = f"Fitting {type(self).__name__}"
        with computing(jobs_allowed(self.n_jobs)), progress_bar(title, self.verbose) as progress:
            table = reading.training_table(X)
            rows = self._rows(table, y, sample_weight, groups)
            folding = self._folding(rows, groups)
            choice = choose(rows, folding, wishes, Clock(clock.share(_CHOOSING)), progress)
            model, some = grown(choice.svm, rows, choice.encoder.transform, clock, wishes.seed)
            if wishes.probability:
                decide_by_probability(model)
            preparation = Preparation.of(choice.encoder, table)
            typical = rows.X[in_order_of_need(len(rows), None, wishes.seed)[:_IMPORTANCE_ROWS]]
            squares = gradients.sensitivities(
                inner_svm(model)._model, choice.encoder.transform(typical)
            )
        by_column = np.bincount(preparation.owners, squares, preparation.columns)
        self._show(model, preparation, gradients.as_importances(by_column.astype(np.float64)), some)
        return self

    def _rows(self, table: reading.Table, y: Any, sample_weight: Any, groups: Any) -> Rows:
        count = table.X.shape[0]
        weight = inputs.weights(sample_weight, count)
        if y is not None and inputs.has_columns(y):
            raise ValueError(
                f"{type(self).__name__} predicts one column, but y has shape {np.shape(y)}. Use "
                "scikit-learn's MultiOutputClassifier or MultiOutputRegressor around it."
            )
        return Rows(
            table.features,
            table.X,
            self._targets(y, weight),
            is_classifier(self),
            None if sample_weight is None else weight,
            None if groups is None else numbered_groups(groups, count),
        )

    def _folding(self, rows: Rows, groups: Any) -> Folding:
        if isinstance(self.cv, Integral):
            check_cv(self.cv)  # which refuses fewer than two
        if self.cv is None or isinstance(self.cv, Integral):
            return Folding(folds=None if self.cv is None else int(self.cv))
        every = np.arange(len(rows))
        splits = check_cv(self.cv).split(rows.X, rows.y, groups)
        return Folding([Pair(every[train], every[test]) for train, test in splits])

    def _show(
        self, model: Any, preparation: Preparation, importances: Floats, rows: Indices | None
    ) -> None:
        self.estimator_ = model
        self._preparation = preparation
        self.feature_importances_ = importances
        self.training_rows_ = rows
        self.n_features_in_ = preparation.columns
        self.__dict__.pop("feature_names_in_", None)
        if preparation.names is not None:
            self.feature_names_in_ = np.array(preparation.names, object)

    @property
    def _steps(self) -> list[Step]:
        return self._preparation.steps

    @property
    def certificate_(self) -> Certificate:
        found: Certificate = self.estimator_.certificate_
        return found

    def transform(self, X: Any) -> Matrix:
        """The rows as `estimator_` takes them."""
        check_is_fitted(self)
        parts = list(self._preparation.batches(X, type(self).__name__))
        found: Matrix = (
            sp.vstack(parts, "csr")
            if sp.issparse(parts[0])
            else np.vstack([dense(part) for part in parts])
        )
        return found

    def _answers(self, method: str, X: Any) -> Any:
        check_is_fitted(self)
        batches = self._preparation.batches(X, type(self).__name__)
        return np.concatenate([getattr(self.estimator_, method)(rows) for rows in batches])

    def __getstate__(self) -> State:
        state = {**vars(self), "_format": FORMAT}
        if "_preparation" in state:
            state["_preparation"] = self._preparation.stored()
        return state

    def __setstate__(self, stored: State) -> None:
        state = migrations.automatic(stored)
        del state["_format"]
        if "_preparation" in state:
            taken = state["estimator_"].n_features_in_
            state["_preparation"] = Preparation.restored(state["_preparation"], taken)
        self.__dict__.update(state)

    def _stored_in_a_file(self) -> State:
        """Without the SVM. A splitter, a scorer or a generator is no part of the model."""
        check_is_fitted(self)
        plain = int, float, str, dict, type(None)
        parameters = {k: v for k, v in self.get_params(deep=False).items() if isinstance(v, plain)}
        return {
            "_format": FORMAT,
            "parameters": parameters,
            "preparation": self._preparation.stored(),
            "feature_importances_": self.feature_importances_,
            "training_rows_": self.training_rows_,
        }

    @classmethod
    def _from_a_file(cls, stored: State) -> Self:
        """It is checked in full. The SVM has been restored."""
        state = migrations.automatic(stored)
        model = cls()
        parameters = state.get("parameters", 0)
        require(isinstance(parameters, dict), "the parameters")
        require(parameters.keys() <= model.get_params().keys(), "the parameters")
        model.set_params(**parameters)
        inputs.check_parameters(model)
        svm = state["estimator_"]
        kinds = (each.__sklearn_tags__().estimator_type for each in (model, svm))
        require(len(set(kinds)) == 1 and not inner_svm(svm)._kernel_type().pairwise, "the SVM")
        preparation = Preparation.restored(state.get("preparation"), svm.n_features_in_)
        importances = state.get("feature_importances_", ())
        require(_is_vector(importances, np.float64), "feature_importances_")
        require(len(importances) == preparation.columns, "feature_importances_")
        rows = state.get("training_rows_")
        require(rows is None or _is_vector(rows, np.int64), "training_rows_")
        model._show(svm, preparation, importances, rows)
        return model


def _is_vector(value: object, dtype: type) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype == dtype


@with_common_parts
class AutoSVC(ClassifierMixin, _Automatic):
    """A classifier for any table, which needs no preparation and no parameters.

    It learns a monotone map of each column, and chooses the kernel and its parameters on held-out
    rows. The result is one certified SVM.

    Parameters
    ----------
    class_weight : dict or "balanced", default=None
    probability : bool, default=False
        Whether to give `predict_proba`. Then `predict` gives the most probable class.
    {automatic parameters and attributes}
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_Automatic._parameter_constraints,
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "probability": ["boolean"],
    }

    def __init__(
        self,
        *,
        class_weight: labels.ClassWeight = None,
        probability: bool = False,
        cv: Any = None,
        scoring: Any = None,
        max_time: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.class_weight = class_weight
        self.probability = probability
        self.cv = cv
        self.scoring = scoring
        self.max_time = max_time
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _targets(self, y: Any, weight: Floats) -> Labels:
        _refuse_gaps(y)
        classes, positions, factors = labels.encoded(self, y, weight)
        if len(np.unique(positions[weight * factors[positions] > 0])) < 2:
            raise ValueError(labels.ONE_CLASS_LEFT)
        return classes[positions]

    def _wishes(self, seed: int) -> Wishes:
        return Wishes(
            self.class_weight, self.probability, scoring=self.scoring, seed=seed, n_jobs=self.n_jobs
        )

    @property
    def classes_(self) -> Labels:
        found: Labels = self.estimator_.classes_
        return found

    def predict(self, X: Any) -> Labels:
        """The class of each row."""
        return np.asarray(self._answers("predict", X))

    def decision_function(self, X: Any) -> Floats:
        """With two classes, a value that is positive for the second. With more, one for each."""
        return np.asarray(self._answers("decision_function", X))

    @available_if(labels.has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """A column of probabilities for each of `classes_`."""
        return np.asarray(self._answers("predict_proba", X))

    @available_if(labels.has_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))


@with_common_parts
class AutoSVR(RegressorMixin, _Automatic):
    """A regression for any table, which needs no preparation and no parameters.

    It learns a monotone map of each column, and chooses the kernel and its parameters on held-out
    rows. The result is one certified SVM.

    Parameters
    ----------
    quantile : float, default=0.5
        The share of the targets that is to lie below the prediction.
    {automatic parameters and attributes}
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_Automatic._parameter_constraints,
        "quantile": QUANTILE,
    }

    def __init__(
        self,
        *,
        quantile: float = 0.5,
        cv: Any = None,
        scoring: Any = None,
        max_time: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.quantile = quantile
        self.cv = cv
        self.scoring = scoring
        self.max_time = max_time
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _targets(self, y: Any, weight: Floats) -> Labels:
        _refuse_gaps(y)
        return inputs.numbers(self, y, len(weight))

    def _wishes(self, seed: int) -> Wishes:
        return Wishes(quantile=self.quantile, scoring=self.scoring, seed=seed, n_jobs=self.n_jobs)

    def predict(self, X: Any) -> Floats:
        """The predicted target of each row."""
        return np.asarray(self._answers("predict", X))


def _refuse_gaps(y: Any) -> None:
    if y is None:
        return
    values = np.asarray(y, object if isinstance(y, list) else None).ravel()
    if values.dtype == object:
        gaps = np.array(
            [not isinstance(v, str) and str(v) in ("None", "nan", "<NA>") for v in values]
        )
    else:
        gaps = values != values
    if gaps.any():
        raise ValueError(
            f"Input y contains NaN or gaps, in {gaps.sum():,} rows from row {gaps.argmax()} on. "
            "Leave those rows out."
        )
