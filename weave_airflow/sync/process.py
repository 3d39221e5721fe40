"""Has a DAG file examined in another process. A patch is proved by running the file, which the server must never do."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from airflow.configuration import conf
from pydantic import BaseModel, ConfigDict, ValidationError

from weave_airflow.sync.edge import Edge, Suggestion

MOST_PROCESSES = 2

_places = threading.BoundedSemaphore(MOST_PROCESSES)


class BusyError(Exception):
    pass


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class Question(_Message):
    dag_id: str
    root: Path
    paths: tuple[Path, ...]
    source: bytes
    suggestions: tuple[Suggestion, ...]
    # Narrows the patch to these.
    chosen: frozenset[Edge] | None = None


class Examined(_Message):
    # The DAGs that the file makes now, which Airflow may not have seen yet.
    dag_ids: frozenset[str] = frozenset()
    lock: str | None = None
    # The suggestions that the file has outgrown.
    gone: frozenset[Edge] = frozenset()
    # The file with all the others added, or those chosen. Empty where there is nothing to add, or no safe patch.
    after: bytes = b""
    # Why there is no safe patch, as a clause.
    unsafe: str | None = None


def examine(question: Question) -> Examined:
    if not _places.acquire(blocking=False):
        raise BusyError("Weave is busy making other patches. Try again in a moment.")
    try:
        return _ask(question, conf.getint("dag_processor", "dag_file_processor_timeout"))
    finally:
        _places.release()


def _ask(question: Question, seconds: int) -> Examined:
    with tempfile.TemporaryDirectory(prefix="weave-sync-") as folder:
        asked, answer = Path(folder, "question"), Path(folder, "answer")
        asked.write_text(question.model_dump_json(), "utf-8")
        # What a DAG file prints may hold a secret.
        quiet = subprocess.DEVNULL
        command = [sys.executable, "-P", "-m", "weave_airflow.sync.examiner", str(asked), str(answer)]
        with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True) as process:
            try:
                process.wait(seconds)
            except subprocess.TimeoutExpired:
                limit = f"{seconds} s, which is [dag_processor] dag_file_processor_timeout"
                return Examined(unsafe=f"trying one on its file took more than {limit}")
            finally:
                # With whatever the file started.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
        try:
            return Examined.model_validate_json(answer.read_bytes())
        except (FileNotFoundError, ValidationError):
            return Examined(unsafe=f"the process that loaded its file ended early, with status {process.returncode}")
