"""Between estimators and LIBSVM's model files."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from softhull.estimators import adoption, export
from softhull.estimators.classifiers import SVC, NuSVC
from softhull.estimators.novelty import OneClassSVM
from softhull.estimators.regressors import SVR, NuSVR
from softhull.io import libsvm_model
from softhull.io.atomic import Location
from softhull.io.libsvm_data import LARGEST_INDEX
from softhull.io.libsvm_model import SVM_TYPES, LibsvmModel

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
    if stored.classifies and len(stored.label) < 2:
        raise ValueError(f"{path} has only one class, so it is no classifier.")
    model = _KINDS[stored.svm_type](
        kernel=stored.kernel, degree=stored.degree, gamma=stored.gamma, coef0=stored.coef0
    )
    fitted: dict[str, Any] = {"_open_width": True}
    if stored.classifies:
        order = np.argsort(stored.label)
        stored, model.probability = stored.in_order(order), stored.has_probabilities
        fitted |= {"classes_": stored.label, "probA_": stored.probA, "probB_": stored.probB}
        fitted["_precedence"] = np.argsort(order)
    elif stored.has_probabilities:
        fitted["_libsvm_probability"] = np.append(stored.probA, stored.prob_density_marks)
    vectors, support = stored.vectors, np.arange(stored.vectors.shape[0])
    if stored.kernel == "precomputed":
        support = vectors.data.astype(np.int64) - 1
        width = int(support.max(initial=0)) + 1
    else:
        shift = int(vectors.indices.all())
        width = max(vectors.shape[1] - shift, 1)
        vectors = sp.csr_matrix(
            (vectors.data, vectors.indices - shift, vectors.indptr), (len(support), width)
        )
    sign = -1 if len(stored.label) == 2 else 1
    return adoption.adopt(
        model,
        support_=support,
        support_vectors_=vectors,
        n_support_=stored.nr_sv if stored.classifies else [len(support)],
        dual_coef_=sign * stored.coef,
        intercept_=-sign * stored.rho,
        gamma_=stored.gamma,
        n_features_in_=width,
        **fitted,
    )


def write_libsvm_model(model: Any, path: Location) -> None:
    """Write a fitted model as a file that LIBSVM predicts with.

    Parameters
    ----------
    model : one of softhull's estimators
        Labels must be whole numbers, and the kernel not a function. SVDD needs the rbf kernel.
    path : str or path
        Column 0 of X is feature index 1 there.
    """
    plain = export.standard_form(model)
    kernel, degree, coef0 = plain._kernel
    if callable(kernel):
        raise ValueError("A LIBSVM model file cannot hold a kernel function.")
    if plain.n_features_in_ > LARGEST_INDEX:
        raise ValueError(f"A LIBSVM model file is limited to {LARGEST_INDEX:,} features.")
    labels = getattr(plain, "classes_", np.empty(0))
    sign, extra = -1 if len(labels) == 2 else 1, getattr(plain, "_libsvm_probability", np.empty(0))
    stored = LibsvmModel(
        next(name for name, kind in _KINDS.items() if isinstance(plain, kind)),
        kernel,
        degree,
        plain.gamma_,
        coef0,
        -sign * plain.intercept_,
        sign * export.dense(plain.dual_coef_),
        _vectors(plain),
    )
    if len(labels):
        stored = replace(
            stored,
            label=_whole(labels),
            nr_sv=plain.n_support_,
            probA=plain.probA_,
            probB=plain.probB_,
        ).in_order(getattr(plain, "_precedence", np.arange(len(labels))))
    elif isinstance(plain, OneClassSVM):
        stored = replace(stored, prob_density_marks=extra)
    else:
        stored = replace(stored, probA=extra)
    libsvm_model.write(stored, path)


def _whole(labels: Any) -> Any:
    for label in labels.tolist():
        if not isinstance(label, int | float) or label % 1 or abs(label) >= 2**31:
            raise ValueError(
                f"A LIBSVM model file holds only whole numbers of 32 bits as labels, not "
                f"{label!r}. Encode the labels as numbers, or use softhull.save."
            )
    return labels.astype(np.int64)


def _vectors(model: Any) -> Any:
    count, width = len(model.support_), model.n_features_in_
    if model._kernel[0] == "precomputed":
        return sp.csr_array(model.support_[:, None] + 1.0)
    found = sp.coo_array(model.support_vectors_)
    parts: tuple[Any, ...] = found.data, found.row, found.col + 1
    if count:  # an explicit zero in the last column records the number of features
        parts = tuple(np.append(a, b) for a, b in zip(parts, (0, 0, width), strict=True))
    return sp.csr_array((parts[0], parts[1:]), (count, width + 1))
