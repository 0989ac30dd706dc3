"""What a judge is asked about a response and a feature, and the score that its reply gives."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from fast_core.assets import ASSETS
from fast_core.data import Response, prompt_text
from fast_core.features import Feature
from fast_core.models.served import CHARACTERS_PER_TOKEN, shorten_roughly

# What a judge reads of each.
PROMPT_TOKENS = 512
RESPONSE_TOKENS = 1024


@cache
def template(name: str) -> str:
    """One of the prompts in `assets/prompts`."""
    return ASSETS.joinpath(f"prompts/{name}.txt").read_text("utf-8").strip()


def to_read(prompt: str, response: str) -> str:
    """How a request for a rating starts. It is the same for every feature."""
    return template("judge").partition("{question}")[0].format(prompt=prompt, response=response)


def question(feature: Feature) -> str:
    """How a request for a rating ends."""
    scale = template("judge").partition("{question}")[2]
    return feature.question + scale.format(low=feature.low, high=feature.high)


def expected_rating(probabilities: np.ndarray) -> np.ndarray:
    """φ = Σ s·p(s) / Σ p(s) over the digits 1 to 5, or NaN, missing, where none has any mass."""
    total = probabilities.sum(axis=1, dtype=float)
    weighted = probabilities @ np.arange(1.0, 6.0)
    return np.divide(weighted, total, out=np.full(len(total), np.nan), where=total > 0)


def shortened(response: Response, shorten: Callable[[str, int], str]) -> tuple[str, str]:
    """The prompt and the text as a judge reads them: if too long, the start and the end."""
    prompt = shorten(prompt_text(response.prompt), PROMPT_TOKENS)
    return prompt, shorten(response.text, RESPONSE_TOKENS)


def tokens_to_rate(features: Sequence[Feature], responses: Sequence[Response]) -> int:
    """Roughly how many tokens a server is sent, and a hosted one may charge for."""
    question_characters = sum(len(to_read("", "") + question(feature)) for feature in features)
    texts = [shortened(response, shorten_roughly) for response in responses]
    text_characters = sum(len(prompt) + len(text) for prompt, text in texts)
    characters = question_characters * len(responses) + text_characters * len(features)
    return characters // CHARACTERS_PER_TOKEN
