"""The linear models' primal problems from their definitions, sharing no code with softhull."""

import clarabel
import numpy as np
import scipy.sparse as sp
from sklearn.base import is_regressor

from softhull import LinearSVC, LinearSVR

OBJECTIVES = {
    "squared hinge": lambda **more: LinearSVC(**more),
    "hinge": lambda **more: LinearSVC(loss="hinge", **more),
    "l1": lambda **more: LinearSVC(penalty="l1", **more),
    "crammer_singer": lambda **more: LinearSVC(multi_class="crammer_singer", **more),
    "absolute": lambda **more: LinearSVR(epsilon=0.1, **more),
    "squared": lambda **more: LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.1, **more),
}


class Primal:
    """min penalty(w) + sum cost slack^p, where each row's slack is at least all its A w + b."""

    def __init__(self, lines, cost, squared, l1=False):
        self.lines, self.cost, self.squared, self.l1 = lines, cost, squared, l1

    def value(self, w):
        slack = np.maximum(np.max([A @ w + b for A, b in self.lines], axis=0), 0)
        penalty = np.abs(w).sum() if self.l1 else w @ w / 2
        return penalty + self.cost @ slack ** (1 + self.squared)

    def solve(self):
        """Clarabel's weights. The variables are w, for L1 bounds on its sizes, and slacks."""
        count, size = self.lines[0][0].shape
        W, S = sp.eye(size), sp.eye(count)
        A = [[sp.csr_array(A), None, -S] for A, _ in self.lines]
        A += [[None, None, -S]] * (not self.squared) + [[W, -W, None], [-W, -W, None]] * self.l1
        A += [[None, sp.csr_array((0, size)), None]]
        offsets = np.concatenate([-b for _, b in self.lines])
        A, ones = sp.bmat(A, format="csc"), np.ones(size)
        b = np.pad(offsets, (0, A.shape[0] - len(offsets)))
        curvature = np.r_[ones * (not self.l1), ones * (not self.l1), 2 * self.cost * self.squared]
        slope = np.r_[0 * ones, ones * self.l1, self.cost * (not self.squared)]
        options = clarabel.DefaultSettings()
        options.verbose, options.max_threads = False, 1
        options.tol_gap_abs = options.tol_gap_rel = options.tol_feas = 1e-12
        cones = [clarabel.NonnegativeConeT(len(b))]
        matrices = sp.diags(curvature, format="csc"), slope, A, b
        return np.array(clarabel.DefaultSolver(*matrices, cones, options).solve().x[:size])


def problems(model, X, y, s=1.0):
    """Each problem that the fitted model states, with the model's weights for it."""
    scaling = getattr(model, "intercept_scaling_", model.intercept_scaling)
    X = np.c_[X, np.full(len(X), scaling * model.fit_intercept)]
    coef, cost = np.atleast_2d(model.coef_), model.C * s * np.ones(len(X))
    W = np.c_[coef, np.zeros(len(coef)) + model.intercept_ / scaling]
    if is_regressor(model):
        lines = [(X, -y - model.epsilon), (-X, y - model.epsilon)]
        return [(Primal(lines, cost, "squared" in model.loss), W[0])]
    own = y[:, None] == model.classes_
    factors = np.array([(model.class_weight or {}).get(label, 1) for label in model.classes_])
    if model.multi_class == "crammer_singer":
        W = np.r_[-W, W] / 2 if len(W) == 1 else W
        lines = [
            (((other - own)[:, :, None] * X[:, None]).reshape(len(X), -1), 1 - own @ other)
            for other in np.eye(len(W))
        ]
        return [(Primal(lines, cost * (own @ factors), False), W.ravel())]
    found, style = [], (model.loss == "squared_hinge", model.penalty == "l1")
    for k, w in enumerate(W, len(W) == 1):
        lines = [(np.where(own[:, [k]], -X, X), np.ones(len(X)))]
        weight = np.where(own[:, k], factors[k], factors[0] if len(W) == 1 else 1)
        found.append((Primal(lines, cost * weight, *style), w))
    return found
