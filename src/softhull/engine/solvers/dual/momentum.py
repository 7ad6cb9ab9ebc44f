"""Nesterov's acceleration, between sweeps of pair steps.

When C is large, the free variables drift along directions of little curvature, which pair steps
follow only slowly. Repeating a growing share of the last sweep's move carries them along, and the
next sweep mends the small errors of that. The share starts again whenever the objective has risen.
After k sweeps the share is k / (k + 3), Nesterov's schedule, restarted as by O'Donoghue and Candes.
"""

import numpy as np

from softhull._arrays import Floats, Indices
from softhull.engine.solvers.dual.problem import bring_to_sum


class Momentum:
    def __init__(self, beta: Floats) -> None:
        self._last = beta.copy()  # of all variables, at the end of the last sweep
        self._sweeps = 0
        self.gain = 0.0  # by which the objective has fallen since then

    def note(self, beta: Floats) -> None:
        """Where all variables ended the sweep, if `push` was shown only some."""
        self._last[:] = beta

    def push(
        self, variables: Indices, beta: Floats, lower: Floats, upper: Floats, split: int
    ) -> Floats:
        """End a sweep, and return the point from which to start the next."""
        self._sweeps = self._sweeps + 1 if self.gain > 0 else 0
        move = (beta - self._last[variables]) * ((beta > lower) & (beta < upper))
        self._last[variables] = beta
        self.gain = 0.0
        ahead = beta + self._sweeps / (self._sweeps + 3) * move
        np.minimum(np.maximum(ahead, lower), upper, out=ahead)
        for group in (slice(0, split), slice(split, None)):
            bring_to_sum(ahead[group], lower[group], upper[group], float(beta[group].sum()))
        return ahead
