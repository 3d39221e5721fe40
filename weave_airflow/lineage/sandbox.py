"""A Jinja environment that a template cannot use to hang its process or fill its memory."""

from __future__ import annotations

import resource
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from types import FrameType
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from weave_airflow.airflow_io.sdk import FILTERS

MOST_SECONDS = 2.0
MOST_CHARACTERS = 1_000_000
_MOST_GROWTH = 100 * 1024 * (1024 if sys.platform == "darwin" else 1)  # 100 MB, in the unit of ru_maxrss


class LimitError(Exception):
    pass


class Sandbox(SandboxedEnvironment):
    # Intercepting them also keeps Jinja from working them out as it compiles.
    intercepted_binops = frozenset(("*", "**"))

    def __init__(self, includes: Mapping[str, str]) -> None:
        loader = jinja2.DictLoader(includes)
        super().__init__(undefined=jinja2.StrictUndefined, extensions=["jinja2.ext.do"], loader=loader, optimized=False)
        self.filters.update(FILTERS)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(side) if hasattr(side, "__len__") else abs(side) for side in (left, right)]
        if operator == "**":
            too_large = sizes[1] > 1000 or sizes[0] > 2**64
        else:
            too_large = (
                any(hasattr(side, "__len__") for side in (left, right)) and sizes[0] * sizes[1] > MOST_CHARACTERS
            )
        if too_large:
            raise LimitError("its template builds a value that is too large")
        return super().call_binop(context, operator, left, right)


def render_within_limits(template: jinja2.Template, context: Mapping[str, Any], *, only_names: bool) -> str:
    """One that has `only_names` to fill in can neither loop nor build a value, so it is not traced."""
    chunks, size = [], 0
    with nullcontext() if only_names else _limited():
        for chunk in template.generate(context):
            size += len(chunk)
            if size > MOST_CHARACTERS:
                raise LimitError(f"its SQL is over the limit of {MOST_CHARACTERS:,} characters")
            chunks.append(chunk)
    return "".join(chunks)


@contextmanager
def _limited() -> Iterator[None]:
    """A trace function, since a signal would displace Airflow's own task timeout."""
    # Processor time, so that waiting for a Variable or for a busy machine does not count.
    deadline = time.thread_time() + MOST_SECONDS
    most_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + _MOST_GROWTH

    def on_line(frame: FrameType, event: str, argument: Any) -> Any:
        if time.thread_time() > deadline:
            raise LimitError(f"its template did not finish in {MOST_SECONDS:.0f} seconds")
        if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > most_memory:
            raise LimitError("its template builds a value that is too large")
        return on_line

    previous = sys.gettrace()
    sys.settrace(lambda frame, event, argument: on_line if "__jinja_template__" in frame.f_globals else None)
    try:
        yield
    finally:
        sys.settrace(previous)
