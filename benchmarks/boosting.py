"""AutoSVC and AutoSVR beside boosted trees on tables, and beside other peers on other data.

An error is the share of wrong labels, or the root mean square error, on rows that no fit saw. Times
are processor seconds on one thread, except for the million rows.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from contestant import peak_megabytes
from results import record
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from threadpoolctl import threadpool_limits
from workloads import Split, Workload

import softhull

TUNED_ON = "ames", "bikeshare", "churn", "concrete", "cpu_act", "diamonds", "hpc", "magic"
SET_ASIDE = "california", "covtype", "elevators", "spambase"
LARGEST = "california", "covtype", "diamonds", "elevators", "magic"
TEST_ROWS = 4000

# LightGBM's leaves, least rows in a leaf, and share of the columns for a tree.
TREES = (8, 10, 0.8), (31, 20, 0.8), (63, 5, 0.5)

# With the kernel that an expert would choose.
JOBS = {
    "images": Workload("mnist", 2000, standardise=False, divisor=255.0),
    "embeddings": Workload("banking77", 2000, standardise=False),
    "text": Workload("news20", 2000, "LinearSVC", standardise=False),
    "fingerprints": Workload("lipophilicity", 2000, "SVR", {"kernel": "tanimoto"}, False),
}


class Task(NamedTuple):
    data: Split
    regression: bool


Method = Callable[[Task], Any]  # which gives the predictions


def table(path: Path, rows: int, seed: int) -> Task:
    with np.load(path) as file:
        X = pd.DataFrame(file["X"]).add_prefix("x")
        y = file["y"]
        categories = X.columns[file["categorical"]]
        regression = str(file["task"]) == "regression"
    X = X.astype(dict.fromkeys(categories, int)).astype(dict.fromkeys(categories, "category"))
    order = np.random.default_rng(seed).permutation(len(y))
    first_held = max(len(y) - TEST_ROWS, int(0.7 * len(y)))
    train = order[:first_held][:rows]
    test = order[first_held:]
    return Task(Split(X.iloc[train], y[train], X.iloc[test], y[test]), regression)


def automatic(task: Task, **parameters: Any) -> Any:
    kind = softhull.AutoSVR if task.regression else softhull.AutoSVC
    model = kind(**{"n_jobs": 1} | parameters).fit(task.data.X, task.data.y)
    return model.predict(task.data.X_test)


def tuned_lightgbm(task: Task) -> Any:
    """Each size of tree stops early on a fifth of the rows. The best is then fitted on all."""
    import lightgbm

    X = task.data.X
    y = task.data.y
    classes = 0 if task.regression else len(np.unique(y))
    common = {"objective": {0: "l2", 2: "binary"}.get(classes, "multiclass")}
    common |= {"num_class": classes if classes > 2 else 1, "learning_rate": 0.05, "seed": 0}
    common |= {"subsample": 0.8, "subsample_freq": 1, "min_data_per_group": 10, "cat_smooth": 5}
    common |= {"num_threads": 1, "verbose": -1}
    sides = train_test_split(
        np.arange(len(y)), test_size=0.2, random_state=0, stratify=y if classes else None
    )
    least_loss = np.inf
    for leaves, in_leaf, share in TREES:
        own = {"num_leaves": leaves, "min_child_samples": in_leaf, "colsample_bytree": share}
        train, held = (lightgbm.Dataset(X.iloc[rows], y[rows]) for rows in sides)
        stopping = [lightgbm.early_stopping(50, verbose=False)]
        trial = lightgbm.train(common | own, train, 2000, [held], callbacks=stopping)
        (loss,) = trial.best_score["valid_0"].values()
        if loss < least_loss:
            least_loss = loss
            best = common | own
            rounds = int(1.1 * trial.best_iteration) + 1
    model = lightgbm.train(best, lightgbm.Dataset(X, y), rounds)
    values = model.predict(task.data.X_test, num_threads=1)
    if task.regression:
        return values
    return values.argmax(axis=1) if classes > 2 else values > 0.5


def default_catboost(task: Task) -> Any:
    import catboost

    kind = catboost.CatBoostRegressor if task.regression else catboost.CatBoostClassifier
    categories = list(task.data.X.select_dtypes("category"))
    model = kind(thread_count=1, verbose=False, allow_writing_files=False, cat_features=categories)
    return model.fit(task.data.X, task.data.y).predict(task.data.X_test).ravel()


def error_of(predicted: Any, task: Task) -> float:
    if task.regression:
        return float(np.sqrt(np.mean((predicted - task.data.y_test) ** 2)))
    return float(np.mean(predicted != task.data.y_test))


def race(tasks: list[Task], **methods: Method) -> dict[str, float]:
    """Each method's mean error and time."""
    figures = {}
    for name, method in methods.items():
        with threadpool_limits(1):
            started = time.process_time()
            errors = [error_of(method(task), task) for task in tasks]
            figures[f"{name} seconds"] = (time.process_time() - started) / len(tasks)
        figures[f"{name} error"] = float(np.mean(errors))
    return figures


def tables(folder: Path, names: list[str]) -> None:
    for name in names or (*TUNED_ON, *SET_ASIDE):
        tasks = [table(folder / "tables" / f"{name}.npz", 4000, seed) for seed in (0, 1)]
        figures = race(tasks, softhull=automatic, peer=tuned_lightgbm, catboost=default_catboost)
        record("tables", name, figures)


def large(folder: Path, names: list[str]) -> None:
    for name in names or LARGEST:
        tasks = [table(folder / "tables" / f"{name}.npz", 16_000, seed) for seed in (0, 1)]
        record("large tables", name, race(tasks, softhull=automatic, peer=tuned_lightgbm))


def jobs(folder: Path, names: list[str]) -> None:
    for name in names or JOBS:
        job = JOBS[name]
        svm = getattr(softhull, job.estimator)(**job.params)

        def search(task: Task, svm: Any = svm) -> Any:
            model = softhull.SearchCV(svm, n_jobs=1).fit(task.data.X, task.data.y)
            return model.predict(task.data.X_test)

        tasks = [Task(job.load(folder, TEST_ROWS), job.regression)]
        record("other data", name, race(tasks, softhull=automatic, peer=search))


def spectrum(seed: int) -> Task:
    """Sixty spectra, in which the target's band is fifty times weaker than the scatter."""
    random = np.random.default_rng(seed)
    waves = np.linspace(0, 1, 300)
    bands = np.exp(-(((waves - np.c_[[0.4, 0.2, 0.45, 0.8]]) / 0.04) ** 2))
    amounts = random.normal(size=(560, len(bands)))
    scatter = random.normal(size=(560, 3)) @ [np.ones(300), waves, waves**2]
    X = scatter + 0.02 * amounts @ bands + 0.005 * random.normal(size=scatter.shape)
    return Task(Split(X[:60], amounts[:60, 0], X[60:], amounts[60:, 0]), True)


def spectra(folder: Path, names: list[str]) -> None:
    def pls(task: Task) -> Any:
        search = GridSearchCV(PLSRegression(scale=False), {"n_components": range(1, 16)})
        return search.fit(task.data.X, task.data.y).predict(task.data.X_test)

    tasks = [spectrum(seed) for seed in range(5)]
    record("other data", "spectra", race(tasks, softhull=automatic, peer=pls))


def million(folder: Path, names: list[str]) -> None:
    """On all cores, by the clock. It runs first, so that the peak memory is its own."""
    random = np.random.default_rng(0)
    X = random.normal(size=(1_020_000, 20))
    signal = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + np.abs(X[:, 3]) - 0.8
    signal += (X[:, 4] > 0.5) * X[:, 5] + 0.3 * X[:, 6]
    y = signal + 0.5 * random.normal(size=len(X)) > 0
    task = Task(Split(X[:1_000_000], y[:1_000_000], X[1_000_000:], y[1_000_000:]), False)
    started = time.perf_counter()
    figures = {"softhull error": error_of(automatic(task, n_jobs=None, max_time=60), task)}
    figures |= {"softhull seconds": time.perf_counter() - started, "memory": peak_megabytes()}

    import lightgbm

    started = time.perf_counter()
    peer = lightgbm.LGBMClassifier(n_estimators=500, num_leaves=63, verbose=-1)
    predicted = peer.fit(task.data.X, task.data.y).predict(task.data.X_test)
    figures |= {"peer error": error_of(predicted, task)}
    record("million", "million", figures | {"peer seconds": time.perf_counter() - started})


def main() -> None:
    parts = {part.__name__: part for part in (million, tables, large, jobs, spectra)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of the tables or jobs")
    parser.add_argument("--only", action="append", choices=parts, help="run just this part")
    parser.add_argument("--data", type=Path, required=True, help="the folder of .npz files")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    automatic(spectrum(0), max_time=0.01)  # so that no time includes the imports
    for part in given.only or parts:
        parts[part](given.data, given.names)


if __name__ == "__main__":
    main()
