from annotation.labelling import people
from annotation.operations import demo
from annotation.runtime.worker import Worker


def test_a_demo_is_never_empty_needs_no_network_and_keeps_old_rooms(
    space, label, monkeypatch, tmp_path
):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    space.host.worker = Worker(tmp_path / "worker.log")  # The kept one has its models loaded.
    study = space.study
    demo.prepare(study, space.caches, space.queues.trails, space.client())

    def room():
        return demo.room_tastes(study.settings, space.analyse(space.client()))

    assert room().simulated.tolist() == [True] * 6
    assert space.caches.analysis.population.people == {}  # Simulated people teach nobody.

    guest = label(space, "Rude name", 3)
    people.set_name_hidden(study, guest, True)
    tastes = room()
    assert demo.cards(space.caches.analysis, tastes)[0].name == f"Guest {guest.id}"

    demo.reset(study)
    assert len(room().names) == 6
    assert len(space.caches.analysis.choices_of(guest.id)) == 3
