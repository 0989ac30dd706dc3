"""Files in and out. Nothing here knows about the study's database.

`reading` takes a file through four steps:

1. `formats` turns its bytes into a `Table` of records.
2. If the table has the signature of a tool or a data set, that one of the `readers` flattens it.
3. `rows` reads the flat table by the names in `columns`.
4. `unread` refuses the file if a column that is left over could change a label.

`writing` goes the other way.
"""

from storage.files.columns import FIELDS
from storage.files.reading import Reading, read_header, read_rows, read_together
from storage.files.writing import preference_records, row_record, write_records

__all__ = [
    "FIELDS",
    "Reading",
    "preference_records",
    "read_header",
    "read_rows",
    "read_together",
    "row_record",
    "write_records",
]
