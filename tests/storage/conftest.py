from contextlib import closing

import pytest

from storage.study import Study


@pytest.fixture
def study(tmp_path):
    """A new study with nothing in it."""
    with closing(Study(tmp_path / "study", create=True)) as study:
        yield study
