"""The built-in kernels, a class for each. CONTRIBUTING.md shows how to add one."""

import math
from abc import abstractmethod
from types import ModuleType

import numpy as np

from softhull._arrays import Floats, Numeric
from softhull.kernels.base import REMOTE, Array, BuiltInKernel
from softhull.kernels.frame import Frame
from softhull.kernels.matrix import Definite


class Linear(BuiltInKernel):
    """x.z"""

    name = libsvm_name = "linear"
    in_sklearn = True

    def frame(self, X: Numeric, movable: bool = True) -> Frame:
        return Frame.around(X, 1.0, centred=movable)

    def diagonal(self, size: Floats) -> Floats:
        return size


class _OfInnerProduct(BuiltInKernel):
    """A function of gamma x.z + coef0."""

    in_sklearn = True

    def frame(self, X: Numeric, movable: bool = True) -> Frame:
        return Frame.around(X, math.sqrt(self.gamma), centred=False)

    def bias(self, size: Floats) -> Floats:
        return np.full(len(size), self.coef0 / 2)

    def diagonal(self, size: Floats) -> Floats:
        return np.asarray(self.apply_shape(np, size + self.coef0))


class Polynomial(_OfInnerProduct):
    """(gamma x.z + coef0)^degree"""

    name, libsvm_name, parameters = "poly", "polynomial", ("gamma", "degree", "coef0")

    @property
    def definite(self) -> Definite:
        # At degree 1 a negative coef0 is a constant, which the sum constraints cancel.
        return "no" if self.coef0 < 0 and self.degree > 1 else "proven"

    def squared_magnitude(self, size: Floats) -> Floats:
        # A power multiplies the relative error of its base by the degree.
        return max(self.degree, 1) * (size + abs(self.coef0)) ** self.degree

    def apply_shape(self, xp: ModuleType, total: Array) -> Array:
        return total**self.degree


class Sigmoid(_OfInnerProduct):
    """tanh(gamma x.z + coef0)"""

    name = libsvm_name = "sigmoid"
    shape, parameters = "tanh", ("gamma", "coef0")

    @property
    def definite(self) -> Definite:
        return "no"

    def squared_magnitude(self, size: Floats) -> Floats:
        return size + abs(self.coef0)

    def apply_shape(self, xp: ModuleType, total: Array) -> Array:
        return xp.tanh(total)


class DistanceKernel(BuiltInKernel):
    """exp(-gamma d(x, z)), where d sums `distance` over the features, and d(x, 0) is x's size.

    The frame scales the rows so that this is 2^(-d / 2), the cheapest form for the core.
    """

    shape, parameters, unit_diagonal = "exp2", ("gamma",), True

    @staticmethod
    @abstractmethod
    def distance(xp: ModuleType, x: Array, z: Array) -> Array: ...

    def frame(self, X: Numeric, movable: bool = True) -> Frame:
        root = 1 / self.norm_order
        scale = self.gamma**root * (2 / math.log(2)) ** root
        return Frame.around(X, scale, not self.nonnegative, self.norm_order)

    def bias(self, size: Floats) -> Floats:
        return -size / 2

    def diagonal(self, size: Floats) -> Floats:
        return np.ones(len(size))

    def squared_magnitude(self, size: Floats) -> Floats:
        # The exponent errs by about epsilon times the sizes, and that is K's relative error.
        return 1 + np.minimum(size, REMOTE)

    def term(self, xp: ModuleType, x: Array, z: Array) -> Array:
        return self.distance(xp, x, z) / -2

    def apply_shape(self, xp: ModuleType, total: Array) -> Array:
        return xp.exp2(total.clip(max=0))


class RBF(DistanceKernel):
    """exp(-gamma |x - z|^2)"""

    name = libsvm_name = "rbf"
    in_sklearn = True

    @staticmethod
    def distance(xp: ModuleType, x: Array, z: Array) -> Array:
        return (x - z) * (x - z)


BUILT_IN = {kind.name: kind for kind in (RBF, Linear, Polynomial, Sigmoid)}
