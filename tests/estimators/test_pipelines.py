"""The usual model is a scaler and an SVM, perhaps found by a search."""

import copy

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from problems import data_for, onnx_session
from sklearn import preprocessing as pre
from sklearn import svm
from sklearn.decomposition import PCA, KernelPCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline

import softhull
from softhull import SVC, SVR, LinearSVC, NuSVR, SearchCV, plot
from softhull.formats import container
from softhull.geometry import describe

SCALERS = [
    pre.StandardScaler(),
    pre.StandardScaler(with_mean=False),
    pre.StandardScaler(with_std=False),
    pre.StandardScaler(with_mean=False, with_std=False),
    pre.MinMaxScaler(),
    pre.MinMaxScaler((-1, 2), clip=True),
    pre.MaxAbsScaler(),
    pre.RobustScaler(),
    pre.RobustScaler(with_centering=False, quantile_range=(10, 90), unit_variance=True),
    pre.RobustScaler(with_scaling=False),
    *(pre.Normalizer(norm) for norm in ("l1", "l2", "max")),
    make_pipeline(pre.MinMaxScaler(), "passthrough", pre.Normalizer()),
]
WRAPPERS = {
    "pipeline": lambda last: make_pipeline(pre.StandardScaler(), last),
    "nested": lambda last: make_pipeline("passthrough", WRAPPERS["pipeline"](last)),
    "search": lambda last: GridSearchCV(WRAPPERS["pipeline"](last), {"svc__C": [2]}, cv=2),
    "search inside": lambda last: WRAPPERS["pipeline"](GridSearchCV(last, {"C": [2]}, cv=2)),
}


def unscaled(model=None, width=4):
    X, y = data_for(model or SVC(), 120, width)
    return X * np.logspace(0, 1, width) + 3, y


def onnx_output(graph, X):
    return onnx_session(graph.SerializeToString()).run(None, {"X": X.astype("f")})


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_functions_see_the_rows_as_the_svm_does(wrapper):
    X, y = unscaled(width=2)
    model, scaled = WRAPPERS[wrapper](SVC(C=2, kernel="linear")).fit(X, y), pre.scale(X)
    alone = SVC(C=2, kernel="linear").fit(scaled, y)
    found = softhull.certify(model, X, y)
    assert found.converged and found.primal == pytest.approx(alone.certificate_.primal)
    assert not softhull.certify(model, 2 * X, y).converged
    assert_allclose(describe(model, X, y).nearest_points, describe(alone, scaled, y).nearest_points)
    ax = plot.hulls(model, X, y, ax=Figure().subplots())
    assert_allclose(ax.collections[0].get_offsets(), scaled[y == 0])
    assert_array_equal(onnx_output(softhull.to_onnx(model), X)[0], model.predict(X))


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_from_sklearn_keeps_the_wrappers_and_leaves_the_original(wrapper):
    X, y = unscaled()
    theirs = WRAPPERS[wrapper](svm.SVC()).fit(X, y)
    before, ours = repr(theirs), softhull.from_sklearn(theirs)
    assert type(ours) is type(theirs) and repr(theirs) == before
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    assert softhull.certify(ours, X, y).gap == pytest.approx(softhull.certify(theirs, X, y).gap)
    softhull.to_onnx(ours)
    with pytest.raises(TypeError, match="softhull's estimators"):
        softhull.to_onnx(theirs)


def test_a_search_must_have_refitted():
    X, y = unscaled()
    with pytest.raises(NotFittedError, match="refit=True"):
        softhull.certify(SearchCV(SVC(), {"C": [1]}, refit=False).fit(X, y), X, y)


@pytest.mark.parametrize("scaler", SCALERS, ids=lambda scaler: " ".join(repr(scaler).split()))
def test_each_scaler_is_saved_and_exported(scaler, tmp_path):
    X, y = unscaled(SVR())
    model = Pipeline([("first", copy.deepcopy(scaler)), ("last", SVR())]).fit(X[:60], y[:60])
    X[-1] = 0
    softhull.save(model, tmp_path / "model")
    loaded = softhull.load(tmp_path / "model")
    assert repr(loaded) == repr(model)
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_allclose(onnx_output(softhull.to_onnx(loaded), X)[0][:, 0], model.predict(X), atol=1e-4)


def test_frames_and_sparse_rows_in_a_saved_pipeline(tmp_path):
    X, y = unscaled()
    frame = pd.DataFrame(X, columns=list("abcd"))
    named = make_pipeline(pre.RobustScaler(), SVC()).set_output(transform="pandas")
    for model, rows in (named, frame), (make_pipeline(pre.MaxAbsScaler(), SVC()), sp.csr_array(X)):
        softhull.save(model.fit(rows, y), tmp_path / "model")
        assert_array_equal(softhull.load(tmp_path / "model").predict(rows), model.predict(rows))


def test_any_other_step_is_named_and_nothing_is_written(tmp_path):
    class Mine(pre.StandardScaler):
        pass

    X, y = unscaled()
    for step, named in (KernelPCA(), "'kernelpca', a KernelPCA"), (Mine(), "'mine', a Mine"):
        with pytest.raises(TypeError, match=named):
            softhull.save(make_pipeline(step, SVC()).fit(X, y), tmp_path / "model")
    with pytest.raises(ValueError, match="StandardScaler"):
        softhull.save(make_pipeline(pre.StandardScaler(), SVC().fit(X, y)), tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "damage",
    [
        lambda step: step.update(estimator="PCA"),
        lambda step: step["state"]["fitted"].update(scale_=np.zeros(4)),
        lambda step: step["state"]["fitted"].update(scale_=np.ones(3)),
        lambda step: step["state"]["fitted"].update(mean_=None),
        lambda step: step["state"]["fitted"].update(transform=1),
        lambda step: step["state"]["fitted"].pop("scale_"),
        lambda step: step["state"]["parameters"].update(with_mean="yes"),
        lambda step: step["state"]["parameters"].update(unheard_of=1),
        lambda step: step["state"].clear(),
    ],
)
def test_a_damaged_step_is_refused(damage, tmp_path):
    softhull.save(make_pipeline(pre.StandardScaler(), SVC()).fit(*unscaled()), tmp_path / "model")
    tree = container.read(tmp_path / "model")
    damage(tree["state"]["steps"][0][1])
    container.write(tree, tmp_path / "model")
    with pytest.raises(ValueError, match="cannot be loaded"):
        softhull.load(tmp_path / "model")


def test_other_steps_export_through_skl2onnx(skl2onnx):
    X, y = unscaled()
    model = make_pipeline(PCA(2), SVC()).fit(X, y)
    assert_array_equal(onnx_output(softhull.to_onnx(model), X)[0], model.predict(X))
    with pytest.raises(TypeError, match="'tfidfvectorizer'"):
        softhull.to_onnx(make_pipeline(TfidfVectorizer(), LinearSVC()).fit(["aa", "bb"], [0, 1]))


def test_the_command_takes_a_saved_pipeline(command):
    X, y = unscaled()
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = make_pipeline(pre.StandardScaler(), SVC()).set_output(transform="pandas").fit(frame, y)
    softhull.save(model, "m")
    frame.assign(y=y).iloc[:, ::-1].to_csv("t.csv", index=False)
    assert command("softhull predict m t.csv").out.split()[1:] == [*map(str, model.predict(frame))]
    assert f"{model.score(frame, y):.1%}" in command("softhull evaluate m t.csv -t y").out
    assert "StandardScaler, then SVC" in command("softhull inspect m").out
    command("softhull export m -o m.onnx")
    assert "scalers" in command("softhull export m -o m.libsvm", 1).err


@pytest.mark.parametrize("last", [SVR(epsilon=0.2, C=10), NuSVR(nu=0.3, C=10)], ids=str)
def test_the_picture_of_a_regression(last):
    x = np.linspace(0, 600, 80)
    y = np.sin(x / 100) + np.random.default_rng(0).normal(0, 0.15, 80)
    model = make_pipeline(pre.StandardScaler(), last).fit(X := pd.DataFrame({"day": x}), y)
    ax = plot.boundary(model, X, y, ax=Figure().subplots())
    tube, rows, rings = ax.collections
    assert_array_equal(rings.get_offsets(), rows.get_offsets()[last.support_])
    inside = tube.get_paths()[0].contains_points(rows.get_offsets()[1:-1])
    assert inside[~np.isin(np.arange(1, 79), last.support_)].all()
    assert not inside[np.isin(np.arange(1, 79), last.support_[abs(last.dual_coef_[0]) == 10])].any()
    assert ax.get_xlabel() == "day"
    with pytest.raises(ValueError, match="one feature"):
        plot.boundary(model, np.c_[x, x], y)
