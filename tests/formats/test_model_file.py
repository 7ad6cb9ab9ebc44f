import json
import os
import pickle
import struct
import zlib

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from problems import DRAWS, ESTIMATORS, data_for, decisions, mutated

import softhull
from softhull import SVC, BudgetSVC
from softhull.formats import container
from softhull.formats.schema import FORMAT


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.softhull"


def rewrite(path, change):
    """Change the stored tree, and keep the checksum right."""
    tree = container.read(path)
    change(tree)
    container.write(tree, path)


@pytest.mark.parametrize("kind", [*ESTIMATORS, BudgetSVC])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "precomputed"])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_a_loaded_model_is_the_same(kind, kernel, form, path):
    model = kind(kernel=kernel)
    X, y = data_for(model, 60, classes=3)
    X = np.exp(-((X[:, None] - X) ** 2).sum(axis=2) / 8) if kernel == "precomputed" else form(X + 1)
    softhull.save(model.fit(X, y), path)
    loaded = softhull.load(path)
    assert type(loaded) is kind and loaded.get_params() == model.get_params()
    assert vars(loaded).keys() == vars(model).keys()
    assert loaded.certificate_ == model.certificate_
    np.testing.assert_array_equal(decisions(loaded, X), decisions(model, X))


@pytest.mark.parametrize(
    "labels",
    [["é", "b", "猫"], np.array(["a", "b", "c"], object), [-1.0, 0.0, 3.0], np.uint8([1, 2, 9])],
)
def test_labels_names_and_calibration_are_kept(labels, path):
    X, y = data_for(SVC(), classes=3)
    X, y = pd.DataFrame(X, columns=list("abcé")), np.asarray(labels)[y]
    model = SVC(probability=True, class_weight={y[0]: 2}, offset="bayes", random_state=1).fit(X, y)
    softhull.save(model, path)
    loaded = softhull.load(path)
    assert loaded.classes_.dtype == model.classes_.dtype
    assert list(loaded.feature_names_in_) == list("abcé") and loaded.class_weight == {y[0]: 2}
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert softhull.certify(loaded, X, y).converged


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    X, y = data_for(SVC())
    softhull.save(SVC().fit(X, y), path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="kernel function"):
        softhull.save(SVC(kernel=lambda a, b: a @ b.T).fit(X, y), path)

    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        softhull.save(SVC(C=5).fit(X, y), path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "not a softhull model"),
        (lambda data: pickle.dumps(SVC()), "not a softhull model"),
        (lambda data: b"svm_type c_svc\n", "read_libsvm_model"),
        (lambda data: data[:20], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data + b"x", "oversized"),
        (lambda data: data[:16] + struct.pack("<Q", 2**60) + data[24:], "oversized"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "corrupt"),
        (lambda data: data[:8] + bytes([FORMAT + 1]) + data[9:], "newer softhull"),
    ],
)
def test_a_damaged_file_names_the_cause(damage, cause, path):
    softhull.save(SVC().fit(*data_for(SVC())), path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=cause):
        softhull.load(path)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_support_", np.int32([1, 1])),
        ("support_vectors_", np.zeros((2, 4))),
        ("intercept_", np.array([np.nan])),
        ("n_features_in_", 3),
        ("classes_", np.array([1, 1])),
        ("gamma_", -1.0),
        ("predict", "x"),
    ],
)
def test_an_inconsistent_file_is_refused(name, value, path):
    softhull.save(SVC().fit(*data_for(SVC())), path)
    rewrite(path, lambda tree: tree["state"].update({name: value}))
    with pytest.raises(ValueError, match="inconsistent"):
        softhull.load(path)


def nodes(tree):
    if isinstance(tree, list | dict):
        for place in list(tree) if isinstance(tree, dict) else range(len(tree)):
            yield tree, place
            yield from nodes(tree[place])


@pytest.mark.parametrize("name", ["svc", "sparse_linear_svr", "svdd", "table"])
def test_fuzzed_files_are_refused_or_predict(name, path, fixtures):
    """The checksum is made right again, so that the damage reaches the checks behind it."""
    data, random = (fixtures / f"{name}.softhull").read_bytes(), np.random.default_rng(0)
    size, refused = struct.unpack_from("<Q", data, 16)[0], 0
    frame = pd.read_csv(fixtures / "table.csv")
    odd = [None, -1, 0, 2**70, 1.5, "x", "<f8", True, [], [[]], {}, {"float": "nan"}, {"tuple": []}]
    for draw in range(4 * DRAWS):
        text, arrays = data[32 : 32 + size], data[32 + size :]
        if draw % 4 == 0:
            text = mutated(text, random)
        elif draw % 4 == 1:
            arrays = bytearray(arrays)
            arrays[random.integers(len(arrays))] = random.choice([0, 127, 255])
        else:
            tree = json.loads(text)
            places = list(nodes(tree))
            (parent, place), (other, spot) = (
                places[k] for k in random.integers(len(places), size=2)
            )
            copied = json.loads(json.dumps(other[spot]))
            parent[place] = odd[random.integers(len(odd))] if draw % 4 == 2 else copied
            text = json.dumps(tree).encode()
        head = struct.pack("<IQQ", zlib.crc32(text + arrays), len(text), len(arrays))
        path.write_bytes(data[:12] + head + text + arrays)
        try:
            model = softhull.load(path)
            rows = frame[:3] if isinstance(model, softhull.TableModel) else np.ones((3, 4))
            assert len(model.predict(rows)) == 3
        except ValueError:
            refused += 1
    assert DRAWS < refused < 4 * DRAWS
