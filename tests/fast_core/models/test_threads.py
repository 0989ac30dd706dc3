import functools

import pytest
import torch

from fast_core.models import device


@pytest.mark.parametrize(
    ("most", "cores", "used_by_others", "expected"),
    [(2, 2, 0.1, 2), (2, 2, 0.5, 1), (2, 2, 2.0, 1), (8, 8, 2.9, 5), (2, 64, 30, 2), (4, 8, -1, 4)],
)
def test_there_is_a_thread_for_each_free_core(most, cores, used_by_others, expected):
    assert device.threads_for(most, cores, used_by_others) == expected


def test_threads_follow_the_other_programs_and_stay_within_a_quota(monkeypatch):
    now = {"clock": 0.0, "others": 0.0, "threads": 64}
    monkeypatch.setattr(device.time, "monotonic", lambda: now["clock"])
    monkeypatch.setattr(device.Threads, "_seconds_of_others", lambda _: now["others"])
    monkeypatch.setattr(device.joblib, "cpu_count", lambda: 2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: now["threads"])
    monkeypatch.setattr(torch, "set_num_threads", lambda count: now.update(threads=count))
    monkeypatch.setattr(device, "most_threads", functools.cache(device.most_threads.__wrapped__))
    sizing = device.Threads()
    sizing._cores = [0, 1]
    counts = [now["threads"]]
    for used in (1.0, 0.0):
        now["clock"] += 2
        now["others"] += 2 * used
        sizing.adjust()
        counts.append(now["threads"])
    assert counts == [2, 1, 2]
