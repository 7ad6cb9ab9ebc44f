"""The four offsets on held-out rows, and the cost of the range of nu and of a path."""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

from contestant import best_time
from workloads import STANDARD, Split, Workload

from softhull import SVC, NuSVC
from softhull.geometry import nu_path, nu_range

OFFSETS = ("margin", "midpoint", "min_error", "bayes")
BINARY = {name: STANDARD[name] for name in ("a9a", "ijcnn1", "cod_rna", "covtype", "reuters")} | {
    "magic": STANDARD["magic_nu"],
    "spambase": replace(STANDARD["spambase_small"], rows=3000),
    "banana": Workload("banana", 3000, "SVC", {"C": 1.0, "gamma": 1.0}),
}


def offsets(folder: Path) -> None:
    print(f"| Errors in % | Test rows | {' | '.join(OFFSETS)} |\n|---|---:|" + "---:|" * 4)
    for name, workload in BINARY.items():
        data, kind = workload.load(folder), {"SVC": SVC, "NuSVC": NuSVC}[workload.estimator]
        models = (kind(**workload.params, offset=offset).fit(data.X, data.y) for offset in OFFSETS)
        errors = [f"{100 - 100 * model.score(data.X_test, data.y_test):.2f}" for model in models]
        print(f"| {name} | {len(data.y_test):,} | {' | '.join(errors)} |", flush=True)


def costs(name: str, data: Split, **kernel: object) -> None:
    X, y = data.X, data.y
    nu = SVC(**kernel).fit(X, y).nu_  # an ordinary fit is that of C = 1
    fit = best_time(lambda: NuSVC(nu=nu, **kernel).fit(X, y), 2)
    limits = best_time(lambda: nu_range(X, y, **kernel), 2)
    nus = nu_path(X, y, **kernel).nu
    given, chosen = (best_time(lambda n=n: nu_path(X, y, n, **kernel), 2) for n in (nus, 20))
    separate = best_time(lambda: [NuSVC(nu=nu, **kernel).fit(X, y) for nu in nus], 2)
    with warnings.catch_warnings(action="ignore"):
        overlapping = best_time(lambda: NuSVC(nu=0.05, **kernel).fit(X, y), 2)
    print(
        f"| {name} | {nu_range(X, y, **kernel)} | {fit:.2f} s | {limits / fit:.1f} | "
        f"{overlapping / fit:.0f} | {given / separate:.2f} | {chosen / separate:.2f} |",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of .npz files")
    folder = parser.parse_args().data
    offsets(folder)
    print("\n| Data | Range | Fit | Range, in fits | nu=0.05, in fits | Path | Default path |")
    print("|---|---|" + "---:|" * 5)
    for name in ("magic", "a9a"):
        data = BINARY[name].load(folder)
        costs(f"{name}, rbf", data, gamma=BINARY[name].params["gamma"])
        costs(f"{name}, linear", data, kernel="linear")
