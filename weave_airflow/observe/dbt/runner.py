"""dbt in the task's own process, as `dbtRunner` and Cosmos run it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import wrapt

from weave_airflow.observe.dbt.invocation import Invocation
from weave_airflow.observe.record import Now, Record, note, paused
from weave_airflow.observe.values import Call


def _invoke(native: Any, instance: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
    calls: list[Call] = []

    def begin(record: Record) -> None:
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in named.items() if name != "args"]
        words = map(str, arguments[0] if arguments else named["args"])
        calls.append(Call(("dbt", *words, *flags), str(Path.cwd()), dict(os.environ)))

    note(begin)
    # What its adapter sends would show only the steps by which dbt swaps a table in.
    with paused():
        result = native(*arguments, **named)
    for call in calls:
        note(_ended, call)
    return result


def _ended(record: Record, call: Call) -> None:
    from dbt_common.invocation import get_invocation_id

    invocation = Invocation(call, lambda its_id: its_id == get_invocation_id())
    invocation.look(set())
    invocation.tell(record)
    Now.on_trouble(record)


def watch(module: Any) -> None:
    wrapt.wrap_function_wrapper(module, "dbtRunner.invoke", _invoke)
