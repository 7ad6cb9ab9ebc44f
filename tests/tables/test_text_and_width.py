"""Free text, thousands of columns, and thousands of categories."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from problems import as_csv, onnx_session
from sklearn.feature_extraction.text import TfidfVectorizer

import softhull


def messages(count, seed=0):
    random = np.random.default_rng(seed)
    y, chance = random.integers(3, size=count), 1 / np.arange(1, 401)
    words = random.choice(400, (count, 12), p=chance / chance.sum())
    words[:, :2] = 400 + 10 * y[:, None] + random.integers(12, size=(count, 2))
    return {"message": [" ".join(f"Wörd{k}" for k in row) + "!" for row in words], "y": y}


@pytest.fixture
def train(command):
    def run(table, flags=""):
        Path("t.csv").write_text(as_csv(table), "utf-8")
        facts = json.loads(command(f"softhull train t.csv -t y -q -o m --json {flags}").out)
        return facts, pickle.loads(pickle.dumps(softhull.load("m")))

    return run


def test_text_is_scikit_learn_s_tf_idf_under_a_linear_model(train, command):
    table, new = messages(400), messages(300, 1)
    new["message"][:2] = "", "Nothing but unknown words"
    Path("new.csv").write_text(as_csv(new), "utf-8")
    facts, model = train(table, "--test new.csv --report r.html")
    expected = (
        TfidfVectorizer(sublinear_tf=True, min_df=2).fit(table["message"]).transform(new["message"])
    )
    np.testing.assert_allclose(model.transform(new).toarray(), expected.toarray())
    assert facts["model"] == "LinearSVC" and "wörd40" in Path("r.html").read_text("utf-8")
    assert facts["held_out"]["accuracy"] == np.mean(model.predict(new) == new["y"]) > 0.9
    for name in "m.onnx", "m.libsvm", "m.c":
        assert "cannot hold free text" in command(f"softhull export m -o {name}", 1).err
        assert not Path(name).exists()


def test_idle_text_does_not_cost_the_kernel(train):
    X = np.random.default_rng(0).normal(size=(4, 400))
    table = messages(400) | dict(zip("abcd", X, strict=True)) | {"y": X[0] * X[1] > 0}
    facts, _ = train(table)
    assert facts["model"] == "SVC" and facts["held_out"]["accuracy"] > 0.8


def test_short_text_is_used_on_request_or_if_it_is_all_there_is(train):
    table = messages(200)
    table["message"] = [" ".join(text.split()[:3]) for text in table["message"]]
    more = table | {"x": np.arange(200) % 7}
    assert train(more, "-C 1 --gamma 1")[0]["columns"]["message"].startswith("set aside")
    for facts, _ in train(more, "--text message"), train(table):
        assert facts["held_out"]["accuracy"] > 0.8


def test_text_without_spaces(train):
    random = np.random.default_rng(0)
    y = np.arange(100) % 2
    letters = 0x4E00 + np.c_[random.integers(60, size=(100, 14)), 100 + y]
    facts, _ = train({"message": ["".join(map(chr, row)) for row in letters], "y": y})
    assert facts["held_out"]["accuracy"] > 0.9


def test_gene_expression(train):
    random, y = np.random.default_rng(0), np.arange(60) % 2
    X = random.normal(size=(6000, 60)).round(3).astype(object)
    X[:150] += 1.5 * y
    X[-1, :3] = "NA"
    table = {f"gene {k}": column for k, column in enumerate(X)} | {"y": y}
    facts, model = train(table, "--report r.html")
    assert (model.estimator_.kernel, facts["features"]) == ("linear", 6001)
    assert facts["held_out"]["accuracy"] == 1 and (model.predict(table) == y).all()
    named = re.findall(r'<th scope="row">gene (\d+)</th>', Path("r.html").read_text("utf-8"))
    assert len(named) >= 5 and all(int(k) < 150 for k in named[:5])


def test_rare_categories_are_pooled(train, command):
    names = [f"n{k}" for k in [*np.arange(30).repeat(40), *np.arange(30, 1630).repeat(2)]]
    facts, model = train({"surname": names, "y": np.arange(4400) < 600}, "-C 1 --gamma 1")
    listed = json.loads(command("softhull inspect m --json").out)["categories"]["surname"]
    assert facts["features"] == 31 and sorted(listed) == sorted(set(names[:1200]))
    new = ["n3", "n900", "unheard of"]
    assert model.transform({"surname": new})[:, -1].tolist() == [0, 1, 1]
    command("softhull export m -o m.onnx")
    found = onnx_session("m.onnx").run(None, {"surname": np.array([new], "O").T})
    np.testing.assert_allclose(found[1][:, 0], model.decision_function({"surname": new}), 1e-4)
