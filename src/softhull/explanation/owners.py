"""Which of a Pipeline's own columns each of its SVM's features comes from."""

import copy
import re
from typing import Any

import numpy as np
from sklearn import impute, preprocessing
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline

from softhull import _sklearn
from softhull._arrays import Indices
from softhull.estimators.pipelines import SelfPreparing

# Each of their results comes from one column, which its name tells.
_BY_COLUMN = (
    preprocessing.Binarizer,
    preprocessing.KBinsDiscretizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.OneHotEncoder,
    preprocessing.OrdinalEncoder,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.SplineTransformer,
    preprocessing.StandardScaler,
    preprocessing.TargetEncoder,
    impute.MissingIndicator,
    impute.SimpleImputer,
)


def owners_after(name: str, step: Any, owners: Indices) -> Indices:
    """Given those of the columns that a fitted step takes, those of its results."""
    if step is None or isinstance(step, str) or _acts_on_each_cell(step):
        return owners
    if isinstance(step, SelfPreparing):
        return np.asarray(owners[step._preparation.owners])
    if isinstance(step, Pipeline):
        for inner_name, inner in step.steps:
            owners = owners_after(inner_name, inner, owners)
        return owners
    if isinstance(step, ColumnTransformer):
        return _of_parts(step, owners)
    if isinstance(step, SelectorMixin):
        return np.asarray(owners[step.get_support()])
    if type(step) in _BY_COLUMN:
        return owners[_sources(step)]
    raise TypeError(
        f"The step {name!r}, a {type(step).__name__}, may mix columns, and then the values have no "
        "exact formula. Explain the SVM alone, on the rows that this step gives."
    )


def _acts_on_each_cell(step: BaseEstimator) -> bool:
    if not isinstance(step, preprocessing.FunctionTransformer):
        return False
    return step.func is None or isinstance(step.func, np.ufunc)


def _sources(step: BaseEstimator) -> Indices:
    """These show in the names of its results, if its columns are called <0>, <1> and so on."""
    unnamed = copy.deepcopy(step)
    for part in unnamed, getattr(unnamed, "indicator_", None) or unnamed:
        vars(part).pop("feature_names_in_", None)
    if isinstance(unnamed, preprocessing.OneHotEncoder):
        unnamed.feature_name_combiner = "concat"
    names = unnamed.get_feature_names_out([f"<{k}>" for k in range(step.n_features_in_)])
    return np.array([int(re.findall(r"<(\d+)>", name)[0]) for name in names], np.int64)


def _of_parts(step: ColumnTransformer, owners: Indices) -> Indices:
    found = []
    for name, part, _ in step.transformers_:
        results = step.output_indices_[name]
        count = results.stop - results.start
        own = owners[_sklearn.columns_of_part(step, name)]
        if (
            count and len(set(own.tolist())) == 1
        ):  # Whatever it does, as with text, it is one player.
            found.append(own[:1].repeat(count))
        elif count:
            found.append(owners_after(name, part, own))
    return np.concatenate(found)
