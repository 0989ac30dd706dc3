"""Where the prompts, templates and questionnaires are."""

from pathlib import Path

# By path and not by import, because many a project has an `assets` of its own.
ASSETS = Path(__file__).parents[1] / "assets"
