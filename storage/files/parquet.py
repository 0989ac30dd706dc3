"""Parquet, in and out. Imported on demand, because pyarrow is slow to load."""

from collections.abc import Sequence
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from fast_core.errors import StudioError
from storage.files import cells, limits
from storage.files.table import Record, Records, Table

_DAMAGED = "its Parquet data is cut short or damaged. Copy or download it again."


def read_parquet(file: IO[bytes]) -> Table:
    try:
        parquet = pq.ParquetFile(file)
    except (pa.ArrowException, OSError) as error:
        raise StudioError(_DAMAGED) from error
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    limits.check_file_size(sum(group.total_byte_size for group in groups))
    header = tuple(name for name in parquet.schema_arrow.names if name != cells.NOTES)
    if len(set(header)) < len(header):
        raise StudioError("two of its columns have the same name. Rename one of them.")
    return Table("Parquet", header, _records(parquet), typed=True)


def _records(parquet: pq.ParquetFile) -> Records:
    count = size = 0
    try:
        # A repeated text is stored once, so the true size shows only as small batches are decoded.
        for batch in parquet.iter_batches(batch_size=128, use_threads=False):
            size += batch.nbytes
            limits.check_file_size(size)
            for record in batch.to_pylist():
                count += 1
                noted = cells.NOTES in record
                yield f"row {count}", cells.restore(record, blank_is_missing=False) if noted else record
    except (pa.ArrowException, OSError) as error:
        raise StudioError(_DAMAGED) from error


def write_parquet(file: IO[bytes], header: Sequence[str], records: Sequence[Record]) -> None:
    arrays = {name: _array([record.get(name) for record in records]) for name in header}
    mixed = {name for name, array in arrays.items() if array is None}
    if mixed:
        names, rows = cells.flatten(records, header, guarded=False, only=mixed)
        for at, name in enumerate(names):
            if arrays.get(name) is None:
                arrays[name] = pa.array([row[at] if row[at] is None else str(row[at]) for row in rows])
    pq.write_table(pa.table(arrays), file)


def _array(values: list[object]) -> pa.Array | None:
    """The values as one typed column, or None when no one type holds them all."""
    kinds = {float if type(value) is int else type(value) for value in values if value is not None}
    if len(kinds) > 1 or {} in values:
        return None
    try:
        return pa.array(values, type=None if kinds else pa.string())
    except (pa.ArrowException, OverflowError):
        return None
