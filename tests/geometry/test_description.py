"""`describe`, the offsets and BudgetSVC: three views of one solution."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from problems import blobs, data_for
from scipy.optimize import minimize, minimize_scalar
from scipy.stats import norm

from softhull import SVC, SVR, BudgetSVC, NuSVC, certify
from softhull.geometry import describe

LINE = np.c_[[-3, 0, 2, 3, 8]], np.array([0, 0, 1, 1, 1])
OFFSETS = ["margin", "midpoint", "min_error", "bayes"]


@pytest.mark.parametrize("model", [NuSVC(nu=0.6), SVC(C=1 / 15)], ids=repr)
def test_worked_values(model):
    found = describe(model.set_params(kernel="linear").fit(*LINE), *LINE)
    scalars = (
        found.distance,
        found.margin_width,
        found.mu,
        found.nu,
        found.C,
        found.budget,
        found.rho,
    )
    assert_allclose(scalars, [10 / 3, 6, 2 / 3, 0.6, 1 / 15, 4 / 3, 5])
    assert_allclose([model.nu_, model.C_], [0.6, 1 / 15])
    assert_allclose(found.weights, np.array([1, 2, 2, 1, 0]) / 3, atol=1e-9)
    assert_allclose(found.nearest_points, [[-1], [7 / 3]])
    assert_allclose([found.offsets[name] for name in OFFSETS[:3]], [0, -10 / 9, -5 / 3], atol=1e-8)
    assert_allclose(found.slack, [0, 5, 5 / 3, 0, 0], atol=1e-8)
    assert_allclose(found.signed_distance, LINE[0][:, 0], atol=1e-8)
    assert found.roles[[0, 2, 3, 4]].tolist() == ["on", "inside", "on", "outside"]
    assert "3.333 apart" in str(found) and len(str(found).splitlines()) == 6


@pytest.mark.parametrize(
    ("params", "weight", "w", "midpoint"),
    [
        ({"nu": 0.5}, [1, 2, 1, 1, 1], 7 / 6, -49 / 36),
        ({"nu": 1, "class_weight": "balanced"}, None, 35 / 12, -595 / 144),
    ],
)
def test_worked_values_with_weights(params, weight, w, midpoint):
    found = describe(NuSVC(kernel="linear", **params).fit(*LINE, weight), *LINE, weight)
    assert_allclose([found.distance / 2, found.offsets["midpoint"]], [w, midpoint])


@pytest.mark.parametrize("count", [100, 2000])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("model", [NuSVC(nu=0.55), SVC(C=0.5)], ids=repr)
def test_the_identities_of_crisp_and_burges_and_the_bounds_of_nu(model, kernel, count):
    X, y = data_for(model, count)
    s = np.random.default_rng(0).integers(4, size=count)
    model.set_params(kernel=kernel, coef0=1, tol=1e-8, class_weight={1: 1.3}).fit(X, y, s)
    found, y = describe(model, X, y, s), 2 * y - 1
    mu, xi, b_h, rho_h = found.mu, found.slack, found.offsets["midpoint"], found.distance**2 / 4
    close = {"atol": 1e-6 * found.rho}
    assert_allclose(found.offsets["margin"], b_h - (mu * y * xi).sum() / 2, **close)  # (25)
    assert_allclose(found.rho, rho_h + (mu * xi).sum() / 2, **close)  # (26)
    assert_allclose(rho_h - 2 * rho_h, rho_h - 2 * found.rho + mu @ xi, **close)  # (27)
    margin = y * (found.rho * model.decision_function(X) - found.offsets["margin"] + b_h)
    surplus = margin - (rho_h - xi + (mu @ xi + y * (mu * y @ xi)) / 2)  # (28)
    assert surplus.min() > -close["atol"]
    assert_allclose(surplus[found.weights > 0], 0, **close)
    errors = np.isin(found.roles, ["inside", "misclassified"])
    assert mu[errors].sum() / mu.sum() <= found.nu <= mu[found.weights > 0].sum() / mu.sum()
    assert_array_equal(found.roles == "misclassified", 2 * model.predict(X) - 1 != y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_equivalent_parameters_give_the_same_model(kernel):
    X, y = data_for(SVC(), 200)
    model = SVC(kernel=kernel, C=0.7).fit(X, y)
    found = describe(model, X, y)
    for other in (NuSVC(nu=found.nu), BudgetSVC(budget=found.budget)):
        other.set_params(kernel=kernel).fit(X, y)
        assert_allclose(other.decision_function(X), model.decision_function(X), atol=1e-5)
        assert certify(other, X, y).converged


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sp.csr_array])
def test_many_classes_are_described_pair_by_pair(form):
    X, y = data_for(SVC(), classes=3)
    labels = np.array(["c", "a", "b"])[y]
    together = describe(
        NuSVC(kernel="linear", offset="bayes").fit(form(X), labels), form(X), labels
    )
    assert (
        list(together) == [("a", "b"), ("a", "c"), ("b", "c")]
        and len(str(together).splitlines()) == 18
    )
    for pair, found in together.items():
        rows = np.flatnonzero(np.isin(labels, pair))
        alone = describe(
            NuSVC(kernel="linear", offset="bayes").fit(X[rows], labels[rows]), X[rows], labels[rows]
        )
        assert_array_equal(found.rows, rows)
        assert found.offsets == pytest.approx(alone.offsets)
        for name in ("weights", "slack", "signed_distance", "nearest_points"):
            assert_allclose(
                sp.coo_array(getattr(found, name)).toarray(), getattr(alone, name), atol=1e-6
            )


def test_describing_needs_the_data_of_the_fit():
    X, y = data_for(SVC())
    weight = 1.0 + np.arange(120) % 2
    model = SVC().fit(X, y, weight)
    for arguments, cause in (
        ((X[1:], y[1:]), "rows"),
        ((X, 1 - y, weight), "y differs"),
        ((X, y), "sample_weight"),
    ):
        with pytest.raises(ValueError, match=cause):
            describe(model, *arguments)
    with pytest.raises(TypeError, match="not SVR"):
        describe(SVR().fit(X, y), X, y)


@pytest.mark.parametrize("count", [90, 1500])
@pytest.mark.parametrize("model", [SVC(), NuSVC(kernel="linear")], ids=repr)
def test_each_offset_is_what_it_says(model, count):
    X, y = blobs(0, 2 * count // 3, count // 3, 2)
    X[y == 1] *= 1.5
    s = np.random.default_rng(0).integers(1, 4, count)
    usual = model.set_params(offset="margin").fit(X, y, s).decision_function(X)
    found, thresholds = describe(model, X, y, s), {}
    for name in OFFSETS:
        moved = usual - model.set_params(offset=name).fit(X, y, s).decision_function(X)
        assert np.ptp(moved) < 1e-9 and certify(model, X, y, s).converged
        assert_allclose(
            found.offsets["margin"] - found.offsets[name], found.rho * moved[0], atol=1e-9
        )
        thresholds[name] = moved[0]
    assert_allclose(thresholds["midpoint"], found.weights @ usual / 2)
    errors = [s[(usual > t) != y].sum() for t in [thresholds["min_error"], -np.inf, *usual]]
    assert errors[0] == min(errors)

    def modelled_error(t):
        total = 0
        for label, tail in ((0, norm.sf), (1, norm.cdf)):
            g = usual[y == label].repeat(s[y == label])
            total += len(g) * tail(t, g.mean(), g.std())
        return total

    assert_allclose(
        thresholds["bayes"], minimize_scalar(modelled_error, bounds=(-2, 2)).x, atol=1e-4
    )


def test_offsets_in_degenerate_cases():
    def threshold(x, y, offset):
        model = SVC(kernel="linear", offset=offset).fit(np.c_[x], y)
        return -model.intercept_[0] / model.coef_[0, 0]

    assert threshold([0, 0, 2, 4], [0, 0, 1, 1], "bayes") == pytest.approx(1)  # no variance
    assert threshold([0, 1, 1, 1, 2], [0, 0, 1, 1, 1], "min_error") == pytest.approx(
        0.5
    )  # tied rows


def test_probabilities_do_not_depend_on_the_offset():
    X, y = data_for(SVC(), classes=3)
    usual, moved = (
        SVC(offset=name, probability=True, random_state=0).fit(X, y) for name in ("margin", "bayes")
    )
    assert_allclose(moved.predict_proba(X), usual.predict_proba(X), atol=1e-8)


def test_a_budget_gives_the_textbook_optimum():
    X, y = blobs(0, 12, 12, 2.5)
    signs, budget = 2 * y - 1, 7.0
    best = minimize(
        lambda v: v[:2] @ v[:2],
        np.ones(27),
        bounds=[(None, None)] * 3 + [(0, None)] * 24,
        constraints=[
            {"type": "ineq", "fun": lambda v: signs * (X @ v[:2] + v[2]) - 1 + v[3:]},
            {"type": "ineq", "fun": lambda v: budget - v[3:].sum()},
        ],
        tol=1e-14,
    )
    assert_allclose(
        BudgetSVC(budget=budget, kernel="linear").fit(X, y).coef_[0], best.x[:2], atol=1e-6
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("budget", [1300, 2400, 3900])
def test_each_pair_spends_its_budget(kernel, budget):
    X, y = data_for(SVC(), 3000, classes=3)
    weight = np.full(3000, 2.0)
    model = BudgetSVC(budget=budget, kernel=kernel).fit(X, y, weight)
    for found in describe(model, X, y, weight).values():
        assert_allclose(found.budget, model.budget, rtol=2e-4)


def test_no_budget_is_the_hard_margin():
    assert_allclose(BudgetSVC(budget=0, kernel="linear").fit(*LINE).coef_, [[1]])
    X, y = data_for(SVC(), 60, 8)
    assert_allclose(
        BudgetSVC(budget=0).fit(X, y).decision_function(X),
        SVC(C=np.inf).fit(X, y).decision_function(X),
        atol=1e-6,
    )


@pytest.mark.parametrize(
    ("kernel", "least"), [("linear", r"2\.5,"), (lambda A, B: A @ B.T, r"about 2\.5,")]
)
@pytest.mark.parametrize("budget", [2.4, 6, 100])
def test_an_impossible_budget_gets_the_possible_range(budget, kernel, least):
    with pytest.raises(ValueError, match=f"classes 0 and 1.*from {least}.*not including 6,"):
        BudgetSVC(budget=budget, kernel=kernel).fit(np.c_[[0, 3, 4, -3, -1, 1]], [1, 1, 1, 0, 0, 0])
