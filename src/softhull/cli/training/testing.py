"""A second file, whose rows are the held-out ones."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from softhull._arrays import Floats, Labels, Sparse
from softhull.cli.training import repeats, targets
from softhull.cli.training.dataset import Dataset, rows_to_use
from softhull.encoding import matrices
from softhull.encoding.features import Features
from softhull.tables import files
from softhull.tables.cells import Cells, Reader
from softhull.tables.coding import coded


def with_test_file(data: Dataset, path: Path) -> Dataset:
    """Its rows are read as new ones would be: they have no say in the features."""
    try:
        return _joined(data, path)
    except ValueError as error:
        raise ValueError(f"In the test file {path}: {error}") from None


def _joined(data: Dataset, path: Path) -> Dataset:
    spelling = replace(
        data.reader.spelling,
        columns=tuple(data.sheet.columns),
        target=data.target,
        marks=data.reader.marks,
    )
    reader = Reader(spelling)
    wanted = [feature.name for feature in data.features]
    if data.target:
        wanted.append(data.target)
    sheet = files.read(path, spelling, wanted, everything=False)
    sheet, cells = rows_to_use(sheet, reader, data.target, data.labels)
    if not len(sheet.lines):
        raise ValueError(f"Column {data.target!r} is empty.")
    X, counts = coded(data.features, sheet, cells, reader)
    own: Labels = np.zeros(len(sheet.lines), np.int64)
    if data.target:
        own = targets.like(
            data.labels, targets.cells(sheet, data.target, reader, data.labels), reader
        )
    y = np.concatenate([data.y, own])

    names = {k: data.features[k].name for k in counts}
    same_texts = {k: _as_in(data.cells[name], cells[name]) for k, name in names.items()}
    known = repeats.trained_on(
        matrices.stacked(data.X, matrices.with_columns(X, same_texts)),
        np.unique(y, return_inverse=True)[1],
        data.rows,
        has_copies=data.copies is not None,
    )
    if known.all():
        raise ValueError("All its rows are in the training file too, and would flatter the model.")
    if known.any():
        sheet = sheet.remarking(
            f"{known.sum():,} of {len(known):,} rows are in the training file too, the first in "
            f"{sheet.unit} {sheet.lines[known.argmax()]}. They are not scored."
        )

    # The word counts of its texts follow those of training.
    features = Features(data.features)
    positions = {}
    for k, before in data.features.counts.items():
        positions[k] = matrices.column(X, k) + before.shape[0]
        features.counts[k] = cast(Sparse, matrices.stacked(before, counts[k]))
    return replace(
        data,
        features=features,
        X=matrices.stacked(data.X, matrices.with_columns(X, positions)[~known]),
        y=np.concatenate([data.y, own[~known]]),
        remarks=[*data.remarks, *(f"In {path.name}: {remark}" for remark in sheet.remarks)],
        test=path.name,
    )


def _as_in(training: Cells, cells: Cells) -> Floats:
    """Each text's position among those of training, or -1."""
    position = {text: k for k, text in enumerate(training.words)}
    return cells.by_row((position.get(text, -1) for text in cells.words), len(position))
