"""Our estimators in skl2onnx: alone, in pipelines and inside wrappers."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import data_for, onnx_session
from sklearn import ensemble, multiclass, multioutput
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from user_classes import ByWidth

from softhull import (
    SVC,
    SVDD,
    SVR,
    BudgetSVC,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    SearchCV,
)

skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)  # 1.20, beside scikit-learn 1.10

CASES = [(SVC, 2), (SVC, 4), (NuSVC, 3), (SVR, 2), (NuSVR, 2), (OneClassSVM, 2)]
CASES += [(LinearSVC, 2), (LinearSVC, 4), (LinearSVR, 2)]


def in_onnx(model, X, **options):
    graph = skl2onnx.to_onnx(model, X[:1], **options)
    return onnx_session(graph.SerializeToString()).run(None, {"X": X})


@pytest.mark.parametrize(("kind", "classes"), [*CASES, (BudgetSVC, 2), (SVDD, 2)])
@pytest.mark.parametrize("piped", [False, True])
def test_onnx(kind, classes, piped):
    model = kind()
    X, y = data_for(model, classes=classes)
    y = np.array(list("abcd"))[y] if classes > 2 else y
    whole = (make_pipeline(StandardScaler(), model) if piped else model).fit(X, y)
    new = (X + 0.1).astype(np.float32)
    found, expected = in_onnx(whole, new)[0].ravel().tolist(), whole.predict(new).tolist()
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("piped", [False, True])
def test_onnx_probabilities_and_options(kernel, classes, piped):
    X, y = data_for(SVC(), classes=classes)
    model = SVC(kernel=kernel, probability=True, random_state=0)
    whole = (make_pipeline(StandardScaler(), model) if piped else model).fit(X, y)
    _, found = in_onnx(whole, X.astype(np.float32), options={"zipmap": False})
    np.testing.assert_allclose(found, whole.predict_proba(X), atol=0.01)


def calibrated(**more):
    return SVC(probability=True, random_state=0, **more)


CLASSIFIERS = {
    "calibrated": lambda: CalibratedClassifierCV(SVC(), ensemble=False),
    "calibrated twice": lambda: CalibratedClassifierCV(calibrated(), cv=2),
    "ovr": lambda: multiclass.OneVsRestClassifier(SVC(kernel="laplacian")),
    "ovo": lambda: multiclass.OneVsOneClassifier(SVC()),
    "bagging": lambda: ensemble.BaggingClassifier(SVC(), 3, random_state=0),
    "bagging probabilities": lambda: ensemble.BaggingClassifier(calibrated(), 3, random_state=0),
    "voting": lambda: ensemble.VotingClassifier(
        [("a", calibrated()), ("b", calibrated(C=9))], voting="soft", flatten_transform=False
    ),
    "stacking": lambda: ensemble.StackingClassifier([("a", calibrated()), ("b", calibrated(C=9))]),
    "grid": lambda: GridSearchCV(calibrated(), {"C": [1, 9]}),
    "search": lambda: SearchCV(calibrated(), {"C": [1, 9]}),
    "search of a pipeline": lambda: SearchCV(
        make_pipeline(StandardScaler(), SVC()), {"svc__C": [9]}
    ),
    "search in a pipeline": lambda: make_pipeline(StandardScaler(), SearchCV(SVC(), {"C": [9]})),
    "search in a wrapper": lambda: multiclass.OneVsRestClassifier(SearchCV(SVC(), {"C": [9]})),
    "subclass": ByWidth,
    "linear calibrated": lambda: CalibratedClassifierCV(LinearSVC()),
    "linear ovr": lambda: multiclass.OneVsRestClassifier(LinearSVC()),
    "linear ovo": lambda: multiclass.OneVsOneClassifier(LinearSVC()),
    "linear search": lambda: SearchCV(LinearSVC(probability=True), {"C": [1, 9]}),
}


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("classes", [2, 3])
def test_wrappers_of_classifiers(name, classes):
    X, y = data_for(SVC(), classes=classes)
    model = CLASSIFIERS[name]().fit(X := X.astype(np.float32), y)
    opset = 12 if name == "bagging" else None
    labels, scores = in_onnx(model, X, options={"zipmap": False}, target_opset=opset)
    assert_array_equal(labels.ravel(), model.predict(X))
    if hasattr(model, "predict_proba"):
        assert_allclose(scores, model.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        multioutput.MultiOutputRegressor(SVR()),
        ensemble.BaggingRegressor(NuSVR(kernel="linear"), 3, max_features=3, random_state=0),
        ensemble.AdaBoostRegressor(SVR(), n_estimators=3, random_state=0),
        ensemble.VotingRegressor([("a", SVR()), ("b", NuSVR())]),
        SearchCV(SVR(), {"C": [1, 9]}),
        ensemble.BaggingRegressor(LinearSVR(), 3, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_wrappers_of_regressors(model):
    X, y = data_for(SVR())
    y = np.c_[y, y * y] if isinstance(model, multioutput.MultiOutputRegressor) else y
    expected = model.fit(X := X.astype(np.float32), y).predict(X)
    assert_allclose(in_onnx(model, X)[0].reshape(expected.shape), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (multiclass.OneVsRestClassifier(calibrated()), "option raw_scores"),
        (ensemble.BaggingClassifier(SVC(), 2), "target_opset=12"),
        (ensemble.StackingClassifier([("a", SVC())]), "probability=True"),
    ],
)
def test_the_faults_of_wrappers_are_refused(model, advice):
    X, y = data_for(SVC())
    model.fit(X := X.astype(np.float32), y)
    with pytest.raises(ValueError, match=advice):
        skl2onnx.to_onnx(model, X[:1])
    if "raw_scores" in advice:
        labels = in_onnx(model, X, options={"raw_scores": True, "zipmap": False})[0]
        assert_array_equal(labels, model.predict(X))


@pytest.mark.parametrize("opset", [12, 15, 21])
def test_raw_scores_float64_and_opsets(opset):
    X, y = data_for(SVC())
    model = calibrated(kernel="laplacian").fit(X, y)
    _, scores = in_onnx(model, X, options={"raw_scores": True}, target_opset=opset)
    assert_allclose(scores, np.outer(model.decision_function(X), [-1, 1]), atol=1e-12)


@pytest.mark.parametrize("first", ["import skl2onnx", "from softhull import SVR"])
def test_either_may_be_imported_first(first):
    code = f"""{first}
import sys
from softhull import SVR
assert ("skl2onnx" in sys.modules) == {"skl2onnx" in first}
import numpy as np, skl2onnx
from sklearn.multioutput import MultiOutputRegressor
X = np.eye(3, dtype="f4")
skl2onnx.to_onnx(MultiOutputRegressor(SVR()).fit(X, X), X)
assert not [finder for finder in sys.meta_path if "softhull.estimators" in type(finder).__module__]
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("option", ["zipmap", "nocl", "output_class_labels"])
def test_an_option_that_is_not_honoured_is_refused(option):
    X, y = data_for(SVC())
    with pytest.raises(ValueError, match=option):
        skl2onnx.to_onnx(SVC().fit(X, y), X[:1].astype(np.float32), options={option: True})


def test_float32_is_refused_where_it_cannot_hold_the_rows():
    X, y = data_for(SVC())
    X += 1e8
    model = SVC().fit(X, y)
    with pytest.raises(ValueError, match="input of float64"):
        in_onnx(model, X.astype(np.float32))
    assert_array_equal(in_onnx(model, X)[0], model.predict(X))
