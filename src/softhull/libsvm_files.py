"""Between estimators and LIBSVM's model files."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from softhull.engine.models.classifier import Classifier
from softhull.engine.models.model import Model
from softhull.estimators import adoption, export
from softhull.estimators.classifiers import SVC, NuSVC
from softhull.estimators.novelty import OneClassSVM
from softhull.estimators.regressors import SVR, NuSVR
from softhull.formats import libsvm_model
from softhull.formats.atomic import Location
from softhull.formats.libsvm_data import LARGEST_INDEX
from softhull.formats.libsvm_model import SVM_TYPES, LibsvmModel

_KINDS = dict(zip(SVM_TYPES, (SVC, NuSVC, OneClassSVM, SVR, NuSVR), strict=True))


def read_libsvm_model(path: Location) -> Any:
    """Read a LIBSVM model file as a fitted SVC, NuSVC, OneClassSVM, SVR or NuSVR.

    Parameters
    ----------
    path : str or path

    Notes
    -----
    Feature index 1 is column 0 of X, unless a support vector has an index 0. The file does not
    say how many features there are, so X may have more than `n_features_in_`, and a sparse X
    fewer. It holds no C, nu or epsilon either, so those are the defaults.
    """
    stored = libsvm_model.read(path)
    kernel = stored.kernel
    precedence = {}
    estimator = _KINDS[stored.svm_type](kernel=kernel.name, **vars(kernel))
    if stored.classifies:
        order = np.argsort(stored.label)
        stored, estimator.probability = stored.in_order(order), stored.has_probabilities
        precedence = {"precedence": np.argsort(order)}
    model = stored.as_model(bool(kernel.pairwise or stored.vectors.indices.all()), **precedence)
    estimator.n_features_in_ = model.shape_fit[1]
    return adoption.adopt(estimator, model)


def write_libsvm_model(model: Any, path: Location) -> None:
    """Write a fitted model as a file that LIBSVM predicts with.

    Parameters
    ----------
    model : one of softhull's estimators
        Labels must be whole numbers, and the kernel not a function. SVDD needs the rbf kernel.
    path : str or path
        Column 0 of X is feature index 1 there, or 0 if the model was read from such a file.
    """
    plain = export.standard_form(model)
    if not plain.kernel.libsvm_name:
        what = (
            "a kernel function"
            if callable(plain.kernel.argument)
            else f"the {plain.kernel.name} kernel"
        )
        raise ValueError(f"A LIBSVM model file cannot hold {what}.")
    if model.n_features_in_ > LARGEST_INDEX:
        raise ValueError(f"A LIBSVM model file is limited to {LARGEST_INDEX:,} features.")
    if isinstance(plain, Classifier):
        _check_whole(plain.classes)
        if model.break_ties and len(plain.classes) > 2:
            raise ValueError(
                "LIBSVM gives a tied vote to the first class, so it would not predict as a model "
                "with break_ties=True does. Set that to False, or use ONNX."
            )
    svm_type = next(name for name, kind in _KINDS.items() if kind.__name__ == model._standard_name)
    stored = LibsvmModel.of(plain, svm_type, _vectors(plain, model.n_features_in_))
    if isinstance(plain, Classifier) and plain.precedence is not None:
        stored = stored.in_order(plain.precedence)
    alone = not len(plain.intercept) and model.probability
    libsvm_model.write(replace(stored, calibrated=alone), path)


def _check_whole(labels: Any) -> None:
    for label in labels.tolist():
        if not isinstance(label, int | float) or label % 1 or abs(label) >= 2**31:
            raise ValueError(
                f"A LIBSVM model file holds only whole numbers of 32 bits as labels, not "
                f"{label!r}. Encode the labels as numbers, or use softhull.save."
            )


def _vectors(model: Model, width: int) -> Any:
    if model.kernel.pairwise:
        return sp.csr_array(model.support[:, None] + 1.0)
    first = 1 if model.first_index is None else int(model.first_index)
    count = len(model.support)
    found = sp.coo_array(model.support_vectors)
    parts: tuple[Any, ...] = found.data, found.row, found.col + first
    # Explicit zeros record the number of features, and that the indices start from 0.
    if count:
        ends = [width] if first else [0, width - 1]
        zeros = np.zeros(len(ends), int)
        parts = np.append(parts[0], zeros), np.append(parts[1], zeros), np.append(parts[2], ends)
    return sp.csr_array((parts[0], parts[1:]), (count, width + first))
