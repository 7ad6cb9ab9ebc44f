"""The columns that a model uses: how each is read, and how it is turned into numbers."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from softhull._arrays import Indices, Sparse
from softhull.encoding import calendar
from softhull.encoding.spelling import category_key

NUMERIC = "number", "date", "time"
KINDS = (*NUMERIC, "category", "text")
UNSEEN = -1  # the position of a category that the model does not know
PERCENT = 0.01
USUAL_FIRST_YEAR = 1950  # of the hundred that two digits can mean, where nothing says more
FEW_VALUES = 20  # Up to this many distinct values are not identifiers, and need no pool.

Counts: TypeAlias = dict[int, Sparse]  # the word counts of each text column, by its position


@dataclass(frozen=True)
class Feature:
    name: str
    kind: str

    # How its cells are read.
    categories: tuple[str, ...] = ()  # of which "" is a gap; for text, its words
    spellings: tuple[str, ...] = ()  # the other ways in which training wrote a category or a gap
    codes: tuple[float, ...] = ()  # the numbers that mean a gap
    unit: str = ""  # which may follow a number
    percent: float = PERCENT  # what the cell 1% is worth
    order: str = ""  # of day and month in the training data
    first_year: int = USUAL_FIRST_YEAR  # of the hundred that a year of two digits lies in

    # How they are encoded.
    fill: float = 0.0  # NaN if gaps are not allowed
    centre: float = 0.0
    scale: float = 1.0
    marked: bool = False  # whether an indicator of gaps follows the number
    calendar: bool = False  # whether a date's weekday, season and time of day follow those
    trend: bool = True  # whether the number itself counts. If not, it is always encoded as 0.
    pooled: bool = False  # whether an indicator of all other categories follows them
    idf: tuple[float, ...] = ()

    # What training saw.
    low: float = -math.inf
    high: float = math.inf
    empty: float = 0.0  # the share of gaps
    rare: float = 0.0  # the share of other cells that have no category or word of the model's

    def positions(self) -> dict[str, int]:
        """Of each category, by its key."""
        return {category_key(name): k for k, name in enumerate(self.categories)}

    def spelled(self) -> dict[str, int]:
        """The position of the category for each text that training had."""
        position = self.positions()
        gap = position.get("", UNSEEN)
        others = {word: position.get(category_key(word), gap) for word in self.spellings}
        return {name: k for k, name in enumerate(self.categories)} | others

    @property
    def may_be_names(self) -> bool:
        """Many categories may be people who recur, so a report quotes none of them."""
        return self.kind == "category" and (self.pooled or len(self.categories) > FEW_VALUES)

    @property
    def width(self) -> int:
        if self.kind in NUMERIC:
            return 1 + self.marked + calendar.WIDTH * self.calendar
        return len(self.categories) + self.pooled

    def outputs(self) -> list[str]:
        if self.kind in NUMERIC:
            more = ["is missing"] * self.marked + list(calendar.NAMES) * self.calendar
            return [self.name, *(f"{self.name} {words}" for words in more)]
        if self.kind == "text":
            return [f"{self.name} has '{word}'" for word in self.categories]
        names = (*self.categories, "another") if self.pooled else self.categories
        return [f"{self.name} is {name or 'missing'}" for name in names]

    def stored(self) -> dict[str, object]:
        """Without the fields that have their defaults."""
        return {k: v for k, v in vars(self).items() if v != getattr(Feature, k, None)}


class Features(list[Feature]):
    """scikit-learn's `clone` shares these, where it would copy a list for each candidate."""

    def __init__(self, features: Iterable[Feature]) -> None:
        super().__init__(features)
        self.others = {k: each for k, each in enumerate(self) if each.kind not in NUMERIC}
        self.numeric: Indices = np.delete(np.arange(len(self)), list(self.others))
        self.counts: Counts = {}  # for the rows of training

    def __sklearn_clone__(self) -> Self:
        return self

    def with_calendars(self) -> Self:
        """In which each date gives its weekday and season too."""
        dated = type(self)(replace(f, calendar=True) if f.kind == "date" else f for f in self)
        dated.counts = self.counts
        return dated


def refuse_text(features: Sequence[Feature], form: str) -> None:
    names = [repr(feature.name) for feature in features if feature.kind == "text"]
    if names:
        raise ValueError(
            f"{form} cannot hold free text, which the model has in {', '.join(names):.400}. "
            "Predict with softhull, or train with --ignore for that."
        )
