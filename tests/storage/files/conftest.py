"""Small files written on demand, and the labels that most of them hold."""

import csv
import io
import json

import pytest

from fast_core.data import Row, ask
from fast_core.errors import StudioError
from storage.files import read_rows, row_record

HEADER = ("annotator", "prompt", "response_a", "response_b", "choice")


@pytest.fixture
def save(tmp_path):
    """save(content) writes bytes, a text, or records as JSON Lines. The name hints at no format."""

    def write(content):
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        if isinstance(content, str):
            content = content.encode()
        path = tmp_path / "data.bin"
        path.write_bytes(content)
        return path

    return write


@pytest.fixture
def as_csv():
    """as_csv(rows) gives the text of a CSV file that holds these pairs."""

    def write(rows, *, separator=",", ending="\r\n", header=HEADER):
        text = io.StringIO(newline="")
        writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=csv.QUOTE_ALL)
        writer.writerow(header)
        writer.writerows(row_record(row).values() for row in rows)
        return text.getvalue()

    return write


@pytest.fixture
def refusal():
    """refusal(path, **options) gives the message with which the file is refused."""

    def read(path, **options):
        with pytest.raises(StudioError) as caught:
            read_rows(path, **options)
        assert str(caught.value).startswith(f"Cannot read {path.name}: ")
        return str(caught.value).removeprefix(f"Cannot read {path.name}: ")

    return read


@pytest.fixture
def labels():
    station = ask("Où est la gare, s'il vous plaît?")
    return (
        Row(station, ("Left; then right.", "None"), "Renée", "pick", 0),
        Row(ask("Print it."), ('say("hi")\r\n\tdone ', ""), "Renée", "pick", 1),
        Row(ask("Pick a code."), ("007", "NA"), "p7", "tie"),
        Row(ask("Is it so?"), ("true", "'Tis."), "p7"),
    )
