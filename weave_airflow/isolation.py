"""Runs work that may hang, crash or print a secret where it can be left behind: in a thread, or in a process."""

from __future__ import annotations

import faulthandler
import json
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar, get_args, get_type_hints

from pydantic import TypeAdapter

T = TypeVar("T")
Question = TypeVar("Question")

_SERVE = f"import json, sys; sys.path[:] = json.loads(sys.stdin.buffer.readline()); import {__name__} as m; m.serve()"


class OutOfTimeError(TimeoutError):
    pass


def in_thread(work: Callable[[], T], seconds: float) -> T:
    answer = Future[T]()

    def attempt() -> None:
        try:
            answer.set_result(work())
        except BaseException as error:  # noqa: BLE001
            # A Rust extension's panic is not an Exception.
            answer.set_exception(error if isinstance(error, Exception) else RuntimeError(type(error).__name__))

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(seconds)
    if not answer.done():
        raise OutOfTimeError
    return answer.result()


def in_process(
    work: Callable[[Question], Iterator[T]], question: Question, seconds: float, env: Mapping[str, str] | None = None
) -> tuple[list[T], int | None]:
    """Gives what `work` yielded before its process ended, and the exit status, which is None if it ran out of time.

    Values cross as JSON, by the function's annotations. What the process prints is thrown away.
    """
    asked, answered = _adapters(work)
    request = json.dumps(list(map(str, sys.path))).encode() + b"\n" + asked.dump_json(question)
    quiet, status = subprocess.DEVNULL, None
    with tempfile.NamedTemporaryFile(prefix="weave-") as file:
        with subprocess.Popen(
            [sys.executable, "-P", "-c", _SERVE, f"{work.__module__}:{work.__name__}", file.name, str(seconds)],
            stdin=subprocess.PIPE,
            stdout=quiet,
            stderr=quiet,
            env={**os.environ, **(env or {})},
            start_new_session=True,
        ) as process:
            try:
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(request, seconds)
                    status = process.returncode
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)  # with whatever it started
        return [answered.validate_json(line) for line in file if line.endswith(b"\n")], status


def serve() -> None:
    name, path, seconds = sys.argv[1:]
    # It ends by itself if whoever asked has been killed.
    faulthandler.dump_traceback_later(float(seconds) + 1, exit=True)
    work = pkgutil.resolve_name(name)
    asked, answered = _adapters(work)
    with open(path, "wb", buffering=0) as file:  # noqa: PTH123
        file.writelines(answered.dump_json(each) + b"\n" for each in work(asked.validate_json(sys.stdin.buffer.read())))
    os._exit(0)  # a thread that the work left behind would hold up an ordinary exit


def _adapters(work: Callable[..., Any]) -> tuple[TypeAdapter[Any], TypeAdapter[Any]]:
    question, answers = get_type_hints(work).values()
    return TypeAdapter(question), TypeAdapter(get_args(answers)[0])
