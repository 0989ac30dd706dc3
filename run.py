"""Set up `.venv` in this checkout if need be, then start the app or run the tests.

python3 run.py [COMMAND ...]    the same as `fast-studio [COMMAND ...]`
python3 run.py test [ARGS ...]  the same as `pytest [ARGS ...]`; with none, every test, in two processes
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))


def call(*command: str) -> None:
    if subprocess.call(command, cwd=ROOT, stdout=sys.stderr):
        sys.exit(
            f"Set-up failed at: {' '.join(command)}\nThe lines above say why. Run this again once it is mended."
        )


def install(testing: bool) -> None:
    wanted = hashlib.sha256(
        b"".join((ROOT / name).read_bytes() for name in ("requirements.txt", "pyproject.toml"))
    )
    stamps = [VENV / f"installed-{kind}-{wanted.hexdigest()[:12]}" for kind in ("dev", "app")]
    if not any(stamp.exists() for stamp in stamps[: 1 if testing else 2]):
        print("Installing into .venv. This takes a few minutes, once.", file=sys.stderr)
        call(sys.executable, "-m", "venv", str(VENV))
        call(PYTHON, "-m", "pip", "install", "--editable", ".[dev]" if testing else ".")
        stamps[0 if testing else 1].touch()


def find_chromium() -> str | None:
    """The one named by CHROMIUM, or else a usual one on this machine."""
    names = [
        os.environ.get("CHROMIUM", ""),
        "chromium",
        "chromium-browser",
        "google-chrome",
        "google-chrome-stable",
    ]
    names.append("/Applications/Google Chrome.app/Contents/MacOS/Google Chrome")
    return next(filter(None, map(shutil.which, names)), None)


def install_browser() -> None:
    if find_chromium():
        return
    if (
        shutil.which("apt-get")
        and os.geteuid() == 0
        and "ID=debian" in Path("/etc/os-release").read_text()
    ):
        call("apt-get", "update")
        call("apt-get", "install", "--yes", "chromium")
    else:
        call(PYTHON, "-m", "playwright", "install", "chromium")


def main(arguments: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036  This file is run by whichever Python the user has.
        sys.exit("FaST Studio needs Python 3.11 or newer.")
    testing = arguments[:1] == ["test"]
    install(testing)
    command = [PYTHON, str(ROOT / "app.py"), *arguments]
    if testing:
        install_browser()
        os.chdir(ROOT)
        command = [
            PYTHON,
            "-m",
            "pytest",
            *(arguments[1:] or ["--numprocesses", "2", "--dist", "worksteal"]),
        ]
    if os.name == "nt":  # Windows has no real exec.
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)


if __name__ == "__main__":
    main(sys.argv[1:])
