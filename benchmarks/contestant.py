"""Measures one library on one workload, in a process of its own, and prints the result as JSON."""

import importlib
import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from workloads import WORKLOADS, Workload


class Contestant(NamedTuple):
    package: str  # that must be installed
    source: str  # a module, and a class if that is not the workload's
    dtype: type = np.float64
    arguments: dict[str, Any] | None = None


CONTESTANTS = {
    "softhull": Contestant("softhull", "softhull"),
    "sklearn": Contestant("sklearn", "sklearn.svm"),
    "intelex32": Contestant("sklearnex", "sklearnex.svm", np.float32),
    "intelex64": Contestant("sklearnex", "sklearnex.svm"),
    "by_hand": Contestant("sklearn", "by_hand"),
    "liblinear": Contestant("liblinear", "linear_peers:Liblinear", arguments={"newton": False}),
    "newton": Contestant("liblinear", "linear_peers:Liblinear", arguments={"newton": True}),
    "snapml": Contestant("snapml", "linear_peers:Snap", np.float32),
    "rehline": Contestant("rehline", "linear_peers:Rehline"),
}


def best_time(action: Callable[[], Any], seconds: float = 3.0, most: int = 20) -> float:
    """The least time of as many runs as fit in about `seconds`."""
    times: list[float] = []
    while sum(times) < seconds and len(times) < most:
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 * (1 if sys.platform == "darwin" else 1024)


def kernel_pass(kernel: Any, X: Any, columns: Any, threads: int | None = None) -> float:
    """Seconds for softhull's float32 product over all rows and these columns.

    With the support vectors as columns, this is the floor: no exact fit can do without it.
    """
    from softhull.engine.devices.base import CPU
    from softhull.estimators.running import computing

    rows, columns = np.arange(X.shape[0]), np.sort(columns).astype(np.int64)
    with computing(threads):
        matrix = CPU.training_kernel(kernel, X, rows).matrix.as_float32()
        return best_time(lambda: matrix.product(rows, columns, np.ones(len(columns))), 1.0)


def unfitted(contestant: str, workload: Workload, y: Any) -> Any:
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.multioutput import MultiOutputRegressor
    from sklearn.svm import SVC

    _, source, dtype, arguments = CONTESTANTS[contestant]
    module, _, name = source.partition(":")
    kind = getattr(importlib.import_module(module), name or workload.estimator, None)
    if kind is None:
        raise NotImplementedError(f"has no {workload.estimator}")
    arguments = dict(arguments or {})
    kind(**arguments).fit(np.eye(4, dtype=dtype), np.array([0, 0, 1, 1]))  # start-up
    if contestant != "softhull" and not workload.linear:
        arguments["cache_size"] = 2000
    model = kind(**workload.params, **arguments)
    if y.ndim == 2 and contestant != "softhull":  # The wrappers' processes start before the clock.
        OneVsRestClassifier(SVC(), n_jobs=-1).fit(np.eye(16), np.eye(16, dtype=int))
    if y.ndim == 1 or contestant in ("softhull", "by_hand"):
        return model
    return (MultiOutputRegressor if workload.regression else OneVsRestClassifier)(model, n_jobs=-1)


def measure(contestant: str, name: str, folder: Path | None) -> dict[str, float]:
    from sklearn.metrics import f1_score, r2_score

    workload = WORKLOADS[name]
    data, dtype = workload.load(folder), CONTESTANTS[contestant].dtype
    X, X_test = (part.astype(dtype, copy=False) for part in (data.X, data.X_test))
    model = unfitted(contestant, workload, data.y)
    result = {
        "fit": best_time(lambda: model.fit(X, data.y), most=200),
        "predict": best_time(lambda: model.predict(X_test), 1.0, most=200),
        "memory": peak_megabytes(),
    }
    predicted = model.predict(X_test)
    if workload.estimator == "OneClassSVM":
        result["score"] = float(np.mean(predicted == 1))
    elif workload.regression:
        result["score"] = r2_score(data.y_test, predicted)
    else:  # which for one label is the accuracy
        result["score"] = f1_score(data.y_test, predicted, average="micro")
    if workload.linear:
        return result | linear_objective(model, workload, data.X, data.y)
    return result | kernel_certificate(contestant, model, X, data.y, result["fit"])


def linear_objective(model: Any, workload: Workload, X: Any, y: Any) -> dict[str, float]:
    """The sum over all problems, and its relative excess over the optimum."""
    import softhull  # only now, so that it adds nothing to a peer's memory

    audited = getattr(softhull, workload.estimator)(**workload.params, tol=1e-3)
    audited.coef_, audited.intercept_ = np.float64(model.coef_), np.float64(model.intercept_)
    if not workload.regression:
        audited.classes_ = model.classes_
    parts = softhull.certify(audited, X, y).parts
    primal, dual = sum(part.primal for part in parts), sum(part.dual for part in parts)
    return {"gap": 1 - dual / primal, "objective": primal}


def kernel_certificate(
    contestant: str, model: Any, X: Any, y: Any, seconds: float
) -> dict[str, float]:
    import softhull

    svm = getattr(model, "svm", model)
    if not hasattr(svm, "support_"):  # a wrapper around many
        return {}
    result = {"support": len(svm.support_)}
    if contestant == "softhull" and len(model.intercept_) == 1 and model.kernel != "linear":
        result["floors"] = seconds / kernel_pass(model._model.kernel, X, model.support_)
    X = model.gram(X) if contestant == "by_hand" else X
    return result | {"gap": softhull.certify(svm, X, y).gap}


if __name__ == "__main__":
    try:
        print(json.dumps(measure(*sys.argv[1:3], Path(sys.argv[3]) if sys.argv[3:] else None)))
    except NotImplementedError as lack:
        print(json.dumps(str(lack)))
