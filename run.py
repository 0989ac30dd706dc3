"""Set up `.venv` in this checkout if need be, then start the app or run the tests.

python3 run.py [COMMAND ...]    the same as `fast-studio [COMMAND ...]`
python3 run.py test [ARGS ...]  the same as `pytest [ARGS ...]`; with none, every test
"""

from __future__ import annotations

import hashlib
import os
import platform
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
# Written after a whole install. It holds `fingerprint()`.
APP_STAMP = VENV / "installed-app"
TESTS_STAMP = VENV / "installed-tests"
IN_TWO_PROCESSES = ["--numprocesses", "2", "--dist", "loadgroup"]
# Looks for the main libraries without spending seconds on importing them.
PROBE = """
import importlib.util, sys
names = "duckdb", "gradio", "numpy", "peft", "sentence_transformers", "torch", "transformers"
sys.exit(not all(map(importlib.util.find_spec, names)))
"""


def call(*command: str) -> None:
    if subprocess.call(command, cwd=ROOT, stdout=sys.stderr):
        sys.exit(
            f"Set-up failed at: {' '.join(command)}\n"
            "The lines above say why. Run this again once it is mended."
        )


def fingerprint() -> str:
    """Sum up what an install depends on. An environment holds its own path, so that counts too."""
    import tomllib  # Not at the top, where an old Python would fail before it can be told why.

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    pins = (ROOT / "requirements.txt").read_text("utf-8")
    inputs = [str(ROOT), pins, project["dependencies"], project["optional-dependencies"]]
    return hashlib.sha256(repr(inputs).encode()).hexdigest()


def is_stamped(stamp: Path) -> bool:
    return stamp.exists() and stamp.read_text() == fingerprint()


def venv_works() -> bool:
    try:
        return subprocess.run([PYTHON, "-I", "-c", PROBE], capture_output=True).returncode == 0
    except OSError:  # Its Python is gone, as after an upgrade of the system's.
        return False


def check_system() -> None:
    """Say what pip would otherwise take minutes to find, and then word as a missing version."""
    if sys.version_info < (3, 11):  # noqa: UP036  This file is run by whichever Python is there.
        sys.exit("FaST Studio needs Python 3.11 or newer.")
    if sys.platform == "darwin":
        if platform.machine() != "arm64":
            sys.exit(
                "PyTorch is no longer built for Intel Macs. On Apple silicon, use an arm64 Python. "
                "Otherwise run FaST Studio on another machine, and open it in this one's browser."
            )
        if int(platform.mac_ver()[0].partition(".")[0]) < 14:
            sys.exit("The PyTorch that FaST Studio installs needs macOS 14 or newer.")


def torch_build() -> str | None:
    """The build of PyTorch that this machine's NVIDIA card needs, if the usual one will not do.

    The usual one has no CUDA on Windows, and on Linux drops cards before Turing, such as the V100.
    """
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    try:
        oldest = min(map(float, subprocess.check_output(query, text=True, timeout=30).split()))
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    if oldest < 7.5:
        return "cu126"
    return "auto" if sys.platform == "win32" else None


def install_torch(build: str) -> None:
    """uv knows where each build is kept, and for "auto" which one the driver can run."""
    call(PYTHON, "-m", "pip", "install", "uv")
    options = ["--python", PYTHON, "--constraint", "requirements.txt", "--torch-backend", build]
    call(PYTHON, "-m", "uv", "pip", "install", *options, "torch")


def pip_install(project: str) -> None:
    options = ["--constraint", "requirements.txt"]
    if not sys.dont_write_bytecode:
        options.append("--no-compile")  # It doubles the time, and most modules are never imported.
    call(PYTHON, "-m", "pip", "install", *options, "--editable", project)


def install(testing: bool) -> None:
    """Build `.venv` afresh if it is missing, outdated or broken, and add what the tests need."""
    usable = is_stamped(APP_STAMP) and venv_works()
    if usable and (is_stamped(TESTS_STAMP) or not testing):
        return
    if not usable:
        if VENV.exists():
            print(".venv is outdated or broken, so it is built again.", file=sys.stderr)
        call(sys.executable, "-m", "venv", "--clear", str(VENV))
    print("Installing into .venv. This takes a few minutes, once.", file=sys.stderr)
    if not usable and (build := torch_build()):
        install_torch(build)
    pip_install(".[dev]" if testing else ".")
    APP_STAMP.write_text(fingerprint())
    if testing:
        TESTS_STAMP.write_text(fingerprint())


def find_chromium() -> str | None:
    """The browser named by CHROMIUM, or else a usual one on this machine."""
    names = [
        os.environ.get("CHROMIUM", ""),
        "chromium",
        "chromium-browser",
        "google-chrome",
        "google-chrome-stable",
        "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    ]
    return next(filter(None, map(shutil.which, names)), None)


def is_root_on_debian() -> bool:
    if not shutil.which("apt-get") or os.geteuid() != 0:
        return False
    return "ID=debian" in Path("/etc/os-release").read_text()


def install_browser() -> None:
    if find_chromium():
        return
    if is_root_on_debian():
        call("apt-get", "update")
        call("apt-get", "install", "--yes", "chromium")
    else:
        call(PYTHON, "-m", "playwright", "install", "chromium")


def run_to_its_end(command: list[str]) -> int:
    """Ctrl+C reaches both processes. Python would kill the other before it stops its worker."""
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command)


def main(arguments: list[str]) -> None:
    check_system()
    testing = arguments[:1] == ["test"]
    install(testing)
    if testing:
        install_browser()
        os.chdir(ROOT)
        command = [PYTHON, "-m", "pytest", *(arguments[1:] or IN_TWO_PROCESSES)]
    else:
        command = [PYTHON, str(ROOT / "app.py"), *arguments]
    if os.name == "nt":  # Windows has no real exec.
        sys.exit(run_to_its_end(command))
    os.execv(PYTHON, command)


if __name__ == "__main__":
    main(sys.argv[1:])
