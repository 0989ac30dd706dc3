"""However a file was saved, it gives the same rows."""

import csv
import gzip
import io
import json
import subprocess
import sys
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fast_core.data import Row, ask
from fast_core.errors import StudioError
from storage.files import read_header, read_rows, row_record

HEADER = ["annotator", "prompt", "response_a", "response_b", "choice"]


def table(rows, separator=",", ending="\r\n", header=HEADER, above=""):
    text = io.StringIO(newline="")
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=csv.QUOTE_ALL)
    writer.writerows([header, *(row_record(row).values() for row in rows)])
    return above + text.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_separators_and_line_endings(save, labels, separator, ending):
    assert read_rows(save(table(labels, separator, ending))).rows == labels


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "mac_roman"])
def test_encodings(save, labels, encoding):
    assert read_rows(save(table(labels).encode(encoding))).rows == labels


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Какая сегодня погода в городе и стоит ли брать с собой зонт?"),
        ("cp932", "今日の天気はどうですか。傘を持っていったほうがいいでしょうか。"),
        ("cp1250", "Jaka będzie jutro pogoda i czy można iść na długi spacer?"),
        ("cp1252", "It’s 5 m³ — “about” €3…"),
    ],
)
def test_legacy_code_pages(save, encoding, text):
    assert read_rows(save(f"prompt\n{text}\n".encode(encoding))).rows == (Row(ask(text)),)


def test_a_late_accent_decides_the_encoding(save):
    text = "prompt\n" + ("x" * 999 + "\n") * 1200 + "café\n"
    assert read_rows(save(text.encode("cp1252"))).rows[-1] == Row(ask("café"))


@pytest.mark.parametrize("above", ["sep=;\n", "Pilot, round two\n\n", "Pilot;;;;\n;;;;\n", "# exported\n"])
def test_lines_above_the_header(save, labels, above):
    assert read_rows(save(table(labels, ";", above=above))).rows == labels


def test_reading_says_how_the_file_was_read(save, labels):
    header = [" Rater ID", "QUESTION", "Answer 1", "answer-2 ", "Winner (A/B)"]
    reading = read_rows(save(gzip.compress(table(labels, ";", header=header).encode("cp1252"))))
    assert reading.rows == labels
    assert reading.format == "CSV, semicolons, Windows-1252, gzipped"
    assert reading.shape == "pairs of responses, with labels and annotators"
    assert reading.columns == dict(zip(HEADER, map(str.strip, header), strict=True))


def test_files_joined_end_to_end(save, labels):
    assert read_rows(save(table(labels).encode("utf-8-sig") * 2)).rows == labels * 2


@pytest.mark.parametrize(
    "write",
    [
        json.dumps,
        lambda records: json.dumps(records, indent=2),
        lambda records: "// pilot\n" + json.dumps(records, indent=2),
        lambda records: json.dumps({"version": 2, "tags": ["x"], "data": records}),
        lambda records: json.dumps({"result": {"items": records}}, indent=1),
        lambda records: "\n".join(json.dumps(record, indent=2) for record in records),
        lambda records: "\r\n\r\n".join(map(json.dumps, records)),
    ],
)
def test_json_layouts(save, labels, write):
    assert read_rows(save(write([row_record(row) for row in labels]))).rows == labels


def test_markdown_fences(save, labels):
    records = [row_record(row) for row in labels]
    for body in table(labels), json.dumps(records, indent=1), "\n".join(map(json.dumps, records)):
        assert read_rows(save(f"```text\n{body}\n```\n")).rows == labels


def test_a_json_array_larger_than_the_buffer(save, labels):
    records = [row_record(row) | {"pad": "x" * 100_001} for row in labels] * 8
    assert read_rows(save(json.dumps(records))).rows == labels * 8


def test_a_key_that_first_appears_late_is_read(save):
    pair = {"prompt": "q", "response_a": "x", "response_b": "y"}
    path = save([pair] * 1500 + [pair | {"choice": "b"}])
    assert read_rows(path).rows[-1].chosen_index == 1
    assert read_header(path)[-1] == "choice"


def test_json_numbers_and_booleans_become_their_text(save):
    path = save('{"annotator": 7, "prompt": "q", "responses": [1.50, true, 1e3, null]}')
    assert read_rows(path).rows == (Row(ask("q"), ("1.50", "true", "1e3", ""), "7"),)


def test_parquet(tmp_path, labels):
    pq.write_table(pa.Table.from_pylist([row_record(row) for row in labels]), tmp_path / "data.csv")
    assert read_rows(tmp_path / "data.csv").rows == labels


def test_workbook_with_a_cover_sheet_a_title_and_typed_cells(save):
    data = [["Pilot"], [], [None, *HEADER], [None, 12, "Sum?", "=2+2", 4.0, "B", "check this"]]
    reading = read_rows(save(workbook(cover=[["About"], ["Made in May"]], data=data)))
    assert reading.rows == (Row(ask("Sum?"), ("=2+2", "4"), "12", "pick", 1),)


def test_a_second_sheet_of_rows_is_not_dropped(save):
    rows = [HEADER, ["p", "q", "x", "y", "a"]]
    with pytest.raises(StudioError, match="'may' and 'june'"):
        read_rows(save(workbook(may=rows, june=rows)))


@pytest.mark.parametrize(
    "prompts",
    [
        ["Hello, how are you?", "Well, what now?"],
        ['"Carpe diem" means what?', "  Name a bird; any bird.", "[urgent] Help"],
        ["Only one, then."],
        ["Tea or coffee?", "Which is better, a, b, or c?", "Why?"],
        ["Write a poem", "Answer", "Describe rain"],
    ],
)
def test_a_plain_list_of_prompts(save, prompts):
    reading = read_rows(save("\r\n\r\n".join(prompts)))
    assert reading.rows == tuple(Row(ask(prompt)) for prompt in prompts)
    assert reading.shape == "prompts alone"


def test_one_column_may_hold_commas_and_quoted_lines(save):
    path = save('Prompt\nWell, why?\n"Two\nlines"\n')
    assert read_rows(path).rows == (Row(ask("Well, why?")), Row(ask("Two\nlines")))


def test_tsv_written_without_quoting(save):
    path = save('prompt\tresponse_a\tresponse_b\nq\t"Hi" she said\t"Bye\n')
    assert read_rows(path).rows[0].responses == ('"Hi" she said', '"Bye')


def test_csv_typed_with_spaces_after_the_commas(save):
    path = save('prompt, response_a, response_b, choice\nq, "x, y", z, b\n')
    assert read_rows(path).rows == (Row(ask("q"), ("x, y", "z"), None, "pick", 1),)


def test_long_cells_and_foreign_apostrophes_are_kept(save):
    row = Row(ask("'=1+1"), ("x" * 200_000, '["not", "a list"]'))
    assert read_rows(save(table([row]))).rows == (row,)


def test_equal_texts_are_shared(save, labels):
    rows = read_rows(save(table(labels * 2))).rows
    assert rows[0].prompt is rows[4].prompt
    assert rows[0].responses[0] is rows[4].responses[0]


def test_heavy_libraries_load_only_when_needed():
    check = "import sys, storage.files; assert not {'pyarrow', 'openpyxl'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], cwd=Path(__file__).parents[3], check=True)
