"""Small files written on demand, and the labels that most of them hold."""

import json
from collections.abc import Callable
from pathlib import Path

import pytest

from fast_core.data import Row, ask


@pytest.fixture
def save(tmp_path: Path) -> Callable[[object], Path]:
    """Write bytes, a text, or a list of records as JSON Lines. The name gives no hint of the format."""

    def write(content: object) -> Path:
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        path = tmp_path / "data.bin"
        path.write_bytes(content if isinstance(content, bytes) else str(content).encode())
        return path

    return write


@pytest.fixture
def labels() -> tuple[Row, ...]:
    return (
        Row(ask("Où est la gare, s'il vous plaît?"), ("Left; then right.", "None"), "Renée", "pick", 0),
        Row(ask("Print it."), ('say("hi")\r\n\tdone ', ""), "Renée", "pick", 1),
        Row(ask("Pick a code."), ("007", "NA"), "p7", "tie"),
        Row(ask("Is it so?"), ("true", "'Tis."), "p7"),
    )
