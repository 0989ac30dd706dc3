"""Where a model server is, and how its model is named in a study. It needs no torch."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from fast_core.errors import StudioError

KEY_VARIABLE = "FAST_STUDIO_SERVER_KEY"
DEVICE = "a model server"
# A served model's name ends with one of these, by whether the server gives log-probs. A study keeps
# the name and never the address, so that opening somebody's study sends nothing anywhere.
WITH_CHANCES = " (served)"
WITHOUT_CHANCES = " (served, whole ratings only)"
CHARACTERS_PER_TOKEN = 4
BYTES_PER_TOKEN = 3  # On the low side, for a text that must fit.
CANNOT_JUDGE = "cannot judge"  # Marks that error, as only its words come back from the worker.


@dataclass(frozen=True)
class Server:
    url: str
    model: str
    key: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            usable = False
        if not usable or not self.model:
            raise StudioError(
                "A model server needs both --server, such as http://127.0.0.1:8080/v1, "
                "and --server-model."
            )
        if "@" in parts.netloc or parts.query:
            raise StudioError(
                "The server's address cannot hold a password or a query. "
                f"Put its key in {KEY_VARIABLE}."
            )
        if not (self.key.isascii() and self.key.isprintable()):
            raise StudioError(f"{KEY_VARIABLE} holds a character that no key has. Copy it again.")


def shorten_roughly(text: str, limit: int) -> str:
    """Keep the start and the end of a text of over `limit` tokens, for an unknown tokeniser."""
    half = limit * CHARACTERS_PER_TOKEN // 2
    return text if len(text) <= 2 * half else f"{text[:half]} […] {text[-half:]}"


def is_served(name: str) -> bool:
    return name.endswith((WITH_CHANCES, WITHOUT_CHANCES))


def server_name(name: str) -> str:
    """The name by which the server itself knows a served model."""
    return name.removesuffix(WITH_CHANCES).removesuffix(WITHOUT_CHANCES)
