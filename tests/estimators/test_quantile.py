"""SVR and LinearSVR for a quantile, by every solver and in every format."""

import numpy as np
import pytest
import scipy.sparse as sp
from linear_reference import Primal
from numpy.testing import assert_allclose
from problems import onnx_session
from reference import Dual, gram
from sklearn.base import clone
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import softhull
from softhull import SVR, LinearSVR, ReducedSet, SearchCV
from softhull.engine.solvers.primal import solve
from softhull.engine.solvers.primal.descent import DualDescent
from softhull.engine.solvers.primal.interior import InteriorPoint
from softhull.engine.solvers.primal.newton import NewtonOnWeights


def noisy(count, width=2, noise=1.0):
    random = np.random.default_rng(count)
    X = random.normal(size=(count, width))
    return X, X[:, 0] + noise * random.normal(size=count)


def share_below(model, X, y):
    return np.mean(y < model.predict(X), axis=0)


# The sizes lie on both sides of those at which another solver takes over.
@pytest.mark.parametrize("quantile", [0.1, 0.9])
@pytest.mark.parametrize(
    ("make", "count"),
    [
        *((SVR, count) for count in (250, 260, 2500, 6500)),
        *((lambda **own: SVR(kernel="linear", **own), count) for count in (250, 2500)),
        *((LinearSVR, count) for count in (250, 30_000)),
        *((lambda **own: ReducedSet(SVR(**own), 20), count) for count in (250, 2900, 3100)),
    ],
)
def test_that_share_of_the_targets_lies_below_at_every_size(make, count, quantile):
    X, y = noisy(count)
    model = make(quantile=quantile, epsilon=0).fit(X, y)
    assert share_below(model, X, y) == pytest.approx(quantile, abs=0.03)
    assert model.certificate_.converged
    assert softhull.certify(model, X, y).converged


def test_a_wide_tube_does_not_pull_it_towards_the_median():
    X, y = noisy(4000, noise=0.2)  # half of which the default epsilon is
    model = SVR(quantile=0.9, kernel="linear").fit(X, y)
    assert share_below(model, X, y) == pytest.approx(0.9, abs=0.02)


def test_each_output_gets_its_quantile():
    X, y = noisy(200)
    targets = np.c_[y, 1000 - 5 * y]
    for model in SVR(quantile=0.8, epsilon=0, kernel="linear"), LinearSVR(quantile=0.8, C=10):
        assert_allclose(share_below(model.fit(X, targets), X, targets), 0.8, atol=0.03)


@pytest.mark.parametrize("count", [120, 300])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_optimum_is_clarabel_s(kernel, count):
    X, y = noisy(count)
    weight = 1 + np.arange(count) % 3
    model = SVR(kernel=kernel, C=3, epsilon=0.2, quantile=0.8, tol=1e-6).fit(X, y, weight)
    K = gram(model, X)
    ends = np.r_[0.4 * 0.2 - y, 1.6 * 0.2 + y]
    signs = np.repeat([[1.0, -1.0]], count, axis=1)
    bounds = 3 * np.r_[1.6 * weight, 0.4 * weight]
    dual = Dual(np.block([[K, -K], [-K, K]]), ends, bounds, signs, np.zeros(1))
    optimum = dual.value(dual.solve())
    assert model.certificate_.dual == pytest.approx(optimum, rel=1e-6)
    assert model.certificate_.primal == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize(
    "method",
    [
        lambda x, loss, l1, start: DualDescent(x, loss, start),
        lambda x, loss, l1, start: NewtonOnWeights(x, loss, start),
        lambda x, loss, l1, start: InteriorPoint(x, loss),
    ],
    ids=["descent", "newton", "interior"],
)
def test_each_linear_method_reaches_clarabel_s_optimum(method, monkeypatch):
    monkeypatch.setattr(solve, "_first_method", method)
    for kind in DualDescent, NewtonOnWeights:
        monkeypatch.setattr(kind, "successor", lambda self: None)
    X, y = noisy(150, 5)
    model = LinearSVR(epsilon=0.2, quantile=0.8, intercept_scaling=1, tol=1e-7).fit(X, y)
    rows = np.c_[X, np.ones(150)]
    lines = [(-1.6 * rows, 1.6 * (y - 0.4 * 0.2)), (0.4 * rows, -0.4 * (y + 1.6 * 0.2))]
    primal = Primal(lines, np.ones(150), squared=False)
    reached = primal.value(np.r_[model.coef_, model.intercept_])
    assert reached == pytest.approx(primal.value(primal.solve()), rel=1e-6)
    assert model.certificate_.primal == pytest.approx(reached)


@pytest.mark.parametrize("model", [SVR(kernel="linear", epsilon=0), LinearSVR()], ids=str)
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_with_no_penalty_to_speak_of_it_is_scikit_learn_s_quantile_regressor(model, form):
    X, y = noisy(301, 3)
    ours = clone(model).set_params(C=1e4, quantile=0.9, tol=1e-8).fit(form(X), y + 750)
    theirs = QuantileRegressor(quantile=0.9, alpha=0).fit(X, y + 750)
    assert_allclose(ours.predict(form(X)), theirs.predict(X), atol=1e-3)


@pytest.mark.parametrize("kind", [SVR, LinearSVR])
def test_certify_judges_it_by_its_own_quantile(kind):
    X, y = noisy(200)
    model = kind(quantile=0.9).fit(X, y)
    assert not softhull.certify(model.set_params(quantile=0.5), X, y).converged


@pytest.mark.parametrize("kind", [SVR, LinearSVR])
def test_the_model_file_and_the_exports_keep_it(kind, tmp_path):
    X, y = noisy(200)
    model = kind(quantile=0.9).fit(X, y)
    softhull.save(model, tmp_path / "model")
    loaded = softhull.load(tmp_path / "model")
    assert loaded.quantile == 0.9 and softhull.certify(loaded, X, y).converged
    assert_allclose(model.to_sklearn().predict(X), model.predict(X), atol=1e-9)
    session = onnx_session(softhull.to_onnx(loaded).SerializeToString())
    assert_allclose(session.run(None, {"X": X.astype("f")})[0][:, 0], model.predict(X), atol=1e-4)


def test_a_warm_start_from_another_quantile_finds_the_same_model():
    X, y = noisy(400)
    model = SVR(quantile=0.2, warm_start=True, tol=1e-6).fit(X, y).set_params(quantile=0.9)
    expected = SVR(quantile=0.9, tol=1e-6).fit(X, y).predict(X)
    assert_allclose(model.fit(X, y).predict(X), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (SVR(quantile=0.9), {"C": [0.01, 1]}),
        (SVR(), {"C": [0.01, 1], "quantile": [0.9]}),
        (make_pipeline(StandardScaler(), LinearSVR(quantile=0.9)), {"linearsvr__C": [0.01, 1]}),
        (ReducedSet(SVR(quantile=0.9), 10), {"estimator__C": [0.01, 1]}),
    ],
)
def test_a_search_scores_it_by_the_pinball_loss(estimator, grid):
    X, y = noisy(200)
    pinball = make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)
    ours = SearchCV(estimator, grid).fit(X, y)
    theirs = GridSearchCV(estimator, grid, scoring=pinball).fit(X, y)
    scores = (search.cv_results_["mean_test_score"] for search in (ours, theirs))
    assert_allclose(*scores, atol=1e-3)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


def test_a_search_with_no_grid_keeps_the_quantile_on_new_rows():
    X, y = noisy(3000)
    search = SearchCV(SVR(quantile=0.9)).fit(X[:600], y[:600])
    assert share_below(search, X[600:], y[600:]) == pytest.approx(0.9, abs=0.03)


def test_what_has_no_meaning_is_refused():
    X, y = noisy(50)
    with pytest.raises(ValueError, match=r"quantiles \[0.5, 0.9\]"):
        SearchCV(SVR(), {"quantile": [0.5, 0.9]}).fit(X, y)
    with pytest.raises(ValueError, match="expectile"):
        LinearSVR(quantile=0.9, loss="squared_epsilon_insensitive").fit(X, y)
    for quantile in 0, 1, 90:
        with pytest.raises(ValueError, match="'quantile' parameter"):
            SVR(quantile=quantile).fit(X, y)
