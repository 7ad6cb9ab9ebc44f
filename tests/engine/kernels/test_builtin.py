"""The kernels that LIBSVM lacks, through every estimator and tool."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference
import scipy.sparse as sp
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from problems import ESTIMATORS, counts_for, decisions
from reference import BEYOND_LIBSVM, KERNELS, kernel_values
from sklearn.metrics import pairwise_kernels

import softhull
from softhull import SVC, SVR, BudgetSVC, NuSVC, SearchCV, geometry, plot
from softhull.cli.options import KernelName
from softhull.engine.devices.base import CPU
from softhull.engine.kernels.builtin import BUILT_IN, Laplacian

each_kernel = pytest.mark.parametrize("kernel", BEYOND_LIBSVM)
NONNEGATIVE = [name for name in BEYOND_LIBSVM if name in ("chi2", "intersection")]


def test_every_kernel_has_a_reference_a_flag_and_a_line_of_help():
    assert set(BUILT_IN) == set(KERNELS) == set(KernelName)
    assert all(f'"{name}": ' in SVC.__doc__ for name in KERNELS)


@pytest.mark.parametrize("kernel", ["laplacian", "chi2"])
def test_the_reference_is_that_of_scikit_learn(kernel):
    X = counts_for(SVC(), 30)[0]
    assert_allclose(kernel_values(kernel, X, X, 0.3), pairwise_kernels(X, metric=kernel, gamma=0.3))


@each_kernel
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_optimum_is_that_of_clarabel(kind, kernel):
    X, y = counts_for(kind(), 60)
    weight = 1.0 + np.arange(60) % 3
    model = kind(kernel=kernel).fit(X, y, weight)
    K = reference.gram(model, X)
    dual = reference.dual(model, K, y, weight)
    assert reference.primal(model, K, X, y, weight) == pytest.approx(dual.value(dual.solve()), 1e-6)


@each_kernel
@pytest.mark.parametrize("kind", [*ESTIMATORS, BudgetSVC])
@pytest.mark.parametrize(("form", "density"), [(np.float32, 0.7), (sp.csr_array, 0.15)])
def test_a_fit_in_float32_is_certified_and_survives_the_file(kind, kernel, form, density, tmp_path):
    X, y = counts_for(kind(), 900, 20, density=density)
    X[0] = 0
    X = form(X)
    model = kind(kernel=kernel).fit(X, y)
    assert model.certificate_.converged and softhull.certify(model, X, y).converged
    softhull.save(model, tmp_path / "m")
    assert_array_equal(decisions(softhull.load(tmp_path / "m"), X), decisions(model, X))


@each_kernel
@pytest.mark.parametrize("density", [0.7, 0.15])
def test_labels_and_threads_agree_with_the_precomputed_kernel(kernel, density):
    X, y = counts_for(SVC(), 1500, 20, classes=3, density=density)
    one, two = (SVC(kernel=kernel, tol=1e-7, n_jobs=n).fit(X, y) for n in (1, 2))
    K = kernel_values(kernel, X, X, one.gamma_)
    plain = SVC(kernel="precomputed", tol=1e-7).fit(K, y)
    assert_array_equal(one.dual_coef_, two.dual_coef_)
    assert_allclose(one.decision_function(X), plain.decision_function(K), atol=1e-5)
    assert_array_equal(one.predict(X), plain.predict(K))


@each_kernel
def test_features_that_training_did_not_see_still_count(kernel):
    X, y = counts_for(SVR(), 60, 30, density=0.2)
    X[:40, 20:] = 0
    X = X if kernel in NONNEGATIVE else X * (-1) ** np.arange(30)
    wide = sp.hstack([X, sp.csr_array((60, 10**7))], format="csr")
    model = SVR(kernel=kernel).fit(wide[:40], y[:40])
    K = kernel_values(kernel, X, X[model.support_], model.gamma_)
    assert_allclose(model.predict(wide), K @ model.dual_coef_.toarray()[0] + model.intercept_)


@pytest.mark.parametrize(
    ("kernel", "expected"), [("laplacian", 1 / 2), ("chi2", 2 / (1 + 1 / 5 + 1 / 3 + 1 / 7))]
)
def test_the_scale_of_gamma(kernel, expected):
    """The mean row is (1, 3). The rows' chi2 distances from it are 1 + 1/5 and 1/3 + 1/7."""
    X = np.array([[0.0, 2], [2, 4]])
    for form in (np.array, sp.csr_array):
        assert SVC(kernel=kernel).fit(form(X), [0, 1]).gamma_ == pytest.approx(expected)
    X, y = counts_for(SVC(), 90, density=0.3)
    weight = np.arange(90) % 3
    repeated = SVC(kernel=kernel).fit(X.repeat(weight, axis=0), y.repeat(weight)).gamma_
    for form in (np.array, sp.csr_array):
        assert SVC(kernel=kernel).fit(form(1e3 * X), y, weight).gamma_ == pytest.approx(
            repeated / 1e3
        )


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_tanimoto_does_not_depend_on_the_unit(scale):
    X, y = counts_for(SVC(), 900)
    plain, scaled = (SVC(kernel="tanimoto", tol=1e-7).fit(s * X, y) for s in (1, scale))
    assert_allclose(scaled.decision_function(scale * X), plain.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("kernel", NONNEGATIVE)
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_negative_input_is_refused(kernel, form):
    X, y = counts_for(SVC())
    model, bad = SVC(kernel=kernel).fit(form(X), y), X.copy()
    bad[7, 3] = -0.5
    for call in (model.predict, lambda X: model.fit(X, y), lambda X: softhull.certify(model, X, y)):
        with pytest.raises(ValueError, match=f"Negative values .* {kernel} kernel, such as -0.5"):
            call(form(bad))


@each_kernel
def test_formats_that_lack_the_kernel_say_so(kernel, tmp_path):
    model = SVC(kernel=kernel).fit(*counts_for(SVC()))
    for export in (model.to_sklearn, lambda: softhull.write_libsvm_model(model, tmp_path / "m")):
        with pytest.raises(ValueError, match=f"{kernel} kernel"):
            export()
    assert not list(tmp_path.iterdir())


@each_kernel
def test_the_geometry(kernel):
    X, y = counts_for(SVC(), 80)
    assert 0.5 in geometry.nu_range(X, y, kernel=kernel, effort=1)
    model = NuSVC(kernel=kernel).fit(X, y)
    pair = geometry.describe(model, X, y)
    signed = pair.weights * (2 * y - 1)
    assert pair.distance**2 == pytest.approx(signed @ reference.gram(model, X) @ signed)
    assert geometry.nu_path(X, y, [0.5], kernel=kernel).distance == pytest.approx(pair.distance)
    ax = plot.hulls(model, X, y)
    assert f"{pair.distance:.3g} apart" in ax.get_title()
    plt.close(ax.figure)


@each_kernel
def test_the_search_with_no_grid(kernel):
    X, y = counts_for(SVC(), 2300)
    grid = {"C": np.logspace(-7, 2, 10), "gamma": np.logspace(-7, -3, 5)}
    free, listed = (
        SearchCV(SVC(kernel=kernel), g).fit(1e4 * X[:300], y[:300]) for g in (None, grid)
    )
    assert set(free.best_params_) == {"C", *BUILT_IN[kernel].parameters}
    held_out = 1e4 * X[300:], y[300:]
    assert free.score(*held_out) > listed.score(*held_out) - 0.02


@each_kernel
def test_the_command(kernel, command):
    X, y = counts_for(SVC(), 200, 4)
    table = pd.DataFrame(X, columns=list("abcd")).assign(kind=np.array(["x", "y"])[y])
    table.to_csv("t.csv", index=False)
    line = f"softhull train t.csv -t kind --kernel {kernel} --json"
    facts = json.loads(command(f"{line} --report r.html").out)
    assert facts["parameters"]["kernel"] == kernel and facts["held_out"]["accuracy"] > 0.7
    assert facts["certificate"]["converged"] and kernel in Path("r.html").read_text("utf-8")
    assert len(command("softhull predict t.softhull t.csv").out.splitlines()) == 201
    assert f"{kernel} kernel" in command("softhull export t.softhull -o m.libsvm", 1).err
    if kernel in NONNEGATIVE:
        table.assign(b=table.b - 1).to_csv("t.csv", index=False)
        assert "Column 'b' has negative values" in command(line, 1).err


def test_the_core_refuses_a_shape_that_it_would_ignore():
    class Mistaken(Laplacian):
        shape = "tanh"

    matrix = CPU.training_kernel(Mistaken(1.0), np.eye(3), np.arange(3)).matrix
    with pytest.raises(ValueError, match="only the shape exp2"):
        matrix.block(np.arange(3), np.arange(3))
