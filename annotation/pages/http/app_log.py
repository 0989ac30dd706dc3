"""The app's own log, in the study's folder. It names people by id, and holds no secret, path of a request or text."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import RotatingFileHandler
from pathlib import Path

LOGGERS = ("annotation", "storage", "uvicorn.error")
FILE_BYTES = 5_000_000


@contextmanager
def logging_to(folder: Path) -> Iterator[None]:
    """Warnings and errors go to the terminal as well."""
    (folder / "logs").mkdir(exist_ok=True)
    file = RotatingFileHandler(folder / "logs" / "app.log", maxBytes=FILE_BYTES, backupCount=2, encoding="utf-8")
    terminal, form = logging.StreamHandler(), logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    form.converter = time.gmtime
    file.setFormatter(form)
    terminal.setLevel(logging.WARNING)
    loggers = [logging.getLogger(name) for name in LOGGERS]
    for logger in loggers:
        logger.setLevel(logging.WARNING if logger.name.startswith("uvicorn") else logging.INFO)
        logger.handlers += [file, terminal]
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(file)
            logger.removeHandler(terminal)
        file.close()
