"""The textbook route to an SVM, with each step checked against softhull. It needs Clarabel."""

import itertools

import clarabel
import numpy as np
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.preprocessing import scale

from softhull import SVC

C = 1.0


def solve_dual(K, y):
    """Minimise a'Pa/2 + q'a subject to Aa = b and Ga <= h, with a general solver."""
    n = len(y)
    P, q = np.outer(y, y) * K, -np.ones(n)
    A, b = y[None], np.zeros(1)
    G, h = np.vstack([-np.eye(n), np.eye(n)]), np.repeat([0, C], n)
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = 1e-12
    cones = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(2 * n)]
    rows, limits = sp.csc_matrix(np.vstack([A, G])), np.append(b, h)
    solution = clarabel.DefaultSolver(
        sp.csc_matrix(np.triu(P)), q, rows, limits, cones, settings
    ).solve()
    return np.array(solution.x), solution.z[0]  # the equation's multiplier is the intercept


def report(step, ours, theirs):
    assert_allclose(ours, theirs, atol=1e-5)
    print(f"{step}: agrees with softhull to {np.abs(ours - theirs).max():.0e}")


X_all, species = load_iris(return_X_y=True)
X_all = scale(X_all)
X, y = X_all[species > 0], np.where(species[species > 0] == 2, 1.0, -1.0)

# 1. The dual as plain matrices.
alpha, intercept = solve_dual(X @ X.T, y)
w = (alpha * y) @ X
model = SVC(kernel="linear", C=C).fit(X, y)
report("1. The dual as a QP", np.append(w, intercept), np.append(model.coef_, model.intercept_))

# 2. The KKT conditions tie each row's margin to its multiplier.
margin = y * (X @ w + intercept)
idle, bounded = alpha < 1e-6, alpha > C - 1e-6
free = ~idle & ~bounded
assert margin[idle].min() > 1 - 1e-6 and margin[bounded].max() < 1 + 1e-6
assert_array_equal(np.flatnonzero(~idle), np.sort(model.support_))
counts = f"{idle.sum()} rows idle, {free.sum()} on the margin, {bounded.sum()} at C"
report(f"2. KKT ({counts})", np.ones(free.sum()), (y * model.decision_function(X))[free])

# 3. The kernel (x.z + 1)^2 is the inner product of these features.
products = np.einsum("ij,ik->ijk", X, X).reshape(len(X), -1)
features = np.column_stack([products, np.sqrt(2) * X, np.ones(len(X))])
assert_allclose(features @ features.T, (X @ X.T + 1) ** 2, atol=1e-10)
alpha, intercept = solve_dual(features @ features.T, y)
explicit = features @ ((alpha * y) @ features) + intercept
model = SVC(kernel="poly", degree=2, gamma=1, coef0=1, C=C).fit(X, y)
report("3. A polynomial kernel and its feature map", explicit, model.decision_function(X))

# 4. Three classes: a contest for each pair, and a vote.
votes, contests = np.zeros((len(X_all), 3)), []
for first, second in itertools.combinations(range(3), 2):
    rows = np.isin(species, [first, second])
    X, y = X_all[rows], np.where(species[rows] == first, 1.0, -1.0)
    alpha, intercept = solve_dual(X @ X.T, y)
    contests.append(X_all @ ((alpha * y) @ X) + intercept)
    votes[np.arange(len(X_all)), np.where(contests[-1] > 0, first, second)] += 1
model = SVC(kernel="linear", C=C, decision_function_shape="ovo").fit(X_all, species)
assert_array_equal(votes.argmax(axis=1), model.predict(X_all))
report("4. Three classes of iris", np.transpose(contests), model.decision_function(X_all))
