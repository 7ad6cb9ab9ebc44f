"""Each format as its own specification has it, and the limits that keep a small file cheap."""

import decimal
import json
import tracemalloc
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from problems import DRAWS, as_csv, customers, mutated

from softhull.cli.training import dataset
from softhull.tables import files, rows
from softhull.tables.cells import Reader
from softhull.tables.readers import delimited, lines
from softhull.tables.sheet import Spelling, text_of


@pytest.fixture
def read(tmp_path):
    def run(name, content=None, wanted=("y",), everything=True):
        if content is not None:
            (tmp_path / name).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        return files.read(tmp_path / name, Spelling(), wanted, everything)

    return run


def texts(sheet):
    return {name: list(map(text_of, column.tolist())) for name, column in sheet.columns.items()}


def test_arff(read):
    sheet = read(
        "t.arff",
        "% about it\n" * 70
        + "\n@RELATION a name with spaces\n@attribute\tx\tinteger % a comment\n"
        + "@attribute 'the day' date \"yy-MM-dd\"\n@attribute y{a,'b c'}\n@data\n"
        + "0.25,19-03-14,a\n% a comment\n?,?,'b c'\n",
    )
    expected = {"x": ["0.25", ""], "the day": ["2019-03-14T00:00:00", ""], "y": ["a", "b c"]}
    assert texts(sheet) == expected and sheet.lines.tolist() == [77, 79]


def test_sparse_arff_leaves_out_zeros_and_first_values(read):
    head = "@relation r\n@attribute x real\n@attribute z {0,1}\n@attribute y {a,b}\n@data\n"
    sheet = read("t.arff", head + "{0 2.5}\n{1 1, 2 b}\n")
    assert texts(sheet) == {"y": ["a", "b"], "x": ["2.5", "0"], "z": ["0", "1"]}


def test_arff_that_holds_no_table(read):
    with pytest.raises(ValueError, match="no rows"):
        read("t.arff", "\n\n")
    bags = "@relation r\n@attribute bag relational\n@attribute x real\n@end bag\n@data\n"
    with pytest.raises(ValueError, match="bag is relational"):
        read("t.arff", bags)


def test_too_many_columns_are_refused_at_the_first_row(read, monkeypatch):
    monkeypatch.setattr(rows, "MOST_COLUMNS", 3)
    monkeypatch.delattr(rows.header, "position")  # so that no header can be looked for
    with pytest.raises(ValueError, match="4 columns; the limit is 3"):
        read("t.csv", "a,b,c,y\n1,2,3,4\n")


def test_the_extension_chooses_the_reader(read):
    assert texts(read("t.csv", "x,y\n@relation,1 2:3\n5,b\n"))["y"] == ["1 2:3", "b"]
    assert texts(read("t.txt", '{"x": 1, "y": "a"}\n')) == {"x": ["1"], "y": ["a"]}


def test_parquet(read, tmp_path):
    key = 123456789012345678
    table = {
        "key": pa.array([decimal.Decimal(key), None], pa.decimal128(20, 0)),
        "price": pa.array([decimal.Decimal("1.25"), None], pa.decimal128(9, 2)),
        "v": [[0.5, 2.0], None],
        "y": pa.array([b"yes", "n\u00e9".encode()], pa.binary()),
    }
    pq.write_table(pa.table(table), tmp_path / "t.parquet")
    expected = {
        "key": [str(key), ""],
        "price": ["1.25", ""],
        "v[0]": ["0.5", ""],
        "v[1]": ["2", ""],
    }
    assert texts(read("t.parquet")) == expected | {"y": ["yes", "n\u00e9"]}


@pytest.mark.parametrize("name", ["./t.csv", "licensed_drivers.csv", "folder/t.txt"])
def test_a_zip_s_table_is_found_under_any_name(name, read, tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr(name, "x,y\n" + "1,a\n5,b\n" * 10)
        archive.writestr("LICENSE", "Do as you like.")
    assert len(read("t.zip").lines) == 20
    content = (tmp_path / "t.zip").read_bytes()
    start = 45 + len(name)
    with pytest.raises(ValueError, match="cannot be read"):
        read("t.zip", content[:start] + b"\xff" * 6 + content[start + 6 :])


def test_a_workbook(read, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=Data!$B$2:$B$4"})
        book.add_chartsheet().set_chart(chart)
        sheet = book.add_worksheet("Data")
        sheet.write_row(0, 0, ["y", "shift"])
        sheet.merge_range(1, 0, 2, 0, "North")
        sheet.write(3, 0, "South")
        sheet.write_column(1, 1, [0.25, 1.5, 3], book.add_format({"num_format": "[h]:mm"}))
    sheet = read("t.xlsx")
    reader = Reader(Spelling())
    assert texts(sheet)["y"] == ["North", "North", "South"]
    assert reader.numbers(reader.cells(sheet)["shift"]).tolist() == [6, 36, 72]


def test_a_second_sheet_is_mentioned(tmp_path):
    table = customers(30)
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("About").write_column(0, 0, ["Bought", "means that they paid"])
        sheet = book.add_worksheet("Data")
        for k, (name, cells) in enumerate(table.items()):
            sheet.write_column(0, k, [name, *cells])
    with pytest.raises(ValueError, match="--sheet chooses among 'About', 'Data'"):
        dataset.load(tmp_path / "t.xlsx", Spelling(), "Bought", None, {})
    assert dataset.load(tmp_path / "t.xlsx", Spelling(sheet="data"), "Bought", None, {}).rows == 30


def test_a_stray_cell_far_out_is_refused_before_the_sheet_is_read(read, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["y", 1, 2])
        sheet.write(1_048_575, 16_000, " ")
    with pytest.raises(ValueError, match=r"1,048,576 rows and 16,001 columns.*limit"):
        read("t.xlsx")


def test_an_open_document_that_repeats_a_cell_without_end_is_refused(read, tmp_path):
    space = "urn:oasis:names:tc:opendocument:xmlns"
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as book:
        book.writestr(
            "content.xml",
            f'<c xmlns:t="{space}:table:1.0" xmlns:o="{space}:office:1.0"><t:table t:name="S">'
            '<t:table-row t:number-rows-repeated="1000000"><t:table-cell o:value-type="float" '
            't:number-columns-repeated="1000"/></t:table-row></t:table></c>',
        )
    with pytest.raises(ValueError, match=r"1,000,000 rows and 1,000 columns.*limit"):
        read("t.ods")


def test_a_line_has_a_limit_but_a_json_array_has_none(read, monkeypatch):
    monkeypatch.setattr(lines, "LONGEST_LINE", 50_000)
    with pytest.raises(ValueError, match=r"Line 9002 .* limit of 50,000"):
        read("t.csv", "x,y\n" + "1,a\n" * 9000 + "2," + "b" * 50_000 + "\n")
    assert len(read("t.json", json.dumps([{"y": 1}] * 9000)).lines) == 9000


def test_keys_and_cells_that_are_not_wanted_are_not_kept(tmp_path):
    def peak(name, content):
        (tmp_path / name).write_text(content)
        tracemalloc.start()
        count = sum(len(sheet.lines) for sheet in files.batches(tmp_path / name, Spelling(), ["x"]))
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count == content.count("\n") - name.endswith(".csv")
        return found

    def notes(count):
        return "x,note\n" + "".join(f"1.5,{'word ' * 2000}{k}\n" for k in range(count))

    def events(keys):
        return "".join(json.dumps({"x": 1.5, f"tag{k % keys}": 1}) + "\n" for k in range(3000))

    assert peak("t.csv", notes(6000)) < 1.2 * peak("t.csv", notes(2000))
    assert peak("t.jsonl", events(3000)) < 2 * peak("t.jsonl", events(50))


def test_arrow_and_the_csv_module_read_the_same(read, monkeypatch):
    monkeypatch.setattr(lines, "_BLOCK", 40)
    monkeypatch.setattr(rows, "batch_size", lambda columns: 3)
    table = customers(90)
    table["Name"][50:54] = 'a "b"', "two\nlines", " spaced ", ""
    head, *body = as_csv(table).splitlines(keepends=True)
    odd = [
        "\n",
        ",,,,,,,\n",
        head,
        "A note,,,,,,,\n",
        '1, "a,b",,,,,,\n',
        ',,,,,,,"open\n',
        " 5, 6,,,,,,\n",
    ]
    rectangle = delimited._rectangle
    used = []

    def noting(*arguments):
        used.append(rectangle(*arguments))
        return used[-1]

    def outcome(content, function):
        monkeypatch.setattr(delimited, "_rectangle", function)
        try:
            sheet = read("t.csv", content, ["Bought"])
        except ValueError as error:
            return str(error)
        cells = {name: [cell.lstrip(" ") for cell in own] for name, own in texts(sheet).items()}
        return cells, sheet.lines.tolist(), sheet.remarks

    random = np.random.default_rng(0)
    start = "".join([head, *body[:40]]).encode()
    for draw in range(DRAWS):
        rest = body[40:]
        for _ in range(random.integers(3)):
            rest.insert(random.integers(len(rest) + 1), random.choice(odd))
        end = "".join(rest).encode()
        content = start + (mutated(end, random) if draw % 2 else end)
        assert outcome(content, noting) == outcome(content, lambda *_: None)
    assert sum(each is not None for each in used) > len(used) / 2
