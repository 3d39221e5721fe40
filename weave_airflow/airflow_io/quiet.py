"""Keeps Airflow and its libraries from logging."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


@contextmanager
def quiet_airflow() -> Iterator[None]:
    """Airflow logs a traceback for each file and template that it cannot load, and hooks log whom they connect to."""
    import structlog

    def drop(*event: object) -> NoReturn:
        raise structlog.DropEvent

    processors = structlog.get_config()["processors"]
    processors.insert(0, drop)
    logging.disable()
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
        processors.remove(drop)
