"""The `softhull` command, from a table to predictions."""

import csv
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from problems import as_csv, customers, data_for, onnx_session

import softhull
from softhull.encoding.columns import Encoder
from softhull.tables import rows as batching

TRAIN = "softhull train t.csv -q -o m --target bought --ignore Spent"
FIXED = f"{TRAIN} -C 4 --gamma 0.1"
WINDOWS = sys.platform == "win32"
NEW = customers(80, seed=1)


@pytest.fixture(autouse=True)
def tables(command):
    write("t.csv", customers())
    write("new.csv", NEW)


def write(name, table):
    Path(name).write_text(as_csv(table), "utf-8")


def rows(text):
    return list(csv.DictReader(text.splitlines()))


def test_the_whole_flow(command):
    done = command(TRAIN.replace(" -q", ""))
    assert "Searching" in done.err and "Searching" not in done.out
    for fact in (
        "Id +set aside",
        "Name +set aside",
        "City +3 categories",
        "30 held-out",
        "certified",
    ):
        assert pd.Series([done.out]).str.contains(fact).all(), done.out
    command("softhull predict m new.csv -o out.csv")
    predicted = pd.read_csv("out.csv")
    assert list(predicted) == ["prediction"]
    accuracy = (predicted.prediction == NEW["Bought"]).mean()
    scores = json.loads(command("softhull evaluate m new.csv --json").out)
    assert scores["accuracy"] == accuracy > 0.85 > 0.65 > scores["baseline_accuracy"]
    assert np.trace(scores["confusion"]) == 80 * accuracy
    facts = json.loads(command("softhull inspect m --json").out)
    assert facts["certificate"]["converged"] and facts["classes"] == ["no", "yes"]
    model = pickle.loads(pickle.dumps(softhull.load("m")))
    frames = (
        pd.read_csv("new.csv", parse_dates=["Joined"]),
        pl.read_csv("new.csv", try_parse_dates=True),
    )
    for frame in (*frames, pd.read_csv("new.csv").convert_dtypes(), NEW):
        assert model.predict(frame).tolist() == predicted.prediction.tolist()


@pytest.mark.parametrize("flags", ["--kernel rbf", ""])
def test_tuning_never_sees_the_held_out_rows(flags, command, monkeypatch):
    seen, fit = [], Encoder.fit

    def spy(self, X, y=None, **keywords):
        seen.append(set(X[:, 2]))
        return fit(self, X, y, **keywords)

    monkeypatch.setattr(Encoder, "fit", spy)
    command(f"{TRAIN} {flags}")
    first_of_all = [len(part) for part in seen].index(150)
    trial = set().union(*seen[:first_of_all])
    assert len(trial) == 120 and trial < seen[first_of_all]
    if flags:
        assert [len(part) for part in seen] == [96] * 5 + [120, 150]


def test_the_seed_decides_everything(command):
    results = [command(f"{TRAIN} --json --seed {seed}").out for seed in (1, 1, 2)]
    assert results[0] == results[1] != results[2]


@pytest.mark.parametrize(
    ("flags", "warning"), [("--kernel rbf", "ran out of time"), ("", "of the 20,000 rows")]
)
def test_a_time_limit_still_gives_a_model(flags, warning, command):
    write("t.csv", customers(20_000))
    done = command(f"{TRAIN} {flags} --max-time 0.01")
    assert warning in done.err and softhull.load("m").estimator_.max_time is None


def test_a_rare_class_is_kept(command):
    table = customers()
    table["Bought"][3] = "maybe"
    write("t.csv", table)
    command(f"{TRAIN} --probability")
    assert softhull.load("m").classes_.tolist() == ["maybe", "no", "yes"]


def test_predict_matches_columns_by_name(command, monkeypatch):
    command(f"{FIXED} --probability")
    line = "softhull predict m new.csv --scores --probabilities --keep Id"
    clean = command(line).out
    assert list(rows(clean)[0]) == [
        "Id",
        "prediction",
        "score",
        "probability_no",
        "probability_yes",
    ]
    assert [row["Id"] for row in rows(clean)] == NEW["Id"]
    write("new.csv", {"extra": NEW["Name"]} | {n.upper(): NEW[n] for n in list(NEW)[-2::-1]})
    monkeypatch.setattr(batching, "batch_size", lambda columns: 27)
    for found, expected in zip(json.loads(command(f"{line} --json").out), rows(clean), strict=True):
        assert found["score"] == pytest.approx(float(expected["score"]), abs=1e-12)
    write("new.csv", NEW | {"City": ["Lima"] * 80, "Income": [""] * 80})
    done = command(f"{line} --force")
    assert len(rows(done.out)) == 80 and "'Lima' in line 2, which training did not see" in done.err
    write("new.csv", {name: NEW[name] for name in ("Id", "Joined", "City")})
    assert "no columns 'Age', 'Income'" in command(line, 1).err


def test_users_text_stays_text_in_a_spreadsheet(command):
    table = customers()
    write("t.csv", table | {"Bought": [{"yes": "=1+1", "no": "-5"}[c] for c in table["Bought"]]})
    write("new.csv", NEW | {"@note": ["+cmd|x", "-1.5", "\t=2", "fine"] * 20})
    command(FIXED)
    found = rows(command("softhull predict m new.csv --keep @note").out)
    assert [row["'@note"] for row in found[:4]] == ["'+cmd|x", "-1.5", "'=2", "fine"]
    assert {row["prediction"] for row in found} == {"'=1+1", "-5"}


def test_predict_streams(command, monkeypatch):
    command(FIXED)
    monkeypatch.setattr(batching, "batch_size", lambda columns: 400)
    peaks = []
    for copies in (20, 20, 200):
        write("new.csv", {name: cells * copies for name, cells in NEW.items()})
        tracemalloc.start()
        command("softhull predict m new.csv -o out.csv --keep Name")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(pd.read_csv("out.csv")) == 16_000 and peaks[2] < 1.3 * peaks[1]


@pytest.mark.parametrize("flags", ["-t Bought --probability", "-t Spent", "--task novelty"])
def test_the_onnx_export_takes_the_tables_own_columns(flags, command):
    command(f"softhull train t.csv -o m --gamma 0.1 {flags}")
    inputs = json.loads(command("softhull export m -o m.onnx --json").out)["inputs"]
    frame = pd.read_csv("new.csv")
    days = (pd.to_datetime(frame.Joined) - pd.Timestamp(0)).dt.days
    columns = frame.assign(Joined=days)
    feed = {
        n: columns[[n]].to_numpy(float if columns[n].dtype.kind in "if" else object) for n in inputs
    }
    found = onnx_session("m.onnx").run(None, feed)[0].ravel().tolist()
    wanted = softhull.load("m").predict(frame).tolist()
    assert found == (wanted if "Bought" in flags else pytest.approx(wanted, rel=1e-4))


def test_the_libsvm_export_comes_with_its_scaling(command):
    command(f"{FIXED} --ignore Joined --ignore Age")
    facts = json.loads(command("softhull export m --format libsvm -o x --json").out)
    assert list(facts["features"].values())[1:] == [
        f"City is {c}" for c in sorted(set(NEW["City"]))
    ]
    index = {name: k for k, name in facts["features"].items()}
    pairs = zip(NEW["Income"], NEW["City"], strict=True)
    Path("raw").write_text("".join(f"0 1:{a} {index[f'City is {b}']}:1\n" for a, b in pairs))
    Path("scaled").write_text(command("softhull-svm-scale -r x.range raw").out)
    command("softhull-svm-predict scaled x out")
    found = [facts["labels"][label] for label in Path("out").read_text().split()]
    assert found == softhull.load("m").predict(NEW).tolist()


def test_an_estimator_saved_from_python(command):
    X, y = data_for(softhull.SVC())
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = softhull.SVC().fit(frame, y)
    softhull.save(model, "m")
    frame.assign(y=y).to_csv("new.csv")
    scores = json.loads(command("softhull evaluate m new.csv -t y --json").out)
    assert scores["accuracy"] == model.score(frame, y)
    assert "SVC(kernel=rbf, C=1" in command("softhull inspect m").out
    frame.mask(frame > 2).to_csv("new.csv")
    assert "no rule for filling gaps" in command("softhull predict m new.csv", 1).err


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("train t.csv", 1, "with --target"),
        ("train absent.csv -t y", 1, "absent.csv: No such file"),
        ("train t.csv -t Bought -o ./t.csv", 1, "also an input"),
        ("train t.csv -t Bought -o a --report a", 1, "Two outputs"),
        ("train t.csv -t Bought -o nowhere/a", 1, "folder is missing"),
        ("train t.csv -t Name", 1, "150 classes"),
        ("train t.csv -t City --task regression", 1, "not a finite number"),
        ("train t.csv -t Spent --probability", 1, "does not apply to SVR"),
        ("train t.csv -t Bought --kernel linear --gamma 1", 1, "linear kernel"),
        ("train t.csv -t Bought --class-weight perhaps=2", 1, "The classes are 'no', 'yes'"),
        ("train t.csv -t Bought --ignore Salary", 1, "no column 'Salary'"),
        ("train t.csv -t Bought --model svr --task classification", 1, "is for regression"),
        ("train t.csv -t Bought --device abacus", 1, "abacus"),
        ("train t.csv -t Bought -C -1", 2, "above 0"),
        ("train t.csv -t Bought --encoding morse", 2, "text encoding"),
        ("predict t.csv m", 1, "not a softhull model"),
        ("predict m new.csv -o m", 1, "also an input"),
        ("predict m new.csv --probabilities", 1, "trained with --probability"),
        ("predict m late_fault.csv -o new.csv", 1, "'junk' in line 81"),
        ("evaluate m new.csv -t City", 1, "none of the model's classes"),
        ("export m -o m.bin", 1, "--format"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_no_file(line, status, message, command, monkeypatch):
    command(FIXED)
    monkeypatch.setattr(batching, "batch_size", lambda columns: 40)
    write("late_fault.csv", NEW | {"Age": [*NEW["Age"][:-1], "junk"]})
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = command(f"softhull {line}", status)
    assert message in " ".join(done.err.replace("│", "").split()) and not done.out
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("name", ["", "train", "predict", "evaluate", "inspect", "export"])
def test_help_and_version(name, command):
    assert f"softhull {name}" in command(f"softhull {name} --help").out.split("Examples:")[1]
    assert command(f"softhull {name} --version").out == f"softhull {softhull.__version__}\n"


@pytest.mark.parametrize("name", ["train", "predict", "inspect", "export"])
def test_a_missing_argument_is_named(name, command):
    assert "Missing argument" in command(f"softhull {name}", status=2).err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_no_file(number, command):
    command(FIXED)
    before = set(Path().iterdir())
    # Only a console can send Windows's signals, so there the process raises its own.
    own = {signal.SIGINT: "SIGINT", signal.SIGTERM: "SIGBREAK"}[number]
    code = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from softhull.cli.main import main; from softhull.tables import files; "
        + f"files.batches = lambda *_: signal.raise_signal(signal.{own}); " * WINDOWS
        + "main()"
    )
    line = [sys.executable, "-c", code, "predict", "m", "-", "-o", "out.csv"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while set(Path().iterdir()) == before and process.poll() is None:  # until the draft appears
            time.sleep(0.02)
        time.sleep(0.1)
        if not WINDOWS:
            process.send_signal(number)
        assert process.wait() == 128 + number and b"Traceback" not in process.stderr.read()
    assert set(Path().iterdir()) == before


def installed(name):
    return shutil.which(name, path=sysconfig.get_path("scripts"))


def test_pipes_of_a_narrow_encoding_and_a_reader_that_leaves(command):
    rows, narrow = Path("t.csv").read_bytes(), os.environ | {"PYTHONIOENCODING": "ascii"}
    line = [installed("softhull"), "train", "-", "-t", "City", "-C", "1", "--gamma", "1"]
    done = subprocess.run(line, input=rows, capture_output=True, env=narrow)
    assert done.returncode == 0 and b"S\\xe3o Paulo" in done.stdout, done.stderr
    write("many.csv", {name: cells * 600 for name, cells in NEW.items()})
    Path("rows").write_text("1 1:1\n2 1:2\n" * 50_000)
    for line in (
        ["softhull", "predict", "model.softhull", "many.csv"],
        ["softhull-svm-scale", "rows"],
    ):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([installed(line[0]), *line[1:]], **pipes) as process:
            assert process.stdout.read(1)
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_an_output_that_is_open_elsewhere_or_a_device(command):
    command(FIXED)
    command(f"softhull predict m new.csv -o {os.devnull}")
    Path("Ünï code").mkdir()
    with open(path := "Ünï code/out.csv", "w"):
        done = command(f"softhull predict m new.csv -o '{path}'", int(WINDOWS))
    assert ("open in another program" if WINDOWS else "Wrote 80") in done.err
    assert os.listdir("Ünï code") == ["out.csv"] and not os.path.isfile(os.devnull)
