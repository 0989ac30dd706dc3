"""A file is read whole or refused, with the place, the cause and the way out."""

import gzip
import random

import pytest

from fast_core.errors import StudioError
from storage.files import read_rows, row_record, write_records

GOOD = '{"prompt": "q", "response_a": "x", "response_b": "y", "choice": "a"}\n'


def test_reading_says_how_the_file_was_read(save, as_csv, labels):
    header = [" Rater ID", "QUESTION", "Answer 1", "answer-2 ", "Winner (A/B)"]
    text = as_csv(labels, separator=";", header=header)
    reading = read_rows(save(gzip.compress(text.encode("cp1252"))))
    assert reading.rows == labels
    assert reading.format == "CSV, semicolons, Windows-1252, gzipped"
    assert reading.encoding == "Windows-1252"
    assert reading.reader == "a plain table"
    assert reading.columns == {
        "annotator": "Rater ID",
        "prompt": "QUESTION",
        "response_a": "Answer 1",
        "response_b": "answer-2",
        "choice": "Winner (A/B)",
    }


def test_missing_files_and_folders(tmp_path, refusal):
    assert "there is no file" in refusal(tmp_path / "absent.csv")
    assert "is a directory" in refusal(tmp_path)


@pytest.mark.parametrize("position", [0, 1, 2])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"prompt": "cut', "cut short or broken"),
        ("Saved on Monday", "cut short or broken"),
        ('{"prompt": ' + "[" * 100_000, "nested too deeply"),
        (GOOD.replace('"x"', '"\\ud83d"'), "half a character"),
        (GOOD.replace('"x"', '"' + "x" * 1_000_001 + '"'), "the limit is 1,000,000"),
        (GOOD.replace('"a"}', '"c"}'), "picks response 3 of 2"),
        (GOOD.replace('"a"}', '"a", "choice": "b"}'), "appears twice"),
        (GOOD.replace('"response_b": "y", ', ""), "no 'response_b'"),
        (GOOD.replace('"q"', "null"), "no prompt"),
        ('{"prompt": "q", "responses": [' + "1, " * 100 + "1]}", "the limit is 100"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_line_is_named_and_can_be_skipped(save, refusal, line, cause, position):
    lines = [GOOD, GOOD]
    lines.insert(position, line.rstrip() + "\n")
    path = save("".join(lines))
    message = refusal(path)
    assert message.startswith(f"at line {position + 1}, ")
    assert cause in message
    assert "--skip-bad-rows" in message
    reading = read_rows(path, skip_bad=True)
    assert len(reading.rows) == 2
    assert [reason.split(":")[0] for reason in reading.skipped] == [f"line {position + 1}"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"q,x,y,a,more", "5 cells and the header has 4"),
        (b'q,"x,y,a', "not closed"),
        (b"q,x", "no 'response_b'"),
        (b",x,y,a", "no prompt"),
        (b"q,\xe9,y,a", "another encoding"),
    ],
)
def test_a_bad_csv_row_is_named_by_its_line(save, refusal, line, cause):
    path = save('prompt,response_a,response_b,choice\nété,"two\nlines",y,a\n'.encode() + line)
    message = refusal(path, encoding="utf-8")
    assert message.startswith("at line 4, ")
    assert cause in message
    [row] = read_rows(path, skip_bad=True, encoding="utf-8").rows
    assert row.responses == ("two\nlines", "y")


def exported(tmp_path, rows, extension):
    path = tmp_path / f"whole.{extension}"
    write_records(path, [row_record(row) for row in rows])
    return path.read_bytes()


def rows_or_none(path):
    """The file's rows, or None if it is refused."""
    try:
        return read_rows(path).rows
    except StudioError as error:
        assert str(error).encode().startswith(b"Cannot read ")  # Printable, whatever it quotes.
        return None


def damaged_copies(content):
    """Copies with a stretch of the bytes, or all from some point on, replaced by a few others."""
    rng = random.Random(0)
    for _ in range(60):
        start = rng.randrange(len(content))
        end = start + rng.choice([1, 8, len(content)])
        yield content[:start] + rng.randbytes(rng.randrange(3)) + content[end:]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("extension", ["tsv.gz", "xlsx"])
def test_damage_under_a_checksum_never_changes_a_row(tmp_path, save, labels, extension):
    whole = exported(tmp_path, labels, extension)
    outcomes = {rows_or_none(save(copy)) for copy in damaged_copies(whole)}
    assert outcomes - {labels} == {None}


@pytest.mark.parametrize("extension", ["jsonl", "json", "csv", "parquet"])
def test_damage_that_may_go_unseen_never_adds_a_row(tmp_path, save, labels, extension):
    whole = exported(tmp_path, labels, extension)
    outcomes = [rows_or_none(save(copy)) for copy in damaged_copies(whole)]
    assert None in outcomes
    assert all(len(rows) <= len(labels) for rows in outcomes if rows)


@pytest.mark.parametrize("extension", ["json", "parquet"])
def test_a_file_that_marks_its_end_is_refused_wherever_it_is_cut(tmp_path, save, labels, extension):
    whole = exported(tmp_path, labels, extension).rstrip()
    for length in range(5, len(whole), 7):
        assert rows_or_none(save(whole[:length])) is None, length


def test_json_lines_are_refused_unless_cut_between_lines(tmp_path, save, labels):
    whole = exported(tmp_path, labels, "jsonl")
    for length in range(1, len(whole)):
        kept = whole[:length]
        expected = labels[: kept.count(b"}")] if kept.rstrip().endswith(b"}") else None
        assert rows_or_none(save(kept)) == expected, length
