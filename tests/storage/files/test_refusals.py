"""What is ambiguous or broken is refused, and the way out that the message names works."""

import gzip
import random

import pytest

from fast_core.data import Row, ask
from fast_core.errors import StudioError
from storage.files import limits, read_header, read_rows, row_record, write_records

PAIR = "prompt,response_a,response_b"
GOOD = '{"prompt": "q", "response_a": "x", "response_b": "y", "choice": "a"}\n'


def refusal(path, **options):
    with pytest.raises(StudioError) as caught:
        read_rows(path, **options)
    assert path.name in str(caught.value)
    return str(caught.value)


def test_zero_and_one_are_never_guessed_or_skipped(save):
    path = save(f"{PAIR},label\nq,x,y,tie\nq,x,y,0\nq,x,y,1.0\n")
    message = refusal(path, skip_bad=True)
    assert "line 3" in message and "--choice 0=a --choice 1=b" in message
    assert [row.chosen_index for row in read_rows(path, choices={"0": "b", "1": "a"}).rows] == [None, 1, 0]
    assert "has no meaning" in refusal(path, choices={"0": "top"})


@pytest.mark.parametrize("second", ["Question", "prompt"])
def test_two_columns_claiming_a_field(save, second):
    path = save(f"prompt,{second}\none,two\n")
    assert "--column prompt=prompt" in refusal(path)
    assert read_rows(path, {"prompt": read_header(path)[1]}).rows == (Row(ask("two")),)


@pytest.mark.parametrize(("name", "value"), [("Urteil", "B"), ("better_response_id", "1"), ("myVote", "yes")])
def test_labels_in_an_unknown_column_are_not_dropped(save, name, value):
    path = save(f"{PAIR},{name}\nq,x,y,{value}\n")
    assert f"--column choice={name}" in refusal(path)
    assert read_rows(path, {"choice": name}, {value: "b"}).rows[0].chosen_index == 1
    assert read_rows(path, {"choice": ""}).rows[0].choice is None


def test_a_second_column_of_labels_is_not_dropped(save):
    assert "'second_vote'" in refusal(save(f"{PAIR},choice,second_vote\nq,x,y,a,b\n"))


def test_rows_above_a_misplaced_header_are_not_dropped(save):
    assert "above its header" in refusal(save(f"a question,x,y,b\n{PAIR},choice\nq,x,y,a\n"))


def test_ranks_inside_responses_are_not_dropped(save):
    path = save([{"prompt": "q", "answers": [{"answer": "x", "rank": 2}, {"answer": "y", "rank": 1}]}])
    assert "'rank'" in refusal(path)
    assert read_rows(path, {"choice": ""}).rows[0].responses == ("x", "y")


def test_unknown_names_can_be_corrected(save):
    path = save("Frage;Eins;Zwei;Wahl\nq;x;y;links\nq;x;y;a\n")
    assert "--column prompt=COLUMN" in refusal(path)
    assert read_header(path) == ("Frage", "Eins", "Zwei", "Wahl")
    columns = {"prompt": "frage", "response_a": "Eins", "response_b": "Zwei", "choice": "Wahl"}
    assert "--choice links=a" in refusal(path, columns=columns)
    assert read_rows(path, columns, {"Links": "a"}).rows[0] == Row(ask("q"), ("x", "y"), None, "pick", 0)
    assert "no column 'Nope'" in refusal(path, columns={"prompt": "Nope"})
    assert "no field 'colour'" in refusal(path, columns={"colour": "Frage"})


def test_labels_beside_unrecognised_responses(save):
    assert "--column response_a=COLUMN" in refusal(save("prompt,old,new,choice\nq,x,y,a\n"))
    assert "'Urteil'" in refusal(save("prompt,old,new,Urteil\nq,x,y,a\nq,x,y,tie\n"))


@pytest.mark.parametrize("at", [0, 1, 2])
@pytest.mark.parametrize(
    "line",
    [
        '{"prompt": "cut',
        "Saved on Monday",
        '{"prompt": ' + "[" * 100_000,
        GOOD.replace('"x"', '"\\ud83d"'),
        GOOD.replace('"x"', '"' + "x" * 1_000_001 + '"'),
        GOOD.replace('"a"}', '"c"}'),
        GOOD.replace('"a"}', '"a", "choice": "b"}'),
        GOOD.replace('"response_b": "y", ', ""),
        GOOD.replace('"q"', "null"),
        '{"prompt": "q", "responses": [' + "1, " * 100 + "1]}",
    ],
    ids=lambda line: line[:60],
)
def test_a_bad_line_is_named_and_can_be_skipped(save, line, at):
    path = save(GOOD * at + line.rstrip() + "\n" + GOOD * (2 - at))
    message = refusal(path)
    assert f"line {at + 1}" in message and "--skip-bad-rows" in message
    reading = read_rows(path, skip_bad=True)
    assert len(reading.rows) == 2
    assert [reason.split(":")[0] for reason in reading.skipped] == [f"line {at + 1}"]


@pytest.mark.parametrize("bad", [b"q,x,y,a,more", b'q,"x,y,a', b"q,x", b",x,y,a", b"q,\xe9,y,a"])
def test_a_bad_csv_row_is_named_by_its_line(save, bad):
    path = save(f'{PAIR},choice\nété,"two\nlines",y,a\n'.encode() + bad)
    assert "line 4" in refusal(path)
    assert len(read_rows(path, skip_bad=True).rows) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \n", "empty"),
        (PAIR, "no rows"),
        ("[]", "no rows"),
        (bytes(range(256)) * 4, "not text"),
        (gzip.compress(GOOD.encode(), mtime=0)[:-9], "cut short"),
        (f"[{GOOD},", "never closed"),
        ("[" * 100_000, "nested too deeply"),
        (f'{{"train": [{GOOD}], "test": [{GOOD}]}}', "several lists"),
        (b"%PDF-1.7", "PDF"),
        (b"PK\x03\x04 and no more", "zip"),
        (b"PAR1\x15 and no more", "Parquet"),
        (GOOD.encode("utf-16")[:-1], "cut short"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_broken_files(save, content, cause):
    assert cause in refusal(save(content))


def test_missing_files_and_folders(tmp_path):
    assert "no file" in refusal(tmp_path / "absent.csv")
    assert "folder" in refusal(tmp_path)


@pytest.mark.parametrize("extension", ["jsonl", "csv.gz", "parquet", "xlsx"])
def test_the_size_limit_counts_decompressed_bytes(tmp_path, monkeypatch, extension):
    path = tmp_path / f"big.{extension}"
    write_records(path, [{"prompt": "x" * 10_000}] * 50)
    monkeypatch.setattr(limits, "FILE_BYTES", 100_000)
    assert "once decompressed" in refusal(path)


@pytest.mark.parametrize("start", ["", '{"prompt": "', '["'])
def test_an_endless_line_is_not_read_to_its_end(save, monkeypatch, start):
    monkeypatch.setattr(limits, "RECORD_CHARACTERS", 1000)
    assert "longer than 1,000" in refusal(save(start + "x" * 5000))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("extension", ["jsonl", "json", "csv", "tsv.gz", "parquet", "xlsx"])
def test_damage_gives_rows_or_a_refusal(tmp_path, save, labels, extension):
    path = tmp_path / f"whole.{extension}"
    write_records(path, [row_record(row) for row in labels])
    rng = random.Random(0)
    for _ in range(60):
        data = bytearray(path.read_bytes())
        at = rng.randrange(len(data))
        data[at : at + rng.choice([1, 8, len(data)])] = rng.randbytes(rng.randrange(3))
        try:
            assert read_rows(save(bytes(data))).rows
        except StudioError as error:
            assert str(error).encode()
