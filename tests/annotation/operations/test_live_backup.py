from concurrent.futures import ThreadPoolExecutor

from annotation import Studio, importing
from annotation.labelling.queues import Vote
from annotation.workspace import Workspace
from benchmarks import room
from benchmarks.instruments.studies import store_click
from fast_core.data import Row, ask


def test_a_backup_taken_while_people_vote_holds_every_earlier_vote(
    empty, serve, run, tmp_path, open_space, monkeypatch
):
    monkeypatch.setattr(Workspace, "prepare_ahead", lambda *_: None)  # Voting needs no model.
    empty.study.change_settings(order="fixed", repeat_every=0, check_every=0)
    rows = [Row(ask(f"Question {number}"), ("a", "b")) for number in range(210)]
    importing.add_rows(empty, rows)
    ada = room.Annotator.join(f"{serve(empty).url}/", "Ada")
    assert ada.vote()["saved"]
    before = list(ada.acknowledged)
    with ThreadPoolExecutor(1) as thread, Studio(empty.study.folder) as studio:
        backing_up = thread.submit(studio.backup, tmp_path / "live.zip")
        while not backing_up.done() and len(ada.acknowledged) < 200:
            assert ada.vote()["saved"]
        backing_up.result()

    run("restore", tmp_path / "live.zip", "--study", tmp_path / "copy")
    copy = open_space(tmp_path / "copy")
    person = copy.study.person_named("Ada")
    presentation = copy.queues.screen(person).card.presentation
    assert (
        store_click(copy.queues, person, Vote(presentation.id, presentation.turn, "tie")) == "saved"
    )
    copy.close()
    assert room.lost_or_doubled(tmp_path / "copy", [*before, presentation.id]) == []
