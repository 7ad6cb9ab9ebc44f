"""scikit-learn's scalers as plain data: for the model file, and as formulas for the exports."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn import preprocessing

from softhull import _sklearn
from softhull.encoding.steps import Affine, Scaling, UnitLength
from softhull.formats.schema import require


class _Fitted(NamedTuple):
    """A scaler's attributes with a value for each feature."""

    divisor: str | None = None  # which it always has, unless it is told not to scale
    others: tuple[str, ...] = ()


_FITTED = {
    preprocessing.StandardScaler: _Fitted("scale_", ("mean_", "var_")),
    preprocessing.MinMaxScaler: _Fitted(
        "scale_", ("min_", "data_min_", "data_max_", "data_range_")
    ),
    preprocessing.MaxAbsScaler: _Fitted("scale_", ("max_abs_",)),
    preprocessing.RobustScaler: _Fitted("scale_", ("center_",)),
    preprocessing.Normalizer: _Fitted(),
}
KINDS = {kind.__name__: kind for kind in _FITTED}
_COMMON = "n_features_in_", "feature_names_in_", "n_samples_seen_"


def is_scaler(step: Any) -> bool:
    """A subclass may compute something else."""
    return type(step) in _FITTED


def refusal(name: str, step: Any, what: str) -> TypeError:
    return TypeError(
        f"{what} cannot hold the step {name!r}, a {type(step).__name__}. The steps before the SVM "
        f"may be {', '.join(KINDS)}."
    )


def formula(step: Any) -> Scaling:
    if isinstance(step, preprocessing.Normalizer):
        return UnitLength({"l1": 1.0, "l2": 2.0, "max": math.inf}[step.norm])
    ones = np.ones(step.n_features_in_)
    scales = getattr(step, "with_std", getattr(step, "with_scaling", True))
    scale = ones * step.scale_ if scales else ones
    if isinstance(step, preprocessing.MinMaxScaler):  # x * scale_ + min_
        return Affine(-step.min_ / scale, 1 / scale, step.feature_range if step.clip else None)
    if isinstance(step, preprocessing.MaxAbsScaler):
        return Affine(0 * ones, scale, (-1, 1) if getattr(step, "clip", False) else None)
    if isinstance(step, preprocessing.RobustScaler):
        return Affine(ones * (step.center_ if step.with_centering else 0), scale)
    return Affine(ones * (step.mean_ if step.with_mean else 0), scale)


def stored(step: Any) -> dict[str, Any]:
    """Only the parameters that differ from their defaults, which another release may lack."""
    usual = type(step)().get_params()
    fitted = _FITTED[type(step)]
    names = filter(None, (*_COMMON, fitted.divisor, *fitted.others))
    found = {name: getattr(step, name) for name in names if hasattr(step, name)}
    return {
        "parameters": {k: v for k, v in step.get_params().items() if v != usual[k]},
        "fitted": {name: v if np.ndim(v) else np.asarray(v).item() for name, v in found.items()},
        "output": _sklearn.output_container(step),
    }


def restored(kind: str, state: dict[Any, Any]) -> Any:
    step = KINDS[kind]()
    fitted = _FITTED[KINDS[kind]]
    given: Any = state.get("parameters")
    found: Any = state.get("fitted")
    require(isinstance(given, dict) and isinstance(found, dict), f"the {kind}")
    require(state.get("output", 0) in (None, "default", "pandas", "polars"), f"the {kind}")
    for name in given.keys() - step.get_params().keys():
        raise ValueError(f"This scikit-learn's {kind} has no parameter {name!r:.40}. Upgrade it.")
    step.set_params(**given).set_output(transform=state["output"])
    _sklearn.check_parameters(step)
    require(found.keys() <= {*_COMMON, fitted.divisor, *fitted.others}, f"the {kind}")
    width = found.get("n_features_in_")
    require(isinstance(width, int) and width > 0, f"the {kind}'s n_features_in_")
    for name, value in found.items():
        text = name == "feature_names_in_"
        if isinstance(value, np.ndarray):
            usable = all(isinstance(v, str) for v in value) if text else value.dtype.kind in "fi"
            require(usable and value.shape == (width,), f"the {kind}'s {name}")
        else:
            plain = isinstance(value, int | float) if name in _COMMON else value is None
            require(plain and not text, f"the {kind}'s {name}")
    vars(step).update(found)
    try:
        with np.errstate(all="ignore"):
            scaling = formula(step)
    except (AttributeError, TypeError):
        raise ValueError(f"The model is inconsistent: its {kind} is not fitted.") from None
    require(scaling.is_usable(), f"the {kind}'s scale")
    return step
