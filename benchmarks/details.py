"""Single aspects of speed: the kernel product, threads, small fits, probabilities and Ctrl-C."""

import _thread
import argparse
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from contestant import best_time, kernel_pass
from results import record
from sklearn import datasets, svm
from sklearn.model_selection import GridSearchCV
from workloads import WORKLOADS

import softhull
from softhull import _core
from softhull.engine.kernels.builtin import RBF

# The calls of the core that use all threads.
PARALLEL = ("block", "product", "stored_block", "stored_product")
THREADED = "a9a", "ijcnn1", "cod_rna", "covtype", "housing_svr"


def fitting(
    name: str, folder: Path, rows: int | None = None, **params: object
) -> Callable[[], object]:
    workload = WORKLOADS[name]
    data, model = workload.load(folder), getattr(softhull, workload.estimator)
    return partial(model(**workload.params, **params).fit, data.X[:rows], data.y[:rows])


def alternately(
    *actions: Callable[[], object], turns: int = 3, seconds: float = 0.5
) -> list[float]:
    """Best times from interleaved runs, so that a drifting machine treats all alike."""
    return np.min(
        [[best_time(a, seconds, 200) for a in actions] for _ in range(turns)], axis=0
    ).tolist()


def arithmetic(folder: Path) -> None:
    """A value takes 2 operations a feature, and 19 for its bias, exponential and weight."""
    with tempfile.TemporaryDirectory() as scratch:
        program, source = Path(scratch, "peak"), Path(__file__).with_name("peak.cpp")
        flags = ["-O2", "-march=native", "-mtune=generic", "-ffp-contract=fast"]
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", program], check=True)
        for width in (8, 54, 784):
            X = np.random.default_rng(0).normal(size=(8192, width))
            peaks, times = [], []
            for _ in range(5):
                peaks.append(float(subprocess.check_output([program])))
                times.append(kernel_pass(RBF(1 / width), X, np.arange(1020), 1))
            values = 8192 * 1020 / min(times) / 1e9
            rate = values * (2 * width + 19)
            print(
                f"{width:4} features: {values:.2f} billion values/s on one core, "
                f"{rate:.0f} of {max(peaks):.0f} GFLOP/s ({rate / max(peaks):.0%})"
            )


def serial_share(fit: Callable[[], object]) -> float:
    """The share of a one-thread fit that is spent outside the parallel calls."""
    parallel = 0.0

    def timed(call: Callable[..., object], *arguments: object) -> None:
        nonlocal parallel
        start = time.perf_counter()
        call(*arguments)
        parallel += time.perf_counter() - start

    with ExitStack() as stack:
        for name in PARALLEL:
            stack.enter_context(
                mock.patch.object(_core, name, partial(timed, getattr(_core, name)))
            )
        total = best_time(fit, most=1)
    return 1 - parallel / total


def threads(folder: Path) -> None:
    for name in THREADED:
        figures = {}
        for key, rows in (("two threads", None), ("on 4,000 rows", 4000)):
            fits = [fitting(name, folder, rows, n_jobs=n) for n in (1, 2)]
            alone, together = alternately(*fits, turns=2)
            figures[key] = alone / together
        figures["serial share"] = serial_share(fitting(name, folder, n_jobs=1))
        record("threads", name, figures)


def crowding(folder: Path) -> None:
    for name in ("cod_rna", "covtype", "letter"):
        fit = fitting(name, folder)
        alone = best_time(fit)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                print(f"{name} beside a busy process: {best_time(fit) / alone:.2f}x the time")
            finally:
                busy.kill()
    data = WORKLOADS["magic_nu"].load(folder)
    grid = {"C": [0.1, 1, 10, 100], "gamma": [0.03, 0.1, 0.3]}
    searches = [GridSearchCV(softhull.SVC(), grid, n_jobs=n) for n in (1, -1)]
    serial, parallel = alternately(
        *(partial(s.fit, data.X[:5000], data.y[:5000]) for s in searches)
    )
    print(f"GridSearchCV: {serial:.2f} s with n_jobs=1, {parallel:.2f} s with n_jobs=-1")


def small(folder: Path) -> None:
    digits = datasets.load_digits(return_X_y=True)
    cases = {
        **{f"{n} rows": datasets.make_classification(n, random_state=0) for n in (100, 500)},
        "iris": datasets.load_iris(return_X_y=True),
        **{f"{n} digits": [part[:n] for part in digits] for n in (100, 500)},
    }
    print("| Microseconds, softhull / scikit-learn | fit | predict | predict one row |")
    for name, (X, y) in cases.items():
        for kind in ("SVC", "SVR") if "rows" in name else ("SVC",):
            models = [getattr(library, kind)().fit(X, y) for library in (softhull, svm)]
            calls = [partial(m.fit, X, y) for m in models]
            calls += [partial(m.predict, rows) for rows in (X, X[:1]) for m in models]
            times = np.reshape(alternately(*calls, seconds=0.05), (3, 2)) * 1e6
            print(
                f"| {kind}, {name} | " + " | ".join(f"{a:,.0f} / {b:,.0f}" for a, b in times) + " |"
            )
    models = [softhull.SVC(probability=p, random_state=0) for p in (False, True)]
    plain, calibrated = alternately(*(partial(m.fit, *digits) for m in models))
    print(f"probability=True on digits: {calibrated / plain:.1f}x a plain fit of {plain:.3f} s")


def interrupts(folder: Path) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # even in the background
    data = WORKLOADS["covtype"].load(folder)
    model = fitting("covtype", folder)()
    actions = {name: fitting(name, folder) for name in ("cod_rna_all", "wide", "hundred_classes")}
    actions["prediction"] = partial(model.predict, np.tile(data.X, (10, 1)))
    for name, action in actions.items():
        delays = []
        for wait in (0.1, 0.3, 0.5, 0.7):
            timer, start = threading.Timer(wait, _thread.interrupt_main), time.perf_counter()
            timer.start()
            try:
                action()
                timer.cancel()
            except KeyboardInterrupt:
                delays.append(time.perf_counter() - start - wait)
        print(f"Ctrl-C stops {name} within {max(delays, default=np.nan):.2f} s")


if __name__ == "__main__":
    every = arithmetic, threads, crowding, small, interrupts
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=parts, help="run just this part")
    parser.add_argument("--data", type=Path, required=True, help="the folder of .npz files")
    arguments = parser.parse_args()
    for part in arguments.only or parts:
        parts[part](arguments.data)
