"""The C export compiles without a warning, and answers as the model does."""

import ctypes
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from problems import as_csv, counts_for, customers, data_for, orders
from reference import KERNELS
from sklearn import preprocessing as pre
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import softhull
from softhull import SVC, SVDD, SVR, LinearSVC, LinearSVR, NuSVC, OneClassSVM, ReducedSet

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

STRICT = "-std=c99 -O1 -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wmissing-prototypes -Werror"
HOSTILE = ['*/ "); exit(1); /*', "\\", "??/ %s {{ 1 }}", "Zürich\u202e 7", "a\\\n#error"]


class Compiled:
    def __init__(self, command, saved="m"):
        command(f"softhull export {saved} -o '2 My-model.c'")
        line = ["cc", *STRICT.split(), "-shared", "-fPIC", "2 My-model.c", "-o", "m.so", "-lm"]
        subprocess.run(line, check=True)
        self.library = ctypes.CDLL(str(Path("m.so").resolve()))

    def function(self, name, result=None):
        (function := getattr(self.library, f"model_2_my_model_{name}")).restype = result
        return function

    def texts(self, name, count):
        found = (ctypes.c_char_p * count).in_dll(self.library, f"model_2_my_model_{name}")
        return [text.decode() for text in found]

    def arrays(self, name, X, width):
        out = np.empty((len(X), width))
        for row, result in zip(np.ascontiguousarray(X, float), out, strict=True):
            self.function(name)(*map(np.ctypeslib.as_ctypes, (row, result)))
        return out

    def predict(self, X, result=ctypes.c_int):
        rows = map(np.ctypeslib.as_ctypes, np.ascontiguousarray(X, float))
        return np.array([self.function("predict", result)(row) for row in rows])


def assert_same(command, model, X, y):
    softhull.save(model.fit(X[::2], None if y is None else y[::2]), "m")
    compiled, rows = Compiled(command), X.toarray() if sp.issparse(X) else X
    several = np.ndim(y) == 2
    if hasattr(model, "predict_proba"):
        found = compiled.arrays("probabilities", rows, len(model.classes_))
        assert_allclose(found, model.predict_proba(X), atol=1e-9)
    if is_classifier(model) and not several:
        assert_array_equal(model.classes_[compiled.predict(rows)], model.predict(X))
    elif not several:
        kind = ctypes.c_int if y is None else ctypes.c_double
        assert_allclose(compiled.predict(rows[1::2], kind), model.predict(X[1::2]), atol=1e-9)
    names = [name for name in model.get_params() if name.endswith(("_shape", "break_ties"))]
    getattr(model, "_svm", model).set_params(
        **{n.removeprefix("estimator__"): n.endswith("shape") and "ovo" for n in names}
    )
    values = getattr(model, "decision_function", model.predict)(X).reshape(len(rows), -1)
    assert_allclose(compiled.arrays("decisions", rows, values.shape[1]), values, atol=1e-9)


@pytest.mark.filterwarnings("ignore:The kernel is not")  # the sigmoid
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kind", [SVC, SVDD])
def test_every_kernel(kind, kernel, command):
    X, y = counts_for(kind(), 120, 7, density=0.6)
    X[1] = 0
    assert_same(command, kind(kernel=kernel, gamma=0.05, coef0=0.3), X, y)


@pytest.mark.parametrize(
    ("model", "outputs"),
    [
        (SVC(probability=True), 2),
        (NuSVC(probability=True), 4),
        (SVC(break_ties=True, gamma=5), 7),
        (SVC(probability=True, multi_class="ovr"), 3),
        (SVC(probability=True), "labels"),
        (SVR(), 2),
        pytest.param(SVR(epsilon=100), 2, marks=pytest.mark.filterwarnings("ignore:The tube")),
        (SVR(kernel="linear"), "targets"),
        (OneClassSVM(), 2),
        (LinearSVC(probability=True), 2),
        (LinearSVC(probability=True), 3),
        (LinearSVR(), "sparse"),
        (NuSVC(), "sparse"),
        (ReducedSet(SVC(probability=True), 10), 4),
        (make_pipeline(pre.RobustScaler(), pre.MinMaxScaler(clip=True), SVC()), 2),
        *((make_pipeline(pre.Normalizer(norm), SVR()), 2) for norm in ("l1", "l2", "max")),
    ],
    ids=lambda value: " ".join(str(value).split()),
)
def test_every_model(model, outputs, command):
    X, y = data_for(model, 240, classes=outputs if isinstance(outputs, int) else 3)
    if outputs in ("labels", "targets"):
        y = np.c_[y > 0, y < 2] * 1
    assert_same(command, model, sp.csr_array(X) if outputs == "sparse" else X, y)


def test_a_table_with_hostile_text(command):
    table, names = customers(400), dict(zip(["Age", "Income", "City"], HOSTILE, strict=False))
    table["Bought"] = [HOSTILE[3 + (cell == "yes")] for cell in table["Bought"]]
    rare = [f"c{k % 30}" if k % 4 else f"r{k}" for k in range(400)]
    table = {names.get(name, name): cells for name, cells in table.items()} | {"rare": rare}
    table[HOSTILE[2]] = [HOSTILE[0] if cell == "Oslo" else cell for cell in table[HOSTILE[2]]]
    table["rare"][1::8] = [cell.upper() for cell in table["rare"][1::8]]  # another spelling
    table["Level"] = [str(k % 7) if k % 9 else "-999" for k in range(400)]  # a code for a gap
    Path("t.csv").write_text(as_csv(table), "utf-8")
    command("softhull train t.csv -t Bought -o m -C 3 --gamma 0.1 --random-split")
    model, compiled = softhull.load("m"), Compiled(command)
    assert "-999 taken for a gap" in command("softhull inspect m").out
    assert compiled.texts("labels", 2) == model.classes_.tolist()
    columns = compiled.texts("columns", len(model.feature_names_in_))
    assert columns == model.feature_names_in_.tolist() and set(names.values()) < set(columns)
    listed = json.loads(command("softhull inspect m --json").out)["categories"]
    table[HOSTILE[2]][0], code = "unseen", compiled.function("category", ctypes.c_double)
    frame = pd.DataFrame(table)
    coded = frame.assign(Joined=(pd.to_datetime(frame.Joined) - pd.Timestamp(0)).dt.days)
    for name in listed:
        coded[name] = [code(columns.index(name), cell.encode()) for cell in frame[name]]
    X = coded[columns].apply(pd.to_numeric).to_numpy(float)
    assert_allclose(
        compiled.arrays("decisions", X, 1)[:, 0], model.decision_function(frame), atol=1e-9
    )
    called = subprocess.check_output(["nm", "-u", "m.so"], text=True)
    assert "exp" in called and "alloc" not in called


def test_what_it_cannot_hold(command):
    X, y = data_for(SVC())
    for model, message in [
        (SVC(kernel="precomputed").fit(X @ X.T, y), "no precomputed one"),
        (SVC().fit(X, np.array(["a" * 5000, "b"])[y]), "4,095 bytes"),
        (LinearSVC().fit(sp.hstack([X, sp.csr_array((120, 200_000))], "csr"), y), "on the stack"),
    ]:
        softhull.save(model, "m")
        assert message in command("softhull export m --format c -o out", 1).err
        assert not Path("out").exists()


@pytest.mark.parametrize("name", ["first", "int", "exp", "main", "kernel", "NAN", "_", "é"])
def test_it_compiles_under_any_name(name, command):
    Path("t.csv").write_text(as_csv(customers()), "utf-8")
    command("softhull train t.csv -t Bought -o m -C 3 --gamma 0.1")
    command(f"softhull export m -o {name}.c")
    assert subprocess.run(["cc", *STRICT.split(), "-c", f"{name}.c"]).returncode == 0


@pytest.mark.parametrize("compiler", ["avr-gcc -mmcu=atmega2560", "x86_64-w64-mingw32-gcc"])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "sigmoid"])
@pytest.mark.filterwarnings("ignore:The kernel is not")
def test_it_links_with_the_c_libraries_of_arduino_and_windows(compiler, kernel, command):
    if not shutil.which(compiler.split()[0]):
        pytest.skip(f"needs {compiler}")
    model = make_pipeline(pre.StandardScaler(), SVC(kernel=kernel, probability=True))
    softhull.save(model.fit(*data_for(SVC(), 40, classes=3)), "m")
    command("softhull export m -o model.c")
    Path("main.c").write_text(
        '#include "model.c"\nvolatile double given;\n'
        "int main(void) { double x[4] = {given}; return model_predict(x); }\n"
    )
    line = [*compiler.split(), "-std=c99", "-Wall", "-Werror", "main.c", "-o", "main", "-lm"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_it_compiles_where_nan_and_infinity_are_no_constants(command):
    Path("t.csv").write_text(as_csv(customers()), "utf-8")
    command("softhull train t.csv -t Bought -o m -C 3 --gamma 0.1")
    command("softhull export m -o model.c")
    calls = "".join(
        f'#undef {name}\n#define {name} nan(getenv(""))\n' for name in ("NAN", "HUGE_VAL")
    )
    Path("main.c").write_text(
        f'#include <math.h>\n#include <stdlib.h>\n{calls}#include "model.c"\n'
    )
    assert subprocess.run(["cc", "-std=c99", "-c", "main.c"]).returncode == 0


@pytest.mark.parametrize("kind", [SVR, LinearSVR])
def test_a_quantile(kind, command):
    assert_same(command, kind(quantile=0.9), *data_for(SVR()))


@pytest.mark.parametrize("svm", [SVR(), LinearSVR()], ids=str)
def test_projections_and_a_scaled_target(svm, command):
    X, y = data_for(svm, width=8)
    steps = pre.StandardScaler(), PCA(6), pre.Normalizer(), PCA(3, whiten=True), pre.MinMaxScaler()
    model = TransformedTargetRegressor(make_pipeline(*steps, svm), transformer=pre.StandardScaler())
    assert_same(command, model, X, 750 + 20 * y)


@pytest.mark.parametrize("classes", [2, 3])
def test_an_automatic_model_of_a_matrix_with_gaps(classes, command):
    X, y = data_for(SVC(), 900, classes=classes)
    X[::9, 0] = np.nan
    model = softhull.AutoSVC(probability=True, class_weight={0: 5})
    assert_same(command, model, X, y)
    assert model._preparation.learned.maps


def test_an_automatic_model_of_a_frame(command):
    X, y = orders()
    X["day"] += pd.to_timedelta(np.arange(600) % 24, "h")
    model = softhull.AutoSVR().fit(X, y)
    softhull.save(model, "m")
    compiled = Compiled(command)
    category = compiled.function("category", ctypes.c_double)
    rows = X[compiled.texts("columns", 5)].assign(
        day=(X["day"] - pd.Timestamp(0)) / pd.Timedelta(days=1),
        shop=[category(1, str(shop).encode()) for shop in X["shop"]],
    )
    assert_allclose(compiled.predict(rows.to_numpy(float), ctypes.c_double), model.predict(X))
