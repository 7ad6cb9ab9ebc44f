"""One against the rest, label matrices and matrices of targets, beside scikit-learn's wrappers."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from problems import data_for, decisions, onnx_session
from sklearn import svm
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor

import softhull
from softhull import SVC, SVR, NuSVC, NuSVR, SearchCV
from softhull.engine.kernels import stored


def case(name, count=150):
    """A model, the wrapper that it stands for, and data."""
    kind, layout = name.split()
    params = {"gamma": 0.3, "tol": 1e-7} | ({"nu": 0.25} if kind.startswith("Nu") else {"C": 2.0})
    ours, theirs = getattr(softhull, kind)(**params), getattr(svm, kind)(**params)
    X, y = data_for(SVC(), count, classes=4)
    if layout == "targets":
        targets = np.column_stack([np.sin(X[:, 0]), X[:, 1] * X[:, 2] + 50, X[:, 3]])
        return ours, MultiOutputRegressor(theirs), X, targets
    if layout == "classes":
        return ours.set_params(multi_class="ovr"), OneVsRestClassifier(theirs), X, y
    labels = (X[:, :3] + np.sin(5 * X[:, 1:]) > 0.8).astype(np.uint8)
    labels = sp.csr_array(labels) if layout == "sparse" else labels
    return ours, OneVsRestClassifier(theirs), X, labels


CASES = [f"{k} {y}" for k in ("SVC", "NuSVC") for y in ("classes", "labels", "sparse")]
CASES += ["SVR targets", "NuSVR targets"]
each_case = pytest.mark.parametrize("name", CASES)


def dense(values):
    return values.toarray() if sp.issparse(values) else values


@each_case
@pytest.mark.parametrize("count", [150, 2300])
def test_it_gives_what_the_wrapper_gives(name, count):
    model, wrapper, X, y = case(name, count)
    if count > 1000:  # It is then too large for a batch, and LIBSVM's own error shows.
        wrapper.estimator = type(model)(**wrapper.estimator.get_params())
        model.cache_size, model.tol, wrapper.estimator.tol = 8, 1e-5, 1e-5
    model.fit(X, y), wrapper.fit(X, y)
    assert_allclose(decisions(model, X), decisions(wrapper, X), atol=3e-3)
    assert sp.issparse(model.predict(X)) == sp.issparse(wrapper.predict(X))
    assert np.isclose(dense(model.predict(X)), dense(wrapper.predict(X)), atol=3e-3).mean() > 0.998
    assert len(np.unique(model.support_)) == len(model.support_) == model.dual_coef_.shape[1]
    assert len(model.certificate_.parts) == len(wrapper.estimators_)
    assert model.certificate_.converged


@each_case
def test_certify_judges_every_function(name):
    model, _, X, y = case(name)
    assert softhull.certify(model.fit(X, y), X, y).converged
    model.intercept_ = model.intercept_ + 0.3 * (np.arange(len(model.intercept_)) == 1)
    parts = softhull.certify(model, X, y).parts
    assert [k for k, part in enumerate(parts) if not part.converged] == [1]


@each_case
def test_it_is_stored_and_exported(name, tmp_path):
    model, _, X, y = case(name)
    softhull.save(model.fit(X, y), tmp_path / "model")
    for other in softhull.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(decisions(other, X), decisions(model, X))
        assert type(other.predict(X)) is type(model.predict(X))
        assert other.certificate_ == model.certificate_
    session = onnx_session(softhull.to_onnx(model).SerializeToString())
    found = session.run(None, {session.get_inputs()[0].name: X.astype(np.float32)})[0]
    assert_allclose(found, dense(model.predict(X)), atol=1e-4)
    with pytest.raises(ValueError, match="Use ONNX"):
        softhull.write_libsvm_model(model, tmp_path / "libsvm")


@each_case
def test_a_search_scores_as_the_grid_search_does(name):
    model, _, X, y = case(name)
    grid = {"nu": [0.15, 0.25, 0.3]} if hasattr(model, "nu") else {"C": [0.3, 3, 30]}
    ours, theirs = (kind(model, grid, cv=3).fit(X, y) for kind in (SearchCV, GridSearchCV))
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (ours, theirs)), atol=1e-5)
    assert SearchCV(clone(model).set_params(tol=1e-3), cv=3).fit(X, y).best_score_ > 0.3


@each_case
def test_a_warm_start_saves_steps(name):
    model, _, X, y = case(name, 400)
    cold = np.sum(model.set_params(warm_start=True).fit(X, y).n_iter_)
    values = decisions(model, X)
    assert np.sum(model.fit(X, y).n_iter_) < cold / 10
    assert_allclose(decisions(model, X), values, atol=1e-4)


@pytest.mark.parametrize("name", ["SVC classes", "SVC labels", "NuSVC sparse"])
def test_probabilities_follow_the_labels(name):
    model, _, X, y = case(name, 400)
    p = model.set_params(probability=True, random_state=0).fit(X, y).predict_proba(X)
    truth = np.eye(4)[y] if y.ndim == 1 else dense(y)
    assert np.allclose(p.sum(axis=1), 1) == (y.ndim == 1)
    assert_allclose(p.mean(axis=0), truth.mean(axis=0), atol=0.03)
    assert ((p - truth) ** 2).mean() < 0.6 * truth.var(axis=0).mean()


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float32])
def test_a_label_that_never_or_always_applies_is_constant(dtype):
    model, _, X, y = case("SVC labels")
    y = np.column_stack([y, 0 * y[:, 0], 0 * y[:, 0] + 1]).astype(dtype)
    assert (model.fit(X, y).predict(X + 1)[:, 3:] == [0, 1]).all()
    with pytest.raises(ValueError, match="only 0 and 1"):
        model.fit(X, 2 * y.astype(int))


@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR])
def test_a_single_column_is_one_output(kind):
    X, y = data_for(kind())
    with pytest.warns(UserWarning, match="column-vector"):
        model = kind().fit(X, y[:, None])
    assert_array_equal(model.predict(X), kind().fit(X, y).predict(X))


def test_a_thousand_classes_are_stored_and_predict_within_the_cache(tmp_path):
    random, y = np.random.default_rng(0), np.arange(2000) % 1000
    X = random.normal(size=(1000, 12))[y] + 0.05 * random.normal(size=(2000, 12))
    model = SVC(C=10, probability=True, random_state=0, cache_size=100).fit(X, y)
    softhull.save(model, tmp_path / "model")
    model = softhull.load(tmp_path / "model")
    assert_array_equal(model.predict(X[:64]), y[:64])
    assert model.certificate_.converged
    tracemalloc.start()
    p = model.predict_proba(X[:24])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 2**20 and np.allclose(p.sum(axis=1), 1)


def test_a_kernel_that_outgrows_the_cache_is_kept_in_part(monkeypatch):
    X, y = data_for(SVC(), 1500, 200, classes=3)
    expected = SVC(multi_class="ovr", tol=1e-5).fit(X, y).decision_function(X)
    kept, real = [], stored._FirstColumns
    monkeypatch.setattr(stored, "_FirstColumns", lambda *a: kept.append(a[1]) or real(*a))
    model = SVC(multi_class="ovr", tol=1e-5, cache_size=6).fit(X, y)
    assert kept == [6 * 2**20 // (4 * 1500)]
    assert_allclose(model.decision_function(X), expected, atol=1e-4)
