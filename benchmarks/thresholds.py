"""What halving and doubling each of the solver's tuned thresholds does to the time of a fit."""

import argparse
import statistics
from pathlib import Path
from unittest import mock

from contestant import best_time
from workloads import WORKLOADS

import softhull
from softhull.engine.solvers.dual import active, iterate, rescue, smo, subsample

TUNED = {
    active: "ONE_BLOCK _SLOW_BLOCK WORKING_SET FRACTION KEEP SHRINK_TO",
    smo: "_SHRINK_EVERY _LEAST_ROUND _SLOW _LEAST_FREE _LEAST_SWEEP _DRIFT",
    subsample: "_FROM _THINNING _MOST_FREE _LOOSE_TOL _BAND_FOR_FREE _LEAST_BAND _STEPS",
    rescue: "_FIRST_CHOICE_FROM _FIRST_CHOICE_COST",
    iterate: "_FLOAT32_FROM",
}
SHARES = {"KEEP": 0.75, "SHRINK_TO": 0.95}  # which cannot double
NAMES = ["ijcnn1", "magic_nu", "mnist", "reuters", "housing_svr", "a9a_linear", "spambase_small"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data
    tasks = [(WORKLOADS[name], WORKLOADS[name].load(folder)) for name in NAMES]
    print(f"{'threshold':30}{'half':>7}{'double':>7}  (geometric mean of the change in time)")
    for module, names in TUNED.items():
        for name in names.split():
            usual = getattr(module, name)
            values, ratios = (usual, type(usual)(usual / 2), SHARES.get(name, 2 * usual)), []
            for workload, data in tasks:
                model, times = getattr(softhull, workload.estimator)(**workload.params), []
                for value in values:
                    with mock.patch.object(module, name, value):
                        times.append(best_time(lambda m=model, d=data: m.fit(d.X, d.y), 0.25))
                ratios.append([time / times[0] for time in times[1:]])
            half, double = map(statistics.geometric_mean, zip(*ratios, strict=True))
            print(
                f"{module.__name__.split('.')[-1] + '.' + name:30}{half:7.2f}{double:7.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
