"""The app's own log. It names people by id, and holds no secret, request path or text."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import RotatingFileHandler
from pathlib import Path

from storage.study import LOGS

LOGGERS = ("annotation", "storage", "uvicorn.error")
FILE_BYTES = 5_000_000


@contextmanager
def logging_to(folder: Path) -> Iterator[None]:
    """Log to the study's folder while the block lasts. Warnings also go to the terminal."""
    (folder / LOGS).mkdir(exist_ok=True)
    file = RotatingFileHandler(
        folder / LOGS / "app.log", maxBytes=FILE_BYTES, backupCount=2, encoding="utf-8"
    )
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    formatter.converter = time.gmtime
    file.setFormatter(formatter)
    terminal = logging.StreamHandler()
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
