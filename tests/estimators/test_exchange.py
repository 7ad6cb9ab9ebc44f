"""Models to and from scikit-learn."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from problems import data_for, decisions
from sklearn import svm
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import SGDClassifier
from sklearn.metrics.pairwise import rbf_kernel

import softhull
from softhull import SVC, SVDD, SVR, BudgetSVC, NuSVC, NuSVR, OneClassSVM

pytestmark = pytest.mark.filterwarnings("ignore:.*(probability|probA_|probB_):FutureWarning")

CASES = [(SVC, 2), (SVC, 4), (NuSVC, 3), (SVR, 2), (NuSVR, 2), (OneClassSVM, 2)]
FORMS = [
    (kernel, form) for kernel in ("linear", "poly", "rbf") for form in (np.array, sp.csr_matrix)
]


@pytest.mark.parametrize(("kind", "classes"), CASES)
@pytest.mark.parametrize(
    ("kernel", "form"), [*FORMS, ("precomputed", rbf_kernel), (rbf_kernel, np.array)]
)
def test_both_ways(kind, classes, kernel, form, tmp_path):
    X, y = data_for(kind(), classes=classes)
    X = form(X + 1)
    ours = kind(kernel=kernel).fit(X, y)
    theirs = getattr(svm, kind.__name__)(kernel=kernel).fit(X, y)
    exported, adopted = pickle.loads(pickle.dumps(ours.to_sklearn())), softhull.from_sklearn(theirs)
    assert type(exported) is type(theirs) and type(adopted) is kind
    for source, copy in (
        (ours, exported),
        (theirs, adopted),
        (ours, softhull.from_sklearn(exported)),
    ):
        np.testing.assert_allclose(decisions(copy, X), decisions(source, X), atol=1e-8)
        if is_classifier(source):
            np.testing.assert_array_equal(copy.predict(X), source.predict(X))
    assert adopted.certificate_.reason == "imported" and not adopted.certificate_.converged
    if not callable(kernel):
        softhull.save(adopted, tmp_path / "m")
        np.testing.assert_array_equal(softhull.load(tmp_path / "m").predict(X), adopted.predict(X))
        assert softhull.certify(adopted, X, y).gap < 0.01


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_travel(classes):
    """scikit-learn couples the pairs only to within 0.005 / classes."""
    X, y = data_for(SVC(), classes=classes)
    ours, theirs = (kind(probability=True, random_state=0).fit(X, y) for kind in (SVC, svm.SVC))
    for source, copy in ((ours, ours.to_sklearn()), (theirs, softhull.from_sklearn(theirs))):
        np.testing.assert_allclose(copy.predict_proba(X), source.predict_proba(X), atol=0.01)


@pytest.mark.parametrize("model", [BudgetSVC(budget=30), SVDD(nu=0.2), SVC(offset="bayes")])
def test_models_that_scikit_learn_lacks(model):
    X, y = data_for(model)
    exported = model.fit(X, y).to_sklearn()
    np.testing.assert_allclose(exported.decision_function(X), model.decision_function(X), atol=1e-9)


def test_what_cannot_travel():
    with pytest.raises(ValueError, match="no SVDD"):
        SVDD(kernel="poly").fit(*data_for(SVDD())).to_sklearn()
    with pytest.raises(TypeError, match="SGDClassifier"):
        softhull.from_sklearn(SGDClassifier())
    for unfitted in (SVC().to_sklearn, lambda: softhull.from_sklearn(svm.SVC())):
        with pytest.raises(NotFittedError):
            unfitted()


@pytest.mark.parametrize("classes", [2, 3])
def test_a_linear_kernel_whose_sum_cancels_goes_by_its_normals(classes, tmp_path):
    X, y = data_for(SVC(), 200, classes=classes)
    X += 1e7
    model = SVC(kernel="linear", C=100).fit(X, y)
    softhull.write_libsvm_model(model, tmp_path / "m")
    for other in model.to_sklearn(), softhull.read_libsvm_model(tmp_path / "m"):
        np.testing.assert_array_equal(other.predict(X), model.predict(X))
