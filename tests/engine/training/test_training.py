"""The Trainer and its models, without scikit-learn's face."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import data_for

from softhull import SVC
from softhull.engine.devices.base import CPU, Device
from softhull.engine.kernels.builtin import RBF
from softhull.engine.settings import Settings
from softhull.engine.training.data import LabelledData
from softhull.engine.training.formulations.classification import CClassification
from softhull.engine.training.kernel.space import KernelSpace
from softhull.engine.training.trainer import Trainer

X, y = data_for(SVC(), 150, classes=3)
DATA = LabelledData(X, np.arange(150), y, np.ones(150), np.array(["a", "b", "c"]), np.ones(3))
COSTS = [CClassification(C) for C in (0.1, 1.0, 10.0)]


def train(formulations, settings, device=CPU, data=DATA, **more):
    space = KernelSpace(RBF(0.2), X, data.rows, settings.cache_bytes, device)
    return list(Trainer(space, settings).fit(formulations, data, **more))


def test_many_formulations_share_one_kernel_and_equal_separate_fits():
    class Counting(Device):
        calls = 0

        def _matrix(self, *arguments):
            self.calls += 1
            return super()._matrix(*arguments)

    shares, device = [], Counting()
    fits = train(COSTS, Settings(progress=shares.append), device)
    assert device.calls == 1 and shares == sorted(shares) and shares[-1] == pytest.approx(1)
    for fit, formulation in zip(fits, COSTS, strict=True):
        alone = SVC(C=formulation.C, gamma=0.2, decision_function_shape="ovo").fit(
            X, DATA.classes[y]
        )
        assert fit.model.certificate.converged and fit.warnings == []
        assert_allclose(fit.model.values(X), alone.decision_function(X), atol=1e-7)
        assert_array_equal(fit.model.predict(X), alone.predict(X))


def test_a_model_is_a_warm_start_for_rows_of_the_same_numbers():
    (first,), numbers = train(COSTS[1:2], Settings()), np.arange(150)[::-1] + 7
    start = first.model.as_warm_start(numbers)
    (again,) = train(COSTS[1:2], Settings(), data=replace(DATA, numbers=numbers), starts=[start])
    assert first.model.findings.n_iter.min() > 50 and not again.model.findings.n_iter.any()


@pytest.mark.parametrize(("skip_late", "count"), [(False, 3), (True, 1)])
def test_formulations_after_the_deadline(skip_late, count):
    assert len(train(COSTS, Settings(deadline=0), skip_late=skip_late)) == count
