import pytest

from annotation.learning import candidates
from annotation.operations import importing
from fast_core.data import Row, ask


@pytest.mark.slow
def test_the_model_writes_varied_responses_for_prompts_alone(empty):
    study = empty.study
    rows = [Row(ask("Why is the sky blue?")), Row(ask("Tea?"), ("Yes.", "No."))]
    importing.add_rows(study, empty.queues.trails, rows)
    assert candidates.write_missing(study, empty.client()) == 1
    sky, tea = study.questionnaire.questions
    assert len(sky.responses) >= 3
    assert tea.responses == ("Yes.", "No.")
    assert study.questionnaire.authors[-1].startswith(empty.options.model)
    assert candidates.write_missing(study, empty.client()) == 0
