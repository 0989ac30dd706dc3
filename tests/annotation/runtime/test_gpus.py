import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import psutil
import pytest

from annotation.runtime import tasks, worker
from annotation.runtime.worker import Call, ModelHost

# As `nvidia-smi --query-gpu=uuid,name --format=csv,noheader` prints them.
LISTING = "GPU-a1, NVIDIA H100 80GB HBM3\nGPU-b2, NVIDIA T400\nGPU-c3, NVIDIA H100 80GB HBM3"


@pytest.mark.parametrize(
    ("driver", "visible", "expected"),
    [
        (f"print({LISTING!r})", None, ["GPU-a1", "GPU-c3"]),
        (f"print({LISTING!r})", "2,1", ["2", "1"]),
        (f"print({LISTING!r})", "", []),
        ("exit(9)", None, []),
    ],
)
def test_the_cards_are_those_named_or_else_those_like_the_first(
    monkeypatch, driver, visible, expected
):
    monkeypatch.setattr(worker, "GPU_QUERY", [sys.executable, "-c", driver])
    monkeypatch.delenv(worker.VISIBLE, raising=False)
    if visible is not None:
        monkeypatch.setenv(worker.VISIBLE, visible)
    assert worker.cards() == expected


def test_calls_at_the_same_time_go_to_a_worker_on_each_card(monkeypatch, tmp_path):
    monkeypatch.setenv(worker.VISIBLE, "GPU-a1,GPU-c3")
    both_waiting = Barrier(2)

    class Seen(Exception):
        pass

    def note_the_cards(progress):
        both_waiting.wait(60)
        children = psutil.Process().children()
        cards = {child.environ().get(worker.VISIBLE) for child in children if child not in before}
        both_waiting.wait(60)
        raise Seen(cards)

    before = psutil.Process().children()
    with (
        closing(ModelHost(tmp_path / "worker.log", tmp_path)) as host,
        ThreadPoolExecutor(2) as threads,
    ):
        assert host.worker.width == 2
        call = Call(tasks.DescribeMachine(), 0)
        futures = [threads.submit(host.worker.call, call, note_the_cards) for _ in range(2)]
        assert [future.exception().args[0] for future in futures] == [{"GPU-a1", "GPU-c3"}] * 2
