import csv
import json
import shutil
import subprocess
from dataclasses import astuple
from xml.etree import ElementTree

import pytest

from annotation import Studio, StudioError, users
from annotation.cli.main import main
from annotation.kit import gathering, latex, methods
from annotation.labelling import people
from annotation.labelling.queues import Vote
from benchmarks.instruments.studies import store_click
from fast_core.data import Feedback, ask
from storage import people as stored

AWKWARD = r"=1+1 $x$ & <b>50%_\input{a}|[é"
TABLES = ["accuracy", "agreement", "features", "groups", "models", "personal", "weights"]


def rows_of(kit, table):
    with (kit / "tables" / f"{table}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def estimate(row, name):
    return pytest.approx([float(row[name + end]) for end in ("", "_low", "_high")], rel=1e-4)


def every_byte(kit):
    return b"".join(file.read_bytes() for file in kit.rglob("*") if file.is_file())


def test_a_kit_says_what_the_app_says_keeps_secrets_and_can_be_remade(
    counted, label, tmp_path, capsys
):
    study = counted.study
    study.change_settings(order="fixed", completion_code="C0DE-TYPED", title=AWKWARD + " 茶")
    everybody = [people.join(study, f"Nameless{n}", f"W0RKER-{n}") for n in range(9)]
    for number, person in enumerate(everybody):
        label(counted, person, 14, len if number % 2 else lambda text: -len(text))
    people.set_excluded(study, everybody[-1], True)
    ada = everybody[0]
    shown = counted.queues.screen(ada).card.presentation
    store_click(counted.queues, ada, Vote(shown.id, shown.turn, "tie", None, "C0MMENT", 5.0))
    users.give(counted, ada, Feedback.preferring("edit", ask("PR1VATE?"), "PR1VATE", "No."))
    studio = Studio.within(counted)
    studio.edit_feature("Length", name=AWKWARD)
    kit = tmp_path / "kit"
    studio.kit(kit)

    findings = studio.population()
    for row, found in zip(rows_of(kit, "weights"), findings.features, strict=True):
        assert row["feature"].removeprefix("'") == found.feature
        assert astuple(found.mean) == estimate(row, "mean")
        assert astuple(found.spread) == estimate(row, "spread")
    assert astuple(findings.personal.named.accuracy) == estimate(
        rows_of(kit, "personal")[0], "gain"
    )
    assert [row["people"] for row in rows_of(kit, "groups")] == ["4", "4"]
    curve = rows_of(kit, "accuracy")
    assert 8 < int(curve[-1]["labels"]) <= 15
    for row, result in zip(curve[:12], studio.evaluate().results, strict=False):
        assert astuple(result.accuracy) == estimate(row, "accuracy")

    paragraph = (kit / "methods.md").read_text("utf-8")
    assert "113 labels from 8 participants" in paragraph
    assert "We excluded 1 further participant with 14 labels" in paragraph
    assert "given in the app on a fixed questionnaire" in paragraph
    assert [word for word in ("imported", "informative", "Consent") if word in paragraph] == []

    secrets = ["Nameless", "W0RKER", "C0DE-TYPED", "C0MMENT", "PR1VATE", str(tmp_path)]
    secrets += [ada.secret, stored.researcher(study).secret, stored.chat_key(study)]
    assert [secret for secret in secrets if secret.encode() in every_byte(kit)] == []

    assert f"'{AWKWARD}" in [row["feature"] for row in rows_of(kit, "weights")]
    svg = ElementTree.parse(kit / "figures" / "weights.svg")
    assert AWKWARD[:25] + "…" in [text.text for text in svg.findall(".//{*}text")]
    if shutil.which("pdflatex") and shutil.which("pdftotext"):
        subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=kit, check=True)
        assert r"<b>50%_\input{a}|[" in subprocess.check_output(
            ["pdftotext", "paper.pdf", "-"], cwd=kit, text=True
        )

    counted.close()
    remake = ["remake", "--study", str(tmp_path / "none"), str(kit)]
    assert main([*remake, str(tmp_path / "same")]) == 0
    for name in ("weights.svg", "learning-curve.pdf", "groups.svg"):
        assert (tmp_path / "same/figures" / name).read_bytes() == (
            kit / "figures" / name
        ).read_bytes()


@pytest.fixture
def small_kit(counted, label, tmp_path):
    label(counted, "Ada", 1)
    Studio.within(counted).kit(tmp_path / "kit")
    return tmp_path / "kit"


def test_a_study_too_small_for_a_table_says_so_in_its_place(small_kit):
    assert sorted(file.stem for file in small_kit.glob("tables/*.tex")) == TABLES
    for name in {*TABLES} - {"features", "models"}:
        for file in small_kit.glob(f"tables/{name}.*"):
            assert "too small" in file.read_text("utf-8")
    assert [file.suffix for file in small_kit.glob("figures/*")] == [".tex"] * 3
    paragraph = (small_kit / "methods.md").read_text("utf-8")
    assert "1 label from 1 participant" in paragraph
    assert [word for word in ("Holm", "Ward", "accuracy", "alpha") if word in paragraph] == []


def test_remaking_finds_what_was_changed_and_refuses_what_is_broken(small_kit, studio, tmp_path):
    with pytest.raises(StudioError, match="already exists"):
        studio.remake(small_kit, small_kit)
    with pytest.raises(StudioError, match="Name a folder that `kit` wrote"):
        studio.remake(tmp_path, tmp_path / "new")

    labels = small_kit / "data/labels.jsonl"
    label = json.loads(labels.read_text())
    for broken, message in [
        ("", "is empty"),
        (json.dumps(label | {"shown": "both"}), "labels.jsonl, record 1, shown"),
        (json.dumps(label | {"picked": 9999}), "was not shown"),
    ]:
        labels.write_text(broken)
        with pytest.raises(StudioError, match=message):
            studio.remake(small_kit, tmp_path / "new")
    assert not (tmp_path / "new").exists()

    labels.write_text(json.dumps(label | {"picked": None}))
    (small_kit / "tables/features.csv").write_text("feature")
    assert studio.remake(small_kit, tmp_path / "new") == ["methods.md", "tables/features.csv"]


def test_a_study_with_no_label_has_no_kit(counted, tmp_path):
    with pytest.raises(StudioError, match="Nobody who counts"):
        Studio.within(counted).kit(tmp_path / "kit")
    assert not list(tmp_path.glob("*kit*"))


def test_latex_gets_no_command_from_peoples_words():
    assert latex.escaped("[a]\n\n\\end{x} 5% -- $^^41\x00") == (
        r"{[}a] \textbackslash{}end\{x\} 5\% -{}- \$\textasciicircum{}\textasciicircum{}41"
    )


def test_a_models_labels_are_called_so_even_if_one_is_overruled_meanwhile(counted, pairs):
    studio = Studio.within(counted)
    studio.import_file(pairs(["tea", "chess"], comment="model-labelled"))
    analysis = counted.analyse(counted.client())
    studio.import_file(pairs(["tea"], choice="b"))
    said = methods.about_the_data(gathering.gather(counted.study, analysis))
    assert "All labels were given by a language model" in said
