"""The built-in kernels, a class for each. CONTRIBUTING.md shows how to add one."""

import math
from abc import abstractmethod
from functools import partial
from types import ModuleType

import numpy as np

from softhull import _linalg
from softhull._arrays import Floats, Matrix, Numeric
from softhull.engine.kernels import dispersion, slopes
from softhull.engine.kernels.base import REMOTE, Array, BuiltInKernel
from softhull.engine.kernels.frame import Frame
from softhull.engine.kernels.matrix import Definite


class Linear(BuiltInKernel):
    """x.z"""

    name = "linear"
    libsvm_name = "linear"
    in_sklearn = True

    def frame(self, X: Numeric, movable: bool = True) -> Frame:
        return Frame.around(X, 1.0, centred=movable)

    def diagonal(self, size: Floats) -> Floats:
        return size

    def gradients(self, X: Floats, Z: Matrix, weight: Floats, values: Floats) -> Floats:
        return slopes.combined(weight, Z)


class _OfInnerProduct(BuiltInKernel):
    """A function of gamma x.z + coef0."""

    in_sklearn = True

    def frame(self, X: Numeric, movable: bool = True) -> Frame:
        return Frame.around(X, math.sqrt(self.gamma), centred=False)

    def bias(self, size: Floats) -> Floats:
        return np.full(len(size), self.coef0 / 2)

    def diagonal(self, size: Floats) -> Floats:
        return np.asarray(self.apply_shape(np, size + self.coef0, (0, 0)))


class Polynomial(_OfInnerProduct):
    """(gamma x.z + coef0)^degree"""

    name = "poly"
    libsvm_name = "polynomial"
    parameters = ("gamma", "degree", "coef0")

    @property
    def definite(self) -> Definite:
        # At degree 1 a negative coef0 is a constant, which the sum constraints cancel.
        return "no" if self.coef0 < 0 and self.degree > 1 else "proven"

    def squared_magnitude(self, size: Floats) -> Floats:
        # A power multiplies the relative error of its base by the degree.
        return max(self.degree, 1) * (size + abs(self.coef0)) ** self.degree

    def apply_shape(self, xp: ModuleType, total: Array, biases: tuple[Array, Array]) -> Array:
        return total**self.degree

    def gradients(self, X: Floats, Z: Matrix, weight: Floats, values: Floats) -> Floats:
        base = self.gamma * slopes.inner_products(X, Z) + self.coef0
        rate = self.degree * self.gamma * base ** max(self.degree - 1, 0)
        return slopes.combined(weight * rate, Z)

    @property
    def has_slope(self) -> bool:
        return self.definite == "proven" and self.degree > 0

    def slope(self, values: Floats, X: Floats, Z: Floats) -> Floats:
        return (self.gamma * _linalg.product(X.T, Z.T) + self.coef0) ** (self.degree - 1)

    def unit_length(self, Z: Floats) -> float:
        return math.sqrt(Z.var(axis=0).sum() or (Z * Z).sum() / len(Z)) / 2


class Sigmoid(_OfInnerProduct):
    """tanh(gamma x.z + coef0)"""

    name = "sigmoid"
    libsvm_name = "sigmoid"
    shape = "tanh"
    parameters = ("gamma", "coef0")

    @property
    def definite(self) -> Definite:
        return "no"

    def squared_magnitude(self, size: Floats) -> Floats:
        return size + abs(self.coef0)

    def apply_shape(self, xp: ModuleType, total: Array, biases: tuple[Array, Array]) -> Array:
        return xp.tanh(total)

    def gradients(self, X: Floats, Z: Matrix, weight: Floats, values: Floats) -> Floats:
        return slopes.combined(weight * self.gamma * (1 - values**2), Z)


class DistanceKernel(BuiltInKernel):
    """exp(-gamma d(x, z)), where d sums `distance` over the features, and d(x, 0) is x's size.

    The frame scales the rows so that this is 2^(-d / 2), the cheapest form for the core.
    """

    shape = "exp2"
    parameters = ("gamma",)
    unit_diagonal = True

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

    def apply_shape(self, xp: ModuleType, total: Array, biases: tuple[Array, Array]) -> Array:
        return xp.exp2(total.clip(max=0))

    def gradients(self, X: Floats, Z: Matrix, weight: Floats, values: Floats) -> Floats:
        return -self.gamma * slopes.of_terms(self.accumulation, X, Z, weight * values)

    def mean_distance(self, X: Numeric, share: Floats) -> float:
        """From the mean row, or 1 if all rows are the same."""
        return dispersion.mean_distance(partial(self.distance, np), X, share) or 1.0

    def scale_gamma(self, X: Numeric, share: Floats) -> float:
        # Two rows lie one to two such distances apart, so a typical value is 1 / e to 1 / e^2.
        return 1 / self.mean_distance(X, share)


class RBF(DistanceKernel):
    """exp(-gamma |x - z|^2)"""

    name = "rbf"
    libsvm_name = "rbf"
    in_sklearn = True
    scale_gamma = BuiltInKernel.scale_gamma  # which is scikit-learn's rule

    @staticmethod
    def distance(xp: ModuleType, x: Array, z: Array) -> Array:
        return (x - z) * (x - z)

    @property
    def has_slope(self) -> bool:
        return self.gamma > 0

    def slope(self, values: Floats, X: Floats, Z: Floats) -> Floats:
        return values

    def unit_length(self, Z: Floats) -> float:
        return math.sqrt(min(1 / self.gamma, Z.var(axis=0).sum() or math.inf))


class Laplacian(DistanceKernel):
    """exp(-gamma |x - z|_1)"""

    name = "laplacian"
    accumulation = "manhattan"
    norm_order = 1
    feature_cost = 2

    @staticmethod
    def distance(xp: ModuleType, x: Array, z: Array) -> Array:
        return abs(x - z)


class ChiSquared(DistanceKernel):
    """exp(-gamma sum (x - z)^2 / (x + z)), for x >= 0"""

    name = "chi2"
    accumulation = "chi_squared"
    norm_order = 1
    feature_cost = 7
    nonnegative = True
    of_counts = True

    @staticmethod
    def distance(xp: ModuleType, x: Array, z: Array) -> Array:
        difference = x - z
        total = x + z
        return difference * (difference / xp.where(total > 0, total, 1))


class Intersection(BuiltInKernel):
    """sum min(x, z), for x >= 0"""

    name = "intersection"
    accumulation = "minimum"
    norm_order = 1
    nonnegative = True
    of_counts = True

    def diagonal(self, size: Floats) -> Floats:
        return size

    def term(self, xp: ModuleType, x: Array, z: Array) -> Array:
        return xp.minimum(x, z)

    def gradients(self, X: Floats, Z: Matrix, weight: Floats, values: Floats) -> Floats:
        return slopes.of_terms(self.accumulation, X, Z, weight)


class Tanimoto(BuiltInKernel):
    """x.z / (x.x + z.z - x.z)

    With the bias -x.x, the total is minus the denominator. That is at least (x.x + z.z) / 2, so it
    never cancels. The kernel is the series of the powers of x.z / (x.x + z.z), and so is definite.
    """

    name = "tanimoto"
    shape = "ratio"
    unit_diagonal = True
    of_counts = True

    def bias(self, size: Floats) -> Floats:
        return -size

    def diagonal(self, size: Floats) -> Floats:
        return np.ones(len(size))

    def squared_magnitude(self, size: Floats) -> Floats:
        # The total errs by epsilon times x.x + z.z, in both the numerator and the denominator.
        return np.full(len(size), 4.0)

    def fits_float32(self, size: Floats) -> bool:
        # Tiny rows count as much as any, so their products must not underflow.
        return super().fits_float32(size) and not ((size > 0) & (size < 1e-25)).any()

    def apply_shape(self, xp: ModuleType, total: Array, biases: tuple[Array, Array]) -> Array:
        return xp.where(total < 0, (biases[0] + biases[1] - total) / total, 1)

    def gradients(self, X: Floats, Z: Matrix, weight: Floats, values: Floats) -> Floats:
        # The denominator D is (x.x + z.z) / (1 + K), and the gradient is ((1 + K) z - 2 K x) / D.
        sizes = np.einsum("ij,ij->i", X, X)[:, None] + slopes.squared_norms(Z)
        share = weight * (1 + values) / np.where(sizes > 0, sizes, np.inf)
        towards_vectors = slopes.combined(share * (1 + values), Z)
        return np.asarray(towards_vectors - 2 * (share * values).sum(axis=1, keepdims=True) * X)


BUILT_IN = {
    kind.name: kind
    for kind in (RBF, Linear, Polynomial, Sigmoid, Laplacian, ChiSquared, Intersection, Tanimoto)
}
