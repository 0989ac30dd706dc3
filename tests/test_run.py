"""When `run.py` builds its environment again. Only pip is left out, as CI itself runs it."""

import importlib.util
import shutil
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


class Checkout:
    def __init__(self, folder):
        self.folder = folder
        self.installs = []

    def install(self, testing=False):
        """Run the set-up of this checkout's `run.py`, and return what it asked pip for."""
        spec = importlib.util.spec_from_file_location("run", self.folder / "run.py")
        run = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(run)
        run.PROBE = "import a_library"
        run.call = self._call
        self.installs.clear()
        run.install(testing)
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
