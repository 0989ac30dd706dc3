"""Decide which column fills which field, from the header and the user's corrections."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fast_core.errors import StudioError
from storage.files import limits
from storage.files.names import claim, compact, response_field, response_position
from storage.files.table import quote

FIELDS = (
    "annotator",
    "prompt",
    "system",
    "input",
    "response_a",
    "response_b",
    "response_c",
    "response_d",
    "responses",
    "chosen",
    "rejected",
    "choice",
    "chosen_index",
    "winner_a",
    "winner_b",
    "winner_tie",
    "group",
    "comment",
)


@dataclass(frozen=True, slots=True)
class Layout:
    columns: dict[str, str]  # Field to column.
    response_columns: tuple[str, ...]  # One column for each response, in order.
    ignored: frozenset[str]  # Fields that the user switched off.


def column_option(field: str, column: str = "") -> str:
    return f"--column {field}={shlex.quote(column) if column else ''}"


def find_layout(header: Sequence[str], corrections: Mapping[str, str]) -> Layout:
    given = {_field(field): _column(header, column) for field, column in corrections.items()}
    columns = _guess([name for name in header if name not in given.values()], given)
    columns |= {field: column for field, column in given.items() if column}
    if "chosen" in columns and "rejected" not in columns and "chosen" not in given:
        _chosen_as_choice(columns, given)
    positions = {at: field for field in columns if (at := response_position(field)) is not None}
    _check(columns, sorted(positions), header)
    return Layout(
        dict(sorted(columns.items(), key=lambda item: header.index(item[1]))),
        tuple(columns[positions[at]] for at in sorted(positions)),
        frozenset(field for field, column in given.items() if not column),
    )


def _field(field: str) -> str:
    name = field.strip().lower()
    if (position := response_position(name)) is not None:
        return response_field(position)
    if name not in FIELDS:
        raise StudioError(f"--column has no field {quote(field)}. The fields are {', '.join(FIELDS)}.")
    return name


def _column(header: Sequence[str], column: str) -> str:
    if not column or column in header:
        return column
    alike = [name for name in header if compact(name) == compact(column)]
    if len(alike) != 1:
        raise StudioError(f"it has no column {quote(column)}. Give --column one of {_listed(header)}.")
    return alike[0]


def _guess(header: Sequence[str], given: Mapping[str, str]) -> dict[str, str]:
    claims = {name: found for name in header if (found := claim(name))}
    from_zero = any(found.number == 0 for found in claims.values())
    sure: dict[str, list[str]] = defaultdict(list)
    unsure: dict[str, list[str]] = defaultdict(list)
    for name, found in claims.items():
        field = response_field(found.number) if from_zero and found.number is not None else found.field
        (sure if found.sure else unsure)[field].append(name)

    settled = {*sure, *(field for field, column in given.items() if column)}
    if settled & {"responses", "rejected", "response_a"}:
        unsure = defaultdict(list, {f: names for f, names in unsure.items() if not f.startswith("response")})
    if [compact(name) for name in sure.get("prompt", ())] == ["instruction"]:
        sure["input"] = [name for name in header if compact(name) in ("input", "context")]

    columns = {}
    for field, names in (unsure | sure).items():
        if field in given or not names:
            continue
        if len(names) > 1:
            raise StudioError(
                f"the columns {' and '.join(map(quote, names))} could each be the {field}. "
                f"Say which, as in {column_option(field, names[0])}."
            )
        columns[field] = names[0]
    return columns


def _chosen_as_choice(columns: dict[str, str], given: Mapping[str, str]) -> None:
    """Beside a set of responses, a column called "chosen" says which of them won."""
    if ("response_b" in columns or "responses" in columns) and "choice" not in columns:
        column = columns.pop("chosen")
        if "choice" not in given:
            columns["choice"] = column


def _check(columns: Mapping[str, str], positions: Sequence[int], header: Sequence[str]) -> None:
    if len(positions) > limits.RESPONSES:
        raise StudioError(
            f"it has {len(positions)} response columns, and the limit is {limits.RESPONSES}. Remove some."
        )
    missing = [response_field(at) for at in range(max(positions, default=0)) if at not in positions]
    for pair in (("chosen", "rejected"), ("winner_a", "winner_b")):
        if any(field in columns for field in pair):
            missing += [field for field in pair if field not in columns]
    if not columns.keys() & {"prompt", "chosen", "response_b", "responses"}:
        missing.insert(0, "prompt")
    if missing:
        raise StudioError(
            f"no column is recognised as the {missing[0]}. The columns are {_listed(header)}. "
            f"Name it with --column {missing[0]}=COLUMN, or add a header row if there is none."
        )


def _listed(header: Sequence[str]) -> str:
    return ", ".join(map(quote, header[:30])) + (" and more" if len(header) > 30 else "")
