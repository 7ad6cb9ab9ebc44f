"""The PyTorch device against the core. Every test also runs on a GPU, where there is one."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from problems import ESTIMATORS, counts_for, data_for, decisions
from reference import BEYOND_LIBSVM, KERNELS

import softhull
from softhull import SVC, BudgetSVC, SearchCV, _core
from softhull.engine.devices import device_for
from softhull.engine.kernels import kernel_of

torch = pytest.importorskip("torch")
torch.set_num_threads(1)  # Its threads spin, which slows the tests that run beside these.


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return torch.device(request.param)


def layouts(name):
    random = np.random.default_rng(0)
    if name == "dense":
        return random.normal(size=(1300, 6))
    if name == "remote":  # two clusters so far apart that inner products would cancel
        return random.normal(size=(1300, 3)) + 1e5 * (np.arange(1300)[:, None] % 3 == 0)
    width, density = {"sparse": (40, 0.1), "wide": (3000, 0.002)}[name]
    return sp.random_array((1300, width), density=density, random_state=random, format="csr")


@pytest.mark.parametrize(
    ("kernel", "layout"),
    [("rbf", "remote")] + [(k, x) for k in KERNELS for x in ("dense", "sparse", "wide")],
)
def test_blocks_and_products_in_small_tiles(kernel, layout, device):
    X, formula, random = layouts(layout), kernel_of(kernel, 0.2, 3, 0.5), np.random.default_rng(1)
    X = abs(X) if formula.nonnegative else X
    ours, core = (
        device_for(name, 1).training_kernel(formula, X, np.arange(1300)).matrix
        for name in (device, "cpu")
    )
    rows, columns, coef = (
        random.permutation(1300)[:300],
        random.permutation(1300),
        random.normal(size=1300),
    )
    block = core.block(rows, columns)
    single = 0.1 if layout == "remote" else 1e-5  # where float32 cannot place the points
    for kernel, tolerance in ((ours, 1e-12), (ours.as_float32(), single)):
        scale = tolerance * np.abs(block).max()
        np.testing.assert_allclose(kernel.block(rows, columns), block, rtol=0, atol=scale)
        np.testing.assert_allclose(
            kernel.product(rows, columns, coef), coef @ block, rtol=0, atol=40 * scale
        )


@pytest.mark.parametrize("kind", [*ESTIMATORS, BudgetSVC])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_every_model_is_that_of_the_core(kind, kernel, device):
    X, y = data_for(kind(), 200, classes=3)
    ours, core = (kind(kernel=kernel, tol=1e-6, device=d).fit(X + 1, y) for d in (device, "cpu"))
    assert ours.certificate_.converged and softhull.certify(ours, X + 1, y).converged
    np.testing.assert_allclose(decisions(ours, X), decisions(core, X), atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("kind", [SVC, softhull.SVDD])
@pytest.mark.parametrize("kernel", BEYOND_LIBSVM)
def test_the_kernels_of_counts(kind, kernel, device):
    X, y = counts_for(kind(), 600, 30, density=0.2)
    X[0] = 0
    ours, core = (kind(kernel=kernel, tol=1e-6, device=d).fit(X, y) for d in (device, "cpu"))
    assert ours.certificate_.converged
    np.testing.assert_allclose(decisions(ours, X), decisions(core, X), atol=1e-4)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_a_large_fit_computes_nothing_in_the_core(form, device, monkeypatch):
    X, y = data_for(SVC(), 3000, 200)
    X[np.abs(X) < 1.2] = 0
    core = SVC().fit(X, y)
    labels, values = core.predict(X), core.decision_function(X)
    for name in ("block", "product", "products"):
        monkeypatch.delattr(_core, name)
    ours = SVC(device=device).fit(form(X), y)
    assert ours.certificate_.converged
    assert ours.certificate_.dual == pytest.approx(core.certificate_.dual, rel=1e-5)
    np.testing.assert_array_equal(core.set_params(device=device).predict(form(X)), labels)
    np.testing.assert_allclose(core.decision_function(form(X)), values, atol=1e-10)


def test_a_million_columns_stay_sparse(device):
    X = sp.random_array(
        (400, 10**6), density=2e-5, random_state=np.random.default_rng(0), format="csr"
    )
    y, new = np.arange(400) % 3, X + X[::-1]
    ours, core = (SVC(gamma=0.1, tol=1e-6, device=d).fit(X[:300], y[:300]) for d in (device, "cpu"))
    np.testing.assert_allclose(ours.decision_function(new), core.decision_function(new), atol=1e-4)


@pytest.mark.parametrize("gap_in", ["training", "new rows"])
def test_rows_on_either_side_of_the_density_threshold(gap_in, device):
    """One value in 32 is just dense enough to be stored so."""
    random = np.random.default_rng(0)
    X, new = (np.eye(32)[random.integers(32, size=(200, 3))].reshape(200, -1) for _ in range(2))
    (X if gap_in == "training" else new)[:, :32][::7] = 0
    model = SVC().fit(X, np.arange(200) % 3)
    expected = model.decision_function(new)
    np.testing.assert_allclose(model.set_params(device=device).decision_function(new), expected)


def test_a_reduced_set(device):
    X, y = data_for(SVC(), 4000)
    ours, core = (softhull.ReducedSet(SVC(device=d), 20).fit(X, y) for d in (device, "cpu"))
    assert ours.certificate_.converged and np.mean(ours.predict(X) == core.predict(X)) > 0.99


def test_search(device):
    X, y = data_for(SVC(), 200)
    grid = {"C": [0.1, 1, 10], "gamma": [0.1, 1]}
    ours, core = (SearchCV(SVC(device=d), grid).fit(X, y).cv_results_ for d in (device, "cpu"))
    np.testing.assert_allclose(ours["mean_test_score"], core["mean_test_score"])


def test_reduced_precision_is_never_used(device):
    X = layouts("dense")
    kernel = (
        device_for(device, 9).training_kernel(kernel_of("rbf", 1, 3, 0), X, np.arange(1300)).matrix
    )
    rows = np.arange(200)
    with torch.autocast(device.type):
        np.testing.assert_allclose(
            kernel.as_float32().block(rows, rows), kernel.block(rows, rows), atol=1e-5
        )
    assert kernel.as_float32().dtype == np.float32
    torch.set_float32_matmul_precision("high")
    try:
        assert kernel.as_float32().dtype == np.float64
    finally:
        torch.set_float32_matmul_precision("highest")


def test_stored_models(device, tmp_path):
    X, y = data_for(SVC())
    model = SVC(device=device).fit(X, y)
    softhull.save(model, tmp_path / "m")
    copies = softhull.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))
    assert [copy.device for copy in copies] == ["cpu", device]
    for copy in copies:
        np.testing.assert_allclose(
            copy.decision_function(X), model.decision_function(X), atol=1e-12
        )


def test_errors(device, monkeypatch):
    X, y = data_for(SVC())
    for name in ("cuda:99", "abacus", "meta", 3):
        with pytest.raises(ValueError, match="device"):
            SVC(device=name).fit(X, y)
    with pytest.raises(ValueError, match="linear models run on"):
        softhull.LinearSVC(device=device).fit(X, y)
    with pytest.raises(ValueError, match="needs device='cpu'"):
        SVC(kernel="precomputed", device=device).fit(X @ X.T, y)

    def exhausted(*arguments, **options):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(torch, "cat", exhausted)
    with pytest.raises(MemoryError, match="Lower cache_size"):
        SVC(device=device).fit(X, y)
