"""No writer loses a file, shows a private one to others, or leaves its draft behind."""

import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from problems import data_for
from sklearn.datasets import dump_svmlight_file

import softhull
from softhull.formats.atomic import replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs modes, signals and devices")


@pytest.fixture
def trained(command):
    X, y = data_for(softhull.SVC())
    dump_svmlight_file(X, y + 12345678, "rows", zero_based=False)
    command("softhull-svm-train -q -b 1 rows model")


def script(name):
    return str(Path(sys.executable).with_name(name))


@pytest.mark.parametrize("write", [softhull.save, softhull.write_libsvm_model])
def test_a_read_only_file_is_kept(write, tmp_path):
    path = tmp_path / "m"
    path.write_text("kept")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        write(softhull.SVC().fit(*data_for(softhull.SVC())), path)
    assert path.read_text() == "kept"
    assert list(tmp_path.iterdir()) == [path]


@posix
def test_a_draft_is_as_private_as_its_target(tmp_path):
    path = tmp_path / "m"
    path.touch(0o600)
    with replacing(path):
        assert [stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()] == [0o600] * 2
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_removes_the_draft_and_still_ends_the_process(name, tmp_path):
    path = tmp_path / "m"
    path.write_text("kept")
    code = f"""
import signal
from softhull.formats.atomic import replacing
signal.signal(signal.{name}, signal.SIG_DFL)
with replacing({str(path)!r}) as file:
    file.write(b"half")
    signal.raise_signal(signal.{name})
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -getattr(signal, name)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"]


@pytest.mark.parametrize(
    "line", ["train rows other", "predict rows model other", "scale -s other rows"]
)
def test_libsvm_s_commands_replace_no_rows(line, trained, command):
    Path("other").write_text("1 1:0.5\n")
    assert "would be lost" in command(f"softhull-svm-{line}", 1).err
    assert Path("other").read_text() == "1 1:0.5\n"


def test_labels_are_written_in_full_and_an_earlier_output_is_replaced(trained, command):
    for options in "", "-b 1", "", "-b 1":
        command(f"softhull-svm-predict {options} rows model out")
        labels = {line.split()[0] for line in Path("out").read_text().splitlines()[1:]}
        assert labels == {"12345678", "12345679"}


@posix
def test_standard_output_is_written_to_and_not_replaced(trained):
    with open("log", "w") as log:
        print("before", file=log, flush=True)
        line = [script("softhull-svm-predict"), "-q", "rows", "model", "/dev/stdout"]
        subprocess.run(line, stdout=log, check=True)
        print("after", file=log)
    first, *labels, last = Path("log").read_text().splitlines()
    assert (first, len(labels), last) == ("before", 120, "after")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_named(trained, command):
    message = command("softhull-svm-predict rows model /dev/full", 1).err
    assert "can't write /dev/full: No space" in message


def test_lack_of_memory_is_named(trained, command, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr("softhull.cli.libsvm.predict.running.check_output", exhausted)
    assert "out of memory" in command("softhull-svm-predict rows model out", 1).err


@posix
def test_a_closed_standard_output_is_no_error(trained):
    line = f"'{script('softhull-svm-predict')}' rows model out >&-"
    subprocess.run(line, shell=True, check=True)
    assert len(Path("out").read_text().splitlines()) == 120
