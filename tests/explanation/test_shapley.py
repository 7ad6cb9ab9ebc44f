"""Shapley values against their definition, over all coalitions."""

import _thread
import itertools
import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from problems import decisions
from sklearn import svm
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder, QuantileTransformer, StandardScaler

from softhull import (
    SVC,
    SVDD,
    SVR,
    AutoSVC,
    LinearSVC,
    LinearSVR,
    NuSVC,
    OneClassSVM,
    ReducedSet,
    SearchCV,
    _core,
    explain,
)

KERNELS = "linear", "rbf", "laplacian", "chi2", "intersection", "poly", "tanimoto"


def by_definition(function, X, background):
    """For arrays or frames. The result has rows, columns and functions."""
    width = X.shape[1]
    masks = np.array(list(itertools.product([False, True], repeat=width)))
    shares = np.array([1 / (width * math.comb(width - 1, size)) for size in range(width)])
    found = []
    for row in np.asarray(X):
        mixed = np.where(masks[:, None], row, np.asarray(background)).reshape(-1, width)
        if hasattr(X, "columns"):
            mixed = pd.DataFrame(mixed, columns=X.columns).astype(X.dtypes)
        worth = function(mixed).reshape(len(masks), len(background), -1).mean(axis=1)
        outside = [np.flatnonzero(~masks[:, k]) for k in range(width)]
        gains = [worth[own + 2 ** (width - 1 - k)] - worth[own] for k, own in enumerate(outside)]
        found.append(
            [
                shares[masks[own].sum(axis=1)] @ gain
                for own, gain in zip(outside, gains, strict=True)
            ]
        )
    return np.array(found)


def assert_exact(model, X, background, function=None, atol=1e-7):
    function = function or (lambda rows: decisions(model, rows))
    found = explain(model, X, background)
    X, background = (each.toarray() if sp.issparse(each) else each for each in (X, background))
    assert_allclose(np.atleast_3d(found.values), by_definition(function, X, background), atol=atol)
    assert_allclose(found.values.sum(axis=1) + found.base_values, function(X), atol=atol)
    return found


def counts(rows=60, width=7, seed=0):
    random = np.random.default_rng(seed)
    X = random.exponential(size=(rows, width)) * (random.random((rows, width)) < 0.6)
    X[[1, 5]] = 0
    return X, X[:, 0] * X[:, 1] - X[:, 2] + 0.3 * random.normal(size=rows)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel(kernel, form, isa):
    X, y = counts(width=10 if form is np.asarray else 6)
    model = SVR(kernel=kernel, gamma=0.2, coef0=0.7, C=10, epsilon=0.01).fit(form(X), y)
    assert_exact(model, form(X[:3]), form(X[3:6]))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kind", [SVDD, OneClassSVM])
def test_one_class_models(kind, kernel):
    X, _ = counts(width=5)
    assert_exact(
        kind(kernel=kernel, gamma=0.2, coef0=0.7).fit(X + (kind is OneClassSVM)), X[:3], X[3:6]
    )


@pytest.mark.parametrize(
    "parameters",
    [
        {"gamma": 30},
        {"gamma": 1e-4, "C": 1e5},
        {"kernel": "laplacian", "gamma": 5},
        {"kernel": "tanimoto", "C": 100},
        *({"kernel": "poly", "degree": d, "gamma": 0.05, "coef0": 1} for d in (0, 1, 2, 6, 11)),
        {"kernel": "poly", "coef0": -1, "gamma": 0.05},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_extreme_parameters_on_signed_rows_of_many_sizes(parameters):
    random = np.random.default_rng(0)
    X = random.normal(size=(40, 8)) * np.exp(random.uniform(-4, 0.5, (40, 1)))
    assert_exact(SVR(epsilon=0, **parameters).fit(X, X[:, 0] * X[:, 1]), X[:3], X[3:6], atol=1e-6)


def test_a_wild_value_swamps_nothing():
    X, y = counts(width=5)
    X[3, 0] = X[0, 1] = 1e12
    assert_exact(SVR(gamma=0.3).fit(X, y), X[:3], X[3:6])


def test_classes_outputs_and_other_models():
    X, y = counts(width=5)
    labels = np.array(["a", "b", "c"])[np.argsort(np.argsort(y)) % 3]
    cases = [
        (NuSVC(), y > 0, None),
        (SVC(decision_function_shape="ovo"), labels, ["a vs b", "a vs c", "b vs c"]),
        (
            SVC(kernel="linear", decision_function_shape="ovo"),
            labels,
            ["a vs b", "a vs c", "b vs c"],
        ),
        (SVC(multi_class="ovr"), labels, ["a", "b", "c"]),
        (SVC(), np.c_[y > 0, y > 1], ["0", "1"]),
        (SVR(), np.c_[y, X[:, 3]], ["0", "1"]),
        (LinearSVC(), labels, ["a", "b", "c"]),
        (LinearSVR(), y, None),
        (ReducedSet(SVC(), 8), y > 0, None),
        (SearchCV(SVR(), {"C": [1, 3]}), y, None),
        (TransformedTargetRegressor(SVR(), transformer=StandardScaler()), 100 * y, None),
        (svm.SVC(), y > 0, None),
    ]
    for model, target, names in cases:
        found = assert_exact(model.fit(X, target), X[:2], X[3:6])
        assert found.output_names == names
        assert found.values.shape == ((2, 5, len(names)) if names else (2, 5))


def people(rows=120):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": np.where(random.random(rows) < 0.2, np.nan, random.normal(40, 10, rows)),
            "city": random.choice(["Oslo", "Lima", "<1>"], rows),
            "note": random.choice(["very good", "good enough", "very bad"], rows),
            "pay": random.lognormal(size=rows),
            "unused": random.normal(size=rows),
        }
    )
    return X, (X["city"] == "Oslo") ^ (X["pay"] > 1)


def test_a_pipeline_s_category_is_one_player():
    X, y = people()
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["pay", "age"]),
        (OneHotEncoder(), ["city"]),
        (TfidfVectorizer(), "note"),
    )
    model = make_pipeline(columns, SelectKBest(k=9), SVC()).fit(X, y)
    found = assert_exact(model, X[:3], X[3:8])
    assert found.feature_names == list(X) and found.data[0, 1] == X["city"][0]
    assert not found.values[:, 4].any()


def test_an_automatic_model_in_any_order_of_columns():
    X, y = people()
    model = AutoSVC().fit(X, y)
    found = assert_exact(model, X[:3], X[3:8])
    assert_allclose(explain(model, X.iloc[:3, ::-1], X[3:8]).values, found.values)
    assert explain(model, X.iloc[:3, ::-1], X[3:8]).data[0, 1] == X["city"][0]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kernel", KERNELS)
def test_wide_rows_keep_the_sum_the_null_player_and_symmetry(kernel, form):
    X, y = counts(40, 400)
    X[:, 3] = 0.7
    X[:, 4] = X[:, 0]
    gamma = {"rbf": 0.02, "laplacian": 0.05, "chi2": 0.05}.get(kernel, 0.005)
    model = SVR(kernel=kernel, gamma=gamma, coef0=1, C=10).fit(form(X), y)
    found = explain(model, form(X[:3]), form(X[3:7]))
    assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(X[:3]), atol=1e-6)
    assert_allclose(found.values[:, 3], 0, atol=1e-12)
    assert_allclose(found.values[:, 4], found.values[:, 0], atol=1e-12)
    assert np.abs(found.values[:, 0]).max() > 1e-4


def test_the_core_sees_only_the_columns_that_sparse_rows_use(monkeypatch):
    X, y = counts()
    wide = sp.csr_array(X) @ sp.eye_array(7, 10**5, k=500, format="csr")
    widths = []
    shapley = _core.shapley
    monkeypatch.setattr(_core, "shapley", lambda *a: widths.append(len(a[1])) or shapley(*a))
    found = explain(SVR(gamma=0.2).fit(wide, y), wide[:4], wide[4:9]).values
    assert max(widths) == 7
    assert_allclose(
        found[:, 500:507], explain(SVR(gamma=0.2).fit(X, y), X[:4], X[4:9]).values, atol=1e-8
    )


def test_the_default_background_threads_and_a_small_cache(capsys):
    X, y = counts(600, 60)
    model = SVR(n_jobs=1).fit(X, y)
    found = explain(model, X[:20], X[20:150])
    assert (
        explain(model.set_params(n_jobs=2), X[:20], X[20:150], verbose=True).values == found.values
    ).all()
    assert "100%" in capsys.readouterr().err
    tracemalloc.start()
    assert_allclose(explain(model.set_params(cache_size=1), X[:20], X[20:150]).values, found.values)
    assert tracemalloc.get_traced_memory()[1] < 2 * 2**20
    tracemalloc.stop()
    first, second = (explain(model, X[:55]) for _ in range(2))
    assert (first.values == pickle.loads(pickle.dumps(second)).values).all()
    assert first.base_values[0] == pytest.approx(model.predict(X[:55]).mean(), abs=0.1)


def test_ctrl_c_ends_it(monkeypatch):
    X, y = counts(100)
    calls = []
    monkeypatch.setattr(_core, "shapley", lambda *a: calls.append(1) or _thread.interrupt_main())
    with pytest.raises(KeyboardInterrupt):
        explain(SVR().fit(X, y), X)
    assert len(calls) == 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVR(kernel="sigmoid"), "sigmoid kernel is no sum"),
        (SVR(kernel="poly", degree=21, gamma=0.01), "Beyond degree 20"),
        (SVR(kernel=lambda a, b: a @ b.T), "does not say what each feature"),
        (make_pipeline(PCA(2), SVR()), "PCA, may mix columns"),
        (
            make_pipeline(QuantileTransformer(n_quantiles=9), Normalizer(), SVR()),
            "Normalizer, may mix",
        ),
    ],
)
def test_what_has_no_exact_values_says_why(model, message):
    X, y = counts()
    with pytest.raises((TypeError, ValueError), match=message):
        explain(model.fit(X, y), X)


def test_bad_rows():
    X, y = counts()
    model = SVR(kernel="chi2").fit(X, y)
    for rows, background, message in [
        (X[:1], None, "own background"),
        (X, X[:0], "0 sample"),
        (X, X[:, :3], "has 3 features"),
        (X, -X, "Negative values"),
        (X * np.nan, X, "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            explain(model, rows, background)


@pytest.mark.filterwarnings("ignore")
def test_shap_s_plots_take_it():
    shap = pytest.importorskip("shap")
    from matplotlib import pyplot as plt

    plt.switch_backend("agg")
    X, y = counts(width=4)
    X = pd.DataFrame(X, columns=list("abcd"))
    theirs = shap.Explanation(**vars(explain(SVR().fit(X, y), X)))
    for draw in (
        lambda: shap.plots.waterfall(theirs[0], show=False),
        lambda: shap.plots.beeswarm(theirs, show=False),
        lambda: shap.plots.bar(theirs, show=False),
    ):
        draw()
        assert any(
            text.get_text().strip().endswith("c") for text in plt.gcf().axes[0].get_yticklabels()
        )
        plt.close("all")
    by_class = explain(SVC(multi_class="ovr").fit(X, np.arange(60) % 3), X)
    assert (shap.Explanation(**vars(by_class))[:, :, "2"].values == by_class.values[:, :, 2]).all()


def test_an_explanation_leaves_no_trace_in_a_later_sparse_prediction():
    X = sp.random(60, 60, density=0.05, random_state=0, format="csr").sign()
    model = SVR(n_jobs=1).fit(X, X @ np.arange(60.0))
    before = model.predict(X)
    other = np.random.default_rng(0).normal(size=(20, 8))
    explain(SVR(n_jobs=1).fit(other, other[:, 0]), other)
    assert (model.predict(X) == before).all()
