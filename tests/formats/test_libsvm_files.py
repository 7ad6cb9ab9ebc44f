"""LIBSVM's data and model files, against the real library."""

import bz2
import gzip
import math
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from problems import DRAWS, data_for, decisions, mutated
from sklearn.base import is_classifier

import softhull
from softhull import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from softhull.formats.libsvm_data import LARGEST_INDEX, parse_rows, read_rows

try:
    from libsvm import svm, svmutil
except ModuleNotFoundError:
    svm = None
needs_original = pytest.mark.skipif(not svm, reason="needs libsvm-official")

KINDS = [SVC, NuSVC, OneClassSVM, SVR, NuSVR]
KERNELS = ["linear", "poly", "rbf", "sigmoid", "precomputed"]
CLEAN = "+1 1:0.5 3:-2e1\n-1\n2.5 2:7\n"


def problem(kind, kernel, classes):
    """X for softhull, the same rows for LIBSVM, and labels that do not appear in order."""
    X, y = data_for(kind(), 90, classes=classes)
    X = np.where(np.abs(X) < 0.3, 0, X)
    y = np.ones(len(X)) if y is None else np.array([7, -2, 30, 0])[y] if y.dtype == int else y
    if kernel == "precomputed":
        X = X @ X.T
        return X, [{0: i + 1, **dict(enumerate(row, 1))} for i, row in enumerate(X.tolist())], y
    return X, [{k: v for k, v in enumerate(row, 1) if v} for row in X.tolist()], y


def their_decisions(model, rows):
    """From the C library: svmutil.svm_predict overruns its buffer for a nu-SVC of many classes."""
    values, labels = np.zeros((len(rows), math.comb(model.get_nr_class(), 2))), []
    for row, out in zip(rows, values, strict=True):
        nodes, _ = svm.gen_svm_nodearray(row, isKernel=0 in row)
        labels.append(svm.libsvm.svm_predict_values(model, nodes, np.ctypeslib.as_ctypes(out)))
    return labels, values


def assert_same(ours, theirs, X, rows):
    labels, values = their_decisions(theirs, rows)
    decided = np.abs(values).min(axis=1) > 1e-9
    np.testing.assert_allclose(ours.predict(X)[decided], np.array(labels)[decided], atol=1e-9)
    if is_classifier(ours):
        ours.decision_function_shape = "ovo"
    found = np.abs(decisions(ours, X)).reshape(values.shape)
    np.testing.assert_allclose(np.sort(found), np.sort(np.abs(values)), atol=1e-9)
    if is_classifier(ours):
        chances = np.array(svmutil.svm_predict([], rows, theirs, "-q -b 1")[2])
        chances = chances[:, np.argsort(theirs.get_labels())]
        np.testing.assert_allclose(ours.predict_proba(X), chances, atol=0.01)


CASES = [(kind, 2) for kind in KINDS] + [(SVC, 4), (NuSVC, 3)]


@pytest.mark.parametrize(("kind", "classes"), CASES)
@pytest.mark.parametrize("kernel", KERNELS)
@needs_original
def test_reading_what_libsvm_wrote(kind, classes, kernel, tmp_path):
    X, rows, y = problem(kind, kernel, classes)
    flags = f"-q -b 1 -s {KINDS.index(kind)} -t {KERNELS.index(kernel)} -g 0.05 -r 0.5 -d 2"
    path, again = str(tmp_path / "theirs"), str(tmp_path / "again")
    task = svmutil.svm_problem(y.tolist(), rows, isKernel=kernel == "precomputed")
    svmutil.svm_save_model(path, svmutil.svm_train(task, flags))
    ours, theirs = softhull.read_libsvm_model(path), svmutil.svm_load_model(path)
    assert type(ours) is kind
    assert_same(ours, theirs, X, rows)
    softhull.save(ours, again)
    softhull.write_libsvm_model(softhull.load(again), again)
    rewritten = svmutil.svm_load_model(again)
    before, after = (svmutil.svm_predict([], rows, m, "-q -b 1") for m in (theirs, rewritten))
    np.testing.assert_allclose(after[0], before[0], atol=1e-9)
    np.testing.assert_allclose(after[2], before[2], atol=1e-9)


@pytest.mark.filterwarnings("ignore:The kernel is not symmetric")
@pytest.mark.parametrize(("kind", "classes"), CASES)
@pytest.mark.parametrize("kernel", KERNELS)
@needs_original
def test_writing_what_libsvm_reads(kind, classes, kernel, tmp_path):
    X, rows, y = problem(kind, kernel, classes)
    ours, path = kind(kernel=kernel, gamma=0.05, coef0=0.5, degree=2), str(tmp_path / "ours")
    if kind is NuSVC:
        ours.set_params(nu=0.7)
    if is_classifier(ours):
        ours.set_params(probability=True, random_state=0)
    softhull.write_libsvm_model(ours.fit(X, y), path)
    assert_same(ours, svmutil.svm_load_model(path), X, rows)
    np.testing.assert_allclose(
        softhull.read_libsvm_model(path).predict(X + 0.01), ours.predict(X + 0.01), atol=1e-9
    )


def test_features_that_the_file_does_not_name_count_in_distances(tmp_path):
    X, y = data_for(SVC())
    softhull.write_libsvm_model(SVC(gamma=0.3).fit(X, y), tmp_path / "m")
    model, wider = softhull.read_libsvm_model(tmp_path / "m"), np.column_stack([X, np.ones(len(X))])
    sums = model.decision_function(X) - model.intercept_
    for form in (np.array, sp.csr_array):
        found = model.decision_function(form(wider)) - model.intercept_
        np.testing.assert_allclose(found, np.exp(-0.3) * sums, atol=1e-10)


@pytest.mark.parametrize("labels", [["a", "b"], [0, 2**40]])
def test_labels_that_the_format_cannot_hold(labels, tmp_path):
    X, y = data_for(SVC())
    with pytest.raises(ValueError, match="whole numbers of 32 bits"):
        softhull.write_libsvm_model(SVC().fit(X, np.array(labels)[y]), tmp_path / "m")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("clean", CLEAN.encode()),
        ("crlf", CLEAN.replace("\n", "\r\n").encode()),
        ("bom", CLEAN.encode("utf-8-sig")),
        ("blank", b"\n" + CLEAN.replace("\n", " \n\t\n").encode()),
        ("comments", b"# caf\xe9\n" + CLEAN.replace("\n", " # 4:4\n").encode()),
        ("qid", CLEAN.replace("+1", "+1 qid:3").replace(" ", "\t").rstrip().encode()),
        ("packed.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("packed.BZ2", bz2.compress(CLEAN.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_data_files_as_people_have_them(name, data, tmp_path):
    (tmp_path / name).write_bytes(data)
    rows = read_rows(tmp_path / name)
    assert rows.y.tolist() == [1, -1, 2.5]
    assert rows.X.toarray().tolist() == [[0, 0.5, 0, -20], [0, 0, 0, 0], [0, 0, 7, 0]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("yes 1:1", "finite number, not 'yes'"),
        ("1,2 1:1", "finite number"),
        ("1 1:nan", "'1:nan' is not a finite"),
        ("1 1:1e999", "not a finite"),
        ("1 1:0,5", "not a finite"),
        ("1 1:", "not a finite"),
        ("1 2:1 2:1", "must increase"),
        ("1 -1:1", "index:value"),
        ("1 1:1 junk", "index:value, not 'junk'"),
        (f"1 {LARGEST_INDEX + 1}:1", "exceeds the limit"),
        (f"1 {10**40}:1", "exceeds the limit"),
    ],
)
def test_a_malformed_line_is_reported_with_its_number(line, cause):
    with pytest.raises(ValueError, match=f"at line 5: .*{cause}"):
        parse_rows(f"{CLEAN}\n{line}\n")


def test_fuzzed_rows_are_refused_or_read_as_python_reads_them():
    random, read = np.random.default_rng(0), 0
    for _ in range(20 * DRAWS):
        text = mutated(CLEAN.encode(), random).decode(errors="replace")
        try:
            rows = parse_rows(text)
        except ValueError as error:
            assert "at line" in str(error)
            continue
        text = re.sub(r":[ \t]+", ":", re.sub(r"(?<= )qid:[^ \n#]*", "", text))
        lines = [words for line in text.split("\n") if (words := line.split("#")[0].split(" "))]
        lines = [[word for word in words if word] for words in lines if any(words)]
        pairs = [word.split(":") for words in lines for word in words[1:]]
        assert rows.y.tolist() == [float(words[0]) for words in lines]
        assert rows.X.indices.tolist() == [int(index) for index, _ in pairs]
        assert rows.X.data.tolist() == [float(value) for _, value in pairs]
        read += 1
    assert read > DRAWS


@pytest.mark.filterwarnings("ignore:The model file's last line has no end")
@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
def test_fuzzed_models_are_refused_or_predict(kernel, tmp_path):
    X, y = data_for(SVC(), 9, 2, classes=3)
    X, path = X @ X.T if kernel == "precomputed" else X, tmp_path / "m"
    softhull.write_libsvm_model(SVC(kernel=kernel, probability=True).fit(X, y), path)
    data, random, read = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(3 * DRAWS):
        path.write_bytes(mutated(data, random))
        try:
            model = softhull.read_libsvm_model(path)
            assert len(model.predict(X)) == len(X)
            read += 1
        except ValueError:
            pass
    assert 0 < read < 3 * DRAWS


HEAD = (
    "svm_type c_svc\nkernel_type linear\nnr_class 2\ntotal_sv 2\nrho 0\nlabel 1 -1\nnr_sv 1 1\nSV\n"
)


@pytest.mark.parametrize("vectors", ["0.5 0:1 1:-1\n-0.5 0:-1 1:1\n", "0.5 0:0 2:1\n-0.5 1:1\n"])
def test_a_copy_keeps_indices_that_start_from_zero(vectors, tmp_path):
    (tmp_path / "first").write_text(HEAD + vectors)
    model = softhull.read_libsvm_model(tmp_path / "first")
    softhull.save(model, tmp_path / "saved")
    softhull.write_libsvm_model(softhull.load(tmp_path / "saved"), tmp_path / "copy")
    first, copy = (
        parse_rows((tmp_path / n).read_text().split("SV\n")[1]).X for n in ("first", "copy")
    )
    assert (first != copy).nnz == 0
    X = np.eye(first.shape[1])
    assert (
        softhull.read_libsvm_model(tmp_path / "copy").decision_function(X)
        == model.decision_function(X)
    ).all()


def test_a_model_that_was_cut_inside_its_last_line_is_refused(tmp_path):
    whole = HEAD + "0.5 1:1 2:-1\n-0.5 1:-1 2:1\n"
    for lost in range(1, 10):
        (tmp_path / "m").write_text(whole[:-lost])
        with pytest.raises(ValueError, match=r"cut short|[Ll]ine"):
            softhull.read_libsvm_model(tmp_path / "m")
    (tmp_path / "m").write_text(whole)
    assert softhull.read_libsvm_model(tmp_path / "m").decision_function([[3.0, 1]]) == 2


def test_blanks_may_follow_a_colon():
    assert parse_rows("1 1:  0.5 3:\t-2\n").X.toarray().tolist() == [[0, 0.5, 0, -2]]
    for text in ("1 1: \n2 1:1\n", "1 1: 2:3\n"):
        with pytest.raises(ValueError, match="line 1"):
            parse_rows(text)


@pytest.mark.parametrize("kernel", ["linear", "rbf\ngamma 1"])
def test_a_model_of_a_single_class(kernel, command):
    head = f"svm_type c_svc\nkernel_type {kernel}\nnr_class 1\ntotal_sv 0\nrho\nlabel 7\n"
    Path("m").write_text(head + "probA\nprobB\nnr_sv 0\nSV\n")
    Path("data").write_text("7 1:0.5\n")
    softhull.save(softhull.read_libsvm_model("m"), "saved")
    model = softhull.load("saved")
    assert model.predict([[1.0, 2]]) == 7 and model.predict_proba([[1.0]]) == 1
    with pytest.raises(ValueError, match="only one class"):
        model.decision_function([[1.0]])
    softhull.write_libsvm_model(model, "copy")
    command("softhull-svm-train -b 1 data trained")
    for name in ("m", "copy", "trained"):
        command(f"softhull-svm-predict -b 1 data {name} out")
        assert Path("out").read_text().split() == ["labels", "7", "7", "1"]
