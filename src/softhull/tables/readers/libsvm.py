"""LIBSVM's rows, as a table whose columns are named by the features' indices."""

from collections.abc import Iterator
from typing import cast

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Indices, Sparse
from softhull.formats.libsvm_data import parse_rows
from softhull.tables import rows
from softhull.tables.readers.lines import Text
from softhull.tables.rows import Request
from softhull.tables.sheet import LABEL, Block, Sheet, match


def read(text: Text, request: Request) -> Iterator[Sheet]:
    """A feature that the file never mentions is zero throughout."""
    features = [name for name in request.wanted if name.isdecimal()]
    match(request.wanted, [LABEL, *(features or ["1", "2", "..."])])
    labels = [name for name in request.wanted if not name.isdecimal()]
    indices = np.array(list(map(int, features)), np.int64)
    lines = text.lines()
    line = 1
    while part := request.sparse_batch(lines):
        found = parse_rows("".join(part), first_line=line)
        line += len(part)
        if request.everything:
            indices = np.unique(found.X.indices)
            rows.check_width(len(indices))
            features = list(map(str, indices))
            labels = [LABEL]
        elif request.spelling.from_one and 0 in found.X.indices:
            raise ValueError(
                f"{request.title} has the index 0, but this model's features count from 1. With "
                "scikit-learn's dump_svmlight_file, pass zero_based=False."
            )
        block = Block(features, _at(found.X, indices))
        yield Sheet(dict.fromkeys(labels, found.y), found.lines, "line", block, numbered=True)


def _at(X: Sparse, indices: Indices) -> Sparse:
    """These columns. SciPy's indexing would take memory for every index up to the largest."""
    entries = sp.coo_array(X)
    order = np.argsort(indices)
    kept = np.isin(entries.col, indices)
    columns = order[np.searchsorted(indices[order], entries.col[kept])]
    shape = X.shape[0], len(indices)
    return cast(Sparse, sp.csr_array((entries.data[kept], (entries.row[kept], columns)), shape))
