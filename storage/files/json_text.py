"""JSON Lines, and JSON that is an array of records or an object wrapped around one."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import islice

from fast_core.errors import StudioError
from storage.files.json_stream import DECODER, JsonStream, json_fault
from storage.files.names import claim
from storage.files.table import BadRow, Record, Records, Table, quote
from storage.files.text import Text

_COMMENTS = ("#", "//")
_SAMPLE = 1000


def looks_like_json(start: str) -> bool:
    # Objects below one line of something else are JSON Lines with a bad first row, not a list of prompts.
    document = r"""(\s*+(#|//).*\n)*+\s*(\[\s*([\[{"\]]|$)|\{\s*(["'}]|$))"""
    return bool(re.match(document, start) or re.match(r'.*\n\s*\{"\w[^"]*":.*\}\s*\n\{"', start))


def read_json(text: Text) -> Table:
    by_line = _is_json_lines(text)
    read: Callable[[Text], Records] = _lines if by_line else _document
    format = f"{'JSON Lines' if by_line else 'JSON'}, {text.encoding}"

    def complete() -> Table:
        return Table(format, _keys(read(text)), read(text), typed=True)

    # Records may differ in their keys, but seldom do, and a pass over all of them doubles the parsing.
    return Table(format, _keys(islice(read(text), _SAMPLE)), read(text), typed=True, complete=complete)


def _keys(records: Records) -> tuple[str, ...]:
    return tuple({key: None for _, record in records if isinstance(record, dict) for key in record})


def _is_json_lines(text: Text) -> bool:
    if text.start.lstrip().startswith("["):
        return False
    lines = [line for _, line in islice(_filled_lines(text), 3)]
    if len(lines) == 1:
        record = _parse_line(lines[0])
        return isinstance(record, BadRow) or _wrapped(record) is None
    # The first line may be the broken one, but an indented document has no whole object at the margin.
    return isinstance(_parse_line(lines[0]), dict) or all(line.startswith("{") for line in lines[1:])


def _filled_lines(text: Text) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.lines(), 1):
        if not line.isspace() and not line.startswith(_COMMENTS):
            yield number, line


def _lines(text: Text) -> Records:
    for number, line in _filled_lines(text):
        yield f"line {number}", _parse_line(line)


def _parse_line(line: str) -> Record | BadRow:
    try:
        line = line.strip("\ufeff, \t\r\n")
        value, end = DECODER.raw_decode(line)
        return _record(value) if end == len(line) else BadRow("there is more on the line than one object.")
    except (json.JSONDecodeError, RecursionError) as error:
        return BadRow(json_fault(error))
    except BadRow as fault:
        return fault


def _document(text: Text) -> Records:
    stream = JsonStream(text.rewind())
    count = 0
    for line, value, in_array in stream.values():
        wrapped = _wrapped(value) if isinstance(value, dict) and not in_array else None
        for item in [value] if wrapped is None else wrapped:
            count += 1
            yield f"line {line}, record {count}" if wrapped is None else f"record {count}", _record(item)


def _record(value: object) -> Record | BadRow:
    if isinstance(value, dict):
        return value
    if isinstance(value, str):
        return {"prompt": value}
    return BadRow('it is not a JSON object such as {"prompt": "..."}.')


def _wrapped(wrapper: Record) -> list[object] | None:
    """The records inside an object, or None when the object is itself a record."""
    lists = dict(_lists(wrapper))
    tables = {
        key: items
        for key, items in lists.items()
        if items and isinstance(items[0], dict) and any(map(_starts_a_row, items[0]))
    }
    if len(tables) > 1:
        keys = " and ".join(map(quote, tables))
        raise StudioError(f"it holds several lists of rows, {keys}. Save each as a file of its own.")
    if not tables and len(lists) == 1 and not any(_starts_a_row(key) or key == "messages" for key in wrapper):
        tables = lists
    return next(iter(tables.values()), None)


def _lists(wrapper: Record, prefix: str = "") -> Iterator[tuple[str, list[object]]]:
    for key, value in wrapper.items():
        if isinstance(value, list):
            yield prefix + key, value
        elif isinstance(value, dict) and not prefix:
            yield from _lists(value, f"{key}.")


def _starts_a_row(key: str) -> bool:
    found = claim(key)
    return found is not None and found.sure and found.field in ("prompt", "rejected", "response_b")
