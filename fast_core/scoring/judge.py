"""The paper's scorer on a local model: a frozen language model rates a response on each feature from 1 to 5.

A response's questions differ only in how they end, so it is read once for all of them.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from fast_core.data import Progress, Report, Response, ask, prompt_text, within
from fast_core.errors import StudioError
from fast_core.features import Feature
from fast_core.models import packing
from fast_core.models.language_model import LanguageModel
from fast_core.scoring.rating import PROMPT_TOKENS, RESPONSE_TOKENS, expected_rating, request
from fast_core.scoring.scorers import Rated

RESPONSES_AT_ONCE = 16  # Bounds the tokens held in memory.


def digit_tokens(model: LanguageModel, word: str, count: int) -> tuple[str, list[int]]:
    """How to open the reply so that a digit comes next, and the tokens of 1 to `count` in that place.

    Tokenisers differ on whether " 1" is one token or a space and then "1".
    """
    replies = [model.encode(f"{word}: {digit}") for digit in range(1, count + 1)]
    for opening in (f"{word}:", f"{word}: "):
        if all(tokens[:-1] == model.encode(opening) for tokens in replies):
            return opening, [tokens[-1] for tokens in replies]
    raise StudioError(f"{model.name} has no single token for each digit, so it cannot judge. Choose another.")


def _chances(model: LanguageModel, requests: Sequence[list[int]], tokens: list[int], report: Report) -> np.ndarray:
    """The chance of each of these tokens coming next, a row per request."""
    tree = packing.Tree.of(requests, model.shares_prefixes)
    lasts, row = np.unique([path[-1] for path in tree.paths], return_inverse=True)
    found = []
    for part in torch.no_grad()(packing.passes)(model, None, tree, lasts):
        found.append(part.logits.float().softmax(dim=1)[:, tokens])
        report(Progress("Judging responses", int(part.nodes[-1]), len(tree.tokens)))
    return torch.cat(found).cpu().numpy()[row]


def choose(model: LanguageModel, requests: Sequence[str], count: int, report: Report) -> np.ndarray:
    """The chance that the reply to each request is each of the digits 1 to `count`."""
    opening, digits = digit_tokens(model, "Number", count)
    encoded = [model.encode_prompt(ask(model.shorten(text, model.context - 128)), opening) for text in requests]
    return model.room.attempt(partial(_chances, model, encoded, digits, report))


def rate(model: LanguageModel, features: Sequence[Feature], responses: Sequence[Response], report: Report) -> Rated:
    opening, digits = digit_tokens(model, "Rating", 5)

    def encoded(prompt: str, text: str, feature: Feature) -> list[int]:
        return model.encode_prompt(ask(request(prompt, text, feature)), opening)

    # Tokenising every request whole would take longer than a GPU takes to read it. So each question's
    # tokens are found once, in place, and joined to each response's.
    one, other = (Feature("", word, "", "") for word in ("Is", "How"))
    blank = encoded("", "", one)
    shared = packing.common_start(np.array(blank), np.array(encoded("", "", other)))
    questions = [encoded("", "", feature)[shared:] for feature in features]

    values, cut = np.zeros((len(responses), len(features)), np.float32), np.zeros(len(responses), bool)
    for start in range(0, len(responses), RESPONSES_AT_ONCE):
        part, requests = responses[start : start + RESPONSES_AT_ONCE], []
        for row, response in enumerate(part, start):
            whole = prompt_text(response.prompt), response.text
            prompt, text = model.shorten(whole[0], PROMPT_TOKENS), model.shorten(whole[1], RESPONSE_TOKENS)
            cut[row] = (prompt, text) != whole
            head = encoded(prompt, text, one)[: shared - len(blank)]
            requests += [head + question for question in questions]
        progress = within(report, "Judging responses", start, len(part), len(responses))
        mass = model.room.attempt(partial(_chances, model, requests, digits, progress))
        values[start : start + len(part)] = expected_rating(mass).reshape(len(part), -1)
    return Rated(values, cut)
