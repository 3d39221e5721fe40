"""The database that a dbt command used, from its profile."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from jinja2 import TemplateError
from jinja2.sandbox import SandboxedEnvironment

from weave_airflow.observe.drivers.postgres import kept_parameters
from weave_airflow.observe.record import Record
from weave_airflow.observe.values import MEMORY, UNKNOWN, Call, Place

_FILTERS = ("as_text", "as_bool", "as_number", "as_native")


def read_yaml(file: Path) -> dict[str, Any]:
    try:
        return dict(yaml.safe_load(file.read_bytes()) or {})
    except yaml.YAMLError:
        raise ValueError from None  # its text would quote the file


def rendered(value: Any, env: Mapping[str, str], variables: Mapping[str, Any]) -> Any:
    if not isinstance(value, str) or "{" not in value:
        return value
    jinja = SandboxedEnvironment()
    jinja.filters.update(dict.fromkeys(_FILTERS, lambda value: value))
    try:
        return jinja.from_string(value).render(env_var=lambda var, default="": env.get(var, default), var=variables.get)
    except TemplateError:
        raise ValueError from None


def place_of(call: Call, project: Path, arguments: Mapping[str, Any], record: Record) -> Place:
    """`arguments` are those of its run results, in which dbt has settled what flags and variables say."""

    def value(holder: Mapping[str, Any], *names: str) -> str | None:
        given = next((holder[name] for name in names if holder.get(name) is not None), None)
        return None if given is None else str(rendered(given, call.env, arguments.get("vars") or {}))

    def path(name: str) -> str:
        return name if ":" in name else os.path.realpath(call.path(name))

    profiles = read_yaml(Path(call.path(arguments["profiles_dir"]), "profiles.yml"))
    profile = profiles[arguments.get("profile") or value(read_yaml(project / "dbt_project.yml"), "profile") or ""]
    output = profile["outputs"][arguments.get("target") or value(profile, "target") or "default"]
    engine, file = value(output, "type") or "", value(output, "path")
    host = path(file) if file else value(output, "host", "server", "account") or ""
    # With neither a file nor a server, DuckDB's tables end with the command.
    host = host or {"duckdb": MEMORY}.get(engine, "")
    if UNKNOWN in host:
        raise ValueError
    for attached in output.get("attach") or ():
        name = value(attached, "path") or ""
        record.attached[engine, (value(attached, "alias") or Path(name).stem).lower()] = path(name)
    if file and (alias := value(output, "database")):
        record.attached[engine, alias.lower()] = host
    port = value(output, "port")
    return Place(
        engine,
        host,
        int(port) if port else None,
        None if file else value(output, "dbname", "database", "project"),
        value(output, "user", "username"),
        value(output, "password", "pass"),
        {name: value(output, name) for name in kept_parameters(output)},
    )
