"""Tables in, DataFrames out, and the example notebook."""

import os
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest

from annotation import Studio, StudioError

ROWS = [
    {"rater": 3, "prompt": "Tea?", "responses": ["Yes.", "No.", "None"], "chosen_index": 2},
    {"rater": 4, "prompt": "Tea?", "responses": ["Yes.", "No.", "None"], "chosen_index": 0},
    {"rater": None, "prompt": "Milk?", "responses": ["007", ""], "chosen_index": None},
]


def as_dataset(rows):
    from datasets import Dataset

    return Dataset.from_list(rows)


def as_arrow_frame(rows):
    """As `read_parquet` gives it, with NumPy arrays in its cells."""
    return pd.DataFrame([row | {"responses": np.array(row["responses"])} for row in rows])


@pytest.mark.parametrize(
    "table",
    [
        list,
        iter,
        pd.DataFrame,
        as_arrow_frame,
        lambda rows: pd.DataFrame(rows).convert_dtypes(),
        lambda rows: pd.DataFrame(rows).set_index("prompt"),
        pytest.param(as_dataset, marks=pytest.mark.slow),
    ],
)
def test_a_table_gives_what_its_file_gives(tmp_path, jsonl, table):
    with Studio(tmp_path / "file") as from_file, Studio(tmp_path / "table") as from_table:
        from_file.import_file(jsonl(*ROWS))
        from_table.import_file(table(ROWS))
        assert from_table.table()["annotator"].tolist() == ["3", "4"]
        for name in ("labels", "questions", "preferences"):
            pd.testing.assert_frame_equal(from_table.table(name), from_file.table(name))


def test_a_studys_own_tables_can_be_imported(tmp_path):
    with Studio(tmp_path / "one") as one, Studio(tmp_path / "two") as two:
        one.import_file(ROWS)
        for name in ("questions", "labels"):
            two.import_file(one.table(name))
            pd.testing.assert_frame_equal(two.table(name), one.table(name))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([], "nothing to read"),
        (pd.DataFrame(), "nothing to read"),
        ({"train": ROWS}, "give one split"),
        ([ROWS[0], "labels.csv"], "no mix"),
        (pd.DataFrame([["a", "b"]], columns=["prompt", "prompt"]), "same name"),
        ([ROWS[0], ROWS[1] | {"chosen_index": 9}], "(?s)line 2.*skip_bad_rows=True"),
    ],
)
def test_a_bad_table_is_refused_and_leaves_no_study(tmp_path, table, message):
    with pytest.raises(StudioError, match=message):
        Studio(tmp_path / "study").import_file(table)
    assert not (tmp_path / "study").exists()


def test_a_profile_draws_its_weights_and_predict_takes_a_table(counted, label):
    name = "<script>Ada"
    label(counted, name, 12)
    counted.close()
    with Studio(counted.study.folder) as studio:
        profile = studio.profile(name)
        pair = {"annotator": name, "prompt": "Tea?", "a": "Yes. " * 60, "b": "No."}
        [prediction] = studio.predict(pd.DataFrame([pair]))
    assert prediction.p_a > 0.5

    cell = ET.fromstring(f"<div>{profile._repr_html_()}</div>")
    assert cell.findtext(".//strong") == name
    widths = np.array([float(bar.get("width")) for bar in cell.findall(".//{*}rect")])
    sizes = np.abs([weight.weight for weight in profile.weights])
    assert widths / widths.max() == pytest.approx(sizes / sizes.max(), abs=0.01)


@pytest.mark.slow
def test_the_example_notebook_runs(pytestconfig, tmp_path):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(pytestconfig.rootpath / "examples/quick-start.ipynb", as_version=4)
    [opening] = [cell for cell in notebook.cells if "MODEL = None" in cell.source]
    opening.source = opening.source.replace("None", '"HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0"', 1)
    opening.source = opening.source.replace("model=MODEL", 'model=MODEL, discovery="catalogue"')
    opening.source += "\nfrom annotation.answering import answers"
    opening.source += "\nanswers.DECODING = answers.Decoding(max_tokens=16)"
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path, env=os.environ)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    printed = "".join(output.get("text", "") for output in outputs)
    assert "A chart of the weights" in shown
    assert "FaRM" in shown
    assert "steered" in printed
