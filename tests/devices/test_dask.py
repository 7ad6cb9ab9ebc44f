"""Fits on a cluster of worker processes on loopback."""

import json
import os
import signal
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from problems import ESTIMATORS, as_csv, counts_for, customers, data_for, decisions
from reference import BEYOND_LIBSVM
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from softhull import SVC, SVR, NuSVC, OneClassSVM, SearchCV, _core
from softhull.devices import shards

# Dask leaves sockets to a killed worker for the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


@pytest.fixture(scope="module")
def cluster():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, scheduler_port=0, **options) as running:
        yield running


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


def assert_same(ours, local, X):
    assert ours.certificate_.converged
    assert ours.certificate_.dual == pytest.approx(local.certificate_.dual, rel=1e-5)
    np.testing.assert_allclose(decisions(ours, X), decisions(local, X), atol=5e-3, rtol=1e-3)


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_every_model_is_that_of_one_machine(kind, kernel, client):
    X, y = data_for(kind(), 2400)
    weight = np.arange(2400) % 20 / 10
    local = kind(kernel=kernel).fit(X, y, weight)
    lazy = [None if a is None else da.from_array(a, chunks=700) for a in (X, y, weight)]
    ours = kind(kernel=kernel, device="dask").fit(*lazy)
    assert_same(ours, local, X)
    np.testing.assert_array_equal(ours.support_vectors_, X[ours.support_])


@pytest.mark.parametrize("kernel", BEYOND_LIBSVM)
def test_the_kernels_of_counts(kernel, client):
    X, y = counts_for(SVC(), 2400)
    weight = np.arange(2400) % 3
    local = SVC(kernel=kernel).fit(X, y, weight)
    ours = SVC(kernel=kernel, device="dask").fit(da.from_array(X, chunks=700), y, weight)
    assert ours.gamma_ == pytest.approx(local.gamma_, rel=1e-12)
    assert_same(ours, local, X)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_many_classes_from_local_data(form, client):
    X, y = data_for(SVC(), 4500, 10, classes=3)
    X[np.abs(X) < 1] = 0
    parameters = {"kernel": "poly", "coef0": 1, "offset": "bayes"}
    assert_same(SVC(**parameters, device="dask").fit(form(X), y), SVC(**parameters).fit(X, y), X)


def test_the_workers_hold_the_rows_and_compute(client, monkeypatch):
    X, y = data_for(SVC(), 20_000)
    X[:, 0] += 2 * (y == 0)
    local, fetched, computed = SVC().fit(X, y), [], []
    take, product = shards.DaskRows.__getitem__, _core.product
    monkeypatch.setattr(
        shards.DaskRows, "__getitem__", lambda s, rows: fetched.extend(rows) or take(s, rows)
    )
    monkeypatch.setattr(_core, "product", lambda *a: computed.append(len(a[2])) or product(*a))
    ours = SVC(device="dask").fit(da.from_array(X, chunks=(3000, 2)), y)
    assert len(set(fetched)) < len(X) / 2 and max(computed, default=0) < len(X) / 8
    assert_same(ours, local, X[:500])


def test_prediction_is_lazy(client):
    X, y = data_for(SVC(), classes=3)
    model = SVC(probability=True).fit(X, np.array(list("abc"))[y])
    lazy, detector = da.from_array(X, chunks=((50, 0, 70), 2)), OneClassSVM().fit(X)
    methods = (
        model.predict,
        model.decision_function,
        model.predict_log_proba,
        detector.score_samples,
    )
    pairs = [(method(lazy), method(X)) for method in methods]
    model.fit(X[:60], y[:60] % 2)
    for found, expected in pairs:
        assert found.chunks[0] == (50, 0, 70) and found.shape == expected.shape
        assert found.compute().ravel().tolist() == pytest.approx(expected.ravel().tolist())
    unreadable = lazy.map_blocks(lambda block: 1 / 0, meta=X[:0])
    assert model.predict(unreadable).shape == (120,)


@pytest.mark.parametrize("form", [np.array, da.from_array])
def test_search_spreads_its_chains(form, client, monkeypatch):
    X, y = data_for(SVR(), 300)
    grid = {
        "svr__C": [0.1, 1, 10],
        "svr__gamma": [0.1, 1],
        "standardscaler__with_std": [True, False],
    }

    def search(device, X, grid):
        return SearchCV(make_pipeline(StandardScaler(), SVR(device=device)), grid, refit=False).fit(
            X, y
        )

    expected = [search("cpu", X, given) for given in (grid, None)]
    monkeypatch.delattr(_core, "smo")
    for given, local in zip((grid, None), expected, strict=True):
        found = search("dask", form(X), given)
        assert found.best_params_ == local.best_params_
        np.testing.assert_allclose(
            *(s.cv_results_["mean_test_score"] for s in (found, local)), atol=1e-6
        )


def test_a_failed_candidate_is_reported(client):
    X, y = data_for(SVC(), classes=3)
    with pytest.warns(FitFailedWarning, match="infeasible"):
        search = SearchCV(NuSVC(device="dask"), {"nu": [0.3, 0.99]}).fit(X, y > 0)
    assert search.best_params_ == {"nu": 0.3}


def test_the_command_line(cluster, command):
    Path("t.csv").write_text(as_csv(customers()), "utf-8")
    lines = (
        f"softhull train t.csv -t Bought --json {f}"
        for f in ("", f"--scheduler {cluster.scheduler_address}")
    )
    local, ours = (json.loads(command(line).out) for line in lines)
    assert (ours["parameters"], ours["held_out"]) == (local["parameters"], local["held_out"])


def test_errors(client, monkeypatch):
    X, y = data_for(SVC())
    with pytest.raises(ValueError, match="NaN"):
        SVC(device="dask").fit(da.from_array(np.where(X > 3, np.nan, X), chunks=50), y)
    with pytest.raises(ValueError, match="Negative values"):
        SVC(device="dask", kernel="chi2").fit(da.from_array(X, chunks=50), y)
    monkeypatch.setattr(shards, "_WAIT_FOR_WORKERS", 0.1)
    monkeypatch.setattr(client, "nthreads", dict)
    with pytest.raises(ConnectionError, match="no worker"):
        SVC(device="dask").fit(X, y)


def test_without_a_client_or_a_package(monkeypatch):
    X, y = data_for(SVC())
    with pytest.raises(ValueError, match=r"needs a dask\.distributed\.Client"):
        SVC(device="dask").fit(X, y)
    for package, device, extra in (("distributed", "dask", "dask"), ("torch", "cuda", "gpu")):
        monkeypatch.setitem(sys.modules, package, None)
        with pytest.raises(ImportError, match=rf"softhull\[{extra}\]"):
            SVC(device=device).fit(X, y)


@pytest.mark.parametrize("form", [np.array, lambda X: da.from_array(X, chunks=2000)])
def test_a_worker_is_killed_in_mid_fit(form, client, monkeypatch):
    X, y = data_for(SVC(), 6000)
    victim, rounds, smo = min(client.run(os.getpid).values()), [], _core.smo
    local = SVC().fit(X, y)

    def killing(*arguments):
        rounds.append(None)
        if len(rounds) == 2:
            os.kill(victim, signal.SIGKILL)
        return smo(*arguments)

    monkeypatch.setattr(_core, "smo", killing)
    assert_same(SVC(device="dask").fit(form(X), y), local, X)
    assert len(rounds) > 3 and victim not in client.run(os.getpid).values()
