"""SearchCV gives GridSearchCV's results, and finds good parameters with no grid."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from matplotlib.figure import Figure
from problems import data_for
from sklearn import svm
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.datasets import load_digits, make_moons
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from softhull import SVC, SVDD, SVR, BudgetSVC, NuSVC, NuSVR, OneClassSVM, SearchCV, plot
from softhull.geometry import nu_range
from softhull.model_selection import automatic, shared

GRID = {"C": [10, 0.1, 1], "gamma": [0.1, 1.0]}


def assert_same(model, grid, X, y, fit=None, **options):
    ours = SearchCV(model, grid, **options).fit(X, y, **fit or {})
    theirs = GridSearchCV(model, grid, **options).fit(X, y, **fit or {})
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for name, expected in theirs.cv_results_.items():
        if name.startswith(("split", "mean_test", "mean_train", "std_test")):
            np.testing.assert_allclose(ours.cv_results_[name], expected, atol=1e-3, err_msg=name)
        elif name.startswith("param"):
            assert repr(ours.cv_results_[name]) == repr(expected)
    assert {n for n in vars(ours) if n[-1] == "_"} == {n for n in vars(theirs) if n[-1] == "_"}
    if hasattr(theirs, "best_score_"):
        assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-3)
    return ours, theirs


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (SVC(), GRID),
        (SVC(offset="midpoint"), [{"kernel": ["linear"], "C": [1, 0.1]}, {"gamma": [0.1, "auto"]}]),
        (SVC(), {"class_weight": [None, {0: 4}], "C": [1, 3]}),
        (NuSVC(), {"nu": [0.4, 0.8, 0.6], "gamma": [0.5]}),
        (BudgetSVC(), {"budget": [40, 50]}),
        (SVR(tol=1e-6), {**GRID, "epsilon": [0.1, 0.4]}),
        (NuSVR(), {"nu": [0.2, 0.6], "C": [1, 4]}),
    ],
    ids=str,
)
def test_the_results_are_those_of_grid_search(model, grid):
    X, y = data_for(model, 240, classes=3)
    ours, theirs = assert_same(model, grid, X, y, return_train_score=True)
    assert ours.best_params_ == theirs.best_params_
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X))


def test_groups_weights_and_several_metrics():
    model = SVC(probability=True, random_state=0)
    X, y = data_for(model, 200)
    fit = {"groups": np.arange(200) % 9, "sample_weight": np.arange(200) % 3}
    scoring = ["roc_auc", "neg_log_loss", "f1"]
    assert_same(model, GRID, X, y, fit, cv=GroupKFold(3), scoring=scoring[::2], refit="roc_auc")
    # Unlike GridSearchCV's, our groups also reach the calibration. So these folds come without.
    splits = list(GroupKFold(3).split(X, y, fit.pop("groups")))
    assert_same(model, GRID, X, y, fit, cv=splits, scoring=scoring, refit="roc_auc")
    assert_same(model, GRID, X, y, scoring=scoring, refit=False)
    assert_same(model, GRID, X, y, refit=lambda results: 2, cv=ShuffleSplit(2, random_state=0))


def test_metadata_routing():
    X, y = data_for(SVC(), 200)
    with sklearn.config_context(enable_metadata_routing=True):
        model = SVC().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        assert_same(model, GRID, X, y, {"sample_weight": np.arange(200) % 3})


@pytest.mark.parametrize("kind", [OneClassSVM, SVDD])
def test_one_class_models_with_labels_for_scoring(kind):
    X, y = data_for(SVC(), 200)
    grid = {"nu": [0.1, 0.5], "gamma": [0.1, 1.0]}
    assert_same(kind(), grid, X, 2 * y - 1, scoring="roc_auc")


def test_precomputed_and_callable_kernels():
    X, y = data_for(SVC(), 150)
    assert_same(SVC(kernel="precomputed"), {"C": [0.1, 1]}, X @ X.T, y)
    assert_same(SVC(kernel=lambda a, b: a @ b.T), {"C": [0.1, 1]}, X, y)


@pytest.mark.parametrize("gamma", [0.004, "scale"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_wide_data_shares_one_matrix(gamma, form, monkeypatch):
    calls, matrix = [], shared._stored
    monkeypatch.setattr(shared, "_stored", lambda *a: calls.append(a) or matrix(*a))
    X, y = data_for(SVC(), 200, width=150, classes=3)
    fit = {"sample_weight": 1 + np.arange(200) % 2}
    model = SVC(gamma=gamma, class_weight="balanced", multi_class="ovr")  # so not solved together
    assert_same(model, {"C": [0.3, 1, 10]}, form(X), y, fit)
    assert len(calls) == (5 if gamma == "scale" else 1)
    calls.clear()
    SearchCV(model.set_params(cache_size=0.1), {"C": [0.3, 1, 10]}).fit(X, y)
    assert not calls


class Spy(TransformerMixin, BaseEstimator):
    seen = None

    def fit(self, X, y=None):
        Spy.seen.append(set(X.index))
        self.fitted_ = True
        return self

    def transform(self, X):
        return X


def test_earlier_steps_are_fitted_once_a_fold_without_its_held_out_rows():
    X, y = data_for(SVC(), 100)
    Spy.seen, splits = [], list(ShuffleSplit(3, random_state=0).split(X))
    grid = {f"svc__{name}": values for name, values in GRID.items()}
    SearchCV(make_pipeline(Spy(), SVC()), grid, splits, refit=False).fit(pd.DataFrame(X), y)
    assert Spy.seen == [set(train) for train, _ in splits]


def test_a_pipeline_with_parameters_in_several_steps():
    X, y = data_for(SVC(), 200, width=6)
    frame = pd.DataFrame(X * np.logspace(0, 3, 6), columns=list("abcdef"))
    model = make_pipeline(StandardScaler(), PCA(), SVC())
    grid = {"pca__n_components": [2, 5], "svc__C": [0.1, 1]}
    assert_same(model, grid, frame, y, {"svc__sample_weight": 1 + y})
    assert_same(model, {"svc": [SVC(), NuSVC()], "svc__gamma": [0.1, 1.0]}, frame, y)
    assert_same(model, grid, frame, y, scoring=lambda whole, X, y: whole.score(X[list(X)], y))


def test_threads_do_not_change_the_result():
    X, y = data_for(SVR(), 1500)
    one, two = (SearchCV(SVR(), cv=3, n_jobs=n).fit(X, y).cv_results_ for n in (1, 2))
    np.testing.assert_array_equal(one["split0_test_score"], two["split0_test_score"])


def test_a_failing_candidate_loses_no_other():
    X, y = data_for(SVC(), 200)
    y[:150] = 0
    grid = {"nu": [0.2, 0.9, -1, 0.22], "gamma": [5.0]}
    with pytest.warns(FitFailedWarning, match=r"(?s)10 fits failed.*infeasible"):
        search = SearchCV(NuSVC(), grid).fit(X, y)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [False, True, True, False]
    with pytest.raises(ValueError, match="infeasible"):
        SearchCV(NuSVC(), {"nu": [0.2, 0.9]}, error_score="raise").fit(X, y)
    with pytest.raises(ValueError, match=r"(?s)All the 5 fits failed.*NaN"):
        SearchCV(SVC(), {"C": [1]}).fit(X * np.nan, y)
    with pytest.raises(TypeError, match="softhull's estimators"):
        SearchCV(svm.SVC(), GRID).fit(X, y)


@pytest.mark.parametrize("grid", [None, GRID])
@pytest.mark.usefixtures("fine_clock")
def test_max_time_still_gives_a_model(grid):
    X, y = data_for(SVC(), 600)
    with pytest.warns(ConvergenceWarning, match="ran out of time"):
        search = SearchCV(SVC(), grid, max_time=1e-9).fit(X, y)
    assert search.score(X, y) > 0.7


def test_max_time_gives_the_best_so_far(monkeypatch):
    X, y = data_for(SVC(), 200)
    calls = []
    monkeypatch.setattr("time.monotonic", lambda: float(len(calls) >= 12) * 100)

    def scorer(model, X, y):
        calls.append(1)
        return model.score(X, y)

    with pytest.warns(ConvergenceWarning, match="2 of 6 candidates"):
        search = SearchCV(SVC(), GRID, scoring=scorer, max_time=50, n_jobs=1).fit(X, y)
    assert search.best_score_ == np.nanmax(search.cv_results_["mean_test_score"])


@pytest.mark.parametrize("kind", [SVC, NuSVC, BudgetSVC])
@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_no_grid_on_any_scale(kind, scale):
    X, y = make_moons(600, noise=0.15, random_state=0)
    search = SearchCV(kind()).fit(X[:300] * scale, y[:300])
    assert search.score(X[300:] * scale, y[300:]) > 0.97


@pytest.mark.parametrize("kind", [SVR, NuSVR])
def test_no_grid_for_regression(kind):
    X, y = data_for(SVR(), 500, width=2)
    search = SearchCV(make_pipeline(StandardScaler(), kind())).fit(X, 1000 * y)
    best = GridSearchCV(svm.SVR(), {"C": [1, 10, 100], "gamma": [0.03, 0.1, 0.3]}).fit(X, y)
    assert search.best_score_ > best.best_score_ - 0.005


def test_no_grid_widens_beyond_its_first_range():
    X = np.random.default_rng(0).uniform(0, 60, size=(900, 1))
    search = SearchCV(SVR()).fit(X, np.sin(3 * X[:, 0]))
    gammas = search.cv_results_["param_gamma"]
    assert (
        search.best_score_ > 0.99 and gammas[0] * 64 < search.best_params_["gamma"] < gammas.max()
    )


def test_no_grid_keeps_nu_usable():
    X, y = data_for(SVC(), 400)
    y[:100] = 0
    search, usable = SearchCV(NuSVC(kernel="linear")).fit(X, y), nu_range(X, y, kernel="linear")
    assert all(usable.low - 0.05 < nu <= usable.high for nu in search.cv_results_["param_nu"])
    assert search.best_params_["nu"] in usable


def test_no_grid_explores_large_data_on_subsamples(monkeypatch):
    monkeypatch.setattr(automatic, "_EXPLORE_ON", 200)
    X, y = make_moons(2000, noise=0.25, random_state=0)
    search = SearchCV(SVC()).fit(X, y)
    assert len(search.cv_results_["params"]) < 20
    honest = cross_val_score(clone(search.best_estimator_), X, y).mean()
    assert search.best_score_ == pytest.approx(honest, abs=0.003) and honest > 0.93


def test_the_progress_bar_shows_the_best_score(capsys):
    search = SearchCV(SVC(), GRID, verbose=True).fit(*data_for(SVC()))
    assert f"best score {search.best_score_:.4f}" in capsys.readouterr().err


@pytest.mark.parametrize("grid", [None, GRID, {"C": [1, 2]}, [GRID, {"kernel": ["linear"]}]])
def test_the_heat_map(grid):
    X, y = load_digits(n_class=4, return_X_y=True)
    with warnings.catch_warnings(action="ignore"):
        search = SearchCV(SVC(), grid, cv=3).fit(X[:200] / 16, y[:200])
    ax = Figure().subplots()
    assert plot.search(search, ax=ax) is ax
    across, up = ax.collections[-1].get_offsets()[0].astype(int)
    assert ax.images[0].get_array()[up, across] == pytest.approx(search.best_score_)
    with pytest.raises(ValueError, match="no parameter 'degree'"):
        plot.search(search, x="degree", ax=ax)


def test_with_no_grid_it_crosses_a_plateau_of_c():
    """A faint direction decides, under a strong one that says nothing."""
    random = np.random.default_rng(0)
    y = random.normal(size=90)
    channels = np.linspace(0, 1, 40)
    band = np.exp(-(((channels - 0.4) / 0.05) ** 2))
    X = 1 + random.normal(size=(90, 2)) @ [channels, channels**2] + 0.004 * np.outer(y, band)
    assert SearchCV(SVR(), cv=3).fit(X, y).best_score_ > 0.9


@pytest.mark.filterwarnings("ignore:Only one class")
@pytest.mark.parametrize("grid", [None, {"gamma": [1e4, 0.1]}])
def test_a_fold_that_cannot_be_scored_is_left_out(grid):
    X, y = data_for(SVC(), 200)
    groups = np.where((y == 0) & (np.arange(200) < 40), 0, 1 + np.arange(200) % 3)
    with pytest.warns(FitFailedWarning, match="means are of the other 3"):
        search = SearchCV(SVC(), grid, scoring="roc_auc", cv=GroupKFold(4)).fit(X, y, groups=groups)
    assert search.best_score_ > 0.85


@pytest.mark.filterwarnings("ignore")
def test_with_no_score_at_all_nothing_wins():
    X, y = data_for(SVR(), 12)
    with pytest.raises(ValueError, match="No candidate has a score"):
        SearchCV(SVR(), GRID, scoring=lambda *_: np.nan).fit(X, y)
