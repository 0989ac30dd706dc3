import pytest


@pytest.fixture
def space(counted):
    """Labelling calls no model, so its tests do without the prepared study."""
    return counted
