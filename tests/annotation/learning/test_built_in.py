import hashlib
from importlib.resources import files

import numpy as np
import pytest

from annotation.learning import built_in
from fast_core.errors import StudioError

FROZEN = {"adventure": "527b9c428a3f8f9a", "explain": "9c085546e13f3e0f"}


@pytest.mark.parametrize(
    ("name", "people", "prompts", "options"), [("adventure", 10, 129, 3), ("explain", 8, 100, 4)]
)
def test_a_questionnaire_has_its_shape_is_frozen_and_position_tells_nothing(
    name, people, prompts, options
):
    questions = built_in.questions(name)
    assert len(built_in.personas(name)) == people
    assert len({question["prompt"] for question in questions}) == prompts
    assert {len(set(question["responses"])) for question in questions} == {options}
    assert len(built_in.labelled_rows(name)) == people * prompts
    text = files("assets").joinpath(f"questionnaires/{name}.jsonl").read_text("utf-8")
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == FROZEN[name]
    for persona_choices in np.array([question["choices"] for question in questions]).T:
        assert np.bincount(persona_choices).max() / prompts < 1 / options + 0.1


@pytest.mark.parametrize(
    "text", ["[", "[]", '{"Ada": {"counts": {"vowels": 1}}}', '{"Ada": {"counts": {"words": 2}}}']
)
def test_bad_personas_are_refused(text):
    with pytest.raises(StudioError, match="persona"):
        built_in.parse_personas(text)
