"""scikit-learn's scalers and PCA as plain data for the model file, and as steps."""

import itertools
import math
from collections.abc import Mapping
from numbers import Integral
from typing import NamedTuple

import numpy as np
from sklearn import preprocessing
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA

from softhull import _sklearn
from softhull.encoding.steps import Affine, NumericStep, Projection, UnitLength


class _Fitted(NamedTuple):
    """A transformer's fitted attributes. An array among them may be None."""

    by_feature: tuple[str, ...] = ()
    by_component: tuple[str, ...] = ()
    matrices: tuple[str, ...] = ()  # with a row for each component
    numbers: tuple[str, ...] = ("n_samples_seen_",)

    @property
    def names(self) -> tuple[str, ...]:
        return ("n_features_in_", "feature_names_in_", *itertools.chain(*self))


_FITTED = {
    preprocessing.StandardScaler: _Fitted(("scale_", "mean_", "var_")),
    preprocessing.MinMaxScaler: _Fitted(
        ("scale_", "min_", "data_min_", "data_max_", "data_range_")
    ),
    preprocessing.MaxAbsScaler: _Fitted(("scale_", "max_abs_")),
    preprocessing.RobustScaler: _Fitted(("scale_", "center_")),
    preprocessing.Normalizer: _Fitted(),
    PCA: _Fitted(
        by_feature=("mean_",),
        by_component=("explained_variance_", "explained_variance_ratio_", "singular_values_"),
        matrices=("components_",),
        numbers=("n_components_", "n_samples_", "noise_variance_"),
    ),
}
KINDS = {kind.__name__: kind for kind in _FITTED}


def is_known(transformer: BaseEstimator) -> bool:
    """A subclass may compute something else."""
    return type(transformer) in _FITTED


def is_scaler(transformer: BaseEstimator) -> bool:
    """Whether each of its results still stands for one of its columns."""
    return is_known(transformer) and not _FITTED[type(transformer)].matrices


def refusal(name: str, transformer: BaseEstimator, what: str) -> TypeError:
    return TypeError(
        f"{what} cannot hold the step {name!r}, a {type(transformer).__name__}. The steps before "
        f"the SVM may be {', '.join(KINDS)}."
    )


def step_of(transformer: BaseEstimator) -> NumericStep:
    if isinstance(transformer, preprocessing.Normalizer):
        return UnitLength({"l1": 1.0, "l2": 2.0, "max": math.inf}[transformer.norm])
    if isinstance(transformer, PCA):
        return _projection(transformer)
    return _affine(transformer)


def step_of_targets(transformer: BaseEstimator, what: str) -> Affine:
    """For a TransformedTargetRegressor. `what` is the format that needs it to be affine."""
    step = step_of(transformer) if is_known(transformer) else None
    if not isinstance(step, Affine):
        raise TypeError(
            f"{what} cannot hold a target that is transformed by a {type(transformer).__name__}. "
            "It may be scaled by StandardScaler, MinMaxScaler, MaxAbsScaler or RobustScaler."
        )
    return step


def _affine(scaler: BaseEstimator) -> Affine:
    ones = np.ones(scaler.n_features_in_)
    scales = getattr(scaler, "with_std", getattr(scaler, "with_scaling", True))
    scale = ones * scaler.scale_ if scales else ones
    if isinstance(scaler, preprocessing.MinMaxScaler):  # x * scale_ + min_
        bounds = scaler.feature_range if scaler.clip else None
        return Affine(-scaler.min_ / scale, 1 / scale, bounds)
    if isinstance(scaler, preprocessing.MaxAbsScaler):
        return Affine(0 * ones, scale, (-1, 1) if getattr(scaler, "clip", False) else None)
    if isinstance(scaler, preprocessing.RobustScaler):
        return Affine(ones * (scaler.center_ if scaler.with_centering else 0), scale)
    return Affine(ones * (scaler.mean_ if scaler.with_mean else 0), scale)


def _projection(pca: PCA) -> Projection:
    centre = np.ones(pca.n_features_in_) * pca.mean_
    axes = np.ones(pca.n_components_) * pca.components_.T
    deviation = np.sqrt(np.ones(pca.n_components_) * pca.explained_variance_)
    if not pca.whiten:
        return Projection(centre, axes, deviation)
    # scikit-learn keeps a component of no variance from dividing by zero in this way.
    divisor = np.maximum(deviation, np.finfo(pca.explained_variance_.dtype).eps)
    return Projection(centre, axes / divisor, deviation / divisor)


def stored(transformer: BaseEstimator) -> dict[str, object]:
    """Only the parameters that differ from their defaults, which another release may lack."""
    usual = type(transformer)().get_params()
    parameters = {k: v for k, v in transformer.get_params().items() if v != usual[k]}
    if not isinstance(parameters.get("random_state", 0), Integral):
        del parameters["random_state"]  # A generator's state is no part of the model.
    names = _FITTED[type(transformer)].names
    found = {name: getattr(transformer, name) for name in names if hasattr(transformer, name)}
    return {
        "parameters": parameters,
        "fitted": {name: v if np.ndim(v) else np.asarray(v).item() for name, v in found.items()},
        "output": _sklearn.output_container(transformer),
    }


def restored(kind: str, state: Mapping[str, object]) -> BaseEstimator:
    """From what a file holds, which is checked in full."""
    transformer = KINDS[kind]()
    parameters = state.get("parameters")
    found = state.get("fitted")
    if not (isinstance(parameters, dict) and isinstance(found, dict)):
        raise _inconsistent(f"its {kind} is incomplete")
    if state.get("output", 0) not in (None, "default", "pandas", "polars"):
        raise _inconsistent(f"its {kind} has an unknown output")
    unknown = parameters.keys() - transformer.get_params().keys()
    if unknown:
        name = unknown.pop()
        raise ValueError(f"This scikit-learn's {kind} has no parameter {name!r:.40}. Upgrade it.")
    transformer.set_params(**parameters).set_output(transform=state["output"])
    _sklearn.check_parameters(transformer)
    for name in "n_features_in_", *found:
        if not _is_sound(name, found, _FITTED[KINDS[kind]]):
            raise _inconsistent(f"the {kind}'s {name!s:.40} is missing or does not fit the rest")
    vars(transformer).update(found)
    try:
        with np.errstate(all="ignore"):
            step = step_of(transformer)
    except (AttributeError, TypeError, ValueError):
        raise _inconsistent(f"its {kind} is not fitted") from None
    if not step.is_usable():
        raise _inconsistent(f"the {kind}'s scale is missing or does not fit the rest")
    return transformer


def _is_sound(name: str, found: Mapping[str, object], fitted: _Fitted) -> bool:
    value = found.get(name)
    width = found.get("n_features_in_")
    axes = found.get("components_")
    count_of_axes = len(axes) if isinstance(axes, np.ndarray) and axes.ndim else None
    components = found.get("n_components_", count_of_axes)
    if name in ("n_features_in_", "n_components_"):
        return isinstance(value, int) and value > 0 and name in fitted.names
    if name == "feature_names_in_":
        listed = isinstance(value, np.ndarray) and value.shape == (width,)
        return listed and all(isinstance(each, str) for each in np.asarray(value))
    if not isinstance(value, np.ndarray):
        plain = isinstance(value, int | float) if name in fitted.numbers else value is None
        return plain and name in fitted.names
    shape: tuple[object, ...] = (width,)  # as n_samples_seen_ has too, if there were gaps
    if name in fitted.by_component:
        shape = (components,)
    elif name in fitted.matrices:
        shape = (components, width)
    return name in fitted.names and value.dtype.kind in "fi" and value.shape == shape


def _inconsistent(fault: str) -> ValueError:
    return ValueError(f"The model is inconsistent: {fault}.")
