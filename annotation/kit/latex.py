"""A kit's parts in LaTeX."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate

from annotation.kit.methods import Sentence
from annotation.kit.tables import Column, Table

LINES_A_PAGE = 46
LETTERS_A_LINE = 42  # Of a cell that wraps.
WRAPPED = r">{\raggedright\arraybackslash}X"
ENTRY_TYPES = {"journal": "article", "booktitle": "inproceedings", "publisher": "book"}
_SPECIAL = {letter: f"\\{letter}" for letter in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "`": r"\textasciigrave{}",
    "−": "$-$",
    "/": r"/\allowbreak{}",  # Or a model's name runs into the margin.
    # After the command that ends a row, these would be read as its options.
    "[": "{[}",
    "*": "{*}",
}


def escaped(text: str) -> str:
    """People's words as one line of text, with no command and no ligature such as `--`."""
    one_line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return re.sub(r"([-,'])(?=\1)", r"\1{}", one_line.translate(str.maketrans(_SPECIAL)))


def _float(kind: str, label: str, caption: str, body: Sequence[str]) -> str:
    lines = [
        rf"\begin{{{kind}}}[tbp]",
        r"\centering\small",
        *body,
        rf"\caption{{{escaped(caption)}}}",
        rf"\label{{{label}}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def table(shown: Table) -> str:
    """One float, or several if it would not fit on a page."""
    label = f"tab:{shown.name}"
    if not shown.rows:
        return _float("table", label, shown.caption, [escaped(shown.if_empty)])

    rows = shown.printed
    pages: dict[int, list[list[str]]] = defaultdict(list)
    heights = (1 + max(map(len, row)) // LETTERS_A_LINE for row in rows)
    for row, lines in zip(rows, accumulate(heights), strict=True):
        pages[lines // LINES_A_PAGE].append(row)
    first, *later = (_tabular(shown.columns, page) for page in pages.values())
    floats = [_float("table*", label, shown.caption, first)]
    for number, body in enumerate(later, 2):
        floats.append(_float("table*", f"{label}-{number}", "The last table, continued.", body))
    return "".join(floats)


def _tabular(columns: Sequence[Column], rows: Sequence[Sequence[str]]) -> list[str]:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(escaped, cells)) + r" \\"

    layout = "".join(
        "r" if column.shape else WRAPPED if column.wraps else "l" for column in columns
    )
    return [
        rf"\begin{{tabularx}}{{\textwidth}}{{{layout}}}",
        r"\toprule",
        line([column.title for column in columns]),
        r"\midrule",
        *map(line, rows),
        r"\bottomrule",
        r"\end{tabularx}",
    ]


def figure(name: str, caption: str, is_drawn: bool) -> str:
    body = [rf"\includegraphics[width=\columnwidth]{{figures/{name}.pdf}}"] if is_drawn else []
    return _float("figure", f"fig:{name}", caption, body)


def paragraph(sentences: Sequence[Sentence]) -> str:
    return "".join(
        escaped(text) + (rf"~\citep{{{','.join(cites)}}}" if cites else "") + ".\n"
        for text, cites in sentences
    )


def bibliography(references: Mapping[str, Mapping[str, str]]) -> str:
    entries = []
    for key, fields in references.items():
        [kind] = [ENTRY_TYPES[name] for name in fields if name in ENTRY_TYPES]
        # The second braces keep a title's capitals.
        braced = {**fields} | {"title": f"{{{fields['title']}}}"}
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in braced.items())
        entries.append(f"@{kind}{{{key},\n{lines}}}\n")
    return "\n".join(entries)
