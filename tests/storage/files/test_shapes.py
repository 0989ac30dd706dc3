"""Random labels, written as each tool and data set writes them, come back the same."""

import csv
import io
import json
import random
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fast_core.data import Message
from fast_core.errors import StudioError
from storage.files import read_rows

PEOPLE = ("annotator1", "annotator2")
EARLIER = (Message("user", "I have a quiz."), Message("assistant", "Ask away."))


@dataclass(frozen=True)
class Pair:
    number: int
    prompt: str
    a: str
    b: str
    votes: dict  # By person: 0 for a, 1 for b.

    @property
    def texts(self):
        return {"prompt": self.prompt, "response_a": self.a, "response_b": self.b}

    @property
    def numbered(self):
        return {"instruction": self.prompt, "output_1": self.a, "output_2": self.b}


def random_pairs(seed):
    rng = random.Random(seed)

    def text():
        return " ".join(
            rng.choices(["Ça", "a,b", 'say "no"', "x;y", "two\nlines", "007", "A"], k=4)
        )

    return [
        Pair(
            n, f"Q{n} {text()}", f"{text()} a", f"{text()} b", {p: rng.randrange(2) for p in PEOPLE}
        )
        for n in range(6)
    ]


def chat(*texts):
    return [{"role": ("user", "assistant")[i % 2], "content": one} for i, one in enumerate(texts)]


def by_person(write):
    """Make a writer of one person's vote into a writer of a pair's records."""
    return lambda pair: [
        row for person, vote in pair.votes.items() for row in write(pair, person, vote)
    ]


@by_person
def model_names(pair, person, vote):
    models = ["falcon-7b", "heron"][:: 1 if pair.number % 2 else -1]
    yield pair.texts | {
        "judge": person,
        "left_system": models[0],
        "right_system": models[1],
        "winner": models[vote],
    }


@by_person
def alpaca_eval(pair, person, vote):
    yield pair.numbered | {"annotator": person, "preference": 1.02 + 0.9 * vote, "generator_1": "x"}


def person_columns(pair):
    return [
        pair.numbered | {person: vote + 1 for person, vote in pair.votes.items()} | {"label": 1}
    ]


def vote_list(pair):
    return [pair.texts | {"votes": ["ab"[vote] for vote in pair.votes.values()], "raters": PEOPLE}]


def votes_by_name(pair):
    return [pair.texts | {"votes": {person: "AB"[vote] for person, vote in pair.votes.items()}}]


def vote_objects(pair):
    votes = [{"worker_id": person, "vote": "ab"[vote]} for person, vote in pair.votes.items()]
    return [pair.texts | {"annotations": votes}]


@by_person
def score_columns(pair, person, vote):
    yield pair.texts | {"Name": person, "Rating B": 2.5 + vote, "Rating A": 3, "length_a": 9}


@by_person
def rank_columns(pair, person, vote):
    yield pair.numbered | {"user": person, "output_1_rank": 1 + vote, "output_2_rank": 2 - vote}


@by_person
def score_list(pair, person, vote):
    yield {
        "user": person,
        "prompt": pair.prompt,
        "answers": [pair.a, pair.b],
        "scores": [0.5, vote],
    }


@by_person
def ranked_items(pair, person, vote):
    items = [{"text": pair.a, "rank": 1 + vote}, {"text": pair.b, "rank": 2 - vote}]
    yield {"completed_by": person, "prompt": pair.prompt, "completions": items}


@by_person
def ranking(pair, person, vote):
    yield pair.texts | {"rater": person, "ranking": ["A > B", "B>A"][vote]}


@by_person
def prism(pair, person, vote):
    for side, text in enumerate((pair.a, pair.b)):
        yield {
            "user_id": person,
            "conversation_id": f"{person}-{pair.number}",
            "turn": 0,
            "user_prompt": pair.prompt,
            "model_response": text,
            "score": 80 if side == vote else 9,
            "if_chosen": side == vote,
        }


@by_person
def help_steer(pair, person, vote):
    yield pair.numbered | {"annotator": person, "preference_strength": (-2, 3)[vote]}


@by_person
def shp(pair, person, vote):
    texts = {"history": pair.prompt, "human_ref_A": pair.a, "human_ref_B": pair.b}
    yield texts | {"labels": 1 - vote, "score_A": 5, "score_B": 7, "user_id": person}


@by_person
def named_column(pair, person, vote):
    yield pair.numbered | {"rater": person, "preferred_output": f"Output {vote + 1}"}


@by_person
def wrapped(pair, person, vote):
    texts = {name: [text] for name, text in pair.texts.items()}
    yield texts | {"rater": person, "choice": [{"selected": ("left", "right")[vote]}]}


@by_person
def spelled_out(pair, person, vote):
    texts = [json.dumps(chat(pair.prompt, text)) for text in (pair.a, pair.b)]
    yield {"rater": person, "chosen": texts[vote], "rejected": texts[1 - vote]}


@by_person
def mechanical_turk(pair, person, vote):
    texts = {f"Input.{name}": text for name, text in pair.numbered.items()}
    for worker, status, answer in ((person, "Approved", vote), ("cheat", "Rejected", 0)):
        yield texts | {
            "WorkerId": worker,
            "AssignmentStatus": status,
            "Answer.best": f"output_{answer + 1}",
        }


@by_person
def cancelled(pair, person, vote):
    yield pair.texts | {"rater": person, "choice": "ab"[vote], "was_cancelled": False}
    yield pair.texts | {"rater": person, "choice": "never mind", "was_cancelled": True}


@by_person
def prodigy(pair, person, vote):
    options = [{"id": "x", "text": pair.a}, {"id": "y", "text": pair.b}]
    task = {"text": pair.prompt, "label": "QUALITY", "options": options, "_annotator_id": person}
    yield task | {"accept": ["xy"[vote]], "answer": "accept"}
    yield task | {"accept": ["yx"[vote]], "answer": "ignore"}


def argilla_flat(pair):
    return [
        pair.texts
        | {
            "status": "completed",
            "best.responses": [*("ab"[vote] for vote in pair.votes.values()), "a"],
            "best.responses.users": [*PEOPLE, "unsure"],
            "best.responses.status": ["submitted", "submitted", "discarded"],
            "best.suggestion": "a",
        }
    ]


def argilla(pair):
    given = [{"value": "ab"[vote], "user_id": person} for person, vote in pair.votes.items()]
    return [{"id": pair.number, "fields": pair.texts, "responses": {"preference": given}}]


def label_studio(pair):
    def annotation(person, vote, was_cancelled=False):
        result = [
            {"type": "choices", "from_name": "q", "value": {"choices": [f"Output {vote + 1}"]}},
            {"type": "textarea", "from_name": "why", "value": {"text": ["Shorter."]}},
        ]
        by = {"id": 7, "email": person}
        return {"completed_by": by, "result": result, "was_cancelled": was_cancelled}

    annotations = [annotation(*vote) for vote in pair.votes.items()]
    return [{"data": pair.numbered, "annotations": [*annotations, annotation("gone", 0, True)]}]


@by_person
def potato(pair, person, vote):
    labels = {"which": {"selection": "AB"[vote]}}
    yield pair.texts | {"instance_id": pair.number, "user_id": person, "labels": labels}


@by_person
def open_webui(pair, person, vote):
    messages = {
        "q": {"parentId": None, "childrenIds": ["a", "b"], "role": "user", "content": pair.prompt},
        "a": {"parentId": "q", "childrenIds": [], "role": "assistant", "content": pair.a},
        "b": {"parentId": "q", "childrenIds": [], "role": "assistant", "content": pair.b},
    }
    thumbs = [("ab"[vote], 1), ("ba"[vote], -1)]
    for message, rating in (thumbs, thumbs[:1], thumbs[1:])[pair.number % 3]:
        yield {
            "user_id": person,
            "data": {"rating": rating, "model_id": "x"},
            "meta": {"chat_id": str(pair.number), "message_id": message},
            "snapshot": {"chat": {"chat": {"history": {"messages": messages}}}},
        }


def feedback_forensics(pair):
    annotators = {person: {"name": person, "type": "human"} for person in PEOPLE}
    comparison = {
        "prompt": pair.prompt,
        "response_a": {"text": pair.a, "model": "x"},
        "response_b": {"text": pair.b, "model": "y"},
        "annotations": {person: {"pref": "ab"[vote]} for person, vote in pair.votes.items()}
        | {"p1": {"pref": "a"}},
    }
    principle = {"p1": {"description": "Select the shorter one", "type": "principle"}}
    return [
        {
            "metadata": {"version": "2.0"},
            "annotators": annotators | principle,
            "comparisons": [comparison],
        }
    ]


FLAT = [
    model_names, alpaca_eval, person_columns, vote_list, votes_by_name, vote_objects,
    score_columns, rank_columns, score_list, ranked_items, ranking, prism, help_steer, shp,
    named_column, wrapped, spelled_out, mechanical_turk, cancelled, prodigy, argilla_flat,
]  # fmt: skip
NESTED = [argilla, label_studio, potato, open_webui, feedback_forensics]


def as_delimited(records, separator, encoding):
    text = io.StringIO(newline="")
    writer = csv.DictWriter(text, list(records[0]), delimiter=separator)
    writer.writeheader()
    for record in records:
        nested = {k: json.dumps(v) for k, v in record.items() if isinstance(v, list | tuple | dict)}
        writer.writerow(record | nested)
    return text.getvalue().encode(encoding)


def as_parquet(records):
    sink = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), sink)
    return sink.getvalue()


FORMATS = {
    "jsonl": lambda records: records,
    "json": lambda records: json.dumps(records, indent=1),
    "parquet": as_parquet,
    "csv": lambda records: as_delimited(records, ";", "utf-8-sig"),
    "tsv": lambda records: as_delimited(records, "\t", "utf-16"),
}
CASES = [(write, format) for write in FLAT for format in FORMATS]
CASES += [(write, format) for write in NESTED for format in ("jsonl", "json", "parquet")]


def picks(rows):
    return sorted(
        (
            row.annotator,
            row.prompt[-1].content,
            row.responses[row.chosen_index],
            *sorted(row.responses),
        )
        for row in rows
        if row.choice
    )


@pytest.mark.parametrize(("write", "format"), CASES, ids=lambda one: getattr(one, "__name__", one))
def test_random_labels_come_back(save, write, format):
    for seed in range(3):
        pairs = random_pairs(seed)
        records = [record for pair in pairs for record in write(pair)]
        expected = [
            (person, pair.prompt, (pair.a, pair.b)[vote], *sorted([pair.a, pair.b]))
            for pair in pairs
            for person, vote in pair.votes.items()
        ]
        assert picks(read_rows(save(FORMATS[format](records))).rows) == sorted(expected)


@pytest.mark.parametrize("write", FLAT + NESTED)
@pytest.mark.parametrize("case", [str.upper, str.lower, str.title])
def test_names_in_another_case_give_the_same_picks_or_a_refusal(save, write, case):
    records = [record for pair in random_pairs(0) for record in write(pair)]
    expected = picks(read_rows(save(records)).rows)
    recased = [{case(name): value for name, value in record.items()} for record in records]
    with suppress(StudioError):
        rows = read_rows(save(recased)).rows
        assert (
            picks([replace(row, annotator=str(row.annotator).lower()) for row in rows]) == expected
        )


@pytest.mark.parametrize("write", [prodigy, argilla, label_studio, open_webui, feedback_forensics])
@pytest.mark.parametrize("indent", [None, 1])
def test_a_file_of_one_record_is_not_taken_for_a_wrapper(save, write, indent):
    [pair, *_] = random_pairs(0)
    [pick, *_] = picks(read_rows(save(json.dumps(write(pair)[0], indent=indent))).rows)
    assert pick[:2] == ("annotator1", pair.prompt)


def test_a_broken_record_among_an_exports_is_named_and_can_be_skipped(save, refusal):
    records = [record for pair in random_pairs(0) for record in label_studio(pair)]
    records[2]["annotations"] = ["oops"]
    assert refusal(save(records)).startswith("at line 3, it is not laid out like the rest")
    assert read_rows(save(records), skip_bad=True).labels == 10


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([1, 5, 2], [("xyz", "pick", 1)]),
        ([4, 4, 4], [("xyz", "tie", None)]),
        ([5, 1, 5], [("xz", "tie", None), ("xy", "pick", 0), ("yz", "pick", 1)]),
        ([1, None, 2], [("xyz", None, None), ("xz", "pick", 1)]),
    ],
)
def test_the_best_score_is_the_pick_and_equal_scores_tie(save, scores, expected):
    record = {"prompt": "Which?", "response_a": "x", "response_b": "y", "response_c": "z"}
    record |= dict(zip(["score_a", "score_b", "score_c"], scores, strict=True))
    rows = read_rows(save([record])).rows
    assert [("".join(row.responses), row.choice, row.chosen_index) for row in rows] == expected


@pytest.mark.parametrize(
    "history",
    [
        chat("I have a quiz.", "Ask away."),
        chat("I have a quiz.", "Ask away.", "Which?"),
        json.dumps(chat("I have a quiz.", "Ask away.")),
        [["I have a quiz.", "Ask away."]],
        "Human: I have a quiz.\n\nAssistant: Ask away.",
    ],
)
def test_earlier_turns_go_before_the_prompt_once(save, history):
    pair = {"prompt": "Which?", "a": "x", "b": "y"}
    first, second = read_rows(save([pair | {"Chat History": history}, pair])).rows
    assert first.prompt == (*EARLIER, Message("user", "Which?"))
    assert second.prompt == (Message("user", "Which?"),)


def test_a_later_turns_rows_follow_the_best_answer_to_the_turn_before(save):
    scored = [(0, "I have a quiz.", "Go away.", 1), (0, "I have a quiz.", "Ask away.", 9)]
    scored += [(1, "Which?", "x", 2), (1, "Which?", "y", 3)]
    names = ("turn", "prompt", "response", "score")
    records = [dict(zip(names, row, strict=True)) | {"conversation_id": "c"} for row in scored]
    _, later = read_rows(save(records)).rows
    assert later.prompt == (*EARLIER, Message("user", "Which?"))


@pytest.mark.parametrize("first_turn", [0, 1])
def test_a_vote_on_a_turn_is_about_the_answers_up_to_it(save, first_turn):
    chats = {
        "conversation_a": chat("Q", "x", "Why?", "So."),
        "conversation_b": chat("Q", "y", "Why?", "No."),
    }
    votes = [
        {"turn": first_turn, "winner": "model_a"},
        {"turn": first_turn + 1, "winner": "model_b"},
    ]
    first, second = read_rows(save([chats | vote for vote in votes])).rows
    assert (first.responses, first.chosen_index) == (("x", "y"), 0)
    assert second.responses[second.chosen_index] == "y\n\nUser: Why?\n\nAssistant: No."


def test_a_mapping_for_a_models_name_cannot_flip_the_rows_where_it_changed_sides(save):
    records = [record for pair in random_pairs(0) for record in model_names(pair)]
    mapped = read_rows(save(records), choices={"falcon-7b": "a", "heron": "b"})
    assert mapped.rows == read_rows(save(records)).rows


def test_votes_with_no_names_do_not_overrule_each_other(save):
    rows = read_rows(save([{"prompt": "Which?", "a": "x", "b": "y", "votes": ["a", "b"]}])).rows
    assert [(row.annotator, row.chosen_index) for row in rows] == [("voter 1", 0), ("voter 2", 1)]


def test_a_persons_rows_meet_however_their_name_is_spaced_or_composed(save):
    text = "annotator,prompt,response,score\nZo\u00eb,Tea?,Yes.,1\n Zoe\u0308 ,Tea?,No.,5\n"
    [row] = read_rows(save(text), encoding="utf-8").rows
    assert row.responses[row.chosen_index] == "No."


def test_a_scored_row_without_its_response_is_no_pick_of_an_empty_one(save, refusal):
    rows = [{"prompt": "Tea?", "response": "Yes.", "score": 1}, {"prompt": "Tea?", "score": 5}]
    assert "line 2, it has no response" in refusal(save(rows))


def test_zero_one_and_two_are_read_only_in_the_sets_that_say_what_they_mean(save, refusal):
    def picks(rows, **options):
        return [row.chosen_index for row in read_rows(save(rows), **options).rows]

    texts = {"response 1": "x", "response 2": "y"}
    unknown = [texts | {"prompt": f"Q{code}", "label": code} for code in range(3)]
    auto_j = [row | {"scenario": "planning"} for row in unknown]
    votes = {"annotator1": 0, "annotator2": 1, "annotator3": 2}
    assert picks(auto_j) == [0, 1, None]
    assert picks([texts | {"instruction": "Q", "cmp_key": "m_n"} | votes]) == [None, 0, 1]
    assert picks(auto_j, choices={"0": "tie"}) == [None, 0, 1]
    assert "--choice" in refusal(save(unknown))
