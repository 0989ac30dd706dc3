"""An installed copy runs from outside the checkout, with its assets."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parents[1]
SOURCES = ["annotation", "assets", "fast_core", "storage"]


def run(*command, cwd=None):
    subprocess.run([str(word) for word in command], cwd=cwd, check=True, capture_output=True)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_serves_the_first_pair(route, tmp_path):
    source, target = tmp_path / "source", tmp_path / "installed"
    for name in SOURCES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (
        "app.py",
        "pyproject.toml",
        "requirements.txt",
        "README.md",
        "LICENSE",
        ".gitignore",
    ):
        shutil.copy(ROOT / name, source)
    shipped = {
        file.relative_to(source) for name in SOURCES for file in (source / name).rglob("*.*")
    }
    if route == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
        [what] = (source / "dist").glob("*.whl")
    else:
        for words in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "All"],
        ):
            run("git", *words, cwd=source)
        what = f"git+{source.as_uri()}"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        target,
        what,
    )
    assert [file for file in shipped if not (target / file).exists()] == []

    command, env = (
        [target / "bin/fast-studio", "--port", "0"],
        os.environ | {"PYTHONPATH": str(target)},
    )
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as app:
        try:
            url = app.stdout.readline().split()[-1]
            assert "vote-bar" in httpx.get(url).text
            assert "0 of 288" in httpx.post(f"{url}api/join", json={"name": "Ada"}).text
        finally:
            app.terminate()
    assert app.returncode == 0
