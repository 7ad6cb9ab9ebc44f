"""A model as the plain data that pickles and model files hold, and a check of such data."""

import math
from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier

from softhull.engine import certificate
from softhull.engine.certificate import Certificate
from softhull.engine.kernels import kernel_of
from softhull.engine.kernels.builtin import Linear
from softhull.engine.models.classifier import AgainstRest, Classifier, SharedPairs
from softhull.engine.models.model import Model
from softhull.engine.training.formulations.novelty import Ball, Detector
from softhull.estimators import inputs
from softhull.formats import schema
from softhull.formats.schema import require

# The entries of a stored state that are no attributes of the estimator.
PRIVATE = {"_kernel", *schema.PRIVATE_ENTRIES.values(), *schema.LIBSVM_ENTRIES.values()}


def attributes(model: Model) -> dict[str, Any]:
    kernel = model.kernel
    stored = {"gamma_": kernel.gamma, "_kernel": (kernel.argument, kernel.degree, kernel.coef0)}
    for field, value in vars(model).items():
        if field in schema.LIBSVM_ENTRIES and value is None:
            continue
        if field in schema.ENTRY_OF_FIELD:
            stored[schema.ENTRY_OF_FIELD[field]] = value
    return stored


def restored(kind: type[Model], stored: Mapping[str, Any]) -> Model:
    if "_outputs" in stored:
        kind = SharedPairs if stored["_outputs"] == "pairs" else AgainstRest
    argument, degree, coef0 = stored["_kernel"]
    names = {field.name for field in fields(kind)} & schema.ENTRY_OF_FIELD.keys()
    given: dict[str, Any] = {name: stored.get(schema.ENTRY_OF_FIELD[name]) for name in names}
    return kind(kernel=kernel_of(argument, stored["gamma_"], degree, coef0), **given)


def stored_certificate(whole: Certificate) -> dict[str, Any]:
    table = certificate.table_of(whole)
    return {name: table[name].copy() for name in certificate.TABLE.names or ()}


def restored_certificate(columns: Mapping[str, Any]) -> Certificate:
    table = np.empty(len(columns["reason"]), certificate.TABLE)
    for name, column in columns.items():
        table[name] = column
    return certificate.of_table(table)


def _parts(fitted: Mapping[str, Any]) -> int:
    """The number of the certificate's."""
    columns: Any = fitted.get("certificate_")
    require(isinstance(columns, dict) and tuple(columns) == certificate.TABLE.names, "certificate_")
    count = np.size(columns["reason"])
    for name in columns:
        require(_array(columns, name, (count,), None).dtype == certificate.TABLE[name], name)
    require(columns["reason"].max(initial=0) < len(certificate.REASONS), "certificate_")
    return count


def _array(
    fitted: Mapping[str, Any],
    name: str,
    shape: tuple[int, ...],
    dtype: Any = np.float64,
    sparse: bool = False,
) -> Any:
    value: Any = fitted.get(name)
    values = value.data if sparse and sp.issparse(value) else value
    require(isinstance(values, np.ndarray) and np.shape(value) == shape, name)
    assert isinstance(values, np.ndarray)
    require(dtype is None or (values.dtype == dtype and np.isfinite(values).all()), name)
    return value


def _number(
    fitted: Mapping[str, Any], name: str, kind: type, least: float, most: float = 1e308
) -> Any:
    require(isinstance(fitted.get(name), kind) and least <= fitted[name] <= most, name)
    return fitted[name]


def _width(fitted: Mapping[str, Any]) -> int:
    width: int = _number(fitted, "n_features_in_", int, 1, 2**62)
    if "feature_names_in_" in fitted:
        names = _array(fitted, "feature_names_in_", (width,), None)
        require(all(isinstance(name, str) for name in names), "feature_names_in_")
    return width


def _check_softmax(fitted: Mapping[str, Any], of_classes: bool) -> None:
    possible = of_classes and np.size(fitted.get("probA_", ())) > 0
    softmax = fitted.get("_softmax")
    require(softmax is False or (softmax is True and possible), "_softmax")


def check_linear(estimator: Any, fitted: Mapping[str, Any]) -> None:
    inputs.check_parameters(estimator)
    array = partial(_array, fitted)
    width = _width(fitted)
    matrix = fitted.get("_matrix")
    require(
        matrix is None or (isinstance(matrix, str) and matrix in ("dense", "sparse")), "_matrix"
    )
    require(is_classifier(estimator) == ("classes_" in fitted), "classes_")
    if "classes_" in fitted:
        count = np.size(fitted["classes_"])
        require(len(set(array("classes_", (count,), None).tolist())) == count > 1, "classes_")
        count = 1 if count == 2 and not matrix else count
    else:
        count = (*np.shape(fitted.get("coef_", ())), 0)[0] if matrix else 1
    shape = (count, width) if matrix or "classes_" in fitted else (width,)
    require(count > 0 and array("coef_", shape, sparse=len(shape) == 2) is not None, "coef_")
    if not (isinstance(fitted.get("intercept_"), float) and fitted["intercept_"] == 0):
        array("intercept_", (count,))
    for name in ("probA_", "probB_") if fitted.keys() & {"probA_", "probB_"} else ():
        array(name, (count,))
    if "_cancellation" in fitted:
        _number(fitted, "_cancellation", float, 0, math.inf)
    _check_softmax(fitted, count > 2 and not matrix)
    _number(fitted, "n_iter_", int, 0)
    _number(fitted, "intercept_scaling_", Real, math.ulp(0))
    require(_parts(fitted) in (1, count), "certificate_")


def _layout(kind: type[Model], fitted: Mapping[str, Any], classes: int) -> tuple[int, int, int]:
    """The decision functions, the rows of dual_coef_, and the groups of support vectors."""
    if "_outputs" in fitted:
        known = isinstance(name := fitted["_outputs"], str) and name in (
            "classes",
            "dense",
            "sparse",
            "pairs",
        )
        require(known and classes > 1, "_outputs")
        if name == "pairs":
            return math.comb(classes, 2), math.comb(classes, 2), classes
        return classes, classes, classes if name == "classes" else 1
    if classes:
        return classes * (classes - 1) // 2, classes - 1, classes
    outputs = 1 if issubclass(kind, Detector) else max(np.size(fitted.get("intercept_", 0)), 1)
    return outputs, outputs, 1


def check(estimator: Any, fitted: Mapping[str, Any]) -> None:
    kind = estimator._model_type
    array = partial(_array, fitted)
    number = partial(_number, fitted)
    inputs.check_parameters(estimator)
    require(isinstance(fitted.get("_kernel"), tuple) and len(fitted["_kernel"]) == 3, "_kernel")
    argument, degree, coef0 = fitted["_kernel"]
    inputs.check_parameters(type(estimator)(kernel=argument, degree=degree, coef0=coef0))
    kernel = kernel_of(argument, number("gamma_", float, 0), degree, coef0)
    number("fit_status_", int, 0, 1)
    require(isinstance(fitted.get("shape_fit_"), tuple) and "n_iter_" in fitted, "shape_fit_")

    classes = np.size(fitted.get("classes_", ()))
    require((classes > 0) == issubclass(kind, Classifier) == ("classes_" in fitted), "classes_")
    sums, lines, groups = _layout(kind, fitted, classes)
    count = np.size(fitted.get("support_", 0))
    array("intercept_", (sums,))
    array("_costs", (sums,), None)
    array("dual_coef_", (lines, count), sparse=True)
    support = array("support_", (count,), np.int32)
    sizes = array("n_support_", (groups,), np.int32)
    require(sizes.min() >= 0 and sizes.sum() == count, "n_support_")
    require(support.min(initial=0) >= 0, "support_")
    require(_parts(fitted) == max(sums, 1), "certificate_")
    if issubclass(kind, Classifier):
        require(len(set(array("classes_", (classes,), None).tolist())) == classes, "classes_")
        calibrated = sums * bool(np.size(fitted.get("probA_", 0)))
        for name, size in (("probA_", calibrated), ("probB_", calibrated), ("_shifts", sums)):
            array(name, (size,))
        array("class_weight_", (classes,))
        if fitted.get("_outputs", "pairs") != "pairs":
            _check_softmax(fitted, fitted["_outputs"] == "classes")
        require(np.size(fitted.get("nu_", ())) == np.size(fitted.get("C_", ())) == sums, "nu_")
        if "_precedence" in fitted:
            order = array("_precedence", (classes,), np.int64)
            require((np.sort(order) == np.arange(classes)).all(), "_precedence")
    elif issubclass(kind, Detector):
        array("offset_", (1,))
    require(
        isinstance(first := fitted.get("_open_width", 1), int) and first in (0, 1), "_open_width"
    )
    if "_libsvm_probability" in fitted:
        array("_libsvm_probability", (10 if issubclass(kind, Detector) else 1,))
    if issubclass(kind, Ball):
        number("radius_", float, 0)
        require(isinstance(fitted.get("_diagonal"), float), "_diagonal")

    if callable(argument):
        return
    width = _width(fitted)
    if kernel.pairwise:
        require(support.max(initial=0) < width, "support_")
    else:
        array("support_vectors_", (count, width), sparse=True)
    if isinstance(kernel, Linear) and sums and fitted.get("_normals") is not None:
        array("_normals", (sums, width), sparse=True)
    else:
        require(fitted.get("_normals", 0) is None, "_normals")
