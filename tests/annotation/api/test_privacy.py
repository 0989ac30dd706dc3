"""A marker is planted in one person's private texts, and sought wherever others could see it."""

import random
from dataclasses import replace

import httpx
import pytest

from annotation import Studio, exporting
from annotation.answering import answers, style_models
from annotation.display.templates import html
from annotation.learning import private_features, profiles
from annotation.runtime import tasks, wire
from fast_core.data import ask
from fast_core.errors import StudioError
from fast_core.features import statement
from fast_core.tuning import style_model
from storage import feedback, people

MARKER = "zqxmarker"


def plant(app, rng, shortening):
    """Give Ada every kind of private text, through both doors, in a random order."""

    def marked(text):
        words = text.split(" ")
        words.insert(rng.randrange(len(words) + 1), MARKER)
        return " ".join(words)

    studio = Studio.within(app.space)
    for edit in rng.sample(shortening, len(shortening)):
        prompt, long, short = map(
            marked, (edit["messages"][0]["content"], edit["answer"], edit["edited"])
        )
        turn = {"messages": [{"role": "user", "content": prompt}]}
        row = {"annotator": "Ada", "prompt": prompt}
        by_api = [
            turn | {"answer": long, "edited": short},
            turn | {"answer": short, "discarded": long},
            turn | {"answer": long, "thumb": "down"},
            turn | {"answer": short, "rating": rng.random()},
            {"statement": prompt},
        ]
        by_file = [
            row | {"chosen": short, "rejected": long, "private": True},
            row | {"response": short, "rating": 5},
            row | {"private": "statement"},
        ]
        for body in rng.sample(by_api, 3):
            app.call("POST", "/users/Ada/feedback", body)
        if rng.random() < 0.5:
            studio.import_file([rng.choice(by_file)])
    app.call("POST", "/users/Ada/feedback", {"statement": marked("I like tea.")})

    # As if a model had found it in her words.
    study, ada = app.space.study, people.by_name(app.space.study, "Ada")
    found = replace(
        statement(f"is about {MARKER}", "language model"), model=app.space.options.embedder
    )
    feedback.save_features(
        study, ada.id, [found], [one.id for one in feedback.entries(study, ada.id)]
    )
    private_features.catch_up(study, app.space.client(), app.space.caches.scored, ada.id)
    app.call("POST", "/users/Ada/sliders", {"feature": MARKER, "weight": 2})
    return ada


@pytest.mark.parametrize("seed", range(2))
def test_nothing_private_reaches_anybody_else_or_outlasts_its_person(
    toy_space, app, faulty, label, brief, shortening, monkeypatch, tmp_path, seed
):
    space, study, studio = app.space, app.space.study, Studio.within(app.space)
    bo = label(space, "Bo", 12, brief)
    ada = plant(app, random.Random(seed), shortening)
    label(space, ada, 3, brief)
    question = [{"role": "user", "content": "How do I make tea?"}]
    app.client.chat.completions.create(model="Ada", messages=question)
    assert str(faulty.requests.pop()).count(MARKER) > 1
    assert MARKER in str(app.call("GET", "/users/Ada/profile")["weights"])

    seen = {}
    space.options = replace(space.options, server=None)
    sent_to_the_model = []
    call = space.host.worker.call

    def watched(one, report):
        sent_to_the_model.append(wire.dumps(one))
        if isinstance(one.task, tasks.Tune | tasks.TrainStyleModel):
            raise StudioError("Its data is all that matters here.")
        return call(one, report)

    with monkeypatch.context() as patch:
        patch.setattr(space.host.worker, "call", watched)
        seen["features"] = studio.discover(), studio.feature_history()
        app.client.chat.completions.create(model="Bo", messages=question, max_tokens=2)
        with pytest.raises(StudioError, match="all that matters"):
            studio.tune("Bo")
        patch.setattr(style_model, "FEWEST_RESPONSES", 12)
        assert style_models.wanted(study, space.caches.scored, space.options.model)
        with pytest.raises(StudioError, match="all that matters"):
            studio.teach()
    seen["what models were given for others"] = sent_to_the_model

    seen["Bo's prompt and profile"] = studio.prompt("Bo", examples=True), studio.profile("Bo")
    with httpx.Client(base_url=app.site.url) as browser:
        browser.get(f"/enter/{bo.secret}")
        seen["Bo's pages"] = [browser.get(path).text for path in ("/api/place", "/api/history")]
    seen["every pair that anybody can be shown"] = study.questionnaire.questions
    fitted = space.fitted(ada).without_private()
    seen["the researcher's page about Ada"] = [
        html("profile.summary", profiles.describe(fitted), own=False),
        html("profile.evidence", *profiles.evidence(fitted, 0)),
    ]
    studio.report(tmp_path / "report.html")
    seen["the report"] = (tmp_path / "report.html").read_text("utf-8")
    for table in exporting.TABLES:  # A file's own private labels come back, marked as such.
        seen[table] = [row for row in studio._records(table) if not row.get("private")]
    seen["logs"] = [path.read_text() for path in study.folder.glob("study.files/logs/*")]
    assert [where for where, what in seen.items() if MARKER in str(what).lower()] == []

    app.call("DELETE", "/users/Ada")
    for table in ("feedback", "feedback_scores", "private_features"):
        assert study.rows(f"FROM {table}") == []
    files = [path for path in study.folder.rglob("*") if path.is_file()]
    assert [path for path in files if MARKER.encode() in path.read_bytes().lower()] == []


def test_a_conversation_with_no_feedback_leaves_nothing_in_the_study(toy_space, app, label, brief):
    app.space.options = replace(app.space.options, server=None)
    study, person = app.space.study, label(app.space, "Ada", 12, brief)

    def sizes():
        tables = study.rows("SELECT table_name FROM duckdb_tables()")
        return {table: study.value(f"SELECT count(*) FROM {table}") for (table,) in tables}

    before = sizes()
    *_, ending = answers.streamed(app.space, person, lambda own: own.compare(ask(MARKER)))
    assert ending.result.personal.text
    app.call(
        "POST",
        "/users/Ada/rerank",
        {"messages": [{"role": "user", "content": MARKER}], "candidates": ["Yes."]},
    )
    assert sizes() == before
