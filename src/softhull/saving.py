"""save and load."""

import itertools
from numbers import Integral
from typing import Any, cast

from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from softhull import _sklearn
from softhull._pickling import is_public
from softhull.encoding import transformers
from softhull.encoding.steps import width_after
from softhull.estimators import pipelines
from softhull.estimators.base import BaseSVM
from softhull.estimators.classifiers import SVC, BudgetSVC, NuSVC
from softhull.estimators.common import Estimator
from softhull.estimators.linear import LinearSVC, LinearSVR
from softhull.estimators.novelty import SVDD, OneClassSVM
from softhull.estimators.predictors import model_for_own_targets
from softhull.estimators.reduced import ReducedSet, inner_svm
from softhull.estimators.regressors import SVR, NuSVR
from softhull.formats import container
from softhull.formats.atomic import Location
from softhull.formats.schema import State, require

_WITH_KERNEL = SVC, NuSVC, BudgetSVC, SVR, NuSVR, OneClassSVM, SVDD
KINDS = {kind.__name__: kind for kind in (*_WITH_KERNEL, LinearSVC, LinearSVR)}
_AUTOMATIC = "AutoSVC", "AutoSVR"  # whose module is slow to load


def save(model: Any, path: Location) -> None:
    """Write a fitted model to a file that holds only data. If that fails, an old file stays whole.

    Parameters
    ----------
    model : one of softhull's estimators, a Pipeline that ends in one, or what `load` returned
        Its kernel must not be a function. The earlier steps may be scikit-learn's StandardScaler,
        MinMaxScaler, MaxAbsScaler, RobustScaler, Normalizer and PCA. A TransformedTargetRegressor
        may scale the target by any of the first four.
    path : str or path
    """
    table = None
    if type(model).__name__ == "TableModel":
        table = model._stored()
        model = model.estimator_
    container.write(_node(model) | {"table": table}, path)


def _node(model: BaseEstimator, name: str | None = None) -> State:
    """`name` is that of a step before the SVM."""
    kind = type(model).__name__
    if type(model) is Pipeline:
        last = len(model.steps) - 1 if name is None else None
        steps = [
            (n, _node(step, None if k == last else n)) for k, (n, step) in enumerate(model.steps)
        ]
        return {"estimator": kind, "state": {"steps": steps}}
    if name is None and type(model) is TransformedTargetRegressor:
        check_is_fitted(model)
        transformers.step_of_targets(model.transformer_, "A model file holds only data, and")
        state = {
            "regressor": _node(model.regressor_),
            "transformer": _node(model.transformer_, "transformer"),
            "dimensions": _sklearn.target_dimensions(model),
        }
        return {"estimator": kind, "state": state}
    if name is None and type(model) is ReducedSet:
        inner = _node(model._fitted_svm())
        return {"estimator": kind, "state": {"n_vectors": model.n_vectors, "svm": inner}}
    if name is None and kind in _AUTOMATIC and is_public(type(model)):
        state = model._stored_in_a_file() | {"estimator_": _node(model.estimator_)}
        return {"estimator": kind, "state": state}
    if name is None:
        return {"estimator": kind, "state": _stored(model)}
    if model is None or isinstance(model, str):
        return {"estimator": "passthrough", "state": {}}
    if not transformers.is_known(model):
        raise transformers.refusal(name, model, "A model file holds only data, and")
    stored = transformers.stored(model)
    transformers.restored(kind, stored)  # which checks it
    return {"estimator": kind, "state": stored}


def _stored(model: BaseEstimator) -> State:
    if type(model) not in KINDS.values():
        is_search = hasattr(model, "best_estimator_")
        hint = " For a search, pass its best_estimator_." if is_search else ""
        raise TypeError(
            f"save takes one of softhull's estimators, not {type(model).__name__}.{hint}"
        )
    fitted = model._model
    has_kernel = type(model) in _WITH_KERNEL
    if has_kernel and (callable(fitted.kernel.argument) or callable(model.kernel)):
        raise ValueError(
            "A model file runs no code, so it cannot hold a kernel function. Use pickle, or "
            "kernel='precomputed'."
        )
    known = model._fitted_names | model.get_params().keys() | {"_format"}
    stored = {name: value for name, value in model.__getstate__().items() if name in known}
    model._check_stored(stored)
    stored["device"] = "cpu"  # so that the file opens anywhere
    if not isinstance(stored.get("random_state", 0), Integral):
        stored["random_state"] = None  # a generator's state is no part of the model
    return stored


def load(path: Location) -> Any:
    """Read what `save` or `softhull train` wrote. It checks everything, and runs no code.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    The estimator, Pipeline or TransformedTargetRegressor. For a file from `softhull train`,
    a `TableModel`.
    """
    tree = container.read(path)
    try:
        require(isinstance(tree, dict) and isinstance(tree.get("state"), dict), "the state")
        require(tree.keys() == {"estimator", "state", "table"}, "a part of the file")
        model = _restored(tree["estimator"], tree["state"], last=True)
        _check_widths(model)
        if tree["table"] is None:
            return model
        require(model is pipelines.split(model).last, "the table")
        from softhull.tables.model import TableModel  # which loads the table reader

        return TableModel(model, tree["table"])
    except ValueError as error:
        raise ValueError(f"{path} cannot be loaded. {error}") from None


def _check_widths(model: BaseEstimator) -> None:
    """Each step must take what the one before it gives."""
    parts = pipelines.split(model)
    takers = [*(step.transformer for step in parts.steps), parts.last]
    for giver, taker in itertools.pairwise(takers):
        if isinstance(giver, pipelines.SelfPreparing):  # which has checked its own
            continue
        width = width_after(transformers.step_of(giver), giver.n_features_in_)
        require(width == taker.n_features_in_, "the width of a step")
    try:
        model_for_own_targets(inner_svm(parts.last), parts.of_targets, "A model file")
    except TypeError as error:
        raise ValueError(f"The model is inconsistent: {error}") from None


def _restored(kind: object, stored: State, last: bool) -> BaseEstimator:
    if kind == "Pipeline":
        steps = stored.get("steps", ())
        require(isinstance(steps, list) and steps and all(map(_is_step, steps)), "a step")
        return Pipeline(
            [
                (name, _restored(node["estimator"], node["state"], last and k == len(steps)))
                for k, (name, node) in enumerate(steps, 1)
            ]
        )
    if last and kind == "TransformedTargetRegressor":
        regressor = stored.get("regressor", {})
        scaler = stored.get("transformer", {})
        dimensions = stored.get("dimensions")
        require(_is_step(("", regressor)) and _is_step(("", scaler)), "the scaled target")
        require(isinstance(dimensions, int) and dimensions in (1, 2), "the scaled target")
        require(scaler["estimator"] in transformers.KINDS, "the target's scaler")
        return _sklearn.with_scaled_target(
            _restored(regressor["estimator"], regressor["state"], last=True),
            _restored(scaler["estimator"], scaler["state"], last=False),
            stored["dimensions"],
        )
    if last and kind == "ReducedSet":
        node = stored.get("svm", {})
        require(_is_step(("", node)), "the ReducedSet's SVM")
        model = ReducedSet._around(
            cast(BaseSVM, _estimator(node["estimator"], node["state"])), stored.get("n_vectors", 0)
        )
        try:
            model._check_parameters()
        except TypeError as error:
            raise ValueError(f"The model is inconsistent: {error}") from None
        return model
    if last and kind in _AUTOMATIC:
        from softhull.automatic import estimators

        node = stored.get("estimator_", {})
        require(_is_step(("", node)) and node["estimator"] in (*KINDS, "ReducedSet"), "the SVM")
        inner = _restored(node["estimator"], node["state"], last=True)
        return getattr(estimators, str(kind))._from_a_file(stored | {"estimator_": inner})
    if last:
        return _estimator(kind, stored)
    require(kind == "passthrough" or kind in transformers.KINDS, "the kind of a step")
    return kind if kind == "passthrough" else transformers.restored(str(kind), stored)


def _is_step(step: object) -> bool:
    match step:
        case (str(), {"estimator": str(), "state": dict()}):
            return True
    return False


def _estimator(name: object, stored: State) -> Estimator:
    require(isinstance(name, str) and name in KINDS, "the kind of estimator")
    model: Estimator = KINDS[str(name)]()
    stored = model._migrated(stored)
    unknown = stored.keys() - model._fitted_names - model.get_params().keys() - {"_format"}
    if unknown:
        key = unknown.pop()
        raise ValueError(f"The model is inconsistent: {name} has no attribute {key!r:.40}.")
    device = stored.get("device")
    require(isinstance(device, str) and device == "cpu", "device")
    model.__dict__.update({key: stored[key] for key in model.get_params() if key in stored})
    model._check_stored(stored)
    model.__setstate__(stored)
    return model
