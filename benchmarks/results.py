"""The latest measurements, which `page.py` turns into the tables of docs/performance.md."""

import json
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parents[1] / "build" / "benchmarks"


def store(table: str, row: str, figures: dict[str, Any]) -> None:
    (FOLDER / table).mkdir(parents=True, exist_ok=True)
    (FOLDER / table / f"{row}.json").write_text(json.dumps(figures, indent=1), "utf-8")


def record(table: str, row: str, figures: dict[str, float]) -> None:
    """Store them and print them."""
    store(table, row, figures)
    print(f"{row:24}", *(f"{key} {value:<9.4g}" for key, value in figures.items()), flush=True)


def stored(table: str) -> dict[str, Any]:
    paths = sorted((FOLDER / table).glob("*.json"))
    return {path.stem: json.loads(path.read_text("utf-8")) for path in paths}
