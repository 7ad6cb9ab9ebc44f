"""SearchCV beside GridSearchCV on 5,000 rows, and the search with no grid beside LIBSVM's grid."""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from contestant import best_time
from results import record
from sklearn import svm
from sklearn.metrics.pairwise import linear_kernel
from sklearn.model_selection import GridSearchCV
from workloads import WORKLOADS, Split, Workload

import softhull

MODELS = {"magic": "SVC", "letter": "SVC", "california_housing": "SVR"}
GRID = {"C": [0.1, 1, 10, 100, 1000], "gamma": [0.01, 0.03, 0.1, 0.3, 1]}
LIBSVM_GRID = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}


def timed(search: Any, data: Split) -> tuple[float, Any]:
    start = time.perf_counter()
    search.fit(data.X, data.y)
    return time.perf_counter() - start, search


def grid(name: str, data: Split, peers: bool) -> None:
    """Without peers, GridSearchCV is around softhull's own SVM."""
    ours = getattr(softhull, MODELS[name])()
    seconds, search = timed(softhull.SearchCV(ours, GRID), data)
    model = getattr(svm, MODELS[name])(cache_size=2000) if peers else ours
    theirs, rival = timed(GridSearchCV(model, GRID, n_jobs=-1), data)
    scores = [each.cv_results_["mean_test_score"] for each in (search, rival)]
    figures = {"rows": len(data.y), "softhull": seconds, "peer": theirs}
    figures["apart"] = float(np.abs(scores[0] - scores[1]).max())
    record("search" if peers else "search around softhull", name, figures)


def voxels() -> None:
    """Four values of C on very wide rows, beside a search on a Gram matrix made by hand."""
    data, values = WORKLOADS["voxels"].load(None), {"C": [1e-5, 1e-4, 1e-3, 1e-2]}
    ours = softhull.SearchCV(softhull.SVC(kernel="linear"), values)
    theirs = GridSearchCV(svm.SVC(kernel="precomputed"), values)
    seconds = best_time(lambda: ours.fit(data.X, data.y))
    by_hand = best_time(lambda: theirs.fit(linear_kernel(data.X), data.y))
    print(f"voxels: SearchCV {seconds:.3f} s, by hand {by_hand:.3f} s, {by_hand / seconds:.2f}x")


def no_grid(name: str, data: Split, peers: bool) -> None:
    """The grid's winner is the one that cross-validation picks; both are scored on test rows."""
    for title, values in (("no grid", None), ("110 points", LIBSVM_GRID)):
        seconds, search = timed(softhull.SearchCV(getattr(softhull, MODELS[name])(), values), data)
        best = ", ".join(f"{key}={value:.4g}" for key, value in search.best_params_.items())
        score = search.score(data.X_test, data.y_test)
        print(f"{name}, {title}: {seconds:.2f} s, test score {score:.4f} at {best}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (grid, no_grid)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(MODELS)}")
    parser.add_argument("--only", action="append", choices=parts, help="run just this part")
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--no-peers", action="store_true", help="leave out scikit-learn's SVMs")
    parser.add_argument("--data", type=Path, required=True, help="the folder of .npz files")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if not (arguments.only or arguments.names):
        voxels()
    for part in arguments.only or parts:
        for name in arguments.names or MODELS:
            rows = Workload(name, arguments.rows, MODELS[name]).load(arguments.data)
            parts[part](name, rows, not arguments.no_peers)
