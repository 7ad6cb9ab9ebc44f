"""Telling measurements from identifiers, codes and the like, by their values."""

import numpy as np
import pytest
from problems import as_csv

from softhull.cli.training import dataset
from softhull.tables import numerals
from softhull.tables.sheet import Spelling

RANDOM = np.random.default_rng(0)
ISSUED = np.sort(RANDOM.choice(9000, 200, replace=False)) + 1000
LEVELS = RANDOM.uniform(0, 10, 200).round(2)


@pytest.fixture
def load(tmp_path):
    def run(table, **flags):
        (tmp_path / "t.csv").write_text(as_csv({"x": LEVELS, "y": LEVELS > 5} | table), "utf-8")
        return dataset.load(tmp_path / "t.csv", Spelling(), "y", None, flags)

    return run


@pytest.mark.parametrize(
    ("name", "values", "identifier"),
    [
        ("Kundennummer", ISSUED, True),
        ("ticket", np.arange(5001, 5201), True),
        ("account", [f"{k:08}" for k in RANDOM.permutation(ISSUED)], True),
        ("user_id", RANDOM.permutation(ISSUED), True),
        ("Index", RANDOM.permutation(200), True),
        ("Air quality index", RANDOM.integers(300, size=200), False),
        ("year", np.arange(1821, 2021), False),
        ("dose", np.arange(1000, 9000, 40), False),
        ("price", np.sort(RANDOM.normal(5000, 900, 200).round()), False),
        ("price", RANDOM.permutation(ISSUED), False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_identifiers(name, values, identifier, load):
    assert ("identifier" in load({name: values}).notes[name]) == identifier


@pytest.mark.parametrize(
    ("others", "codes"),
    [
        ([-999], [-999]),
        ([-99.9] * 3, [-99.9]),
        ([98, 99] * 4, [98, 99]),
        ([-9999, 999] * 4, [-9999, 999]),
        ([-8888] * 5, [-8888]),
        ([5000], []),  # an outlier
        ([25] * 20, []),  # a ceiling
        ([-1] * 20, []),
    ],
)
def test_codes_for_a_gap(others, codes):
    assert list(numerals.gap_codes(np.append(LEVELS, others))) == codes
    assert numerals.gap_codes(np.append(LEVELS + 1000, [0] * 50)) == ()


def test_a_code_is_a_number_on_request(load):
    table = {"level": np.where(np.arange(200) % 8, LEVELS, -999)}
    assert np.isnan(load(table).X[::8, 1]).all()
    assert (load(table, number=["level"]).X[::8, 1] == -999).all()


def test_durations_beyond_a_day_are_hours(load):
    data = load({"shift": [f"{k}:30" for k in range(200)]}, number=[])
    assert data.X[:, 1].tolist() == [k + 0.5 for k in range(200)]


def test_dates_in_another_language_are_called_dates(load):
    months = ["Januar", "März", "Mai", "Juni", "Oktober", "Dezember", "April", "Juli"]
    note = load({"Datum": [f"{1 + k % 25}. {months[k // 25]} 2021" for k in range(200)]}).notes[
        "Datum"
    ]
    assert note.startswith("set aside: dates")


def test_a_gap_among_yes_and_no_is_no_class(load):
    data = load({"y": np.resize(["YES", "NO", "NA", "NO"], 200)})
    assert data.labels == ["NO", "YES"] and data.rows == 150
