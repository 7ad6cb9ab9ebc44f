"""Predicting from a table, beside pandas and scikit-learn around the same kind of model."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from contestant import best_time
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import softhull

COMMAND = Path(sys.executable).with_name("softhull")
COLUMNS = 10
WITH_PANDAS = """
import pandas as pd, softhull
predictions = softhull.load("model").predict(pd.read_csv("new.csv"))
pd.DataFrame({"prediction": predictions}).to_csv("theirs.csv", index=False)
"""


def table(kind: str, rows: int, columns: int = COLUMNS) -> pd.DataFrame:
    random = np.random.default_rng(rows)
    X = random.normal(size=(rows, columns))
    frame = pd.DataFrame(X, columns=[f"x{k}" for k in range(columns)])
    frame = (100 * frame).astype(int) if kind == "whole numbers" else frame.round(5)
    if kind == "numbers and categories":
        for name in frame.columns[-3:]:
            frame[name] = random.choice(["north", "south", "east", "west"], rows)
    return frame.assign(y=np.where(X[:, 0] + X[:, 1] ** 2 > 1, "yes", "no"))


def run(folder: Path, *words: object) -> None:
    subprocess.run(list(map(str, words)), cwd=folder, check=True, capture_output=True)


def train(folder: Path, frame: pd.DataFrame, gamma: float) -> None:
    frame.to_csv(folder / "train.csv", index=False)
    run(folder, COMMAND, "train", "train.csv", "-t", "y", "-o", "model", "-C", 1, "--gamma", gamma)


def many_rows(folder: Path, kind: str, rows: int) -> None:
    train(folder, table(kind, 500), gamma=0.1)
    table(kind, rows).to_csv(folder / "new.csv", index=False)
    predict = COMMAND, "predict", "model", "new.csv", "-o", "ours.csv"
    ours = best_time(lambda: run(folder, *predict), seconds=15)
    theirs = best_time(lambda: run(folder, sys.executable, "-c", WITH_PANDAS), seconds=15)
    assert pd.read_csv(folder / "ours.csv").equals(pd.read_csv(folder / "theirs.csv"))
    print(f"{rows:,} rows of {kind}: {ours:.2f} s against {theirs:.2f} s, {ours / theirs:.2f}")


def one_wide_row(folder: Path, columns: int) -> None:
    frame = table("fractions", 200, columns)
    train(folder, frame, gamma=1 / columns)
    X = frame.drop(columns="y")
    model = softhull.load(folder / "model")
    pipeline = make_pipeline(StandardScaler(), SVC(gamma=1 / columns)).fit(X, frame.y)
    row = X[:1]
    ours = 1000 * best_time(lambda: model.predict(row))
    theirs = 1000 * best_time(lambda: pipeline.predict(row))
    print(f"One row of {columns:,}: {ours:.1f} ms against {theirs:.1f} ms, {ours / theirs:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for cells in "whole numbers", "fractions", "numbers and categories":
            many_rows(Path(scratch), cells, given.rows)
        for width in 500, 5000:
            one_wide_row(Path(scratch), width)
