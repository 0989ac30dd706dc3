"""When `run.py` builds its environment again. Only pip is left out, as CI itself runs it."""

import importlib.util
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import run

ROOT = Path(__file__).parents[1]


class Checkout:
    def __init__(self, folder):
        self.folder = folder
        self.installs = []
        self.torch_build = None

    def install(self, testing=False):
        """Run the set-up of this checkout's `run.py`, and return what it asked pip for."""
        spec = importlib.util.spec_from_file_location("run", self.folder / "run.py")
        copy = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(copy)
        copy.PROBE = "import a_library"
        copy.call = self._call
        copy.torch_build = lambda: self.torch_build
        self.installs.clear()
        copy.install(testing)
        return self.installs

    def _call(self, *command):
        if "venv" in command:
            venv.create(command[-1], clear="--clear" in command, symlinks=True)
        else:
            self.installs.append(command[-1])
            self.library.write_text("")

    @property
    def library(self):
        return next(self.folder.glob(".venv/lib/*/site-packages")) / "a_library.py"


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "checkout").mkdir()
    for name in ("run.py", "pyproject.toml", "requirements.txt"):
        shutil.copy(ROOT / name, tmp_path / "checkout")
    checkout = Checkout(tmp_path / "checkout")
    assert checkout.install() == ["."]
    (checkout.folder / ".venv/left-over").touch()
    return checkout


def test_a_sound_environment_is_kept_and_the_tests_are_added_to_it_once(checkout):
    assert checkout.install() == []
    assert checkout.install(testing=True) == [".[dev]"]
    assert checkout.install(testing=True) == []
    assert checkout.install() == []
    assert (checkout.folder / ".venv/left-over").exists()


def change_a_pin(checkout):
    (checkout.folder / "requirements.txt").write_text("numpy==2.0.0\n")


def lose_its_python(checkout):
    (checkout.folder / ".venv/bin/python").unlink()


def lose_a_library(checkout):
    checkout.library.unlink()


def move_the_checkout(checkout):
    checkout.folder = checkout.folder.rename(checkout.folder.with_name("moved"))


@pytest.mark.parametrize("harm", [change_a_pin, lose_its_python, lose_a_library, move_the_checkout])
def test_an_outdated_or_broken_environment_is_built_from_nothing(checkout, harm):
    harm(checkout)
    assert checkout.install() == ["."]
    assert not (checkout.folder / ".venv/left-over").exists()
    assert checkout.install() == []


@pytest.mark.parametrize(
    ("system", "cards", "build"),
    [
        ("linux", "8.6\n", None),
        ("linux", "9.0\n7.0\n", "cu126"),
        ("win32", "8.9\n", "auto"),
        ("win32", "No devices were found\n", None),
    ],
)
def test_torch_is_a_build_that_the_card_can_run(monkeypatch, system, cards, build):
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(subprocess, "check_output", lambda *_, **__: cards)
    assert run.torch_build() == build


def test_such_a_build_is_installed_before_the_rest(checkout):
    checkout.torch_build = "cu126"
    change_a_pin(checkout)
    assert checkout.install() == ["uv", "torch", "."]


@pytest.mark.parametrize(
    ("processor", "release", "words"), [("x86_64", "15.1", "Intel"), ("arm64", "13.6", "macOS 14")]
)
def test_a_mac_that_torch_is_not_built_for_is_told_at_once(monkeypatch, processor, release, words):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr("platform.machine", lambda: processor)
    monkeypatch.setattr("platform.mac_ver", lambda: (release, (), ""))
    with pytest.raises(SystemExit, match=words):
        run.check_system()


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
def test_ctrl_c_leaves_the_app_time_to_stop_by_itself():
    slow_to_stop = "import os, time; os.kill(os.getppid(), 2); time.sleep(0.5); os._exit(7)"
    before = signal.getsignal(signal.SIGINT)
    try:
        assert run.run_to_its_end([sys.executable, "-c", slow_to_stop]) == 7
    finally:
        signal.signal(signal.SIGINT, before)
