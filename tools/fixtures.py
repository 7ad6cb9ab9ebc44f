"""Store one of every kind of object that users can pickle or save, and what each answers.

Run it with a release installed: python tools/fixtures.py tests/format3/release
It uses documented names alone, and refuses a folder that exists, since fixtures are written once.
"""

import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler

import softhull
from softhull import geometry

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from user_classes import ByWidth

METHODS = "predict", "decision_function", "predict_proba", "score_samples"

random = np.random.default_rng(0)
X = random.normal(size=(36, 3))
new_rows = random.normal(size=(4, 3))
classes = np.arange(36) % 3
X[:, 0] += 2 * classes
two_classes = classes == 2
labels = np.column_stack([classes == 0, X[:, 1] > 0, X[:, 2] > 0]).astype(int)
target = X[:, 0] + X[:, 1] ** 2
targets = np.column_stack([target, X[:, 2]])
calibrated = {"probability": True, "random_state": 0}


def models_for_files(scratch):
    """Those that `save` takes."""
    softhull.write_libsvm_model(softhull.SVC(**calibrated).fit(X, classes), scratch / "libsvm")
    scaled = make_pipeline(StandardScaler(), MinMaxScaler(), Normalizer(), softhull.SVC())
    small_against_rest = softhull.ReducedSet(softhull.SVC(multi_class="ovr", **calibrated), 5)
    return {
        "svc": softhull.SVC(**calibrated).fit(X, classes),
        "svc_linear": softhull.SVC(kernel="linear", offset="bayes").fit(X, two_classes),
        "svc_sparse": softhull.SVC(kernel="poly").fit(sp.csr_array(X), classes),
        "svc_against_rest": softhull.SVC(multi_class="ovr", **calibrated).fit(X, classes),
        "svc_labels": softhull.SVC(**calibrated).fit(X, sp.csr_array(labels)),
        "nusvc": softhull.NuSVC(kernel="laplacian").fit(X, np.array(list("abc"))[classes]),
        "budget_svc": softhull.BudgetSVC().fit(X, two_classes),
        "svr": softhull.SVR().fit(X, targets),
        "nusvr": softhull.NuSVR().fit(X, target),
        "one_class": softhull.OneClassSVM(nu=0.2).fit(X),
        "svdd": softhull.SVDD(kernel="linear", nu=0.2).fit(X),
        "linear_svc": softhull.LinearSVC(**calibrated).fit(X, classes),
        "linear_svc_l1": softhull.LinearSVC(penalty="l1").fit(X, two_classes).sparsify(),
        "linear_svc_labels": softhull.LinearSVC(fit_intercept=False).fit(X, labels),
        "linear_svr": softhull.LinearSVR(intercept_scaling=7.0).fit(X, target),
        "reduced_pairs": softhull.ReducedSet(softhull.SVC(**calibrated), 5).fit(X, classes),
        "reduced_against_rest": small_against_rest.fit(X, classes),
        "reduced_svr": softhull.ReducedSet(softhull.SVR(kernel="linear"), 5).fit(X, target),
        "pipeline": scaled.fit(X, classes),
        "from_sklearn": softhull.from_sklearn(svm.NuSVR().fit(X, target)),
        "from_sklearn_linear": softhull.from_sklearn(svm.LinearSVC().fit(X, classes)),
        "from_libsvm": softhull.read_libsvm_model(scratch / "libsvm"),
    }


def models_for_pickles():
    several = {"scoring": ["accuracy", "f1_macro"], "refit": "accuracy"}
    scaled = make_pipeline(StandardScaler(), softhull.SVR())
    small = softhull.ReducedSet(softhull.SVC(), 5)
    return {
        "function": softhull.SVC(kernel=np.inner).fit(X, classes),
        "subclass": ByWidth(2).fit(X, classes),
        "search": softhull.SearchCV(softhull.SVC(), {"C": [1, 9]}, **several).fit(X, classes),
        "search_pipeline": softhull.SearchCV(scaled, {"svr__C": [1, 9]}).fit(X, target),
        "search_linear": softhull.SearchCV(softhull.LinearSVC()).fit(X, classes),
        "search_one_class": softhull.SearchCV(softhull.OneClassSVM(nu=0.3)).fit(X),
        "search_reduced": softhull.SearchCV(small, {"n_vectors": [3, 5]}).fit(X, classes),
    }


def other_objects():
    """Those that predict nothing."""
    model = softhull.NuSVC(kernel="linear").fit(X, classes)
    hull = geometry.SoftHull(X[two_classes], 0.3)
    estimators = [name for name in softhull.__all__ if hasattr(getattr(softhull, name), "fit")]
    plain = [name for name in estimators if name not in ("ReducedSet", "SearchCV")]
    return {
        "certificate": softhull.certify(model, X, classes),
        "descriptions": geometry.describe(model, X, classes),
        "hull": hull,
        "nearest": hull.nearest(geometry.SoftHull(X[~two_classes], 0.3)),
        "nu_range": geometry.nu_range(X, classes, kernel="linear"),
        "nu_path": geometry.nu_path(X, two_classes, [0.3, 0.5]),
        "unfitted": [getattr(softhull, name)(tol=0.01) for name in plain],
        "unfitted_wrappers": softhull.SearchCV(softhull.ReducedSet(softhull.SVC(), 9), cv=3),
        # cloudpickle and skops name a class or a function by the module that defines it.
        "names": [
            *(getattr(softhull, name) for name in softhull.__all__),
            *(getattr(geometry, name) for name in geometry.__all__),
        ],
    }


def table():
    count = len(X)
    return pd.DataFrame(
        {
            "size": np.where(np.arange(count) % 7, X[:, 0].round(2), np.nan),
            "rate": [f"{k * 7 % 40}%" for k in range(count)],
            "day": [f"{13 + k % 15}/{1 + k * 5 % 12:02}/{20 + k % 4}" for k in range(count)],
            "hour": [f"{k * 5 % 24}:30" for k in range(count)],
            "city": [["Oslo", "Lima", "Pune", "Oslo"][k % 4] for k in range(count)],
            "note": [f"we heard {'abc'[k % 3]}x say {k // 2}th time" for k in range(count)],
            "kind": np.array(["low", "mid", "high"])[classes],
            "price": target.round(2),
        }
    )


def trained_tables(scratch):
    table().to_csv(scratch / "table.csv", index=False)
    options = {
        "table_classes": "--target kind --probability --ignore note",
        "table_text": "--target price --text note --model linearsvr",
        "table_reduced": "--target kind --vectors 5 --C 1 --gamma 0.1 --ignore note",
        "table_novelty": "--task novelty --nu 0.3 --ignore note",
    }
    command = [Path(sys.executable).with_name("softhull"), "train", scratch / "table.csv", "-q"]
    for name, more in options.items():
        subprocess.run([*command, "-o", scratch / name, *more.split()], check=True)
    return {name: softhull.load(scratch / name) for name in options}


def answers(model):
    is_table = isinstance(model, softhull.TableModel)
    rows = table()[:4] if is_table else new_rows
    found = {}
    for method in METHODS:
        if hasattr(model.estimator_ if is_table else model, method) and hasattr(model, method):
            values = getattr(model, method)(rows)
            found[method] = (values.toarray() if sp.issparse(values) else values).ravel().tolist()
    return found


def main(folder):
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        saved = models_for_files(Path(scratch)) | trained_tables(Path(scratch))
    models = saved | models_for_pickles()
    others = other_objects()
    for name, model in saved.items():
        softhull.save(model, folder / f"{name}.softhull")
    for name, value in (models | others).items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))
    expected = {
        "X": new_rows.tolist(),
        "table": json.loads(table()[:4].to_json(orient="columns")),
        "answers": {name: answers(model) for name, model in models.items()},
        "texts": {name: str(value) for name, value in others.items() if name != "names"},
        "names": [value.__name__ for value in others["names"]],
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
