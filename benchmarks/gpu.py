"""A PyTorch device beside this machine's CPU, on generated rows with 54 features."""

import argparse

import joblib
import numpy as np
import torch
from contestant import best_time
from workloads import Workload, clusters

from softhull import SVC

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--device", default="cuda", help="'cpu' runs the same code with no GPU")
    parser.add_argument("--cache-size", type=float, default=2000, help="megabytes for tiles")
    given = parser.parse_args()
    settings = {"gamma": 0.02, "cache_size": given.cache_size}
    for rows in given.rows:
        data, labels, seconds = Workload(clusters(54, 2, 0.45), rows).load(None), [], []
        for title, device in (
            (f"torch {given.device}", torch.device(given.device)),
            ("cpu", "cpu"),
        ):
            model = SVC(device=device, **settings).fit(data.X[:100], data.y[:100])  # start-up
            fit = best_time(lambda m=model, d=data: m.fit(d.X, d.y))
            predict = best_time(lambda m=model, d=data: m.predict(d.X_test), 1)
            seconds.append(fit)
            labels.append(model.predict(data.X_test))
            print(
                f"{rows:,} rows, {title}: fit {fit:.2f} s, predict {predict:.3f} s, "
                f"{len(model.support_):,} support vectors, gap {model.certificate_.gap:.1e}",
                flush=True,
            )
        print(f"  {np.count_nonzero(labels[0] != labels[1])} of {len(labels[0]):,} labels differ")
        print(f"  {seconds[1] / seconds[0]:.1f} times as fast as {joblib.cpu_count()} cores")
    print("The aim on an H100 is a million rows in 2 s, and ten times its machine's 16 cores.")
