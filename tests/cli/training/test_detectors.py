"""Novelty detection on a machine's log."""

import json

import numpy as np
import pandas as pd
import pytest

import softhull

TRAIN = "softhull train t.csv --task novelty -o m -q --json"


def log(rows, drift=0.0, seed=0):
    values = np.random.default_rng(seed).normal(size=(rows, 4))
    values[:, :2] += np.linspace(0, drift, rows)[:, None]
    return pd.DataFrame(values.round(4), columns=["heat", "flow", "current", "shake"])


@pytest.mark.parametrize(
    "clock",
    [
        pd.date_range("2024-05-01", periods=1500, freq="s"),
        pd.date_range("2024-05-01", periods=1500, freq="s").strftime("%H:%M:%S"),
        np.random.default_rng(0).exponential(size=1500).cumsum().round(2),
    ],
    ids=["date", "time of day", "odometer"],
)
def test_a_clock_or_counter_is_no_feature(clock, command):
    table = log(1500).assign(x=clock)
    table[:500].to_csv("t.csv", index=False)
    facts = json.loads(command(TRAIN).out)
    assert (
        "clock or counter" in facts["columns"]["x"]
        and facts["held_out"]["split"] == "drawn at random"
    )
    assert np.mean(softhull.load("m").predict(table[500:]) == -1) < 0.15


def test_a_log_that_drifts_is_scored_on_its_latest_rows(command):
    table = log(750, drift=30)
    table[:600].to_csv("t.csv", index=False)
    facts = json.loads(command(TRAIN).out)
    later = np.mean(softhull.load("m").predict(table[600:]) == -1)
    assert facts["held_out"]["novel_share"] == pytest.approx(later, abs=0.2) and later > 0.3
    assert "readings drift" in facts["warnings"][0] and "--time" in facts["warnings"][1]


@pytest.mark.parametrize("gaps", [0, 2])
def test_a_dead_sensor_is_not_normal(gaps, command):
    table = log(400)
    table.iloc[:gaps, 0] = np.nan
    table.to_csv("t.csv", index=False)
    command(TRAIN)
    new = pd.DataFrame(np.zeros((7, 4)), columns=table.columns)
    new.loc[1:, "heat"] = np.nan
    new.to_csv("new.csv", index=False)
    assert command("softhull predict m new.csv").out.split()[1:] == ["1"] + ["-1"] * 6
    new[1:].to_csv("new.csv", index=False)
    assert command("softhull predict m new.csv").out.split()[1:] == ["-1"] * 6


@pytest.mark.parametrize(
    ("normal", "fault"), [(0, 1), (0, 3), (1, -1), (False, True), ("ok", "worn"), ("None", "worn")]
)
def test_a_detector_is_scored_against_known_faults(normal, fault, command):
    log(400).to_csv("t.csv", index=False)
    command(TRAIN)
    faulty = np.arange(300) % 10 == 0
    new = log(300, seed=1).assign(state=np.where(faulty, fault, normal))
    new.loc[faulty, "shake"] += 3.5
    new.to_csv("new.csv", index=False)
    alarms = softhull.load("m").predict(new) == -1
    found = json.loads(command("softhull evaluate m new.csv --target state --json").out)
    assert (found["caught"], found["false_alarms"]) == (
        alarms[faulty].mean(),
        alarms[~faulty].mean(),
    )
    assert (
        found["auc"] > 0.85
        and "of 30 faults" in command("softhull evaluate m new.csv -t state").out
    )


def test_a_column_that_does_not_say_which_rows_are_faults(command):
    log(100).assign(state=["a", "b"] * 50).to_csv("t.csv", index=False)
    command(f"{TRAIN} --ignore state")
    assert "Write 0 for those" in command("softhull evaluate m t.csv -t state", 1).err
