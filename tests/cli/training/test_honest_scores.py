"""Splits that do not flatter, scores as scikit-learn computes them, and the warnings."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from problems import as_csv, customers
from sklearn import datasets, metrics

import softhull
from softhull.cli.training import dataset, scores, splits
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
        stored = json.loads(command("softhull inspect m --json").out)["warnings"]
        assert all(warning in done.err and warning in facts["warnings"] for warning in stored)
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
    when = np.datetime64("2024-01-01T00:00") + np.arange(600).astype("timedelta64[h]")
    return {"when": when, **dict(zip("abcdey", walks, strict=True))}


@pytest.mark.parametrize(
    ("name", "label"),
    [("patient", int), ("subject#", int), ("x", "P{:02}".format), ("x", lambda k: "ab" * (k + 1))],
)
def test_rows_of_one_patient(name, label, train):
    found, warnings = train(patients(name, label), f"{FIXED} --random-split")
    assert found["r2"] > 0.7 and f"--group {name}" in warnings.replace('"', "")
    for flags in "", f"--group '{name}'":
        found, warnings = train(patients(name, label), flags)
        assert found["r2"] < 0.2 and "flatter" not in warnings and "no better" in warnings
        assert f"whole groups by {name!r}" in found["split"]
        assert name not in softhull.load("m").feature_names_in_


@pytest.mark.parametrize("flags", ["", "--group patient"])
def test_other_names_for_the_groups_are_no_features(flags, train):
    table = patients(label=int)
    who = np.array(table["patient"])
    table["name"] = [f"Person {k}x" for k in who]
    table["account"] = 5000 + who * 37 % 101
    table["town"] = [f"Town {k % 12}x" for k in who]
    table["weight"] = 60.5 + who * 11 % 25
    _, warnings = train(table, f"{FIXED} {flags}")
    assert list(softhull.load("m").feature_names_in_) == [*"abcdef", "town", "weight"]
    assert b"Person" not in Path("m").read_bytes() and "'name'" not in warnings
    train(table, f"{FIXED} {flags} --category name")
    assert "name" in softhull.load("m").feature_names_in_


def test_rows_in_order_of_time(train):
    found, warnings = train(hours(), f"{FIXED} --random-split")
    assert found["r2"] > 0.7 and "--time when" in warnings
    for flags, split in (
        ("", "latest by 'when'"),
        ("--time when", "latest"),
        ("--ignore when", "file"),
    ):
        found, warnings = train(hours(), f"{FIXED} {flags}")
        assert found["r2"] < 0.2 and "flatter" not in warnings and split in found["split"]
        assert "when" not in softhull.load("m").feature_names_in_


def noise(rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 6)).round(3)
    return pd.DataFrame(X, columns=list("abcdef")).assign(y=random.integers(2, size=rows))


def test_copies_stay_on_one_side(train):
    table = pd.concat([noise(200)] * 3).sample(frac=1, random_state=0).to_dict("list")
    assert train(table, "-C 100 --gamma 1 --random-split")[0]["accuracy"] > 0.9
    found, warnings = train(table, "-C 100 --gamma 1")
    assert found["accuracy"] < 0.65 and "400 rows are copies" in warnings


def related_categories(rows=1500, seed=0):
    """They agree far more often than independent columns would, and settle the target."""
    random = np.random.default_rng(seed)
    usual = random.integers(4, size=rows)
    codes = np.where(random.random((6, rows)) < 0.85, usual, random.integers(4, size=(6, rows)))
    table = dict(zip("abcdef", np.array(["north", "south", "east", "west"])[codes], strict=True))
    return table | {"y": codes.sum(axis=0) > 9}


def experiment():
    levels = np.indices((6, 8, 10)).reshape(3, -1)
    return {
        **dict(zip("abc", 1.5 * levels, strict=True)),
        "y": 3.1 * levels[0] + levels[1] + np.sin(levels[2]),
    }


def sorted_by_size():
    random = np.random.default_rng(0)
    size = np.sort(random.normal(size=400))
    return {name: size + 0.2 * random.normal(size=400) for name in "aby"} | {"size": size}


def sorted_by_species():
    kind = np.arange(3).repeat(100)
    table = {name: 4 * kind + each for name, each in noise(300).items() if name != "y"}
    return table | {"species": np.array(["gentoo", "adelie", "king"])[kind], "y": table.pop("f")}


def shops():
    """Twelve codes recur by nature, and next month's rows will have them too."""
    shop = np.random.default_rng(0).integers(12, size=400)
    return noise(400).to_dict("list") | {"shop": [f"S{k}" for k in shop], "y": np.sin(shop)}


@pytest.mark.parametrize(
    "make", [related_categories, experiment, sorted_by_size, sorted_by_species, shops]
)
def test_rows_that_are_alike_by_nature_are_split_at_random(make, train):
    found, _ = train(make())
    assert (
        found == train(make(), f"{FIXED} --random-split")[0] and found["split"] == "drawn at random"
    )


def test_one_recording_of_each_class_is_cut_at_its_end(train):
    table = hours() | {"y": np.array(["walk", "run", "sit"]).repeat(200)}
    found, _ = train(table, f"{FIXED} --ignore when")
    assert "file's order" in found["split"] and [c["rows"] for c in found["by_class"]] == [40] * 3


def test_groups_that_all_begin_at_once_cannot_be_split_by_time(train):
    random = np.random.default_rng(0)
    day, who = np.indices((60, 20)).reshape(2, -1)
    y = random.normal(size=20)[who] + random.normal(size=60).cumsum()[day] / 2
    table = {
        "patient": who,
        "date": np.datetime64("2024-01-01") + day.astype("timedelta64[D]"),
        "a": random.normal(y),
        "y": y,
    }
    found, _ = train(table, f"{FIXED} --time date")
    assert found["split"] == "the latest by 'date'" and found["rows"] == 240


@pytest.mark.parametrize("flags", ["", "--group patient"])
def test_calibration_keeps_groups_whole(flags, train):
    random = np.random.default_rng(0)
    who = np.arange(60).repeat(8)
    X = random.normal(size=(6, 60))[:, who] + 0.1 * random.normal(size=(6, 480))
    table = {"patient": who, **dict(zip("abcdef", X, strict=True))}
    train(
        table | {"y": random.permutation(np.arange(60) % 2)[who]}, f"{FIXED} --probability {flags}"
    )
    assert softhull.load("m").predict_proba(noise(400, 1)).max(axis=1).mean() < 0.7


def test_rows_of_a_test_file_that_were_trained_on_are_not_scored(train):
    table = noise(400).assign(note=[f"one of those {k % 30} kinds, number {k}" for k in range(400)])
    flags = "--test new.csv -C 100 --gamma 1"
    table[100:].to_csv("new.csv", index=False)
    found, warnings = train(table[:300].to_dict("list"), flags)
    assert found["rows"] == 100 and found["accuracy"] < 0.65 and "200 of 300 rows" in warnings
    assert "All its rows are in the training file" in train(table.to_dict("list"), flags, 1)
    Path("new.csv").write_text(as_csv(related_categories(300, seed=1)))
    assert train(related_categories(), flags)[0]["rows"] == 300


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


@pytest.mark.parametrize("leak", ["any", "sum", "product"])
def test_columns_that_give_the_answer_away_together(leak, train):
    random = np.random.default_rng(0)
    parts = (
        1 * (random.random((3, 1500)) < 0.03) if leak == "any" else random.uniform(1, 9, (3, 1500))
    )
    y = {"any": parts.max(axis=0), "sum": parts.sum(axis=0), "product": parts.prod(axis=0)}[leak]
    table = {"a": random.normal(size=1500), **dict(zip("pqr", parts, strict=True)), "y": y}
    assert "'p', 'q', 'r' together give the answer away" in train(table)[1]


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
    by_auc, by_f1 = (train(table, f"--kernel rbf --metric {name}")[0] for name in ("auc", "f1"))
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
        low, high = scores.scores(task, answers, None, "mae", units).interval
        hits += low < truth < high
        assert high - low < 0.6
    assert hits >= 52


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--group y", "is the target"),
        ("--group patient --random-split", "Choose one"),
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
