"""The `softhull` command loses no file, and shows nobody more than the table did."""

import csv
import json
import os
import re
import stat
import sys
from pathlib import Path

import numpy as np
import pytest
from problems import as_csv, customers

import softhull

TRAIN = "softhull train t.csv -q -t Bought --ignore Spent -C 4 --gamma 0.1"


@pytest.fixture(autouse=True)
def table(command):
    Path("t.csv").write_text(as_csv(customers()), "utf-8")


@pytest.mark.parametrize(
    "line",
    [
        f"{TRAIN} -o",
        f"{TRAIN} --report",
        *(f"softhull export t.softhull --format {form} -o" for form in ("onnx", "c", "libsvm")),
    ],
)
def test_a_file_of_another_kind_is_replaced_only_by_force(line, command):
    command(TRAIN)
    for content in "x,y\n1,2\n", "<!doctype html>\n<p>My own page</p>":
        Path("other").write_text(content)
        assert "--force" in command(f"{line} other", 1).err and Path("other").read_text() == content
    command(f"{line} other --force")
    command(f"{line} other")
    assert b"My own" not in Path("other").read_bytes()


def test_predictions_replace_no_model_or_report(command):
    command(f"{TRAIN} -o other --report page")
    command(TRAIN)
    for name in "other", "page":
        assert "would be lost" in command(f"softhull predict t.softhull t.csv -o {name}", 1).err
    for _ in range(2):
        command("softhull predict t.softhull t.csv -o out.csv")


def test_the_default_name_replaces_only_a_model_of_the_same_target(command):
    command(TRAIN)
    command(TRAIN.replace("Bought", "bought"))
    other = TRAIN.replace("Bought", "City")
    assert "a model of 'Bought'" in command(other, 1).err
    assert softhull.load("t.softhull").target_ == "Bought"
    command(f"{other} --force")
    assert softhull.load("t.softhull").target_ == "City"


def test_standard_input_is_an_input(command, monkeypatch):
    command(TRAIN)
    before = Path("t.csv").read_bytes()
    for line in (
        "softhull predict t.softhull - -o t.csv",
        f"{TRAIN.replace('t.csv', '-')} -o t.csv --force",
    ):
        with open("t.csv") as file:
            monkeypatch.setattr(sys, "stdin", file)
            assert "also an input" in command(line, 1).err
    assert Path("t.csv").read_bytes() == before


@pytest.mark.skipif(sys.platform == "win32", reason="A file takes its folder's rights.")
@pytest.mark.parametrize(("given", "expected"), [(0o600, 0o600), (0o440, 0o640), (0o666, 0o644)])
def test_outputs_are_no_more_open_than_the_table(given, expected, command):
    umask = os.umask(0o022)
    try:
        command(f"{TRAIN} -o old")
        os.chmod("t.csv", given)
        command(f"{TRAIN} -o old")
        command(f"{TRAIN} -o m --report page")
        command("softhull predict m t.csv -o out.csv")
        command("softhull export m -o m.libsvm")
    finally:
        os.umask(umask)
    names = "old", "m", "page", "out.csv", "m.libsvm", "m.libsvm.range"
    assert {stat.S_IMODE(os.stat(name).st_mode) for name in names} == {expected}


def test_neither_the_report_nor_the_model_names_anybody(command):
    table = customers(300)
    notes = [f"{word} my card 41110000{k:04} as we said" for k, word in enumerate(table["Bought"])]
    firms = ["Acme" if k % 3 else f"Firm{k}x" for k in range(300)]
    table["Bought"][:20] = table["Bought"][20:40]
    Path("t.csv").write_text(as_csv(table | {"note": notes, "firm": firms}), "utf-8")
    command(f"{TRAIN} -o m --report page")
    assert 'class="rows"' in Path("page").read_text("utf-8")
    for name in "m", "page":
        assert not re.search(rb"Customer|41110000|Firm\d", Path(name).read_bytes())


@pytest.mark.parametrize("model", ["--gamma 0.1", "--model linearsvc"])
def test_the_report_does_not_name_people_who_recur(model, command):
    random = np.random.default_rng(0)
    who = random.integers(22, size=800)
    table = {
        "seen by": [f"Person {k}x" for k in who],
        "ward": random.choice(["north", "south"], 800),
        "y": np.where((who == 0) | (random.random(800) < 0.02), "ill", "well"),
    }
    Path("t.csv").write_text(as_csv(table), "utf-8")
    command(f"softhull train t.csv -q -t y -C 4 {model} --random-split -o m --report page")
    page = Path("page").read_text("utf-8")
    assert "seen by" in softhull.load("m").feature_names_in_
    assert 'class="rows"' in page and ">north</td>" in page and "Person" not in page


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.tsv", "\t")])
def test_kept_cells_come_back_whole(name, separator, command):
    command(TRAIN)
    cells = ["a\r=1+1", "b\n=2", "c;=3", "d\t=4", 'e,"f"', "", "g\u2028h"]
    table = customers(7) | {"note": cells}
    rows = (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
    Path("new.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    command(f"softhull predict t.softhull new.jsonl --keep note -o {name}")
    for guess in separator, ";":
        with open(name, newline="", encoding="utf-8") as file:
            found = list(csv.reader(file, delimiter=guess))[1:]
        assert len(found) == 7 and not any(cell.startswith("=") for row in found for cell in row)
        assert guess != separator or [row[0] for row in found] == cells


def test_the_verdict_quotes_the_measure_that_it_rests_on(command):
    random = np.random.default_rng(0)
    rare = random.random(2000) < 0.04
    Path("t.csv").write_text(as_csv({"a": random.normal(1.8 * rare), "y": rare}))
    command("softhull train t.csv -t y -q -C 1 --gamma 0.1 --class-weight balanced --report page")
    verdict = re.search(r'class="verdict.*?<b>(.*?)</b>', Path("page").read_text("utf-8"), re.S)[1]
    own, baseline = map(float, re.findall(r"([\d.]+)%", verdict))
    assert "clearly better" in verdict and "balanced accuracy" in verdict and own > baseline == 50


def test_prices_are_written_in_full(command):
    random = np.random.default_rng(0)
    size = random.uniform(50, 300, 200).round()
    Path("t.csv").write_text(as_csv({"size": size, "y": random.normal(1e4 * size, 9e4).round()}))
    command("softhull train t.csv -t y -q -C 1e6 --gamma 0.1 --epsilon 1e4 --report page")
    table = Path("page").read_text("utf-8").split('class="rows"')[1].split("</table>")[0]
    assert re.search(r"<td>\d,\d{3},\d{3}</td>", table) and "e+" not in table
