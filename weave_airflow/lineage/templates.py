"""Renders a task's templates with what is known before it runs: params, dates, macros and Variables."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any, NoReturn
from uuid import uuid4

import jinja2
import pendulum
from airflow.sdk import Variable
from dateutil.parser import parse as parse_date
from dateutil.relativedelta import relativedelta

from weave_airflow.airflow_io.definitions.template_names import DATED, why_undefined
from weave_airflow.airflow_io.sdk import macros, should_hide_value_for_key
from weave_airflow.lineage.sandbox import MOST_CHARACTERS, LimitError, Sandbox, render_within_limits
from weave_airflow.model.snapshot import Dag, Task

# Takes a secret's place, so that the secret reaches no finding, no log and no warehouse.
HIDDEN = "weave_hidden_value"
# Any date would do. A fixed one gives the same SQL, and so the same findings, on every scan.
_DATE = pendulum.datetime(2026, 1, 15)
# It differs from that in every part, to show which names come from the date.
ANOTHER_DATE = pendulum.datetime(2027, 8, 24, 13, 37, 41)
_TAG = re.compile(r"\{[{%#]")
_BARE_NAME = re.compile(r"(?<!\{)(\{\{ *[a-z_]\w*(?:\.[A-Za-z_]\w*)* *\}\})")
_AT_RUN_TIME = (
    "conn expanded_ti_count inlet_events map_index_template outlet_events partition_key task_reschedule_count "  # noqa: SIM905
    "triggering_asset_events task_state_store asset_state_store inlets outlets".split()
)


class _NotKnownError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Rendered:
    text: str
    # A param was empty, as one is that its author means to be given at each trigger.
    has_blanks: bool = False


@dataclass(frozen=True, slots=True)
class Unrendered:
    reason: str
    # Airflow could not render it either.
    broken: bool = False
    line: int | None = None


class _RunTime:
    """Refuses every use but of the attributes given, so that `default` and `if` cannot guess at its value."""

    def __init__(self, what: str, **known: Any) -> None:
        self.__dict__.update(known, _what=what)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise _NotKnownError(f"it uses {self._what}, which is known only at run time")

    def __getattr__(self, name: str) -> NoReturn:
        raise _NotKnownError(f"it uses {self._what}.{name}, which is known only at run time")

    __str__ = __bool__ = __iter__ = __getitem__ = __call__ = __len__ = __eq__ = __ne__ = __contains__ = _refuse
    __hash__ = _refuse


class _Params(dict[str, Any]):
    """Notes the use of one that is empty, and refuses one that is unset."""

    used_blank = False

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(key)
        if value is None:
            raise _NotKnownError(f'it uses the param "{key}", which has no value until a run gives it one')
        self.used_blank |= value in ("", [], {})
        return value

    def get(self, key: str, default: Any = None) -> Any:
        if key in self:
            return self[key]
        self.used_blank |= default in (None, "", [], {})
        return default

    def __missing__(self, key: str) -> NoReturn:
        raise _NotKnownError(f'it uses the param "{key}", which is not set')


class Variables:
    """Each is looked up once, whatever comes of that."""

    def __init__(self) -> None:
        self._values: dict[str, str | Exception | None] = {}
        # By DAG, the key of each that its templates asked for, and whether as JSON.
        self.used: dict[str, set[tuple[str, bool]]] = defaultdict(set)

    def value(self, key: str, is_json: bool) -> Any:
        if key not in self._values:
            try:
                self._values[key] = Variable.get(key, default=None)
            except Exception as error:  # noqa: BLE001
                self._values[key] = error
        if isinstance(value := self._values[key], Exception):
            raise value
        if value is None:
            raise _NotKnownError(f'it uses the Variable "{key}", which is not set here')
        return _hiding(key, json.loads(value) if is_json else str(value))

    def as_seen(self, key: str, is_json: bool) -> str:
        """It holds no secret."""
        try:
            return repr(self.value(key, is_json))
        except Exception as error:  # noqa: BLE001
            return type(error).__name__


class _Var:
    def __init__(self, variables: Variables, dag_id: str, is_json: bool) -> None:
        self._variables, self._dag_id, self._is_json = variables, dag_id, is_json

    def get(self, key: str, default: Any = None) -> Any:
        self._variables.used[self._dag_id].add((str(key), self._is_json))
        return self._variables.value(key, self._is_json)

    def __getattr__(self, key: str) -> Any:
        return self.get(key)


def _hiding(key: str, value: Any, hide: bool = False) -> Any:
    """Goes by Airflow's own list of sensitive names."""
    hide = hide or should_hide_value_for_key(key)
    if isinstance(value, dict):
        return {name: _hiding(name, item, hide) for name, item in value.items()}
    if isinstance(value, list):
        return [_hiding(key, item, hide) for item in value]
    return HIDDEN if hide and value is not None else value


@lru_cache(maxsize=64)
def _sandbox(includes: tuple[tuple[str, str], ...]) -> Sandbox:
    return Sandbox(dict(includes))


@lru_cache(maxsize=1024)
def _compiled(text: str, includes: tuple[tuple[str, str], ...]) -> jinja2.Template:
    return _sandbox(includes).from_string(text)


def _outline(text: str) -> tuple[str, list[str]]:
    """Compiling is most of the cost, so templates that only put the same names into different text share one."""
    parts = _BARE_NAME.split(text.removesuffix("\n"))
    between = parts[::2]
    if any(map(_TAG.search, between)):
        return text, []
    parts[::2] = (f"{{{{ weave_between[{number}] }}}}" for number in range(len(between)))
    return "".join(parts), between


class Renderer:
    def __init__(self, date: pendulum.DateTime = _DATE, variables: Variables | None = None) -> None:
        self.variables = variables or Variables()
        safe = ("datetime", "timedelta", "random", "ds_add", "ds_format", "ds_format_locale")
        self._shared: dict[str, Any] = {name: _RunTime(name) for name in _AT_RUN_TIME} | {
            "macros": SimpleNamespace(
                **{name: getattr(macros, name) for name in safe},
                uuid=SimpleNamespace(uuid4=uuid4),
                json=SimpleNamespace(dumps=json.dumps, loads=json.loads),
                dateutil=SimpleNamespace(
                    relativedelta=SimpleNamespace(relativedelta=relativedelta), parser=SimpleNamespace(parse=parse_date)
                ),
            ),
            "ds": date.strftime("%Y-%m-%d"),
            "ds_nodash": date.strftime("%Y%m%d"),
            "ts": date.isoformat(),
            "ts_nodash": date.strftime("%Y%m%dT%H%M%S"),
            "ts_nodash_with_tz": date.strftime("%Y%m%dT%H%M%S%z"),
            "run_id": f"scheduled__{date.isoformat()}",
            **dict.fromkeys(("logical_date", "data_interval_start"), date),
            "data_interval_end": date.add(days=1),
            **dict.fromkeys(("prev_data_interval_start_success", "prev_start_date_success"), date.subtract(days=1)),
            **dict.fromkeys(("prev_data_interval_end_success", "prev_end_date_success"), date),
        }

    def of(self, dag: Dag, task: Task, params: Mapping[str, Any] | None) -> Callable[[str], Rendered | Unrendered]:
        """`params` are a mapped instance's own."""
        return partial(self._render, dag, task, None if params is None else {**task.params, **params})

    def _render(self, dag: Dag, task: Task, params: Mapping[str, Any] | None, text: str) -> Rendered | Unrendered:
        if len(text) > MOST_CHARACTERS:
            return Unrendered(f"its SQL is over the limit of {MOST_CHARACTERS:,} characters")
        if not _TAG.search(text):
            return Rendered(text)
        dag_id, task_id, includes = dag.dag_id, task.task_id, task.definition.includes
        own = _Params(_hiding("params", dict(params or {})))
        instance = _RunTime("ti", dag_id=dag_id, task_id=task_id, run_id=self._shared["run_id"])
        outline, between = _outline(text)
        context = self._shared | {
            "weave_between": between,
            "var": {"value": _Var(self.variables, dag_id, False), "json": _Var(self.variables, dag_id, True)},
            "params": _RunTime("params") if params is None else own,
            "dag": _RunTime("dag", dag_id=dag_id),
            "task": _RunTime("task", dag_id=dag_id, task_id=task_id),
            "ti": instance,
            "task_instance": instance,
            "task_instance_key_str": f"{dag_id}__{task_id}__{self._shared['ds_nodash']}",
        }
        date = self._shared["logical_date"]
        dates = {"run_after": date, "start_date": date, "logical_date": None if dag.dateless else date}
        context["dag_run"] = _RunTime("dag_run", dag_id=dag_id, run_id=self._shared["run_id"], **dates)
        if dag.dateless:
            context = {name: value for name, value in context.items() if name not in DATED}
        try:
            template = _compiled(outline, tuple(includes.items()))
            return Rendered(render_within_limits(template, context, only_names=bool(between)), own.used_blank)
        except jinja2.TemplateAssertionError as error:
            return Unrendered(f"its template uses something of the DAG's own ({error.message})")
        except jinja2.TemplateSyntaxError as error:
            where = f'"{error.name}"' if error.name else "Its template"
            text = f"{where} has a Jinja syntax error on line {error.lineno}: {str(error.message).rstrip('.')}."
            return Unrendered(text, broken=True, line=None if error.name else error.lineno)
        except (_NotKnownError, LimitError) as error:
            return Unrendered(str(error))
        except jinja2.UndefinedError as error:
            name = re.fullmatch(r"'(\w+)' is undefined", error.message or "")
            if name and not task.definition.forgiving and (why := why_undefined(name[1])):
                return Unrendered(why, broken=True)
            return Unrendered(f"its template uses something that Weave does not have ({error.message})")
        except Exception as error:  # noqa: BLE001
            return Unrendered(f"its template raised {type(error).__name__}")
