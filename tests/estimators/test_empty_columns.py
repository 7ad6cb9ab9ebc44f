"""A linear fit leaves out columns that hold no value, and nothing else shows it."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone

from softhull import LinearSVC, LinearSVR, SearchCV, certify
from softhull.engine.kernels.design import Design

WIDTH = 20_000
MODELS = [
    LinearSVC(),
    LinearSVC(loss="hinge"),
    LinearSVC(penalty="l1"),
    LinearSVC(multi_class="crammer_singer"),
    LinearSVC(probability=True, random_state=0),
    LinearSVR(),
]


def hashed(classes=3, rows=120):
    """Dense rows, their labels, the columns to which they are hashed, and the result of that."""
    random = np.random.default_rng(0)
    y = np.arange(rows) % classes
    X = random.normal(size=(rows, 12)) + random.normal(size=(classes, 12))[y]
    columns = np.sort(random.choice(WIDTH, 12, replace=False))
    narrow = sp.csr_array(X)
    wide = sp.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), (rows, WIDTH))
    return X, y, columns, wide


def test_only_many_empty_columns_are_left_out():
    X, _, columns, wide = hashed()
    assert Design(wide).columns_worth_keeping().tolist() == columns.tolist()
    assert Design(sp.csr_array(np.pad(X, ((0, 0), (0, 5))))).columns_worth_keeping() is None


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_model_is_that_of_the_other_columns(model):
    X, y, columns, wide = hashed()
    model = clone(model).set_params(tol=1e-10)
    expected = clone(model).fit(X, y)
    found = clone(model).fit(wide, y)
    assert_allclose(found.coef_[..., columns], expected.coef_, atol=1e-4)
    assert not np.delete(found.coef_, columns, axis=-1).any()
    assert_allclose(found.intercept_, expected.intercept_, atol=1e-4)
    assert certify(found, wide, y).converged
    if getattr(model, "probability", False):
        assert_allclose(found.predict_proba(wide), expected.predict_proba(X), atol=0.02)


def test_a_free_intercept_is_still_found():
    X, _, _, wide = hashed()
    y = 750 + X[:, 0]
    assert LinearSVR().fit(wide, y).score(wide, y) > 0.999


def test_a_warm_start_begins_at_the_optimum():
    _, y, _, wide = hashed()
    model = LinearSVC(warm_start=True).fit(wide, y)
    assert model.n_iter_ > 1
    assert model.fit(wide, y).n_iter_ <= 1


def test_an_audit_counts_a_weight_on_an_empty_column():
    _, y, columns, wide = hashed(classes=2)
    model = LinearSVC().fit(wide, y)
    model.coef_[0, np.setdiff1d(np.arange(20), columns)[0]] = 5
    assert not certify(model, wide, y).converged


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_functions_from_a_sample_get_their_own_columns():
    _, y, columns, wide = hashed(classes=8, rows=3000)
    model = LinearSVC(max_time=1e-9).fit(wide, y)
    assert not np.delete(model.coef_, columns, axis=1).any()
    assert model.score(wide, y) > 0.8


def test_a_search_scores_as_on_the_other_columns():
    X, y, _, wide = hashed()
    search = SearchCV(LinearSVC(), {"C": [0.01, 1]})
    expected = search.fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(search.fit(wide, y).cv_results_["mean_test_score"], expected)
