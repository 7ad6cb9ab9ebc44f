"""How the fits of a search or a study are limited and scored, and what is kept of each."""

import math
import time
import traceback
import warnings
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator

from softhull._sklearn import Scorer
from softhull.engine import certificate
from softhull.engine.certificate import Reason
from softhull.engine.models.model import Model
from softhull.engine.settings import Settings
from softhull.engine.training.functions import Fit
from softhull.model_selection.folds import Scored
from softhull.model_selection.recording import Recorded

EXACT_UP_TO = 1000  # rows; with so few, one prediction shows in a score, and polishing is cheap

# A number, or one for each metric by name. That of a failure is the user's `error_score`.
Score: TypeAlias = Any


class Outcome(NamedTuple):
    scores: dict[str, Score]  # by part of the fold; empty if the fit failed or was cut off
    fit_time: float = 0.0
    score_time: float = 0.0
    work: float = 0.0  # of the hardest pair of classes
    error: str = ""
    warning: str = ""
    earlier: Model | None = None
    support: float = 0.0  # the share of the rows that are support vectors


@dataclass(frozen=True)
class Rules:
    scorer: Scorer | None  # None if nothing is scored
    custom: bool  # whether the scorer may look at more than the predictions
    error_score: float | str
    metrics: tuple[str, ...] = ()  # of a scorer that gives several
    deadline: float = math.inf
    tol: float = 0.0  # the least to use
    max_work: float = math.inf
    keep: bool = False  # the models, for later chains to start from
    # The methods whose answers on the test rows are kept, as `Recorded`, in place of a score.
    recorded: tuple[str, ...] = ()
    # Whether each fit is polished as `fit` would, and each fold serves just once, as in a study.
    once: bool = False

    def limited(self, settings: Settings, rows: int) -> Settings:
        return replace(
            settings,
            tol=max(settings.tol, self.tol),
            polish=self.once or (rows <= EXACT_UP_TO and not self.tol),
            deadline=min(settings.deadline, self.deadline),
            max_work=self.max_work,
        )

    def cut_off(self, fit: Fit) -> bool:
        reasons = certificate.reasons(certificate.table_of(fit.model.certificate))
        late = Reason.MAX_TIME in reasons and time.monotonic() > self.deadline
        return late or (Reason.STALLED in reasons and fit.work > self.max_work)

    def failure(self, error: Exception) -> Outcome:
        if self.error_score == "raise":
            raise error
        return Outcome({}, error=f"{type(error).__name__}: {error}")

    def judged(self, model: BaseEstimator, part: str, rows: Scored) -> Score:
        """What is kept of a model's answers on one part of a fold."""
        if part == "test" and self.recorded:
            return Recorded.of(model, rows.X, self.recorded)
        return self.score(model, rows)

    def score(self, model: BaseEstimator, rows: Scored) -> Score:
        assert self.scorer
        try:
            found = self.scorer(model, rows.X, *([] if rows.y is None else [rows.y]), **rows.params)
        except Exception:
            return self.failed_score()
        if not isinstance(found, dict):
            return _number(found)
        # scikit-learn's scorer of several metrics gives the traceback of one that failed.
        return {
            name: self.failed_score(score)
            if self.metrics and isinstance(score, str)
            else _number(score)
            for name, score in found.items()
        }

    def failed_score(self, details: str = "") -> Score:
        """With no details, for the exception that is being handled."""
        if self.error_score == "raise" and not details:
            raise
        details = details or traceback.format_exc()
        warnings.warn(f"Scoring failed, and gives {self.error_score}.\n{details}", stacklevel=2)
        return self.error_score


def _number(score: Score) -> Score:
    score = score.item() if hasattr(score, "item") and np.size(score) == 1 else score
    if not isinstance(score, Number):
        raise ValueError(f"scoring must return a number, not {score!r:.60}.")
    return score
