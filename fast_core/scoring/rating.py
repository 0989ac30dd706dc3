"""What a judge is asked about one response and one feature, and the score that its reply gives."""

from functools import cache
from importlib.resources import files

import numpy as np

from fast_core.features import Feature

PROMPT_TOKENS, RESPONSE_TOKENS = 512, 1024  # What a judge reads of each.


@cache
def template(name: str) -> str:
    """One of the prompts in `assets/prompts`."""
    return files("assets").joinpath(f"prompts/{name}.txt").read_text("utf-8").strip()


def request(prompt: str, response: str, feature: Feature) -> str:
    question = {"question": feature.question, "low": feature.low, "high": feature.high}
    return template("judge").format(prompt=prompt, response=response, **question)


def expected_rating(mass: np.ndarray) -> np.ndarray:
    """φ = Σ s·p(s) / Σ p(s) over the digits 1 to 5, or 3 where none has any mass."""
    total = mass.sum(axis=1, dtype=float)
    return np.divide(mass @ np.arange(1.0, 6.0), total, out=np.full(len(mass), 3.0), where=total > 0)
