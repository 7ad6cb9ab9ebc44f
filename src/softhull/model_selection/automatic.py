"""The search with no grid: a scan, then a climb in which neighbours race the best so far."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier

from softhull._arrays import Floats, count_rows
from softhull.estimators import inputs
from softhull.model_selection import one_class
from softhull.model_selection.axes import Lattice, Point
from softhull.model_selection.folds import Data
from softhull.model_selection.trials import Params, Trials
from softhull.model_selection.wrappers import final_svm

NewTrials: TypeAlias = Callable[[BaseEstimator, Data], Trials]
Search: TypeAlias = Callable[[BaseEstimator, Data, NewTrials, frozenset[str]], Trials]

_EXPLORE_ON = 5000  # rows; each later stage has four times as many
_PATIENCE = 12  # times the best candidate's work, beyond which a fit is abandoned
_LEAST_WORK = 2e7  # nominal nanoseconds, which any fit may take
_MOST_ROUNDS = 30
_STRIDE = 4  # steps of C, across a plateau
_CLEARLY = 2  # deviations of the scores over the folds, by which two candidates clearly differ
_MORE_PATIENCE = 10  # for fits beyond a plateau


def search(
    estimator: BaseEstimator,
    data: Data,
    new_trials: NewTrials,
    fixed: frozenset[str],
) -> Trials:
    """Return the trials of the largest stage that had time to score a candidate on every fold."""
    climb = None
    for stage in _stages(data, is_classifier(estimator)):
        trials = new_trials(estimator, stage)
        if climb is None:
            lattice = Lattice(*final_svm(estimator), trials.svm_folds, len(data.splits), fixed)
            climb = _Climb(trials, lattice)
            climb.scan()
            climb.ascend(steps=(2, 1))
            if climb.cross_plateau():
                climb.ascend(steps=(2, 1))
            continue
        larger = _Climb(trials, climb.lattice)
        larger.start(climb.best)
        if math.isnan(larger.mean(larger.best)):
            break
        climb = larger
        climb.ascend(steps=(1,))
    assert climb is not None
    return climb.trials


def search_without_labels(
    estimator: BaseEstimator,
    data: Data,
    new_trials: NewTrials,
    fixed: frozenset[str],
) -> Trials:
    """For a one-class model. More rows allow a tighter boundary, so each stage walks on."""
    done: list[Trials] = []
    for stage in _stages(data, False):
        trials = new_trials(estimator, stage)
        if not done:
            lattice = Lattice(*final_svm(estimator), trials.svm_folds, len(data.splits), fixed)
            step = 0
        step = one_class.walk(trials, lattice, step)
        if done and np.isnan(trials.table()[0]).any():
            break
        done.append(trials)
    return done[-1]


def for_each_of(
    grid: Iterable[Params],
    search: Search,
    estimator: BaseEstimator,
    data: Data,
    new_trials: NewTrials,
) -> Trials:
    """Search for the SVM's parameters that each candidate of a grid leaves out.

    Scores on fewer rows cannot be compared, so a search that the time cut short of the first one's
    stage is left out.
    """
    found: list[tuple[Params, Trials]] = []
    for params in grid:
        candidate = clone(estimator).set_params(**clone(params, safe=False))
        prefix = final_svm(candidate)[1]
        fixed = frozenset(name.removeprefix(prefix) for name in params if name.startswith(prefix))
        try:
            trials = search(candidate, data, new_trials, fixed)
        except (TypeError, ValueError):  # Its fits then report the cause, or raise it.
            trials = new_trials(candidate, data)
            trials.run([trials.add({})], trials.every_fold)
        trials.forget_models(set(range(len(trials.params))))
        found.append((params, trials))
        if trials.out_of_time():
            break
    sizes = [len(trials.data.splits[0].train) for _, trials in found]
    scored = [k for k, (_, trials) in enumerate(found) if not np.isnan(trials.table()).all()]
    first = next(iter(scored), 0)
    merged = new_trials(estimator, found[first][1].data)
    for k, (params, trials) in enumerate(found):
        if sizes[k] == sizes[first] or k not in scored:
            merged.adopt(trials, params)
    return merged


def _stages(data: Data, stratified: bool) -> Iterator[Data]:
    """Nested subsamples, and then all rows. They thin the splits, and so respect any groups."""
    count = count_rows(data.X)
    size = _EXPLORE_ON
    if count >= 2 * size:
        rank = np.random.default_rng(0).random(count)
        if stratified and not inputs.has_columns(data.y):
            # A rare class keeps at least about 50 rows.
            _, labels, sizes = np.unique(np.ravel(data.y), return_inverse=True, return_counts=True)
            rank *= np.minimum(sizes / 50 * size / count, 1)[labels]
        while count >= 2 * size:
            stage = data.among(rank < size / count)
            if all(len(split.train) and len(split.test) for split in stage.splits):
                yield stage
            size *= 4
    yield data


class _Climb:
    best: Point

    def __init__(self, trials: Trials, lattice: Lattice) -> None:
        self.trials = trials
        self.lattice = lattice
        self._index: dict[Point, int] = {}
        self._folds = list(trials.every_fold)
        self._patience = 1  # a factor on the work that a fit may take
        trials.rules = replace(trials.rules, tol=lattice.rough_tol, keep=True)

    def start(self, point: Point) -> None:
        self.best = point
        self._run([point], [0])
        self._run([point], self.trials.every_fold)
        self._folds = self.trials.scorable_folds()

    def scan(self) -> None:
        """Score the centre, and race a coarse grid around it, which no plateau can hide from."""
        points = list(itertools.product(*(axis.scan for axis in self.lattice.axes)))
        points.sort(key=lambda point: sum(map(abs, point)))
        points.append(tuple(axis.least if axis.name == "nu" else 0 for axis in self.lattice.axes))
        self.start(next(point for point in points if point in self.lattice))
        points = self._new(points)
        self._run(points, self._folds[:1])
        # The rest can then be held to a higher standard.
        self._race(
            sorted(points, key=lambda p: -np.nan_to_num(self._scores(p)[0], nan=-np.inf))[:1]
        )
        self._race(points)

    def ascend(self, steps: Sequence[int]) -> None:
        """Move to a better neighbour until there is none, so the best is never on an edge."""
        for step in steps:
            for _ in range(_MOST_ROUNDS):
                before = self.best
                self._race(self._new(self._neighbours(step)))
                if self.best == before:
                    break

    def cross_plateau(self) -> bool:
        """Stride on to much larger C, and move there if that is clearly better. Returns whether.

        A weak signal under strong scatter, as in spectra, enters the model only at a C that is
        thousands of times the usual one, and the score is flat or a little worse on the way. The
        strides are tried on one fold, and end when a fit costs too much or is twice clearly worse.
        """
        names = [axis.name for axis in self.lattice.axes]
        if "C" not in names:
            return False
        stride = _STRIDE * np.eye(len(names), dtype=int)[names.index("C")]
        start = self.best
        point = start
        scores = self.trials.independent_scores(self._index[start], self._folds)
        deviation = float(np.std(scores))
        first_scores = [self._scores(tried)[0] for tried in self._index]
        if np.ptp(np.ma.masked_invalid(first_scores)) <= _CLEARLY * deviation:
            # No candidate has learned anything, so their cheap fits are no measure of a good one.
            self._patience *= _MORE_PATIENCE
        setbacks = 0
        while setbacks < 2:
            point = tuple((point + stride).tolist())
            if point not in self.lattice:
                break
            self._run([point], self._folds[:1])
            change = self._scores(point)[0] - self._scores(self.best)[0]
            if math.isnan(change):
                break
            setbacks = setbacks + 1 if change < -_CLEARLY * deviation else 0
            if change > 0:
                self._run([point], self._folds)
            if self.mean(point) > self.mean(self.best) + deviation / math.sqrt(len(scores)):
                self.best = point
        self._patience = 1
        return self.best != start

    def mean(self, point: Point) -> float:
        return float(self._scores(point).mean())

    def _neighbours(self, step: int) -> list[Point]:
        moves = [*np.eye(len(self.best), dtype=int)]
        if len(moves) > 1:  # good models lie along a ridge on which gamma falls as C rises
            moves.append(moves[1] - moves[0])
        return [tuple((self.best + s * move).tolist()) for move in moves for s in (-step, step)]

    def _new(self, points: Sequence[Point]) -> list[Point]:
        if self.trials.out_of_time():
            return []
        return [p for p in dict.fromkeys(points) if p not in self._index and p in self.lattice]

    def _race(self, points: list[Point]) -> None:
        """Score fold by fold, and drop those that trail the best by more than the noise."""
        folds = self._folds
        done = 0
        while points and done < len(folds):
            more = folds[done : done + max(1, len(folds) // 5)]
            self._run(points, more)
            done += len(more)
            points = [point for point in points if self._has_a_chance(point, done)]
        for point in points:
            if not self.mean(point) <= self.mean(self.best):
                self.best = point

    def _has_a_chance(self, point: Point, done: int) -> bool:
        own = self._scores(point)
        best = self._scores(self.best)
        if np.isnan(own[:done]).any() or np.isnan(best).any():
            return not np.isnan(own[:done]).any()
        # To win, it must make up its deficit on the folds that are left.
        noise = float(best.std()) * math.sqrt(len(best) - done)
        return bool((best - own)[:done].sum() <= noise)

    def _scores(self, point: Point) -> Floats:
        index = self._index.get(point, -1)
        return np.array([self.trials.score(index, k) for k in self._folds])

    def _run(self, points: Sequence[Point], folds: Sequence[int]) -> None:
        trials = self.trials
        best = trials.outcomes.get((self._index.get(self.best, -1), self._folds[0]))
        if best and best.scores:
            patience = self._patience * max(_LEAST_WORK, _PATIENCE * best.work)
            if math.isfinite(trials.rules.max_work):
                patience = max(patience, trials.rules.max_work)
            trials.rules = replace(trials.rules, max_work=patience)
        for point in points:
            if point not in self._index:
                self._index[point] = trials.add(self.lattice.params(point))
        trials.run([self._index[point] for point in points], folds)
