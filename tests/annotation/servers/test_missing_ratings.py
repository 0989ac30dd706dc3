import itertools
import json
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pytest

from annotation import Studio, importing
from annotation.answering.answers import Answerer
from annotation.display.study_charts import distribution
from annotation.learning import methods, profiles
from annotation.learning.backend import CachingBackend
from annotation.learning.person_fit import Fitted
from fast_core.data import Row, ask
from fast_core.errors import StudioError
from fast_core.features import Feature
from fast_core.models.server_replies import Reply
from storage import features
from storage.study import Study

OVERLOADED = "Upstream overloaded, please retry in 5 seconds"
SIZE = Feature("Size", "How big?", "small", "big", scorer="judge", model="m (served)")


def azure_filter_on(words):
    """https://github.com/openai/openai-python/issues/331"""
    message = "The response was filtered due to the prompt triggering the content management policy"
    error = {"message": message, "param": "prompt", "code": "content_filter", "status": 400}
    return lambda request: error if words in request["messages"][-1]["content"] else None


def test_a_filtered_text_is_marked_and_never_sent_again_and_the_rest_go_on(
    served, service, label, tmp_path
):
    study = served.study
    filtered = study.questionnaire.responses[5].text
    service.behave(objection=azure_filter_on(filtered))
    features.save(study, [SIZE, *features.load(study).features], [])
    scoring = Studio.within(served).score()
    assert "1 of 192 responses lack a rating" in scoring.notes[-1]
    scored = served.caches.scored
    assert np.argwhere(np.isnan(scored.scores)).tolist() == [[5, 0]]
    assert scored.z[5, 0] == 0

    service.behave(objection=lambda request: {"message": "Nothing more should be asked."})
    served.caches.scored = None
    ada = label(served, "Ada", 12)
    profile = profiles.profile(study, Fitted.of(study, served.analyse(served.client()), ada))
    assert np.isfinite([weight.weight for weight in profile.weights]).all()
    assert "lack a rating" in profile.warnings[-1]
    scored = served.caches.scored
    size = scored.scores[:, [feature.name for feature in scored.features].index("Size")]
    assert sum(distribution(size).data[0].y) == 191
    Studio.within(served).export(str(tmp_path / "scores.jsonl"), "scores")
    rows = [json.loads(line) for line in (tmp_path / "scores.jsonl").read_bytes().splitlines()]
    assert [row["response"] for row in rows if row.get("score: Size") is None] == [filtered]


def test_a_filtered_question_gets_a_message_and_no_empty_answer(served, service, label):
    service.behave(objection=azure_filter_on("forbidden"))
    ada = label(served, "Ada", 3)
    analysis = served.analyse(served.client())
    with pytest.raises(StudioError, match="content filter"):
        Answerer(served.study, served.client(), Fitted.of(served.study, analysis, ada)).write(
            ask("A forbidden tea?"), None
        )


def test_a_judge_that_gives_no_digit_is_refused_and_leaves_no_score(served, service):
    service.behave(reply=lambda text: "Tea is nice.")
    served.options = replace(served.options, scorer=None)
    backend = CachingBackend(served.study, served.client())
    questions = served.study.questionnaire.asked_questions
    method, [note] = methods.for_discovery(backend, questions, (), seed=0)
    assert (method.scorer, "The entailment model scores instead" in note) == ("entailment", True)
    served.options = replace(served.options, scorer="judge")
    with pytest.raises(StudioError, match="cannot judge"):
        Studio.within(served).discover()
    assert served.study.rows("FROM scores WHERE device = 'a model server'") == []


def test_the_threes_that_an_earlier_format_kept_for_unread_replies_are_forgotten(tmp_path):
    zipfile.ZipFile(Path(__file__).parents[2] / "storage/formats/format-4.zip").extractall(tmp_path)
    rows = [(-1, 1, 3.0), (-1, 2, 3.0), (-2, 1, 3.0), (-2, 2, 4.0)]
    with duckdb.connect(tmp_path / "study.duckdb") as old:
        old.executemany(
            "INSERT INTO scores (feature_key, response_id, value, cut, device) "
            "VALUES (?, ?, ?, false, 'a model server')",
            rows,
        )
    with closing(Study(tmp_path)) as study:
        assert (
            study.rows("SELECT feature_key FROM scores WHERE feature_key IN (-1, -2)")
            == [(-2,)] * 2
        )


@pytest.mark.parametrize(
    ("content", "rating"),
    [
        ("4", 4),
        (" **Rating:** 2/5", 2),
        ("3\n\nIt is middling.", 3),
        ("4 - quite formal", 4),
        ("5. It is", 5),
        ("Upstream overloaded, please retry in 5 seconds", None),
        ("5 seconds to go", None),
        ("1. Read the answer", None),
        ("503", None),
        ("4.5", None),
        ("7", None),
        ("", None),
    ],
)
def test_only_a_reply_that_is_a_rating_is_one(content, rating):
    probabilities = Reply(content, "stop").digit_probabilities(5, unopened=False)
    assert probabilities.tolist() == [float(digit == rating) for digit in range(1, 6)]


@pytest.mark.parametrize("overloaded_for", ["every response", "one response"])
def test_what_an_overloaded_server_said_is_no_score_and_is_asked_again(
    served, service, overloaded_for
):
    study = served.study
    rate = service.manners.reply
    texts = [response.text for response in study.questionnaire.responses]
    marker = texts[5] if overloaded_for == "one response" else ""
    service.behave(reply=lambda text: OVERLOADED if marker in text else rate(text))
    size = replace(SIZE, question=f"How big is {overloaded_for}?")  # The worker remembers ratings.
    features.save(study, [size, *features.load(study).features], [])
    if marker:
        Studio.within(served).score()
        assert np.argwhere(np.isnan(served.caches.scored.scores)).tolist() == [[5, 0]]
    else:
        with pytest.raises(StudioError, match=r"no rating, such as 'Upstream"):
            Studio.within(served).score()
        assert study.rows("FROM scores WHERE feature_key = ?", [size.key]) == []

    service.behave(reply=lambda text: "2")
    Studio.within(served).score()
    scores = served.caches.scored.scores[:, 0]
    assert not np.isnan(scores).any()
    assert scores[5] == pytest.approx(0.75 * 2 + 0.25 * 3)


@pytest.mark.parametrize("reply", ["", " \n", "and on " * 600], ids=["empty", "blank", "cut off"])
def test_write_stores_no_reply_that_is_not_whole_and_says_so(served, service, reply):
    study, numbers = served.study, itertools.count()
    importing.add_rows(served, [Row(ask("Kelp?")), Row(ask("Samphire?"))])
    service.behave(reply=lambda text: reply if "Kelp?" in text else f"Take {next(numbers)}.")
    with pytest.raises(StudioError, match=r"for 1 of 2 prompts, such as .*Kelp"):
        Studio.within(served).write()
    assert [len(question.responses) for question in study.questionnaire.questions[-2:]] == [0, 4]

    service.behave(reply=lambda text: f"Take {next(numbers)}.")
    assert Studio.within(served).write().prompts == 1


@pytest.mark.parametrize("route", [None, "steered", "best-of-n"])
def test_an_empty_answer_is_an_error(served, service, label, route):
    label(served, "Ada", 12)
    service.behave(reply=lambda text: "")
    with pytest.raises(StudioError, match="was empty"):
        Studio.within(served).generate("Ada", "Tea?", route)
