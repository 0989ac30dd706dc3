from dataclasses import replace

import pytest

from annotation import importing
from annotation.learning import missing_responses
from fast_core.data import Decoding, Row, ask
from fast_core.models.downloading import TRIAL


@pytest.mark.slow
def test_the_model_writes_varied_responses_for_prompts_alone(empty, monkeypatch):
    monkeypatch.setattr(missing_responses, "DECODING", Decoding(max_tokens=200))
    empty.options = replace(empty.options, model=TRIAL.name)
    study = empty.study
    rows = [Row(ask("Why is the sky blue?")), Row(ask("Tea?"), ("Yes.", "No."))]
    importing.add_rows(empty, rows)
    assert missing_responses.write_missing(study, empty.client()) == 1
    sky, tea = study.questionnaire.questions
    assert len(sky.responses) >= 2
    assert tea.responses == ("Yes.", "No.")
    assert study.questionnaire.authors[-1].startswith(empty.options.model)
    assert missing_responses.write_missing(study, empty.client()) == 0
