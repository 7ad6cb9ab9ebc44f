"""Splits that do not flatter, scores as scikit-learn computes them, and the warnings."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from problems import as_csv, customers
from sklearn import datasets, metrics

import softhull
from softhull.tables import dataset, scores, splits
from softhull.tables.sheet import Spelling

FIXED = "-C 10 --gamma 0.1"


@pytest.fixture
def train(command):
    def run(table, flags=FIXED, status=0):
        Path("t.csv").write_text(as_csv(table), "utf-8")
        done = command(f"softhull train t.csv -t y -q -o m --json {flags}", status)
        if status:
            return done.err
        facts = json.loads(done.out)
        assert all(warning in done.err for warning in facts["warnings"])
        return facts["held_out"], " ".join(facts["warnings"])

    return run


def patients(name="patient", label="P{:02}".format):
    """The target is noise for each patient, whom the other columns identify."""
    random = np.random.default_rng(0)
    who = random.permutation(np.arange(25).repeat(20))
    X = random.normal(size=(25, 6))[who] + 0.05 * random.normal(size=(500, 6))
    y = random.normal(size=25)[who] + 0.3 * random.normal(size=500)
    return {name: list(map(label, who)), **dict(zip("abcdef", X.T, strict=True)), "y": y}


def hours():
    """Unrelated random walks."""
    walks = np.random.default_rng(3).normal(size=(6, 600)).cumsum(axis=1)
    when = np.datetime64("2024-01-01T00:00") + 60 * np.arange(600)
    return {"when": when, **dict(zip("abcdey", walks, strict=True))}


@pytest.mark.parametrize(
    ("name", "label"),
    [("patient", int), ("subject#", int), ("x", "P{:02}".format), ("x", lambda k: "ab" * (k + 1))],
)
def test_rows_of_one_patient(name, label, train):
    found, warnings = train(patients(name, label))
    assert found["r2"] > 0.7 and f"--group {name}" in warnings.replace('"', "")
    found, warnings = train(patients(name, label), f"--group '{name}'")
    assert found["r2"] < 0.2 and "flatter" not in warnings and "no better" in warnings
    assert name not in softhull.load("m").feature_names_in_


def test_rows_in_order_of_time(train):
    found, warnings = train(hours())
    assert found["r2"] > 0.7 and "--time when" in warnings
    assert "in the file" in train(hours(), f"{FIXED} --ignore when")[1]
    found, warnings = train(hours(), "--time when")
    assert found["r2"] < 0.2 and "flatter" not in warnings and "latest" in found["split"]


@pytest.mark.parametrize(("group", "time"), [("g", None), (None, "t"), ("g", "t")])
@pytest.mark.parametrize("y", [np.arange(300) % 3, np.arange(300) / 7])
def test_no_split_parts_a_group_or_looks_ahead(group, time, y, tmp_path):
    g = np.random.default_rng(0).integers(30, size=300)
    table = {"g": g, "t": 10 * g + np.arange(300) % 4, "x": np.sin(g), "y": y}
    (tmp_path / "t.csv").write_text(as_csv(table))
    split = splits.plan(dataset.load(tmp_path / "t.csv", Spelling(), "y", None, {}, group, time), 0)
    pairs = [(split.kept, split.held), *((split.kept[a], split.kept[b]) for a, b in split.tuning)]
    assert (
        len(pairs) == 6 and 40 < len(split.held) < 80 and len(split.kept) + len(split.held) == 300
    )
    for fitted, scored in pairs:
        assert not group or not set(g[fitted]) & set(g[scored])
        assert not time or table["t"][fitted].max() < table["t"][scored].min()


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "diabetes", "digits"])
def test_ordinary_tables_get_no_warning(name, train):
    data = getattr(datasets, f"load_{name}")()
    table = {f"x{k}": column for k, column in enumerate(data.data.T)} | {"y": data.target}
    assert train(table, "-C 30 --gamma 0.02")[1] == ""


@pytest.mark.parametrize("leak", ["category", "threshold", "gaps", "curve"])
def test_a_column_that_gives_the_answer_away(leak, train):
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    column = {"category": np.where(x > 0, "paid", np.where(noise > 0, "late", "void"))}
    column["gaps"] = np.where(x > 0, "", noise.astype(str))
    table = {
        "a": noise,
        "status": column.get(leak, x),
        "y": np.exp(x / 2) if leak == "curve" else x > 0,
    }
    assert train(table)[1].startswith("'status' alone gives the answer away")


def test_a_class_that_is_missed(train):
    random = np.random.default_rng(0)
    y = random.random(1500) < 0.1
    table = {"a": random.normal(1.3 * y), "y": np.where(y, "fraud", "fine")}
    found, warnings = train(table)
    assert "misses the class 'fraud'" in warnings and "--class-weight" in warnings
    found, warnings = train(table, f"{FIXED} --class-weight balanced")
    assert found["metric"] == "balanced_accuracy" and warnings == ""


def test_a_test_file_gets_scikit_learn_s_scores(train, command):
    table, new = (
        customers(count, seed) | {"Spent": [0] * count} for count, seed in ((150, 0), (90, 1))
    )
    table["y"], y = table.pop("Bought"), np.array(new.pop("Bought"))
    Path("new.csv").write_text(as_csv(new | {"Y": np.char.upper(y)}), "utf-8")
    found, _ = train(table, "--test new.csv --metric ROC-AUC")
    model = softhull.load("m")
    predicted = model.predict(new)
    precision, recall, f1, rows = metrics.precision_recall_fscore_support(
        y, predicted, average=None
    )
    assert model.estimator_.shape_fit_[0] == 150 and found["metric"] == "auc"
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, model.decision_function(new)))
    assert found["f1"] == pytest.approx(f1.mean())
    listed = pd.DataFrame(found["by_class"])[["precision", "recall", "rows"]]
    np.testing.assert_allclose(listed.T, [precision, recall, rows])
    again = json.loads(command("softhull evaluate m new.csv --json").out)
    assert all(again[name] == found[name] for name in ("auc", "interval", "by_class"))
    assert "95% interval" in command("softhull inspect m").out


def test_the_metric_decides_the_tuning(train):
    random = np.random.default_rng(0)
    y = random.random(1000) < 0.1
    table = {"a": random.normal(y), "b": random.normal(y), "y": y}
    by_auc, by_f1 = (train(table, f"--metric {name}")[0] for name in ("auc", "f1"))
    assert by_auc["auc"] > by_f1["auc"] + 0.1


@pytest.mark.parametrize(
    ("task", "size"), [("classification", 1), ("regression", 1), ("regression", 10)]
)
def test_the_interval_holds_the_truth_about_19_times_in_20(task, size):
    random, hits = np.random.default_rng(0), 0
    for _ in range(60):
        y, error = random.normal(size=(2, 40)).repeat(size, axis=1)
        answers, truth = scores.Answers(y, y + error), np.sqrt(2 / np.pi)
        if task == "classification":
            answers, truth = scores.Answers(1 * (y > 0), 1 * (y + error > 0)), 0.75
        units = np.arange(40).repeat(size) if size > 1 else None
        low, high = scores.scores(task, answers, None, "mae", units)["interval"]
        hits += low < truth < high
        assert high - low < 0.6
    assert hits >= 52


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--group y", "is the target"),
        ("--group two", "2 values, too few"),
        ("--time patient", "needs dates or numbers"),
        ("--time gappy", "in line 2, but --time allows no gap"),
        ("--metric auc", "does not apply to regression"),
        ("--test t.csv", "names the training file"),
        ("--test absent.csv", "No such file"),
    ],
)
def test_a_split_that_cannot_be_made(flags, message, train):
    table = patients() | {"two": np.arange(500) % 2, "gappy": ["", *range(499)]}
    assert message in train(table, flags, 1) and not Path("m").exists()


def test_a_prediction_against_its_probability_is_explained(train, command):
    y = np.arange(600) % 4 == 0
    train(
        {"a": np.random.default_rng(0).normal(y), "y": y},
        f"{FIXED} --probability --class-weight balanced",
    )
    done = command("softhull predict m t.csv --probabilities --json")
    count = sum(row[f"probability_{row['prediction']}"] < 0.5 for row in json.loads(done.out))
    assert f"in {count} of 600 rows" in done.err and "--class-weight" in done.err
