"""scikit-learn's own tests, run from the installed package on our estimators."""

import importlib
import inspect
import re
import sys
import types
from unittest import mock

import pytest
import sklearn.svm
from linear_reference import OBJECTIVES
from problems import ESTIMATORS
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_param_validation,
    parametrize_with_checks,
)

import softhull

LINEAR = [softhull.LinearSVC, softhull.LinearSVR]

pytestmark = pytest.mark.filterwarnings("ignore")


def _listed(argument):
    return list(argument) if isinstance(argument, zip) else argument


def _adopt(name):
    """Import a test module while `sklearn.svm` holds our classes, and collect its tests here."""
    swapped = types.ModuleType("sklearn.svm")
    swapped.__dict__.update(vars(sklearn.svm))
    swapped.__dict__.update(
        {kind.__name__: kind for kind in [*ESTIMATORS, *LINEAR, softhull.l1_min_c]}
    )
    real, sys.modules["sklearn.svm"] = sys.modules["sklearn.svm"], swapped
    try:
        with mock.patch.object(sklearn, "svm", swapped):
            module = importlib.import_module(f"sklearn.svm.tests.{name}")
    finally:
        sys.modules["sklearn.svm"] = real
    for test, function in vars(module).items():
        if test.startswith("test_") and re.search(
            r"SV[CR]\b|OneClassSVM|l1_min_c", inspect.getsource(function)
        ):
            for mark in getattr(function, "pytestmark", ()):  # pytest no longer takes iterators
                object.__setattr__(mark, "args", tuple(map(_listed, mark.args)))
            globals()[f"{name}__{test[5:]}"] = function
    return module


_dense, _sparse, _bounds = map(_adopt, ["test_svm", "test_sparse", "test_bounds"])


def test_the_suites_really_use_our_classes():
    assert _dense.svm.SVC is _sparse.svm.SVC is softhull.SVC
    assert _dense.NuSVR is softhull.NuSVR
    assert _dense.LinearSVR is softhull.LinearSVR and _bounds.LinearSVC is softhull.LinearSVC
    assert sklearn.svm.SVC is not softhull.SVC


# Under the checks' sample weights, the default nu of NuSVC is infeasible in any library.
@parametrize_with_checks(
    [softhull.NuSVC(nu=0.25) if kind is softhull.NuSVC else kind() for kind in ESTIMATORS]
    + [softhull.BudgetSVC(), softhull.SVC(kernel="linear"), softhull.SVR(kernel="precomputed")]
    + [make() for make in OBJECTIVES.values()]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ESTIMATORS + LINEAR)
@pytest.mark.parametrize(
    "check", [check_param_validation, check_dataframe_column_names_consistency]
)
def test_further_estimator_checks(kind, check):
    check(kind.__name__, kind())
