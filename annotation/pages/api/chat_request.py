"""A request to OpenAI's chat API: what a proxy reads of it, and what a local model does."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from annotation.answering.answers import MOST_TOKENS
from annotation.answering.chat import ChatOptions
from fast_core.data import Message, Prompt
from fast_core.errors import BadField

Stop = Annotated[str, Field(max_length=200)]
ROLES = {"developer": "system", "tool": "user", "function": "user"}
MOST_NAMED = 20  # Of the parameters that were ignored.


class Part(BaseModel):
    type: str
    text: str = ""


class Turn(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[Part] | None = None

    @property
    def parts(self) -> list[Part]:
        if isinstance(self.content, str):
            return [Part(type="text", text=self.content)]
        return self.content or []

    @property
    def is_a_tools(self) -> bool:
        return self.role in ("tool", "function")

    @property
    def message(self) -> Message:
        text = "\n".join(part.text for part in self.parts if part.type == "text")
        if text and self.is_a_tools:
            text = f"A tool returned:\n{text}"
        return Message(ROLES.get(self.role, self.role), text.encode(errors="replace").decode())


class Extras(BaseModel):
    route: Literal["steered", "adapter"] | None = None


def as_prompt(turns: Sequence[Turn]) -> Prompt:
    """The turns that have text. An assistant's call of a tool, for one, has none."""
    messages = (turn.message for turn in turns)
    return tuple(message for message in messages if message.content.strip())


class Chat(BaseModel):
    """Any other of OpenAI's parameters may be sent too."""

    model_config = ConfigDict(extra="allow")

    model: str = Field(description="The user's id.")
    messages: list[dict[str, Any]] = Field(min_length=1, description="As in OpenAI's API.")
    stream: bool | None = Field(None, description="Whether the answer comes as server-sent events.")
    fast_studio: Extras = Field(
        Extras(), description='It may name a route, as in {"route": "adapter"}.'
    )


class LocalChat(BaseModel):
    model_config = ConfigDict(extra="allow")

    model: str
    messages: list[Turn] = Field(min_length=1, max_length=1_000)
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    seed: int | None = None
    stop: Stop | Annotated[list[Stop], Field(max_length=16)] | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    fast_studio: Extras = Extras()
    n: int | None = None
    tools: list[Any] | None = None
    tool_choice: Any = None
    logprobs: bool | None = None
    response_format: dict[str, Any] | None = None

    @property
    def prompt(self) -> Prompt:
        """The conversation, unless the request needs something that the local model cannot do."""
        parts = [part for turn in self.messages for part in turn.parts]
        beyond_it = {
            ("n", "write several answers at once"): self.n not in (None, 1),
            ("tools", "call tools"): self.tools and self.tool_choice != "none",
            ("tool_choice", "call tools"): self.tool_choice not in (None, "none", "auto"),
            ("logprobs", "give log-probabilities"): self.logprobs,
            ("response_format", "keep to a format"): self.response_format
            not in (None, {"type": "text"}),
            ("messages", "read images, sound or files"): any(part.type != "text" for part in parts),
        }
        for (field, ability), is_asked in beyond_it.items():
            if is_asked:
                raise BadField(
                    field,
                    f"the local model cannot {ability}. Start the app with --server to pass such "
                    "requests on to a model that can, and name no adapter.",
                )
        last, prompt = self.messages[-1], as_prompt(self.messages)
        if not prompt or (last.role == "user" and not last.message.content.strip()):
            raise BadField("messages", "the last one has no text.")
        return prompt

    @property
    def _tokens_asked(self) -> int:
        """Zero where there is no limit, which some clients write as -1."""
        return max(self.max_completion_tokens or self.max_tokens or 0, 0)

    @property
    def options(self) -> ChatOptions:
        stops = [self.stop] if isinstance(self.stop, str) else self.stop or []
        return ChatOptions(
            max_tokens=min(self._tokens_asked, MOST_TOKENS) or None,
            temperature=self.temperature,
            top_p=self.top_p,
            seed=self.seed,
            stops=[stop for stop in stops if stop],
            route=self.fast_studio.route,
        )

    @property
    def adjustments(self) -> list[str]:
        """Each way in which the request was not taken as it stood."""
        found = []
        if self._tokens_asked > MOST_TOKENS:
            found.append(f"max_tokens was lowered to {MOST_TOKENS}")
        ignored = [name for name, value in (self.model_extra or {}).items() if value]
        found += [f"{ascii(name)[1:-1][:80]} was ignored" for name in ignored[:MOST_NAMED]]
        if any(not turn.message.content.strip() for turn in self.messages):
            found.append("messages with no text were ignored")
        if any(turn.is_a_tools for turn in self.messages):
            found.append("tools' results were read as messages from the user")
        return found
