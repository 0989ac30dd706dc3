"""Files in and out. Nothing here knows about the study's database.

Reading goes bytes -> `Table` (source, then one module per format) -> `Layout` (columns) -> `Row` (shapes).
"""

from storage.files.columns import FIELDS
from storage.files.reading import Reading, read_header, read_rows
from storage.files.records import preference_records, row_record
from storage.files.writing import write_records

__all__ = [
    "FIELDS",
    "Reading",
    "preference_records",
    "read_header",
    "read_rows",
    "row_record",
    "write_records",
]
