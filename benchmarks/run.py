"""Compare softhull with its peers. Run it with nothing else running."""

import argparse
import importlib.util
import json
import statistics
import subprocess
import sys
from pathlib import Path

from contestant import CONTESTANTS
from results import store
from workloads import GENERATED, GROUPS, STANDARD, WORKLOADS

Results = dict[str, dict[str, float]]  # by contestant

COLUMNS = {
    "fit": ("fit s", ".4f"),
    "predict": ("predict s", ".4f"),
    "memory": ("peak MB", ".0f"),
    "score": ("score", ".4f"),
    "gap": ("gap", ".1e"),
    "objective": ("objective", ".7g"),
    "support": ("SVs", "d"),
    "floors": ("floors", ".1f"),
}


def run(contestant: str, name: str, folder: Path | None, timeout: float) -> dict[str, float] | str:
    """The measurements, or why there are none."""
    command = [sys.executable, Path(__file__).with_name("contestant.py"), contestant, name]
    try:
        done = subprocess.run(
            [*command, *([folder] if folder else [])],
            capture_output=True,
            text=True,
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        return f"not finished after {timeout:g} s"
    if done.returncode:
        return f"failed with status {done.returncode}: " + "".join(done.stderr.splitlines()[-1:])
    return json.loads(done.stdout.splitlines()[-1])


def speed_up(results: Results, task: str) -> float | None:
    peers = [result[task] for name, result in results.items() if name != "softhull"]
    return min(peers) / results["softhull"][task] if peers and "softhull" in results else None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of: {', '.join([*GROUPS, *WORKLOADS])}")
    parser.add_argument(
        "--data", type=Path, help="the folder of .npz files; without it, generated data"
    )
    parser.add_argument(
        "--skip", action="append", default=[], choices=CONTESTANTS, help="leave out a contestant"
    )
    parser.add_argument("--timeout", type=float, default=900, help="seconds for each process")
    parser.add_argument("--json", type=Path, help="also write the measurements to this file")
    arguments = parser.parse_args()
    named = [each for name in arguments.workloads for each in GROUPS.get(name, [name])]
    arguments.workloads = named or list(STANDARD if arguments.data else GENERATED)
    for name in arguments.workloads:
        if name not in WORKLOADS:
            parser.error(f"there is no workload {name!r}")
        source = WORKLOADS[name].source
        if isinstance(source, str) and not (
            arguments.data and (arguments.data / f"{source}.npz").exists()
        ):
            parser.error(f"{name} needs {source}.npz in the folder given by --data")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    contestants = [name for name in CONTESTANTS if name not in arguments.skip]
    for name in [n for n in contestants if not importlib.util.find_spec(CONTESTANTS[n].package)]:
        print(f"{CONTESTANTS[name].package} is not installed, so {name} does not take part.")
        contestants.remove(name)
    print(
        f"{'workload':20}{'contestant':11}"
        + "".join(f"{title:>10}" for title, _ in COLUMNS.values())
    )
    table: dict[str, Results] = {name: {} for name in arguments.workloads}
    for name, results in table.items():
        for contestant in contestants:
            if contestant not in ("softhull", *WORKLOADS[name].peers):
                continue
            r = run(contestant, name, arguments.data, arguments.timeout)
            if not isinstance(r, str):
                results[contestant] = r
                r = "".join(
                    f"{r[key]:10{style}}" if key in r else " " * 10
                    for key, (_, style) in COLUMNS.items()
                )
            print(f"{name:20}{contestant:11}{r}", flush=True)
        store("workloads", name, results)
        if arguments.json:
            arguments.json.write_text(json.dumps(table, indent=1))

    ratios = {
        name: (speed_up(r, "fit"), speed_up(r, "predict"))
        for name, r in table.items()
        if speed_up(r, "fit")
    }
    if ratios:
        # The faster peer has no one-class model, so those workloads would flatter the mean.
        counted = [r for name, r in ratios.items() if WORKLOADS[name].estimator != "OneClassSVM"]
        ratios["geometric mean"] = tuple(
            map(statistics.geometric_mean, zip(*(counted or ratios.values()), strict=True))
        )
        print(f"\n{'over the fastest peer':22}{'fit':>8}{'predict':>9}")
        for name, (fit, predict) in ratios.items():
            print(f"{name:22}{fit:7.1f}x{predict:8.1f}x")
    return int("softhull" in contestants and any("softhull" not in r for r in table.values()))


if __name__ == "__main__":
    sys.exit(main())
