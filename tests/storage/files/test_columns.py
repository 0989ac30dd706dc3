"""A column whose meaning is unclear is refused, and the way out that the message names works."""

import pytest

from fast_core.data import Row, ask
from storage.files import read_header, read_rows


@pytest.mark.parametrize("second", ["Question", "prompt"])
def test_two_columns_claiming_a_field(save, refusal, second):
    path = save(f"prompt,{second}\none,two\n")
    assert "--column prompt=prompt" in refusal(path)
    assert read_rows(path, columns={"prompt": "prompt"}).rows == (Row(ask("one")),)
    assert read_rows(path, columns={"prompt": read_header(path)[1]}).rows == (Row(ask("two")),)


def test_unknown_names_can_be_corrected(save, refusal):
    path = save("Frage;Eins;Zwei;Wahl\nq;x;y;links\nq;x;y;a\n")
    assert "--column prompt=COLUMN" in refusal(path)
    assert read_header(path) == ("Frage", "Eins", "Zwei", "Wahl")
    columns = {"prompt": "frage", "response_a": "Eins", "response_b": "Zwei", "choice": "Wahl"}
    assert "--choice links=MEANING" in refusal(path, columns=columns)
    reading = read_rows(path, columns=columns, choices={"Links": "a"})
    assert reading.rows[0] == Row(ask("q"), ("x", "y"), choice="pick", chosen_index=0)
    assert "no column 'Nope'" in refusal(path, columns={"prompt": "Nope"})
    assert "no field 'colour'" in refusal(path, columns={"colour": "Frage"})


def test_worker_id_names_the_annotator_only_when_nothing_else_does(save):
    pair = {"prompt": "q", "response_a": "x", "response_b": "y", "worker_id": "W1"}
    assert read_rows(save([pair])).rows[0].annotator == "W1"
    assert read_rows(save([pair | {"annotator": None}])).rows[0].annotator is None


def test_one_column_for_both_responses_is_refused_as_that(save, refusal):
    message = refusal(
        save("prompt,a,b\nWhy?,x,y\n"), columns={"response_a": "b", "response_b": "b"}
    )
    assert "'b' is named for two responses" in message
