"""`softhull train` with no flag that fixes the model, and `softhull predict --explain`."""

import datetime
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from problems import as_csv, customers, orders

import softhull
from softhull.formats import container


def test_a_date_that_orders_the_rows_still_gives_its_weekday(command):
    random = np.random.default_rng(0)
    days = [datetime.date(2022, 1, 3) + datetime.timedelta(k) for k in range(700)]
    sales = [100 + 100 * (day.weekday() > 4) + random.normal(0, 10) for day in days]
    table = {"date": days, "heat": random.normal(size=700), "y": sales}
    Path("t.csv").write_text(as_csv(table), "utf-8")
    facts = json.loads(command("softhull train t.csv -t y --time date -o m --json").out)
    assert facts["held_out"]["r2"] > 0.9 and "only its weekday" in facts["columns"]["date"]
    later = softhull.load("m").predict({"date": ["2031-06-06", "2031-06-07"], "heat": [0, 0]})
    np.testing.assert_allclose(later, [100, 200], atol=15)
    assert "--kernel rbf" in command("softhull export m -o m.libsvm", 1).err


def test_the_report_shows_where_a_column_counts(command):
    X = np.random.default_rng(0).uniform(0, 100, (900, 3)).round(1)
    table = {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": X[:, 0] > 70}
    Path("t.csv").write_text(as_csv(table), "utf-8")
    command("softhull train t.csv -t y --report r.html")
    first = Path("r.html").read_text("utf-8").split("What was learned")[1].split("</tr>")[0]
    low, high = map(float, re.search(r"counts most from ([\d.]+) to ([\d.]+)", first).groups())
    assert ">a</th>" in first and "<polyline" in first and 20 < low < 70 < high


def test_with_probabilities_the_prediction_is_the_most_probable(command):
    Path("t.csv").write_text(as_csv(customers()), "utf-8")
    columns = "-t Bought --ignore Spent --ignore City"
    command(f"softhull train t.csv {columns} --probability --class-weight yes=9 -o m")
    rows = json.loads(command("softhull predict m t.csv --probabilities --json").out)
    assert all((row["prediction"] == "yes") == (row["probability_yes"] > 0.5) for row in rows)


def test_a_fixed_model_with_too_little_time_is_a_finished_one_of_fewer_rows(command):
    Path("t.csv").write_text(as_csv(customers(20_000)), "utf-8")
    done = command(
        "softhull train t.csv -t Bought --ignore Spent -C 10 --gamma 0.1 --max-time 0.01 --json"
    )
    facts = json.loads(done.out)
    assert facts["certificate"]["converged"] and facts["held_out"]["accuracy"] > 0.9
    assert "of the 20,000 rows. Raise --max-time" in done.err


@pytest.mark.parametrize(
    "flags",
    ["-t Spent --ignore Bought", "-t Bought --ignore Spent", "-t City", "-t City --gamma 0.1"],
)
def test_the_reasons_are_the_strongest_shapley_values(flags, command):
    table = customers(120)
    Path("t.csv").write_text(as_csv(table), "utf-8")
    command(f"softhull train t.csv {flags} -o m")
    rows = json.loads(command("softhull predict m t.csv --explain --json").out)
    model = softhull.load("m")
    background = model._learned.background
    assert not (model.transform(table)[:, None] == background).all(axis=2).any()
    for row in rows:
        assert abs(row["effect_1"]) >= abs(row["effect_2"]) >= abs(row["effect_3"])
    assert {row["reason_1"] for row in rows} <= set(model.feature_names_in_)
    effects = np.array([row["effect_1"] for row in rows])
    if model.task_ == "regression":
        assert np.corrcoef(effects, [row["prediction"] for row in rows])[0, 1] > 0.8
    else:
        assert np.mean(effects > 0) > 0.8  # The strongest reason mostly speaks for the prediction.
    found = softhull.explain(model, table)
    assert found.feature_names == model.feature_names_in_.tolist()
    assert found.values.shape[:2] == (120, len(found.feature_names))


def test_a_detector_names_the_sensor_that_raised_the_alarm(command):
    X = np.random.default_rng(0).normal(size=(300, 4)).round(3)
    Path("t.csv").write_text(as_csv(dict(zip("abcd", X.T, strict=True))), "utf-8")
    Path("new.csv").write_text("a,b,c,d\n0,0.2,6,0\n", "utf-8")
    command("softhull train t.csv --task novelty -o m")
    (row,) = json.loads(command("softhull predict m new.csv --explain --json").out)
    assert (row["prediction"], row["reason_1"]) == (-1, "c") and row["effect_1"] > 0


def test_a_model_with_no_summary_is_compared_with_the_new_rows(command):
    X, y = orders(450)
    X = X.astype({"member": int})
    model = softhull.AutoSVR().fit(X, y)
    softhull.save(model, "m")
    X[:40].to_csv("new.csv", index=False)
    X[:1].to_csv("one.csv", index=False)
    found = pd.DataFrame(json.loads(command("softhull predict m new.csv --explain --json").out))
    values = softhull.explain(model, X[:40]).values
    np.testing.assert_allclose(found["prediction"], model.predict(X[:40]))
    np.testing.assert_allclose(found["effect_1"].abs(), np.abs(values).max(axis=1))
    assert "one is too few" in command("softhull predict m one.csv --explain", 1).err
    assert "AutoSVR" in command("softhull inspect m").out


def test_a_damaged_summary_and_the_sigmoid_kernel_are_refused(command):
    Path("t.csv").write_text(as_csv(customers()), "utf-8")
    command("softhull train t.csv -t Bought --kernel sigmoid --gamma 0.01 -C 1 -o m")
    assert "no exact Shapley values" in command("softhull predict m t.csv --explain", 1).err
    tree = container.read("m")
    tree["table"]["background"] = np.zeros((2, 99))
    container.write(tree, "m")
    assert "the background" in command("softhull predict m t.csv", 1).err
