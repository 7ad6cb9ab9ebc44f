"""Fits of 2,000 to 20,000 rows, whose KKT conditions are checked with NumPy alone.

They take the paths that small fits do not: float32, working sets, shrinking, the subsample start
and the dense interior-point method. `make audit` runs a thousand draws.
"""

import os
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from problems import ESTIMATORS, decisions
from reference import coefficients
from scipy.spatial.distance import cdist
from sklearn.base import is_classifier, is_regressor

from softhull import SVDD, NuSVC, NuSVR, certify

DRAWS = int(os.environ.get("SOFTHULL_MIDSIZE_DRAWS", 18))


def draw(seed):
    random = np.random.default_rng([seed, 2000])

    def now_and_then():
        return random.random() < 0.18

    count = int(2000 * 10 ** (random.random() ** 2))
    width = int(random.choice([3, 8, 25] if count > 5000 else [3, 8, 25, 180]))
    X = random.standard_normal((count, width))
    if now_and_then():
        X += 20 * random.standard_normal((5, width))[random.integers(5, size=count)]
    if sparse := now_and_then():
        X[random.random(X.shape) > max(0.12, 2 / width)] = 0
    if now_and_then():
        X = X[random.integers(count // 7, size=count)]
    signal = np.cos(X[:, 0]) + X[:, 1:].mean(axis=1) * np.sqrt(width)
    signal += 10 ** random.uniform(-1.5, 0) * random.standard_normal(count)
    if now_and_then():
        X = X * random.lognormal(0, 1, (count, 1))
    if now_and_then():
        X = X * 10 ** random.uniform(-2, 2, width)
    if now_and_then():
        X = X + 300
    weight = 10 ** random.uniform(-3, 3, count) if now_and_then() else np.ones(count)

    model = ESTIMATORS[seed % 6](kernel=str(random.choice(["linear", "poly", *["rbf"] * 3])))
    y = signal * 10.0 ** random.integers(-2, 3)
    if is_classifier(model):
        y = (signal > np.quantile(signal, random.choice([0.5, 0.75, 0.99]))).astype(int)
    lighter = min(np.average(y, weights=weight), np.average(1 - y, weights=weight))
    choices = {
        "C": 10 ** random.uniform(-2, 2.5),
        "nu": random.uniform(0.05, 0.9) * (2 * lighter if isinstance(model, NuSVC) else 1),
        "epsilon": random.choice([0, 0.1]) * y.std(),
        "degree": int(random.integers(2, 4)),
        "coef0": 1.0,
        "tol": random.choice([1e-3, 1e-3, 1e-5]),
    }
    model.set_params(n_jobs=1, **{k: v for k, v in choices.items() if hasattr(model, k)})
    X = X.astype(np.float32) if now_and_then() else X
    return model, sp.csr_array(X) if sparse else X, y, weight


def recomputed(model, X, coef):
    """The decision values from the coefficients, and a bound on the rounding of each."""

    def of_inner_products(inner):
        return (model.gamma_ * inner + 1) ** model.degree if model.kernel == "poly" else inner

    vectors, coef, values, sizes = X[model.support_], coef[model.support_], [], []
    for rows in np.array_split(X, len(X) // 256):
        if model.kernel == "rbf":
            K, own = np.exp(-model.gamma_ * cdist(rows, vectors, "sqeuclidean")), 1.0
        else:
            K, own = of_inner_products(rows @ vectors.T), of_inner_products((rows**2).sum(axis=1))
        ball = isinstance(model, SVDD)
        values.append((1 + ball) * (K @ coef) - ball * own + model.intercept_[0])
        sizes.append((1 + ball) * (np.abs(K) @ np.abs(coef)) + ball * own)
    rounding = 2e-15 * np.concatenate(sizes)
    return np.concatenate(values), rounding + rounding.mean()


def conditions(model, y, weight, coef, f):
    """Each row's loss or negated room, the coefficients' bounds and sum, and the model's scale."""
    if is_classifier(model):
        return 1 - (2 * y - 1) * f, model.C_ * weight, 0.0, 1.0
    if is_regressor(model):
        bound, error = model.C * weight, np.where(coef == 0, np.abs(y - f), np.sign(coef) * (y - f))
        if not isinstance(model, NuSVR):
            return error - model.epsilon, bound, 0.0, np.ptp(y)
        below_bound = np.abs(coef) < (1 - 1e-9) * bound
        tube = (error[below_bound].max() + error[coef != 0].min(initial=error.max())) / 2
        return error - tube, bound, 0.0, np.ptp(y)
    total = model.nu * weight.sum()
    unit = total if isinstance(model, SVDD) else 1.0
    return -f, weight / unit, total / unit, np.ptp(f)


@pytest.mark.parametrize("seed", range(DRAWS))
def test_a_certified_fit_meets_the_kkt_conditions_and_any_other_warns(seed):
    model, X, y, weight = draw(seed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(X, y, weight)
    own = decisions(model, X)
    assert np.isfinite(own).all() and (model.certificate_.converged or caught)
    if not model.certificate_.converged:
        return
    assert certify(model, X, y, weight).converged
    if sp.issparse(X):
        X, model.dual_coef_ = X.toarray(), model.dual_coef_.toarray()
    coef = coefficients(model, len(y))
    f, rounding = recomputed(model, X.astype(np.float64), coef)
    loss, bound, total, scale = conditions(model, y, weight, coef, f)
    allowed = 1.05 * max(model.tol * min(scale, 1), 1e-12 * scale) + 32 * rounding
    size = np.abs(coef)
    assert (size <= (1 + 1e-9) * bound).all() and abs(coef.sum() - total) <= 1e-8 * size.sum()
    assert (np.abs(own - f) <= allowed).all()
    assert (loss <= allowed)[size < (1 - 1e-9) * bound].all()
    assert (loss >= -allowed)[size > 1e-9 * np.minimum(bound, size.max())].all()
    if total:
        assert weight[own < 0].sum() <= (1 + 1e-9) * model.nu * weight.sum()
