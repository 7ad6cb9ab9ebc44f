"""Every form of input gives the same model, in bounded memory; bad input gets a clear error."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from problems import ESTIMATORS, data_for, decisions
from sklearn.metrics.pairwise import rbf_kernel

from softhull import SVC, SVDD, SVR, NuSVC


def wide_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def uncanonical(X):
    """Each entry in two halves, and each row backwards."""
    X = sp.csr_array(X[:, ::-1])
    columns = X.shape[1] - 1 - X.indices.repeat(2)
    return sp.csr_array((X.data.repeat(2) / 2, columns, 2 * X.indptr), shape=X.shape)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "read_only": read_only,
    "big_endian": lambda X: X.astype(">f8"),
    "list": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "csr_matrix": sp.csr_matrix,
    "csr_float32": lambda X: sp.csr_array(X, dtype=np.float32),
    "csc_array": sp.csc_array,
    "coo_array": sp.coo_array,
    "wide_indices": wide_indices,
    "uncanonical": uncanonical,
}


def peak_megabytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("density", [1, 0.15])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("kind", [SVC, SVR, SVDD])
def test_a_model_fitted_on_one_form_predicts_on_any(kind, kernel, density, form):
    X, y = data_for(kind(), 60, 20, classes=3)
    X = np.round(64 * X) / 64 * (np.random.default_rng(1).random(X.shape) < density)
    X[:, 3] += 2000
    plain, other = (kind(kernel=kernel, gamma=0.1).fit(data, y) for data in (X, FORMS[form](X)))
    expected = decisions(plain, X)
    for model, data in ((plain, FORMS[form](X)), (other, X), (other, FORMS[form](X))):
        assert_allclose(decisions(model, data), expected, atol=1e-9)


def test_a_sparse_matrix_is_left_as_it_came():
    X, y = data_for(SVC())
    X = uncanonical(X)
    before = X.data.copy(), X.indices.copy()
    SVC().fit(X, y).predict(X)
    assert_array_equal(X.data, before[0])
    assert_array_equal(X.indices, before[1])


@pytest.mark.parametrize("width", [10**6, 2**40])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("kind", [SVC, SVDD])
def test_very_wide_sparse_data_is_never_made_dense(kind, kernel, width):
    random = np.random.default_rng(0)
    narrow = sp.random_array((900, 2000), density=0.01, format="csr", random_state=random)
    columns = np.sort(random.choice(width, 2000, replace=False))
    wide = sp.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), shape=(900, width))
    y, model = np.arange(300) % 3, kind(kernel=kernel, gamma=0.2, tol=1e-8)
    expected = model.fit(narrow[:300].toarray(), y).decision_function(narrow.toarray())
    assert peak_megabytes(lambda: model.fit(wide[:300], y).predict(wide)) < 20
    assert_allclose(model.decision_function(wide), expected, atol=1e-6)  # with unseen columns


def test_memory_is_not_rows_by_support_vectors():
    X, y = data_for(SVC(), 12_000, 3, classes=3)
    many, model = np.tile(X, (10, 1)), SVC(cache_size=1)
    assert peak_megabytes(lambda: model.fit(X, y)) < 25
    assert len(model.support_) > 4000  # so that the matrix would take 4 GB
    assert peak_megabytes(lambda: model.predict(many)) < 25


@pytest.mark.parametrize("cache_size", [1e-3, 200])
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_precomputed_and_callable_kernels(kind, cache_size):
    X, y = data_for(kind(), 150, classes=3)
    new, weight = X[:40] + 0.3, np.arange(150) % 4

    def kernel(A, B):
        return rbf_kernel(A, B, gamma=0.3)

    def fitted(kernel, data):
        return kind(kernel=kernel, gamma=0.3, cache_size=cache_size).fit(data, y, weight)

    expected = decisions(fitted("rbf", X), new)
    assert_allclose(
        decisions(fitted("precomputed", kernel(X, X)), kernel(new, X)), expected, atol=1e-6
    )
    single = kernel(X, X).astype(np.float32)
    assert_allclose(decisions(fitted("precomputed", single), kernel(new, X)), expected, atol=1e-4)
    for form in (np.asarray, np.ndarray.tolist, pd.DataFrame, sp.coo_array):
        assert_allclose(decisions(fitted(kernel, form(X)), form(new)), expected, atol=1e-6)


def test_each_support_vector_meets_each_new_row_once():
    X, y = data_for(SVC(), 200, classes=5)
    entries = []

    def kernel(A, B):
        entries.append(len(A) * len(B))
        return A @ B.T

    model = SVC(kernel=kernel).fit(X, y)
    entries.clear()
    model.predict(X[:30])
    assert sum(entries) == 30 * len(model.support_)


def test_a_precomputed_ball_needs_a_constant_diagonal():
    X, _ = data_for(SVDD())
    with pytest.raises(ValueError, match="diagonal is constant"):
        SVDD(kernel="precomputed").fit(X @ X.T)


X6, Y6 = np.arange(12.0).reshape(6, 2), np.array([0, 0, 0, 1, 1, 1])


def damaged():
    X = sp.csr_array(X6)
    X.indices[0] = 99
    return X


@pytest.mark.parametrize(
    ("model", "arguments", "cause"),
    [
        (SVC(), (np.where(X6 == 3, np.nan, X6), Y6), "NaN"),
        (SVC(), (sp.csr_array(np.where(X6 == 3, np.inf, X6)), Y6), "infinity"),
        (SVC(), (damaged(), Y6), "ind.* must be <"),
        (SVC(), (X6[:0], Y6[:0]), "0 sample"),
        (SVC(), (X6[:, 0], Y6), "2D array"),
        (SVC(), (X6.astype(complex), Y6), "Complex"),
        (SVC(), ([["a", "b"]] * 6, Y6), "string"),
        (SVC(), (X6, Y6[:5]), "inconsistent numbers"),
        (SVC(), (X6, None), "y is None"),
        (SVC(), (X6, 0 * Y6), "1 class"),
        (SVC(), (X6, Y6 + 0.5), "continuous"),
        (SVC(), (X6, Y6, Y6), "same class"),
        (SVC(), (X6, Y6, np.ones(5)), "sample_weight has shape"),
        (SVC(), (X6, Y6, np.full(6, np.nan)), "sample_weight contains NaN"),
        (SVC(), (X6, Y6, np.zeros(6)), "zero or negative weights"),
        (SVR(), (X6, np.where(Y6, np.nan, 0)), "y contains NaN"),
        (SVC(), (X6, np.c_[Y6, Y6] + 1), "only 0 and 1"),
        (SVC(C=0), (X6, Y6), "'C' parameter"),
        (SVC(gamma=np.nan), (X6, Y6), "'gamma' parameter"),
        (SVC(kernel="RBF"), (X6, Y6), "'kernel' parameter"),
        (SVC(n_jobs=0), (X6, Y6), "'n_jobs' parameter"),
        (NuSVC(nu=1.5), (X6, Y6), "'nu' parameter"),
        (SVC(class_weight={0: -1}), (X6, Y6), "class_weight"),
        (SVC(class_weight={7: 2}), (X6, Y6), "class_weight"),
        (SVC(kernel="precomputed"), (X6, Y6), "square"),
        (SVC(kernel="precomputed"), (sp.eye_array(6), Y6), "Sparse precomputed"),
        (SVC(kernel=lambda A, B: A), (X6, Y6), r"returned shape \(6, 2\)"),
        (SVC(kernel=lambda A, B: A @ B.T * np.nan), (X6, Y6), "returned NaN"),
        (SVC(kernel=np.dot), (3, Y6), "collection of rows"),
    ],
)
def test_bad_input_names_its_cause(model, arguments, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        model.fit(*arguments)
    assert not hasattr(model, "n_features_in_")


def test_a_failed_fit_keeps_the_earlier_one():
    model = SVC().fit(X6, Y6)
    expected = model.decision_function(X6)
    with pytest.raises(ValueError, match="overflow"):
        model.set_params(kernel="poly", gamma=1e200).fit(np.c_[X6, X6], list("aabbcc"))
    assert_array_equal(model.decision_function(X6), expected)
    assert_array_equal(model.predict(X6), Y6)


@pytest.mark.parametrize(
    ("X", "cause"), [(X6[:, :1], "1 features"), (X6 * np.nan, "NaN"), (X6 * 1e200, "overflow")]
)
def test_bad_rows_to_predict(X, cause):
    with pytest.raises(ValueError, match=cause):
        SVC(kernel="poly").fit(X6, Y6).predict(X)


@pytest.mark.parametrize("weights", [{"404": 5}, {404: 5}, {"1": 1, "404": 5, "x": 1, "y": 2}])
def test_class_weight_for_labels_that_look_like_numbers(weights):
    X, y = data_for(SVC(), classes=3)
    labels = np.array(["1", "404", "x"])[y]
    assert SVC(class_weight=weights).fit(X, labels).class_weight_.tolist() == [1, 5, 1]
    with pytest.raises(ValueError, match=r"\['1', 'x'\], are not in class_weight"):
        SVC(class_weight={"404": 5, "500": 1}).fit(X, labels)


@pytest.mark.skipif(sklearn.__version__.startswith("1.6."), reason="The warning came with 1.7.")
def test_targets_that_are_nearly_all_distinct_warn_before_any_pair_is_fitted(monkeypatch):
    monkeypatch.delattr("softhull._core.smo")
    with pytest.raises(UserWarning, match="number of unique classes is greater than 50%"):
        SVC().fit(np.zeros((3000, 2)), np.arange(3000))
