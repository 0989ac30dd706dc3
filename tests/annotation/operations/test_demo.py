import time

import pytest

from annotation import demo
from annotation.labelling import people
from annotation.runtime.worker import Worker
from fast_core.data import Progress
from fast_core.errors import Cancelled, StudioError


def test_a_demo_is_never_empty_needs_no_network_and_keeps_old_rooms(
    space, label, monkeypatch, tmp_path
):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    space.host.worker = Worker(tmp_path / "worker.log")  # The kept one has its models loaded.
    study = space.study
    demo.prepare(space, space.client())

    def room():
        return demo.room_tastes(study, space.analyse(space.client()))

    assert room().simulated.tolist() == [True] * 6
    assert space.caches.analysis.population.people == {}  # Simulated people teach nobody.

    guest = label(space, "Rude name", 3)
    people.set_name_hidden(study, guest, True)
    tastes = room()
    assert demo.cards(space.caches.analysis, tastes)[0].name == f"Guest {guest.id}"

    demo.reset(study, space.jobs)
    assert len(room().names) == 6
    assert len(space.caches.analysis.choices_of(guest.id)) == 3


def test_a_fresh_room_stops_the_old_guests_tuning_and_no_two_audiences_are_ever_merged(empty):
    study = empty.study
    with pytest.raises(StudioError, match="No earlier room"):
        demo.bring_back(study)
    ana = people.join(study, "Ana")

    def endless(report):
        while True:
            report(Progress("Tuning"))
            time.sleep(0.01)

    tuning = empty.jobs.submit("tune", endless, ana.id)
    demo.reset(study, empty.jobs)
    with pytest.raises(Cancelled):
        tuning.follow(lambda _: None)

    def names():
        return [demo.shown_name(guest) for guest in demo.guests(study)]

    people.join(study, "Bo")
    demo.reset(study, empty.jobs)
    demo.reset(study, empty.jobs)  # An empty room is passed over.
    people.join(study, "Cy")
    for expected in (["Bo"], ["Cy"], ["Bo"]):
        demo.bring_back(study)
        assert names() == expected
    demo.rejoin(study, ana)
    assert names() == ["Ana", "Bo"]
