"""Shapley values of an rbf model of spambase, beside shap's and shapiq's."""

import argparse
import math
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shap
from contestant import best_time
from results import record
from shapiq.explainer.product_kernel import ProductKernelExplainer
from sklearn import svm
from workloads import Workload

import softhull

BACKGROUND = 50  # rows
ROWS = 50  # which softhull explains in one call


def exact(model: Any, row: Any, background: Any) -> Any:
    """The integral of docs/algorithm.md in plain NumPy, with enough nodes to be exact."""
    nodes, weights = np.polynomial.legendre.leggauss(math.ceil(len(row) / 2))
    vectors = model.support_vectors_
    on = np.exp(-model.gamma * (vectors - row) ** 2)
    values = np.zeros(len(row))
    for other in background:
        off = np.exp(-model.gamma * (vectors - other) ** 2)
        for t, weight in zip((nodes + 1) / 2, weights / 2, strict=True):
            factors = off + t * (on - off) + 1e-300
            terms = factors.prod(axis=1, keepdims=True) / factors * (on - off)
            values += weight * model.dual_coef_[0] @ terms
    return values / len(background)


def race(folder: Path) -> None:
    data = Workload("spambase", 3000).load(folder)
    theirs = svm.SVC(C=10, gamma=0.02).fit(data.X, data.y)
    ours = softhull.from_sklearn(theirs)
    background = data.X[:BACKGROUND]
    rows = data.X_test[:ROWS]
    truth = exact(theirs, rows[0], background)

    def error(values: Any) -> float:
        return float(np.abs(values - truth).max() / np.abs(truth).max())

    for name, threads, some in [
        ("softhull, one thread", 1, rows[:1]),
        ("softhull, two threads", 2, rows[:1]),
        ("softhull, two threads, 50 rows at once", 2, rows),
    ]:
        ours.set_params(n_jobs=threads)
        explain = partial(softhull.explain, ours, some, background)
        figures = {"seconds": best_time(explain) / len(some), "error": error(explain().values[0])}
        record("explanation", name, figures)

    started = time.perf_counter()
    sampler = shap.KernelExplainer(theirs.decision_function, background)
    sampled = sampler.shap_values(rows[0], l1_reg=False, silent=True)
    seconds = time.perf_counter() - started
    record("explanation", "shap", {"seconds": seconds, "error": error(sampled)})

    # Its game drops a feature from the kernel and has no background, so its values are others.
    started = time.perf_counter()
    ProductKernelExplainer(theirs).explain(rows[0])
    record("explanation", "shapiq", {"seconds": time.perf_counter() - started})


def growth() -> None:
    """Of the time for each support vector, at ten times the features."""
    seconds = []
    for width in (50, 500):
        X = np.random.default_rng(0).normal(size=(1000, width))
        model = softhull.SVR(n_jobs=1).fit(X, X.sum(axis=1))
        taken = best_time(partial(softhull.explain, model, X[:10], X[-BACKGROUND:]))
        seconds.append(taken / len(model.support_))
    record("growth", "explanation", {"time": seconds[1] / seconds[0]})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of .npz files")
    warnings.simplefilter("ignore")
    race(parser.parse_args().data)
    growth()
