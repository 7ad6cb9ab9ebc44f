"""A device that a contributor adds cannot return a wrong model by accident."""

import numpy as np
import pytest

from softhull.engine.devices.base import Device
from softhull.engine.kernels.base import PreparedPoints
from softhull.engine.kernels.builtin import Linear
from softhull.engine.kernels.computed import ComputedMatrix


class SameForEveryKernel(Device):
    name = "mine"

    def _matrix(self, kernel, frame, X):
        prepared = PreparedPoints(kernel, frame.place(X))
        return ComputedMatrix(prepared), prepared


def test_the_linear_kernel_needs_a_matrix_that_gives_its_normal():
    X = np.arange(12.0).reshape(6, 2)
    with pytest.raises(TypeError, match="'mine' must give the linear kernel a LowRankMatrix"):
        SameForEveryKernel().training_kernel(Linear(), X, np.arange(6))
