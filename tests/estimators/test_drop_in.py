"""The same arguments, attributes and answers as sklearn.svm, and its tools."""

import pickle
import pickletools

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from problems import ESTIMATORS, data_for, decisions
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from softhull import SVC, SVR, NuSVC, NuSVR, OneClassSVM

SHARED = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


@pytest.mark.parametrize("kind", SHARED)
def test_arguments_and_defaults(kind):
    theirs = getattr(svm, kind.__name__)().get_params()
    if "probability" in theirs:
        theirs["probability"] = False
    assert kind().get_params().items() >= theirs.items()


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize(
    ("kind", "classes"), [*((kind, 2) for kind in SHARED), (SVC, 4), (NuSVC, 4)]
)
def test_attributes_and_answers(kind, classes, kernel, container):
    ours = kind(kernel=kernel, tol=1e-9)
    X, y = data_for(ours, 157, classes=classes)
    X, new = container(X), container(data_for(ours, 50, classes=classes, seed=1)[0])
    ours.fit(X, y)
    theirs = getattr(svm, kind.__name__)(kernel=kernel, tol=1e-9).fit(X, y)
    public = {name for name in dir(theirs) if name[0] != "_" and name[:4] != "prob"} - {
        "unused_param"
    }
    for name in sorted(name for name in public if name.endswith("_") and hasattr(theirs, name)):
        mine, expected = getattr(ours, name), getattr(theirs, name)
        assert type(mine) is type(expected), name
        assert getattr(mine, "dtype", None) == getattr(expected, "dtype", None), name
        assert np.shape(mine) == np.shape(expected), name
        if name != "n_iter_":
            assert_allclose(dense(mine), dense(expected), 1e-3, 2e-3, err_msg=name)
    assert {name for name in public if callable(getattr(theirs, name, None))} <= set(dir(ours))
    assert_allclose(decisions(ours, new), decisions(theirs, new), 1e-4, 1e-4)
    assert_allclose(ours.predict(new), theirs.predict(new), 1e-4, 1e-4)
    assert ours.predict(new).dtype == theirs.predict(new).dtype


@pytest.mark.parametrize("options", [{"decision_function_shape": "ovo"}, {"break_ties": True}, {}])
def test_ten_classes_of_real_data(isa, options):
    X, y = load_digits(return_X_y=True)
    noise = np.random.default_rng(0).uniform(0, 16, (300, 64))  # where votes are often tied
    labels = np.array(list("jihgfedcba"))[y]
    ours, theirs = (kind(tol=1e-7, **options).fit(X, labels) for kind in (SVC, svm.SVC))
    assert_array_equal(ours.predict(noise), theirs.predict(noise))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert len(ours.certificate_.parts) == 45
    assert ours.certificate_.gap == max(part.gap for part in ours.certificate_.parts)


@pytest.mark.parametrize("kind", SHARED)
def test_a_large_fit_matches(kind):
    X, y = data_for(kind(), 4000, 8)
    ours, theirs = kind().fit(X, y), getattr(svm, kind.__name__)(tol=1e-5).fit(X, y)
    assert_allclose(decisions(ours, X[:500]), decisions(theirs, X[:500]), atol=3e-3)


@pytest.mark.filterwarnings("ignore:The kernel is not")
def test_the_sigmoid_kernel_matches():
    X, y = data_for(SVC())
    ours, theirs = (
        kind(kernel="sigmoid", gamma=0.02, coef0=-1, tol=1e-8).fit(X, y) for kind in (SVC, svm.SVC)
    )
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


def test_model_selection_and_calibration():
    X, y = load_wine(return_X_y=True)
    grid = {"svc__C": [0.03, 1], "svc__kernel": ["linear", "rbf"]}
    searches = [
        GridSearchCV(make_pipeline(StandardScaler(), kind()), grid).fit(X, y)
        for kind in (SVC, svm.SVC)
    ]
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in searches))
    X = StandardScaler().fit_transform(X)
    calibrated = [
        CalibratedClassifierCV(kind(tol=1e-6), ensemble=False).fit(X, y) for kind in (SVC, svm.SVC)
    ]
    assert_allclose(*(model.predict_proba(X) for model in calibrated), atol=1e-3)
    assert_allclose(
        cross_val_score(SVC(kernel="precomputed"), X @ X.T, y),
        cross_val_score(SVC(kernel="linear"), X, y),
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_pickles_are_whole_and_name_no_internal_class(kind, kernel):
    model = kind(kernel=kernel)
    X, y = data_for(model)
    expected = decisions(model.fit(X, y), X)
    stored = pickle.dumps(model)
    copy = pickle.loads(stored)
    assert_array_equal(decisions(copy, X), expected)
    assert copy.certificate_ == model.certificate_
    names = {arg for _, arg, _ in pickletools.genops(stored) if str(arg).startswith("softhull")}
    assert names == {"softhull"}


def test_a_pickle_from_a_newer_release_is_refused():
    with pytest.raises(ValueError, match="newer softhull"):
        SVC().__setstate__({**SVC().__getstate__(), "_format": 99})


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="needs 1.9")
def test_sparse_attributes_follow_the_configuration():
    X, y = data_for(SVC())
    with sklearn.config_context(sparse_interface="sparray"):
        model = SVC(kernel="linear").fit(sp.csr_matrix(X), y)
    assert {type(model.coef_), type(model.dual_coef_), type(model.support_vectors_)} == {
        sp.csr_array
    }


def test_parameters_set_after_a_fit_do_not_change_it():
    X, y = data_for(SVC())
    model, untouched = SVC().fit(X, y), SVC().fit(X, y)
    model.set_params(kernel="poly", gamma=9.0)
    assert_array_equal(model.decision_function(X), untouched.decision_function(X))


@pytest.mark.parametrize("verbose", [False, True])
def test_only_verbose_shows_a_progress_bar(verbose, capfd):
    SVC(verbose=verbose).fit(*data_for(SVC(), classes=3))
    out, err = capfd.readouterr()
    assert out == ""
    assert ("Fitting SVC" in err and "100%" in err) if verbose else err == ""
