"""Between estimators and LIBSVM's model files."""

from dataclasses import replace
from typing import cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from softhull._arrays import Labels, Sparse
from softhull.engine.models.expansions import SupportVectors
from softhull.engine.models.readouts import Pairs
from softhull.engine.models.standard import support_vectors_of
from softhull.estimators import adoption, export
from softhull.estimators.base import BaseSVM
from softhull.estimators.classifiers import SVC, NuSVC
from softhull.estimators.novelty import OneClassSVM
from softhull.estimators.regressors import SVR, NuSVR
from softhull.formats import libsvm_model
from softhull.formats.atomic import Location
from softhull.formats.libsvm_data import LARGEST_INDEX
from softhull.formats.libsvm_model import SVM_TYPES, LibsvmModel

_KINDS = dict(zip(SVM_TYPES, (SVC, NuSVC, OneClassSVM, SVR, NuSVR), strict=True))


def read_libsvm_model(path: Location) -> BaseSVM:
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
    precedence = None
    estimator = _KINDS[stored.svm_type](kernel=kernel.name, **vars(kernel))
    if stored.classifies:
        order = np.argsort(stored.label)
        estimator.probability = stored.has_probabilities
        stored = stored.in_order(order)
        precedence = np.argsort(order)
    model = stored.as_model(bool(kernel.pairwise or stored.vectors.indices.all()), precedence)
    estimator.n_features_in_ = support_vectors_of(model).shape_fit[1]
    return adoption.adopt(estimator, model)


def write_libsvm_model(model: BaseEstimator, path: Location) -> None:
    """Write a fitted model as a file that LIBSVM predicts with.

    Parameters
    ----------
    model : one of softhull's estimators
        Labels must be whole numbers, and the kernel not a function. SVDD needs the rbf kernel.
    path : str or path
        Column 0 of X is feature index 1 there, or 0 if the model was read from such a file.
    """
    plain = export.standard_model(model)
    readout = plain.readout
    if not plain.kernel.libsvm_name:
        what = (
            "a kernel function"
            if callable(plain.kernel.argument)
            else f"the {plain.kernel.name} kernel"
        )
        raise ValueError(f"A LIBSVM model file cannot hold {what}.")
    if model.n_features_in_ > LARGEST_INDEX:
        raise ValueError(f"A LIBSVM model file is limited to {LARGEST_INDEX:,} features.")
    if isinstance(readout, Pairs):
        _check_whole(readout.classes)
        if model.break_ties and len(readout.classes) > 2:
            raise ValueError(
                "LIBSVM gives a tied vote to the first class, so it would not predict as a model "
                "with break_ties=True does. Set that to False, or use ONNX."
            )
    svm_type = next(name for name, kind in _KINDS.items() if kind.__name__ == model._standard_name)
    stored = LibsvmModel.of(
        plain, svm_type, _vectors(support_vectors_of(plain), model.n_features_in_)
    )
    if isinstance(readout, Pairs) and readout.precedence is not None:
        stored = stored.in_order(readout.precedence)
    alone = not len(plain.intercept) and model.probability
    libsvm_model.write(replace(stored, calibrated=alone), path)


def _check_whole(labels: Labels) -> None:
    for label in labels.tolist():
        if not isinstance(label, int | float) or label % 1 or abs(label) >= 2**31:
            raise ValueError(
                f"A LIBSVM model file holds only whole numbers of 32 bits as labels, not "
                f"{label!r}. Encode the labels as numbers, or use softhull.save."
            )


def _vectors(expansion: SupportVectors, width: int) -> Sparse:
    if expansion.kernel.pairwise:
        return cast(Sparse, sp.csr_array(expansion.support[:, None] + 1.0))
    first = 1 if expansion.first_index is None else int(expansion.first_index)
    count = len(expansion.support)
    found = sp.coo_array(expansion.support_vectors)
    # Explicit zeros record the number of features, and that the indices start from 0.
    outermost = [width] if first else [0, width - 1]
    ends = np.array(outermost if count else [], int)
    values = np.append(found.data, 0 * ends)
    rows = np.append(found.row, 0 * ends)
    columns = np.append(found.col + first, ends)
    return cast(Sparse, sp.csr_array((values, (rows, columns)), (count, width + first)))
