"""A language model behind an OpenAI-compatible server: vLLM, llama.cpp, Ollama or a hosted API."""

import asyncio
import json
import math
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import httpx
import numpy as np
import openai
from openai.types.chat import ChatCompletion

from fast_core.data import Decoding, Drafts, Progress, Prompt, Report, Sample, ask, content_id
from fast_core.errors import StudioError
from fast_core.models import served
from fast_core.models.served import Server

Item = TypeVar("Item")
Result = TypeVar("Result")
AT_ONCE = 8  # Open requests.
RETRIES = 5
TIMEOUT_SECONDS = 300.0
DRAFT_SECONDS = 0.05  # Between two reports of the text that has streamed in.
UNKNOWN_CONTEXT = 4_096  # Ollama's default, which it does not announce.
DIGIT_TOKENS = 6  # Enough for a reply like "**Rating:** 4".
ASK_FOR_LOG_PROBS = {"logprobs": True, "top_logprobs": 20}
# Each is tried if the server refuses the one before. A stream counts its tokens only if asked to.
WAYS_TO_STREAM: tuple[dict[str, Any], ...] = (
    {"stream": True, "stream_options": {"include_usage": True}},
    {"stream": True},
    {},
)
# What reading a reply raises when it was cut off, or is no completion.
MALFORMED = (ValueError, AttributeError, TypeError, IndexError, OverflowError)
KEEPS_FAILING = "keeps sending replies that are cut off or are not chat completions"
CHECK_THE_FLAGS = (
    f"Check --server, --server-model and {served.KEY_VARIABLE}, then run this again; "
    "the scores so far are saved."
)
LONE_DIGIT = re.compile(r"(?<![\d.])[1-9](?!\d)")
# The first character of a control token. The server's tokeniser is unknown, so this covers the
# shapes that chat templates use.
CONTROL_TOKEN_START = re.compile(
    r"<(?=[|｜]|/?(?:s|bos|eos|(?:start|end)_of_\w+|turn\|)>|<SYS>>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT)\])"
)


class _Refused(StudioError):
    """The server understood the request, and will not do it."""


@dataclass(frozen=True)
class _Token:
    text: str
    top_probabilities: dict[str, float]  # Of the likeliest tokens in its place.


@dataclass(frozen=True)
class _Reply:
    sample: Sample
    tokens: list[_Token]  # Empty if the server sent no log-probs.

    @classmethod
    def of(cls, completion: Any) -> "_Reply":
        choice = completion.choices[0]
        sample = Sample(
            text=(choice.message.content or "").strip(),
            finished=choice.finish_reason != "length",
            tokens=getattr(completion.usage, "completion_tokens", 0) or 0,
        )
        tokens = []
        for entry in getattr(choice.logprobs, "content", None) or []:
            likeliest = entry.top_logprobs or [entry]
            probabilities = {option.token: math.exp(option.logprob) for option in likeliest}
            tokens.append(_Token(entry.token, probabilities))
        return cls(sample, tokens)

    def digit_probabilities(self, count: int) -> np.ndarray:
        """The probabilities of 1 to `count` where the reply gives its digit, else at its start.

        Without log-probs, the digit that was written has all the mass.
        """
        digits = [str(digit) for digit in range(1, count + 1)]
        probabilities = np.zeros(count)
        if self.tokens:
            digit_tokens = [token for token in self.tokens if token.text.strip() in digits]
            token = digit_tokens[0] if digit_tokens else self.tokens[0]
            for text, probability in token.top_probabilities.items():
                if text.strip() in digits:
                    probabilities[digits.index(text.strip())] += probability
        else:
            written = [digit for digit in LONE_DIGIT.findall(self.sample.text) if digit in digits]
            if written:
                probabilities[digits.index(written[0])] = 1
        return probabilities


@dataclass
class _Draft:
    """An answer as far as it has arrived. Its text only ever grows."""

    text: str = ""
    tokens: int = 0  # One for each piece, until the server gives its own count.
    finish_reason: str | None = None

    @property
    def sample(self) -> Sample:
        finished = self.finish_reason not in (None, "length")
        return Sample(self.text.strip(), finished, self.tokens)

    async def read(self, reply: Any) -> None:
        """Take in a stream, or the whole completion from a server that does not stream."""
        if isinstance(reply, openai.AsyncStream):
            async with reply:
                if "json" not in reply.response.headers.get("content-type", ""):
                    async for chunk in reply:
                        self._add(chunk)
                    return
                reply = ChatCompletion.construct(**json.loads(await reply.response.aread()))
        whole = _Reply.of(reply).sample
        self.text = whole.text
        self.tokens = whole.tokens
        self.finish_reason = "stop" if whole.finished else "length"

    def _add(self, chunk: Any) -> None:
        if chunk.choices:
            choice = chunk.choices[0]
            if piece := getattr(choice.delta, "content", None):
                self.text += piece
                self.tokens += 1
            self.finish_reason = choice.finish_reason or self.finish_reason
        self.tokens = getattr(chunk.usage, "completion_tokens", 0) or self.tokens


class ModelServer:
    def __init__(self, server: Server, timeout: float = TIMEOUT_SECONDS) -> None:
        self._server = server
        # With no key of our own the client would send OPENAI_API_KEY to whichever server this is.
        self._connection: dict[str, Any] = {
            "base_url": server.url,
            "api_key": server.key or "none",
            "max_retries": RETRIES,
            "timeout": timeout,
        }
        self._client = openai.OpenAI(**self._connection)

    def name(self, report: Report) -> str:
        """Try the server, and return the name that a study keeps for its model."""
        # In a thread like any request, so that the wait is reported and can be cancelled.
        [gives_log_probs] = _map_in_threads(
            lambda _: self.gives_log_probs, [None], "Trying the model server", report
        )
        suffix = served.WITH_CHANCES if gives_log_probs else served.WITHOUT_CHANCES
        return self._server.model + suffix

    @cached_property
    def gives_log_probs(self) -> bool:
        trial = ask("Reply with one digit from 1 to 5.")
        with suppress(_Refused):
            return bool(self._request(trial, max_tokens=1, **ASK_FOR_LOG_PROBS).tokens)
        self._request(trial, max_tokens=1)  # If it refuses this too, log-probs are not the fault.
        return False

    @cached_property
    def context(self) -> int:
        """The model's context length in tokens, which vLLM and llama.cpp each list their way."""
        with suppress(openai.OpenAIError, ValueError, AttributeError, TypeError):
            for model in self._client.with_options(max_retries=0, timeout=10).models.list():
                fields: dict[str, Any] = model.to_dict()
                size = fields.get("max_model_len") or dict(fields.get("meta") or {}).get("n_ctx")
                if model.id == self._server.model and size:
                    return int(size)
        return UNKNOWN_CONTEXT

    def choose(
        self, requests: Sequence[str], count: int, report: Report, chain: int = 1
    ) -> np.ndarray:
        """The probability that the reply to each request is each of the digits 1 to `count`.

        Each `chain` of neighbouring requests goes in turn, so the server's prefix cache serves it.
        """
        options = ASK_FOR_LOG_PROBS if self.gives_log_probs else {}

        def probabilities(text: str) -> np.ndarray:
            reply = self._request(ask(text), max_tokens=DIGIT_TOKENS, temperature=0, **options)
            return reply.digit_probabilities(count)

        rows = _map_in_threads(probabilities, requests, "Judging on the server", report, chain)
        return np.array(rows).reshape(-1, count)

    def sample(
        self, prompts: Sequence[Prompt], decoding: Decoding, seed: int, report: Report
    ) -> list[Sample]:
        """Draw one sample for each prompt."""

        def draw(row: int) -> Sample:
            return self._request(prompts[row], **_sampling_options(decoding, seed, row)).sample

        return _map_in_threads(draw, range(len(prompts)), "Sampling on the server", report)

    def stream(
        self, prompts: Sequence[Prompt], decoding: Decoding, seed: int, report: Report
    ) -> list[Sample]:
        """Answer a few prompts side by side, reporting `Drafts`. They are sent as they are.

        The requests are asyncio tasks because, unlike a thread, one can be stopped while it waits
        for the server. If `report` raises or one fails, every connection is closed.
        """
        drafts = [_Draft() for _ in prompts]
        with asyncio.Runner() as runner:
            waiting = {
                runner.get_loop().create_task(
                    self._stream_into(drafts[row], prompt, _sampling_options(decoding, seed, row))
                )
                for row, prompt in enumerate(prompts)
            }
            while waiting:
                finished, waiting = runner.run(asyncio.wait(waiting, timeout=DRAFT_SECONDS))
                for error in [task.exception() for task in finished]:
                    if error:
                        raise error
                # No drafts before the first word, so that a refusal comes before any answer starts.
                if any(draft.text for draft in drafts):
                    report(Drafts("Writing", samples=tuple(draft.sample for draft in drafts)))
                else:
                    report(Progress("Waiting for the model server"))
        return [draft.sample for draft in drafts]

    async def _stream_into(self, draft: _Draft, prompt: Prompt, options: dict[str, Any]) -> None:
        """Fill a draft. A broken reply is asked for again only if none of its text was shown."""
        async with openai.AsyncOpenAI(**self._connection) as client:
            for _ in range(RETRIES):
                complaint = ""
                try:
                    await draft.read(await self._open_stream(client, prompt, options))
                except (openai.APIError, httpx.HTTPError) as error:
                    complaint = f" ({str(error).rstrip('.')})"
                except MALFORMED:
                    pass
                if draft.finish_reason:
                    return
                if draft.text:
                    problem = f"broke off in the middle of its answer{complaint}"
                    raise self._failure(problem, advice="Ask again.")
        raise self._failure(KEEPS_FAILING + complaint)

    async def _open_stream(
        self, client: openai.AsyncOpenAI, prompt: Prompt, options: dict[str, Any]
    ) -> Any:
        messages: Any = [{"role": turn.role, "content": turn.content} for turn in prompt]
        for way in WAYS_TO_STREAM:
            try:
                return await client.chat.completions.create(
                    model=self._server.model, messages=messages, **options, **way
                )
            except (openai.APIStatusError, openai.APIConnectionError) as error:
                failure = self._failure_from(error)
                if not isinstance(failure, _Refused):
                    break
        raise failure

    def _request(self, prompt: Prompt, **options: Any) -> _Reply:
        """Ask for one chat completion, and ask again if the reply is malformed.

        The client itself retries after a 429, a 5xx, a time-out or a dropped connection.
        """
        messages: Any = [
            {"role": turn.role, "content": CONTROL_TOKEN_START.sub(r"\g<0> ", turn.content)}
            for turn in prompt
        ]
        for _ in range(RETRIES):
            try:
                completion = self._client.chat.completions.create(
                    model=self._server.model, messages=messages, **options
                )
                return _Reply.of(completion)
            except (openai.APIStatusError, openai.APIConnectionError) as error:
                raise self._failure_from(error) from None
            except MALFORMED:
                continue
        raise self._failure(KEEPS_FAILING)

    def _failure_from(
        self, error: openai.APIStatusError | openai.APIConnectionError
    ) -> StudioError:
        if isinstance(error, openai.APIConnectionError):
            cause = error.message.rstrip(".")
            return self._failure(f"did not answer in {RETRIES + 1} tries ({cause})")
        if error.status_code in (401, 403):
            return self._failure("refused the key")
        kind = _Refused if error.status_code in (400, 422) else StudioError
        return self._failure(f"answered: {error.message}", kind)

    def _failure(
        self, problem: str, kind: type[StudioError] = StudioError, advice: str = CHECK_THE_FLAGS
    ) -> StudioError:
        """Word an error without the key: servers quote a wrong one back, and errors are stored."""
        if self._server.key:
            problem = problem.replace(self._server.key, "[key]")
        return kind(f"The server of {self._server.model} {problem[:300]}. {advice}")


def _sampling_options(decoding: Decoding, seed: int, row: int) -> dict[str, Any]:
    """A decoding in the API's terms, which have no top-k and no repetition penalty."""
    return {
        "seed": content_id(seed, row) % 2**31,
        "max_tokens": decoding.max_tokens,
        "temperature": decoding.temperature,
        "top_p": decoding.top_p,
    }


def _map_in_threads(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    stage: str,
    report: Report,
    chain: int = 1,
) -> list[Result]:
    """Apply a function to a few items at a time. One thread takes each `chain` of neighbours."""
    stopped = threading.Event()
    results: dict[int, Result] = {}

    def run_chain(start: int) -> None:
        for index in range(start, min(start + chain, len(items))):
            if not stopped.is_set():
                results[index] = function(items[index])

    executor = ThreadPoolExecutor(AT_ONCE)
    try:
        waiting = {executor.submit(run_chain, start) for start in range(0, len(items), chain)}
        while waiting:
            report(Progress(stage, len(results), len(items)))
            finished, waiting = wait(waiting, timeout=0.2, return_when=FIRST_EXCEPTION)
            for future in finished:
                future.result()
    finally:
        stopped.set()
        executor.shutdown(wait=False)
    return [results[index] for index in range(len(items))]
