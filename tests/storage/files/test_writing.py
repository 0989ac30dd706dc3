"""Exports come back unchanged and are safe in a spreadsheet."""

import csv
import json
import math
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fast_core.data import Message, Row, ask, is_blank
from fast_core.errors import StudioError
from storage.files import preference_records, read_rows, row_record, write_records
from storage.files.rows import as_name

EXTENSIONS = ["jsonl", "json", "csv", "tsv", "parquet", "xlsx"]
ZIPPED_EXTENSIONS = ["jsonl.gz", "json.gz", "csv.gz", "tsv.gz"]
EXTRAS = {
    "reason": "chosen",
    "seconds": 1.5,
    "labelled_at": "2025-01-02",
    "simulated": False,
    "worker_id": "W",
}
FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "＝1"]
AWKWARD = [
    *FORMULAS,
    "",
    " ",
    "'",
    "'=1",
    "''",
    '"',
    "None",
    "007",
    "#N/A",
    "a\r\nb\r",
    "\x00",
    "\ufeff",
    "\u2028",
    "\x1a",
    "_x000D_",
    "_x005F_",
    "_x0041\r",
    '["a", "b"]',
    '[{"role": "user", "content": "hi"}]',
    "prompt",
    "\n\nHuman: q\n\nAssistant: a",
    "\nprompt;chosen;rejected;judge;winner\n",
    '\n{"a": 1}\n{"a": 2}\n',
]

texts = st.one_of(st.sampled_from(AWKWARD), st.text(max_size=12))
names = st.none() | texts.map(as_name).filter(lambda name: not is_blank(name))
turns = st.builds(Message, st.sampled_from(["system", "user", "assistant"]), texts)
prompts = texts.map(ask) | st.lists(turns, min_size=1, max_size=3).map(tuple)


@st.composite
def rows(draw):
    responses = tuple(draw(st.lists(texts, max_size=4)))
    prompt = draw(prompts if responses else prompts.filter(lambda turns: turns[0].content.strip()))
    choice = None
    if len(responses) > 1:
        choice = draw(st.sampled_from([None, "pick", "tie", "both_bad", "skip"]))
    index = draw(st.integers(0, len(responses) - 1)) if choice == "pick" else None
    return Row(
        prompt=prompt,
        responses=responses,
        annotator=draw(names),
        choice=choice,
        chosen_index=index,
        group=draw(names),
        comment=draw(texts),
    )


def row_full_of(text):
    name = None if is_blank(text) else as_name(text)
    return Row(ask(text), (text, text), annotator=name, group=name, comment=text)


def round_trip(path, written):
    write_records(path, [row_record(row) | EXTRAS for row in written])
    return list(read_rows(path).rows)


@pytest.mark.parametrize("extension", EXTENSIONS)
@settings(max_examples=30, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(written=st.lists(rows(), min_size=1, max_size=4))
def test_any_rows_come_back(tmp_path, extension, written):
    assert round_trip(tmp_path / f"out.{extension}", written) == written


@pytest.mark.parametrize("extension", EXTENSIONS + ZIPPED_EXTENSIONS)
def test_awkward_texts_come_back_in_every_field(tmp_path, extension):
    written = [replace(row_full_of(text), choice="pick", chosen_index=1) for text in AWKWARD]
    assert round_trip(tmp_path / f"out.{extension}", written) == written


@pytest.mark.parametrize("text", AWKWARD)
def test_an_awkward_text_comes_back_on_its_own(tmp_path, text):
    written = [row_full_of(text)]
    assert round_trip(tmp_path / "out.csv", written) == written


@pytest.mark.parametrize(("extension", "separator"), [("csv", ","), ("tsv", "\t")])
def test_no_text_cell_runs_as_a_formula(tmp_path, extension, separator):
    path = tmp_path / f"out.{extension}"
    write_records(path, [{"=name": text, "weight": -0.5} for text in FORMULAS])
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *body = csv.reader(file, delimiter=separator)
    assert header[0] == "'=name"
    assert [row[:2] for row in body] == [[f"'{text}", "-0.5"] for text in FORMULAS]


def test_no_workbook_cell_is_a_formula(tmp_path):
    write_records(tmp_path / "out.xlsx", [{"=name": text, "weight": -0.5} for text in FORMULAS])
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert {cell.data_type for cell in sheet["A"]} == {"s"}
    assert sheet["B2"].value == -0.5


def test_json_lines_and_ordinary_tables_carry_nothing_extra(tmp_path):
    record = {
        "annotator": "Ann",
        "prompt": "=q",
        "response_a": "x",
        "response_b": "y",
        "choice": "b",
    }
    write_records(
        tmp_path / "out.jsonl", [row_record(Row(ask("=q"), ("x", "y"), "Ann", "pick", 1))]
    )
    assert json.loads((tmp_path / "out.jsonl").read_text()) == record
    write_records(tmp_path / "out.csv", [record | {"prompt": "q"}])
    assert (tmp_path / "out.csv").read_text("utf-8-sig") == ",".join(record) + "\nAnn,q,x,y,b\n"


def test_parquet_keeps_types(tmp_path):
    records = [
        {"weight": np.float32(0.5), "ends": ("low", "high")},
        {"weight": float("nan"), "count": 2},
    ]
    write_records(tmp_path / "out.parquet", records)
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == [
        {"weight": 0.5, "ends": ["low", "high"], "count": None},
        {"weight": None, "ends": None, "count": 2},
    ]


@pytest.mark.parametrize("extension", ["csv", "tsv", "parquet", "xlsx"])
def test_no_records_still_gives_a_header(tmp_path, extension):
    write_records(tmp_path / f"out.{extension}", [], ["annotator", "prompt"])
    read = {"parquet": pd.read_parquet, "xlsx": pd.read_excel}.get(
        extension, lambda path: pd.read_csv(path, sep={"csv": ",", "tsv": "\t"}[extension])
    )
    assert list(read(tmp_path / f"out.{extension}")) == ["annotator", "prompt"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("out.xlsx", "x" * 32_768, "32,767"),
        ("out.csv", "\ud83d", "half a character"),
        ("out.parquet", "\ud83d", "half a character"),
        ("out.docx", "x", "names no format"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, name, text, cause):
    with pytest.raises(StudioError, match=cause):
        write_records(tmp_path / name, [{"prompt": text}])


# Preference records, checked against the trainer that they are for

CHAT = (Message("system", "Be brief."), *ask("Name a bird."))
ROWS = [
    Row(CHAT, ("Cod.", "Wren.", ""), "Ann", "pick", 1),
    Row(ask("Name a fish."), ("Cod.", "Wren."), choice="pick", chosen_index=0),
    Row(ask("Name a tree."), ("Oak.", "Elm."), "Ann", "tie"),
    Row(ask("Name a town.")),
]


def test_each_rejected_response_of_a_pick_gives_a_record(tmp_path):
    write_records(tmp_path / "pairs.jsonl", preference_records(ROWS))
    assert read_rows(tmp_path / "pairs.jsonl").rows == (
        Row(CHAT, ("Wren.", "Cod."), "Ann", "pick", 0),
        Row(CHAT, ("Wren.", ""), "Ann", "pick", 0),
        ROWS[1],
    )


@pytest.mark.slow
def test_trl_trains_on_the_export_unchanged(tmp_path):
    from datasets import Dataset
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
    from trl import DPOConfig, DPOTrainer

    write_records(tmp_path / "pairs.jsonl", preference_records(ROWS))
    dataset = Dataset.from_json(str(tmp_path / "pairs.jsonl"), cache_dir=str(tmp_path / "cache"))
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    arguments = DPOConfig(
        str(tmp_path / "run"),
        max_steps=1,
        use_cpu=True,
        bf16=False,
        report_to=[],
        save_strategy="no",
    )
    trainer = DPOTrainer(
        LlamaForCausalLM(config),
        ref_model=LlamaForCausalLM(config),
        args=arguments,
        train_dataset=dataset,
        processing_class=tokenizer,
    )
    assert len(trainer.train_dataset) == 3
    assert "Wren." in tokenizer.decode(trainer.train_dataset[0]["chosen_ids"])
    assert math.isfinite(trainer.train().training_loss)


def test_no_preference_pits_a_text_against_itself():
    rows = [Row(ask("?"), texts, "Ann", "pick", 0) for texts in (("x", "x"), ("x", "y", "x", "y"))]
    [record] = preference_records(rows)
    assert (record["chosen"][0]["content"], record["rejected"][0]["content"]) == ("x", "y")
