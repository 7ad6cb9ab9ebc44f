"""ReducedSet as an estimator: with the rest of the library, on large data, and misused."""

import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from problems import as_csv, customers, data_for, decisions, onnx_session
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from user_classes import ByWidth

import softhull
from softhull import SVC, SVDD, SVR, LinearSVC, NuSVC, NuSVR, ReducedSet, SearchCV

CASES = [
    (SVC(probability=True, random_state=0), 2),
    (NuSVC(probability=True, random_state=0), 4),
    (SVC(kernel="linear"), 3),
    (SVC(multi_class="ovr", kernel="laplacian"), 3),
    (NuSVR(), 2),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("inner", [SVC(), SVR()], ids=str)
def test_scikit_learn_s_checks(inner):
    # The choice of vectors takes repeated rows and weighted ones in different orders.
    failed = [
        r["check_name"]
        for r in check_estimator(ReducedSet(inner), on_fail=None)
        if r["status"] == "failed"
    ]
    assert [name for name in failed if "sample_weight_equivalence" not in name] == []


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, pd.DataFrame])
@pytest.mark.parametrize(("inner", "classes"), CASES, ids=str)
def test_it_is_stored_and_exported(inner, classes, form, tmp_path):
    X, y = data_for(inner, 300, classes=classes)
    model = make_pipeline(StandardScaler(with_mean=False), ReducedSet(inner, 12)).fit(form(X), y)
    softhull.save(model, tmp_path / "m")
    assert b"softhull." not in pickle.dumps(model) and not hasattr(inner, "certificate_")
    for copy in softhull.load(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        assert repr(copy) == repr(model) and copy[-1].certificate_ == model[-1].certificate_
        assert_array_equal(decisions(copy, form(X)), decisions(model, form(X)))
    session = onnx_session(softhull.to_onnx(model).SerializeToString())
    found = session.run(None, {"X": X.astype("f")})
    assert_allclose(found[0].ravel(), model.predict(form(X)), atol=1e-3)
    if hasattr(model, "predict_proba"):
        assert_allclose(found[1], model.predict_proba(form(X)), atol=1e-3)


def test_skl2onnx(skl2onnx):
    X, y = data_for(SVC(), 200, classes=3)
    graph = skl2onnx.to_onnx(model := ReducedSet(SVC(), 9).fit(X, y), X[:1])
    assert_array_equal(
        onnx_session(graph.SerializeToString()).run(None, {"X": X})[0], model.predict(X)
    )


@pytest.mark.parametrize("wrap", [lambda m: m, make_pipeline, OneVsRestClassifier])
def test_search(wrap):
    X, y = data_for(SVC(), 200)
    model = wrap(ReducedSet(SVC(), 8))
    (name,) = (name for name in model.get_params() if name.endswith("n_vectors"))
    assert SearchCV(model, {name: [1, 12]}, cv=3).fit(X, y).best_params_ == {name: 12}
    assert SearchCV(model, cv=2).fit(100 * X, y).best_score_ > 0.8


def test_a_memory_map_is_used_in_place_and_threads_change_nothing(tmp_path):
    X, y = data_for(SVC(), 300_000, 40)
    np.save(tmp_path / "X.npy", X)
    X, weight = np.load(tmp_path / "X.npy", mmap_mode="r"), np.arange(300_000) % 9
    tracemalloc.start()
    try:
        model = ReducedSet(SVC(n_jobs=2), 60).fit(X, y, weight)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.75 * X.nbytes and model.certificate_.converged
    one, two = (ReducedSet(SVC(n_jobs=n), 60).fit(X[:9000], y[:9000]).dual_coef_ for n in (1, 2))
    assert_array_equal(one, two)


@pytest.mark.usefixtures("fine_clock")
def test_max_time_and_the_progress_bar(capsys):
    X, y = data_for(SVC(), 5000)
    with pytest.warns(ConvergenceWarning, match="ran out of time"):
        model = ReducedSet(SVC(max_time=1e-9, verbose=True), 40).fit(X, y)
    assert model.certificate_.reason == "max_time" and "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "message"),
    [
        *((ReducedSet(SVC(), count), "n_vectors") for count in (0, 2.5, 10**6, None)),
        *(
            (ReducedSet(other), "takes softhull's SVC")
            for other in (svm.SVC(), SVDD(), LinearSVC())
        ),
        (ReducedSet(make_pipeline(SVC())), "takes the SVM's place"),
        (ReducedSet(ByWidth()), "own fit"),
        (ReducedSet(SVC(kernel="precomputed")), "built-in kernel"),
        (ReducedSet(SVC(kernel=np.inner)), "built-in kernel"),
        (ReducedSet(SVC(C=np.inf)), "finite C"),
        (ReducedSet(SVC(C=-1)), "'C' parameter"),
        (ReducedSet(NuSVC(nu=1)), "infeasible"),
        (ReducedSet(SVC(kernel="sigmoid", gamma=0.01, coef0=-5)), "span no model"),
    ],
)
def test_misuse(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(*data_for(SVC(), 121))
    with pytest.raises(NotFittedError):
        clone(model).predict([[1.0]])


def test_targets_within_the_tube():
    X, _ = data_for(SVR())
    assert_allclose(ReducedSet(SVR(), 5).fit(X, np.full(len(X), 3.0)).predict(X), 3, atol=0.1)


@pytest.mark.parametrize("flags", ["-t Bought --probability", "-t City --nu 0.6", "-t Spent"])
def test_the_command(flags, command):
    Path("t.csv").write_text(as_csv(customers(300)), "utf-8")
    done = command(f"softhull train t.csv -o m --vectors 12 --json --report r.html {flags}")
    facts = json.loads(done.out)
    assert facts["support_vectors"] == 12 and facts["certificate"]["reason"] == "restricted"
    assert "not the exact SVM" in command("softhull inspect m").out
    assert "not the exact SVM" in Path("r.html").read_text("utf-8")
    found = json.loads(command("softhull evaluate m t.csv --json").out)
    assert (
        found[found["metric"]] > 0.75
        and len(command("softhull predict m t.csv").out.split("\n")) == 302
    )
    command("softhull export m -o m.onnx")
    assert "vectors are shared" in command("softhull export m -o m.libsvm", 1).err
    assert "--vectors is for" in command("softhull train t.csv --task novelty --vectors 5", 1).err
