"""CSV, workbooks and plain lists, as people save and type them."""

import io

import openpyxl
import pytest

from fast_core.data import Row, ask
from storage.files import read_rows

HEADER = ["annotator", "prompt", "response_a", "response_b", "choice"]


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
def test_separators_and_line_endings(save, as_csv, labels, separator, ending):
    assert read_rows(save(as_csv(labels, separator=separator, ending=ending))).rows == labels


def test_a_declared_separator(save, as_csv, labels):
    assert read_rows(save("sep=~\n" + as_csv(labels, separator="~"))).rows == labels


@pytest.mark.parametrize(
    "above", ["sep=;\n", "Pilot, round two\n\n", "Pilot;;;;\n;;;;\n", "# exported\n"]
)
def test_lines_above_the_header(save, as_csv, labels, above):
    assert read_rows(save(above + as_csv(labels, separator=";"))).rows == labels


def test_rows_above_a_misplaced_header_are_not_dropped(save, refusal):
    path = save("a question,x,y,b\nprompt,response_a,response_b,choice\nq,x,y,a\n")
    assert "above its header" in refusal(path)


def test_files_joined_end_to_end(save, as_csv, labels):
    assert read_rows(save(as_csv(labels).encode("utf-8-sig") * 2)).rows == labels * 2


def test_one_column_may_hold_commas_and_quoted_lines(save):
    path = save('Prompt\nWell, why?\n"Two\nlines"\n')
    assert read_rows(path).rows == (Row(ask("Well, why?")), Row(ask("Two\nlines")))


def test_a_quote_that_is_not_doubled_is_named_and_not_guessed_at(save, refusal):
    path = save('prompt\tresponse_a\tresponse_b\nq\t"Hi" she said\t"Bye\n')
    assert 'line 2, a quoted text is not closed, or holds a "' in refusal(path)


def test_csv_typed_with_spaces_after_the_commas(save):
    path = save('prompt, response_a, response_b, choice\nq, "x, y", z, b\n')
    assert read_rows(path).rows == (Row(ask("q"), ("x, y", "z"), choice="pick", chosen_index=1),)


def test_long_cells_and_foreign_apostrophes_are_kept(save, as_csv):
    row = Row(ask("'=1+1"), ("x" * 200_000, '["not", "a list"]'))
    assert read_rows(save(as_csv([row]))).rows == (row,)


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
    assert reading.format.startswith("Plain text")


def test_workbook_with_a_cover_sheet_a_title_and_typed_cells(save):
    data = [["Pilot"], [], [None, *HEADER], [None, 12, "Sum?", "=2+2", 4.0, "B", "check this"]]
    reading = read_rows(save(workbook(cover=[["About"], ["Made in May"]], data=data)))
    assert reading.rows == (Row(ask("Sum?"), ("=2+2", "4"), "12", "pick", 1),)
    assert reading.encoding is None


def test_a_second_sheet_of_rows_is_not_dropped(save, refusal):
    rows = [HEADER, ["p", "q", "x", "y", "a"]]
    assert "'may' and 'june'" in refusal(save(workbook(may=rows, june=rows)))
