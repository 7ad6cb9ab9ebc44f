"""Proven bounds on the least usable nu of a pair of classes, for any kernel."""

import math
from dataclasses import replace
from typing import NamedTuple

from softhull.engine.kernels.matrix import KernelMatrix
from softhull.engine.settings import Settings
from softhull.engine.training.decomposition import Subproblem
from softhull.engine.training.formulations.cost_path import CostPath, Stage
from softhull.engine.training.formulations.nu_classification import NuClassification
from softhull.engine.training.formulations.nu_limits import linear_limit, most_nu, separate_above

_CLIMBING = 0.55  # of the allowed work; the last stage overruns, and exact passes follow


class Bracket(NamedTuple):
    overlapping: float  # up to this nu, the hulls are within the resolution
    separate: float  # above this nu, they are further apart
    resolution: float  # relative to the longest row in feature space; 0 if exact


def bracket(
    matrix: KernelMatrix, part: Subproblem, settings: Settings, resolution: float, fits: float
) -> Bracket:
    """Bracket the limit at `resolution`, or at the finest that about `fits` ordinary fits reach."""
    exact = linear_limit(matrix, part, settings)
    if exact is not None:
        return Bracket(exact, exact, 0.0)
    radius = math.sqrt(float(matrix.diagonal.max())) or 1.0
    tau = resolution * radius
    path = CostPath(matrix, part, replace(settings, polish=False))
    stages: list[Stage] = []
    for stage in path.climb(_CLIMBING * fits, tol=0.01):
        stages = [*stages[-1:], stage]
        if stage.distance <= tau:
            break
    last = stages[-1]
    if last.distance <= tau and len(stages) == 1:  # Only a nu above an ordinary fit's can work.
        widest = NuClassification(most_nu(part)).solve_at(matrix, part, settings)
        return Bracket(last.nu, max(last.nu, separate_above(widest, tau)), resolution)
    for _ in range(4):  # narrow in on the C at which the distance is tau
        left = path.patience(_CLIMBING * fits) - path.work
        if last.distance > tau or stages[0].nu - last.nu < 1e-3 or left < 0:
            break
        middle = path.at(math.sqrt(stages[0].C * last.C), max_work=left)
        stages[middle.distance <= tau] = middle
        last = stages[-1]
    if last.distance > tau and not last.separated:
        last = last if last.converged else stages[0]
        tau = last.distance
    overlapping = last.nu if last.distance <= tau else 0.0
    separate = min(separate_above(stage.solved, tau) for stage in stages)
    return Bracket(overlapping, max(overlapping, separate), tau / radius)
