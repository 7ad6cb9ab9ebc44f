"""Parquet, of which only the wanted columns are read."""

from collections.abc import Iterator
from decimal import Decimal
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from softhull.encoding.spelling import tidy
from softhull.tables import columns, rows
from softhull.tables.rows import Request
from softhull.tables.sheet import Column, Sheet


def read(file: IO[bytes], request: Request) -> Iterator[Sheet]:
    try:
        source = pq.ParquetFile(file, buffer_size=2**18, pre_buffer=False)
        names = source.schema_arrow.names
        chosen = request.chosen([tidy(name) for name in names])
        needed = list({names[k] for k in chosen.values()})
        size = rows.batch_size(max(len(needed), len(request.wanted)))
        done = 0
        for batch in source.iter_batches(size, columns=needed):
            found: dict[str, Column] = {}
            for name, k in chosen.items():
                found |= _columns(name, batch.column(names[k]))
            yield request.sheet(found, range(done + 1, done + 1 + len(batch)), "row")
            done += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{request.title} is not a readable Parquet file: {error}") from None


def _columns(name: str, array: pa.Array) -> dict[str, Column]:
    kind = array.type
    if pa.types.is_floating(kind):
        return {name: np.array(array.cast(pa.float64()).to_numpy(zero_copy_only=False))}
    whole = pa.types.is_integer(kind) and not array.null_count
    if whole or pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        return {name: columns.as_column(array.to_numpy(zero_copy_only=False))}
    cells = array.to_pylist()
    if pa.types.is_decimal(kind) and all(_fits_a_float(cell) for cell in cells):
        cells = [cell if cell is None else float(cell) for cell in cells]
    return columns.typed(name, cells)


def _fits_a_float(cell: Decimal | None) -> bool:
    """One that does not stays text, so that a key keeps its digits."""
    return cell is None or (abs(cell) < 10**15 and Decimal(repr(float(cell))) == cell)
