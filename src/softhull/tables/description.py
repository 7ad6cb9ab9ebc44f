"""What a TableModel knows of its training table. docs/formats.md explains each entry."""

import math
from typing import Self

import msgspec

from softhull.encoding.features import KINDS, NUMERIC, Feature
from softhull.formats import migrations
from softhull.formats.schema import FORMAT, State, require


class ClassScore(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    label: str | int | float | bool = msgspec.field(name="class")
    rows: int
    precision: float  # NaN for a class that is never predicted
    recall: float  # NaN for a class with no rows


class Assessment(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    metric: str  # the main one among the scores
    interval: tuple[float, float]  # of that, at 95%
    split: str  # how the rows were held out, in words
    by_class: list[ClassScore]
    warnings: list[str]


class Description(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    features: list[Feature]
    target: str | None
    baseline: str | int | float | bool | None  # the commonest class, or the mean
    notes: dict[str, str]  # on how each column was read
    rows: int | None
    scores: dict[str, int | float]
    assessment: Assessment | None

    # How the training file was written.
    header: bool
    marks: str  # the decimal marks that it had
    missing: list[str]
    target_position: int | None

    def stored(self) -> State:
        """As a model file and a pickle hold it."""
        entries: State = msgspec.to_builtins(msgspec.structs.replace(self, features=[]))
        features = [feature.stored() for feature in self.features]
        if self.assessment:
            entries["assessment"]["interval"] = list(self.assessment.interval)
        return entries | {"_format": FORMAT, "features": features}

    @classmethod
    def restored(cls, stored: object) -> Self:
        """From what any release stored, which is checked in full."""
        entries = migrations.table(stored)
        del entries["_format"]
        try:
            # A pickle may hold NumPy's numbers.
            plain = msgspec.to_builtins(entries, enc_hook=lambda number: number.item())
            found = msgspec.convert(plain, cls)
        except (msgspec.ValidationError, AttributeError, TypeError, ValueError) as error:
            raise ValueError(f"The model is inconsistent: in the table, {error}") from None
        require(found.marks in ",.", "the table's marks")
        require(found.features, "the table's features")
        for feature, given in zip(found.features, entries["features"], strict=True):
            is_sound = given.keys() <= vars(feature).keys() and _is_sound(feature)
            require(is_sound, f"the feature {feature.name!r:.40}")
        if found.assessment:
            require(found.assessment.metric in found.scores, "the table's assessment")
        return found


def _is_sound(feature: Feature) -> bool:
    """Whether its fields agree with one another."""
    if feature.kind == "text":
        one_for_each_word = len(feature.idf) == len(set(feature.categories)) == feature.width
        if not (one_for_each_word and all(map(math.isfinite, feature.idf))):
            return False
    return (
        feature.kind in KINDS
        and bool(feature.categories) != (feature.kind in NUMERIC)
        and math.isfinite(feature.centre)
        and 0 < feature.scale < math.inf
        and 0 <= feature.empty <= 1
        and 0 <= feature.rare <= 1
    )
