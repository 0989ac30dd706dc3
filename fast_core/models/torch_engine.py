"""The `Engine` that runs a transformers model in this process, under any adapter made for it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from fast_core.data import Decoding, Drafts, Progress, Prompt, Report, Sample, ask, within
from fast_core.errors import StudioError
from fast_core.models import packing, sampling
from fast_core.models.engine import Request
from fast_core.models.language_model import LanguageModel

MOST_ROWS = {"cpu": 4, "mps": 8, "cuda": 32}  # With more, everybody's words come too slowly.
TEXTS_AT_ONCE = 16  # To rate. It bounds the tokens held in memory.
FRAMING_TOKENS = 128  # Left free for the chat template and the reply's opening.


class TorchEngine:
    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        self.context = model.context

    def count_tokens(self, prompt: Prompt) -> int:
        return len(self._model.encode_prompt(prompt))

    def fit_prompt(self, prompt: Prompt, limit: int) -> Prompt:
        return self._model.fit_prompt(prompt, limit)

    def shorten(self, text: str, limit: int) -> str:
        return self._model.shorten(text, limit)

    def stream(
        self, requests: Sequence[Request], decoding: Decoding, seeds: Sequence[int], report: Report
    ) -> list[Sample]:
        model = self._model
        prompts = [model.encode_prompt(prompt) for prompt, _ in requests]
        room = max(model.context - max(map(len, prompts)), 1)
        decoding = replace(decoding, max_tokens=min(decoding.max_tokens, room))
        adapters = [model.resident_adapter(Path(path)) if path else None for _, path in requests]
        for answers in sampling.steps(model, prompts, decoding, seeds, adapters):
            drafts = [sampling.as_sample(model, tokens) for tokens in answers]
            report(Drafts("Writing", samples=tuple(drafts)))
        return drafts

    def sample(
        self, prompts: Sequence[Prompt], decoding: Decoding, seed: int, report: Report
    ) -> list[Sample]:
        encoded = [self._model.encode_prompt(prompt) for prompt in prompts]
        return sampling.sample(self._model, encoded, decoding, seed, report=report)

    def rate(self, texts: Sequence[str], questions: Sequence[str], report: Report) -> np.ndarray:
        """A text's requests differ only in how they end, so it is read once for all of them."""
        opening, digits = digit_tokens(self._model, "Rating", 5)

        def encode(text: str, question: str) -> list[int]:
            return self._model.encode_prompt(ask(text + question), opening)

        # Tokenising every request whole would take longer than a GPU takes to read it. So a request
        # is joined from a head, which holds the text, and a tail, which holds the question.
        # Two requests that differ only in their questions show where the tail starts.
        shortest = min(texts, key=len)
        probe = encode(shortest, "Is")
        tail_start = packing.common_start(np.array(probe), np.array(encode(shortest, "How")))
        tails = [encode(shortest, question)[tail_start:] for question in questions]

        probabilities = []
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            batch = texts[start : start + TEXTS_AT_ONCE]
            heads = [encode(text, "Is")[: tail_start - len(probe)] for text in batch]
            requests = [head + tail for head in heads for tail in tails]
            progress = within(report, "Judging responses", start, len(batch), len(texts))
            probabilities.append(self._next(requests, digits, progress))
        return np.concatenate(probabilities).reshape(len(texts), len(questions), 5)

    def choose(self, requests: Sequence[str], count: int, report: Report) -> np.ndarray:
        opening, digits = digit_tokens(self._model, "Number", count)
        fitted = [self.shorten(text, self.context - FRAMING_TOKENS) for text in requests]
        encoded = [self._model.encode_prompt(ask(text), opening) for text in fitted]
        return self._next(encoded, digits, report)

    def _next(self, requests: Sequence[list[int]], tokens: list[int], report: Report) -> np.ndarray:
        read = partial(_next_token_probabilities, self._model, requests, tokens, report)
        return self._model.memory_budget.attempt(read)


def digit_tokens(model: LanguageModel, word: str, count: int) -> tuple[str, list[int]]:
    """Return an opening of the reply after which a digit comes, and the tokens of 1 to `count`.

    Tokenisers differ on whether " 1" is one token or a space and then "1".
    """
    replies = [model.encode(f"{word}: {digit}") for digit in range(1, count + 1)]
    for opening in (f"{word}:", f"{word}: "):
        if all(tokens[:-1] == model.encode(opening) for tokens in replies):
            return opening, [tokens[-1] for tokens in replies]
    raise StudioError(
        f"{model.name} has no single token for each digit, so it cannot judge. Choose another."
    )


def _next_token_probabilities(
    model: LanguageModel, requests: Sequence[list[int]], tokens: list[int], report: Report
) -> np.ndarray:
    """The probability of each of these tokens coming next, with a row per request."""
    tree = packing.Tree.of(requests, model.shares_prefixes)
    last_nodes, row_of_request = tree.last_nodes()
    probabilities = []
    # Urgent work runs inside `report` and may train, so gradients are off only during a pass.
    for forward_pass in torch.no_grad()(packing.passes)(model, None, tree, last_nodes):
        probabilities.append(forward_pass.logits.float().softmax(dim=1)[:, tokens])
        report(Progress("Judging responses", int(forward_pass.nodes[-1]), len(tree.tokens)))
    return torch.cat(probabilities).cpu().numpy()[row_of_request]
