"""The six models from their textbook definitions, sharing no code with softhull.

Each dual is  max -(a' H a / 2 + p . a)  over  0 <= a <= u,  A a = d.
"""

from dataclasses import dataclass

import clarabel
import numpy as np
import scipy.sparse as sp
from problems import decisions


def _quotient(top, bottom, otherwise):
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), otherwise)


def _tanimoto(x, z, *_):
    return _quotient((x * z).sum(-1), (x * x + z * z - x * z).sum(-1), 1)


# Of rows that broadcast against each other, gamma, degree and coef0.
KERNELS = {
    "linear": lambda x, z, *_: (x * z).sum(-1),
    "poly": lambda x, z, gamma, degree, coef0: (gamma * (x * z).sum(-1) + coef0) ** degree,
    "sigmoid": lambda x, z, gamma, _, coef0: np.tanh(gamma * (x * z).sum(-1) + coef0),
    "rbf": lambda x, z, gamma, *_: np.exp(-gamma * ((x - z) ** 2).sum(-1)),
    "laplacian": lambda x, z, gamma, *_: np.exp(-gamma * np.abs(x - z).sum(-1)),
    "chi2": lambda x, z, gamma, *_: np.exp(-gamma * _quotient((x - z) ** 2, x + z, 0).sum(-1)),
    "intersection": lambda x, z, *_: np.minimum(x, z).sum(-1),
    "tanimoto": _tanimoto,
}
BEYOND_LIBSVM = list(KERNELS)[4:]


def kernel_values(name, A, B, gamma, degree=3, coef0=0.0):
    return np.array([KERNELS[name](x, B, gamma, degree, coef0) for x in A])


def gram(model, X, dtype=np.float64):
    X = np.asarray(X, dtype)
    if model.kernel == "linear" and type(model).__name__ != "OneClassSVM":
        X = X - X.mean(axis=0)  # changes no objective, and spares digits
    return kernel_values(model.kernel, X, X, model.gamma_, model.degree, model.coef0)


@dataclass
class Dual:
    H: np.ndarray
    p: np.ndarray
    u: np.ndarray
    A: np.ndarray
    d: np.ndarray

    def value(self, a):
        return float(-(a @ self.H @ a / 2 + self.p @ a))

    def solve(self):
        """Clarabel's solution, found on a copy scaled to the unit box."""
        H, p = (self.H * np.outer(self.u, self.u)).astype(float), (self.p * self.u).astype(float)
        size, count = max(np.abs(p).max(), 1e-6 * np.abs(H).max()) or 1.0, len(p)
        equations, box = self.A * self.u / self.u.max(), sp.eye(count)
        options = clarabel.DefaultSettings()
        options.verbose, options.max_threads = False, 1
        options.tol_gap_abs = options.tol_gap_rel = options.tol_feas = 1e-12
        solution = clarabel.DefaultSolver(
            sp.csc_matrix(np.triu(H / size)),
            p / size,
            sp.vstack([equations, -box, box], format="csc"),
            np.concatenate([self.d / self.u.max(), np.zeros(count), np.ones(count)]),
            [clarabel.ZeroConeT(len(self.d)), clarabel.NonnegativeConeT(2 * count)],
            options,
        ).solve()
        return np.clip(solution.x, 0, 1) * self.u

    def is_feasible(self, a, slack=1e-8):
        in_box = (a >= 0).all() and (a <= self.u * (1 + slack)).all()
        return in_box and np.abs(self.A @ a - self.d).max() <= slack * a.sum()


def dual(model, K, y, s):
    name, ones, S = type(model).__name__, np.ones(len(K)), s.sum()
    if name.endswith("SVC"):
        z = np.where(y == model.classes_[1], 1.0, -1.0)
        Q = K * np.outer(z, z)
        if name == "SVC":
            return Dual(Q, -ones, model.C * s, z[None], np.zeros(1))
        return Dual(Q, 0 * ones, 2 * s / (model.nu * S), np.array([z > 0, z < 0]) * 1.0, np.ones(2))
    if name.endswith("SVR"):
        H, u, z = np.block([[K, -K], [-K, K]]), model.C * np.r_[s, s], np.r_[ones, -ones]
        p = np.r_[y.mean() - y, y - y.mean()]
        if name == "SVR":
            return Dual(H, p + model.epsilon, u, z[None], np.zeros(1))
        return Dual(H, p, u, np.array([z > 0, z < 0]) * 1.0, np.full(2, model.C * model.nu * S / 2))
    if name == "OneClassSVM":
        return Dual(K, 0 * ones, s, ones[None], np.array([model.nu * S]))
    return Dual(2 * K, -K.diagonal(), s / (model.nu * S), ones[None], np.ones(1))


def coefficients(model, count):
    coef = np.zeros(count)
    coef[model.support_] = model.dual_coef_[0]
    return coef


def dual_point(model, s):
    """The fitted model's dual variables."""
    name, coef = type(model).__name__, coefficients(model, len(s))
    if name == "NuSVC":
        return 2 * np.abs(coef) / np.abs(coef).sum()
    if not name.endswith("SVR"):
        return np.abs(coef)
    both = 0 * coef
    if name == "NuSVR":  # where the tube has no width, the halves share what is left of their sums
        room = np.maximum(model.C * s - np.abs(coef), 0)
        left = model.C * model.nu * s.sum() / 2 - coef[coef > 0].sum()
        both = room * max(left, 0) / (room.sum() or 1)
    return np.r_[np.maximum(coef, 0) + both, np.maximum(-coef, 0) + both]


def primal(model, K, X, y, s, forgiven=0.0):
    """The objective of the fitted model, with losses from its own decision values."""
    name, f, coef, S = (
        type(model).__name__,
        decisions(model, X),
        coefficients(model, len(s)),
        s.sum(),
    )
    norm = (
        (sp.csr_array(model.coef_) ** 2).sum()
        if model.kernel == "linear"
        else float(coef @ K @ coef)
    )

    def loss(excess):
        return s @ np.maximum(excess - forgiven, 0)

    if name.endswith("SVC"):
        hinge = loss(1 - np.where(y == model.classes_[1], f, -f))
        if name == "SVC":
            return norm / 2 + model.C * hinge
        rho = 1 / np.abs(coef).sum()
        return 2 * (rho**2 * norm - 2 * rho + 2 * rho * hinge / (model.nu * S))
    if name == "SVR":
        return norm / 2 + model.C * loss(np.abs(y - f) - model.epsilon)
    if name == "NuSVR":
        errors = np.abs(y - f)
        return norm / 2 + model.C * min(model.nu * S * e + loss(errors - e) for e in [0, *errors])
    if name == "OneClassSVM":
        return norm / 2 - model.nu * S * model.offset_[0] + loss(-f)
    return model.radius_**2 + loss(-f) / (model.nu * S)
