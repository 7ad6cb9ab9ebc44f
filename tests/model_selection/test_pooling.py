"""A search on folds that are too small to score, and one that tunes what its grid leaves out."""

import pickle

import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from softhull import SVC, SVR, LinearSVR, SearchCV


def spectra(rows=30):
    random = np.random.default_rng(0)
    amounts = random.normal(size=(rows, 3))
    bands = np.exp(-((np.linspace(0, 1, 40) - np.array([[0.2], [0.5], [0.8]])) ** 2) / 0.01)
    return amounts * [5, 3, 1] @ bands + 0.01 * random.normal(size=(rows, 40)), 30 * amounts[:, 2]


@pytest.mark.parametrize("model", [SVR(kernel="linear"), SVR(), LinearSVR()], ids=str)
def test_leave_one_out_tunes_by_the_pooled_r2(model):
    X, y = spectra()
    search = SearchCV(model, {"C": [0.1, 10]}, cv=LeaveOneOut()).fit(X, y)
    held = [cross_val_predict(model.set_params(C=C), X, y, cv=LeaveOneOut()) for C in (0.1, 10)]
    expected = [metrics.r2_score(y, predicted) for predicted in held]
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected, atol=1e-3)
    assert search.best_params_ == {"C": 10} and search.score(X, y) == pytest.approx(
        search.best_estimator_.score(X, y)
    )


@pytest.mark.parametrize("by_subject", [False, True])
def test_auc_and_f1_are_pooled_where_no_fold_has_two_classes(by_subject):
    X, y = make_classification(40, 6, random_state=0, shuffle=False, flip_y=0)
    given = {"groups": np.arange(40) // 5} if by_subject else {}
    cv = LeaveOneGroupOut() if by_subject else LeaveOneOut()
    model = make_pipeline(StandardScaler(), SVC())
    search = SearchCV(model, {"svc__C": [1]}, cv, ["roc_auc", "f1"], refit="roc_auc")
    results = search.fit(X, y, **given).cv_results_
    values = cross_val_predict(model, X, y, cv=cv, method="decision_function", **given)
    assert results["mean_test_roc_auc"][0] == pytest.approx(metrics.roc_auc_score(y, values))
    assert results["mean_test_f1"][0] == pytest.approx(metrics.f1_score(y, values > 0))


def test_a_mean_over_rows_keeps_its_score_on_each_fold():
    X, y = make_classification(30, 6, random_state=0)
    found, expected = (
        kind(SVC(gamma=0.1), {"C": [0.1, 1, 10]}, cv=LeaveOneOut()).fit(X, y).cv_results_
        for kind in (SearchCV, GridSearchCV)
    )
    for name in (name for name in expected if name.endswith("test_score")):
        np.testing.assert_array_equal(found[name], expected[name])


def test_the_search_with_no_grid_works_by_leave_one_out():
    search = SearchCV(SVR(), cv=LeaveOneOut()).fit(*spectra())
    assert search.best_score_ > 0.98


def test_tune_rest_tunes_the_svm_for_each_candidate_of_the_grid():
    X, y = spectra(60)
    model = make_pipeline(PCA(), SVR())
    grid = {"pca__n_components": [2, 3]}
    assert SearchCV(model, grid).fit(X, y).best_score_ < 0.3
    search = SearchCV(model, grid, tune_rest=True).fit(X, y)
    assert search.best_score_ > 0.95 and search.best_params_["pca__n_components"] == 3
    assert search.best_params_["svr__C"] == search.best_estimator_[1].C
    assert {params["pca__n_components"] for params in search.cv_results_["params"]} == {2, 3}
    assert pickle.loads(pickle.dumps(search)).tune_rest


def test_tune_rest_keeps_what_the_grid_sets_and_survives_a_bad_candidate():
    X, y = spectra(40)
    grid = {"pca__n_components": [99, 3], "svr__gamma": [0.001]}
    with pytest.warns(FitFailedWarning, match="n_components"):
        search = SearchCV(make_pipeline(PCA(), SVR()), grid, tune_rest=True).fit(X, y)
    assert {params["svr__gamma"] for params in search.cv_results_["params"]} == {0.001}
    assert search.best_params_.keys() == {*grid, "svr__C", "svr__epsilon"}
