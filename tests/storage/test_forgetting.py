"""Undoing an import reaches all that was made of its texts, and nothing else."""

import zipfile
from dataclasses import replace

import pytest

from annotation import Studio, importing
from annotation.labelling import people
from annotation.learning import built_in, feature_sets, methods, profiles
from annotation.learning.feature_sets import Wording
from annotation.learning.person_fit import Fitted
from fast_core.data import Row, ask, content_id
from fast_core.features import Feature
from fast_core.scoring.measured import MEASURED
from storage import answers, features, jobs
from storage import profiles as stored
from storage.answers import Candidate
from storage.study import BACKUPS, now

MARKER = "zqxjkv"
LENGTH, *OTHER_COUNTS = MEASURED


def rows(first, count, mark="", person=None):
    questions = built_in.questions("everyday")[first : first + count]
    label = (person, "pick", 0) if person else ()
    return [
        Row(ask(one["prompt"] + mark), tuple(text + mark for text in one["responses"]), *label)
        for one in questions
    ]


def bring(space, rows=(), features=(), source="file"):
    return importing.add_rows(space, rows, source=source, features=features).number


def undo(space, number):
    Studio.within(space).undo_import(number)


def copies(space, tmp_path):
    """The tables that hold the marker, which may be compressed on disk, and the files that do."""
    study = space.study
    tables = [name for (name,) in study.rows("SELECT table_name FROM duckdb_tables()")]
    found = [name for name in tables if MARKER in repr(study.rows(f"FROM {name}"))]
    Studio.within(space).backup(str(tmp_path / "backup.zip"))
    zipfile.ZipFile(tmp_path / "backup.zip").extractall(tmp_path / "backup")
    (tmp_path / "backup.zip").unlink()
    files = [*study.folder.rglob("*"), *(tmp_path / "backup").rglob("*")]
    return found + [
        path for path in files if path.is_file() and MARKER.encode() in path.read_bytes()
    ]


@pytest.mark.slow
def test_no_copy_of_an_undone_text_stays_and_what_the_others_trained_does(empty, tmp_path):
    study = empty.study
    bring(empty, rows(0, 6, person="Ada"))
    jobs.save_benchmark_runs(study, 1, {None: "an older result"})
    going = rows(6, 6, f" {MARKER}")
    bring(empty, going)
    ada = study.person_named("Ada")
    profiles.profile(study, Fitted.of(study, empty.analyse(empty.client()), ada))
    before = features.load(study)
    assert not before.features[-1].named  # It is made of the going texts' embeddings.
    low, high = (
        (going[0].responses[end], study.questionnaire.responses[end].text) for end in (0, 1)
    )
    feature_sets.add(study, empty.client(), Wording("Mine", "", "less", "more", low, high))
    prompt = going[0].prompt
    staying = Candidate(study.questionnaire.prompts[0], "Fine.", True, "", "m", "cpu")
    answers.replace_candidates(study, [staying, replace(staying, prompt=prompt)])
    answers.add_trial(study, ada.id, prompt, ["Yes.", "No."], 0, "m")
    jobs.save_benchmark_runs(study, 2, {None: MARKER})
    jobs.save_benchmark(study, MARKER, set())
    study.checkpoint_folder(ada.id).mkdir(parents=True)
    (study.checkpoint_folder(ada.id) / "plan.json").write_text(MARKER)
    embedded = [
        content_id(methods.QUICK_EMBEDDER, row.responses[0]) for row in (going[0], *rows(0, 1))
    ]
    assert len(features.load_embeddings(study, embedded)) == 2

    undo(empty, 2)
    assert copies(empty, tmp_path) == []
    assert empty.caches.analysis is empty.caches.scored is None
    assert list(features.load_embeddings(study, embedded)) == embedded[1:]
    assert study.value("SELECT count(DISTINCT response_id) FROM scores") == 24
    assert answers.candidates(study) == [staying]
    assert jobs.benchmark_runs(study, 1) == {None: "an older result"}
    named = [feature for feature in before.features if feature.named]
    [saved] = stored.history(study, ada.id)
    assert len(profiles.saved_weights(study, saved)) == len(named) > 10
    after = empty.analyse(empty.client()).scored.features
    assert after[: len(named)] == tuple(named)
    assert after[len(named)].low_examples == low[1:]


@pytest.mark.slow
def test_the_next_import_is_not_scored_with_the_features_of_an_undone_one(
    empty, open_space, tmp_path
):
    bring(empty, rows(0, 6, f" {MARKER}", "Ada"))
    empty.analyse(empty.client())
    undo(empty, 1)
    fresh = open_space(tmp_path / "fresh")
    found = []
    for space in (empty, fresh):
        bring(space, rows(6, 3, person="Bo"))
        found.append(space.analyse(space.client()).scored.features)
    assert found[0] == found[1]
    assert copies(empty, tmp_path) == []


@pytest.mark.parametrize("edited", [False, True])
def test_imported_features_give_way_to_those_that_they_replaced(empty, tmp_path, edited):
    bring(empty, rows(0, 2), [LENGTH, OTHER_COUNTS[0]])
    theirs = Feature(MARKER, "How?", "dull", "keen", low_examples=(MARKER,), high_examples=("Oh!",))
    brought = [replace(LENGTH, name=f"Size {MARKER}"), replace(theirs, model="e")]
    bring(empty, features=brought, source=f"{MARKER}.csv")
    if edited:
        feature_sets.add(empty.study, empty.client(), Wording("Mine", "", "less", "more"))
        feature_sets.drop(empty.study, MARKER)
    undo(empty, 2)
    names = [feature.name for feature in features.load(empty.study).features]
    assert names == ["Mine"] * edited + [LENGTH.name, OTHER_COUNTS[0].name]
    assert copies(empty, tmp_path) == []


def test_features_that_a_later_import_states_too_stay(empty):
    bring(empty, rows(0, 2), [LENGTH, OTHER_COUNTS[0]])
    bring(empty, features=[LENGTH, OTHER_COUNTS[1]])
    undo(empty, 1)
    assert features.load(empty.study).features == (LENGTH, OTHER_COUNTS[1])


@pytest.mark.parametrize(("undone", "stays"), [(1, False), (2, True)])
def test_what_a_model_proposed_goes_with_most_of_the_responses_that_it_read(empty, undone, stays):
    bring(empty, rows(0, 5))
    bring(empty, rows(5, 1))
    proposed = Feature("Ferries", "Of ferries?", "no", "yes", "judge", "language model", "m")
    features.save(empty.study, [LENGTH, proposed], [], responses=24)
    undo(empty, undone)
    assert ("Ferries" in repr(features.history(empty.study))) == stays


def test_an_undone_text_stays_only_while_a_click_rests_on_it(empty, label, tmp_path):
    bring(empty, rows(0, 3, f" {MARKER}", "Ada"))
    cy = label(empty, "Cy", 1)
    bring(empty, rows(3, 1))
    undo(empty, 1)
    assert (
        empty.study.value("SELECT count(*) FROM responses WHERE text LIKE ?", [f"%{MARKER}"]) == 2
    )
    assert MARKER not in repr(empty.study.questionnaire.responses)
    people.erase(empty.study, empty.jobs, empty.queues.histories, cy)
    assert copies(empty, tmp_path) == []


@pytest.mark.parametrize("upgraded_since", [False, True])
def test_an_upgrades_backup_goes_if_it_holds_the_import(empty, upgraded_since):
    bring(empty, rows(0, 1))
    (backup := empty.study.folder / BACKUPS / "format-6.zip").parent.mkdir()
    backup.touch()
    if upgraded_since:
        empty.study.write("UPDATE migrations SET applied_at = ?", [now()])
    undo(empty, 1)
    assert backup.exists() != upgraded_since
