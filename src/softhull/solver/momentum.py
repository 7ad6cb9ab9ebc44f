"""Nesterov's acceleration, between sweeps of pair steps.

When C is large, the free variables drift along directions of little curvature, which pair steps
follow only slowly. Repeating a growing share of the last sweep's move carries them along, and the
next sweep mends the small errors of that. The share starts again whenever the objective has risen.
"""

import numpy as np

from softhull._arrays import Floats, Indices
from softhull.solver.problem import bring_to_sum


class Momentum:
    def __init__(self, value: Floats) -> None:
        self._last = value.copy()  # of all variables, at the end of the last sweep
        self._sweeps = 0
        self.gain = 0.0  # by which the objective has fallen since then

    def push(
        self, variables: Indices, value: Floats, lower: Floats, upper: Floats, split: int
    ) -> Floats:
        """End a sweep, and return the point from which to start the next."""
        self._sweeps = self._sweeps + 1 if self.gain > 0 else 0
        move = (value - self._last[variables]) * ((value > lower) & (value < upper))
        self._last[variables], self.gain = value, 0.0
        ahead = value + self._sweeps / (self._sweeps + 3) * move
        np.minimum(np.maximum(ahead, lower), upper, out=ahead)
        for group in (slice(0, split), slice(split, None)):
            bring_to_sum(ahead[group], lower[group], upper[group], float(value[group].sum()))
        return ahead
