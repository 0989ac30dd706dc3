"""Which parameters a server takes, and whether its model thinks, learned by trying.

Servers word their refusals differently, so none is read: a parameter that is refused is left out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fast_core.errors import StudioError
from fast_core.models.server.replies import THINKING_STARTS, Reply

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


def learn(try_out: Callable[[dict[str, Any]], Reply]) -> Dialect:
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
