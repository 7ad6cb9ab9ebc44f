"""A sparse file stays sparse, and gives the model that its dense form would."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file, load_iris

import softhull


def counts(rows=300, seed=0):
    """Mostly zeros, but for the first column, which is full and far from 0."""
    random = np.random.default_rng(seed)
    X = random.integers(1, 5, (rows, 40)) * (random.random((rows, 40)) < 0.1) * 1.0
    X[:, 0] = random.normal(50, 1, rows).round(2)
    return X, 1 * (X[:, :10].sum(axis=1) > 52)


@pytest.mark.parametrize(
    "flags", ["--gamma 0.02", "--kernel tanimoto --report r.html", "--gamma 0.02 --test new"]
)
def test_the_result_is_that_of_the_same_table_in_full(flags, command):
    found = []
    for form in "svm", "csv":
        for name, (X, y) in ("t", counts()), ("new", counts(100, 1)):
            dump_svmlight_file(X, y, f"{name}.svm", zero_based=False)
            pd.DataFrame(X, columns=range(1, 41)).assign(label=y).to_csv(f"{name}.csv", index=False)
        own = flags.replace("new", f"new.{form}")
        facts = json.loads(
            command(f"softhull train t.{form} -t label -o m -C 3 {own} -q --json").out
        )
        for new in "new.svm", "new.csv":
            rows = json.loads(command(f"softhull predict m {new} --scores --json").out)
            found.append([facts["held_out"]["accuracy"], *(row["score"] for row in rows)])
        assert sp.issparse(softhull.load("m").estimator_.support_vectors_) == (form == "svm")
    np.testing.assert_allclose(found, [found[0]] * 4, atol=0.01)


def test_memory_follows_the_stored_cells(command):
    rows = (f"{k % 2} " + " ".join(f"{k * 5 + j}:2" for j in range(1, 6)) for k in range(3000))
    Path("t.svm").write_text("\n".join(rows))
    command(
        "softhull train t.svm -q -o m --model linearsvc -C 1"
    )  # which imports all that it needs
    for line in "train t.svm -q -o m --model linearsvc -C 1", "evaluate m t.svm":
        tracemalloc.start()
        command(f"softhull {line}")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 3000 * 15_000 * 8 / 2


def test_sparse_arff_with_a_category_and_gaps(command):
    X, y = counts()
    head = "".join(f"@attribute x{k} real\n" for k in range(40))
    head += "@attribute city {Oslo,Lima}\n@attribute y {no,yes}\n@data\n"
    rows = [
        [f"{k} {'?' if (n + k) % 50 == 0 else row[k]}" for k in np.flatnonzero(row)]
        + ["40 Lima"] * (n % 2)
        + ["41 yes"] * y[n]
        for n, row in enumerate(X)
    ]
    Path("t.arff").write_text(
        "@relation r\n" + head + "".join(f"{{{','.join(r)}}}\n" for r in rows)
    )
    command("softhull train t.arff -t y -o m -C 3 --gamma 0.02 -q --report r.html")
    X[((np.arange(300)[:, None] + np.arange(40)) % 50 == 0) & (X != 0)] = np.nan
    frame = pd.DataFrame(X).add_prefix("x").assign(city=["Oslo", "Lima"] * 150)
    found = json.loads(command("softhull predict m t.arff --scores --json").out)
    expected = softhull.load("m").decision_function(frame)
    np.testing.assert_allclose([row["score"] for row in found], expected, atol=1e-4)


def test_indices_from_0_are_refused_by_a_model_that_counts_from_1(command):
    X, y = load_iris(return_X_y=True)
    softhull.save(softhull.SVC().fit(X, y), "m")
    dump_svmlight_file(X, y, "rows")
    assert "zero_based=False" in command("softhull predict m rows", 1).err
