"""Choosing among the candidates, and their parameters, on held-out rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.metrics import accuracy_score, check_scoring, make_scorer
from sklearn.pipeline import Pipeline

from softhull._arrays import Floats, Labels
from softhull._sklearn import Arguments
from softhull.automatic.candidates import Candidate, candidates, deviation
from softhull.automatic.encoder import LearnedEncoder
from softhull.automatic.rows import Pair, Rows, among, distinct, first_few, own_folds, usable
from softhull.automatic.wishes import Clock, Wishes
from softhull.encoding.columns import Encoder
from softhull.estimators.common import Estimator
from softhull.estimators.labels import ClassWeight, class_factors
from softhull.estimators.running import Supervision, supervised
from softhull.model_selection.metrics import needs_probabilities
from softhull.model_selection.search_cv import SearchCV

LEAST_ROWS = 6  # that are distinct

# These are tuned.
_MOST_ROWS = 100_000  # on which an encoder is fitted
_RACE_ROWS = 2000  # on which plain candidates are compared, or so many for each class
_RACE_ROWS_PER_CLASS = 40
_LEARNED_ROWS = 3000  # on which learned ones are, if there are no others
_TUNING_ROWS = 20_000  # on which a plain winner is then tuned
_RACE_HELD_OUT = 600  # rows, which are enough to tell candidates apart
_TUNING_HELD_OUT = 4000
_COST_FACTORS = 1.0, 3.0  # on the C that a learned metric suggests
_MOST_COST = 100.0  # in deviations of the target
_TUBE = 0.3  # of the held-out error
_ROUGHER = 8  # times its tolerance, for a fit that is only scored
_HOPELESS = 1.02  # times the error of an earlier metric, with which a later one is not tried
_CLEARLY = 0.5  # standard errors, by which a later candidate must be better


class Choice(NamedTuple):
    encoder: Encoder  # fitted
    svm: Estimator  # not fitted
    search: SearchCV  # in which the SVM's parameters won


class Folding(NamedTuple):
    """The user's folds, or their number. With neither, a few of five are used."""

    pairs: Sequence[Pair] | None = None
    folds: int | None = None
    just_enough: bool = False  # whether only the first few of the pairs are used


@dataclass(frozen=True)
class _Trial:
    candidate: Candidate  # with a fitted encoder, and the best parameters
    search: SearchCV
    score: float
    error: float  # the score's standard error, roughly

    def beats(self, earlier: "_Trial") -> bool:
        if math.isnan(earlier.score):  # The time was up before it had any.
            return not math.isnan(self.score)
        return self.score > earlier.score + _CLEARLY * earlier.error


def choose(
    given: Rows,
    folding: Folding,
    wishes: Wishes,
    clock: Clock,
    progress: Callable[[float], None] | None,
) -> Choice:
    chooser = _Chooser(given, folding, wishes)
    rivals = chooser.rivals
    best: _Trial | None = None
    # The fits of the searches are only scored, so their warnings are nobody's concern.
    with supervised(Supervision.as_they_are()):
        for k, candidate in enumerate(rivals):
            if best and clock.is_up():
                break
            trial = chooser.tried(candidate, Clock(clock.share(1.5 / (len(rivals) - k + 1))))
            if trial and (not best or trial.beats(best)):
                best = trial
            if progress:
                progress((k + 1) / (len(rivals) + 1))
        assert best
        if not clock.is_up():
            best = chooser.refined(best, clock)
    encoder, svm = best.candidate
    if wishes.probability:
        svm.set_params(probability=True)
    return Choice(encoder, svm, best.search)


class _Chooser:
    def __init__(self, given: Rows, folding: Folding, wishes: Wishes) -> None:
        self._rows, self._sources = distinct(given, _MOST_ROWS, wishes.seed)
        self._folding = folding
        self._wishes = wishes
        self._least_error = math.inf  # of the metrics so far
        if len(self._rows) < LEAST_ROWS:
            raise ValueError(
                f"Choosing a model takes at least {LEAST_ROWS} distinct rows with weight, but "
                f"n_samples = {len(self._rows)}."
            )
        self.rivals = candidates(self._rows, wishes)
        self._all_learned = all(isinstance(each.encoder, LearnedEncoder) for each in self.rivals)
        classes = len(np.unique(self._rows.y)) if given.classifies else 0
        size = _LEARNED_ROWS if self._all_learned else _RACE_ROWS
        self._race_rows = max(size, _RACE_ROWS_PER_CLASS * classes)

    def _sample(self, size: int, held_out: int) -> tuple[Rows, list[Pair]]:
        """The first rows and their folds. The user's folds may need all rows to be usable."""
        rows = self._rows.take(np.arange(min(size, len(self._rows))))
        folding = self._folding
        if folding.pairs is None:
            pairs = usable(own_folds(rows, folding.folds or 5, self._wishes.seed), rows)
        else:
            pairs = usable(among(folding.pairs, self._sources[: len(rows)]), rows)
        if pairs:
            few = folding.just_enough or (folding.pairs is None and not folding.folds)
            return rows, first_few(pairs, held_out) if few else pairs
        if len(rows) < len(self._rows):
            return self._sample(4 * size, held_out)
        raise ValueError(
            "No rows can be held out to choose a model on. That takes two groups, and for a "
            "classifier two classes on the training side and a class with several rows."
        )

    def tried(self, candidate: Candidate, clock: Clock) -> _Trial | None:
        """None for a candidate that has no chance."""
        rows, pairs = self._sample(self._race_rows, _RACE_HELD_OUT)
        encoder = clone(candidate.encoder)
        svm = clone(candidate.svm)
        if not isinstance(encoder, LearnedEncoder):
            encoder.fit(self._rows.X)
            return self._searched(Candidate(encoder, svm), None, rows, pairs, clock)
        encoder.max_time = clock.share(0.5 if self._all_learned else 0.5 / (1 + len(pairs)))
        encoder.fit(self._rows.X, self._rows.y, **self._of_encoder(self._rows))
        error = encoder.metric_.trial_error
        if error > _HOPELESS * self._least_error:
            return None
        self._least_error = min(self._least_error, error)
        cost = self._suggested(encoder, svm)
        grid = {"C": [factor * cost for factor in _COST_FACTORS]}
        return self._searched(Candidate(encoder, svm), grid, rows, pairs, clock)

    def refined(self, trial: _Trial, clock: Clock) -> _Trial:
        """A plain winner is tuned again, if there are more folds or many more rows for that."""
        if isinstance(trial.candidate.encoder, LearnedEncoder):
            return trial
        rows, pairs = self._sample(_TUNING_ROWS, _TUNING_HELD_OUT)
        if len(rows) < 1.5 * self._race_rows and len(pairs) <= trial.search.n_splits_:
            return trial
        better = self._searched(trial.candidate, None, rows, pairs, clock)
        return trial if clock.is_up() else better

    def _of_encoder(self, rows: Rows) -> Arguments:
        weight = np.ones(len(rows)) if rows.weight is None else rows.weight
        if rows.classifies:  # The encoder favours rare classes by itself, half-way.
            weight = weight * np.sqrt(_by_row(self._wishes.class_weight, rows.y, weight)) + 1e-300
        return {"sample_weight": weight, "units": rows.units}

    def _suggested(self, encoder: LearnedEncoder, svm: Estimator) -> float:
        """Give the SVM what the metric suggests, and return its C.

        A least-squares SVM's coefficient is its residual over the ridge, and C bounds a real one's.
        """
        rows = self._rows
        metric = encoder.metric_
        weight = 1.0 if rows.weight is None else float(rows.weight.mean())
        svm.set_params(gamma=1.0)
        if rows.classifies:
            return min(1 / metric.ridge, _MOST_COST) / weight
        unit = deviation(rows)
        # A tube would move a quantile outwards, wherever the spread is small beside it.
        tube = _TUBE if self._wishes.quantile == 0.5 else 0.0
        svm.set_params(epsilon=tube * metric.error * unit)
        return min(metric.error / metric.ridge, _MOST_COST) * unit / weight or 1.0

    def _searched(
        self,
        candidate: Candidate,
        grid: Arguments | None,
        rows: Rows,
        pairs: list[Pair],
        clock: Clock,
    ) -> _Trial:
        """With no grid, the search finds its own."""
        encoder, svm = candidate
        rough = clone(svm).set_params(tol=svm.tol * (_ROUGHER if grid else 1))
        if self._wishes.probability and self._wishes.scoring is not None:
            rough.set_params(
                probability=needs_probabilities(check_scoring(rough, self._wishes.scoring))
            )
        params: Arguments = {} if rows.weight is None else {"sample_weight": rows.weight}
        prefix = ""
        if grid and not self._all_learned:
            # Beside plain models it must not have seen the held-out rows, so each fold learns anew.
            prefix = "svm__"
            model = Pipeline([("encode", encoder), ("svm", rough)])
            X = rows.X
            params |= {f"encode__{name}": value for name, value in self._of_encoder(rows).items()}
        else:
            model = rough
            X = encoder.transform(rows.X)
        named = grid and {prefix + name: values for name, values in grid.items()}
        search = SearchCV(
            model, named, pairs, self._scoring(), refit=False, max_time=clock.share(1)
        )
        with sklearn.config_context(enable_metadata_routing=False):
            search.fit(X, rows.y, **params)
        best = {name.removeprefix(prefix): value for name, value in search.best_params_.items()}
        score = float(search.best_score_)
        held = sum(len(pair.test) for pair in pairs)
        tuned = Candidate(encoder, clone(svm).set_params(**best))
        return _Trial(tuned, search, score, _standard_error(score, held, rows.classifies))

    def _scoring(self) -> Any:
        """By default the classes count as their weights say, and errors as they are on any fold."""
        wishes = self._wishes
        if wishes.scoring is not None or wishes.quantile != 0.5:
            return wishes.scoring
        if not self._rows.classifies:
            return "neg_mean_squared_error"
        if isinstance(wishes.class_weight, dict):
            return make_scorer(_weighted_accuracy, class_weight=wishes.class_weight)
        return "balanced_accuracy" if wishes.class_weight else "accuracy"


def _by_row(class_weight: ClassWeight, y: Labels, weight: Floats) -> Floats:
    classes, labels = np.unique(y, return_inverse=True)
    totals = np.bincount(labels, weight).astype(np.float64)
    return class_factors(class_weight, classes.tolist(), totals, all_classes=False)[labels]


def _weighted_accuracy(
    y: Labels, predicted: Labels, class_weight: ClassWeight, sample_weight: Floats | None = None
) -> float:
    weight = np.ones(len(y)) if sample_weight is None else sample_weight
    return float(
        accuracy_score(y, predicted, sample_weight=weight * _by_row(class_weight, y, weight))
    )


def _standard_error(score: float, rows: int, classifies: bool) -> float:
    """As for a share of right answers, or else for a mean of squared errors. Any score will do."""
    if math.isnan(score):
        return 0.0
    shortfall = abs(score) if score <= 0 else abs(1 - score)
    return math.sqrt(shortfall / rows) if classifies else shortfall * math.sqrt(2 / rows)
