"""Whether the task reached anything that could hold tables, and that Weave cannot see into."""

from __future__ import annotations

import socket
from contextlib import suppress
from functools import partial
from typing import Any

from weave_airflow.observe.patching import after_calls, around
from weave_airflow.observe.record import Now, Record

ANOTHER_SERVICE = "it talks to a service that Weave cannot see into"
# Libraries whose traffic does not pass through Python's sockets, each with what starts it.
UNWATCHED = {
    "adbc_driver_manager.dbapi": "Connection.__init__",
    "cx_Oracle": "connect",
    "deltalake": "DeltaTable.__init__",
    "mariadb": "connect",
    "mysql.connector": "connect",
    "oracledb": "connect",
    "pymssql": "connect",
    "pyodbc": "connect",
}
_reached: set[int] = set()
_only_asked: set[int] = set()


def _connecting(record: Record, sock: socket.socket, address: Any) -> None:
    if sock.family in (socket.AF_INET, socket.AF_INET6) and sock.type == socket.SOCK_STREAM:
        _reached.add(address[1])


def _requesting(record: Record, connection: Any, method: str, *rest: Any, **named: Any) -> None:
    if method in ("GET", "HEAD"):
        _only_asked.add(connection.port)
    else:
        record.suspect(ANOTHER_SERVICE)


def _httpx_requesting(record: Record, transport: Any, request: Any) -> None:
    if request.method in ("GET", "HEAD"):
        _only_asked.add(request.url.port or (443 if request.url.scheme == "https" else 80))
    else:
        record.suspect(ANOTHER_SERVICE)


def _account(record: Record) -> None:
    if _reached - _only_asked - record.ports:
        record.suspect(ANOTHER_SERVICE)
    _reached.clear()
    _only_asked.clear()


def watch_sockets(module: Any) -> None:
    for name in ("connect", "connect_ex"):
        around(module.socket, name, before=_connecting)
    Now.at_stop.append(_account)


def watch_http(module: Any) -> None:
    around(module.HTTPConnection, "putrequest", before=_requesting)


def watch_httpx(module: Any) -> None:
    around(module.HTTPTransport, "handle_request", before=_httpx_requesting)
    around(module.AsyncHTTPTransport, "handle_async_request", before=_httpx_requesting)


def _used(name: str, record: Record, *rest: Any) -> None:
    record.suspect(f"it uses {name}, which Weave does not watch")


def watch_unwatched(module: Any) -> None:
    with suppress(AttributeError):
        after_calls(module, {UNWATCHED[module.__name__]: partial(_used, module.__name__.removesuffix(".dbapi"))})
