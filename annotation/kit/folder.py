"""Write a kit's folder. All but `data/` is made from what is read back from `data/`."""

import shutil
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template

from annotation.exporting import estimate_columns
from annotation.kit import data, figures, latex, methods
from annotation.kit.gathering import gather
from annotation.kit.methods import Sentence
from annotation.kit.results import work_out
from annotation.kit.tables import Table, tables
from annotation.learning.analysis import Analysis
from annotation.learning.evaluating import embeddings_of
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.worker import ModelClient
from fast_core.assets import ASSETS
from fast_core.data import Report
from fast_core.evaluation.accuracy import Estimate
from fast_core.text import as_markdown
from storage.files import write_records

KIT = ASSETS / "kit"
DIGITS = 5  # In a CSV file. Further ones differ from one machine to another.


def make(study: LiveStudy, client: ModelClient, analysis: Analysis, folder: Path) -> None:
    scored = analysis.scored
    gathered = gather(study, analysis)
    folder.mkdir()
    data.write(gathered, embeddings_of(study, client, scored)[scored.in_use], folder / "data")
    _write_results(folder, client.report)


def make_zip(study: LiveStudy, client: ModelClient, analysis: Analysis, path: Path) -> None:
    """The kit's own folder is left beside the file."""
    folder = path.with_suffix("")
    make(study, client, analysis, folder)
    shutil.make_archive(str(folder), "zip", folder.parent, folder.name)


def remake(kit: Path, folder: Path, report: Report) -> list[str]:
    """Make a kit again from its data, and name the files of numbers that differ from its own."""
    read_back = data.read(kit / "data")
    folder.mkdir()
    data.write(*read_back, folder / "data")
    _write_results(folder, report)
    names = [file.relative_to(folder) for file in [folder / "methods.md", *folder.glob("tables/*")]]
    return sorted(
        name.as_posix()
        for name in names
        if not (kit / name).is_file() or _lines(kit / name) != _lines(folder / name)
    )


def _lines(path: Path) -> list[bytes]:
    return path.read_bytes().splitlines()  # Git may have changed their endings.


def _write_results(folder: Path, report: Report) -> None:
    given, embeddings = data.read(folder / "data")
    results = work_out(given, embeddings, report)
    sentences = methods.paragraph(given, results)
    every_reference = tomllib.loads((KIT / "references.toml").read_text("utf-8"))
    references = {key: every_reference[key] for one in sentences for key in one.cites}
    files = {
        "methods.md": _methods(sentences, references),
        "methods.tex": latex.paragraph(sentences),
        "references.bib": latex.bibliography(references),
    }

    (folder / "tables").mkdir()
    for table in tables(given, results):
        write_records(folder / "tables" / f"{table.name}.csv", _records(table))
        files[f"tables/{table.name}.md"] = _markdown(table)
        files[f"tables/{table.name}.tex"] = latex.table(table)
    (folder / "figures").mkdir()
    drawings = figures.write(results, folder / "figures")
    for drawn in drawings:
        is_drawn = drawn.figure is not None
        files[f"figures/{drawn.name}.tex"] = latex.figure(drawn.name, drawn.caption, is_drawn)

    parts = [name for name in files if "/" in name and name.endswith(".tex")]
    files["paper.tex"] = _filled(
        "paper.tex",
        title=latex.escaped(given.facts.title),
        parts="\n".join(rf"\input{{{name}}}" for name in parts),
    )
    about = {
        "title": as_markdown(given.facts.title),
        "fingerprint": as_markdown(given.facts.fingerprint),
    }
    captions = "\n".join(f"- `{drawn.name}`: {drawn.caption}" for drawn in drawings)
    files["README.md"] = _filled("README.md", **about, figures=captions)
    summary = as_markdown(methods.about_the_data(given))
    files["data/README.md"] = _filled("data-card.md", **about, summary=summary)
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")


def _filled(name: str, **values: str) -> str:
    return Template((KIT / name).read_text("utf-8")).substitute(values)


def _methods(sentences: Sequence[Sentence], references: Mapping[str, Mapping[str, str]]) -> str:
    number = {key: str(place) for place, key in enumerate(references, 1)}
    paragraph = " ".join(
        as_markdown(text) + (f" [{', '.join(number[key] for key in cites)}]." if cites else ".")
        for text, cites in sentences
    )
    listed = "".join(f"{number[key]}. {_reference(fields)}\n" for key, fields in references.items())
    return f"# Methods\n\n{paragraph}\n\n## References\n\n{listed}"


def _reference(fields: Mapping[str, str]) -> str:
    author, year, title, *where = fields.values()
    authors = author.replace(" and ", ", ", author.count(" and ") - 1)
    return f"{authors} ({year}). {title}. {', '.join(where)}."


def _markdown(table: Table) -> str:
    if not table.rows:
        return f"{table.caption}\n\n*{table.if_empty}*\n"
    header = [column.title for column in table.columns]
    rule = ["--:" if column.shape else "---" for column in table.columns]
    rows = [
        [
            cell if column.shape else as_markdown(cell)
            for column, cell in zip(table.columns, row, strict=True)
        ]
        for row in table.printed
    ]
    lines = "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])
    return f"{table.caption}\n\n{lines}"


def _records(table: Table) -> list[dict[str, object]]:
    records = []
    for row in table.rows:
        record: dict[str, object] = {}
        for column, cell in zip(table.columns, row, strict=True):
            if isinstance(cell, Estimate):
                record |= estimate_columns(**{column.key: cell})
            else:
                record[column.key] = cell
        records.append({key: _rounded(value) for key, value in record.items()})
    return records or [{"note": table.if_empty}]


def _rounded(value: object) -> object:
    return float(f"{value:.{DIGITS}g}") if isinstance(value, float) else value
