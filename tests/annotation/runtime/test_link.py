import os
import queue
import subprocess
import sys
import threading

from annotation.runtime.worker import Link

ECHO = """
from annotation.runtime import worker
connection = worker.connect()
connection.send_bytes(connection.recv_bytes()[::-1])
"""


def threads_left_by(script, messages):
    """Serve a worker that runs the script, and return what it sent and which threads outlive it."""
    before = set(threading.enumerate())
    link = Link()
    for message in messages:
        link.send(message)
    command = [sys.executable, "-c", script]
    worker = subprocess.Popen(command, stdin=subprocess.DEVNULL, env=os.environ | link.environment)
    received = queue.Queue()
    link.serve(worker, received.put)
    worker.wait()
    started = set(threading.enumerate()) - before
    for thread in started:
        thread.join(10)
    return list(received.queue), [thread for thread in started if thread.is_alive()]


def test_a_worker_needs_no_standard_input_and_gets_what_was_sent_before_it_started():
    """https://github.com/numpy/numpy/issues/24290"""
    large = b"ab" * 500_000
    assert threads_left_by(ECHO, [large]) == ([large[::-1]], [])


def test_a_worker_that_dies_before_it_connects_leaves_nothing_waiting():
    assert threads_left_by("raise SystemExit(1)", [b"lost"]) == ([], [])
