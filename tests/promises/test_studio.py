"""Every method of `Studio`, on a study that no app holds."""

import inspect
import json
import math
from pathlib import Path

import pytest

from annotation import Studio, StudioError

pytestmark = pytest.mark.xdist_group("promises-studio")

PROMPT = "How do I make tea?"


class Promised:
    """The parameters that a program may give. `...` is a default whose value is not promised."""

    def __init__(
        self,
        study="study",
        *,
        model=None,
        embedder=None,
        scorer=None,
        discovery=None,
        server=None,
        server_model=None,
        ray=None,
        progress=...,
    ): ...
    def import_file(self, path, *, columns=..., choices=..., skip_bad_rows=False): ...
    def export(self, path, table="labels"): ...
    def write(self): ...
    def discover(self, *, second_round=False): ...
    def score(self): ...
    def fit(self, method=None): ...
    def profile(self, name): ...
    def evaluate(self): ...
    def predict(self, path): ...
    def tune(self, name, preset=None): ...
    def tune_many(self, names, preset=None): ...
    def generate(self, name, prompt, route=None): ...
    def benchmark(
        self,
        *,
        preset=None,
        methods=...,
        labels=...,
        splits=None,
        people=...,
        judge=None,
        personas=None,
        out=None,
    ): ...
    def key(self, *, renew=False): ...
    def backup(self, path): ...
    def restore(self, path): ...
    def doctor(self): ...
    def download(self, name, path): ...
    def report(self, path): ...
    def close(self): ...


METHODS = [name for name, _ in inspect.getmembers(Promised, inspect.isfunction)]


@pytest.fixture(scope="module")
def reports():
    return []


@pytest.fixture(scope="module")
def studio(models, labels_file, reports, tmp_path_factory):
    with Studio(
        tmp_path_factory.mktemp("studio") / "study",
        model=models.chat_folder,
        embedder=models.embedder_folder,
        scorer="embedding",
        discovery="catalogue",
        progress=reports.append,
    ) as studio:
        studio.import_file(labels_file)
        yield studio


@pytest.fixture(scope="module")
def tuning(studio):
    return studio.tune("Ada", "quick")


@pytest.mark.parametrize("name", METHODS)
def test_a_method_keeps_its_parameters(name):
    promised = inspect.signature(getattr(Promised, name)).parameters
    actual = list(inspect.signature(getattr(Studio, name)).parameters.values())
    by_name = {parameter.name: parameter for parameter in actual}
    for place, old in enumerate(promised.values()):
        new = by_name.pop(old.name)
        assert new.kind in (old.kind, new.POSITIONAL_OR_KEYWORD)
        if old.kind == old.POSITIONAL_OR_KEYWORD:
            assert actual[place] is new
        if old.default is ...:
            assert new.default is not new.empty
        elif old.default is not old.empty:
            assert new.default == old.default
    assert all(added.default is not added.empty for added in by_name.values())


def test_import_file_and_export(tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text(
        "annotator,Frage,response_a,response_b,choice\n"
        "Ann,Name a bird.,Wren.,Cod.,0\n"
        "Ann,Name a bird.,Wren.,Owl.,1\n"
        "Ann,Name a bird.,Cod.,Eel.,tie\n"
        "Bob,Name a bird.,Cod.,Eel.,0\n"
        "Bob,Name a bird.,Cod.,Owl.,1\n"
        "Bob,,Oak.,Elm.,0\n"
    )
    with Studio(tmp_path / "study") as studio:
        imported = studio.import_file(
            file, columns={"prompt": "Frage"}, choices={"0": "a", "1": "b"}, skip_bad_rows=True
        )
        added = imported.added
        assert (added.questions, added.responses, added.people, added.labels) == (1, 4, 2, 5)
        assert any("left out" in note for note in imported.notes)
        assert studio.export(tmp_path / "labels.csv") == 5
        assert studio.export(str(tmp_path / "pairs.jsonl"), "preferences") == 4


def test_a_file_is_replaced_only_on_request(labels_file, tmp_path):
    (file := tmp_path / "labels.jsonl").write_text("Mine")
    with Studio(tmp_path / "study") as studio:
        studio.import_file(labels_file)
        with pytest.raises(StudioError, match="already exists"):
            studio.export(file)
        assert file.read_text() == "Mine"
        assert studio.export(file, replace=True) == len(file.read_text().splitlines()) == 60


def test_an_import_is_listed_mended_and_undone(tmp_path):
    label = {"annotator": "Ann", "response_a": "Yes.", "response_b": "No.", "choice": "a"}
    with Studio(tmp_path / "study") as studio:
        for prompt in ["Teaa?", "Milk?"]:
            studio.import_file([label | {"prompt": prompt}])
        assert [(one.number, one.labels) for one in studio.imports()] == [(1, 1), (2, 1)]
        assert studio.edit_question("Teaa?", "Tea?").responses == ("Yes.", "No.")
        assert studio.retire_question("Milk?").retired
        assert list(studio.table("questions")["prompt"]) == ["Tea?"]
        removal = studio.undo_import(2)
        assert (removal.questions, removal.responses, removal.labels) == (1, 2, 1)
        assert studio.table().to_dict("records") == [label | {"prompt": "Tea?"}]


def test_features_are_added_renamed_dropped_and_brought_back(studio):
    def names(feature_set):
        return [feature.name for feature in feature_set.features]

    first = studio.discover()
    assert "Salt" in names(studio.add_feature("Salt", low="bland", high="salty"))
    assert "Brine" in names(studio.edit_feature("Salt", name="Brine"))
    assert names(studio.drop_feature("Brine")) == names(first)
    assert "Brine" in names(studio.undo_features())
    assert names(studio.undo_features(to=first.version)) == names(first)


def test_closing_lets_go_of_the_study(labels_file, tmp_path):
    first = Studio(tmp_path / "study")
    first.import_file(labels_file)
    assert first.close() is None
    with Studio(tmp_path / "study") as second:
        assert second.export(tmp_path / "labels.csv") == 60


def test_discover(studio):
    found = studio.discover()
    assert found.version >= 1
    assert "catalogue" in found.notes[0]
    [length] = [feature for feature in found.features if feature.name == "Length"]
    assert (length.scorer, length.source) == ("measured", "built in")
    for feature in found.features:
        assert feature.name and feature.question and feature.low and feature.high and feature.source
    assert {feature.scorer for feature in found.features} == {"measured", "embedding"}
    again = studio.discover(second_round=True)
    assert {f.name for f in again.features} >= {f.name for f in found.features}


def test_score(studio, models, tmp_path):
    scoring = studio.score()
    assert scoring.responses == studio.export(tmp_path / "scores.csv", "scores")
    assert scoring.features == studio.export(tmp_path / "features.csv", "features")
    assert scoring.responses >= 30
    assert scoring.features >= 2
    assert scoring.cut == 0
    assert str(models.embedder_folder) in scoring.scored_by


def test_fit(studio):
    assert studio.fit("paper").method == studio.fit().method == "paper"
    fit = studio.fit("bayesian")
    assert (fit.people, fit.labels, fit.method) == (2, 60, "bayesian")


def test_write(studio, models, tmp_path):
    (tmp_path / "prompts.txt").write_text("How do I peel a pear?\nHow do I tie a knot?\n")
    studio.import_file(tmp_path / "prompts.txt")
    written = studio.write()
    assert written.prompts == 2
    assert str(models.chat_folder) in written.model
    assert studio.write().prompts == 0
    studio.export(tmp_path / "questions.json", "questions")
    for row in json.loads((tmp_path / "questions.json").read_text("utf-8"))[-2:]:
        responses = row.get("responses") or [row["response_a"], row["response_b"]]
        assert all(text.strip() for text in responses)


def test_tune(tuning, models):
    assert Path(tuning.folder, "adapter_model.safetensors").is_file()
    assert tuning.model == str(models.chat_folder)
    assert tuning.device.startswith(("cpu", "cuda"))
    assert len(tuning.rounds) >= 2
    assert [each.number for each in tuning.rounds] == list(range(len(tuning.rounds)))
    assert tuning.kept in tuning.rounds
    kept = tuning.kept
    assert math.isfinite(kept.reward) and math.isfinite(kept.drift)
    assert kept.words > 0
    assert 0 <= kept.finished <= 1 and 0 <= kept.repetition <= 1 and -1 <= kept.closeness <= 1
    assert ("the reward fell" in tuning.warnings) == (kept.reward < tuning.rounds[0].reward)


def test_tune_many_answers_in_order(studio, tmp_path):
    names = ["Ben", "Ada"]
    for name, tuning in zip(names, studio.tune_many(names, "quick"), strict=True):
        assert studio.download(name, tmp_path / name) is None
        weights = (tmp_path / name / "adapter_model.safetensors").read_bytes()
        assert weights == Path(tuning.folder, "adapter_model.safetensors").read_bytes()


def test_progress_is_told_the_stage_and_how_far_it_is(tuning, reports):
    assert all(isinstance(report.stage, str) and report.stage for report in reports)
    assert any(0 < report.done <= report.total for report in reports)


@pytest.mark.parametrize("route", [None, "adapter", "steered", "best-of-n"])
def test_generate(studio, tuning, route):
    answer = studio.generate("Ada", PROMPT, route)
    assert answer.route
    assert route in (None, answer.route)
    assert (answer.model, answer.device) == (tuning.model, tuning.device)
    assert isinstance(answer.finished, bool)
    assert answer.text
    assert studio.generate("Ada", [{"role": "user", "content": PROMPT}], route).text == answer.text


def test_key(studio):
    old = studio.key()
    assert len(old) >= 20
    assert old == studio.key() != studio.key(renew=True) == studio.key()


def test_backup_and_restore(studio, tuning, tmp_path):
    with Studio(tmp_path / "copy") as copy:
        for held in [studio.backup(tmp_path / "backup.zip"), copy.restore(tmp_path / "backup.zip")]:
            assert (held.people, held.labels) == (2, 60)
            assert held.adapters >= 1
        assert copy.key() == studio.key()


def test_doctor(studio):
    findings = studio.doctor()
    assert {finding.topic for finding in findings} >= {"device", "model", "disk", "study"}
    assert {finding.state for finding in findings} <= {"ok", "note", "problem"}
    assert all(finding.text for finding in findings)
    assert {finding.state for finding in findings if finding.topic == "study"} == {"ok"}


def test_report(studio, tmp_path):
    assert studio.report(tmp_path / "report.html") is None
    assert "Ada" in (tmp_path / "report.html").read_text("utf-8")


def test_benchmark_has_the_fields_of_results_json_and_writes_only_when_asked(
    studio, assert_fields, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    asked = {"preset": "smoke", "methods": ["farm", "zero-shot"], "labels": [4], "splits": 1}
    assert studio.benchmark(**asked).predictions[0].labels == 4
    assert not list(tmp_path.iterdir())
    results = studio.benchmark(**asked, people=["Ben"], out="out")
    assert list(results.generations.people) == ["Ben"]
    assert_fields(results, json.loads(Path("out/results.json").read_text()))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda studio: studio.import_file("absent.csv"),
        lambda studio: studio.export("rows.csv", "absent"),
        lambda studio: studio.profile("absent"),
        lambda studio: studio.predict("absent.csv"),
        lambda studio: studio.tune("Ada", "absent"),
        lambda studio: studio.generate("Ada", PROMPT, "absent"),
        lambda studio: studio.benchmark(methods=["absent"]),
    ],
    ids=["import_file", "export", "profile", "predict", "tune", "generate", "benchmark"],
)
def test_bad_input_raises_studio_error(studio, mistake):
    with pytest.raises(StudioError, match="absent"):
        mistake(studio)
