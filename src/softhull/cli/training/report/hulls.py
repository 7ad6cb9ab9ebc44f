"""The frames of the report's slider: two soft hulls at many values of nu."""

import numpy as np
from sklearn.base import clone

from softhull._arrays import Floats, Indices, Matrix
from softhull.cli.training.study import Study
from softhull.engine.models import pairs
from softhull.estimators.classification import BaseClassifier
from softhull.estimators.classifiers import NuSVC
from softhull.geometry.description import descriptions
from softhull.geometry.nu import nu_path, nu_range
from softhull.geometry.polygon import corners
from softhull.geometry.projection import on_plane

_MOST_ROWS = 1000
_FRAMES = 24
_SIZE = np.array([1000, 640])  # of the drawing
_EDGE = 25


def slider(study: Study, pair: tuple[int, int]) -> dict[str, object]:
    """For the classes at these positions. Raises a ValueError that says why there are no hulls."""
    svm = study.final[1]
    y = study.data.y[: study.data.rows]
    if not isinstance(svm, BaseClassifier):
        raise ValueError("This kind of model has no such picture.")
    members = [np.flatnonzero(y == svm.classes_[k]) for k in pair]
    total = sum(map(len, members))
    random = np.random.default_rng(study.recipe.seed)
    share = min(1, _MOST_ROWS / total)
    parts = [random.permutation(own)[: int(np.ceil(share * len(own)))] for own in members]
    X = study.final[0].transform(study.data.X[np.concatenate(parts)])
    side = np.repeat([0, 1], [len(part) for part in parts])
    weight = svm.class_weight_[list(pair)][side]
    shared = {name: getattr(svm, name) for name in ("kernel", "degree", "coef0", "n_jobs")}
    shared |= {"gamma": svm.gamma_, "sample_weight": weight}
    usable = nu_range(X, side, resolution=1e-4, effort=3, **shared)
    if not usable:
        raise ValueError(f"There is {usable}.")
    nus = np.linspace(usable.low, usable.high, _FRAMES + 1)[1:]
    if svm.multi_class == "ovr" and len(svm.classes_) > 2:  # It has no function for this pair.
        own = float(
            clone(svm).set_params(class_weight=None, probability=False).fit(X, side, weight).nu_
        )
    else:
        own = float(np.ravel(svm.nu_)[pairs.index(*pair, len(svm.classes_))])
    start = int(np.abs(nus - own).argmin())
    if own in usable:
        nus[start] = own
    frames = []
    heights = np.zeros(len(side))
    for model in nu_path(X, side, nus, offset=svm.offset, **shared).models:
        frame, heights = _frame(model, X, side, weight, heights)
        frames.append(frame)
    return {
        "classes": [str(svm.classes_[k]) for k in pair],
        "split": len(parts[0]),
        "rows": len(side),
        "total": total,
        "low": usable.low,
        "high": usable.high,
        "own": own,
        "start": start,
        "frames": frames,
    }


def _frame(
    model: NuSVC, X: Matrix, side: Indices, weight: Floats, before: Floats
) -> tuple[dict[str, object], Floats]:
    (pair,) = descriptions(model, X, side, weight)
    points = on_plane(model, X, pair)
    if points[:, 1] @ before < 0:  # the second axis has no sign of its own
        points[:, 1] *= -1
    # The margins' places: w.x + b = +-rho, where w has half the hulls' distance for its length.
    shift = pair.offsets[model.offset] - pair.offsets["margin"]
    margins = (shift + np.array([-pair.rho, pair.rho])) / (pair.distance / 2)
    low = points.min(axis=0)
    high = points.max(axis=0)
    low[0] = min(low[0], margins[0], 0)
    high[0] = max(high[0], margins[1], 0)
    extent = np.where(high > low, high - low, 1)

    def pixels(places: Floats) -> Indices:
        scaled = ((places - (low + high) / 2) / extent + 0.5) * (_SIZE - 2 * _EDGE) + _EDGE
        return np.asarray(np.rint(scaled), np.int64)

    room = np.minimum(np.broadcast_to(pair.mu, len(side)), 1)
    sides = [side == 0, side == 1]
    frame = {
        "nu": pair.nu,
        "distance": pair.distance,
        "wrong": int(np.count_nonzero(pair.roles == "misclassified")),
        "points": pixels(points).tolist(),
        "hulls": [pixels(corners(points[own], room[own], 5e-4)).tolist() for own in sides],
        "nearest": [pixels(pair.weights[own] @ points[own]).tolist() for own in sides],
        "lines": [int(pixels(np.array([x, 0]))[0]) for x in (0, *margins)],
    }
    return frame, points[:, 1]
