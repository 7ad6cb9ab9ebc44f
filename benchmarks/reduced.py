"""ReducedSet beside the exact SVM and beside Nystroem with a linear model, and its C export."""

import argparse
import ctypes
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from contestant import best_time
from matplotlib.figure import Figure
from results import record
from sklearn import svm
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from workloads import WORKLOADS

import softhull
from softhull.exporting import to_c

OURS, THEIRS = (10, 20, 40, 80, 160, 320, 640), (30, 100, 300, 1000)
LOOP = """
double each(const double *rows, long count) {
    double sum = 0;
    for (long k = 0; k < count; k++) sum += m_predict(rows + k * M_COLUMNS);
    return sum;
}
"""


def fitted(model, data):
    """Its seconds and its score."""
    started = time.perf_counter()
    model.fit(data.X, data.y)
    return time.perf_counter() - started, model.score(data.X_test, data.y_test)


def nystroem(workload, count):
    C, gamma = workload.params["C"], workload.params["gamma"]
    last = svm.LinearSVR(C=C, epsilon=0.1) if workload.regression else svm.LinearSVC(C=C)
    return make_pipeline(Nystroem(gamma=gamma, n_components=count, random_state=0), last)


def one_row_in_c(model, X):
    X = np.ascontiguousarray(X[:1000].toarray() if hasattr(X, "toarray") else X[:1000])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "m.c").write_text(to_c(model, "m")[0] + LOOP)
        line = "cc -std=c99 -O2 -shared -fPIC m.c -o m.so -lm"
        subprocess.run(line.split(), cwd=folder, check=True)
        each = ctypes.CDLL(f"{folder}/m.so").each
        return best_time(lambda: each(np.ctypeslib.as_ctypes(X), ctypes.c_long(len(X)))) / len(X)


def run(name, data, ax=None):
    """With axes to draw on, it also tries other sizes, and the peer."""
    workload = WORKLOADS[name]
    exact = getattr(softhull, workload.estimator)(**workload.params)
    seconds, score = fitted(exact, data)
    tenth = softhull.ReducedSet(exact, len(exact.support_) // 10)
    own = fitted(tenth, data)
    slow, fast = np.min(
        [
            [best_time(lambda m=m: m.predict(data.X_test), 0.3) for m in (exact, tenth)]
            for _ in range(3)
        ],
        0,
    )
    figures = {"vectors": len(exact.support_), "exact score": score, "score": own[1]}
    figures |= {"exact seconds": seconds, "seconds": own[0], "predict speed": slow / fast}
    record("reduced", name, figures | {"C microseconds": 1e6 * one_row_in_c(tenth, data.X_test)})
    if ax is None:
        return
    ours = {count: fitted(softhull.ReducedSet(exact, count), data) for count in OURS}
    ours = dict(sorted((ours | {tenth.n_vectors: own}).items()))
    theirs = {count: fitted(nystroem(workload, count), data) for count in THEIRS}
    for count, (seconds, goal) in theirs.items():
        same = next((k for k, (_, found) in ours.items() if found >= goal), None)
        ratio = same and f"{same} vectors in {ours[same][0]:.2f} s, {seconds / ours[same][0]:.1f}x"
        print(f"  Nystroem with {count}: {goal:.4f} in {seconds:.2f} s; ours: {ratio}", flush=True)
    for label, results, style in ("ReducedSet", ours, "o-"), ("Nystroem", theirs, "s--"):
        ax.semilogx(list(results), [found for _, found in results.values()], style, label=label)
    ax.plot(len(exact.support_), score, "k*", ms=10, label="exact")
    ax.set(title=name, xlabel="vectors", ylabel="R²" if workload.regression else "accuracy")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["a9a", "cod_rna", "mnist", "housing_svr"])
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    parser.add_argument("--plot", type=Path, help="a picture of score against vectors")
    given = parser.parse_args()
    warnings.filterwarnings("ignore", "Liblinear failed")
    figure = Figure(figsize=(2.7 * len(given.names), 2.8), layout="constrained")
    for name, ax in zip(
        given.names, figure.subplots(1, len(given.names), squeeze=False)[0], strict=True
    ):
        run(name, WORKLOADS[name].load(given.data), ax if given.plot else None)
    if given.plot:
        figure.axes[0].legend(frameon=False)
        figure.savefig(given.plot, dpi=120)
