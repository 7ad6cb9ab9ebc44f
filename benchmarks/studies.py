"""Studies of thousands of small fits, beside scikit-learn's loops.

The peer is the faster of its SVM on the rows and on a Gram matrix made by hand. It does a tenth of
the fits, and its time is scaled up. Times are on one thread, unless a column says otherwise.
"""

import argparse
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from results import record
from sklearn import model_selection as theirs
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import pairwise_kernels
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from threadpoolctl import threadpool_limits
from workloads import Workload, blobs

import softhull
from softhull import model_selection as ours

Load = Callable[[Path | None], tuple[Any, Any]]
PEER_SHARE = 10
SPHERE = 33  # columns in a searchlight
GRID = {"C": [0.1, 1, 10, 100], "gamma": [0.001, 0.003, 0.01, 0.03, 0.1]}


@dataclass(frozen=True)
class Study:
    kind: str
    load: Load
    estimator: str
    params: dict[str, Any] = field(default_factory=dict)
    count: int = 0  # of shuffles, subsets or outer folds
    usual: bool = False  # a scaler in a pipeline and default folds, so each fold has its own kernel

    def run(self, tools: ModuleType, model: Any, X: Any, y: Any, gram: bool = False) -> Any:
        """softhull's tools give all results, and scikit-learn's the first tenth."""
        share = 1 if tools is ours else PEER_SHARE
        runs = np.arange(len(y)) * 12 // len(y)
        by_run = {} if self.usual else {"groups": runs, "cv": theirs.LeaveOneGroupOut()}
        model = make_pipeline(StandardScaler(), model) if self.usual else model
        shown = self._gram if gram else np.asarray
        count = self.count // share
        if self.kind == "permutations":
            return tools.permutation_test_score(model, shown(X), y, n_permutations=count, **by_run)[
                1
            ]
        if self.kind == "searchlight":
            subsets = [np.arange(k, k + SPHERE) % X.shape[1] for k in range(count)]
            if tools is ours:
                return ours.subset_scores(model, X, y, subsets, **by_run).mean(axis=1)
            scores = (theirs.cross_val_score(model, shown(X[:, s]), y, **by_run) for s in subsets)
            return np.array([each.mean() for each in scores])
        if self.kind == "nested":
            search = softhull.SearchCV if tools is ours else theirs.GridSearchCV
            folds = list(theirs.KFold(self.count, shuffle=True, random_state=0).split(X))
            jobs = {"n_jobs": model.n_jobs} if tools is ours else {}
            return tools.cross_val_score(search(model, GRID), X, y, cv=folds[:count], **jobs)
        method = "predict" if self.estimator.endswith("SVR") else "decision_function"
        if tools is ours:
            return ours.cross_val_predict(model, X, y, cv=theirs.LeaveOneOut(), method=method)
        return _first_left_out(model, shown(X), y, method, gram)

    def _gram(self, X: Any) -> Any:
        kernel = self.params.get("kernel", "rbf")
        return pairwise_kernels(
            X, metric=kernel, filter_params=True, gamma=self.params.get("gamma")
        )


def _first_left_out(model: Any, X: Any, y: Any, method: str, gram: bool) -> Any:
    values = []
    for k in range(len(y) // PEER_SHARE):
        rest = np.arange(len(y)) != k
        columns = rest if gram else np.ones(X.shape[1], bool)
        model.fit(X[np.ix_(rest, columns)], y[rest])
        values.append(getattr(model, method)(X[[k]][:, columns])[0])
    return np.array(values)


def scans(classes: int, each: int, width: int, spread: float) -> Load:
    return lambda folder: blobs(width, classes, spread)(classes * each)


def table(name: str, rows: int, estimator: str = "SVC", **more: Any) -> Load:
    def load(folder: Path | None) -> tuple[Any, Any]:
        data = Workload(name, rows, estimator, **more).load(folder)
        return data.X, data.y

    return load


def cancer(folder: Path | None, scaled: bool = True) -> tuple[Any, Any]:
    X, y = load_breast_cancer(return_X_y=True)
    return (scale(X) if scaled else X), y


LINEAR = {"kernel": "linear"}
HOUSING = table("california_housing", 1000, "SVR")
STUDIES = {
    "permutations": Study("permutations", scans(2, 108, 530, 0.08), "SVC", LINEAR, 500),
    "permutations_8_classes": Study("permutations", scans(8, 24, 530, 0.1), "SVC", LINEAR, 200),
    "searchlight": Study("searchlight", scans(2, 60, 600, 0.15), "SVC", LINEAR | {"C": 0.1}, 500),
    "leave_one_out_small": Study("leave_one_out", scans(2, 100, 30, 0.3), "SVC", {"gamma": 0.03}),
    "leave_one_out": Study(
        "leave_one_out", table("spambase", 2000), "SVC", {"C": 10, "gamma": 0.02}
    ),
    "leave_one_out_svr": Study("leave_one_out", HOUSING, "SVR", {"C": 3, "gamma": 0.1}),
    "nested": Study("nested", cancer, "SVC", count=10),
    "usual_permutations": Study("permutations", scans(2, 60, 200, 0.1), "SVC", {}, 300, True),
    "usual_leave_one_out": Study("leave_one_out", partial(cancer, scaled=False), "SVC", usual=True),
    # The speed was not tuned on these.
    "digits_permutations": Study("permutations", table("usps", 150), "SVC", LINEAR, 50),
    "words_searchlight": Study("searchlight", table("spambase", 144), "SVC", LINEAR, 200),
    "magic_leave_one_out": Study(
        "leave_one_out", table("magic", 800), "SVC", {"C": 3, "gamma": 0.1}
    ),
}


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def race(study: Study, folder: Path | None) -> dict[str, float]:
    X, y = study.load(folder)
    stock = getattr(svm, study.estimator)(**study.params)
    with threadpool_limits(1):
        peer, expected = timed(partial(study.run, theirs, stock, X, y))
        if study.kind != "nested" and not study.usual:
            by_hand = clone(stock).set_params(kernel="precomputed")
            peer = min(peer, timed(partial(study.run, theirs, by_hand, X, y, gram=True))[0])
    seconds = {}
    for threads in (2, 1):
        model = getattr(softhull, study.estimator)(**study.params, n_jobs=threads)
        seconds[threads], found = timed(partial(study.run, ours, model, X, y))
    return {
        "softhull": seconds[1],
        "peer": PEER_SHARE * peer,
        "speed": PEER_SHARE * peer / seconds[1],
        "two threads": seconds[1] / seconds[2],
        "apart": float(np.abs(found[: len(expected)] - expected).max()),
    }


def growth(study: Study) -> dict[str, float]:
    """Of time and peak memory, at ten times the shuffles or subsets."""
    X, y = study.load(None)
    model = getattr(softhull, study.estimator)(**study.params, n_jobs=1)
    costs = []
    for count in (200, 2000):
        run = partial(replace(study, count=count).run, ours, model, X, y)
        seconds = timed(run)[0]
        tracemalloc.start()
        run()
        costs.append((seconds, tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
    return {"time": costs[1][0] / costs[0][0], "memory": costs[1][1] / costs[0][1]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(STUDIES)}")
    parser.add_argument("--data", type=Path, help="the folder of .npz files")
    parser.add_argument("--growth", action="store_true", help="try ten times the fits instead")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in given.names or (("permutations", "searchlight") if given.growth else STUDIES):
        study = STUDIES[name]
        if given.growth:
            record("growth", name, growth(study))
        else:
            record("studies", name, race(study, given.data))


if __name__ == "__main__":
    main()
