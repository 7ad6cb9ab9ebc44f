"""A table's model as LIBSVM's model file, with its scaling for svm-scale."""

import copy
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from softhull.encoding.features import Feature, refuse_text
from softhull.estimators.reduced import ReducedSet
from softhull.formats.atomic import replacing
from softhull.libsvm_files import write_libsvm_model

UNITS = {"date": " in days since 1970", "time": " in hours since midnight"}


class Legend(NamedTuple):
    """What the numbers in LIBSVM's files stand for, which the files cannot hold."""

    labels: dict[int, str]
    features: dict[int, str]


def write_libsvm(
    estimator: BaseEstimator, features: list[Feature], path: Path, ranges: Path
) -> Legend:
    """Write the model, and its scaling for svm-scale."""
    refuse_text(features, "LIBSVM's model file")
    labels = {}
    named = is_classifier(estimator) and estimator.classes_.dtype.kind == "U"
    if features and named and not isinstance(estimator, ReducedSet):  # which is refused below
        labels = dict(enumerate(estimator.classes_.tolist()))
        estimator = copy.copy(estimator)
        estimator.classes_ = np.arange(len(estimator.classes_))
    if not features:
        write_libsvm_model(estimator, path)
        return Legend(labels, {})
    lines = ["x", "-1 1"]
    meanings = list[str]()
    for feature in features:
        for k, output in enumerate(feature.outputs()):
            scaled = feature.kind != "category" and not k
            centre = feature.centre if scaled else 0
            scale = feature.scale if scaled else 1
            unit = UNITS.get(feature.kind, "")
            meanings.append(
                f"{output}{unit}, or {feature.fill:.17g} for a gap" if scaled else output
            )
            lines.append(f"{len(meanings)} {centre - scale:.17g} {centre + scale:.17g}")
    with replacing(ranges) as file:
        file.write("".join(f"{line}\n" for line in lines).encode())
        write_libsvm_model(estimator, path)
    return Legend(labels, dict(enumerate(meanings, 1)))
