"""The fused kernels: run on a GPU or by Triton's interpreter, and compiled for real GPUs.

`make test-triton` runs this file twice, since a process either interprets or compiles.
"""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from problems import counts_for, data_for, decisions
from reference import KERNELS

import softhull
from softhull import SVC, SVR, NuSVC, OneClassSVM
from softhull._arrays import EPSILON, SINGLE_EPSILON
from softhull.engine.devices import device_for
from softhull.engine.kernels import kernel_of
from softhull.engine.solvers.dual import active, on_device

torch, triton = map(pytest.importorskip, ["torch", "triton"])
fused = pytest.importorskip("softhull.engine.devices.fused")

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = torch.device("cpu" if INTERPRETED else "cuda")
runs = pytest.mark.skipif(
    not (INTERPRETED or torch.cuda.is_available()), reason="needs a GPU, or TRITON_INTERPRET=1"
)
# The interpreter computes in NumPy, on both sides of each `where`.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def only_fused(monkeypatch):
    for name in "_with_bias", "DevicePoints._summed_terms", "DevicePoints._sparse_terms":
        monkeypatch.delattr(f"softhull.engine.devices.tiles.{name}")


@runs
@pytest.mark.parametrize(
    ("kernel", "scale"), [*((k, s) for k in KERNELS for s in (1, 1e-3)), ("rbf", "remote")]
)
def test_values_keep_the_core_s_error_bounds(kernel, scale):
    random, formula = np.random.default_rng(0), kernel_of(kernel, 0.1, 3, 0.0)
    X = random.normal(size=(150, 19)) * (random.random((150, 19)) < 0.8)
    X = X + 1e3 * (np.arange(150)[:, None] % 3 == 0) if scale == "remote" else X * scale
    X, X[1] = abs(X) if formula.nonnegative else X, 0
    ours, core = (
        device_for(name, 1).training_kernel(formula, X, np.arange(150)).matrix
        for name in (DEVICE, "cpu")
    )
    rows, columns, coef = (
        random.permutation(150)[:70],
        random.permutation(150),
        random.normal(size=150),
    )
    block, size = core.block(rows, columns), np.outer(core.magnitude[columns], core.magnitude[rows])
    for matrix in ours, ours.as_float32():
        epsilon = 8 * (EPSILON if matrix.dtype == np.float64 else SINGLE_EPSILON)
        assert (np.abs(matrix.block(rows, columns) - block) <= epsilon * size).all()
        error = np.abs(matrix.product(rows, columns, coef) - coef @ block)
        assert (error <= epsilon * core.magnitude[rows] * core.rounding(columns, coef)).all()


@pytest.fixture
def small_blocks(monkeypatch):
    """So that few rows take rounds on the device, at the interpreter's pace. Lists the rounds."""
    rounds, real = [], on_device.DeviceSet.round
    monkeypatch.setattr(on_device.DeviceSet, "round", lambda *a: rounds.append(1) or real(*a))
    monkeypatch.setattr("softhull.engine.training.kernel.batches.Batches.of", lambda *_: [])
    monkeypatch.setattr("softhull.engine.solvers.dual.iterate._FLOAT32_FROM", 0)
    monkeypatch.setattr(active, "ONE_BLOCK", 100)
    for module in active, on_device:
        monkeypatch.setattr(module, "WORKING_SET", 48)
    return rounds


@runs
@pytest.mark.parametrize(
    "model",
    [
        *(SVC(kernel=k, gamma=0.1) for k in KERNELS if k not in ("sigmoid", "linear")),
        NuSVC(),
        SVR(),
        OneClassSVM(),
    ],
    ids=str,
)
def test_whole_fits_are_the_core_s(model, small_blocks):
    X, y = counts_for(model, 160, 5, density=0.9)
    expected = decisions(model.set_params(tol=1e-4, device="cpu").fit(X, y), X)
    model.set_params(device=DEVICE).fit(X, y)
    assert small_blocks and model.certificate_.converged and softhull.certify(model, X, y).converged
    np.testing.assert_allclose(decisions(model, X), expected, atol=5e-3)


@runs
def test_many_classes():
    X, y = data_for(SVC(), 90, classes=3)
    ours, core = (SVC(device=device).fit(X, y) for device in (DEVICE, "cpu"))
    np.testing.assert_allclose(decisions(ours, X), decisions(core, X), atol=1e-3)


FORMULAS = sorted({kernel_of(k, 1, 3, 0).formula[:2] for k in KERNELS} | {("squared", "exp2")})


@pytest.mark.skipif(INTERPRETED, reason="compiles")
@pytest.mark.parametrize("gpu", [80, 90])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("formula", FORMULAS, ids="-".join)
@pytest.mark.parametrize("name", ["block_kernel", "product_kernel"])
def test_every_kernel_compiles_without_spills_or_tf32(name, formula, dtype, gpu, tmp_path):
    from triton.backends.compiler import GPUTarget

    function, real = getattr(fused, name), f"*fp{8 * dtype.itemsize}"
    constants = dict(zip(function.arg_names[-5:], [*formula, *fused.TILES[dtype]], strict=True))
    types = dict.fromkeys(["X", "Z", "x_bias", "z_bias"], real) | {
        "rows": "*i64",
        "columns": "*i64",
    }
    types |= {"coef": "*fp64", "out": "*fp64" if "product" in name else real}
    types |= dict.fromkeys(constants, "constexpr")
    signature = {argument: types.get(argument, "i32") for argument in function.arg_names}
    source = triton.compiler.ASTSource(function, signature, constants)
    built = triton.compile(source, GPUTarget("cuda", gpu, 32), {"num_warps": fused.WARPS})
    (tmp_path / "cubin").write_bytes(built.asm["cubin"])
    tool = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
    usage = subprocess.check_output([tool, "-res-usage", tmp_path / "cubin"], text=True)
    assert re.findall(r"STACK:(\d+)", usage) == ["0"], usage
    assert "tf32" not in built.asm["ptx"] and built.metadata.shared <= 96 * 1024
