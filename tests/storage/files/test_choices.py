"""A label is never guessed or dropped, and the way out that the message names works."""

import pytest

from storage.files import read_rows

PAIR = "prompt,response_a,response_b"


def test_zero_and_one_are_never_guessed_or_skipped(save, refusal):
    path = save(f"{PAIR},label\nq,x,y,tie\nq,x,y,0\nq,x,y,1.0\n")
    message = refusal(path, skip_bad=True)
    assert "line 3" in message
    assert "--choice 0=a --choice 1=b" in message
    rows = read_rows(path, choices={"0": "b", "1": "a"}).rows
    assert [row.chosen_index for row in rows] == [None, 1, 0]
    assert "is no meaning" in refusal(path, choices={"0": "top"})


@pytest.mark.parametrize(
    ("name", "value"), [("Urteil", "B"), ("better_response_id", "1"), ("myVote", "yes")]
)
def test_labels_in_an_unknown_column_are_not_dropped(save, refusal, name, value):
    path = save(f"{PAIR},{name}\nq,x,y,{value}\n")
    assert f"--column choice={name}" in refusal(path)
    assert read_rows(path, columns={"choice": name}, choices={value: "b"}).rows[0].chosen_index == 1
    assert read_rows(path, columns={"choice": ""}).rows[0].choice is None


def test_a_second_column_of_labels_is_not_dropped(save, refusal):
    path = save(f"{PAIR},choice,second_vote\nq,x,y,a,b\n")
    assert "'second_vote' looks like labels" in refusal(path)


def test_labels_beside_unrecognised_responses(save, refusal):
    assert "--column response_a=COLUMN" in refusal(save("prompt,old,new,choice\nq,x,y,a\n"))
    path = save("prompt,old,new,Urteil\nq,x,y,a\nq,x,y,tie\n")
    assert "'Urteil' looks like labels" in refusal(path)


def test_ranks_inside_responses_are_not_dropped(save, refusal):
    answers = [{"answer": "x", "judge_rank": 2}, {"answer": "y", "judge_rank": 1}]
    path = save([{"prompt": "q", "answers": answers}])
    assert "--column score=judge_rank" in refusal(path)
    assert read_rows(path, columns={"score": "judge_rank"}).rows[0].chosen_index == 1
    assert read_rows(path, columns={"choice": ""}).rows[0].responses == ("x", "y")
