"""A study's settings. One that was never set has the default given here."""

import json
import re
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, TypeAdapter, ValidationError

from fast_core.data import content_id
from fast_core.errors import BadField, StudioError
from storage.people import Completion
from storage.study import Study

FitMethod = Literal["bayesian", "paper"]


@dataclass(frozen=True)
class Settings:
    title: str = "FaST Studio"
    instructions: str = (
        "Pick the answer that you would rather get. There is no right one: go by your own taste."
    )
    consent: str = ""
    completion_code: str = ""
    completion_url: str = ""  # Where a crowd platform wants a finished worker sent.
    # Of their task, how much a person must answer rather than skip to be given those two.
    code_percent: Annotated[int, Field(ge=0, le=100)] = 50
    resume_workers: bool = True  # Whether a worker id alone lets a person go on labelling.
    quota: NonNegativeInt = 0  # Labels a person; zero asks for everything.
    open: bool = True
    show: Literal["pairs", "all"] = "pairs"
    order: Literal["adaptive", "fixed"] = "adaptive"
    repeat_every: NonNegativeInt = 20  # Zero is never.
    check_every: NonNegativeInt = 25
    hide_profiles: bool = False
    fit: FitMethod = "bayesian"
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    room: NonNegativeInt = 1  # Raised by a demo's reset.

    @property
    def plain(self) -> bool:
        """Whether people get the plain page, with no goal, and no profile until they finish."""
        return bool(self.quota) or self.hide_profiles

    @property
    def completion(self) -> Completion | None:
        if self.completion_code or self.completion_url:
            return Completion(self.completion_code, self.completion_url)
        return None

    @property
    def consent_id(self) -> str:
        """What a form quotes to say which consent text it showed. Empty if there is none."""
        return f"{content_id(self.consent):x}" if self.consent else ""


def load(study: Study) -> Settings:
    rows = study.rows("SELECT name, value FROM settings")
    return Settings(**{name: json.loads(value) for name, value in rows})


def change(study: Study, **changes: Any) -> Settings:
    """Check and store some settings, all or nothing, and return them all."""
    changed = replace(load(study), **changes)
    try:
        checked = TypeAdapter(Settings).validate_python(vars(changed))
    except ValidationError as error:
        problem = error.errors()[0]
        advice = "it needs a whole number" if problem["type"].startswith("int_") else problem["msg"]
        raise BadField(str(problem["loc"][0]), f"{advice}.") from None
    if not re.fullmatch(r"(https?://[^\s/]\S*)?", checked.completion_url):
        raise StudioError(
            "The settings were not changed. Write the completion address in full, with no spaces, "
            "like https://example.org/done."
        )
    with study.transaction() as cursor:
        for name in changes:
            value = json.dumps(getattr(checked, name))
            cursor.execute("DELETE FROM settings WHERE name = ?", [name])
            cursor.execute("INSERT INTO settings VALUES (?, ?)", [name, value])
    return checked
