"""The kernel interface and its implementations. Internal."""

import os

from softhull import _core

if _forced := os.environ.get("SOFTHULL_CPU"):
    if _forced.lower() not in _core.levels():
        raise ValueError(f"SOFTHULL_CPU is {_forced!r}, but this CPU runs only {_core.levels()}.")
    _core.set_level(_forced.lower())
