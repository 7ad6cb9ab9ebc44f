"""SearchCV finds the SVM inside wrappers, and tunes one-class models with no labels."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import data_for
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_blobs
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from softhull import SVC, SVDD, SVR, LinearSVC, NuSVC, OneClassSVM, SearchCV


def scaled(inner):
    return make_pipeline(StandardScaler(), inner)


def scaled_target(inner):
    return TransformedTargetRegressor(inner, transformer=StandardScaler())


WRAPPED = {
    "pipeline__svc__": scaled(scaled(SVC())),
    "regressor__": scaled_target(SVR()),
    "regressor__svr__": scaled_target(scaled(SVR())),
    "transformedtargetregressor__regressor__": scaled(scaled_target(SVR())),
    "estimator__": OneVsRestClassifier(SVC()),
    "estimator__linearsvc__": OneVsRestClassifier(scaled(LinearSVC())),
    "estimator__regressor__": MultiOutputRegressor(scaled_target(SVR())),
    "calibratedclassifiercv__estimator__": scaled(CalibratedClassifierCV(SVC(), cv=3)),
}


def data(model, width=3):
    X, y = data_for(SVC() if is_classifier(model) else SVR(), 150, width, classes=3)
    y = y if is_classifier(model) else 1e4 * y + 1e6
    return 100 * X, np.c_[y, -y] if isinstance(model, MultiOutputRegressor) else y


@pytest.mark.parametrize("width", [3, 120])
@pytest.mark.parametrize("prefix", WRAPPED)
def test_a_grid_gives_grid_search_s_scores(prefix, width):
    model, grid = WRAPPED[prefix], {f"{prefix}C": [0.1, 1, 10], f"{prefix}tol": [1e-6]}
    ours, theirs = (
        kind(model, grid, cv=3).fit(*data(model, width)) for kind in (SearchCV, GridSearchCV)
    )
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (ours, theirs)), atol=1e-4)


@pytest.mark.parametrize("prefix", WRAPPED)
def test_no_grid_does_as_well_as_a_grid(prefix):
    model = WRAPPED[prefix]
    found = SearchCV(model, cv=3).fit(*data(model))
    grid = GridSearchCV(model, {f"{prefix}C": [0.1, 1, 10]}, cv=3).fit(*data(model))
    assert f"{prefix}C" in found.best_params_ and found.best_score_ > grid.best_score_ - 0.015


def test_nu_suits_the_rarest_class_against_the_rest():
    X, y = make_blobs([100, 100, 15], random_state=0)
    assert SearchCV(OneVsRestClassifier(NuSVC()), cv=3).fit(X, y).best_score_ > 0.85


@pytest.mark.parametrize(
    "prefix", ["pipeline__svc__", "regressor__svr__", "estimator__regressor__"]
)
def test_weights_reach_the_svm(prefix):
    model = WRAPPED[prefix]
    if isinstance(model, MultiOutputRegressor):
        model = MultiOutputRegressor(SVR(C=1e4))
    X, y = data(model)
    weight, spoilt = np.arange(150) % 2, y.copy()
    spoilt[::2] = y[::2][::-1]
    clean, dirty = (SearchCV(model, {}, cv=3).fit(X, t, sample_weight=weight) for t in (y, spoilt))
    assert_allclose(clean.predict(X), dirty.predict(X))


@pytest.mark.usefixtures("fine_clock")
def test_wrapped_fits_keep_to_max_time_and_warn_once():
    model = OneVsRestClassifier(SVC(max_iter=2))
    with pytest.warns(ConvergenceWarning) as caught:
        SearchCV(model, {"estimator__C": [1, 2]}, refit=False).fit(*data(model))
    assert [str(w.message)[:28] for w in caught] == ["10 of 10 fits gave a warning"]
    with pytest.warns(ConvergenceWarning, match="ran out of time"):
        SearchCV(OneVsRestClassifier(SVC()), max_time=1e-9).fit(*data(model))


def ring(count, seed):
    random = np.random.default_rng(seed)
    angle, radius = random.uniform(0, 2 * np.pi, count), random.normal(1, 0.05, count)
    return 50 * np.c_[radius * np.cos(angle), radius * np.sin(angle)]


@pytest.mark.parametrize("grid", [None, {"gamma": np.logspace(-5, 0, 11)}])
@pytest.mark.parametrize("kind", [OneClassSVM, SVDD])
def test_no_labels_give_the_tightest_boundary_that_rejects_about_nu(kind, grid):
    search = SearchCV(kind(nu=0.05), grid).fit(ring(1500, 0))
    assert 0.035 < 1 - search.score(ring(5000, 1)) < 0.075
    assert (search.predict(0.6 * ring(500, 2)) == -1).all()  # inside the hole
    assert search.best_score_ == search.cv_results_["mean_test_score"][search.best_index_] > 0.93
    assert search.cv_results_["mean_test_score"][-1] < 1 - 1.25 * 0.05


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_no_labels_with_few_rows_of_many_features(kernel):
    X = np.random.default_rng(0).normal(2, 1, size=(4200, 30))
    model = OneClassSVM(nu=0.05, kernel=kernel)
    with warnings.catch_warnings(action="ignore"):
        assert np.mean(SearchCV(model).fit(X[:200]).predict(X[200:]) < 0) < 0.12


def test_a_rate_that_no_gamma_reaches_is_reported():
    X = np.random.default_rng(0).normal(size=(200, 30))
    with pytest.warns(ConvergenceWarning, match=r"the best rejects 1\d\.\d%"):
        SearchCV(OneClassSVM(nu=0.05, kernel="laplacian")).fit(X)


def test_it_stands_in_for_grid_search_around_any_wrapper():
    X, y = data_for(SVC(), 150)
    wrappers = TunedThresholdClassifierCV(SVC(), cv=3), BaggingClassifier(SVC(), 3, random_state=0)
    for wrapper in wrappers:
        ours, theirs = (
            kind(wrapper, {"estimator__C": [0.01, 1]}, cv=3).fit(X, y).cv_results_
            for kind in (SearchCV, GridSearchCV)
        )
        assert_allclose(ours["mean_test_score"], theirs["mean_test_score"])
