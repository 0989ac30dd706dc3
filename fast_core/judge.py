"""The paper's scorer: a frozen language model rates one response on one feature from 1 to 5."""

from collections.abc import Sequence
from importlib.resources import files

import numpy as np
import torch

from fast_core.data import Progress, Report, Response, ask, prompt_text
from fast_core.errors import StudioError
from fast_core.features import Feature
from fast_core.language_model import LanguageModel
from fast_core.scoring import Rated

PROMPT_TOKENS, RESPONSE_TOKENS = 512, 1024
BATCH_TOKENS = {"cpu": 1_024, "mps": 4_096, "cuda": 16_384}


def expected_rating(mass: torch.Tensor) -> torch.Tensor:
    """φ = Σ s·p(s) / Σ p(s) over the digits 1 to 5, or 3 where none has any mass."""
    total = mass.sum(dim=1)
    return torch.where(total > 0, mass @ torch.arange(1.0, 6.0) / total, 3.0)


def _digit_tokens(model: LanguageModel) -> tuple[str, list[int]]:
    """How to open the reply so that a digit comes next, and the five digits' tokens in that place.

    Tokenisers differ on whether " 1" is one token or a space and then "1".
    """
    rated = [model.encode(f"Rating: {digit}") for digit in "12345"]
    for opening in ("Rating:", "Rating: "):
        if all(tokens[:-1] == model.encode(opening) for tokens in rated):
            return opening, [tokens[-1] for tokens in rated]
    raise StudioError(f"{model.name} has no single token for each digit, so it cannot judge. Choose another.")


@torch.no_grad()
def rate(model: LanguageModel, features: Sequence[Feature], responses: Sequence[Response], report: Report) -> Rated:
    template = files("assets").joinpath("prompts/judge.txt").read_text("utf-8").strip()
    opening, digits = _digit_tokens(model)
    requests, cut = [], []
    for response in responses:
        whole = prompt_text(response.prompt), response.text
        prompt, text = model.shorten(whole[0], PROMPT_TOKENS), model.shorten(whole[1], RESPONSE_TOKENS)
        cut.append((prompt, text) != whole)
        for f in features:
            filled = template.format(prompt=prompt, response=text, question=f.question, low=f.low, high=f.high)
            requests.append(model.encode_prompt(ask(filled), opening))

    values = np.zeros(len(requests), dtype=np.float32)
    waiting = sorted(range(len(requests)), key=lambda i: -len(requests[i]))
    while waiting:
        report(Progress("Judging responses", len(requests) - len(waiting), len(requests)))
        size = max(BATCH_TOKENS[model.device] // len(requests[waiting[0]]), 1)
        batch, waiting = waiting[:size], waiting[size:]
        inputs = model.pad_left([requests[i] for i in batch])
        logits = model.forward(None, **inputs, use_cache=False, logits_to_keep=1).logits[:, -1]
        values[batch] = expected_rating(logits.float().softmax(dim=1)[:, digits].cpu()).numpy()
    return Rated(values.reshape(len(responses), len(features)), np.array(cut, dtype=bool))
