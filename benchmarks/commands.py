"""The LIBSVM commands beside the originals, as whole processes. Needs svm-train on the path."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from contestant import best_time
from sklearn.datasets import dump_svmlight_file
from workloads import STANDARD

OURS = Path(sys.executable).with_name("softhull-")


def seconds(*command: object) -> float:
    words = list(map(str, command))
    return best_time(lambda: subprocess.run(words, check=True, stdout=subprocess.DEVNULL))


def start_up(small: Path, folder: Path) -> None:
    imports, model = seconds(sys.executable, "-c", "import numpy, scipy.sparse"), folder / "model"
    print(f"Importing NumPy and scipy.sparse: {imports:.3f} s")
    arguments = {"train": [small, model], "predict": [small, model, folder / "out"]}
    for name, files in (arguments | {"scale": [small]}).items():
        own = seconds(f"{OURS}svm-{name}", *files)
        print(f"{small.name}, {name}: {own:.3f} s, {own / imports:.2f} times that", flush=True)


def race(name: str, source: Path, folder: Path) -> None:
    data, params = STANDARD[name].load(source, test_rows=10**6), STANDARD[name].params
    train, test, model = folder / "train", folder / "test", folder / "model"
    dump_svmlight_file(data.X, data.y, str(train), zero_based=False)
    dump_svmlight_file(data.X_test, data.y_test, str(test), zero_based=False)
    print(f"{name}: {len(data.y):,} rows to train on, and {len(data.y_test):,} to predict")
    arguments = {
        "train": ["-c", params["C"], "-g", params["gamma"], train, model],
        "predict": [test, model, folder / "out"],
    }
    for task, words in arguments.items():
        own, theirs = (seconds(f"{prefix}svm-{task}", *words) for prefix in (OURS, ""))
        print(
            f"{name}, {task}: {own:.2f} s against {theirs:.2f} s, {theirs / own:.1f}x", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of .npz files")
    parser.add_argument("--small", type=Path, help="a small LIBSVM file, to time the start-up")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.small:
            start_up(given.small, Path(scratch))
        for workload in ("a9a", "ijcnn1"):
            race(workload, given.data, Path(scratch))
