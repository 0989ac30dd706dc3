"""Model-written files in the layouts of named formats, and the advice that a refusal gives."""

import json
import re
import shlex
from functools import partial

import pytest

from annotation import Studio
from fast_core.errors import StudioError
from storage.files import read_rows, read_together

TEA = {"prompt": "Tea?", "response_a": "Yes.", "response_b": "No."}
JAM = {"prompt": "Jam?", "response_a": "Plum.", "response_b": "Fig."}
CELLS = "Tea?,Yes.,No.", "Jam?,Plum.,Fig."
PICKS = [("Ann", "Tea?", "Yes."), ("Ann", "Jam?", "Fig.")]


def picks(reading):
    return [
        (row.annotator, row.prompt[-1].content, row.responses[row.chosen_index])
        for row in reading.rows
        if row.choice == "pick"
    ]


def message(key, parent, text, rank=None):
    role = "assistant" if parent else "prompter"
    ids = {"message_id": key, "parent_id": parent, "message_tree_id": parent or key}
    return ids | {"role": role, "text": text, "rank": rank}


def conversation(pair, scores):
    answers = [
        {"turn": 0, "role": "model", "content": pair[side], "score": score}
        for side, score in zip(("response_a", "response_b"), scores, strict=True)
    ]
    history = [{"turn": 0, "role": "user", "content": pair["prompt"]}, *answers]
    about = {"conversation_id": pair["prompt"], "user_id": "Ann"}
    return about | {"opening_prompt": pair["prompt"], "conversation_history": history}


def alpaca(pair, preference):
    outputs = {"output_1": pair["response_a"], "output_2": pair["response_b"]}
    about = {"generator_1": "one", "generator_2": "two", "annotator": "Ann"}
    return {"instruction": pair["prompt"], "preference": preference} | outputs | about


EXPORTS = {
    "Qualtrics": f"""StartDate,Status,ResponseId,prompt,response_a,response_b,Q1
Start Date,Response Type,Response ID,prompt,response_a,response_b,Which is better?
{",".join(['"{""ImportId"":""x""}"'] * 7)}
2024-05-01,Survey Preview,R_0,{CELLS[0]},B
2024-05-02,IP Address,Ann,{CELLS[0]},A
2024-05-02,IP Address,Ann,{CELLS[1]},B
""",
    "Google Forms": """Timestamp,Your name,Tea? A: Yes. B: No.,Jam? A: Plum. B: Fig.
5/1/2024 9:00:00,Ann,A,B
""",
    "jsPsych": f"""trial_type,trial_index,subject_id,prompt,response_a,response_b,response
instructions,0,Ann,,,,
html-button-response,1,Ann,{CELLS[0]},0
html-button-response,2,Ann,{CELLS[1]},1
""",
    "Mechanical Turk": f"""WorkerId,AssignmentStatus,Input.prompt,Input.a,Input.b,Answer.mine
Ann,Approved,{CELLS[0]},left
Bo,Rejected,{CELLS[0]},left
Ann,Submitted,{CELLS[1]},right
""",
    "flat Label Studio": f"""annotation_id,annotator,lead_time,prompt,response_a,response_b,mine
1,Ann,3.5,{CELLS[0]},left
2,Ann,4.0,{CELLS[1]},right
""",
    "PRISM": [conversation(TEA, (80, 20)), conversation(JAM, (5, 6))],
    "AlpacaEval": [alpaca(TEA, 1), alpaca(JAM, 2), alpaca(TEA | {"prompt": "Cake?"}, 0)],
}


@pytest.mark.parametrize("name", EXPORTS)
def test_a_named_reader_gives_the_picks_and_says_that_it_read_them(save, name):
    reading = read_rows(save(EXPORTS[name]))
    assert picks(reading) == PICKS
    assert name in reading.reader


def test_qualtrics_is_known_by_its_import_ids_once_its_own_columns_are_deleted(save):
    ids = ",".join(['"{""ImportId"":""x""}"'] * 5)
    wordings = "Who are you?,prompt,response_a,response_b,Which is better?"
    rows = f"Ann,{CELLS[0]},A\nAnn,{CELLS[1]},B\n"
    path = save(f"rater,prompt,response_a,response_b,Q1\n{wordings}\n{ids}\n{rows}")
    assert picks(read_rows(path)) == PICKS


def test_oasst_gives_the_same_pick_flat_and_as_a_tree(save):
    root = message("q", None, "Tea?")
    replies = [message("a", "q", "No.", 1), message("b", "q", "Yes.", 0)]
    tree = {"message_tree_id": "q", "tree_state": "ready", "prompt": root | {"replies": replies}}
    for records in ([root, *replies], [tree]):
        assert picks(read_rows(save(records))) == [(None, "Tea?", "Yes.")]


def test_potato_names_people_by_their_folders(tmp_path):
    (tmp_path / "items.jsonl").write_text(json.dumps({"id": "1"} | TEA))
    for name, side in (("Ann", "A"), ("Bo", "B")):
        (tmp_path / name).mkdir()
        answer = {"id": "1", "label_annotations": {"better": {side: "true"}}}
        (tmp_path / name / "annotated_instances.jsonl").write_text(json.dumps(answer))
    reading = read_together([tmp_path], read_rows)
    assert picks(reading) == [("Ann", "Tea?", "Yes."), ("Bo", "Tea?", "No.")]


@pytest.mark.parametrize("saved", [True, False], ids=["as Parquet", "in memory"])
def test_a_class_label_is_read_by_its_name(tmp_path, saved):
    import datasets

    data = datasets.Dataset.from_list([TEA | {"label": 1}, JAM | {"label": 0}])
    data = data.cast_column("label", datasets.ClassLabel(names=["response_b", "response_a"]))
    data.to_parquet(file := tmp_path / "data.parquet")
    with Studio(tmp_path / "study") as studio:
        studio.import_file(file if saved else data)
        assert list(studio.table()["choice"]) == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "blanks"),
    [
        (
            f"rater,Frage,response_a,response_b,Urteil\nAnn,{CELLS[0]},a\nAnn,{CELLS[1]},b\n",
            {},
        ),
        (
            f"rater,prompt,Eins,Zwei,choice\nAnn,{CELLS[0]},a\nAnn,{CELLS[1]},b\n",
            {"response_a=COLUMN": "response_a=Eins", "response_b=COLUMN": "response_b=Zwei"},
        ),
        (
            f"Timestamp,rater,Frage,a,b,choice\n9:00,Ann,{CELLS[0]},a\n9:01,Ann,{CELLS[1]},b\n",
            {},
        ),
        (
            "annotation_id,annotator,lead_time,prompt,a,b,mine\n"
            f"501,Ann,3.5,{CELLS[0]},0\n502,Ann,4.5,{CELLS[1]},1\n",
            {},
        ),
        (f"Subject,prompt,a,b,choice\nAnn,{CELLS[0]},a\nAnn,{CELLS[1]},b\n", {}),
        (f"rater,prompt,a,b,choice\nAnn,{CELLS[0]},0\nAnn,{CELLS[1]},1\n", {}),
        (
            f"rater,prompt,a,b,choice\nAnn,{CELLS[0]},it's mine\nAnn,{CELLS[1]},b\n",
            {"it's mine=MEANING": "it's mine=a"},
        ),
        (f"rater,prompt,a,b,vote,winner\nAnn,{CELLS[0]},a,b\nAnn,{CELLS[1]},b,b\n", {}),
        (
            f"rater,prompt,a,b,choice,Review\nAnn,{CELLS[0]},a,approved\n"
            f"Ann,{CELLS[1]},b,approved\nBo,{CELLS[1]},b,rejected\n",
            {},
        ),
        (
            "rater,prompt,response,Daumen\n"
            "Ann,Tea?,Yes.,1\nAnn,Tea?,No.,0\nAnn,Jam?,Plum.,0\nAnn,Jam?,Fig.,1\n",
            {},
        ),
    ],
)
def test_following_the_first_advice_of_each_refusal_gives_the_right_picks(save, content, blanks):
    """`blanks` has what only the user knows, which the advice leaves for them to fill in."""
    blanks |= {"prompt=COLUMN": "prompt=Frage"}
    given = {"--column": {}, "--choice": {}}
    read = partial(read_rows, save(content), given["--column"], given["--choice"])
    with pytest.raises(StudioError):
        read()
    for _ in range(3):
        try:
            reading = read()
        except StudioError as error:
            advice = re.search(r"--c.*?(?=,? or |\.$|\. )", str(error))[0]
            words = shlex.split(advice)
            for flag, assignment in zip(words[::2], words[1::2], strict=True):
                key, _, value = blanks.get(assignment, assignment).partition("=")
                given[flag][key] = value
    assert picks(reading) == PICKS


@pytest.mark.parametrize(
    "column",
    [
        {"thumbs": "up"},  # These two name nobody.
        {"rating": 4},
        {"user": "Ann", "feedback": "👍"},
        {"user": "Ann", "Urteil": "good"},
    ],
)
def test_a_file_of_thumbs_or_ratings_that_gives_no_label_is_refused(save, refusal, column):
    path = save([{"prompt": prompt, "response": "Yes."} | column for prompt in ("A?", "B?")])
    assert "--column choice=" in refusal(path)
    assert [row.responses for row in read_rows(path, {"choice": ""}).rows] == [("Yes.",)] * 2


@pytest.mark.parametrize(
    ("column", "limit"), [("annotator", 60), ("worker_id", 128), ("comment", 2_000)]
)
def test_the_limits_on_names_ids_and_comments_hold(save, refusal, column, limit):
    assert read_rows(save([TEA | {"choice": "a", column: "x" * limit}])).labels == 1
    too_long = save([TEA | {"choice": "a", column: "x" * (limit + 1)}])
    assert f"the limit is {limit:,}" in refusal(too_long)


def test_one_odd_value_does_not_hide_a_column_of_labels(save, refusal):
    path = save([TEA | {"mine": "left"}, JAM | {"mine": "not sure"}])
    assert "--column choice=mine" in refusal(path)


def test_a_name_that_cannot_be_seen_is_refused(save, refusal):
    invisible = save([TEA | {"choice": "a", "annotator": "\u200b\u200d"}])
    assert "no character that can be seen" in refusal(invisible)


def test_a_stray_byte_in_utf_8_costs_only_its_own_row(save, refusal):
    good = "prompt,a,b\nOù est le café ?,Là.,À côté.\n".encode()
    path = save(good + b"It\x92s late?,Yes.,No.\n")
    assert "line 3" in refusal(path)
    [row] = read_rows(path, skip_bad=True).rows
    assert (row.prompt[-1].content, row.responses) == ("Où est le café ?", ("Là.", "À côté."))
