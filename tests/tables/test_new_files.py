"""A model reads new files as it read its own, and stops at a column that cannot be the same."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from problems import as_csv, onnx_session

import softhull
from softhull.tables import rows

RANDOM = np.random.default_rng(0)
WEIGHT = RANDOM.uniform(1, 9, 120).round(2)
TABLE = {"weight": WEIGHT, "sex": RANDOM.choice(["male", "female"], 120), "y": 3 * WEIGHT}
TRAIN = "softhull train t.csv -t y -o m -q -C 100 --gamma 0.1 --epsilon 0.1"


def write(name, table, separator=","):
    Path(name).write_text(as_csv(table, separator), "utf-8")


def predicted(command, name="new.csv"):
    return np.array(
        [row["prediction"] for row in json.loads(command(f"softhull predict m {name} --json").out)]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weight": 1000 * WEIGHT}, "cells of 'weight' are far from training's range of 1.0"),
        ({"weight": WEIGHT / 1000}, "cells of 'weight' are far"),
        ({"weight": [""] * 120}, "'weight' is empty"),
        ({"sex": ["M", "F"] * 60}, "'sex' are none of training's categories, 'female', 'male'"),
        ({"sex": ["NA"] * 120}, "'sex' is empty"),
    ],
)
def test_a_whole_column_that_is_wrong(change, message, command, monkeypatch):
    write("t.csv", TABLE)
    command(TRAIN)
    write("new.csv", TABLE | change)
    monkeypatch.setattr(rows, "batch_size", lambda columns: 25)
    for line in "predict m new.csv", "predict m new.csv -o out.csv", "evaluate m new.csv":
        done = command(f"softhull {line}", 1)
        assert message in done.err and not done.out and not Path("out.csv").exists()
    assert len(command("softhull predict m new.csv --force").out.split()) == 121

    ((name, cells),) = change.items()
    for count, odd in (120, 3), (120, 60), (1, 1):  # The first 60 are whole batches.
        mixed = TABLE | {name: [*cells[:odd], *TABLE[name][odd:]]}
        write("new.csv", {name: own[:count] for name, own in mixed.items()})
        done = command("softhull predict m new.csv")
        assert len(done.out.split()) == count + 1 and f"Note: Column {name!r} has" in done.err


def test_what_was_usual_in_training_is_no_fault(command):
    rare = [f"town{k}x" if k % 3 == 0 else "Oslo" for k in range(120)]
    write(
        "t.csv",
        TABLE | {"town": rare, "extra": np.where(np.arange(120) % 5, "", WEIGHT.astype(str))},
    )
    command(TRAIN)
    new = {name: cells[:6] for name, cells in TABLE.items()}
    write("new.csv", new | {"town": list("abcdef"), "extra": [""] * 6})
    assert command("softhull predict m new.csv").err == ""


@pytest.mark.parametrize(
    ("gap", "flags"), [("-999", ""), ("-1.0", "--missing=-1"), ("off", "--missing off")]
)
def test_codes_for_a_gap_are_remembered(gap, flags, command):
    off = np.arange(120) % 8 == 0
    write("t.csv", TABLE | {"first": np.where(off, gap, WEIGHT.astype(str))})
    command(f"{TRAIN} {flags}")
    frame = pd.DataFrame(TABLE).assign(first=np.where(off, np.nan, WEIGHT))
    expected = softhull.load("m").predict(frame)
    np.testing.assert_allclose(predicted(command, "t.csv"), expected)
    np.testing.assert_allclose(softhull.load("m").predict(pd.read_csv("t.csv")), expected)
    if gap != "off":
        inputs = {
            name: np.array(cells.tolist())[:, None] for name, cells in pd.read_csv("t.csv").items()
        }
        del inputs["y"]
        found = onnx_session(softhull.to_onnx(softhull.load("m")).SerializeToString()).run(
            None, inputs
        )[0]
        np.testing.assert_allclose(found.ravel(), expected, atol=1e-3)


def test_the_decimal_mark_is_remembered(command):
    prices = np.arange(1000, 9000, 50)
    grouped = [f"{price:,}".replace(",", ".") for price in prices]
    write(
        "t.csv",
        {"price": [each + ",50" * (k % 2) for k, each in enumerate(grouped)], "y": prices // 50},
        "\t",
    )
    command(TRAIN)
    write("new.csv", {"price": grouped, "who": ["a"] * 160}, "\t")
    np.testing.assert_allclose(predicted(command), prices // 50, atol=2)


def test_the_unit_is_remembered(command):
    write("t.csv", TABLE | {"weight": [f"{each} kg" for each in WEIGHT]})
    command(TRAIN)
    write("new.csv", TABLE)
    np.testing.assert_array_equal(predicted(command), predicted(command, "t.csv"))
    write("new.csv", TABLE | {"weight": [f"{each} lb" for each in WEIGHT]})
    assert "unit 'lb'" in command("softhull predict m new.csv", 1).err


def test_onnx_knows_the_spellings_of_training(command):
    cells = np.resize(["North", "North", "north ", "South", "South", "SOUTH", "", "n/a"], 120)
    write(
        "t.csv",
        {
            "region": cells,
            "sex": TABLE["sex"],
            "y": np.resize([1.5] * 3 + [5.5] * 3 + [9.5] * 2, 120),
        },
    )
    command(TRAIN)
    inputs = {"region": cells[:, None], "sex": TABLE["sex"][:, None]}
    found = onnx_session(softhull.to_onnx(softhull.load("m")).SerializeToString()).run(
        None, inputs
    )[0]
    np.testing.assert_allclose(found.ravel(), predicted(command, "t.csv"), atol=1e-3)


def test_a_list_of_numbers_is_that_many_columns(command):
    X = RANDOM.normal(size=(200, 8))
    pq.write_table(pa.table({"v": list(X), "y": X[:, 0] > 0}), "t.parquet")
    facts = json.loads(
        command("softhull train t.parquet -t y -o m -q --json -C 3 --gamma 0.02").out
    )
    assert (
        facts["columns"] == {"v": "a list of 8 numbers, scaled"}
        and facts["held_out"]["accuracy"] > 0.9
    )
    expected = softhull.load("m").predict(pd.DataFrame({"V": list(X)}))
    assert predicted(command, "t.parquet").tolist() == expected.tolist()
    pq.write_table(pa.table({"v": list(np.hstack([X, X]))}), "new.parquet")
    assert "longer lists" in command("softhull predict m new.parquet", 1).err


def test_a_last_row_is_left_out_for_its_sums_and_not_for_its_name(command, monkeypatch):
    write("t.csv", TABLE)
    command(TRAIN)
    monkeypatch.setattr(rows, "batch_size", lambda columns: 40)
    for weight, count in (5, 121), (WEIGHT.sum().round(2), 120):
        table = {"firm": [*map(str, range(120)), "Total"], "weight": [*WEIGHT, weight]}
        write("new.csv", table | {"sex": [*TABLE["sex"], "male"]})
        assert len(predicted(command)) == count
