"""A language model behind an OpenAI-compatible server: vLLM, llama.cpp, Ollama or a hosted API."""

import math
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import openai

from fast_core.data import Decoding, Progress, Prompt, Report, Sample, ask, content_id
from fast_core.errors import StudioError
from fast_core.models import served
from fast_core.models.served import Server

Item = TypeVar("Item")
Result = TypeVar("Result")
AT_ONCE, RETRIES, TIMEOUT_SECONDS = 8, 5, 300.0
UNKNOWN_CONTEXT = 4_096  # Ollama's default, which it does not announce.
DIGIT_TOKENS = 6  # Room for a reply like "**Rating:** 4".
LONE_DIGIT = re.compile(r"(?<![\d.])[1-9](?!\d)")
# The server's tokeniser is unknown, so this covers the shapes of control token that chat templates use.
MARKER = re.compile(r"<(?=[|｜]|/?(?:s|bos|eos|(?:start|end)_of_\w+|turn\|)>|<SYS>>)|\[(?=/?(?:INST|SYSTEM_PROMPT)\])")


class _Refused(StudioError):
    """The server understood the request, and will not do it."""


@dataclass(frozen=True)
class _Reply:
    sample: Sample
    places: list[tuple[str, dict[str, float]]]  # Each token, with the chances of the likeliest in its place.


def digit_chances(reply: _Reply, count: int) -> np.ndarray:
    """Where the reply gives its digit, else at its start. Without log-probabilities the digit has all the mass."""
    digits = [str(digit) for digit in range(1, count + 1)]
    if not reply.places:
        written = next((digit for digit in LONE_DIGIT.findall(reply.sample.text) if digit in digits), None)
        return np.array([digit == written for digit in digits], dtype=float)
    chances = next((own for token, own in reply.places if token.strip() in digits), reply.places[0][1])
    return np.array([sum(p for token, p in chances.items() if token.strip() == digit) for digit in digits], float)


class ModelServer:
    def __init__(self, server: Server, timeout: float = TIMEOUT_SECONDS) -> None:
        self._server = server
        # With no key of our own the client would send OPENAI_API_KEY to whichever server this is.
        key = server.key or "none"
        self._client = openai.OpenAI(base_url=server.url, api_key=key, max_retries=RETRIES, timeout=timeout)

    def _failure(self, what: str, kind: type[StudioError] = StudioError) -> StudioError:
        """Servers quote a wrong key back, and this message goes to the study and its logs."""
        what = what.replace(self._server.key, "[key]") if self._server.key else what
        return kind(
            f"The server of {self._server.model} {what[:300]}. Check --server, --server-model and "
            f"{served.KEY_VARIABLE}, then run this again; the scores so far are saved."
        )

    def _ask(self, prompt: Prompt, **settings: Any) -> _Reply:
        """The client itself retries after a 429, a 5xx, a time-out or a dropped connection."""
        turns: Any = [{"role": turn.role, "content": MARKER.sub(r"\g<0> ", turn.content)} for turn in prompt]
        for _ in range(RETRIES):
            try:
                reply = self._client.chat.completions.create(model=self._server.model, messages=turns, **settings)
                choice = reply.choices[0]
                tokens = getattr(reply.usage, "completion_tokens", 0) or 0
                sample = Sample((choice.message.content or "").strip(), choice.finish_reason != "length", tokens)
                places = getattr(choice.logprobs, "content", None) or []
                likeliest = [{top.token: math.exp(top.logprob) for top in p.top_logprobs or [p]} for p in places]
                return _Reply(sample, [(place.token, own) for place, own in zip(places, likeliest, strict=True)])
            except openai.APIStatusError as error:
                detail = "refused the key" if error.status_code in (401, 403) else f"answered: {error.message}"
                raise self._failure(detail, _Refused if error.status_code in (400, 422) else StudioError) from None
            except openai.APIConnectionError as error:
                raise self._failure(f"did not answer in {RETRIES + 1} tries ({error.message.rstrip('.')})") from None
            except (ValueError, AttributeError, TypeError, IndexError, OverflowError):
                continue  # A reply that was cut off, or is no completion.
        raise self._failure("keeps sending replies that are cut off or are not chat completions")

    def _each(
        self, items: Sequence[Item], work: Callable[[Item], Result], stage: str, report: Report, chain: int = 1
    ) -> list[Result]:
        """A few items at a time. Each `chain` of neighbours goes in turn, so the server's prefix cache serves them."""
        stopped, results = threading.Event(), dict[int, Result]()

        def run(start: int) -> None:
            for i in range(start, min(start + chain, len(items))):
                if not stopped.is_set():
                    results[i] = work(items[i])

        pool = ThreadPoolExecutor(AT_ONCE)
        try:
            waiting = {pool.submit(run, start) for start in range(0, len(items), chain)}
            while waiting:
                report(Progress(stage, len(results), len(items)))
                finished, waiting = wait(waiting, timeout=0.2, return_when=FIRST_EXCEPTION)
                for future in finished:
                    future.result()
        finally:
            stopped.set()
            pool.shutdown(wait=False)
        return [results[i] for i in range(len(items))]

    @cached_property
    def gives_chances(self) -> bool:
        trial = ask("Reply with one digit from 1 to 5.")
        with suppress(_Refused):
            return bool(self._ask(trial, max_tokens=1, logprobs=True, top_logprobs=20).places)
        self._ask(trial, max_tokens=1)  # If it refuses this too, the fault is not the log-probabilities.
        return False

    def name(self, report: Report) -> str:
        [chances] = self._each([None], lambda _: self.gives_chances, "Trying the model server", report)
        return self._server.model + (served.WITH_CHANCES if chances else served.WITHOUT_CHANCES)

    @cached_property
    def context(self) -> int:
        with suppress(openai.OpenAIError, ValueError, AttributeError, TypeError):
            for listed in self._client.with_options(max_retries=0, timeout=10).models.list():
                said = listed.to_dict()
                size: Any = said.get("max_model_len") or dict(said.get("meta") or {}).get("n_ctx")  # type: ignore[call-overload]
                if listed.id == self._server.model and size:
                    return int(size)
        return UNKNOWN_CONTEXT

    def choose(self, requests: Sequence[str], count: int, report: Report, chain: int = 1) -> np.ndarray:
        more = {"logprobs": True, "top_logprobs": 20} if self.gives_chances else {}

        def chances(text: str) -> np.ndarray:
            return digit_chances(self._ask(ask(text), max_tokens=DIGIT_TOKENS, temperature=0, **more), count)

        return np.array(self._each(requests, chances, "Judging on the server", report, chain)).reshape(-1, count)

    def sample(self, prompts: Sequence[Prompt], decoding: Decoding, seed: int, report: Report) -> list[Sample]:
        """Top-k and the repetition penalty are no part of the API, and are left to the server."""
        settings = {name: getattr(decoding, name) for name in ("max_tokens", "temperature", "top_p")}

        def draw(row: int) -> Sample:
            return self._ask(prompts[row], seed=content_id(seed, row) % 2**31, **settings).sample

        return self._each(range(len(prompts)), draw, "Sampling on the server", report)
