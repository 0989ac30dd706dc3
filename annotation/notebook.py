"""A notebook's way in and out: tables in place of files, DataFrames, and a profile that draws."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from annotation.learning.profiles import Profile
from fast_core.errors import StudioError
from storage.files import write_records
from storage.files.advice import IN_PYTHON
from storage.files.formats import class_names, with_class_names
from storage.files.table import plain

if TYPE_CHECKING:
    import pandas as pd

Rows = Iterable[Mapping[str, Any]]  # Such as a list of dicts or a `Dataset`. A DataFrame will do.
TABLE = "table-from-python.jsonl"


class ShownProfile(Profile):
    """A profile that is a chart when it is a cell's result."""

    def _repr_html_(self) -> str:
        from annotation.display.templates import html

        return html("notebook.profile", self)


def data_frame(records: Sequence[Mapping[str, object]], fields: Sequence[str]) -> "pd.DataFrame":
    """`fields` names the columns when there are no records to do so."""
    import pandas as pd  # Slow to load.

    return pd.DataFrame(plain(records)) if records else pd.DataFrame(columns=list(fields))


@contextmanager
def as_files(source: object) -> Iterator[list[str]]:
    """The paths that were given, or that of a file which holds a table while the block lasts.

    A file takes a table through the same checks, and to an app in another process.
    """
    items = _items(source)
    try:
        if all(isinstance(item, str | PathLike) for item in items):
            yield [str(item) for item in items]
        elif all(isinstance(item, Mapping) for item in items):
            with tempfile.TemporaryDirectory() as scratch:
                write_records(Path(scratch, TABLE), items)
                yield [str(Path(scratch, TABLE))]
        else:
            raise StudioError("Give paths, a DataFrame, a Dataset or a list of dicts, and no mix.")
    except StudioError as error:
        if (reworded := IN_PYTHON.reword(str(error))) != str(error):
            error.add_note(f"In Python's terms: {reworded}")
        raise


def _items(source: Any) -> list:
    if isinstance(source, str | PathLike):
        return [source]
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise StudioError(
            f"A {type(source).__name__} is not a path, a DataFrame, a Dataset or a list of dicts. "
            'Of a DatasetDict, give one split, such as data["train"].'
        )
    items = _frame_records(source) if hasattr(source, "itertuples") else list(source)
    if hasattr(source, "cache_files"):  # A `Dataset`.
        classes = class_names(cast(Any, source).features.to_dict())
        items = [with_class_names(item, classes) for item in items]
    if not items:
        raise StudioError("There is nothing to read. Name a file, or give a table that has rows.")
    return items


def _frame_records(frame: "pd.DataFrame") -> list[dict]:
    if not frame.columns.is_unique:
        raise StudioError("Two of the DataFrame's columns have the same name. Rename one of them.")
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if named:
        frame = frame.reset_index(level=named)
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
