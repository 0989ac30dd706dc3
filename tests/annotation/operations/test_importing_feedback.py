"""Files of people's own conversations: private, safe to import again, and undone whole."""

import json

import pytest

from annotation import Studio, StudioError, users
from annotation.learning import built_in
from fast_core.data import Feedback, ask
from storage import erasing, feedback, people
from storage.files import read_rows


def stored(study, name):
    person = people.by_name(study, name)
    ids = [entry.id for entry in feedback.entries(study, person.id)]
    return list(feedback.whole(study, person.id, ids).values())


def ratings(count, column="rating", good=5, bad=2):
    """Ada likes short answers, and rates one answer to each prompt."""
    return [
        {
            "user": "Ada",
            "prompt": question["prompt"],
            "response": (min if number % 2 else max)(question["responses"], key=len),
            column: good if number % 2 else bad,
        }
        for number, question in enumerate(built_in.questions("explain")[:count])
    ]


def chat(rating, *answers):
    messages = {"q": {"parentId": None, "role": "user", "content": f"Name {len(answers)} cats."}}
    for number, answer in enumerate(answers):
        messages[f"a{number}"] = {"parentId": "q", "role": "assistant", "model": "m"} | answer
    return {
        "user_id": "mira",
        "data": {"rating": rating},
        "meta": {"chat_id": str(len(answers)), "message_id": "a0"},
        "snapshot": {"chat": {"chat": {"history": {"messages": messages}}}},
    }


@pytest.mark.parametrize(
    ("column", "good", "bad", "kind"),
    [
        ("rating", 5, 2, "rating"),
        ("Thumbs", 1, 0, "thumb"),
        ("rating", "👍", "👎", "thumb"),
        ("vote", "Thumbs up", "down", "thumb"),
        ("label", True, False, "thumb"),
    ],
)
def test_a_table_of_ratings_is_read_as_private_however_they_are_written(
    jsonl, column, good, bad, kind
):
    rows = read_rows(jsonl(*ratings(2, column, good, bad))).rows
    assert [(row.private, row.rating) for row in rows] == [
        (kind, 2 if kind == "rating" else -1),
        (kind, 5 if kind == "rating" else 1),
    ]


def test_ratings_name_a_taste_and_none_becomes_a_question(counted, jsonl):
    studio, questions = Studio.within(counted), len(counted.study.questionnaire.prompts)
    rows = ratings(20)
    again = rows[0] | {"response": "Another try.", "rating": 5}
    added = studio.import_file(jsonl(*rows, again)).added
    assert (added.people, added.questions, added.labels, added.ratings) == (1, 0, 1, 19)
    assert len(counted.study.questionnaire.prompts) == questions
    profile = studio.profile("Ada")
    assert (profile.likes[0].feature, profile.likes[0].more) == ("Length", False)
    assert profile.evidence == {"pick": 1, "rating": 19}
    pair = {
        "annotator": "Ada",
        "prompt": "Tea?",
        "response_a": "Steep it.",
        "response_b": rows[0]["response"],
    }
    [predicted] = studio.predict([pair])
    assert predicted.labels == studio.fit().labels == 20
    assert studio.table("weights")["weight"][0] == profile.weights[0].weight
    assert predicted.p_a > 0.8


def test_open_webuis_chats_are_private_and_stay_so_through_an_export(studio, jsonl, tmp_path):
    edited = {"content": "Pebble.", "originalContent": "Sir Pebble the Third."}
    file = jsonl(chat(-1, edited), chat(1, {"content": "Ash."}, {"content": "Smoke."}))
    added = studio.import_file(file).added
    assert (added.questions, added.labels, added.ratings) == (0, 2, 1)
    given = stored(studio._study, "mira")
    assert given == [
        Feedback("thumb", ask("Name 1 cats."), ("Pebble.",), (-1,)),
        Feedback.preferring("edit", ask("Name 1 cats."), "Pebble.", "Sir Pebble the Third."),
        Feedback.preferring("pick", ask("Name 2 cats."), "Ash.", "Smoke."),
    ]
    assert studio.import_file(file).added.number is None
    assert studio.export(tmp_path / "preferences.jsonl", "preferences") == 0

    studio.export(tmp_path / "labels.csv")
    studio.undo_import(1)
    assert people.annotators(studio._study) == []
    assert b"Pebble" not in (studio._folder / "study.duckdb").read_bytes()
    studio.import_file(tmp_path / "labels.csv")
    assert stored(studio._study, "mira") == given[1:]
    assert studio.table()["model_a"].tolist()[-1] == "m"
    assert studio.import_file(file, columns={"private": ""}).added.questions == 2


def test_an_undone_import_leaves_what_came_another_way_and_no_file_overrules_the_person(
    studio, jsonl
):
    rows = ratings(4)
    studio.import_file(jsonl(*rows[:2]))
    space, study = studio._open(), studio._study
    ada, is_new = users.find_or_create(study, "Ada")
    own = Feedback("rating", ask(rows[0]["prompt"]), (rows[0]["response"],), (4.0,))
    users.give(space, ada, own)
    assert not is_new
    assert studio.import_file(jsonl(*rows[:3])).added.ratings == 1
    assert studio.undo_import(1).labels == 0
    assert [one.ratings for one in stored(study, "Ada")] == [(4,), (5,), (2,)]
    assert studio.undo_import(2).labels == 3
    assert stored(study, "Ada") == [own]

    erasing.erase(study, ada.id)
    assert studio.import_file(jsonl(*rows)).added.erased == ["Ada"]
    assert people.annotators(study) == []


def test_a_private_column_names_the_kind_and_a_wrong_one_is_refused(studio, jsonl):
    edit = {"annotator": "Ada", "prompt": "Tea?", "chosen": "Yes.", "rejected": "Yes, yes."}
    said = {"annotator": "Ada", "prompt": "I'm vegetarian.", "private": "statement"}
    added = studio.import_file(
        jsonl(edit | {"private": "edit"}, said, edit | {"private": False})
    ).added
    assert (added.labels, added.statements, added.questions) == (2, 1, 1)
    assert [one.kind for one in stored(studio._study, "Ada")] == ["edit", "statement"]
    with pytest.raises(StudioError, match="private column is 'maybe'"):
        studio.import_file(jsonl(edit | {"private": "maybe"}))
    with pytest.raises(StudioError, match="a person can have 20"):
        studio.import_file(jsonl(*(said | {"prompt": json.dumps(number)} for number in range(20))))
    assert len(stored(studio._study, "Ada")) == 2
