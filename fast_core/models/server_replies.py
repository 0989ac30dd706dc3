"""How a server is asked and read: the parameters that it takes, and the answer in its reply.

Servers word their refusals differently, so none is read: a parameter that is refused is left out.
"""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import openai
from openai.types.chat import ChatCompletion

from fast_core.data import Sample
from fast_core.errors import StudioError

THINKING_STARTS = "<think>"
THINKING_ENDS = "</think>"
MARKUP = re.compile(r"""[*_`"'#()\[\]{}]""")
RATING = re.compile(
    r"(?:(?:the |my )?(?:rating|score|answer|number)(?: is)?\s*[:=]?\s*)?"
    r"([1-9])(?:\.0)?(?:\s*(?:/|out of)\s*5)?"
    r"(?:[.!。]?[ \t\r]*(?:\n|\Z)|(?: [-–—]|[:,]|(?<!1)\.) [^\W\d])",  # "1. " opens a list.
    re.IGNORECASE,
)
CUT_SHORT = ("length", "content_filter")

TRIAL_TOKENS = 512  # Room to think. Some APIs refuse a request that runs out of it.
NEAR_ZERO = 0.01
# Tried in this order, each with those taken before it. Thinking comes first, as some models take a
# temperature only with it off. Of a tuple, the first that is taken is kept.
TRIALS: tuple[tuple[dict[str, Any], ...], ...] = (
    ({"reasoning_effort": "none"},),  # Ollama and OpenAI.
    ({"chat_template_kwargs": {"enable_thinking": False}},),  # vLLM and llama.cpp.
    ({"temperature": 0}, {"temperature": NEAR_ZERO}),
    ({"top_p": 0.9},),
    ({"seed": 1},),
    ({"logprobs": True, "top_logprobs": 20}, {"logprobs": True, "top_logprobs": 5}),  # Azure: 5.
    # OpenAI's API has no word for the rest.
    ({"top_k": 20},),
    ({"repetition_penalty": 1.05},),  # vLLM and OpenRouter.
    ({"repeat_penalty": 1.05},),  # llama.cpp and LM Studio.
)
EVERYTHING = {name: value for ways in TRIALS for name, value in ways[0].items()}
THINKING_OFF = ("reasoning_effort", "chat_template_kwargs")


class ErrorReply(Exception):
    """The server sent status 200, and then said in the reply that it had failed."""


def _first_choice(reply: Any) -> Any:
    """The first choice of a completion or of a stream's chunk, or None if it has none."""
    choice = reply.choices[0] if reply.choices else None
    error = getattr(reply, "error", None) or getattr(choice, "error", None)
    if error or getattr(choice, "finish_reason", None) == "error":
        message = error.get("message") if isinstance(error, dict) else error
        raise ErrorReply(str(message or "it reported an error").rstrip("."))
    return choice


def without_thinking(text: str, unopened: bool, whole: bool = True) -> str:
    """The answer that follows a model's thinking, as far as it has come.

    A chat template may write the opening tag itself, and then the thinking is `unopened`.
    """
    start = text.lstrip()
    opened = start.startswith(THINKING_STARTS)
    if opened or unopened:
        _, ended, answer = text.partition(THINKING_ENDS)
        if ended or opened or not whole:
            return answer.strip()
    may_yet_open = not whole and THINKING_STARTS.startswith(start)
    return "" if may_yet_open else text.strip()


@dataclass(frozen=True)
class Token:
    text: str
    top_probabilities: dict[str, float]  # Of the likeliest tokens in its place.


@dataclass(frozen=True)
class Reply:
    content: str  # As it came, with any thinking that the server did not set apart.
    finish_reason: str
    token_count: int = 0
    tokens: tuple[Token, ...] = ()  # Empty if the server sent no log-probs.
    thought_apart: bool = False

    @classmethod
    def of(cls, completion: Any) -> "Reply":
        choice = _first_choice(completion)
        tokens = []
        for entry in getattr(choice.logprobs, "content", None) or []:
            likeliest = entry.top_logprobs or [entry]
            probabilities = {option.token: math.exp(option.logprob) for option in likeliest}
            tokens.append(Token(entry.token, probabilities))
        details = getattr(completion.usage, "completion_tokens_details", None)
        signs_of_thinking = (
            getattr(choice.message, "reasoning", None),
            getattr(choice.message, "reasoning_content", None),
            getattr(details, "reasoning_tokens", None),
        )
        return cls(
            content=choice.message.content or "",
            finish_reason=choice.finish_reason or "stop",
            token_count=getattr(completion.usage, "completion_tokens", 0) or 0,
            tokens=tuple(tokens),
            thought_apart=any(signs_of_thinking),
        )

    @property
    def filtered(self) -> bool:
        return self.finish_reason == "content_filter"

    @property
    def thinks_aloud(self) -> bool:
        return THINKING_STARTS in self.content or THINKING_ENDS in self.content

    def sample(self, unopened: bool) -> Sample:
        finished = self.finish_reason not in CUT_SHORT
        text = without_thinking(self.content, unopened, whole=finished)
        return Sample(text, finished, self.token_count)

    def digit_probabilities(self, count: int, unopened: bool) -> np.ndarray:
        """The probabilities of 1 to `count` where the answer gives its digit, or else zeros.

        The digit must open the answer and stand apart, as in "Rating: 4/5" or "4 - quite formal".
        One in a sentence, such as "retry in 5 seconds", is no rating. Without log-probs, the digit
        that was written has all the mass.
        """
        digits = [str(digit) for digit in range(1, count + 1)]
        probabilities = np.zeros(count)
        answer = self.sample(unopened).text
        written = RATING.match(MARKUP.sub("", answer).strip())
        if not written or written[1] not in digits or self.filtered:
            return probabilities
        in_its_place = [one for one in self._tokens_of(answer) if one.text.strip() == written[1]]
        likeliest = in_its_place[0].top_probabilities if in_its_place else {written[1]: 1.0}
        for text, probability in likeliest.items():
            if text.strip() in digits:
                probabilities[digits.index(text.strip())] += probability
        return probabilities

    def _tokens_of(self, answer: str) -> tuple[Token, ...]:
        """The last tokens, as many as spell the answer. Log-probs may cover the thinking too."""
        text = ""
        for start in reversed(range(len(self.tokens))):
            text = self.tokens[start].text + text
            if answer in text:
                return self.tokens[start:]
        return self.tokens


@dataclass
class Draft:
    """An answer as far as it has arrived. Its text only ever grows."""

    unopened: bool
    content: str = ""
    tokens: int = 0  # One for each piece, until the server gives its own count.
    finish_reason: str | None = None

    @property
    def sample(self) -> Sample:
        so_far = Reply(self.content, self.finish_reason or "length", self.tokens)
        return so_far.sample(self.unopened)

    async def read(self, reply: Any) -> None:
        """Take in a stream, or the whole completion from a server that does not stream."""
        self.content = ""
        if isinstance(reply, openai.AsyncStream):
            async with reply:
                if "json" not in reply.response.headers.get("content-type", ""):
                    async for chunk in reply:
                        self._add(chunk)
                    return
                reply = ChatCompletion.construct(**json.loads(await reply.response.aread()))
        whole = Reply.of(reply)
        self.content = whole.content
        self.tokens = whole.token_count
        self.finish_reason = whole.finish_reason

    def _add(self, chunk: Any) -> None:
        if choice := _first_choice(chunk):
            if piece := getattr(choice.delta, "content", None):
                self.content += piece
                self.tokens += 1
            self.finish_reason = choice.finish_reason or self.finish_reason
        self.tokens = getattr(chunk.usage, "completion_tokens", 0) or self.tokens


class Refused(StudioError):
    """The server understood the request, and will not do it."""


@dataclass(frozen=True)
class Dialect:
    limit: str  # What it calls the most tokens.
    taken: dict[str, Any]  # The trials that it took.
    gives_log_probs: bool
    thinks: bool  # Though it was asked not to.
    unopened: bool  # Whether that thinking is in the content, with no opening tag.

    def parameters(self, max_tokens: int, **wanted: Any) -> dict[str, Any]:
        """Those of the wanted parameters that the server takes, with thinking turned off."""
        parameters = {name: value for name, value in wanted.items() if name in self.taken}
        if "temperature" in parameters:
            parameters["temperature"] = max(parameters["temperature"], self.taken["temperature"])
        off = {name: self.taken[name] for name in THINKING_OFF if name in self.taken}
        return {self.limit: max_tokens, **parameters, **off}

    @property
    def log_probs(self) -> dict[str, Any]:
        """The parameters that ask for as many log-probabilities as the server gives."""
        names = ("logprobs", "top_logprobs") if self.gives_log_probs else ()
        return {name: self.taken[name] for name in names if name in self.taken}

    @property
    def remarks(self) -> list[str]:
        """What a researcher should know of results from this server."""
        remarks = []
        settings = ("temperature", "top_p", "top_k", "seed")
        if refused := [name for name in settings if name not in self.taken]:
            remarks.append(
                f"The server refuses {' and '.join(refused)}, so it samples by its own settings."
            )
        if self.thinks:
            remarks.append(
                "The server's model thinks and cannot be told not to, which is slow and may be "
                "costly. Its thinking is left out."
            )
        if not self.gives_log_probs:
            remarks.append(
                "The server gives no log-probabilities, so its ratings are whole numbers, "
                "which are coarser."
            )
        return remarks


LLAMA_CPP = Dialect("max_tokens", EVERYTHING, gives_log_probs=True, thinks=False, unopened=False)


def learn_dialect(try_out: Callable[[dict[str, Any]], Reply]) -> Dialect:
    """Try everything in one request. Only if that is refused, try each parameter in turn."""
    limit = "max_tokens"
    taken = EVERYTHING
    try:
        reply = try_out({limit: TRIAL_TOKENS, **taken})
    except Refused:
        limit, reply = _name_of_the_limit(try_out)
        taken = {}
        for ways in TRIALS:
            for way in ways:
                try:
                    reply = try_out({limit: TRIAL_TOKENS, **taken, **way})
                except Refused:
                    continue
                taken |= way
                break
    ran_out_silently = reply.finish_reason == "length" and not reply.content.strip()
    return Dialect(
        limit=limit,
        taken=taken,
        gives_log_probs=bool(reply.tokens),
        thinks=reply.thought_apart or reply.thinks_aloud or ran_out_silently,
        unopened=reply.thinks_aloud and THINKING_STARTS not in reply.content,
    )


def _name_of_the_limit(try_out: Callable[[dict[str, Any]], Reply]) -> tuple[str, Reply]:
    """The older name comes first, as a server that does not know the newer may ignore it."""
    try:
        return "max_tokens", try_out({"max_tokens": TRIAL_TOKENS})
    except Refused:
        return "max_completion_tokens", try_out({"max_completion_tokens": TRIAL_TOKENS})
