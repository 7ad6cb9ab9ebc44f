"""Fitted attributes are views of the frozen model, and edits to them take effect."""

import dataclasses
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from problems import data_for, decisions
from reference import kernel_values

from softhull import SVC, SVDD, SVR, OneClassSVM


def in_place(model):
    model.dual_coef_[0, 0] += 0.5
    model.support_vectors_[1] = 0
    model.intercept_[0] += 1


def prune(model):
    model.support_vectors_, model.dual_coef_ = model.support_vectors_[1:], model.dual_coef_[:, 1:]
    model.n_support_ = model.n_support_ - (np.arange(len(model.n_support_)) == 0)


EDITS = {
    "dual_coef_": lambda model: setattr(model, "dual_coef_", 2 * model.dual_coef_),
    "intercept_": lambda model: setattr(model, "intercept_", model.intercept_ + 1),
    "vectors": lambda model: setattr(model, "support_vectors_", model.support_vectors_.round()),
    "in place": in_place,
    "prune": prune,
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("kind", [SVC, SVR, OneClassSVM, SVDD])
@pytest.mark.parametrize("used", [False, True])
def test_an_edit_takes_effect(kind, kernel, edit, used):
    X, y = data_for(kind(), 50)
    model = kind(kernel=kernel).fit(X, y)
    if used:
        model.predict(X)
    EDITS[edit](model)
    found = decisions(model, X), decisions(pickle.loads(pickle.dumps(model)), X)
    sums = kernel_values(kernel, X, model.support_vectors_, model.gamma_) @ model.dual_coef_[0]
    if kind is SVDD and kernel == "rbf":
        sums = 2 * sums - 1
    elif kind is SVDD:
        sums = 2 * sums - (X * X).sum(axis=1)
    assert_allclose(found, [sums + model.intercept_] * 2, atol=1e-9)


def test_reading_or_reassigning_keeps_the_exact_normal():
    X, y = data_for(SVC(), 200)
    model = SVC(kernel="linear", C=1e6).fit(sp.csr_array(1e3 * X + 1e6), y)
    normal, frozen = model.coef_.toarray(), model._model
    model.dual_coef_ = model.dual_coef_.toarray()
    assert model.support_vectors_ is frozen.expansion.support_vectors and model._model is frozen
    assert_array_equal(model.coef_.toarray(), normal)
    assert (frozen.expansion.summed_normals().toarray() != normal).any()
    with pytest.raises(dataclasses.FrozenInstanceError):
        frozen.intercept = None


def test_labels_can_be_renamed():
    X, y = data_for(SVC(), classes=3)
    model, names = SVC().fit(X, y), np.array(["a", "b", "c"])
    expected, model.classes_ = names[model.predict(X)], names
    assert_array_equal(model.predict(X), expected)
