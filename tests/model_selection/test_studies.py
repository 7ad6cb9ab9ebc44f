"""The studies give what scikit-learn's loops give, and no fold learns from rows it holds out."""

import _thread
import threading
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from sklearn import model_selection as theirs
from sklearn import svm
from sklearn.datasets import make_classification, make_regression
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Ridge
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from softhull import (
    SVC,
    SVR,
    BudgetSVC,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    ReducedSet,
    SearchCV,
)
from softhull import model_selection as ours
from softhull.engine.training.kernel import batches
from softhull.engine.training.trainer import Trainer


def classes(count=2, rows=70, width=8):
    weights = np.arange(2, count + 2) / np.arange(2, count + 2).sum()
    X, y = make_classification(
        rows, width, n_informative=5, n_classes=count, weights=weights, random_state=0
    )
    return X * np.arange(1, width + 1), y


def targets(rows=60):
    X, y = make_regression(rows, 4, noise=10, random_state=0)
    return X * [1, 2, 3, 4], y / 50 + 100


def scaled(model):
    return make_pipeline(StandardScaler(), model)


@pytest.fixture
def single_fits(monkeypatch):
    """Counts the fits that are not solved together with others."""
    calls = []
    fit = Trainer.fit
    monkeypatch.setattr(Trainer, "fit", lambda *given: calls.append(1) or fit(*given))
    return calls


TOGETHER = [
    (SVC(), classes()),
    (SVC(kernel="linear", C=0.1), classes(4)),
    (SVC(kernel="linear"), classes(2, 90, 300)),
    (SVC(class_weight="balanced", break_ties=True), classes(3)),
    (SVC(class_weight={0: 3}, kernel="laplacian"), classes()),
    (SVC(kernel="poly", coef0=1), classes(3)),
    (NuSVC(nu=0.3), classes()),
    (NuSVC(nu=0.2, gamma=0.01), classes(3)),
    (scaled(SVC()), classes(3)),
    (make_pipeline(StandardScaler(with_mean=False), SVC(kernel="poly")), classes()),
    (SVR(), targets()),
    (SVR(quantile=0.8, gamma=0.05), targets()),
    (scaled(NuSVR()), targets()),
]
APART = [
    (SVC(multi_class="ovr", class_weight="balanced"), classes(3)),
    (SVC(offset="midpoint"), classes()),
    (BudgetSVC(), classes()),
    (make_pipeline(MinMaxScaler(), SelectKBest(k=3), SVC()), classes()),
    (scaled(LinearSVC()), classes(3)),
    (scaled(LinearSVR()), targets()),
    (make_pipeline(PCA(2), SVR()), targets()),
    (ReducedSet(SVC(random_state=0), 10), classes()),
    (SearchCV(SVC(), {"C": [1, 10]}, cv=3), classes()),
]


def values_method(model):
    return "decision_function" if sklearn.base.is_classifier(model) else "predict"


@pytest.mark.parametrize(("model", "data"), TOGETHER + APART, ids=lambda each: str(each)[:40])
def test_each_function_agrees_with_scikit_learn_s_loop(model, data):
    for name, more in [
        ("cross_val_score", {}),
        ("cross_val_predict", {"method": values_method(model)}),
    ]:
        found, expected = (getattr(tools, name)(model, *data, **more) for tools in (ours, theirs))
        np.testing.assert_allclose(found, expected, atol=1e-6)
    found, expected = (
        tools.permutation_test_score(model, *data, n_permutations=2, cv=3, random_state=4)
        for tools in (ours, theirs)
    )
    for own, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(own, other, atol=1e-6)


@pytest.mark.parametrize(("model", "data"), TOGETHER, ids=lambda each: str(each)[:40])
def test_small_folds_build_no_model(model, data, single_fits):
    ours.cross_val_score(model, *data)
    assert not single_fits


def test_the_values_are_those_of_scikit_learn_s_own_svm():
    X, y = classes(3)
    found = ours.cross_val_predict(scaled(SVC()), X, y, method="decision_function")
    expected = theirs.cross_val_predict(scaled(svm.SVC(tol=1e-8)), X, y, method="decision_function")
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("model", [SVC(class_weight="balanced"), scaled(SVC()), scaled(SVR())])
@pytest.mark.parametrize("cv", [theirs.KFold(4), theirs.LeaveOneOut()], ids=str)
def test_a_held_out_row_has_no_say_in_its_fold(model, cv):
    X, y = classes()
    method = values_method(model)
    before = ours.cross_val_predict(model, X, y, cv=cv, method=method)
    _, held = next(cv.split(X))
    X[held[1:]] *= 100
    y[held] = 1 - y[held]
    after = ours.cross_val_predict(model, X, y, cv=cv, method=method)
    assert after[0] == pytest.approx(before[0], abs=1e-7)
    assert np.abs(after - before)[len(held) :].max() > 0.01


@pytest.mark.parametrize(
    "cv",
    [
        theirs.ShuffleSplit(3, train_size=0.5, test_size=0.3, random_state=0),
        theirs.LeaveOneGroupOut(),
        theirs.TimeSeriesSplit(2),
        [(np.r_[0:40, 0:10], np.arange(40, 70)), (np.arange(70) > 20, np.arange(70) <= 20)],
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_any_splitter_with_weights_and_several_scorers(cv):
    X, y = classes()
    scoring = {name: name for name in ("accuracy", "balanced_accuracy", "roc_auc", "f1")}
    given = {
        "cv": cv,
        "groups": np.arange(70) % 3 if isinstance(cv, theirs.LeaveOneGroupOut) else None,
        "scoring": scoring | {"f2": make_scorer(fbeta_score, beta=2)},
        "params": {"svc__sample_weight": np.arange(70) % 4 * 1.5},
        "return_train_score": True,
    }
    model = scaled(SVC(class_weight="balanced"))
    found, expected = (tools.cross_validate(model, X, y, **given) for tools in (ours, theirs))
    assert list(found) == list(expected)
    for name in set(found) - {"fit_time", "score_time"}:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-12)


@pytest.mark.parametrize(
    "scoring",
    ["r2", "neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_absolute_error"],
)
def test_the_scores_of_a_regression(scoring):
    found, expected = (
        tools.cross_val_score(SVR(), *targets(), scoring=scoring) for tools in (ours, theirs)
    )
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_the_r2_of_a_fold_with_one_target_is_scikit_learn_s():
    X, y = targets()
    y[:12] = 100.1
    found, expected = (tools.cross_val_score(SVR(), X, y) for tools in (ours, theirs))
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_labels_agree_exactly_over_many_shuffles_within_groups():
    X, y = classes(3, 60, 100)
    given = {"groups": np.arange(60) // 20, "cv": theirs.GroupKFold(3), "n_permutations": 60}
    found, expected = (
        tools.permutation_test_score(SVC(kernel="linear"), X, y, **given)
        for tools in (ours, theirs)
    )
    assert found[0] == expected[0] and found[2] == expected[2]
    np.testing.assert_array_equal(found[1], expected[1])


def test_a_splitter_that_draws_anew_is_asked_for_each_shuffle():
    def run(tools):
        cv = theirs.KFold(3, shuffle=True, random_state=np.random.RandomState(0))
        return tools.permutation_test_score(SVC(), *classes(), cv=cv, n_permutations=5)[1]

    np.testing.assert_array_equal(run(ours), run(theirs))


def test_no_p_value_comes_from_an_undefined_score():
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match="no p-value"):
        ours.permutation_test_score(SVR(), *targets(12), cv=theirs.LeaveOneOut(), n_permutations=2)


@pytest.mark.parametrize("kind", ["frame", "sparse", "float32", "precomputed", "list"])
def test_the_kinds_of_input(kind):
    X, y = classes(3)
    model = SVC(kernel="precomputed" if kind == "precomputed" else "rbf")
    X = {
        "frame": pd.DataFrame(X, columns=list("abcdefgh"), index=np.arange(70)[::-1]),
        "sparse": sp.csr_array(X * (X > 0)),
        "float32": X.astype(np.float32),
        "precomputed": rbf_kernel(X, gamma=0.01),
        "list": X.tolist(),
    }[kind]
    y = pd.Series(np.array(["c", "a", "b"])[y], index=np.arange(70)[::-1])
    for name in ("cross_val_predict", "cross_val_score"):
        found, expected = (getattr(tools, name)(model, X, y) for tools in (ours, theirs))
        np.testing.assert_array_equal(found, expected)


def test_probabilities_label_matrices_and_one_class_models():
    X, y = classes(3)
    cases = [
        (SVC(probability=True, random_state=0), y, "predict_proba"),
        (SVC(), np.eye(3, dtype=int)[y], "decision_function"),
        (SVR(), X[:, :2], "predict"),
        (OneClassSVM(), None, "decision_function"),
    ]
    for model, target, method in cases:
        found, expected = (
            tools.cross_val_predict(model, X, target, method=method) for tools in (ours, theirs)
        )
        np.testing.assert_allclose(found, expected, atol=1e-7)


def test_a_class_that_a_fold_lacks_can_never_be_chosen():
    X, y = classes(3)
    y[0] = 3
    with pytest.warns(RuntimeWarning, match="Number of classes"):
        found, expected = (
            tools.cross_val_predict(SVC(), X, y, cv=theirs.KFold(3), method="decision_function")
            for tools in (ours, theirs)
        )
    np.testing.assert_allclose(found, expected, atol=1e-7)
    assert (found[:24, 3] < -1e300).all()


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (SVC(gamma=0.01, C=10), classes()),
        (SVC(gamma=0.01, C=0.01), classes()),  # with no free coefficient
        (SVC(gamma=0.01, C=10), classes(3)),
        (SVC(gamma=0.01, class_weight="balanced"), classes()),
        (NuSVC(gamma=0.01, nu=0.2), classes()),
        (SVR(gamma=0.02, C=5, epsilon=0.3), targets()),
        (SVR(kernel="linear", epsilon=0.3, quantile=0.3), targets()),
        (scaled(SVC()), classes()),
    ],
    ids=lambda each: str(each)[:40],
)
def test_leave_one_out_is_exact(model, data):
    given = {"cv": theirs.LeaveOneOut(), "method": values_method(model)}
    found, expected = (tools.cross_val_predict(model, *data, **given) for tools in (ours, theirs))
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("cache_size", [200, 0.01])
def test_leave_one_out_refits_only_for_the_support_vectors(cache_size, single_fits, monkeypatch):
    X, y = classes()
    model = SVC(gamma=0.002, C=100, cache_size=cache_size)
    problems = []
    solve = batches.solve_batch
    monkeypatch.setattr(
        batches, "solve_batch", lambda *a: problems.append(len(a[1].split)) or solve(*a)
    )
    found = ours.cross_val_predict(model, X, y, cv=theirs.LeaveOneOut())
    solved = sum(problems)
    alone = len(single_fits)
    support = len(model.fit(X, y).support_)
    assert solved == 1 + support < 50
    assert alone == (1 if cache_size == 200 else solved)
    np.testing.assert_array_equal(
        found, theirs.cross_val_predict(model, X, y, cv=theirs.LeaveOneOut())
    )


def test_larger_folds_that_begin_in_float32():
    X, y = classes(rows=400)
    for model in (SVC(), SVC(C=1e4)):
        found, expected = (
            tools.cross_val_predict(scaled(model), X, y, method="decision_function")
            for tools in (ours, theirs)
        )
        np.testing.assert_allclose(found, expected, atol=3e-3)


def test_wide_folds_that_share_a_stored_matrix_keep_their_own_shuffles():
    X, y = classes(3, 60, 120)
    model = SVC(kernel="linear", multi_class="ovr")
    found, expected = (
        tools.permutation_test_score(model, X, y, n_permutations=3)[1] for tools in (ours, theirs)
    )
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "model", [SVC(kernel="linear"), scaled(SVC()), LinearSVC(), svm.SVC()], ids=str
)
def test_subsets_in_every_spelling(model):
    X, y = classes()
    subsets = [[0, 1], [2], [1, 5, 7]]
    expected = [theirs.cross_val_score(model, X[:, columns], y, cv=3) for columns in subsets]
    masks = np.array([np.isin(np.arange(8), columns) for columns in subsets])
    for given in (subsets, masks, sp.lil_matrix(masks), iter([{1, 0}, (2,), np.array([1, 5, -1])])):
        np.testing.assert_array_equal(ours.subset_scores(model, X, y, given, cv=3), expected)
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    named = [["a", "b"], ["c"], ["b", "f", "h"]]
    np.testing.assert_array_equal(ours.subset_scores(model, frame, y, named, cv=3), expected)


@pytest.mark.parametrize(
    ("subsets", "message"),
    [
        ([[0], []], "Subset 1 has no columns"),
        ([[8]], "beyond X's 8 columns"),
        ([0, 1], "must be a list of columns"),
        ([[0.5]], "must hold indices"),
        ([[True, False]], "a boolean for each"),
        ([["a"]], "no column of X"),
        ([[0, 1, 0, 0, 1, 0, 0, 0]], "may be a mask"),
        (sp.eye_array(3), "has 3 columns, but X has 8"),
    ],
)
def test_bad_subsets(subsets, message):
    with pytest.raises(ValueError, match=message):
        ours.subset_scores(SVC(), *classes(), subsets)


def test_a_gap_fails_only_the_subsets_that_have_it():
    X, y = classes()
    X[:, 1] = np.nan
    with pytest.warns(FitFailedWarning, match="3 fits failed out of a total of 6"):
        scores = ours.subset_scores(SVC(), X, y, [[0, 2], [1, 2]], cv=3)
    assert np.isnan(scores).tolist() == [[False] * 3, [True] * 3]


def test_failures_are_scikit_learn_s():
    X, y = classes()
    with pytest.raises(ValueError, match=r"(?s)All the 5 fits failed.*infeasible"):
        ours.cross_val_score(NuSVC(nu=0.9), X, y)
    with pytest.raises(ValueError, match="'C' parameter"):
        ours.cross_val_predict(SVC(C=-1), X, y)
    with pytest.raises(ValueError, match="only works for partitions"):
        ours.cross_val_predict(SVC(), X, y, cv=theirs.ShuffleSplit())
    with pytest.raises(AttributeError, match="predict_proba"):
        ours.cross_val_predict(SVC(), X, y, method="predict_proba")
    cv = [(np.flatnonzero(y), np.arange(9)), (np.arange(9, 70), np.arange(9))]
    with pytest.warns(FitFailedWarning, match="1 fits failed"):
        assert ours.cross_val_score(SVC(), X, y, cv=cv, error_score=-1)[0] == -1


@pytest.mark.parametrize(
    "model", [SVC(max_iter=2), SearchCV(SVC(max_iter=2), {"C": [1, 2]})], ids=str
)
@pytest.mark.parametrize("return_estimator", [False, True])
def test_one_warning_tells_of_all_folds(model, return_estimator):
    with pytest.warns(ConvergenceWarning, match="5 of 5 fits are not certified") as caught:
        ours.cross_validate(model, *classes(), return_estimator=return_estimator)
    assert len(caught) == 1


def test_estimators_indices_and_a_scorer_that_looks_inside():
    X, y = classes()
    given = {"return_estimator": True, "return_indices": True}
    found, expected = (
        tools.cross_validate(scaled(SVC()), X, y, **given) for tools in (ours, theirs)
    )
    np.testing.assert_equal(found["indices"], expected["indices"])
    np.testing.assert_equal(found["test_score"], expected["test_score"])
    counts = ours.cross_val_score(scaled(SVC()), X, y, scoring=lambda m, X, y: len(m[1].support_))
    assert counts.tolist() == [len(model[1].support_) for model in found["estimator"]]


def test_metadata_routing():
    X, y = classes()
    params = {"sample_weight": 1.0 + np.arange(70) % 3, "groups": np.arange(70) % 4}
    with sklearn.config_context(enable_metadata_routing=True):
        model = SVC().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        given = {"cv": theirs.GroupKFold(4), "params": params}
        expected = theirs.cross_val_score(model, X, y, **given)
        np.testing.assert_allclose(ours.cross_val_score(model, X, y, **given), expected)
        kept = ours.cross_validate(model, X, y, return_estimator=True, **given)
        np.testing.assert_allclose(kept["test_score"], expected)


def test_other_estimators_are_passed_on():
    for name in ("cross_val_score", "cross_val_predict", "permutation_test_score"):
        found, expected = (
            getattr(tools, name)(Ridge(), *targets(20), cv=2) for tools in (ours, theirs)
        )
        np.testing.assert_equal(found, expected)
    assert ours.cross_validate(Ridge(), *targets())["test_score"].shape == (5,)


def test_threads_change_nothing_and_the_bar_ends(capsys):
    X, y = targets(200)
    runs = [
        ours.permutation_test_score(
            SVR(gamma=0.1), X, y, n_permutations=40, n_jobs=n, verbose=n > 1
        )
        for n in (1, 2)
    ]
    np.testing.assert_array_equal(runs[0][1], runs[1][1])
    assert "100%" in capsys.readouterr().err


def test_memory_does_not_grow_with_the_shuffles():
    X, y = classes(rows=40)

    def peak(count):
        tracemalloc.start()
        cv = theirs.KFold(10)
        ours.permutation_test_score(SVC(gamma=0.01), X, y, cv=cv, n_permutations=count, n_jobs=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(1200) < 1.2 * peak(320)


def test_ctrl_c_ends_a_study_and_its_threads(monkeypatch):
    solve = batches.solve_batch
    calls = []

    def interrupting(*given):
        calls.append(1)
        if len(calls) == 2:
            _thread.interrupt_main()
        return solve(*given)

    monkeypatch.setattr(batches, "solve_batch", interrupting)
    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        ours.permutation_test_score(SVC(gamma=0.01), *classes(), n_permutations=10**6, n_jobs=2)
    assert len(calls) < 10 and threading.active_count() == before
