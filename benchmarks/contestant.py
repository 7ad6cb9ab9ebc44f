"""Measures one library on one workload, in a process of its own, and prints the result as JSON."""

import importlib
import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from workloads import WORKLOADS

# The module, the type of its input, and its arguments beyond the workload's.
CONTESTANTS: dict[str, tuple[str, type, dict[str, Any]]] = {
    "softhull": ("softhull", np.float64, {}),
    "sklearn": ("sklearn.svm", np.float64, {"cache_size": 2000}),
    "intelex32": ("sklearnex.svm", np.float32, {"cache_size": 2000}),
    "intelex64": ("sklearnex.svm", np.float64, {"cache_size": 2000}),
    "by_hand": ("by_hand", np.float64, {"cache_size": 2000}),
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
    from softhull.devices.base import CPU
    from softhull.estimators.running import computing

    rows, columns = np.arange(X.shape[0]), np.sort(columns).astype(np.int64)
    with computing(threads):
        matrix = CPU.training_kernel(kernel, X, rows).matrix.as_float32()
        return best_time(lambda: matrix.product(rows, columns, np.ones(len(columns))), 1.0)


def measure(contestant: str, name: str, folder: Path | None) -> dict[str, float] | str:
    module, dtype, arguments = CONTESTANTS[contestant]
    workload = WORKLOADS[name]
    data = workload.load(folder)
    X, X_test = (part.astype(dtype, copy=False) for part in (data.X, data.X_test))
    kind = getattr(importlib.import_module(module), workload.estimator, None)
    if kind is None:
        return f"has no {workload.estimator}"
    kind().fit(np.eye(4, dtype=dtype), [0, 0, 1, 1]).predict(np.eye(4, dtype=dtype))  # start-up
    model = kind(**workload.params, **arguments)
    result = {
        "fit": best_time(lambda: model.fit(X, data.y)),
        "predict": best_time(lambda: model.predict(X_test), 1.0),
        "memory": peak_megabytes(),
        "support": len(model.support_),
    }
    if workload.estimator == "OneClassSVM":
        result["score"] = float(np.mean(model.predict(X_test) == 1))
    else:
        result["score"] = model.score(X_test, data.y_test)

    import softhull  # only now, so that it adds nothing to a peer's memory

    if contestant == "softhull" and len(model.intercept_) == 1 and model.kernel != "linear":
        result["floors"] = result["fit"] / kernel_pass(model._model.kernel, X, model.support_)
    X = model.gram(X) if contestant == "by_hand" else X
    result["gap"] = softhull.certify(getattr(model, "svm", model), X, data.y).gap
    return result


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:3], Path(sys.argv[3]) if sys.argv[3:] else None)))
