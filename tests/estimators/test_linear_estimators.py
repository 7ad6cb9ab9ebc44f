"""LinearSVC and LinearSVR with each kind of input, and with the rest of the library."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from linear_reference import OBJECTIVES
from numpy.testing import assert_allclose, assert_array_equal
from problems import data_for, decisions
from sklearn import svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import softhull
from softhull import SVC, SVDD, SVR, LinearSVC, LinearSVR, OneClassSVM, SearchCV
from softhull.formats import container


def documents(count, width, classes, words=30):
    random, y = np.random.default_rng(0), np.arange(count) % classes
    columns = (width ** random.random((count, words))).astype(int) + 7 * y[:, None] * (
        np.arange(words) < 5
    )
    places = np.repeat(np.arange(count), words), columns.ravel() % width
    return sp.csr_matrix((np.full(count * words, words**-0.5), places), (count, width)), y


def shuffled_and_split(X):
    """A CSR matrix that lists each entry as two halves, and the columns backwards."""
    count, width = X.shape
    columns = np.tile(np.arange(width)[::-1], 2 * count)
    parts = np.tile(X[:, ::-1] / 2, 2).ravel(), columns, np.arange(count + 1) * 2 * width
    return sp.csr_matrix(parts, X.shape)


def long_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "list": np.ndarray.tolist,
    "frame": pd.DataFrame,
    "csc": sp.csc_matrix,
    "sparse float32": lambda X: sp.csr_array(X, dtype=np.float32),
    "int64 indices": long_indices,
    "repeats": shuffled_and_split,
}


@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_gives_the_same_model(name, form):
    X, y = data_for(OBJECTIVES[name](), 60, 11, classes=3)
    X = np.round(8 * X) / 8
    given, expected = FORMS[form](X), decisions(OBJECTIVES[name]().fit(X, y), X)
    before = pickle.dumps(given.data if sp.issparse(given) else given)
    assert_allclose(decisions(OBJECTIVES[name]().fit(given, y), given), expected, atol=1e-5)
    assert pickle.dumps(given.data if sp.issparse(given) else given) == before


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("model", [LinearSVC(penalty="l1", C=0.01), SVC(kernel="linear")])
def test_values_that_are_not_finite_are_refused(form, bad, model):
    X, y = data_for(model)
    model = clone(model).fit(form(X), y)
    X[5, 3] = bad
    for action in (model.predict, lambda X: clone(model).fit(X, y)):
        with pytest.raises(ValueError, match=r"NaN|infinity"):
            action(form(X))


def test_a_damaged_sparse_matrix_is_refused():
    X, y = documents(40, 50, 2)
    model = LinearSVC().fit(X, y)
    X.indices[7] = 50
    for action in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises((ValueError, IndexError)):
            action(X)


@pytest.mark.parametrize("sparse", [False, True])
def test_the_rows_are_used_where_they_lie(sparse):
    X, y = documents(4000, 3000, 2, 600) if sparse else data_for(LinearSVC(), 20_000, 150)
    X = long_indices(X.astype(np.float32)) if sparse else X.astype(np.float32)
    tracemalloc.start()
    model = LinearSVC(n_jobs=1).fit(X, y)
    model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * (X.data if sparse else X).nbytes
    assert len(pickle.dumps(model)) < 8 * X.shape[1] + 2000


@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.parametrize("sparse", [False, True])
def test_threads_do_not_change_the_result(name, sparse):
    X, y = documents(9000, 5000, 3) if sparse else data_for(LinearSVC(), 30_000, 12, classes=3)
    one, three = (OBJECTIVES[name](C=0.1, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_array_equal(one.coef_, three.coef_)
    assert one.certificate_ == three.certificate_


@pytest.mark.parametrize("name", OBJECTIVES)
def test_a_warm_start_saves_iterations(name):
    X, y = documents(600, 3000, 3)
    warm = OBJECTIVES[name](warm_start=True, tol=1e-6).fit(X, y)
    cold, first = clone(warm).set_params(C=1.02).fit(X, y), warm.n_iter_
    assert warm.fit(X, y).n_iter_ <= 1 < first
    warm.set_params(C=1.02).fit(X, y)
    for own, other in zip(warm.certificate_.parts, cold.certificate_.parts, strict=True):
        assert own.primal == pytest.approx(other.primal, rel=1e-6)
    assert warm.fit(X[:500, :900], y[:500] % 2).certificate_.converged


def test_the_progress_bar(capfd):
    LinearSVC(verbose=1).fit(*data_for(LinearSVC(), classes=3))
    out, err = capfd.readouterr()
    assert not out and "Fitting LinearSVC" in err and "100%" in err


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("multi_class", ["ovr", "crammer_singer"])
def test_probabilities_are_as_good_as_a_wrappers(classes, multi_class):
    X, y = data_for(LinearSVC(), 2400, 30, classes)
    model = LinearSVC(multi_class=multi_class, random_state=0)
    theirs = CalibratedClassifierCV(model, ensemble=False).fit(X[:400], y[:400])
    assert not hasattr(model, "predict_proba")
    p = model.set_params(probability=True).fit(X[:400], y[:400]).predict_proba(X[400:])
    assert_allclose(p.sum(axis=1), 1)
    assert log_loss(y[400:], p) < 1.03 * log_loss(y[400:], theirs.predict_proba(X[400:]))


def label_matrix(X):
    return np.c_[X[:, 0] > 0.5, X[:, 1] + X[:, 2] > 1, X[:, 3] > X[:, 0] ** 2].astype(np.int8)


@pytest.mark.parametrize("form", [np.array, sp.csr_matrix])
@pytest.mark.parametrize("more", [{}, {"class_weight": "balanced"}, {"penalty": "l1"}])
def test_a_label_matrix_gives_what_one_against_the_rest_does(form, more):
    X, _ = data_for(LinearSVC())
    Y, model = form(label_matrix(X)), LinearSVC(**more)
    wrapped = OneVsRestClassifier(model).fit(X, Y)
    assert_allclose(model.fit(X, Y).decision_function(X), wrapped.decision_function(X), atol=1e-9)
    found, expected = model.predict(X), wrapped.predict(X)
    assert sp.issparse(found) == sp.issparse(expected) and not (found != expected).sum()
    assert softhull.certify(model, X, Y).converged
    with pytest.raises(ValueError, match="only 0 and 1"):
        model.fit(X, 2 * Y)
    with pytest.raises(ValueError, match="no matrix"):
        model.to_sklearn()


def test_a_matrix_of_targets():
    X, y = data_for(LinearSVR())
    Y = np.c_[y, y * y]
    expected = MultiOutputRegressor(LinearSVR()).fit(X, Y).predict(X)
    assert_allclose(LinearSVR().fit(X, Y).predict(X), expected, atol=1e-9)


@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.parametrize("more", [{}, {"fit_intercept": False, "warm_start": True}])
def test_it_travels(name, more, tmp_path):
    model = OBJECTIVES[name](**more)
    X, y = data_for(model, classes=3)
    X = pd.DataFrame(X, columns=list("abcd"))
    softhull.save(model.fit(X, y), tmp_path / "m")
    loaded, theirs = softhull.load(tmp_path / "m"), model.to_sklearn()
    assert loaded.get_params() == model.get_params() and loaded.certificate_ == model.certificate_
    softhull.save(back := softhull.from_sklearn(theirs), tmp_path / "m")
    assert type(back) is type(model) and back.certificate_.reason == "imported"
    for other in (loaded, theirs, softhull.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert_allclose(decisions(other, X), decisions(model, X), atol=1e-12)
    with pytest.raises(ValueError, match="holds weights"):
        softhull.write_libsvm_model(model, tmp_path / "m")


def test_sparsified_and_edited_weights_count(tmp_path):
    X, y = documents(200, 500, 3)
    model = LinearSVC(penalty="l1", probability=True).fit(X, y)
    expected = model.predict_proba(X)
    softhull.save(model.sparsify(), tmp_path / "m")
    loaded = softhull.load(tmp_path / "m")
    assert sp.issparse(loaded.coef_)
    assert_allclose(loaded.predict_proba(X), expected)
    assert softhull.certify(loaded, X, y).converged
    model.densify().coef_[:] = 0
    model.intercept_ = np.array([0, 1.0, 0])
    assert (model.predict(X) == 1).all()


@pytest.mark.parametrize(
    "damage",
    [{"coef_": np.zeros((2, 4))}, {"probA_": np.ones(3)}, {"_matrix": "x"}, {"gamma": 1.0}],
)
def test_an_inconsistent_file_is_refused(damage, tmp_path):
    softhull.save(LinearSVC().fit(*data_for(SVC(), classes=3)), path := tmp_path / "m")
    (tree := container.read(path))["state"].update(damage)
    container.write(tree, path)
    with pytest.raises(ValueError, match="inconsistent"):
        softhull.load(path)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_a_search_scores_as_grid_search_does(name):
    model = make_pipeline(StandardScaler(), OBJECTIVES[name]())
    X, y = data_for(model, 150, 10, classes=3)
    grid = {f"{model.steps[-1][0]}__C": [10, 0.01, 0.1, 1]}
    ours, theirs = (kind(model, grid).fit(X, y) for kind in (SearchCV, GridSearchCV))
    scores = (search.cv_results_["mean_test_score"] for search in (ours, theirs))
    assert_allclose(*scores, atol=1e-5)
    for scale in (1e-3, 1e3):
        found = SearchCV(model[-1].set_params(intercept_scaling=scale)).fit(scale * X, y)
        assert found.best_score_ > theirs.best_score_ - 0.02


def test_a_search_over_text_with_a_label_matrix():
    X, y = documents(600, 4000, 3)
    Y = np.c_[y == 0, y < 2].astype(int)
    found = SearchCV(LinearSVC(), cv=3).fit(X, Y)
    given = GridSearchCV(LinearSVC(), {"C": [0.1, 1, 10]}, cv=3).fit(X, Y)
    assert found.best_score_ > given.best_score_ - 0.01 and found.predict(X).shape == Y.shape


@pytest.mark.parametrize("kind", [SVC, SVR, OneClassSVM, SVDD])
@pytest.mark.parametrize("shape", [(600, 20_000, 60), (30, 5000, 2), (400, 20, 2)])
@pytest.mark.parametrize("sparse", [False, True])
def test_a_linear_kernel_stores_little_more_than_scikit_learn(kind, shape, sparse):
    X, y = documents(*((shape[0], min(shape[1], 300), shape[2]) if not sparse else shape))
    X = X if sparse else X.toarray()
    ours = kind(kernel="linear").fit(X, y)
    values, weights = decisions(ours, X), ours.coef_
    assert sp.issparse(weights) == sparse
    theirs = getattr(svm, ours._standard_name)(kernel="linear", tol=1e-6).fit(X, y)
    assert len(pickle.dumps(ours)) < 1.5 * len(pickle.dumps(theirs))
    assert_array_equal(decisions(pickle.loads(pickle.dumps(ours)), X), values)
    if kind is not SVDD:
        assert_allclose(sp.csr_array(weights - theirs.coef_).data, 0, atol=0.02)
    assert softhull.certify(ours, X, y).converged
