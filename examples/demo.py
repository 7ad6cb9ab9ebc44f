"""From a table to a model, its report and its predictions. The files go in the folder given."""

import csv
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

from sklearn.datasets import load_breast_cancer

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)

data = load_breast_cancer()
rows = [
    [k, *values, data.target_names[label]]
    for k, (values, label) in enumerate(zip(data.data.tolist(), data.target, strict=True), 1)
]
parts = {"biopsies.csv": [row for row in rows if row[0] % 100], "new.csv": rows[99::100]}
for name, part in parts.items():
    with open(folder / name, "w", newline="") as file:
        csv.writer(file).writerows([["Id", *data.feature_names, "Diagnosis"], *part])

for line in (
    "train biopsies.csv --target Diagnosis -o model.softhull --report report.html",
    "predict model.softhull new.csv --keep Id --keep Diagnosis --scores",
):
    print(f"\n$ softhull {line}", flush=True)
    command = [Path(sysconfig.get_path("scripts"), "softhull"), *shlex.split(line)]
    subprocess.run(command, cwd=folder, check=True)
print(f"\nOpen {folder / 'report.html'} in a browser.\n")
