"""patch_sklearn, in fresh processes, since it must come before the imports that it serves."""

import pickle
import subprocess
import sys

import pytest
from problems import data_for
from sklearn import svm

import softhull

NAMES = "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR"
START = """
import warnings, numpy as np, softhull
from softhull.estimators import common
softhull.patch_sklearn()
fits, train = [], common.Trainer.fit
common.Trainer.fit = lambda *given, **more: fits.append(1) or train(*given, **more)
random = np.random.default_rng(0)
"""


def under_the_patch(code):
    done = subprocess.run([sys.executable, "-c", START + code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def patched():
    softhull.patch_sklearn()
    softhull.patch_sklearn()
    yield
    softhull.unpatch_sklearn()


def test_the_patch_comes_and_goes():
    before = [getattr(svm, name) for name in NAMES]
    softhull.unpatch_sklearn()
    softhull.patch_sklearn()
    during = [getattr(svm, name) for name in NAMES]
    softhull.unpatch_sklearn()
    assert during == [getattr(softhull, name) for name in NAMES]
    assert before == [getattr(svm, name) for name in NAMES] != during


@pytest.mark.parametrize("name", NAMES)
def test_scikit_learn_s_own_models_live_on(name, request):
    X, y = data_for(getattr(softhull, name)())
    theirs = getattr(svm, name)(max_iter=10**6).fit(X, y)
    stored = pickle.dumps(theirs)
    request.getfixturevalue("patched")
    loaded = pickle.loads(stored)
    assert type(loaded) is type(theirs) and (loaded.predict(X) == theirs.predict(X)).all()
    assert type(pickle.loads(pickle.dumps(loaded.fit(X, y)))) is type(theirs)
    ours = getattr(svm, name)().fit(X, y)
    assert ours.certificate_.converged and type(ours.to_sklearn()) is type(theirs)
    assert type(softhull.from_sklearn(theirs)) is type(softhull.from_sklearn(ours)) is type(ours)
    assert softhull.certify(theirs, X, y).gap < 0.1


def test_svmsmote():
    pytest.importorskip("imblearn", exc_type=ImportError)  # It lags behind scikit-learn.
    under_the_patch("""
from imblearn.over_sampling import SVMSMOTE
y = np.arange(400) < 60
sampler = SVMSMOTE(random_state=0)
X, y = sampler.fit_resample(random.normal(size=(400, 3)) + 2 * y[:, None], y)
assert type(sampler.svm_estimator_) is softhull.SVC and fits and y.sum() > 250
""")


def test_nilearn_s_decoder():
    pytest.importorskip("nilearn")
    under_the_patch("""
from nibabel import Nifti1Image
from nilearn.decoding import Decoder
y, scans = np.arange(60) % 2, random.normal(size=(6, 6, 6, 60))
scans[:2] += y
images, mask = Nifti1Image(scans, np.eye(4)), Nifti1Image(np.ones((6, 6, 6), "i1"), np.eye(4))
decoder = Decoder("svc", mask=mask, cv=3, screening_percentile=100).fit(images, y)
assert fits and np.mean(decoder.cv_scores_[1]) > 0.95 and (decoder.predict(images) == y).all()
""")


def test_skl2onnx_exports_both_kinds(skl2onnx):
    under_the_patch("""
import skl2onnx, sklearn.svm
X = random.normal(size=(60, 3)).astype("f")
ours = sklearn.svm.SVC().fit(X, X[:, 0] > 0)
assert type(ours) is softhull.SVC
for model, standard in (ours, False), (ours.to_sklearn(), True):
    assert ("SVMClassifier" in str(skl2onnx.to_onnx(model, X[:1]))) == standard
""")


def test_scikit_learn_s_own_models_are_still_recognised(patched):
    theirs = softhull.SVC().fit(*data_for(softhull.SVC())).to_sklearn()
    assert isinstance(theirs, svm.SVC)
    assert not isinstance(theirs, svm.SVR)
