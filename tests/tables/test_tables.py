"""Reading tables as people save them, and deciding what their columns are."""

import gzip
import io
import zipfile
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from problems import DRAWS, as_csv, customers, mutated

from softhull.cli.training import dataset
from softhull.encoding.columns import Encoder
from softhull.tables import values
from softhull.tables.sheet import MOST_COLUMNS, Spelling

TABLE = customers(60)
CLEAN = as_csv(TABLE)


@pytest.fixture
def load(tmp_path):
    def run(content, name="t.csv", target="Bought", task=None, flags=(), **spelling):
        path = tmp_path / name
        if callable(content):
            content(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return dataset.load(path, Spelling(**spelling), target, task, dict(flags))

    return run


def changed(separator=",", **changes):
    """Each change is a function of a cell."""
    table = {name: list(map(changes.get(name, str), column)) for name, column in TABLE.items()}
    return as_csv(table, separator)


def dated(style):
    return changed(Joined=lambda cell: date.fromisoformat(cell).strftime(style))


def with_cell(name, cell):
    return as_csv(TABLE | {name: [*TABLE[name][:5], cell, *TABLE[name][6:]]})


def comma(cell):
    return cell.replace(".", ",")


def german(cell):
    return f"{float(cell):,.2f}".translate(str.maketrans(".,", ",."))


def total(name):
    return round(sum(map(float, TABLE[name])), 2)


def frame():
    return pl.read_csv(CLEAN.encode(), try_parse_dates=True)


def zipped(members):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


ARFF = (
    "% A comment\n" * 70
    + "@RELATION t\n@attribute Id integer\n@attribute Name string\n"
    + "@attribute 'Joined' date 'yyyy-MM-dd'\n@attribute Age numeric\n@attribute Income real\n"
    + "@attribute City {Zürich,'São Paulo',Oslo}\n@attribute Spent real\n"
    + "@attribute Bought {no,yes}\n@data\n"
    + changed(Age=lambda cell: cell or "?").partition("\n")[2].replace("São Paulo", "'São Paulo'")
)
GAPS = ["NA", "n/a", "?", "#N/A", "None", "-"]
DATES = ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT00:00Z"]
SAME = {
    "tabs": changed("\t"),
    "decimal commas": changed(";", Income=comma, Spent=comma),
    "thousands points": changed(";", Income=german, Spent=comma),
    "thousands commas and a currency": changed(Income=lambda cell: f"${float(cell):,.2f}"),
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "title": "Customers who bought, 2024\n\n" + CLEAN,
    "padded title": "Report;;;;;;;\nTarget;Bought;;;;;;\n" + changed(";"),
    "empty rows": CLEAN.replace("\n7,", "\n\n  \n,,,,,,,\n7,") + ",,,,,,,\n\n",
    "spaces": changed(**dict.fromkeys(TABLE, lambda cell: f" {cell}\xa0")),
    "spaces outside quotes": CLEAN.replace(',"', ', "').replace('",', '" , '),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "separate accents": CLEAN.replace("ü", "u\u0308", 3),
    "letter case": CLEAN.replace("yes", "YES ", 3).replace("Oslo", "oslo", 2),
    "letter case of the target": CLEAN.replace("Bought", "BOUGHT"),
    "a full stop": CLEAN.replace("Oslo", "Oslo.", 1).replace("yes", "yes.", 1),
    "totals": CLEAN + f"Gesamt,,,,{total('Income')},,{total('Spent')},\n",
    "totals without a name": CLEAN + f",,,,{total('Income')},,{total('Spent')},\n\n",
    "a footnote": CLEAN + "\nSource: our own books, 2024\n* provisional\n",
    "a padded footnote": CLEAN + "Source: our own books,,,,,,,\n",
    "a header that recurs": CLEAN.replace("\n31,", "\n\ufeff" + CLEAN.partition("\n")[0] + "\n31,"),
    "a unit in each cell": changed(
        Income=lambda cell: f"{cell} EUR", Spent=lambda cell: f"{cell}kg"
    ),
    "a code for gaps": changed(Age=lambda cell: cell or "-999"),
    "units": CLEAN.replace("\n", "\n,,,years,EUR,,EUR,\n", 1),
    **{gap: changed(Age=lambda cell, gap=gap: cell or gap) for gap in GAPS},
    **{style: dated(style) for style in DATES},
}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(pytest.param("t.csv", content, id=name) for name, content in SAME.items()),
        pytest.param("t.CSV.gz", gzip.compress(CLEAN.encode()), id="gzip"),
        pytest.param(
            "t.zip", zipped({"data/T.CSV": CLEAN, "README.txt": "", "__MACOSX/._T": ""}), id="zip"
        ),
        pytest.param("t.arff", ARFF, id="arff"),
        ("t.jsonl", lambda path: frame().write_ndjson(path)),
        ("t.json", lambda path: frame().write_json(path)),
        pytest.param("t.jsonl", frame().write_ndjson().replace('"Age":null,', ""), id="no key"),
        ("t.parquet", lambda path: frame().write_parquet(path)),
        ("t.xlsx", lambda path: frame().write_excel(path, position="B3")),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(name, content, load):
    clean, other = load(CLEAN), load(content, name)
    kinds = {
        "Joined": "date",
        "Age": "number",
        "Income": "number",
        "City": "category",
        "Spent": "number",
    }
    assert {feature.name: feature.kind for feature in other.features} == kinds
    assert other.features[3].categories == ("Oslo", "São Paulo", "Zürich")
    np.testing.assert_array_equal(other.X, clean.X)
    assert other.y.tolist() == TABLE["Bought"]
    assert other.X[:, 2].tolist() == list(map(float, TABLE["Income"]))


EARLY_DAYS = changed(Joined=lambda cell: f"0{1 + int(cell[-1]) % 9}/{cell[5:7]}/2024")
ONLY_THOUSANDS = changed(Income=lambda cell: f"{float(cell):,.0f}", Spent=lambda cell: cell[:2])


@pytest.mark.parametrize(
    ("content", "message", "cure"),
    [
        (
            with_cell("Income", "about 12"),
            "'Income' has 'about 12' in line 7",
            {"missing": ("About 12",)},
        ),
        (with_cell("Income", "inf"), "not a finite number", {"flags": {"ignore": ["income"]}}),
        (
            changed(Age=lambda cell: cell if cell > "4" else "unknown"),
            "'unknown'",
            {"missing": ("unknown",)},
        ),
        (
            changed(Income=lambda cell: f"{cell} kg").replace(" kg", " g", 1),
            "g' in line 2.*Convert the unit 'g'",
            {"flags": {"category": ["Income"]}},
        ),
        (with_cell("Joined", "2024-02-30"), "not a date", {"missing": ("2024-02-30",)}),
        (EARLY_DAYS, "--dates day-first", {"dates": "day-first"}),
        (ONLY_THOUSANDS, "--decimal", {"decimal": "."}),
        (CLEAN.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (CLEAN.replace("Bought", "Brought"), "Is it 'Brought'", {"target": "brought"}),
        (CLEAN.replace("\n7,", "\n7,7,"), "Line 8 has 9 cells", None),
        (CLEAN.replace("\n7,", "\n"), "Line 8 has 7 cells", None),
        (
            CLEAN.replace('"', "").replace(", no", "").replace(",yes", ',"yes', 1),
            "quote left open",
            None,
        ),
        (
            CLEAN.replace("\n31,", f"\n0,,,,{total('Income')},,{total('Spent')},no\n31,"),
            "Line 32 is the sum",
            None,
        ),
        (CLEAN + ",".join(reversed(TABLE)) + "\n", "second header", None),
        (
            changed(Bought=lambda cell: "1.5")
            .replace(",1.5\n", ",-999\n", 3)
            .replace(",1.5\n", ",2.5\n", 9)
            .replace(",1.5\n", ",3\n", 9),
            "--missing=-999",
            {"flags": {"number": ["Bought"]}},
        ),
        (CLEAN.replace("Income", "Age"), "2 columns are named 'Age'", None),
        (CLEAN[: CLEAN.index("\n")], "no rows", None),
        ("", "no rows", None),
        (with_cell("Income", "5%"), "among percentages", None),
        (ARFF.replace(",yes\n", ",maybe\n", 1), r"as ARFF: .*maybe.* line 8\d", None),
        (frame().write_ndjson().replace('"Id":7,', '"Id":7'), "Line 7 is not valid JSON", None),
        (frame().write_ndjson() + "[1]", "Line 61 is no JSON object", None),
        (CLEAN.partition("\n")[2], "--no-header", {"header": False, "target": "8"}),
        (CLEAN.splitlines()[-1] + "\n" + CLEAN, "line 1 above it looks like data", None),
        (changed(Bought=lambda cell: "yes"), "'yes' in every row", None),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_doubtful_files_name_the_cause(content, message, cure, load):
    with pytest.raises(ValueError, match=message):
        load(content, "t.txt")
    assert cure is None or len(load(content, "t.txt", **cure).y) == 60


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv.gz", "t.zip"])
def test_a_file_that_is_not_what_it_claims(name, load):
    with pytest.raises(ValueError, match=r"not a readable|cannot be read"):
        load(CLEAN, name)


@pytest.mark.parametrize(
    ("word", "point", "with_comma"),
    [
        ("1,234", 1234, 1.234),
        ("0,234", None, 0.234),
        ("1.234,5", None, 1234.5),
        ("1\u202f234,5", None, 1234.5),
        ("1'234.5", 1234.5, None),
        ("\N{MINUS SIGN}1.5E2", -150, None),
        ("12 %", 0.12, 0.12),
        ("($1,250.50)", -1250.5, None),
        ("$ (7)", -7, -7),
        ("12,50-", None, -12.5),
        ("(5%)", -0.05, -0.05),
        (" $-  ", 0, 0),
        ("(-5)", None, None),
        ("1,23,4", None, None),
        ("1_000", None, None),
        ("e5", None, None),
    ],
)
def test_numbers(word, point, with_comma):
    found = [values.number(word, mark) for mark in ".,"]
    np.testing.assert_array_equal(found, np.array([point, with_comma], float))


@pytest.mark.parametrize(
    ("target", "task", "first"),
    [
        (["1", "0", "1.0"], "classification", 1),
        (["None", "mild", "severe"], "classification", "None"),
        (["NA", "EU", "AS"], "classification", "NA"),
        (["-", "+"], "classification", "-"),
        (["0.5", "1.5", "2.5"], "regression", 0.5),
        ([str(k) for k in range(20)], "regression", 0.0),
    ],
)
def test_the_task_follows_the_target(target, task, first, load):
    data = load(as_csv(TABLE | {"Bought": np.resize(target, 60)}))
    assert (data.task, data.y[0], len(data.y)) == (task, first, 60)


def test_flags_overrule_the_decisions(load):
    data = load(CLEAN, flags={"number": ["id"], "category": ["Age", "Name"], "ignore": ["City"]})
    kinds = {feature.name: feature.kind for feature in data.features}
    assert (kinds["Id"], kinds["Age"], kinds["Name"]) == ("number", "category", "category")
    assert data.notes["City"] == "set aside: as asked"


def test_limits(load):
    many, two = [f"c{k // 3}" for k in range(3003)], np.resize(["a", "b"], 3003)
    with pytest.raises(ValueError, match="1,001 classes; the limit"):
        load(as_csv({"x": two, "Bought": many}))
    with pytest.raises(ValueError, match="100,001 columns; the limit"):
        load(as_csv({"Bought": "ab"} | {f"x{k}": "12" for k in range(MOST_COLUMNS)}))
    with pytest.raises(ValueError, match="class of 1,001 characters; the limit"):
        load(as_csv({"x": range(20), "Bought": ["a" * 1001, "b"] * 10}))


def test_a_zip_holds_one_table(load):
    with pytest.raises(ValueError, match=r"one table, but it has 'a\.csv', 'b\.csv'"):
        load(zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "t.zip")


def test_libsvm_text_is_a_table(load):
    data = load("".join(f"{k % 2} 1:{k} 5:{k % 3}\n" for k in range(12)), "rows", target=None)
    assert [feature.name for feature in data.features] == ["1", "5"]
    assert data.X[4].tolist() == [4, 1] and data.y.tolist() == [0, 1] * 6


def test_the_encoder_learns_from_its_own_rows_alone(load):
    data = load(CLEAN)
    rows = np.flatnonzero(data.X[:, 3] != 0)[:20]
    encoder = Encoder(data.features).fit(data.X[rows])
    age, income, city = encoder.features_[1:4]
    assert age.fill == np.nanmedian(data.X[rows, 1]) and city.categories == ("São Paulo", "Zürich")
    assert income.centre == pytest.approx(data.X[rows, 2].mean())
    names = [name for feature in encoder.features_ for name in feature.outputs()]
    out = pd.DataFrame(encoder.transform(data.X), columns=names)
    assert out["City is Zürich"].tolist() == [city == "Zürich" for city in TABLE["City"]]
    assert (out["City is São Paulo"] + out["City is Zürich"] == (data.X[:, 3] != 0)).all()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", as_csv(customers(14)).encode()),
        ("t.arff", ARFF[800:2200].rpartition("\n")[0].partition("\n")[2].encode()),
        ("t.jsonl", frame()[:14].write_ndjson().encode()),
        ("t.zip", zipped({"t.csv": CLEAN})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_fuzzed_tables_are_refused_or_read(name, content, load):
    random, read = np.random.default_rng(0), 0
    for _ in range(DRAWS):
        try:
            data = load(mutated(content, random), name)
        except ValueError as error:
            assert type(error) is ValueError
            continue
        assert not np.isinf(data.X).any() and len(data.X) == len(data.y)
        read += 1
    assert 0 < read < DRAWS
