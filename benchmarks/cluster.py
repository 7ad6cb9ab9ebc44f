"""One fit on two one-thread Dask workers beside two local threads, and what travels."""

import argparse
import pickle
from pathlib import Path
from typing import Any
from unittest import mock

import dask.array as da
import numpy as np
from contestant import best_time
from distributed import Client
from workloads import WORKLOADS

import softhull
from softhull import _core
from softhull.engine.devices import shards


def traffic(model: Any, X: Any, y: Any) -> tuple[int, int, int, int]:
    """Rounds, round trips, and bytes out and back, apart from sending the data."""
    ask, sizes = shards._ask, []

    def counting(keepers: Any, function: Any, each: Any) -> Any:
        answers = ask(keepers, function, each)
        sizes.append([sum(len(pickle.dumps(one)) for one in part) for part in (each, answers)])
        return answers

    with (
        mock.patch.object(shards, "_ask", counting),
        mock.patch.object(_core, "smo", side_effect=_core.smo) as smo,
    ):
        model.fit(X, y)
    return smo.call_count, len(sizes), *np.sum(sizes, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="cod_rna_all", choices=WORKLOADS)
    parser.add_argument("--data", type=Path, help="the folder of .npz files")
    parser.add_argument("--relayed", action="store_true", help="call workers through the scheduler")
    given = parser.parse_args()
    workload = WORKLOADS[given.workload]
    data, kind = workload.load(given.data), getattr(softhull, workload.estimator)
    local, spread = kind(**workload.params, n_jobs=2), kind(**workload.params, device="dask")
    alone = best_time(lambda: local.fit(data.X, data.y), 10)
    print(f"Two local threads: {alone:.2f} s")
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        client.direct_to_workers = not given.relayed
        lazy = da.from_array(data.X, chunks=(len(data.y) // 16, -1)).persist()
        for title, X in (("NumPy array", data.X), ("Dask array", lazy)):
            seconds = best_time(lambda X=X: spread.fit(X, data.y), 15)
            rounds, trips, out, back = traffic(spread, X, data.y)
            drift = abs(spread.certificate_.dual / local.certificate_.dual - 1)
            print(
                f"{title}: {seconds:.2f} s, {seconds / alone:.2f} times as long; the objective "
                f"differs by {drift:.0e}\n  {rounds} rounds, with {trips} round trips; for each "
                f"trip {1e3 * (seconds - alone) / trips:.0f} ms of overhead, "
                f"{out / trips / 1e3:.0f} kB out and {back / trips / 1e3:.0f} kB back"
            )


if __name__ == "__main__":
    main()
