"""Read whole files into rows, or refuse them, naming the place, the cause and the way out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from fast_core.data import Row
from fast_core.errors import StudioError
from fast_core.features import Feature, Scorer
from fast_core.scoring.measured import RULES
from storage.files import private_rows
from storage.files.columns import KEPT_PREFIX, check_field
from storage.files.conversations import parsed
from storage.files.formats import SAVE_AGAIN, open_table
from storage.files.readers import PLAIN, flatten
from storage.files.rows import ARRANGEMENTS, RowReader
from storage.files.table import BadRow, Record, Table, check_text, compact, is_blank, quote
from storage.files.unread import check_unread

_FIELDS = {compact(field.name): field.name for field in fields(Feature)}
_SCORER_OF_RULE: dict[str, Scorer] = dict.fromkeys(RULES, "measured")
_SCORER_OF_RULE["relevance"] = "embedding"
_FEATURE = TypeAdapter(Feature)

DATA_ENDINGS = (".arrow", ".csv", ".gz", ".json", ".jsonl", ".ndjson", ".parquet", ".tsv", ".xlsx")
# Hidden files, Excel's locks, and what `datasets` saves beside its rows.
NOT_DATA = (".", "~$", "cache-", "dataset_dict.json", "dataset_info", "state.json")


def holds_features(table: Table) -> bool:
    names = set(map(compact, table.header))
    if {"feature", "weight", "low", "high", "prefers"} <= names:
        raise StudioError(
            "it holds people's weights, which are worked out and never imported. "
            "Import the study's `labels` and `features` tables."
        )
    return names >= {"question", "low", "high"}


def read_features(table: Table) -> tuple[Feature, ...]:
    features: list[Feature] = []
    for place, record in table.records:
        try:
            if isinstance(record, BadRow):
                raise record
            feature = _feature(record)
            if feature.name.casefold() in (other.name.casefold() for other in features):
                raise BadRow(f"there is a second feature called {quote(feature.name)}.")
            if feature.key in (other.key for other in features):
                raise BadRow(f"{quote(feature.name)} is rated exactly as an earlier feature is.")
        except BadRow as fault:
            raise StudioError(f"at {place}, {fault} Correct the row.") from fault
        features.append(feature)
    return tuple(features)


def _feature(record: Record) -> Feature:
    given = {
        field: value
        for name, value in record.items()
        if (field := _FIELDS.get(compact(name))) and not is_blank(value)
    }
    for end in {"low_examples", "high_examples"} & given.keys():
        items = parsed(given[end])
        given[end] = items if isinstance(items, list) else [given[end]]
    check_text(str(given))
    try:
        feature = _FEATURE.validate_python(given)
    except ValidationError as error:
        problem = error.errors()[0]
        raise BadRow(f"the feature's {problem['loc'][0]} is wrong. {problem['msg']}.") from None
    if feature.measure or feature.scorer == "measured":
        if feature.measure not in _SCORER_OF_RULE:
            raise BadRow(f"this version has no rule called {quote(feature.measure)}.")
        feature = replace(feature, scorer=_SCORER_OF_RULE[feature.measure])
    if feature.low == feature.high or bool(feature.low_examples) != bool(feature.high_examples):
        raise BadRow("a feature needs two different ends, and examples for both or for neither.")
    return feature


@dataclass(frozen=True)
class Reading:
    """What files hold, which is rows or features, and how they were read."""

    format: str
    reader: str
    encoding: str | None  # None for a binary format.
    rows: tuple[Row, ...] = ()
    features: tuple[Feature, ...] = ()
    columns: dict[str, str] = field(default_factory=dict)  # The column that filled each field.
    unread: tuple[str, ...] = ()  # Columns that fill no field. They are kept with the rows.
    passed_over: tuple[str, ...] = ()  # What is neither read nor kept.
    skipped: tuple[str, ...] = ()  # Why each row that was left out was left out.
    uncompared: int = 0  # Scores that had no other to be compared with.

    @property
    def labels(self) -> int:
        return sum(row.choice is not None for row in self.rows)

    @property
    def people(self) -> int:
        return len({row.annotator for row in self.rows if row.choice or row.is_feedback})

    @property
    def remarks(self) -> list[str]:
        """What a preview and an import both say of the rows that are no ordinary label."""
        withdrawn = sum(row.withdrawn for row in self.rows)
        private = sum(row.is_feedback for row in self.rows)
        empty = sum(bool(row.private) for row in self.rows) - private
        remarks = {
            "Private rows, which only their person will see": private and f"{private:,}",
            "Private rows with no feedback, which are not stored": empty and f"{empty:,}",
            "Withdrawn rows, which give no label": withdrawn and f"{withdrawn:,}",
            "Rated answers with no other to compare": self.uncompared and f"{self.uncompared:,}",
            "Not read, but kept for exports": ", ".join(self.unread),
            "Not read": ", ".join(self.passed_over),
        }
        return [f"{title}: {text}." for title, text in remarks.items() if text]


def read_rows(
    path: Path,
    columns: Mapping[str, str] | None = None,
    choices: Mapping[str, str] | None = None,
    skip_bad: bool | None = False,
    *,
    encoding: str | None = None,
    others: Sequence[Path] = (),
) -> Reading:
    """Read a file. `others` are imported with it, and may hold the texts that it labels.

    `columns` maps a field to its column, or to "" for none, and `choices` a value to its meaning.
    A caller who must have every row gives None for `skip_bad`, and is not advised to skip any.
    """
    named = [name for name in (columns or {}).values() if name]

    def neighbours() -> Iterator[Table]:
        for other in others:
            with open_table(other, named, encoding) as table:
                yield table

    with _explain_failures(path), open_table(path, named, encoding) as table:
        columns = {check_field(field): column for field, column in (columns or {}).items()}
        table = replace(table, columns=columns, choices=choices or {}, neighbours=neighbours)
        return _read_table(table, skip_bad)


def read_header(path: Path, *, encoding: str | None = None) -> tuple[str, ...]:
    """The names that --column can give, even when their meaning is unclear."""
    with _explain_failures(path), open_table(path, (), encoding) as table:
        return tuple(flatten(table)[1].header)


def is_left_unread(column: str, records: Sequence[Record]) -> bool:
    """Whether an import of these records would just keep this column, and not read or refuse it."""
    try:
        return column in _read_table(Table(("a row", one) for one in records), False).unread
    except StudioError:
        return False


def _read_table(table: Table, skip_bad: bool | None) -> Reading:
    name, table = flatten(table)
    if not table.columns and holds_features(table):
        return Reading(table.format, "a set of features", table.encoding, (), read_features(table))
    for title, arrange in ARRANGEMENTS.items():
        if arranged := arrange(table):
            name, table = f"{name}, with {title}", arranged
    if not table.header:
        faults = (
            f"at {place}, {fault} No other row can be read." for place, fault in table.records
        )
        raise StudioError(
            next(faults, "it is empty, or has no rows. Check that it was saved in full.")
        )
    check_text("".join(table.header), "its header")

    reader = RowReader(table)
    rows: list[Row] = []
    skipped = []
    for place, record in table.records:
        try:
            if isinstance(record, BadRow):
                raise record
            rows += reader.read(record)
        except StudioError as fault:
            if skip_bad and isinstance(fault, BadRow):
                skipped.append(f"{place}: {fault}")
            elif isinstance(fault, BadRow) and " --c" not in str(fault):
                skip = ", or import only the good ones with --skip-bad-rows" * (skip_bad is False)
                raise StudioError(f"at {place}, {fault} Correct the row{skip}.") from fault
            else:  # It names its own way out.
                raise StudioError(f"at {place}, {fault}") from fault
    if not rows:
        raise StudioError(f"no row can be read. At {skipped[0]}")
    _withdraw(rows)
    if "private" not in {*reader.layout, *table.columns} and private_rows.are_ratings(rows):
        rows = [private_rows.marked(row, True, reader.rating_kind) for row in rows]
    check_unread(table, reader, rows)
    if name == PLAIN and "chosen" in reader.layout:
        name = "chosen and rejected responses"
    return Reading(
        format=table.format,
        reader=name,
        encoding=table.encoding,
        rows=tuple(rows),
        columns=reader.layout,
        unread=tuple(
            column.removeprefix(KEPT_PREFIX)
            for column in reader.keeper.unread
            if column not in reader.scores
        ),
        passed_over=tuple(dict.fromkeys(table.passed_over)),
        skipped=tuple(skipped),
        uncompared=reader.uncompared
        - sum(row.is_feedback and row.rating is not None for row in rows),
    )


def _withdraw(rows: list[Row]) -> None:
    """Take the label off each withdrawn row, and off the earlier rows that it takes back.

    A withdrawn row that states another label than theirs is only a failed second attempt.
    `excluded` leaves out a person, but on only some of their rows it withdraws those.
    """
    if not any(row.withdrawn or (row.kept and row.kept.excluded) for row in rows):
        return
    counted = {row.annotator for row in rows if row.choice and not (row.kept and row.kept.excluded)}
    taken_back = set()
    for at, row in reversed(list(enumerate(rows))):
        judged = row.annotator, row.prompt, frozenset(row.responses)
        if row.withdrawn and row.annotator:
            taken_back.add((judged, _label_of(row)))
        is_excluded = row.kept and row.kept.excluded and row.annotator in counted
        is_taken_back = taken_back & {(judged, _label_of(row)), (judged, (None, None))}
        if row.withdrawn or (row.choice and (is_excluded or is_taken_back)):
            rows[at] = replace(row, choice=None, chosen_index=None, withdrawn=True)


def _label_of(row: Row) -> tuple[str | None, str | None]:
    return row.choice, None if row.chosen_index is None else row.responses[row.chosen_index]


@contextmanager
def _explain_failures(path: Path) -> Iterator[None]:
    """Make every failure a StudioError that opens with the file's name."""
    try:
        yield
    except Exception as error:
        if isinstance(error, StudioError):
            cause = str(error)
        elif isinstance(error, FileNotFoundError):
            cause = f"there is no file at {path}."
        elif isinstance(error, OSError) and error.strerror and error.filename:
            cause = f"{error.strerror.lower()}: {path}. Check the path and its permissions."
        elif isinstance(error, UnicodeError):
            cause = "its text is cut short or in another encoding. Name that with --encoding."
        else:  # The gzip, zip, XML and Parquet parsers raise all sorts on damaged bytes.
            cause = f"it is cut short or damaged ({type(error).__name__}). {SAVE_AGAIN}"
        message = f"Cannot read {path.name or path}: {cause}"
        raise StudioError(message.encode(errors="replace").decode()) from error


def read_together(paths: Sequence[Path], read: Callable[..., Reading]) -> Reading:
    """Read files and folders as one. `read` is `read_rows` with the user's options."""
    files: dict[Path, None] = {}
    passed_over = []
    for path in paths:
        inside = _files_in(path) if path.is_dir() else [path]
        data = [file for file in inside if file == path or file.suffix.lower() in DATA_ENDINGS]
        if not data:
            raise StudioError(f"The folder {path} holds no CSV, JSON, Parquet, xlsx or Arrow file.")
        files |= dict.fromkeys(data)
        passed_over += [f"the file {file.name}" for file in inside if file not in files]
    readings = {file: read(file, others=[one for one in files if one != file]) for file in files}
    [first, *others] = every = list(readings.values())
    passed_over = [*(name for one in every for name in one.passed_over), *passed_over]
    if not others:
        return replace(first, passed_over=tuple(passed_over))
    _refuse_unnamed_rivals(readings)
    if len(with_features := [file.name for file in files if readings[file].features]) > 1:
        raise StudioError(f"{' and '.join(with_features)} each hold features. Import one of them.")
    return Reading(
        format=f"{len(every)} files of {' and '.join(dict.fromkeys(one.format for one in every))}",
        reader=" and ".join(dict.fromkeys(one.reader for one in every)),
        encoding=" and ".join(dict.fromkeys(one.encoding for one in every if one.encoding)) or None,
        rows=tuple(row for one in every for row in one.rows),
        features=tuple(feature for one in every for feature in one.features),
        columns=first.columns,
        unread=tuple(dict.fromkeys(name for one in every for name in one.unread)),
        passed_over=tuple(passed_over),
        skipped=tuple(f"{file.name}, {why}" for file in files for why in readings[file].skipped),
        uncompared=sum(one.uncompared for one in every),
    )


def _files_in(folder: Path) -> list[Path]:
    return [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file()
        and not any(part.startswith(NOT_DATA) for part in file.relative_to(folder).parts)
    ]


def _refuse_unnamed_rivals(readings: dict[Path, Reading]) -> None:
    """A file for each person, with no names inside, would make them all one person."""
    first_seen: dict[tuple, tuple[Path, tuple]] = {}
    for file, reading in readings.items():
        for row in (row for row in reading.rows if row.choice and not row.annotator):
            label = _label_of(row)
            other = first_seen.setdefault((row.prompt, frozenset(row.responses)), (file, label))
            if other[0] != file and other[1] != label:
                raise StudioError(
                    f"{other[0].name} and {file.name} label {quote(row.prompt[-1].content)} "
                    "differently, and name nobody. Add an annotator column to each, or "
                    "if they are one person's, import them one after the other."
                )
