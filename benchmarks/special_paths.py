"""The time of a workload with each special path, and with that path switched off.

A path stays in the code only if switching it off costs some real workload a fifth of its time.
"""

import argparse
import math
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from contestant import best_time
from workloads import WORKLOADS, Split

import softhull

Action = Callable[[], Any]


class Switch(NamedTuple):
    target: str  # below the package softhull
    off: Any  # the value that switches the path off
    workload: str
    action: Callable[[str, Split], Action]


def model_of(workload: str, **changes: Any) -> Any:
    own = WORKLOADS[workload]
    return getattr(softhull, own.estimator)(**own.params | changes)


def fit(workload: str, data: Split, rows: int | None = None, **changes: Any) -> Action:
    return partial(model_of(workload, **changes).fit, data.X[:rows], data.y[:rows])


def fit_linear_svc(workload: str, data: Split) -> Action:
    return partial(softhull.LinearSVC(C=0.01).fit, data.X[:300], data.y[:300])


def predict_one_row(workload: str, data: Split) -> Action:
    model = model_of(workload).fit(data.X, data.y)
    return lambda: [model.predict(data.X_test[:1]) for _ in range(200)]


def search(workload: str, data: Split, rows: int | None = None) -> Action:
    grid = {"C": np.logspace(-1, 2, 6)}
    return partial(softhull.SearchCV(model_of(workload), grid).fit, data.X[:rows], data.y[:rows])


LINEAR = partial(fit, kernel="linear", C=1.0)
SWITCHES = [
    (
        "skip",
        Switch(
            "engine.kernels.nearness._LEAST_ROWS",
            math.inf,
            "covtype_full",
            partial(fit, rows=200000),
        ),
    ),
    (
        "regions",
        Switch(
            "engine.solvers.dual.regions._LARGEST_SHARE",
            0,
            "covtype_full",
            partial(fit, rows=200000),
        ),
    ),
    ("small", Switch("engine.solvers.dual.solve._SMALL", 0, "letter", LINEAR)),
    ("narrow", Switch("engine.training.batches._NARROW", 0, "letter", LINEAR)),
    (
        "narrow",
        Switch(
            "engine.training.batches._NARROW",
            0,
            "covtype_full",
            partial(fit, rows=5000, kernel="linear", C=1.0),
        ),
    ),
    ("gram", Switch("engine.solvers.primal.systems._FEW_ROWS", 0, "voxels", fit_linear_svc)),
    ("gram", Switch("engine.solvers.primal.systems._FEW_ROWS", 0, "mnist", fit_linear_svc)),
    ("gram", Switch("engine.solvers.primal.systems._FEW_ROWS", 0, "text_linear", fit_linear_svc)),
    ("wide", Switch("engine.kernels.frame._WIDE", math.inf, "voxels", fit)),
    ("checks", Switch("estimators.inputs._is_clean", lambda *_: False, "searchlight", fit)),
    (
        "checks",
        Switch("estimators.inputs._is_clean", lambda *_: False, "spambase_small", predict_one_row),
    ),
    (
        "scorer",
        Switch("model_selection.chains.ClassifierMixin", mock.Mock(), "spambase_small", search),
    ),
    (
        "shared",
        Switch("model_selection.shared._WORTHWHILE", math.inf, "mnist", partial(search, rows=3000)),
    ),
    ("shared", Switch("model_selection.shared._WORTHWHILE", math.inf, "voxels", search)),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("paths", nargs="*", help="words in the names of the paths to time")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{'path':44}{'workload':16}{'with, s':>9}{'without':>9}{'ratio':>7}")
    for name, switch in SWITCHES:
        if given.paths and not any(word in name for word in given.paths):
            continue
        action = switch.action(switch.workload, WORKLOADS[switch.workload].load(given.data))
        on = off = math.inf
        for _ in range(2):  # Taking turns evens out the machine's noise.
            on = min(on, best_time(action, 1.0))
            with mock.patch(f"softhull.{switch.target}", switch.off):
                off = min(off, best_time(action, 1.0))
        print(f"{name:44}{switch.workload:16}{on:9.4f}{off:9.4f}{off / on:7.2f}", flush=True)


if __name__ == "__main__":
    main()
