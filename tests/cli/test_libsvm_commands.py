import os
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from problems import DRAWS, data_for, mutated
from sklearn.datasets import dump_svmlight_file
from sklearn.exceptions import ConvergenceWarning

from softhull import SVC, SVR, NuSVC

needs_originals = pytest.mark.skipif(not shutil.which("svm-train"), reason="needs libsvm-tools")


@pytest.fixture(autouse=True)
def files(command):
    for name, model, classes in (("two", SVC(), 2), ("three", SVC(), 3), ("numbers", SVR(), 2)):
        X, y = data_for(model, classes=classes)
        X = np.where(np.abs(X) < 0.3, 0, X.round(4))
        dump_svmlight_file(X, y, name, zero_based=False)
    gram = X @ X.T
    rows = (
        " ".join(f"{j}:{v:.17g}" for j, v in enumerate([i, *row])) for i, row in enumerate(gram, 1)
    )
    Path("gram").write_text(
        "".join(f"{int(v > 0)} {row}\n" for v, row in zip(y, rows, strict=True))
    )


def original(line):
    return subprocess.run(line.split(), capture_output=True, text=True, check=True).stdout


def assert_alike(ours, theirs, tolerance):
    """The same words, and numbers that are near."""
    number = r"-?\d+\.?\d*(?:e[-+]\d+)?"
    progress = r"(?m)^[.*]+\n|^WARNING: using -h 0.*\n|#iter = \d+"
    ours, theirs = (re.sub(progress, "", text) for text in (ours, theirs))
    assert re.sub(number, "0", ours) == re.sub(number, "0", theirs)
    found, expected = (np.array(re.findall(number, text), float) for text in (ours, theirs))
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


FLAGS = [
    "two",
    "-c 4 -g 0.1 -w0 2 -w0 1.5 -h 0 -m 10.5 three",
    "-t 0 two",
    "-s 1 -n 0.61 -t 1 -d 2 -r 1 three",
    "-t 3 -g 0.02 two",
    "-t 4 gram",
    "-s 2 -n 0.23 two",
    "-s 3 -p 0.2 numbers",
    "-s 4 -c 2 numbers",
]


@needs_originals
@pytest.mark.parametrize("flags", FLAGS)
def test_training_and_predicting_print_what_the_originals_do(flags, command):
    data = flags.split()[-1]
    ours = command(f"softhull-svm-train -e 1e-7 {flags}").out
    assert_alike(ours, original(f"svm-train -e 1e-7 {flags} theirs"), 1e-3)
    heads = [Path(name).read_text().split("SV\n")[0] for name in (f"{data}.model", "theirs")]
    assert_alike(*heads, 1e-3)
    for model in ("theirs", f"{data}.model"):
        ours = command(f"softhull-svm-predict {data} {model} a").out
        assert_alike(ours, original(f"svm-predict {data} {model} b"), 1e-5)
        np.testing.assert_allclose(np.loadtxt("a"), np.loadtxt("b"), atol=1e-9)


@pytest.mark.parametrize("flags", ["two", "three", "-s 2 two", "-s 3 numbers"])
def test_probability_models_mean_the_same_to_libsvm(flags, command):
    data = flags.split()[-1]
    assert command(f"softhull-svm-train -q -b 1 {flags} m").out == ""
    assert "but disabled in prediction" in command(f"softhull-svm-predict {data} m out").out
    printed = command(f"softhull-svm-predict -b 1 {data} m out").out
    svmutil = pytest.importorskip("libsvm.svmutil")
    theirs = svmutil.svm_load_model("m")
    predicted, _, chances = svmutil.svm_predict(*svmutil.svm_read_problem(data), theirs, "-q -b 1")
    if data == "numbers":
        assert f"sigma={theirs.get_svr_probability():g}\n" in printed
        np.testing.assert_allclose(np.loadtxt("out"), predicted, atol=1e-9)
        assert 0.1 < theirs.get_svr_probability() < 0.4
    else:
        np.testing.assert_allclose(np.loadtxt("out", skiprows=1)[:, 1:], chances, atol=0.01)


def test_cross_validation_prints_what_grid_py_parses(command):
    out = command("softhull-svm-train -c 2.0 -g 0.125 -v 5 two").out
    rate = next(line for line in out.splitlines() if "Cross" in line).split()[-1]
    assert rate.endswith("%") and 78 < float(rate[:-1]) < 92 and not Path("two.model").exists()
    out = command("softhull-svm-train -q -s 3 -v 3 numbers").out
    assert re.fullmatch(r"Cross .* error = 0\.\d+\nCross .* coefficient = 0\.[78]\d+\n", out)


@needs_originals
@pytest.mark.parametrize("flags", ["", "-l 0 -u 2", "-y 0 1"])
def test_scaling_gives_the_bytes_of_the_original(flags, command):
    ours = command(f"softhull-svm-scale {flags} -s a numbers").out
    assert ours == original(f"svm-scale {flags} -s b numbers")
    assert Path("a").read_text() == Path("b").read_text()
    assert command("softhull-svm-scale -r b three").out == original("svm-scale -r a three")


def test_index_0_and_unseen_features(command):
    Path("train").write_text("1 0:1\n-1 0:-1\n1 0:2 1:1\n-1 0:-2\n")
    Path("test").write_text("1 0:1.5 7:0.1\n-1 0:-1.5 99999999:0.1\n")
    command("softhull-svm-train train")
    assert "100% (2/2)" in command("softhull-svm-predict test train.model out").out


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("train", 1, "Usage:"),
        ("train -x 1 two", 1, "Unknown option: -x"),
        ("train -c junk two", 1, "-c takes a number"),
        ("train -c 0 two", 1, "ERROR: C <= 0"),
        ("train -s 7 two", 1, "ERROR: unknown svm type"),
        ("train -s 1 -n 1 bad_balance", 1, "ERROR: specified nu is infeasible"),
        ("train -v 1 two", 1, "n must >= 2"),
        ("train numbers", 1, "use -s 3"),
        ("train absent", 1, "can't open"),
        ("train two two", 1, "also an input"),
        ("train bad_label", 1, "Wrong input format at line 2"),
        ("predict two two out", 1, "no keyword"),
        ("predict -b 1 two m out", 1, "does not support"),
        ("predict bad_label m out", 1, "Wrong input format at line 2"),
        ("scale -l 1 -u 0 two", 1, "inconsistent lower/upper"),
        ("scale -s a -r b two", 1, "simultaneously"),
        ("scale bad_label", 255, "line 2"),
        ("scale -r two two", 255, "not a file of ranges"),
    ],
)
def test_mistakes(line, status, message, command):
    Path("bad_label").write_text("1 1:1\nx 1:2\n")
    Path("bad_balance").write_text("1 1:1\n1 1:2\n-1 1:3\n")
    command("softhull-svm-train two m")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = command(f"softhull-svm-{line}", status)
    assert message in done.out + done.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_fuzzed_range_and_model_files_end_cleanly(command):
    Path("few").write_text("1 1:1 2:3\n-1 1:2\n2 2:5\n")
    command("softhull-svm-scale -y 0 1 -s ranges few")
    command("softhull-svm-train few model")
    random = np.random.default_rng(0)
    for name, line in (("ranges", "scale -r fuzzed few"), ("model", "predict few fuzzed out")):
        statuses = set()
        for _ in range(DRAWS):
            Path("fuzzed").write_bytes(mutated(Path(name).read_bytes(), random))
            done = command(f"softhull-svm-{line}", None)
            assert "nan" not in done.out and (done.err or not done.status)
            statuses.add(done.status)
        assert {0} < statuses <= {0, 1, 255}


@pytest.mark.skipif(sys.platform == "win32", reason="A file takes its folder's rights.")
@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_outputs_are_no_more_open_than_the_data(mode, command):
    umask = os.umask(0o022)
    try:
        os.chmod("two", mode)
        command("softhull-svm-scale -s ranges two")
        command("softhull-svm-train two model")
        command("softhull-svm-predict two model out")
    finally:
        os.umask(umask)
    assert {stat.S_IMODE(os.stat(name).st_mode) for name in ("ranges", "model", "out")} == {mode}


def test_the_commands_start_without_scikit_learn():
    code = (
        "import sys; from softhull.cli.libsvm import predict, train; train.main(['-q', 'two']); "
        "predict.main(['-q', 'two', 'two.model', 'out']); print('sklearn' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_the_advice_is_that_of_the_estimators(command):
    X, y = np.tile(np.arange(1.0, 7), 2)[:, None], np.arange(12) // 6
    Path("same").write_text("".join(f"{label} 1:{x}\n" for label, (x,) in zip(y, X, strict=True)))
    with pytest.warns(ConvergenceWarning, match="overlap for every nu") as caught:
        NuSVC(gamma=1).fit(X, y)
    assert command("softhull-svm-train -s 1 same").err == f"WARNING: {caught[0].message}\n"
