"""Every fit agrees with Clarabel or warns. SOFTHULL_DRAWS sets the number of seeded draws."""

import warnings

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from problems import DRAWS, ESTIMATORS, data_for, decisions
from sklearn.exceptions import ConvergenceWarning

import softhull

DELICATE = [531, 615, 938, 1101, 1653, 2661, 3062, 3135, 3757]  # draws that expose rare faults


def draw(seed):
    random = np.random.default_rng(seed)

    def sometimes(chance, low, high, otherwise=1.0):
        return 10 ** random.uniform(low, high) if random.random() < chance else otherwise

    model = ESTIMATORS[seed % 6](kernel=str(random.choice(["linear", "poly", "rbf", "rbf"])))
    count = int(
        random.choice([2, 3, 8, 30, 70, 140, 280], p=[0.04, 0.04, 0.17, 0.4, 0.22, 0.09, 0.04])
    )
    X, y = data_for(model, count, int(random.choice([1, 2, 5, 20])), seed=seed)
    if random.random() < 0.2:
        X = np.round(X)
    if random.random() < 0.25:  # copies of rows, whose targets may differ
        X[random.integers(count, size=count // 2)] = X[random.integers(count, size=count // 2)]
    X *= sometimes(0.3, -4, 6) * np.array([sometimes(0.1, -2, 3) for _ in X.T])
    X[:, 0] += sometimes(0.15, 2, 9, 0.0)
    weight = np.ones(count)
    if random.random() < 0.4:
        weight = (
            random.integers(1, 5, count) * 1.0
            if random.random() < 0.5
            else random.lognormal(0, 2, count)
        )
    weight *= sometimes(0.15, -8, 4)

    gamma = sometimes(0.4, -3, 3) / (X.var(axis=0).sum() or 1) if random.random() < 0.7 else "scale"
    params = {
        "gamma": gamma,
        "degree": int(random.integers(1, 5)),
        "coef0": float(random.integers(2)),
    }
    if hasattr(model, "C"):
        params["C"] = sometimes(0.7, -4, 7)
    if hasattr(model, "nu"):
        most = 1.0
        if isinstance(model, softhull.NuSVC):
            most = 2 * min(weight[y == 0].sum(), weight[y == 1].sum()) / weight.sum()
        params["nu"] = min(
            1.0, most * random.choice([1, sometimes(1, -6, 0), *random.uniform(0.1, 1, 4)])
        )
    if type(model).__name__.endswith("SVR"):
        unit = sometimes(0.3, -6, 5)
        y = unit * (y + sometimes(0.1, 1, 6, 0.0))
        if hasattr(model, "epsilon"):
            params["epsilon"] = unit * random.choice([0, 0.1, 0.5])
    return model.set_params(**params), X, y, weight, random.random() < 0.2


def fit(seed):
    model, X, y, weight, sparse = draw(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(sp.csr_array(X) if sparse else X, y, weight)
    if sparse:
        model.dual_coef_ = model.dual_coef_.toarray()
    return model, X, y, weight, bool(caught)


@pytest.mark.parametrize("seed", sorted({*range(DRAWS), *DELICATE}))
def test_a_fit_agrees_with_clarabel_or_warns(seed):
    model, X, y, weight, warned = fit(seed)
    assert np.isfinite(decisions(model, X)).all()
    assert warned or model.certificate_.converged
    if warned:
        return
    K = reference.gram(model, X, np.longdouble)
    dual = reference.dual(model, K, y, weight)
    ours, theirs = reference.dual_point(model, weight), dual.solve()
    assert dual.is_feasible(ours)
    # Any feasible point bounds the optimum from below, and Clarabel's is at times the poorer.
    bound = max(dual.value(a) for a in (ours, theirs) if dual.is_feasible(a, 1e-10) or a is ours)
    # A huge C magnifies the last digits of a prediction, so those are not charged for.
    regression = isinstance(model, softhull.SVR | softhull.NuSVR)
    forgiven = 1e-6 * np.ptp(y) + 1e-15 * np.abs(y).max() if regression else 0.0
    primal = reference.primal(model, K, X, y, weight, forgiven)
    own_rounding = np.finfo(np.longdouble).eps * (ours @ np.abs(dual.H) @ ours)
    rounding = float(1e-13 * np.abs(dual.p) @ ours + own_rounding)
    assert primal - bound <= 2e-3 * abs(bound) + rounding
    assert bound - dual.value(ours) <= 1e-4 * abs(bound) + rounding


def test_warnings_are_the_exception():
    assert sum(fit(seed)[-1] for seed in range(120)) <= 12
