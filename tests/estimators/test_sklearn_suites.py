"""scikit-learn's own tests, run from the installed package on our estimators."""

import importlib
import inspect
import re
import sys
import types
from unittest import mock

import pytest
import sklearn.svm
from problems import ESTIMATORS
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_param_validation,
    parametrize_with_checks,
)

import softhull

pytestmark = pytest.mark.filterwarnings("ignore")


def _adopt(name):
    """Import a test module while `sklearn.svm` holds our classes, and collect its tests here."""
    swapped = types.ModuleType("sklearn.svm")
    swapped.__dict__.update(vars(sklearn.svm))
    swapped.__dict__.update({kind.__name__: kind for kind in ESTIMATORS})
    real, sys.modules["sklearn.svm"] = sys.modules["sklearn.svm"], swapped
    try:
        with mock.patch.object(sklearn, "svm", swapped):
            module = importlib.import_module(f"sklearn.svm.tests.{name}")
    finally:
        sys.modules["sklearn.svm"] = real
    for test, function in vars(module).items():
        # The others test LinearSVC and LinearSVR alone.
        if test.startswith("test_") and re.search(
            r"\b(Nu)?SV[CR]\b|OneClassSVM", inspect.getsource(function)
        ):
            globals()[f"{name}__{test[5:]}"] = function
    return module


_dense, _sparse = _adopt("test_svm"), _adopt("test_sparse")


def test_the_suites_really_use_our_classes():
    assert _dense.svm.SVC is _sparse.svm.SVC is softhull.SVC
    assert _dense.NuSVR is softhull.NuSVR
    assert sklearn.svm.SVC is not softhull.SVC


# Under the checks' sample weights, the default nu of NuSVC is infeasible in any library.
@parametrize_with_checks(
    [softhull.NuSVC(nu=0.25) if kind is softhull.NuSVC else kind() for kind in ESTIMATORS]
    + [softhull.BudgetSVC(), softhull.SVC(kernel="linear"), softhull.SVR(kernel="precomputed")]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize(
    "check", [check_param_validation, check_dataframe_column_names_consistency]
)
def test_further_estimator_checks(kind, check):
    check(kind.__name__, kind())
