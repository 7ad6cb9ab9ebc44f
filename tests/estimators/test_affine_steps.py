"""PCA before the SVM and a scaler of its targets, as spectra need, in every format."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import onnx_session
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import softhull
from softhull import SVC, SVR, LinearSVR, NuSVR, ReducedSet
from softhull.formats import container


def spectra(count=60, width=40):
    random = np.random.default_rng(0)
    amounts = random.normal(size=(count, 3))
    X = 2 + amounts @ random.normal(size=(3, width)) + 0.05 * random.normal(size=(count, width))
    return X, 750 + 20 * amounts[:, 0] + random.normal(size=count)


def scaling(regressor, scaler=None):
    return TransformedTargetRegressor(regressor, transformer=scaler or pre.StandardScaler())


MODELS = {
    "pca": make_pipeline(PCA(4), SVR(C=100)),
    "whitened": make_pipeline(pre.StandardScaler(), PCA(4, whiten=True), LinearSVR()),
    "share": make_pipeline(PCA(0.9), pre.Normalizer(), PCA(2), pre.MinMaxScaler(), NuSVR(C=50)),
    "target": scaling(SVR()),
    "outside": scaling(make_pipeline(PCA(4), SVR(kernel="linear")), pre.MinMaxScaler(clip=True)),
    "inside": make_pipeline(PCA(4), scaling(LinearSVR(), pre.RobustScaler())),
    "twice": scaling(make_pipeline(PCA(4), scaling(ReducedSet(SVR(), 8))), pre.MaxAbsScaler()),
}


def onnx_prediction(model, X):
    session = onnx_session(softhull.to_onnx(model).SerializeToString())
    dtype = "d" if "double" in session.get_inputs()[0].type else "f"
    return session.run(None, {"X": X.astype(dtype)})[0]


@pytest.mark.parametrize("name", MODELS)
def test_it_is_saved_certified_and_exported(name, tmp_path):
    X, y = spectra()
    model = clone(MODELS[name]).fit(X, y)
    softhull.save(model, tmp_path / "model")
    loaded = softhull.load(tmp_path / "model")
    assert type(loaded) is type(model)
    assert_allclose(
        loaded.predict(X), model.predict(X), rtol=1e-14
    )  # BLAS may sum in another order
    assert_allclose(clone(loaded).fit(X, y).predict(X), model.predict(X))
    assert softhull.certify(loaded, X, y).converged
    assert not softhull.certify(loaded, X, y[::-1]).converged
    assert_allclose(onnx_prediction(loaded, X)[:, 0], model.predict(X), atol=0.01)


def test_each_output_has_its_own_scale(tmp_path):
    X, y = spectra()
    targets = np.c_[y, -1e-3 * y]
    softhull.save(scaling(make_pipeline(PCA(3), SVR())).fit(X, targets), tmp_path / "model")
    model = softhull.load(tmp_path / "model")
    assert softhull.certify(model, X, targets).converged
    assert_allclose(onnx_prediction(model, X), model.predict(X), rtol=1e-5)


def test_a_classifier_after_pca():
    X, y = spectra()
    model = make_pipeline(PCA(3), SVC()).fit(X, y > 750)
    assert_array_equal(onnx_prediction(model, X), model.predict(X))


@pytest.mark.parametrize("svm", [SVR(), LinearSVR()], ids=str)
@pytest.mark.parametrize(("row_offset", "target_offset"), [(1e7, 0), (0, 1e9)])
def test_digits_that_float32_lacks_get_float64(svm, row_offset, target_offset):
    X, y = spectra()
    model = scaling(make_pipeline(PCA(3), svm)).fit(X + row_offset, y + target_offset)
    found = onnx_prediction(model, X + row_offset)[:, 0]
    assert_allclose(found, model.predict(X + row_offset), rtol=0, atol=0.01)


def test_the_command_predicts_in_the_target_s_own_unit(command):
    X, y = spectra()
    frame = pd.DataFrame(X).add_prefix("nm")
    frame[frame.columns[::-1]].to_csv("new.csv", index=False)
    model = clone(MODELS["outside"]).fit(frame, y)
    softhull.save(model, "m")
    command("softhull predict m new.csv -o out.csv")
    assert_allclose(pd.read_csv("out.csv").iloc[:, -1], model.predict(frame), rtol=1e-6)
    assert "cannot hold" in command("softhull export m -o m.libsvm", 1).err


def test_a_target_that_is_not_affine_is_certified_but_not_written(tmp_path):
    X, y = spectra()
    model = TransformedTargetRegressor(SVR(epsilon=0.01), func=np.log, inverse_func=np.exp).fit(
        X, y
    )
    assert softhull.certify(model, X, y).converged
    for write in softhull.to_onnx, lambda model: softhull.save(model, tmp_path / "model"):
        with pytest.raises(TypeError, match="transformed by a FunctionTransformer"):
            write(model)
    assert not list(tmp_path.iterdir())


def fitted_pca(state):
    return state["regressor"]["state"]["steps"][0][1]["state"]["fitted"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state.update(dimensions=3),
        lambda state: state.pop("regressor"),
        lambda state: state.update(transformer=state["regressor"]),
        lambda state: state.update(transformer=state["regressor"]["state"]["steps"][0][1]),
        lambda state: state["transformer"]["state"]["fitted"].update(scale_=np.zeros(1)),
        lambda state: fitted_pca(state).update(components_=np.ones((3, 40))),
        lambda state: fitted_pca(state).update(components_=np.full((4, 40), np.nan)),
        lambda state: fitted_pca(state).update(explained_variance_=-np.ones(4)),
        lambda state: fitted_pca(state).update(mean_=None),
        lambda state: fitted_pca(state).pop("n_components_"),
    ],
)
def test_a_damaged_file_is_refused(damage, tmp_path):
    softhull.save(clone(MODELS["outside"]).fit(*spectra()), tmp_path / "model")
    tree = container.read(tmp_path / "model")
    damage(tree["state"])
    container.write(tree, tmp_path / "model")
    with pytest.raises(ValueError, match="cannot be loaded"):
        softhull.load(tmp_path / "model")
