"""The `Engine` for a quantised model: a llama.cpp server that this process starts for itself.

It is a process apart, so that running out of memory or a damaged file stops nothing else.
"""

import json
import os
import re
import secrets
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import openai

from fast_core.data import Message, Prompt
from fast_core.errors import StudioError
from fast_core.models import llama_cpp_process, server_replies
from fast_core.models.downloading import OTHER_MODELS
from fast_core.models.engine import CutsToFit, EngineFacts, Server
from fast_core.models.llama_cpp_process import CACHED_TOKENS, SLOTS, Settings
from fast_core.models.server_engine import ModelServer

CONTEXT = CACHED_TOKENS // 2  # A question is answered two ways at once.
TIMEOUT_SECONDS = 1_800.0  # A slow processor takes minutes to read a full context.
# With no system turn, Granite's template writes a long one of its own, with today's date in it.
PLAIN_SYSTEM = Message("system", "You are a helpful assistant.")
CONTROL_TOKEN = re.compile(r"<\S+>")
# Threads that spin while they wait for each other crawl as soon as one loses its core.
BRIEF_SPINNING = {"GOMP_SPINCOUNT": "30000"}


class LlamaCpp(CutsToFit, ModelServer):
    def __init__(self, facts: EngineFacts, file: Path, threads: int, on_gpu: bool) -> None:
        settings = Settings(str(file), secrets.token_urlsafe(), threads, on_gpu)
        self._process = subprocess.Popen(
            [sys.executable, "-P", llama_cpp_process.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=BRIEF_SPINNING | os.environ,
            text=True,
        )
        assert self._process.stdin and self._process.stdout
        print(json.dumps(asdict(settings)), file=self._process.stdin, flush=True)
        address = self._process.stdout.readline().strip()
        if not address:
            raise StudioError(
                f"llama.cpp could not load {facts.name} (exit code {self._process.wait()}). It "
                "may have run out of memory, so close other programs. If the file is damaged, "
                f"delete {file.resolve()} and it is fetched again. {OTHER_MODELS}"
            )
        server = Server(f"{address}/v1", facts.name, settings.key)
        super().__init__(server, TIMEOUT_SECONDS, is_ours=True)
        self._address = address
        self._facts = facts
        self._dialect = server_replies.LLAMA_CPP
        self._listing = {"meta": {"n_ctx": CONTEXT}}
        self._at_once = SLOTS

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def _call(self, route: str, **body: Any) -> dict[str, Any]:
        try:
            reply = self._client.post(f"{self._address}/{route}", cast_to=str, body=body)
        except (openai.APIStatusError, openai.APIConnectionError) as error:
            raise self._failure_from(error) from None
        return json.loads(reply)

    def encode(self, text: str) -> list[int]:
        return self._call("tokenize", content=text, parse_special=False)["tokens"]

    def decode(self, tokens: Sequence[int]) -> str:
        return self._call("detokenize", tokens=list(tokens))["content"]

    def count_tokens(self, prompt: Prompt) -> int:
        text = self._call("apply-template", messages=self._messages(prompt))["prompt"]
        return len(self._call("tokenize", content=text)["tokens"])

    def _room_after(self, prompt: Prompt) -> int:
        return max(CONTEXT - self.count_tokens(prompt), 1)

    def _messages(self, prompt: Prompt) -> Any:
        if prompt[0].role != "system":
            prompt = (PLAIN_SYSTEM, *prompt)
        return [{"role": turn.role, "content": self._defuse(turn.content)} for turn in prompt]

    def _defuse(self, text: str) -> str:
        """Break up control tokens, so that a text cannot end its own turn."""
        tokens = self._call("tokenize", content=text, with_pieces=True)["tokens"]
        for piece in {str(token["piece"]) for token in tokens}:
            if CONTROL_TOKEN.fullmatch(piece):
                text = text.replace(piece, f"< {piece[1:]}")
        return text

    def _failure(
        self, problem: str, kind: type[StudioError] = StudioError, advice: str = ""
    ) -> StudioError:
        with suppress(subprocess.TimeoutExpired):
            problem = f"stopped (exit code {self._process.wait(1)}), perhaps for lack of memory"
        return kind(f"llama.cpp {problem[:300]}. No label was lost. Try again.")
