"""`train` and its models, without scikit-learn's face."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import data_for

from softhull import SVC
from softhull.engine.devices.base import Device
from softhull.engine.kernels.builtin import RBF
from softhull.engine.solvers.dual.problem import Settings
from softhull.engine.training.data import LabelledData
from softhull.engine.training.formulations.classification import CClassification
from softhull.engine.training.training import train

X, y = data_for(SVC(), 150, classes=3)
DATA = LabelledData(X, np.arange(150), y, np.ones(150), np.array(["a", "b", "c"]), np.ones(3))
COSTS = [CClassification(C) for C in (0.1, 1.0, 10.0)]


def test_many_formulations_share_one_kernel_and_equal_separate_fits():
    class Counting(Device):
        calls = 0

        def _matrix(self, *arguments):
            self.calls += 1
            return super()._matrix(*arguments)

    shares, device = [], Counting()
    fits = list(train(COSTS, RBF(0.2), DATA, Settings(progress=shares.append), device))
    assert device.calls == 1 and shares == sorted(shares) and shares[-1] == pytest.approx(1)
    for fit, formulation in zip(fits, COSTS, strict=True):
        alone = SVC(C=formulation.C, gamma=0.2, decision_function_shape="ovo").fit(
            X, DATA.classes[y]
        )
        assert fit.model.certificate.converged and fit.warnings == []
        assert_allclose(fit.model.decision_function(X), alone.decision_function(X), atol=1e-7)
        assert_array_equal(fit.model.predict(X), alone.predict(X))


def test_a_model_is_a_warm_start_for_rows_of_the_same_numbers():
    (first,), numbers = train(COSTS[1:2], RBF(0.2), DATA, Settings()), np.arange(150)[::-1] + 7
    start = first.model.as_warm_start(numbers)
    (again,) = train(COSTS[1:2], RBF(0.2), DATA, Settings(), warm_starts=[start], numbers=numbers)
    assert first.model.n_iter.min() > 50 and not again.model.n_iter.any()


@pytest.mark.parametrize(("skip_late", "count"), [(False, 3), (True, 1)])
def test_formulations_after_the_deadline(skip_late, count):
    assert (
        len(list(train(COSTS, RBF(0.2), DATA, Settings(deadline=0), skip_late=skip_late))) == count
    )
