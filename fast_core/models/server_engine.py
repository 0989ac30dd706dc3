"""The `Engine` for an OpenAI-compatible server: vLLM, llama.cpp, Ollama or a hosted API."""

import asyncio
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import httpx
import numpy as np
import openai

from fast_core.data import (
    Decoding,
    Drafts,
    Message,
    Progress,
    Prompt,
    Report,
    Sample,
    ask,
    content_id,
    prompt_text,
)
from fast_core.errors import StudioError
from fast_core.models import engine, server_replies
from fast_core.models.engine import (
    BYTES_PER_TOKEN,
    CHARACTERS_PER_TOKEN,
    EngineFacts,
    Request,
    Server,
)
from fast_core.models.server_replies import Dialect, Draft, ErrorReply, Refused, Reply

Item = TypeVar("Item")
Result = TypeVar("Result")
AT_ONCE = 8  # Open requests.
AT_ONCE_IN_VLLM = 128  # It batches all that are open.
RETRIES = 5
RATING_TRIES = 2  # An overloaded server may say so in a reply that looks like any other.
TIMEOUT_SECONDS = 300.0
DRAFT_SECONDS = 0.05  # Between two reports of the text that has streamed in.
UNKNOWN_CONTEXT = 4_096  # Ollama's default, which it does not announce.
DIGIT_TOKENS = 16  # Fewer would hold a rating, but some APIs take no smaller limit.
THINKING_TOKENS = 4_096  # Added to the limit of a model that cannot be told not to think.
FEWEST_TO_REFUSE = 8  # Texts.
TRIAL = ask("Reply with one digit from 1 to 5.")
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
    f"Check --server, --server-model and {engine.KEY_VARIABLE}, then run this again; "
    "the scores so far are saved."
)
CONTENT_FILTER = re.compile(r"content[_ ]?(filter|policy|management)|moderation", re.IGNORECASE)
# The first character of a control token. The server's tokeniser is unknown, so this covers the
# shapes that chat templates use.
CONTROL_TOKEN_START = re.compile(
    r"<(?=[|｜]|/?(?:s|bos|eos|(?:start|end)_of_\w+|turn\|)>|<SYS>>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT)\])"
)


class _Filtered(StudioError):
    """The server's content filter stopped this one request."""


class ModelServer:
    def __init__(
        self, server: Server, timeout: float = TIMEOUT_SECONDS, is_ours: bool = False
    ) -> None:
        self._server = server
        # Our own process has no TLS to set up, and must never be reached through a proxy.
        self._http: dict[str, Any] = {"trust_env": False, "verify": False} if is_ours else {}
        # With no key of our own the client would send OPENAI_API_KEY to whichever server this is.
        self._connection: dict[str, Any] = {
            "base_url": server.url,
            "api_key": server.key or "none",
            "max_retries": 0 if is_ours else RETRIES,
            "timeout": timeout,
        }
        http = openai.DefaultHttpxClient(**self._http)
        self._client = openai.OpenAI(**self._connection, http_client=http)
        self._facts: EngineFacts | None = None

    def facts(self, report: Report) -> EngineFacts:
        """Try the server, once."""
        if self._facts is None:
            # In a thread like any request, so that the wait is reported and can be cancelled.
            [self._facts] = _map_in_threads(
                lambda _: self._find_facts(), [None], "Trying the model server", report
            )
        return self._facts

    def _find_facts(self) -> EngineFacts:
        suffix = engine.WITH_CHANCES if self._dialect.gives_log_probs else engine.WITHOUT_CHANCES
        remarks = self._dialect.remarks
        if not self._listed_context:
            remarks.append(
                f"The server lists no context, so {UNKNOWN_CONTEXT:,} tokens is assumed."
            )
        return EngineFacts(
            name=self._server.model + suffix,
            device=engine.SERVER_DEVICE,
            metered=True,
            remarks=tuple(remarks),
        )

    @cached_property
    def _dialect(self) -> Dialect:
        return server_replies.learn_dialect(lambda parameters: self._request(TRIAL, parameters))

    @cached_property
    def _listing(self) -> dict[str, Any]:
        """What the server's list of models says of ours, if anything."""
        with suppress(openai.OpenAIError, ValueError, AttributeError, TypeError):
            for model in self._client.with_options(max_retries=0, timeout=10).models.list():
                if model.id == self._server.model:
                    return model.to_dict()
        return {}

    @property
    def _is_vllm(self) -> bool:
        return self._listing.get("owned_by") == "vllm"

    @cached_property
    def _at_once(self) -> int:
        return AT_ONCE_IN_VLLM if self._is_vllm else AT_ONCE

    @property
    def _listed_context(self) -> int:
        """The context length in tokens, which vLLM and llama.cpp each list their way, or zero."""
        of_llama = (self._listing.get("meta") or {}).get("n_ctx")
        return int(self._listing.get("max_model_len") or of_llama or 0)

    @property
    def context(self) -> int:
        return self._listed_context or UNKNOWN_CONTEXT

    def count_tokens(self, prompt: Prompt) -> int:
        return len(prompt_text(prompt)) // CHARACTERS_PER_TOKEN

    def fit_prompt(self, prompt: Prompt, limit: int) -> Prompt:
        """The server's tokeniser is unknown, and often its context, so nothing is cut."""
        return prompt

    def shorten(self, text: str, limit: int) -> str:
        return engine.shorten_roughly(text, limit)

    def _room_after(self, prompt: Prompt) -> int:
        """How many tokens the context has left for an answer."""
        prompt_bytes = sum(len(turn.content.encode()) + 30 for turn in prompt)
        return max(self.context - prompt_bytes // BYTES_PER_TOKEN, self.context // 8)

    def _messages(self, prompt: Prompt) -> Any:
        return [{"role": turn.role, "content": turn.content} for turn in prompt]

    def _parameters(self, prompt: Prompt, max_tokens: int, **wanted: Any) -> dict[str, Any]:
        """The parameters in the server's dialect, with room to think, inside its context."""
        if self._dialect.thinks:
            max_tokens += THINKING_TOKENS
        if self._listed_context:  # vLLM refuses a limit that the context cannot hold.
            max_tokens = min(max_tokens, self._room_after(prompt))
        return self._dialect.parameters(max_tokens, **wanted)

    def _sampling(self, prompt: Prompt, decoding: Decoding, seed: int) -> dict[str, Any]:
        every_token = -1 if self._is_vllm else 0
        return self._parameters(
            prompt,
            decoding.max_tokens,
            seed=seed % 2**31,
            temperature=decoding.temperature,
            top_p=decoding.top_p,
            top_k=decoding.top_k or every_token,
            repetition_penalty=decoding.repetition_penalty,
            repeat_penalty=decoding.repetition_penalty,
        )

    def rate(self, texts: Sequence[str], questions: Sequence[str], report: Report) -> np.ndarray:
        requests = [text + question for text in texts for question in questions]
        probabilities = self.choose(requests, 5, report, ratings_each=len(questions))
        return probabilities.reshape(len(texts), len(questions), 5)

    def choose(
        self, requests: Sequence[str], count: int, report: Report, ratings_each: int = 0
    ) -> np.ndarray:
        """The probability that the reply to each request is each of the digits 1 to `count`.

        A reply that is none of them has zeros. If these are ratings, so many for each text, a
        text's go in turn for the server's prefix cache, and a judge with mostly zeros is refused.
        """
        self.facts(report)
        unopened = self._dialect.unopened

        def reply_to(text: str) -> Reply:
            wanted = self._dialect.log_probs
            parameters = self._parameters(ask(text), DIGIT_TOKENS, temperature=0, **wanted)
            for _ in range(RATING_TRIES):
                reply = self._unless_filtered(ask(text), parameters)
                if reply.filtered or reply.digit_probabilities(count, unopened).any():
                    break
            return reply

        chain = ratings_each or 1
        stage = "Judging responses"
        replies = _map_in_threads(reply_to, requests, stage, report, chain, self._at_once)
        rows = [reply.digit_probabilities(count, unopened) for reply in replies]
        answered = [(one, row) for one, row in zip(replies, rows, strict=True) if not one.filtered]
        unreadable = [reply for reply, row in answered if not row.any()]
        # The ratings of one or two texts may all fail for a fault of theirs, and not the judge's.
        enough = ratings_each and len(requests) // chain >= FEWEST_TO_REFUSE
        if enough and 2 * len(unreadable) > len(answered):
            raise self._failure(
                f"{engine.CANNOT_JUDGE}: {len(unreadable)} of {len(answered)} replies were no "
                f"rating, such as {unreadable[0].content[:60]!r}",
                advice="None was stored. Choose another model, or use --scorer embedding.",
            )
        return np.array(rows).reshape(-1, count)

    def sample(
        self, prompts: Sequence[Prompt], decoding: Decoding, seed: int, report: Report
    ) -> list[Sample]:
        """Draw one sample for each prompt. That of a filtered one is empty and unfinished."""
        self.facts(report)

        def draw(row: int) -> Sample:
            parameters = self._sampling(prompts[row], decoding, content_id(seed, row))
            return self._unless_filtered(prompts[row], parameters).sample(self._dialect.unopened)

        stage = "Sampling answers"
        return _map_in_threads(draw, range(len(prompts)), stage, report, at_once=self._at_once)

    def stream(
        self,
        requests: Sequence[Request],
        decoding: Decoding,
        seeds: Sequence[int],
        report: Report,
    ) -> list[Sample]:
        """Answer a few requests side by side, reporting `Drafts`.

        The prompts are sent as they are. The requests are asyncio tasks because, unlike a thread,
        one can be stopped while it waits. If `report` raises or one fails, every one is closed.
        """
        self.facts(report)
        drafts = [Draft(self._dialect.unopened) for _ in requests]
        with asyncio.Runner() as runner:
            waiting = set()
            for row, (prompt, _) in enumerate(requests):
                parameters = self._sampling(prompt, decoding, seeds[row])
                filling = self._stream_into(drafts[row], prompt, parameters)
                waiting.add(runner.get_loop().create_task(filling))
            while waiting:
                finished, waiting = runner.run(asyncio.wait(waiting, timeout=DRAFT_SECONDS))
                for error in [task.exception() for task in finished]:
                    if error:
                        raise error
                samples = tuple(draft.sample for draft in drafts)
                # No drafts before the first word, so that a refusal comes before any answer starts.
                if any(sample.text for sample in samples):
                    report(Drafts("Writing", samples=samples))
                else:
                    report(Progress("Waiting for the first word"))
        return list(samples)

    async def _stream_into(self, draft: Draft, prompt: Prompt, parameters: dict[str, Any]) -> None:
        """Fill a draft. A broken reply is asked for again only if none of its text was shown."""
        http = openai.DefaultAsyncHttpxClient(**self._http)
        async with openai.AsyncOpenAI(**self._connection, http_client=http) as client:
            for _ in range(RETRIES):
                complaint = ""
                try:
                    await draft.read(await self._open_stream(client, prompt, parameters))
                except (openai.APIError, httpx.HTTPError, ErrorReply) as error:
                    complaint = f" ({str(error).rstrip('.')})"
                except MALFORMED:
                    pass
                if draft.finish_reason == "content_filter":
                    raise self._filtered()
                ran_out = draft.finish_reason == "length" and not draft.sample.text
                if ran_out and self._dialect.thinks:
                    raise self._failure("used all its tokens on thinking", advice="Ask again.")
                if draft.finish_reason:
                    return
                if draft.sample.text:
                    problem = f"broke off in the middle of its answer{complaint}"
                    raise self._failure(problem, advice="Ask again.")
        raise self._failure(KEEPS_FAILING + complaint)

    async def _open_stream(
        self, client: openai.AsyncOpenAI, prompt: Prompt, parameters: dict[str, Any]
    ) -> Any:
        messages = self._messages(prompt)
        for way in WAYS_TO_STREAM:
            try:
                return await client.chat.completions.create(
                    model=self._server.model, messages=messages, extra_body=parameters, **way
                )
            except (openai.APIStatusError, openai.APIConnectionError) as error:
                failure = self._failure_from(error)
                if not isinstance(failure, Refused):
                    break
        raise failure

    def _unless_filtered(self, prompt: Prompt, parameters: dict[str, Any]) -> Reply:
        try:
            return self._request(prompt, parameters)
        except _Filtered:
            return Reply("", "content_filter")

    def _request(self, prompt: Prompt, parameters: dict[str, Any]) -> Reply:
        """Ask for one chat completion, and ask again if the reply is malformed.

        The client itself retries after a 429, a 5xx, a time-out or a dropped connection.
        """
        defused = [
            Message(turn.role, CONTROL_TOKEN_START.sub(r"\g<0> ", turn.content)) for turn in prompt
        ]
        messages = self._messages(tuple(defused))
        complaint = ""
        for _ in range(RETRIES):
            try:
                completion = self._client.chat.completions.create(
                    model=self._server.model, messages=messages, extra_body=parameters
                )
                return Reply.of(completion)
            except (openai.APIStatusError, openai.APIConnectionError) as error:
                raise self._failure_from(error) from None
            except ErrorReply as error:
                complaint = f" ({error})"
            except MALFORMED:
                continue
        raise self._failure(KEEPS_FAILING + complaint)

    def _filtered(self) -> StudioError:
        return self._failure("stopped this with its content filter", _Filtered, "Reword it.")

    def _failure_from(
        self, error: openai.APIStatusError | openai.APIConnectionError
    ) -> StudioError:
        if isinstance(error, openai.APIConnectionError):
            cause = error.message.rstrip(".")
            return self._failure(
                f"did not answer in {self._client.max_retries + 1} tries ({cause})"
            )
        if error.status_code == 401:
            return self._failure("refused the key")
        # A 403 may be about the key, a parameter such as logprobs, or the text.
        refused = error.status_code in (400, 403, 422)
        if refused and CONTENT_FILTER.search(error.message):
            return self._filtered()
        return self._failure(f"answered: {error.message}", Refused if refused else StudioError)

    def _failure(
        self, problem: str, kind: type[StudioError] = StudioError, advice: str = CHECK_THE_FLAGS
    ) -> StudioError:
        """Word an error without the key: servers quote a wrong one back, and errors are stored."""
        if self._server.key:
            problem = problem.replace(self._server.key, "[key]")
        return kind(f"The server of {self._server.model} {problem[:300]}. {advice}")


def _map_in_threads(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    stage: str,
    report: Report,
    chain: int = 1,
    at_once: int = 1,
) -> list[Result]:
    """Apply a function to a few items at a time. One thread takes each `chain` of neighbours."""
    stopped = threading.Event()
    results: dict[int, Result] = {}

    def run_chain(start: int) -> None:
        for index in range(start, min(start + chain, len(items))):
            if not stopped.is_set():
                results[index] = function(items[index])

    executor = ThreadPoolExecutor(at_once)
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
