"""Choosing the span: an exact fit of some rows, and the vectors that best express its normals."""

import math
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from softhull import _linalg
from softhull._arrays import Numeric, dense
from softhull.engine.devices.base import CPU, Device
from softhull.engine.kernels.base import BuiltInKernel
from softhull.engine.models.model import Model
from softhull.engine.models.standard import support_vectors_of
from softhull.engine.settings import Settings
from softhull.engine.solvers.restricted.span import Basis, Span
from softhull.engine.training.data import TrainingData
from softhull.engine.training.formulations.base import Formulation
from softhull.engine.training.kernel.space import KernelSpace
from softhull.engine.training.reduced import selection
from softhull.engine.training.reduced.solver import SpanSolver, starts_of
from softhull.engine.training.space import Space
from softhull.engine.training.trainer import Trainer

# The exact fit takes so many rows for each vector, within these bounds. Its tolerance matters
# little, since it only guides the choice.
_PILOT_ROWS = 25
_LEAST_PILOT = 3000
_MOST_PILOT = 50_000
_PILOT_TOL = 0.02
_PILOT_SHARE = 0.3  # of the progress, and of the time


@dataclass(frozen=True)
class ReducedSpace(Space):
    """Models in the span of at most so many vectors, which are chosen anew for each fit."""

    kernel: BuiltInKernel
    vectors: int
    device: Device

    refits_in_place = False  # The vectors fit the rows that chose them.

    def solver(
        self, formulation: Formulation, data: TrainingData, settings: Settings
    ) -> SpanSolver:
        if not formulation.is_just_its_loss():
            raise TypeError(f"A reduced set would skip {type(formulation).__name__}'s own steps.")
        first = settings.between(0, _PILOT_SHARE).with_share_of_time(_PILOT_SHARE)
        pilot = self._pilot(formulation, data, first)
        share = (SpanSolver.preparation - _PILOT_SHARE) / (1 - _PILOT_SHARE)
        basis = self._basis(pilot, settings.with_share_of_time(share))
        span = Span(basis, self.device.distribute(cast(Numeric, data.X)), self.device)
        values = CPU.evaluator(self.kernel, pilot.expansion.vectors, pilot.expansion.coef_matrix())
        projections = _linalg.solved_columns(basis.factor, values.sums(basis.vectors).T).T
        return SpanSolver(span, data, starts_of(pilot, projections))

    def _pilot(self, formulation: Formulation, data: TrainingData, settings: Settings) -> Model:
        size = max(min(_PILOT_ROWS * self.vectors, _MOST_PILOT), _LEAST_PILOT, 4 * self.vectors)
        sample = replace(data, fold=None)
        if len(data.rows) > size:
            # With equal weights, each row keeps its own. A light row, if drawn, stands for more.
            some, chance = data.sample(size)
            sample = data.subset(some)
            factors = np.maximum(size / len(data.rows) / chance, 1)
            sample = replace(sample, sample_weight=sample.sample_weight * factors)
        plain = replace(formulation, offset="margin").for_sample(sample)
        space = KernelSpace(self.kernel, data.X, sample.rows, settings.cache_bytes, self.device)
        rough = replace(
            settings, tol=max(settings.tol, _PILOT_TOL), polish=False, max_steps=math.inf
        )
        (fit,) = Trainer(space, rough).fit([plain], sample)
        expansion = support_vectors_of(fit.model)
        if len(expansion.support):
            return fit.model
        # Every function is a constant, which any vector serves.
        one_vector = replace(
            expansion,
            support=sample.rows[:1].astype(np.int32),
            support_vectors=cast(Numeric, data.X)[sample.rows[:1]].astype(np.float64),
            dual_coef=np.zeros((expansion.functions, 1)),
            packed=False,
            held_normals=None,
        )
        return replace(fit.model, expansion=one_vector)

    def _basis(self, pilot: Model, settings: Settings) -> Basis:
        normals = selection.Normals.of(pilot.expansion)
        pool = selection.candidates(pilot.expansion, self.vectors)
        chosen = selection.greedy(normals, pool, self.vectors)
        if not len(chosen):
            raise ValueError(
                f"No support vector has a positive K(x, x) under the {self.kernel.name} kernel, so "
                "they span no model. Scale the data, or raise coef0."
            )
        start = pool[chosen]
        moved = selection.moved(normals, start, settings) if len(chosen) == self.vectors else start
        if moved is start:
            return Basis(self.kernel, start)
        # Some of the vectors may have met.
        return Basis(self.kernel, moved[selection.greedy(normals, moved, self.vectors)])


@dataclass(frozen=True)
class SpanOfModel(Space):
    """The span of a fitted model's own vectors, in which it is audited."""

    model: Model

    def solver(
        self, formulation: Formulation, data: TrainingData, settings: Settings
    ) -> SpanSolver:
        expansion = support_vectors_of(self.model)
        basis = Basis(cast(BuiltInKernel, expansion.kernel), expansion.vectors)
        span = Span(basis, cast(Numeric, data.X), CPU)
        return SpanSolver(span, data, starts_of(self.model, dense(expansion.dual_coef)))
