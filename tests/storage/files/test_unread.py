"""A column that could change a label stops the import, and each way out that is given works."""

import re
import shlex

import pytest

from storage.files import read_rows

PAIR = {"prompt": "Which?", "response_a": "x", "response_b": "y"}
LABELLED = PAIR | {"choice": "a"}
TURNS = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]


def ways_out(message):
    """Each --column in a message, as the argument that it stands for."""
    flags = re.findall(r"--column (\w+=(?:'[^']*'|[\w.]*\w)?)", message)
    return [dict([shlex.split(flag)[0].split("=")]) for flag in flags]


@pytest.mark.parametrize(
    ("records", "column", "read"),
    [
        (
            [LABELLED | {"Subject ID": name} for name in "PQ"],
            "Subject ID",
            lambda rows: rows[1].annotator == "Q",
        ),
        (
            [LABELLED | {"name": f"item {n}"} for n in range(5)],
            "name",
            lambda rows: rows[0].annotator == "item 0",
        ),
        (
            [LABELLED | {"qc": word} for word in ("ok", "spam")],
            "qc",
            lambda rows: [row.choice for row in rows] == ["pick", None],
        ),
        ([LABELLED | {"before": TURNS}], "before", lambda rows: len(rows[0].prompt) == 3),
        (
            [LABELLED | {"context": "At sea."}],
            "context",
            lambda rows: "At sea." in rows[0].prompt[0].content,
        ),
        (
            [PAIR | {"my_score_a": 1, "my_score_b": 2}],
            "my_score_a",
            lambda rows: rows[0].chosen_index == 1,
        ),
        (
            [{"prompt": "Which?", "response": text, "judge_score": ord(text)} for text in "xy"],
            "judge_score",
            lambda rows: rows[0].chosen_index == 1,
        ),
    ],
)
def test_the_column_is_named_and_both_ways_out_work(save, refusal, records, column, read):
    message = refusal(save(records))
    assert f"'{column}'" in message
    reading_it, leaving_it = ways_out(message)
    assert read(read_rows(save(records), reading_it).rows)
    assert column in read_rows(save(records), leaving_it).unread


def test_other_columns_are_named_as_unread_and_stop_nothing(save):
    others = {"id": 7, "model_name": "x", "dataset_name": "d", "status": "hard", "length_a": 1}
    assert read_rows(save([LABELLED | others])).unread == tuple(others)


def test_a_reference_answer_that_is_a_status_word_withdraws_nothing(save):
    records = [LABELLED | {"answer": text, "gold_answer": text} for text in ("Done", "Paris")]
    assert read_rows(save(records)).labels == 2


@pytest.mark.parametrize("column", ["completed_by", "Rater name", "labelledBy", "annotator_index"])
def test_a_column_that_can_only_name_the_labeller_is_read(save, column):
    rows = read_rows(save([LABELLED | {column: number} for number in (3, 4.0, 5, 6, 7)])).rows
    assert [row.annotator for row in rows] == ["3", "4", "5", "6", "7"]


def test_a_status_that_may_withdraw_a_row_is_not_guessed(save, refusal):
    path = save([LABELLED | {"status": word} for word in ("approved", "flagged")])
    message = refusal(path)
    assert message.startswith("at line 2, its 'status' is 'flagged'")
    assert read_rows(path, *ways_out(message)).labels == 2


def test_zero_beside_numbered_responses_is_read_only_as_the_user_says(save, refusal):
    pair = {"prompt": "Which?", "response 1": "x", "response 2": "y"}
    path = save([pair | {"label": code} for code in (1, 2, 0)])
    assert "--choice 0=a --choice 1=b --choice 2=tie" in refusal(path)
    assert "the choice" in refusal(path, choices={"0": "a", "1": "b"})
    from_zero = read_rows(path, choices={"0": "a", "1": "b", "2": "tie"}).rows
    from_one = read_rows(path, choices={"0": "tie"}).rows
    assert [row.chosen_index for row in from_zero] == [1, None, 0]
    assert [row.chosen_index for row in from_one] == [0, 1, None]


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        (
            [PAIR | {"home": "hawk", "away": "wren", "winner": "wren"}],
            "nor a model in that row's model_a",
        ),
        ([PAIR | {"model_a": "wren", "model_b": "wren", "winner": "wren"}], "more than one"),
        ([{"prompt": "?", "answers": [*"xyz"], "ranking": [2, 3, 1]}], "each response's rank, or"),
        ([PAIR | {"winner": TURNS}], "where a text"),
        ([PAIR | {"score_a": "good", "score_b": 1}], "'good' is not a number"),
        ([PAIR | {"votes": ["a", "b"], "rater": "Ann"}], "2 votes in 'votes' and 1 name."),
        ([{"instance_id": 1, "user_id": "Ann", "labels": {"q": {"A": "true"}}}], "Potato export"),
        ("Ann,Why?,x,y,1\nannotator,prompt,a,b,code\nBo,Why?,x,y,1\n", "above its header"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause_and_no_mapping(save, refusal, records, cause):
    message = refusal(save(records))
    assert cause in message
    assert not re.search(r"--choice \S+=(?!MEANING)", message)


@pytest.mark.parametrize(
    ("text", "prompts"),
    [
        ("Why?\nText\nHow?\n", ["Why?", "Text", "How?"]),
        ("Why?\n\nText\n\nHow?\n", ["Why?", "Text", "How?"]),
        ("My list\n\nText\nWhy?\nHow?\n", ["Why?", "How?"]),
    ],
)
def test_a_prompt_that_is_a_header_word_costs_no_prompts(save, text, prompts):
    assert [row.prompt[0].content for row in read_rows(save(text)).rows] == prompts


@pytest.mark.parametrize("column", ["excluded", "Excluded", "EXCLUDED"])
def test_excluded_is_read_in_any_case_and_only_as_true_or_false(save, refusal, column):
    text = f"annotator,prompt,a,b,choice,{column},retired\nAnn,Tea?,x,y,a,{{}},yes\n"
    [row] = read_rows(save(text.format("TRUE"))).rows
    assert (row.kept.excluded, row.kept.retired) == (True, False)
    assert "--column status=" in refusal(save(text.format("too fast")))
    [row] = read_rows(save(text.format("too fast")), {"status": ""}).rows
    assert row.kept.of_row[column] == "too fast"
