"""ReducedSet on ten million rows in a memory map, beside the exact fit of one million."""

import argparse
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from workloads import WORKLOADS

import softhull

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=10_000_000)
parser.add_argument("--vectors", type=int, default=1000)
arguments = parser.parse_args()

workload, count = WORKLOADS["million"], arguments.rows
X, y = workload.source(count + 100_000)
mean, deviation = X[:100_000].mean(axis=0), X[:100_000].std(axis=0)
X -= mean
X /= deviation
X_test, y_test = X[count:].copy(), y[count:]


def report(name, model, X, y):
    tracemalloc.start()
    started = time.perf_counter()
    model.fit(X, y)
    seconds, peak = time.perf_counter() - started, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"{name}, {len(y):,} rows: {seconds:.1f} s, {peak / 1e6:,.0f} MB of arrays beyond the "
        f"data, accuracy {model.score(X_test, y_test):.2%}, {model.certificate_.reason}",
        flush=True,
    )


with tempfile.TemporaryDirectory() as folder:
    np.save(path := Path(folder, "rows.npy"), X[:count])
    X, svm = np.load(path, mmap_mode="r"), softhull.SVC(**workload.params)
    report("ReducedSet", softhull.ReducedSet(svm, arguments.vectors), X, y[:count])
    report("SVC", svm, X[: count // 10], y[: count // 10])
