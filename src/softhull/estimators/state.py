"""A model as the plain data that pickles and model files hold, and a check of such data."""

import math
from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier

from softhull.estimators import inputs
from softhull.kernels import kernel_of
from softhull.kernels.builtin import Linear
from softhull.models.classifier import AgainstRest, Classifier, SharedPairs
from softhull.models.model import Model
from softhull.models.novelty import Ball, Detector
from softhull.solver import certificate
from softhull.solver.certificate import Certificate

FORMAT = 2

# The entry for each field of a model, but for its kernel. docs/formats.md says what each means.
_NAMED_ALIKE = (
    "support support_vectors n_support dual_coef intercept certificate shape_fit n_iter fit_status "
    "classes class_weight nu C offset radius"
)
PUBLIC = {name: f"{name}_" for name in _NAMED_ALIKE.split()} | {
    "prob_a": "probA_",
    "prob_b": "probB_",
}
ENTRIES = PUBLIC | {name: f"_{name}" for name in ("costs", "shifts", "diagonal")}
ENTRIES |= {"kept_rows": "_kept", "held_normals": "_normals", "outputs": "_outputs"}
_IF_SET = {
    "precedence": "_precedence",
    "first_index": "_open_width",
    "libsvm_probability": "_libsvm_probability",
}
ENTRIES |= _IF_SET
PRIVATE = {"_kernel", *(entry for entry in ENTRIES.values() if entry[0] == "_")}
FITTED = {*ENTRIES.values(), "_kernel", "gamma_", "n_features_in_", "feature_names_in_"}
FITTED_LINEAR = {"coef_", "intercept_", "classes_", "probA_", "probB_", "certificate_", "n_iter_"}
FITTED_LINEAR |= {"n_features_in_", "feature_names_in_", "_matrix"}


def attributes(model: Model) -> dict[str, Any]:
    own, kernel = vars(model), model.kernel
    stored = {e: own[n] for n, e in ENTRIES.items() if n in own}
    stored = {
        e: value for e, value in stored.items() if value is not None or e not in _IF_SET.values()
    }
    return stored | {
        "gamma_": kernel.gamma,
        "_kernel": (kernel.argument, kernel.degree, kernel.coef0),
    }


def restored(kind: type[Model], stored: Mapping[str, Any]) -> Model:
    if "_outputs" in stored:
        kind = SharedPairs if stored["_outputs"] == "pairs" else AgainstRest
    argument, degree, coef0 = stored["_kernel"]
    given: dict[str, Any] = {f.name: stored.get(ENTRIES.get(f.name, "")) for f in fields(kind)[1:]}
    return kind(kernel=kernel_of(argument, stored["gamma_"], degree, coef0), **given)


def stored_certificate(whole: Certificate) -> dict[str, Any]:
    return _columns(certificate.table_of(whole))


def _columns(table: Any) -> dict[str, Any]:
    return {name: table[name].copy() for name in certificate.TABLE.names or ()}


def restored_certificate(columns: Mapping[str, Any]) -> Certificate:
    table = np.empty(len(columns["reason"]), certificate.TABLE)
    for name, column in columns.items():
        table[name] = column
    return certificate.of_table(table)


def migrated(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A copy in the current format. Format 1 had a dict for each part of the certificate."""
    if stored["_format"] > FORMAT:
        raise ValueError("This model was stored by a newer softhull. Upgrade to open it.")
    current = {**stored, "_format": FORMAT}
    if stored["_format"] == 1 and "certificate_" in stored:
        parts = stored["certificate_"]
        require(isinstance(parts, tuple) and all(map(_is_part, parts)), "certificate_")
        records = [certificate.record(Certificate(**part)) for part in parts]
        current["certificate_"] = _columns(np.array(records, certificate.TABLE))
    return current


def _is_part(part: Any) -> bool:
    kinds = {"converged": bool, "reason": str, "parts": tuple}
    kinds |= dict.fromkeys(certificate.FIGURES, float)
    typed = isinstance(part, dict) and part.keys() == kinds.keys()
    typed = typed and all(isinstance(part[name], kind) for name, kind in kinds.items())
    return typed and part["reason"] in certificate.REASONS


def _parts(fitted: Mapping[str, Any]) -> int:
    """The number of the certificate's."""
    columns: Any = fitted.get("certificate_")
    require(isinstance(columns, dict) and tuple(columns) == certificate.TABLE.names, "certificate_")
    count = np.size(columns["reason"])
    for name in columns:
        require(_array(columns, name, (count,), None).dtype == certificate.TABLE[name], name)
    require(columns["reason"].max(initial=0) < len(certificate.REASONS), "certificate_")
    return count


def require(holds: Any, name: str) -> None:
    if not holds:
        raise ValueError(f"The model is inconsistent: {name} is missing or does not fit the rest.")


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


def check_linear(estimator: Any, fitted: Mapping[str, Any]) -> None:
    inputs.check_parameters(estimator)
    array, width, matrix = partial(_array, fitted), _width(fitted), fitted.get("_matrix")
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
    _number(fitted, "n_iter_", int, 0)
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
    kind, array, number = estimator._model_type, partial(_array, fitted), partial(_number, fitted)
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
    support, sizes = array("support_", (count,), np.int32), array("n_support_", (groups,), np.int32)
    require(sizes.min() >= 0 and sizes.sum() == count, "n_support_")
    require(support.min(initial=0) >= 0, "support_")
    require(_parts(fitted) == max(sums, 1), "certificate_")
    if issubclass(kind, Classifier):
        require(len(set(array("classes_", (classes,), None).tolist())) == classes, "classes_")
        calibrated = sums * bool(np.size(fitted.get("probA_", 0)))
        for name, size in (("probA_", calibrated), ("probB_", calibrated), ("_shifts", sums)):
            array(name, (size,))
        array("class_weight_", (classes,))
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
