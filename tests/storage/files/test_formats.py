"""However a file was saved, it gives the same rows."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fast_core.data import Row, ask
from storage.files import formats, read_header, read_rows, row_record, table, write_records

GOOD = '{"prompt": "q", "response_a": "x", "response_b": "y", "choice": "a"}\n'


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("utf-8", "UTF-8"),
        ("utf-8-sig", "UTF-8"),
        ("utf-16", "UTF-16"),
        ("utf-16-le", "UTF-16-LE"),
        ("utf-16-be", "UTF-16-BE"),
        ("utf-32", "UTF-32"),
        ("cp1252", "Windows-1252"),
    ],
)
def test_the_encoding_is_guessed_and_named_as_the_option_takes_it(
    save, as_csv, labels, encoding, name
):
    path = save(as_csv(labels).encode(encoding))
    reading = read_rows(path)
    assert reading.rows == labels
    assert reading.encoding == name
    assert read_rows(path, encoding=name) == reading


def test_symbols_in_windows_1252(save):
    path = save(
        b"prompt,response_a,response_b\r\nIs \xa35 enough?,Bake at 180\xb0C.,Add \xbd cup.\r\n"
    )
    reading = read_rows(path)
    assert reading.rows == (Row(ask("Is £5 enough?"), ("Bake at 180°C.", "Add ½ cup.")),)
    assert reading.encoding == "Windows-1252"


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("ascii", "What is the weather like?"),
        ("cp1251", "Какая сегодня погода в городе и стоит ли брать с собой зонт?"),
        ("cp932", "今日の天気はどうですか。傘を持っていったほうがいいでしょうか。"),
        ("gbk", "今天天气怎么样？我需要带伞吗？"),
        ("cp1250", "Jaka będzie jutro pogoda i czy można iść na długi spacer?"),
        ("cp1252", "It’s 5 m³ — “about” €3…"),
    ],
)
def test_legacy_code_pages(save, encoding, text):
    assert read_rows(save(f"prompt\n{text}\n".encode(encoding))).rows == (Row(ask(text)),)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_late_accent_decides_the_encoding(save, encoding):
    text = "prompt\n" + ("x" * 999 + "\n") * 1200 + "café\n"
    assert read_rows(save(text.encode(encoding))).rows[-1] == Row(ask("café"))


@pytest.mark.parametrize("encoding", ["mac_roman", "cp850"])
def test_a_named_encoding_overrides_the_guess(save, as_csv, labels, encoding):
    assert read_rows(save(as_csv(labels).encode(encoding)), encoding=encoding).rows == labels
    header = read_header(save("prompt,Größe\nq,1\n".encode(encoding)), encoding=encoding)
    assert header == ("prompt", "Größe")


@pytest.mark.parametrize("encoding", ["klingon", "base64"])
def test_an_unknown_encoding(save, refusal, encoding):
    message = refusal(save(GOOD), encoding=encoding)
    assert f"'{encoding}' is not an encoding" in message
    assert "--encoding" in message


@pytest.mark.parametrize(
    ("saved_as", "named", "cause"),
    [
        ("cp1252", "utf-8", "at line 2"),
        ("utf-16", "utf-8", "its header"),
        ("utf-8", "utf-16", "in another encoding"),
    ],
)
def test_a_wrong_encoding(save, as_csv, refusal, labels, saved_as, named, cause):
    message = refusal(save(as_csv(labels).encode(saved_as)), encoding=named)
    assert cause in message
    assert "--encoding" in message


def test_text_that_passes_for_binary_has_a_way_out(save, refusal):
    coloured = "Why is \x1b[31mthis\x1b[0m red?"
    assert "--encoding utf-8" in refusal(save(coloured))
    assert read_rows(save(coloured), encoding="utf-8").rows == (Row(ask(coloured)),)


@pytest.mark.parametrize(
    "write",
    [
        json.dumps,
        lambda records: json.dumps(records, indent=2),
        lambda records: "// pilot\n" + json.dumps(records, indent=2),
        lambda records: json.dumps(records).removesuffix("]") + ",\n]",
        lambda records: json.dumps(records[:1]) + "\n" + json.dumps(records[1:]),
        lambda records: json.dumps({"version": 2, "tags": ["x"], "data": records}),
        lambda records: json.dumps({"result": {"items": records}}, indent=1),
        lambda records: "\n".join(json.dumps(record, indent=2) for record in records),
        lambda records: "\r\n\r\n".join(map(json.dumps, records)),
    ],
)
def test_json_layouts(save, labels, write):
    assert read_rows(save(write([row_record(row) for row in labels]))).rows == labels


def test_a_fault_in_a_json_array_is_named_by_its_line(save, refusal):
    no_prompt = GOOD.replace('"q"', "null")
    assert "at line 4, it has no prompt" in refusal(save(f"[\n{GOOD},\n{no_prompt}]"))
    assert "at line 5, the JSON is" in refusal(save(f'[\n{GOOD},\n{{\n"prompt" "q"}}]'))


def test_markdown_fences(save, as_csv, labels):
    records = [row_record(row) for row in labels]
    for body in as_csv(labels), json.dumps(records, indent=1), "\n".join(map(json.dumps, records)):
        assert read_rows(save(f"```text\n{body}\n```\n")).rows == labels


def test_a_key_that_first_appears_late_is_read(save):
    pair = {"prompt": "q", "response_a": "x", "response_b": "y"}
    path = save([pair] * 1500 + [pair | {"choice": "b"}])
    assert read_rows(path).rows[-1].chosen_index == 1


def test_json_numbers_and_booleans_become_their_text(save):
    path = save('{"annotator": 7, "prompt": "q", "responses": [1.50, true, 1e3, null, NaN]}')
    assert read_rows(path).rows == (Row(ask("q"), ("1.50", "true", "1e3", "", ""), "7"),)


def test_parquet_under_a_wrong_extension(tmp_path, labels):
    path = tmp_path / "data.csv"
    pq.write_table(pa.Table.from_pylist([row_record(row) for row in labels]), path)
    reading = read_rows(path)
    assert reading.rows == labels
    assert reading.encoding is None


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"\xef\xbb\xbf \n", "it is empty"),
        ("prompt,response_a,response_b", "no rows"),
        ("[]", "no rows"),
        (bytes(range(256)) * 4, "not text"),
        (gzip.compress(GOOD.encode(), mtime=0)[:-9], "cut short"),
        (f"[{GOOD},", "at line 2, the JSON is cut short"),
        (f"[{GOOD}] and so on", "at line 2, the JSON is cut short or broken"),
        ("[" * 100_000, "cut short"),
        (f'{{"train": [{GOOD.strip()}], "test": [{GOOD.strip()}]}}', "several lists"),
        (b"<!DOCTYPE html>\n<p>Sign in</p>", "it is a document"),
        (b"PK\x03\x04 and no more", "cut short or damaged"),
        (b"PAR1\x15 and no more", "cut short or damaged"),
        (GOOD.encode("utf-16")[:-1], "text is cut short"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_broken_files(save, refusal, content, cause):
    assert cause in refusal(save(content))


@pytest.mark.parametrize("extension", ["jsonl", "csv.gz", "parquet", "xlsx"])
def test_the_size_limit_counts_decompressed_bytes(tmp_path, monkeypatch, refusal, extension):
    path = tmp_path / f"big.{extension}"
    write_records(path, [{"prompt": "x" * 10_000}] * 50)
    monkeypatch.setattr(table, "MAX_FILE_BYTES", 100_000)
    assert "once decompressed" in refusal(path)


@pytest.mark.parametrize("template", ["TEXT", '{"prompt": "TEXT"}', '["TEXT"]'])
def test_the_limit_on_one_line_or_json_value(save, monkeypatch, refusal, template):
    monkeypatch.setattr(formats, "MAX_RECORD_CHARACTERS", 1000)
    assert "a line is longer than 1,000" in refusal(save(template.replace("TEXT", "x" * 1000)))
    assert read_rows(save(template.replace("TEXT", "x" * 900))).rows == (Row(ask("x" * 900)),)


LIBRARIES_LOADED = """
import sys
from pathlib import Path
import storage.importing
from storage.files import read_rows, write_records

for name in sys.argv[2:]:
    path = Path(sys.argv[1], name)
    write_records(path, [{"prompt": "q"}])
    read_rows(path)
    print(*sorted({"openpyxl", "pyarrow.parquet"} & set(sys.modules)))
"""


def test_slow_libraries_load_only_for_their_own_format(tmp_path):
    names = ["a.csv", "a.jsonl", "a.parquet", "a.xlsx"]
    output = subprocess.check_output(
        [sys.executable, "-c", LIBRARIES_LOADED, tmp_path, *names],
        cwd=Path(__file__).parents[3],
        text=True,
    )
    assert output.splitlines() == ["", "", "pyarrow.parquet", "openpyxl pyarrow.parquet"]
