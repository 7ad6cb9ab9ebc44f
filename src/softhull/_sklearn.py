"""Every private name of scikit-learn's that softhull needs, and how its releases differ."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import ModuleType
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias, cast

import numpy as np
import scipy.sparse as sp
import sklearn
from numpy.typing import NDArray
from sklearn import svm
from sklearn.base import BaseEstimator, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics._scorer import _PassthroughScorer, _Scorer
from sklearn.model_selection._search import BaseSearchCV
from sklearn.svm import _classes
from sklearn.utils import _safe_indexing as take  # which its API reference lists

# Its estimator checks read these, and programs catch the error that they raise.
from sklearn.utils._param_validation import (
    HasMethods,
    Hidden,
    Interval,
    StrOptions,
    validate_parameter_constraints,
)

from softhull._arrays import Floats, Result, Rows, Sparse

try:
    from sklearn.callback import with_callbacks
except ImportError:  # before 1.9

    def with_callbacks(method: Result) -> Result:
        return method


__all__ = [
    "BaseSearchCV",
    "HasMethods",
    "Hidden",
    "Interval",
    "StrOptions",
    "take",
    "validate_parameter_constraints",
    "with_callbacks",
]

Scorer: TypeAlias = Callable[..., Any]  # the user's, which gives a number or a dict of them
Results: TypeAlias = dict[str, Any]  # `cv_results_`, whose columns hold the user's parameters
Arguments: TypeAlias = dict[str, Any]  # the user's keywords, for `fit`, a splitter or a scorer

# Its own classes, whatever `sklearn.svm` has been patched to hand out. Pickles name this module.
SVMS = {
    name: getattr(_classes, name)
    for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR")
}


def hand_out(classes: Mapping[str, type]) -> None:
    vars(svm).update(classes)


def is_replaced_by(model: object, kind: type) -> bool:
    """Whether `sklearn.svm` now hands out `kind` in the place of this model's class."""
    name = kind.__name__
    return name in SVMS and vars(svm)[name] is kind and isinstance(model, SVMS[name])


@contextmanager
def unpatched() -> Iterator[None]:
    former = {name: getattr(svm, name) for name in SVMS}
    hand_out(SVMS)
    try:
        yield
    finally:
        hand_out(former)


def sparse_kind() -> Callable[[object], Sparse]:
    """The class of CSR matrix that it is configured for, which is a choice from 1.9 on."""
    arrays = sklearn.get_config().get("sparse_interface") == "sparray"
    return cast(Callable[[object], Sparse], sp.csr_array if arrays else sp.csr_matrix)


def arff() -> ModuleType:
    """The copy of liac-arff that it ships. SciPy's reader takes no text, and no sparse rows."""
    from sklearn.externals import _arff

    return cast(ModuleType, _arff)


def check_parameters(theirs: BaseEstimator) -> None:
    theirs._validate_params()


def output_container(transformer: BaseEstimator) -> object:
    """What `set_output` was given, or None."""
    return getattr(transformer, "_sklearn_output_config", {}).get("transform")


def columns_of_part(fitted: BaseEstimator, name: str) -> list[int]:
    """The positions of those that a ColumnTransformer gives to one of its parts."""
    return list(fitted._transformer_to_input_indices[name])


def target_dimensions(fitted: TransformedTargetRegressor) -> int:
    """Those of the y that it was fitted on, which its predictions have too."""
    return int(fitted._training_dim)


def with_scaled_target(
    regressor: BaseEstimator, scaler: BaseEstimator, dimensions: int
) -> TransformedTargetRegressor:
    """A fitted one, from its fitted parts."""
    model = TransformedTargetRegressor(clone(regressor), transformer=clone(scaler))
    vars(model).update(regressor_=regressor, transformer_=scaler, _training_dim=dimensions)
    if hasattr(regressor, "feature_names_in_"):
        model.feature_names_in_ = regressor.feature_names_in_
    return model


class HiddenFit(NamedTuple):
    """What one of its kernel SVMs knows beyond its public attributes."""

    gamma: float
    prob_a: Floats
    prob_b: Floats
    rows: Rows  # for a kernel function


def hidden_fit(theirs: BaseEstimator) -> HiddenFit:
    return HiddenFit(
        gamma=theirs._gamma,
        prob_a=getattr(theirs, "_probA", np.empty(0)),
        prob_b=getattr(theirs, "_probB", np.empty(0)),
        rows=getattr(theirs, "_BaseLibSVM__Xfit", ()),
    )


def complete_fit(
    theirs: BaseEstimator,
    sign: int,
    gamma: float,
    n_support: NDArray[np.int32],
    sigmoids: tuple[Floats, Floats],
    rows: Rows | None,
) -> None:
    """Give one of its kernel SVMs, which has its public attributes, the private ones too.

    Those hold LIBSVM's own coefficients, which are the public ones times `sign`.
    """
    calibrated = bool(len(sigmoids[0]))
    if "probability" in theirs.get_params():  # It is deprecated in 1.9, and to go in 1.11.
        theirs.probability = calibrated or type(theirs)().probability
    vars(theirs).update(
        _dual_coef_=theirs.dual_coef_ * sign,
        _intercept_=theirs.intercept_ * sign,
        _sparse=sp.issparse(theirs.support_vectors_),
        _gamma=gamma,
        _n_support=n_support,
        _num_iter=np.atleast_1d(theirs.n_iter_),
        _probA=sigmoids[0].copy(),
        _probB=sigmoids[1].copy(),
        _effective_probability=calibrated,
    )
    if rows is not None:
        theirs._BaseLibSVM__Xfit = rows


class CallbackContext(Protocol):
    """What tells a fit's callbacks of its tasks, from 1.9 on."""

    def subcontext(self, **details: object) -> "CallbackContext": ...
    def propagate_callback_context(self, inner: object) -> AbstractContextManager[object]: ...
    def call_on_fit_task_begin(self, **details: object) -> None: ...
    def call_on_fit_task_end(self, **details: object) -> None: ...


class Scorers(NamedTuple):
    all_at_once: Scorer
    by_name: dict[str, Scorer] | None  # if there are several
    deciding: str  # the name of the metric that chooses the best candidate


class Metric(NamedTuple):
    """What a scorer computes: its sign times function(y, a method's answers, **options)."""

    function: Callable[..., float]
    sign: int
    options: Arguments
    methods: tuple[str, ...]  # of which it asks the first that the estimator has


def metric_of(scorer: Any) -> Metric | None:
    """None unless `make_scorer` made it."""
    if type(scorer) is not _Scorer:
        return None
    methods = scorer._response_method
    methods = (methods,) if isinstance(methods, str) else tuple(methods)
    return Metric(scorer._score_func, scorer._sign, scorer._kwargs, methods)


def scorers_in(scorer: Scorer) -> dict[str, Scorer] | None:
    """By name, if it has several."""
    return getattr(scorer, "_scorers", None)


def is_own_score(scorer: Scorer) -> bool:
    """Whether it just calls the estimator's `score`."""
    return isinstance(scorer, _PassthroughScorer)


class Routed(NamedTuple):
    """The arguments of a search's `fit`, by where they go."""

    estimator: Arguments
    splitter: Arguments
    scorer: Arguments
    callbacks: Arguments  # by the hooks "begin" and "end"


class _NoCallbacks:
    """The context of a fit's callbacks, in a release that has none."""

    def subcontext(self, **_: object) -> "_NoCallbacks":
        return self

    def propagate_callback_context(self, inner: object) -> AbstractContextManager[object]:
        return nullcontext()

    def call_on_fit_task_begin(self, **_: object) -> None:
        pass

    call_on_fit_task_end = call_on_fit_task_begin


class Search(BaseSearchCV):
    """GridSearchCV's base, which gives `cv_results_`, routing and the best estimator's methods."""

    _parameter_constraints: ClassVar[dict[str, list[object]]] = BaseSearchCV._parameter_constraints

    def _usual_scorer(self) -> Scorer | None:
        """For a search with no `scoring`. None leaves it to the estimator's `score`."""
        return None

    def _get_scorers(self) -> tuple[Scorer, str]:
        usual = self._usual_scorer() if self.scoring is None else None
        return (usual, "score") if usual else super()._get_scorers()

    def _scorers(self) -> Scorers:
        scorer, metric = self._get_scorers()
        return Scorers(scorer, scorers_in(scorer), metric)

    def _routed(self, params: Arguments) -> Routed:
        routed = self._get_routed_params_for_fit(params)
        weight = params.get("sample_weight")
        unasked = None if weight is None else {"sample_weight": weight}
        # From 1.10 on, callbacks get only what they ask for.
        hooks = {
            hook: routed.callback[f"on_fit_task_{hook}"] if "callback" in routed else unasked
            for hook in ("begin", "end")
        }
        parts = routed.estimator.fit, routed.splitter.split, routed.scorer.score, hooks
        return Routed(*map(dict, parts))

    def _table(self, params: list[Arguments], splits: int, records: list[Results]) -> Results:
        return dict(self._format_results(params, splits, records))

    def _best(self, metric: object, results: Results) -> int:
        return cast(int, self._select_best_index(self.refit, metric, results))

    def _check_refit(self, metrics: list[str]) -> None:
        self._check_refit_for_multimetric(metrics)

    def _has_callbacks(self) -> bool:
        return bool(getattr(self, "_skl_callbacks", None))

    def _callback_context(self, subtasks: int) -> CallbackContext:
        if not hasattr(self, "set_callbacks"):
            return _NoCallbacks()
        return cast(CallbackContext, self._init_callback_context(max_subtasks=subtasks))
