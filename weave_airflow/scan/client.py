"""How a task or a callback calls Weave's routes."""

from __future__ import annotations

import secrets
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import httpx
from airflow.configuration import conf
from pydantic import TypeAdapter, ValidationError

from weave_airflow.airflow_io.running import delete_xcom
from weave_airflow.model.keys import NONCE_HEADER, TASK_HEADER, handshake_key
from weave_airflow.settings import settings

if TYPE_CHECKING:
    from airflow.sdk import Context

    from weave_airflow.scan.sealing import Seal

T = TypeVar("T")


class ServerError(Exception):
    pass


def api_url() -> str:
    """The address that Airflow's own workers use, unless `[weave] api_url` gives another."""
    base = conf.get("api", "base_url", fallback="") or "/"
    if base.startswith("/"):
        base = f"http://localhost:8080{base}"
    execution = (conf.get("core", "execution_api_server_url", fallback="") or "").rstrip("/").removesuffix("/execution")
    return f"{(settings().api_url or execution or base).rstrip('/')}/weave"


def connect(timeout: float, headers: Mapping[str, str] | None = None) -> httpx.Client:
    url = api_url()
    verify = _tls() if url.startswith("https:") else False  # loading certificates takes longer than a call
    return httpx.Client(base_url=url, timeout=timeout, headers=headers, verify=verify)


def _tls() -> ssl.SSLContext:
    """Trusts and presents what Airflow's own workers do."""
    context = httpx.create_ssl_context()
    for option in ("ssl_ca_file", "ssl_cert"):
        if path := conf.get("api", option, fallback=""):
            context.load_verify_locations(path)
    if certificate := conf.get("api", "client_ssl_cert", fallback=""):
        context.load_cert_chain(certificate, conf.get("api", "client_ssl_key", fallback=None))
    return context


class TaskClient:
    def __init__(self, http: httpx.Client) -> None:
        self._http = http

    @cached_property
    def seal(self) -> Seal:
        from weave_airflow.scan.sealing import Seal

        return Seal(self.get("/internal/seal-key", str))

    def get(self, path: str, answer: type[T], **params: Any) -> T:
        return _read(self._http.get(path, params=params), answer)

    def post(self, path: str, body: object, answer: type[T]) -> T:
        content = TypeAdapter(type(body)).dump_json(body)
        return _read(self._http.post(path, content=content, headers={"Content-Type": "application/json"}), answer)


@contextmanager
def task_client(context: Context) -> Iterator[TaskClient]:
    """Proves who the task is by writing to its own XCom."""

    ti, nonce = context["ti"], secrets.token_urlsafe(32)
    key = handshake_key(str(ti.id), nonce)
    ti.xcom_push(key, True)
    try:
        with connect(300, {TASK_HEADER: str(ti.id), NONCE_HEADER: nonce}) as http:
            yield TaskClient(http)
    except httpx.TransportError as error:
        raise ServerError(f"Weave could not reach Airflow's API server ({error!r}). Check [weave] api_url.") from None
    finally:
        delete_xcom(ti, key, ti.task_id, ti.map_index)


def _read(response: httpx.Response, answer: type[T]) -> T:
    if not response.is_success:
        raise ServerError(f"Weave's route answered {response.status_code}: {response.text[:500]}")
    try:
        return TypeAdapter(answer).validate_json(response.content)
    except ValidationError:
        # The error would quote other DAGs' data into this task's log.
        raise ServerError(
            "The API server's answer is not one that this Weave understands. "
            "Install the same version of Weave there, and restart it."
        ) from None
