"""`to_onnx` in ONNX Runtime, against the model's own answers."""

import sys

import numpy as np
import onnx
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from problems import ESTIMATORS, counts_for, data_for, decisions, onnx_session
from reference import KERNELS
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import NotFittedError
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import softhull
from softhull import SVC, SVDD, SVR, LinearSVC, LinearSVR, OneClassSVM, SearchCV, to_onnx


def input_type(graph):
    return onnx.helper.tensor_dtype_to_np_dtype(graph.graph.input[0].type.tensor_type.elem_type)


def run(model, X):
    graph = to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    session = onnx_session(graph.SerializeToString())
    found = session.run(None, {"X": X.astype(input_type(graph))})
    return dict(zip((output.name for output in graph.graph.output), found, strict=True))


@pytest.mark.filterwarnings("ignore:The kernel is not symmetric")
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kind", [SVC, SVR, OneClassSVM, SVDD])
@pytest.mark.parametrize("sparse", [False, True])
def test_every_kernel(kind, kernel, sparse):
    X, y = counts_for(kind(), 160, density=0.4)
    X[:80, 8:10] = X[[3, 90]] = 0  # which leaves columns that only new rows use, and rows of zeros
    X = X.astype(np.float32)
    model = kind(kernel=kernel, coef0=0.2)
    model.fit(
        sp.csr_array(X[:80]) if sparse else X[:80], y if y is None else y[:80], np.arange(80) != 3
    )
    found, expected = list(run(model, X).values()), decisions(model, X)
    assert_allclose(found[-1][:, 0], expected, atol=1e-4 * expected.std())
    assert_allclose(found[0].ravel(), model.predict(X), atol=1e-4)


@pytest.mark.parametrize("targets", ["two", "three", "matrix"])
@pytest.mark.parametrize("more", [{}, {"probability": True}, {"penalty": "l1", "C": 0.03}])
def test_linear_svc(targets, more):
    X, y = data_for(SVC(), width=9, classes=2 + (targets != "two"))
    y = np.c_[y == 0, y < 2].astype(int) if targets == "matrix" else np.array(list("bac"))[y]
    model = LinearSVC(**more).fit(X := X.astype(np.float32), y)
    found = run(model.sparsify() if "C" in more else model, X)
    scores = model.predict_proba(X) if model.probability else model.decision_function(X)
    assert_array_equal(found["label"], model.predict(X))
    expected = np.c_[-scores, scores] if scores.ndim == 1 else scores
    assert_allclose(found["probabilities"], expected, atol=1e-6)


@pytest.mark.parametrize("outputs", [1, 3])
def test_linear_svr_far_from_the_origin(outputs):
    X, _ = data_for(SVR())
    X, y = (X + 1e4).astype(np.float32), np.squeeze(X[:, :outputs] - X[:, 3:])
    expected = (model := LinearSVR().fit(X, y)).predict(X)
    assert_allclose(run(model, X)["variable"], expected.reshape(-1, outputs), atol=1e-6)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_names_and_shapes_of_the_outputs(kind):
    X, y = data_for(kind(), 50)
    shapes = {name: value.shape for name, value in run(kind().fit(X, y), X[:7]).items()}
    expected = {"label": (7,), "probabilities": (7, 2)}
    expected = {"variable": (7, 1)} if kind.__name__.endswith("SVR") else expected
    assert shapes == ({"label": (7, 1), "scores": (7, 1)} if y is None else expected)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"break_ties": True}, {"decision_function_shape": "ovo"}, {"probability": True}],
)
def test_many_classes(kernel, parameters):
    X, y = data_for(SVC(), 150, 2, classes=6)
    X, new = np.sin(X) + X / 9, np.random.default_rng(1).normal(size=(2000, 2)).astype(np.float32)
    model = SVC(kernel=kernel, **parameters).fit(X, np.array(list("abcdéf"))[y])
    found = run(model, new)
    assert_array_equal(found["label"], model.predict(new))
    expected = getattr(model, "predict_proba", model.decision_function)(new)
    assert_allclose(found["probabilities"], expected, atol=1e-4)
    if "break_ties" in parameters:
        assert (model.set_params(break_ties=False).predict(new) != found["label"]).any()


def test_an_unscaled_linear_model_is_small_and_right():
    X, y = load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear", C=100).fit(X := X.astype(np.float32), y)
    assert_array_equal(run(model, X)["label"], model.predict(X))
    assert to_onnx(model).ByteSize() < 4000


@pytest.mark.parametrize("kind", [OneClassSVM, SVDD])
def test_repeated_rows_keep_their_side_of_the_boundary(kind):
    X = 0.1 * np.random.default_rng(0).integers(1, 4, (200, 2))
    model = kind(nu=0.05).fit(X)
    assert_array_equal(run(model, X)["label"].ravel(), model.predict(X))


def test_float64_is_used_inside_only_where_float32_would_change_the_answer():
    X, y = data_for(SVC())
    far = (X + 1e4 * (np.arange(120)[:, None] % 2)).astype(np.float32)
    for rows, kind in ((X, onnx.TensorProto.FLOAT), (far, onnx.TensorProto.DOUBLE)):
        model = SVC(gamma=0.3).fit(rows, y)
        assert to_onnx(model).graph.node[0].attribute[0].i == kind
        assert_allclose(run(model, rows)["probabilities"][:, 0], decisions(model, rows), atol=1e-4)


@pytest.mark.parametrize("kind", [SVC, LinearSVC, SVR, LinearSVR])
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(("offset", "expected"), [(0, np.float32), (1e5, np.float64)])
def test_the_input_is_float64_where_float32_cannot_hold_the_rows(kind, scaled, offset, expected):
    X, y = data_for(kind())
    X += offset
    model = (make_pipeline(StandardScaler(), kind()) if scaled else kind()).fit(X, y)
    assert input_type(to_onnx(model)) == expected
    assert_allclose(next(iter(run(model, X).values())).ravel(), model.predict(X), atol=1e-4)


def test_targets_that_float32_cannot_hold():
    X, y = data_for(SVR())
    model = SVR().fit(X, y + 1e7)
    assert_allclose(run(model, X)["variable"].ravel(), model.predict(X), atol=1e-3, rtol=0)


@pytest.mark.parametrize("kernel", ["rbf", "intersection", "chi2"])
def test_a_detector_calls_a_row_with_nan_novel(kernel):
    X, _ = counts_for(OneClassSVM())
    model = OneClassSVM(kernel=kernel, nu=0.1).fit(X)
    X[:, 2] = np.nan
    assert (run(model, X)["label"] == -1).all()


def test_the_size_limit_counts_the_coefficients(monkeypatch):
    model = SVC().fit(*data_for(SVC(), 400, 2, classes=20))
    monkeypatch.setattr(
        "softhull.formats.onnx_graph.decisions.MOST_BYTES", model.dual_coef_.size * 3
    )
    with pytest.raises(ValueError, match="coefficients"):
        to_onnx(model)


@pytest.mark.filterwarnings("ignore:The tube holds")
def test_a_constant_and_a_search():
    X, y = data_for(SVR())
    constant, search = SVR(epsilon=99).fit(X, y), SearchCV(SVR(), {"C": [1, 9]}).fit(X, y)
    assert not len(constant.support_)
    for model in (constant, search):
        assert_allclose(run(model, X)["variable"].ravel(), model.predict(X), atol=1e-4)


def test_it_needs_no_skl2onnx(monkeypatch):
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    X, y = data_for(SVC())
    assert_array_equal(run(model := SVC().fit(X, y), X)["label"], model.predict(X))


def test_what_cannot_be_exported(monkeypatch):
    X, y = data_for(SVC())
    with pytest.raises(NotFittedError):
        to_onnx(SVC())
    with pytest.raises(TypeError, match="skl2onnx"):
        to_onnx(OneVsRestClassifier(SVC()).fit(X, y))
    with pytest.raises(ValueError, match="precomputed"):
        to_onnx(SVC(kernel="precomputed").fit(X @ X.T, y))
    with pytest.raises(ValueError, match="dense rows of up to"):
        to_onnx(SVC().fit(sp.hstack([X, sp.csr_array((120, 10**8))], "csr"), y))
    monkeypatch.setattr("softhull.formats.onnx_graph.decisions.MOST_BYTES", 100)
    with pytest.raises(ValueError, match="2 GB"):
        softhull.to_onnx(SVC().fit(X, y))
