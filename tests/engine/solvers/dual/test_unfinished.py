"""What a fit returns when it cannot succeed, or is cut short."""

import itertools
import warnings

import numpy as np
import pytest
import reference
from problems import data_for
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from softhull import SVC, SVDD, SVR, NuSVC, NuSVR, OneClassSVM, certify
from softhull.engine.kernels.computed import ComputedMatrix
from softhull.engine.solvers.dual import conclusion


def quietly(model, *data):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(*data)


@pytest.mark.parametrize("kind", [SVR, NuSVR])
@pytest.mark.parametrize("degree", [2, 3, 5])
def test_a_polynomial_of_day_numbers_is_no_worse_than_the_median(kind, degree):
    day = np.arange(90.0)
    X, y = 739_000 + day[:, None], 50 + day + 4 * np.cos(day / 6)
    with pytest.warns(ConvergenceWarning):
        model = kind(kernel="poly", degree=degree).fit(X, y)
    assert np.abs(y - model.predict(X)).sum() <= 1.01 * np.abs(y - np.median(y)).sum()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("width", [1, 2])
def test_nusvr_with_a_huge_C_is_no_worse_than_the_median(seed, width):
    X, y = data_for(model := NuSVR(C=1e8), 40, width, seed=seed)
    error = np.abs(y - quietly(model, X, y).predict(X))
    assert error.sum() <= np.abs(y - np.median(y)).sum()


@pytest.mark.parametrize("steps", [5, 50, 500, 5000])
@pytest.mark.parametrize("model", [SVC(C=1e5, gamma=0.05), SVR(C=1e4, gamma=0.05), NuSVR(C=1e4)])
def test_a_fit_that_is_cut_short_beats_the_constant_and_bounds_its_own_objective(model, steps):
    X, y = data_for(model, 300)
    model = quietly(clone(model).set_params(max_iter=steps), X, y)
    flat = clone(model).set_params(max_iter=-1, C=1e-12).fit(X, y).certificate_.primal / 1e-12
    primal = reference.primal(model, reference.gram(model, X), X, y, np.ones(len(y)))
    assert primal <= model.C * flat * (1 + 1e-6)
    assert model.certificate_.dual <= primal <= model.certificate_.primal * (1 + 1e-4)


def test_no_iterate_that_the_solver_judged_was_better(monkeypatch):
    seen, judged = [], conclusion.judged

    def spy(*arguments):
        found = judged(*arguments)
        seen.append(found.optimality.gap - found.optimality.objective)
        return found

    monkeypatch.setattr(conclusion, "judged", spy)
    monkeypatch.setattr("softhull.engine.solvers.dual.solve.try_interior_point", None)
    X, y = data_for(model := SVC(C=1e7, gamma=0.05, max_iter=400_000), 300)
    assert quietly(model, X, y).certificate_.primal <= min(seen) * (1 + 1e-6) and len(seen) > 5


def test_a_warm_start_goes_on_from_the_last_iterate():
    X, y = data_for(model := SVC(C=1000, max_iter=100, warm_start=True), 300)
    assert any(quietly(model, X, y).certificate_.converged for _ in range(300))


def test_a_kernel_swamped_by_rounding_is_given_up_in_the_first_window():
    X, y = data_for(SVC(), 2400, 150)
    with pytest.warns(ConvergenceWarning, match="Rounding.*Scale the data"):
        model = SVC(kernel="poly", C=10, coef0=1).fit(X + 1000, y)
    assert model.certificate_.reason == "precision" and model.n_iter_[0] < 30 * len(X)


@pytest.mark.parametrize("kind", [NuSVC, OneClassSVM, SVDD])
@pytest.mark.usefixtures("fine_clock")
def test_a_late_fit_does_a_small_part_of_the_work_and_has_a_usable_model(kind, monkeypatch):
    X, y = data_for(kind(), 20_000)
    entries, product = [], ComputedMatrix.product

    def spy(self, rows, columns, coef):
        out = product(self, rows, columns, coef)
        entries.append(len(rows) * len(columns))
        return out

    monkeypatch.setattr(ComputedMatrix, "product", spy)
    full, needed = kind().fit(X, y), sum(entries)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        late = kind(max_time=1e-9, warm_start=True).fit(X, y)
    assert sum(entries) - needed < 0.15 * needed
    assert np.mean(late.predict(X) == full.predict(X)) > 0.85
    assert late.certificate_.dual <= full.certificate_.dual <= late.certificate_.primal
    assert y is not None or np.mean(late.predict(X) < 0) <= late.nu
    assert late.set_params(max_time=None).fit(X, y).certificate_.converged


@pytest.mark.parametrize("kind", [OneClassSVM, SVDD])
@pytest.mark.parametrize(("levels", "nu"), [(3, 0.05), (3, 0.3), (6, 0.1)])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
def test_a_boundary_has_room_for_its_rows_in_float32(kind, levels, nu, kernel):
    grid = 0.3 * np.array(list(itertools.product(range(1, levels + 1), repeat=2)))
    X = grid[np.random.default_rng(0).integers(len(grid), size=300)]
    model = kind(nu=nu, kernel=kernel).fit(X)
    assert (model.predict(X.astype(np.float32)) == model.predict(X)).all()
    audited = certify(model, X)
    assert audited.converged and model.certificate_.converged
    assert audited.violation == pytest.approx(model.certificate_.violation, rel=0.05, abs=1e-5)


@pytest.mark.parametrize("weight", [1e6, 1e8, 1e9, 1e10, 1e11])
def test_a_fit_with_large_weights_is_certified_only_if_the_audit_agrees(weight):
    X, _ = data_for(model := OneClassSVM(kernel="poly", tol=1e-5), 500)
    weights = weight * np.random.default_rng(0).random(len(X))
    certified = quietly(model, X, None, weights).certificate_.converged
    assert not certified or certify(model, X, None, weights).converged
