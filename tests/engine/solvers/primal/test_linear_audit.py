"""Linear fits of awkward problems, judged by objectives that are written out in the tests.

A certificate is false if its primal is not the objective of the weights, or if any weights reach an
objective below its dual. `make audit` runs a thousand draws.
"""

import os
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from linear_reference import OBJECTIVES, problems
from numpy.testing import assert_allclose
from problems import data_for
from sklearn.base import clone, is_regressor

from softhull import LinearSVC, LinearSVR, l1_min_c

DRAWS = int(os.environ.get("SOFTHULL_LINEAR_DRAWS", 48))


def draw(seed):
    random = np.random.default_rng([seed, 23])

    def now_and_then():
        return random.random() < 0.25

    model = list(OBJECTIVES.values())[seed % len(OBJECTIVES)](max_time=2, n_jobs=1)
    count = int(random.choice([15, 60, 250, 900]))
    width = int(random.choice([2, 12, 150] if count < 900 else [2, 12]))
    X, y = data_for(model, count, width, int(random.choice([2, 3])), seed)
    if now_and_then():
        X[:, 1:] = X[:, :1] + 1e-3 * X[:, 1:]
    if now_and_then():
        X[count // 2 :] = X[: count - count // 2]
    if now_and_then():
        X *= 10 ** random.uniform(-2, 4, width)
    if now_and_then():
        X *= 10.0 ** random.integers(3, 9)
    if now_and_then():
        X += 500
    if is_regressor(model) and now_and_then():
        y = y * 10.0 ** random.integers(5) + random.choice([0, 750])
    weight = 10 ** random.uniform(-2, 2, count) if now_and_then() else np.ones(count)
    model.C = 10.0 ** (random.integers(-8, 14) if now_and_then() else random.integers(-2, 3))
    model.intercept_scaling = ["auto", "auto", 1, 100][random.integers(4)]
    return model, X, y, weight, now_and_then()


def rounding(primal, w):
    """By how much the objective may change when each decision value is off by its rounding."""
    moved = [(A, b + 1e-15 * (abs(A) @ abs(w) + abs(b))) for A, b in primal.lines]
    return type(primal)(moved, primal.cost, primal.squared, primal.l1).value(w) - primal.value(w)


@pytest.mark.parametrize("seed", range(DRAWS))
def test_no_certificate_is_false(seed):
    model, X, y, weight, sparse = draw(seed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(sp.csr_array(X) if sparse else X, y, weight)
    assert model.certificate_.converged or caught

    # Where C is huge, the fits with a milder one are the strongest rivals.
    settled = clone(model).set_params(intercept_scaling=model.intercept_scaling_, tol=1e-8)
    with warnings.catch_warnings(action="ignore"):
        rivals = [
            clone(settled).set_params(C=model.C * factor, max_time=0.3).fit(X, y, weight)
            for factor in (1, 1e-4, 1e-9)
        ]
    others = [[w for _, w in problems(rival, X, y, weight)] for rival in rivals]
    stated = zip(problems(model, X, y, weight), model.certificate_.parts, *others, strict=True)
    for (primal, w), part, *witnesses in stated:
        assert part.primal == pytest.approx(primal.value(w), rel=1e-7, abs=4 * rounding(primal, w))
        if len(w) <= 40 and len(X) <= 250:
            witnesses.append(np.nan_to_num(primal.solve()))
        reached = min(
            primal.value(v * length) + rounding(primal, v)
            for v in [w, *witnesses]
            for length in (0, 1, 1 + 1e-9, 1.001)
        )
        assert part.dual <= reached * (1 + 1e-6)


@pytest.mark.parametrize("name", ["squared hinge", "hinge"])
@pytest.mark.parametrize("size", [1e5, 1e8])
def test_wide_rows_of_large_values_are_separated(name, size):
    X, y = data_for(LinearSVC(), 60, 400)
    model = OBJECTIVES[name]().fit(size * X, y)
    assert model.certificate_.converged
    assert model.score(size * X, y) == 1


@pytest.mark.parametrize("sentinel", [99999999, -1e15])
def test_sentinel_targets_count_as_any_far_ones_do(sentinel):
    X, y = data_for(LinearSVR(), 400)
    near, far = (
        LinearSVR(tol=1e-6).fit(X, np.r_[[value] * 3, y[3:]])
        for value in (np.sign(sentinel) * 50, sentinel)
    )
    assert_allclose(far.predict(X), near.predict(X), atol=0.01)


def test_the_first_weight_appears_at_l1_min_c():
    X, y = data_for(LinearSVC())
    least = l1_min_c(X, y, fit_intercept=False)
    below, above = (
        LinearSVC(penalty="l1", C=least * factor, fit_intercept=False).fit(X, y).coef_
        for factor in (0.999, 1.001)
    )
    assert not below.any()
    assert np.count_nonzero(above) == 1
