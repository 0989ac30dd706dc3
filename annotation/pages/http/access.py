"""Who is calling, and what they may do. Every route and every handler starts here."""

import inspect
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any, Literal
from urllib.parse import urlsplit

import gradio as gr
from starlette.requests import Request

from annotation.labelling import queues
from annotation.operations import demo
from annotation.workspace import Workspace
from fast_core.data import content_id
from fast_core.errors import StudioError
from storage import people
from storage.people import Person

Role = Literal["annotator", "researcher"]
NEEDED = {
    "annotator": "Join on the Label tab first, or open your own link.",
    "researcher": "This is for the researcher. Open the link that the app printed when it started.",
}


class Refused(StudioError):
    status = 403


def bears(request: Request, key: str) -> bool:
    return secrets.compare_digest(request.headers.get("authorization", "").encode(), f"Bearer {key}".encode())


def require_profile(space: Workspace, person: Person) -> None:
    if not queues.may_see_profile(space, person):
        raise Refused("Your profile opens once you have finished labelling, so that it cannot sway you.")


@dataclass(frozen=True)
class Site:
    space: Workspace
    url: str  # Where people reach the app, with no slash at the end.
    command_key: str
    demo: bool = False

    @property
    def prefix(self) -> str:
        return urlsplit(self.url).path

    @cached_property
    def id(self) -> str:
        return f"{content_id(people.researcher(self.space.study).secret):x}"[:10]

    def cookie(self, role: Role) -> str:
        """Browsers share cookies between ports, so each study has names of its own."""
        return f"fast_{role}_{self.id}"

    def link(self, secret: str) -> str:
        return f"{self.url}/enter/{secret}"

    def caller(self, cookies: Mapping[str, str], role: Role) -> Person | None:
        secret = cookies.get(self.cookie(role))
        person = people.by_secret(self.space.study, secret) if secret else None
        if person is None or person.role != role:
            return None
        left_behind = self.demo and role == "annotator" and not demo.in_room(self.space, person)
        return None if left_behind else person

    def require(self, cookies: Mapping[str, str], role: Role) -> Person:
        if person := self.caller(cookies, role):
            return person
        raise Refused(NEEDED[role])

    def handler(self, role: Role, fallback: Callable[[str], Any] | None = None) -> Callable[[Callable], Callable]:
        """Make a Gradio handler that checks the role first. An annotator's handler is also given the person.

        A `StudioError` becomes a toast, or is passed to `fallback`, which draws it into the page.
        """

        def arguments(request: gr.Request, given: tuple) -> tuple:
            person = self.require(dict(request.cookies), role)
            if role == "researcher":
                return given
            require_profile(self.space, person)
            return (person, *given)

        def decorate(function: Callable) -> Callable:
            def once(request: gr.Request, *given: Any) -> Any:
                with _as_toast():
                    try:
                        return function(*arguments(request, given))
                    except StudioError as error:
                        if fallback is None:
                            raise
                        return fallback(str(error))

            def streaming(request: gr.Request, *given: Any) -> Iterator[Any]:
                with _as_toast():
                    yield from function(*arguments(request, given))

            wrapper = streaming if inspect.isgeneratorfunction(function) else once
            wrapper.__name__ = function.__name__
            return wrapper

        return decorate


@contextmanager
def _as_toast() -> Iterator[None]:
    try:
        yield
    except StudioError as error:  # Gradio shows a toast's text as HTML.
        raise gr.Error(escape(str(error)), title="Not done", print_exception=False) from None


def tell(message: str) -> None:
    gr.Info(escape(message), title="Done")
