"""What an automatic model has learned about each column, for the report."""

from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats
from softhull.cli.training.study import Study
from softhull.encoding.features import Feature
from softhull.explanation.background import summarised_rows
from softhull.tables.sheet import amount
from softhull.tables.values import year_of

_SIZE = np.array([120, 28])  # of a drawing
_UNEVEN = 0.6  # of a map's rise within a third of its pieces, from which that part is named


class Map(NamedTuple):
    name: str
    share: float  # of the mean distance between rows
    line: str  # the points of a drawing of the map, for a number
    remark: str


def learned(study: Study, most: int) -> list[Map]:
    """The columns that count most come first. There are none if the model learned no maps."""
    encoder = study.final[0]
    maps = encoder.maps_
    if maps is None:
        return []
    data = study.data
    points = encoder.transform(data.X[summarised_rows(data.rows)])
    shuffled = np.random.default_rng(0).permutation(points)
    distances = encoder.kernel.distance(np, points, shuffled).mean(axis=0)
    owners = encoder.encoding_.owners
    shares = np.bincount(owners[maps.columns], distances, len(data.features)) / (
        distances.sum() or 1
    )
    features = encoder.features_
    found = []
    for k in np.argsort(-shares, kind="stable")[:most].tolist():
        feature = features[k]
        own = np.flatnonzero(maps.columns == owners.searchsorted(k))  # the column's first output
        line = ""
        remark = "" if shares[k] else "not used"
        if len(own) and feature.kind in ("number", "date", "time"):
            knots, first = np.unique(maps.knots[own[0]], return_index=True)
            heights = maps.heights[own[0]][first]
            line, remark = _drawn(feature, knots * feature.scale + feature.centre, heights)
        found.append(Map(feature.name, float(shares[k]), line, remark))
    return found


def _drawn(feature: Feature, knots: Floats, heights: Floats) -> tuple[str, str]:
    """The pieces are drawn equally wide, so that a few far values do not squeeze the rest."""
    if len(knots) < 4:
        return "", ""
    places = np.column_stack([np.linspace(0, 1, len(knots)), 1 - heights / heights[-1]]) * _SIZE
    line = " ".join(f"{x:.0f},{y:.1f}" for x, y in places.tolist())
    pieces = max((len(knots) - 1) // 3, 1)
    rises = heights[pieces:] - heights[:-pieces]
    start = int(rises.argmax())
    if rises[start] < _UNEVEN * heights[-1]:
        return line, "counts over its whole range"
    ends = knots[[start, start + pieces]].tolist()
    low, high = (year_of(end) if feature.kind == "date" else amount(round(end, 9)) for end in ends)
    return line, f"counts most from {low} to {high}"
