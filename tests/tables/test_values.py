"""One value reads the same in every format and on every day, and no row is lost."""

import json
from datetime import date, time
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter
from problems import as_csv

import softhull
from softhull.cli.training import dataset
from softhull.formats import container
from softhull.tables import values
from softhull.tables.sheet import Spelling

FIXED = "-q -o m -C 10 --gamma 0.1 --json"


def load(content, target="y", **spelling):
    Path("t.csv").write_text(content if isinstance(content, str) else as_csv(content), "utf-8")
    return dataset.load(Path("t.csv"), Spelling(**spelling), target, None, {})


def since_1970(*day):
    return (date(*day) - date(1970, 1, 1)).days


@pytest.fixture(autouse=True)
def folder(command):
    pass


def test_a_workbook_and_its_csv():
    kinds = {
        "0%": [(k / 100, f"{k}%") for k in range(5, 29)],
        "#,##0.00;(#,##0.00)": [(-1000.5 - k, f"({1000.5 + k:,.2f})") for k in range(24)],
        "h:mm AM/PM": [(time(k, 8), time(k, 8).strftime("%I:%M %p")) for k in range(24)],
        "mmm-yy": [(day := date(1990 + k, 3, 1), day.strftime("%b-%y")) for k in range(24)],
        "y": [("ab"[k % 2],) * 2 for k in range(24)],
    }
    with xlsxwriter.Workbook("t.xlsx") as book:
        hidden, shown = book.add_worksheet(), book.add_worksheet()
        hidden.write_column(0, 0, ["y", 1, 2])
        for k, (style, cells) in enumerate(kinds.items()):
            form = book.add_format({"num_format": style})
            shown.write_column(0, k, [style, *(value for value, _ in cells)], form)
        shown.activate()
        hidden.hide()
    text = load({style: [shown for _, shown in cells] for style, cells in kinds.items()})
    workbook = dataset.load(Path("t.xlsx"), Spelling(), "y", None, {})
    assert text.features == workbook.features
    np.testing.assert_allclose(text.X, workbook.X, rtol=1e-15)
    assert text.X[13].tolist() == [0.18, -1013.5, 13 + 8 / 60, since_1970(2003, 3, 1)]


@pytest.mark.parametrize(
    "word", ["January-2005", "Jan-05", "jan/2005", "01/2005", "2005-01", "2005M01", "2005 Jan"]
)
def test_months(word):
    assert values.days(word, "") == since_1970(2005, 1, 1)


@pytest.mark.parametrize("word", ["13/2005", "2005-13", "Mayor-x", "25:00", "13:00 pm", "1:60"])
def test_words_that_are_neither_date_nor_time(word):
    assert np.isnan([values.days(word, ""), values.hours(word)]).all()


@pytest.mark.parametrize("years", [(1950, 1999), (1930, 2005), (1998, 2031), (2021, 2021)])
def test_years_of_two_digits_form_one_run(years):
    years = np.linspace(*years, 40).astype(int)
    short = [f"{13 + k % 9}/03/{year % 100:02}" for k, year in enumerate(years)]
    found = load({"born": short, "y": np.arange(40) % 2}).X[:, 0]
    assert found.tolist() == [since_1970(year, 3, 13 + k % 9) for k, year in enumerate(years)]


def test_a_model_reads_short_years_in_its_own_century(command):
    table = {"born": [f"15/03/{1900 + k}" for k in range(60)], "y": np.arange(60) > 30}
    Path("t.csv").write_text(as_csv(table))
    command(f"softhull train t.csv -t y {FIXED}")
    long, short = (softhull.load("m").transform({"born": [f"15/03/{y}"]}) for y in (1920, 20))
    assert long == short


def test_none_is_a_category_but_no_number():
    garages = np.resize(["None", "", "Attached"], 30)
    data = load({"garage": garages, "area": np.resize(["None", 20, 35], 30), "y": garages == ""})
    assert data.features[0].categories == ("Attached", "None", "")
    assert data.X[:3, 0].tolist() == [1, 2, 0] and np.isnan(data.X[0, 1])


def test_a_model_of_the_first_release_reads_as_it_did(fixtures):
    tree = container.read(fixtures / "table.softhull")
    model = softhull.load(fixtures / "table.softhull")
    kinds = {feature["name"]: feature["kind"] for feature in tree["table"]["features"]}

    def row(number, category):
        cells = {"number": number, "category": category, "date": "2023-05-01"}
        return model.transform({name: [cells[kind]] for name, kind in kinds.items()}).tolist()

    assert row("15%", "None") == row("15", "") != row("0.15", "")


def test_a_cell_may_be_a_document():
    table = {"x": np.arange(20) / 4, "notes": ["a" * 200_000, *"b" * 19], "y": np.arange(20) % 2}
    assert load(table).rows == 20


def test_every_command_leaves_out_a_row_of_totals(command):
    x = np.linspace(1, 9, 40)
    table = {"name": [*map("r{}".format, range(40)), "Total"], "x": [*x, 200], "y": [*2 * x, 400]}
    Path("t.csv").write_text(as_csv(table))
    assert json.loads(command(f"softhull train t.csv -t y {FIXED}").out)["rows"] == 40
    scored, predicted = (command(f"softhull {c} m t.csv --json") for c in ("evaluate", "predict"))
    assert json.loads(scored.out)["rows"] == len(json.loads(predicted.out)) == 40
    assert "Line 42 is a row of totals" in scored.err and scored.err == predicted.err


HEADLESS = {
    "numbers": [[3 if k == 20 else 10 + k, 20.5 + k % 17, k % 2] for k in range(60)],
    "numbers and a label": [[k / 7, k * k % 11, "abc"[k % 3] * 2] for k in range(60)],
    "letters": [["xy"[k % 2], "pqr"[k % 3], "ep"[k % 5 > 1]] for k in range(60)],
    "messages": [[f"Call me at {k} or so", f"n{k}", ["ham", "spam"][k % 2]] for k in range(60)],
    "dates": [[f"2020-01-{1 + k % 28:02}", f"Name {k}", k % 3] for k in range(60)],
    "gaps": [["?" if k % 9 == 0 else k, "" if k < 2 else k % 4, k % 2] for k in range(60)],
}


@pytest.mark.parametrize("kind", HEADLESS)
def test_no_row_of_data_is_taken_for_a_header(kind):
    content = "".join(",".join(map(str, row)) + "\n" for row in HEADLESS[kind])
    for target in "3", "label", str(HEADLESS[kind][0][2]), None:
        with pytest.raises(ValueError, match="--no-header"):
            load(content, target)
    assert load(content, "3", header=False).rows == load("a,b,y\n" + content).rows == 60


@pytest.mark.parametrize("names", ["0,1,2", "1,2,3", "2019,2020,2021", "400,402,y"])
def test_numbers_may_be_names(names):
    rows = "".join(f"{k / 7},{k % 5},{k % 2}\n" for k in range(60))
    assert load(f"{names}\n{rows}", names.split(",")[-1]).rows == 60


def test_the_model_remembers_that_there_is_no_header(command):
    rows = [["ab"[k > 30], k, k % 7] for k in range(2, 62)]
    for name, start in ("t.csv", 0), ("new.csv", 1), ("short.csv", 2):
        Path(name).write_text("".join(",".join(map(str, row[start:])) + "\n" for row in rows))
    command(f"softhull train t.csv -t 1 --no-header {FIXED}")
    whole, without = (command(f"softhull predict m {name}").out for name in ("t.csv", "new.csv"))
    assert whole == without and len(whole.split()) == 61
    assert json.loads(command("softhull evaluate m t.csv --json").out)["accuracy"] > 0.95
    assert "the 3 columns of training" in command("softhull predict m short.csv", 1).err
