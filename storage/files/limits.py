"""How large a file and its parts may be."""

from fast_core.errors import StudioError

FILE_BYTES = 2_000_000_000
TEXT_CHARACTERS = 1_000_000
RESPONSES = 100
RECORD_CHARACTERS = (RESPONSES + 10) * TEXT_CHARACTERS


def check_file_size(size: int) -> None:
    if size > FILE_BYTES:
        raise StudioError(f"it holds more than {FILE_BYTES / 1e9:g} GB once decompressed. Split it into smaller files.")
