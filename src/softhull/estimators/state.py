"""What a fitted estimator holds, and a check of all that came from outside."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier, is_outlier_detector

from softhull._arrays import Floats, Table
from softhull.estimators import inputs

# Every attribute beyond the parameters. docs/formats.md says what each means.
FITTED = frozenset({
    "support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_", "gamma_",
    "certificate_", "shape_fit_", "n_iter_", "fit_status_", "n_features_in_", "feature_names_in_",
    "classes_", "class_weight_", "probA_", "probB_", "nu_", "C_", "offset_", "radius_",
    "_kernel", "_normals", "_kept", "_costs", "_shifts", "_diagonal", "_precedence",
    "_open_width", "_libsvm_probability",
})  # fmt: skip
IMPORTED_ONLY = ("_precedence", "_open_width", "_libsvm_probability")


def every_entry_stored(matrix: Floats) -> Table:
    """As scikit-learn stores a sparse `dual_coef_`, whose `data` exporters read directly."""
    rows, columns = matrix.shape
    indices = np.tile(np.arange(columns, dtype=np.int32), rows)
    return sp.csr_matrix(
        (matrix.ravel(), indices, np.arange(rows + 1) * columns), shape=matrix.shape
    )


def require(holds: Any, name: str) -> None:
    if not holds:
        raise ValueError(f"The model is inconsistent: {name} is missing or does not fit the rest.")


def check(model: Any) -> None:
    """Raise a ValueError unless the attributes form a model that can predict."""
    fitted = vars(model)

    def array(
        name: str, shape: tuple[int, ...], dtype: Any = np.float64, sparse: bool = False
    ) -> Any:
        value: Any = fitted.get(name)
        values = value.data if sparse and sp.issparse(value) else value
        require(isinstance(values, np.ndarray) and np.shape(value) == shape, name)
        assert isinstance(values, np.ndarray)
        require(dtype is None or (values.dtype == dtype and np.isfinite(values).all()), name)
        return value

    def number(name: str, kind: type, least: float, most: float = 1e308) -> Any:
        require(isinstance(fitted.get(name), kind) and least <= fitted[name] <= most, name)
        return fitted[name]

    inputs.check_parameters(model)
    require(isinstance(fitted.get("_kernel"), tuple) and len(fitted["_kernel"]) == 3, "_kernel")
    kernel, degree, coef0 = fitted["_kernel"]
    inputs.check_parameters(type(model)(kernel=kernel, degree=degree, coef0=coef0))
    number("gamma_", float, 0)
    number("fit_status_", int, 0, 1)
    require(isinstance(fitted.get("shape_fit_"), tuple) and "n_iter_" in fitted, "shape_fit_")

    classes = np.size(fitted.get("classes_", 0))
    require((classes > 1) == is_classifier(model) == ("classes_" in fitted), "classes_")
    sums, count = max(classes * (classes - 1) // 2, 1), np.size(fitted.get("support_", 0))
    array("intercept_", (sums,))
    array("_costs", (sums,), None)
    array("dual_coef_", (max(classes - 1, 1), count), sparse=True)
    support, groups = (
        array("support_", (count,), np.int32),
        array("n_support_", (classes,), np.int32),
    )
    require(groups.min() >= 0 and groups.sum() == count, "n_support_")
    require(support.min(initial=0) >= 0, "support_")
    require("certificate_" in fitted and len(model.certificate_.parts) == sums, "certificate_")
    if is_classifier(model):
        require(len(set(array("classes_", (classes,), None).tolist())) == classes, "classes_")
        calibrated = sums * bool(np.size(fitted.get("probA_", 0)))
        for name, size in (("probA_", calibrated), ("probB_", calibrated), ("_shifts", sums)):
            array(name, (size,))
        array("class_weight_", (classes,))
        require(np.size(fitted.get("nu_", ())) == np.size(fitted.get("C_", ())) == sums, "nu_")
        if "_precedence" in fitted:
            order = array("_precedence", (classes,), np.int64)
            require((np.sort(order) == np.arange(classes)).all(), "_precedence")
    elif is_outlier_detector(model):
        array("offset_", (1,))
    if "_libsvm_probability" in fitted:
        array("_libsvm_probability", (10 if is_outlier_detector(model) else 1,))
    if type(model).__name__ == "SVDD":
        number("radius_", float, 0)
        require(isinstance(fitted.get("_diagonal"), float), "_diagonal")

    if callable(kernel):
        return
    width = number("n_features_in_", int, 1, 2**62)
    if "feature_names_in_" in fitted:
        names = array("feature_names_in_", (width,), None)
        require(all(isinstance(name, str) for name in names), "feature_names_in_")
    if kernel == "precomputed":
        require(support.max(initial=0) < width, "support_")
    else:
        array("support_vectors_", (count, width), sparse=True)
    if kernel == "linear":
        array("_normals", (sums, width), sparse=True)
    else:
        require(fitted.get("_normals", 0) is None, "_normals")
