"""Checks that a stored state, which may be damaged or forged, is a usable model."""

import math
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from softhull.engine import certificate
from softhull.engine.kernels import kernel_of
from softhull.engine.kernels.builtin import Linear
from softhull.formats.schema import State, require
from softhull.formats.state import ONE_CLASS, Kind


def _parts(fitted: State) -> int:
    """The number of the certificate's."""
    columns = fitted.get("certificate_", {})
    require(isinstance(columns, dict) and tuple(columns) == certificate.TABLE.names, "certificate_")
    count = np.size(columns["reason"])
    for name in columns:
        require(_array(columns, name, (count,), None).dtype == certificate.TABLE[name], name)
    require(columns["reason"].max(initial=0) < len(certificate.REASONS), "certificate_")
    return count


def _array(
    fitted: State,
    name: str,
    shape: tuple[int, ...],
    dtype: type | None = np.float64,
    sparse: bool = False,
) -> NDArray[Any]:
    """The entry, or its stored values if it is a sparse matrix."""
    value = fitted.get(name, ())
    values = value.data if sparse and sp.issparse(value) else value
    require(isinstance(values, np.ndarray) and np.shape(value) == shape, name)
    assert isinstance(values, np.ndarray)
    require(dtype is None or (values.dtype == dtype and np.isfinite(values).all()), name)
    return values


def _number(fitted: State, name: str, kind: type, least: float, most: float = 1e308) -> None:
    require(isinstance(fitted.get(name), kind) and least <= fitted[name] <= most, name)


def _width(fitted: State) -> int:
    _number(fitted, "n_features_in_", int, 1, 2**62)
    width: int = fitted["n_features_in_"]
    if "feature_names_in_" in fitted:
        names = _array(fitted, "feature_names_in_", (width,), None)
        require(all(isinstance(name, str) for name in names), "feature_names_in_")
    return width


def _check_softmax(fitted: State, of_classes: bool) -> None:
    possible = of_classes and np.size(fitted.get("probA_", ())) > 0
    softmax = fitted.get("_softmax")
    require(softmax is False or (softmax is True and possible), "_softmax")


def _check_most_probable(fitted: State, of_classes: bool) -> None:
    if "_most_probable" in fitted:
        possible = of_classes and np.size(fitted.get("probA_", ())) > 0
        require(fitted["_most_probable"] is True and possible, "_most_probable")


def check_linear(fitted: State, classifies: bool) -> None:
    array = partial(_array, fitted)
    width = _width(fitted)
    matrix = fitted.get("_matrix")
    require(
        matrix is None or (isinstance(matrix, str) and matrix in ("dense", "sparse")), "_matrix"
    )
    require(classifies == ("classes_" in fitted), "classes_")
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
    _check_most_probable(fitted, classifies and not matrix)
    _number(fitted, "n_iter_", int, 0)
    _number(fitted, "intercept_scaling_", Real, math.ulp(0))
    require(_parts(fitted) in (1, count), "certificate_")


def _layout(kind: Kind, fitted: State, classes: int) -> tuple[int, int, int]:
    """The decision functions, the rows of dual_coef_, and the groups of support vectors."""
    if "_outputs" in fitted:
        name = fitted["_outputs"]
        known = isinstance(name, str) and name in ("classes", "dense", "sparse", "pairs")
        require(known and classes > 1, "_outputs")
        if name == "pairs":
            return math.comb(classes, 2), math.comb(classes, 2), classes
        return classes, classes, classes if name == "classes" else 1
    if classes:
        return classes * (classes - 1) // 2, classes - 1, classes
    outputs = 1 if kind in ONE_CLASS else max(np.size(fitted.get("intercept_", 0)), 1)
    return outputs, outputs, 1


def check_with_kernel(fitted: State, kind: Kind) -> None:
    """The kernel's parameters must have been checked."""
    array = partial(_array, fitted)
    number = partial(_number, fitted)
    argument, degree, coef0 = fitted["_kernel"]
    number("gamma_", float, 0)
    kernel = kernel_of(argument, fitted["gamma_"], degree, coef0)
    number("fit_status_", int, 0, 1)
    require(isinstance(fitted.get("shape_fit_"), tuple) and "n_iter_" in fitted, "shape_fit_")

    classes = np.size(fitted.get("classes_", ()))
    require((classes > 0) == (kind == "classes") == ("classes_" in fitted), "classes_")
    sums, lines, groups = _layout(kind, fitted, classes)
    _check_most_probable(fitted, groups == classes > 1)
    count = np.size(fitted.get("support_", 0))
    array("intercept_", (sums,))
    array("_costs", (sums,), None)
    array("dual_coef_", (lines, count), sparse=True)
    support = array("support_", (count,), np.int32)
    sizes = array("n_support_", (groups,), np.int32)
    require(sizes.min() >= 0 and sizes.sum() == count, "n_support_")
    require(support.min(initial=0) >= 0, "support_")
    require(_parts(fitted) == max(sums, 1), "certificate_")
    if kind == "classes":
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
    elif kind in ONE_CLASS:
        array("offset_", (1,))
    first = fitted.get("_open_width", 1)
    require(isinstance(first, int) and first in (0, 1), "_open_width")
    if "epsilon_" in fitted and not (sums == 1 and isinstance(fitted["epsilon_"], float)):
        require(array("epsilon_", (sums,), None).dtype == np.float64, "epsilon_")
    if "_libsvm_probability" in fitted:
        array("_libsvm_probability", (10 if kind in ONE_CLASS else 1,))
    if kind == "ball":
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
