"""Sends a message through an Airflow notifier or to a webhook. Only the sender's process imports this."""

from __future__ import annotations

import inspect
import os
import pkgutil
import re
import smtplib
from collections.abc import Mapping
from typing import Any
from unittest.mock import patch

import httpx
import jinja2
from airflow.sdk import BaseNotifier, Connection, literal
from airflow.sdk.exceptions import AirflowNotFoundException

from weave_airflow.alerts.notification import Notification, for_slack
from weave_airflow.alerts.sender import PARTLY
from weave_airflow.model.channel import EMAIL, SLACK, SLACK_WEBHOOK, Channel
from weave_airflow.model.wording import listed


class ChannelError(Exception):
    """Its text is Weave's own, and safe to show."""


def send(channel: Channel, notification: Notification, *, rehearsal: bool) -> None:
    if channel.webhook:
        _post(_connection(channel.webhook), notification, channel.timeout, rehearsal)
    else:
        _notify(channel, notification, rehearsal)


def explain(error: BaseException) -> str:
    """Only the kinds and codes of other people's errors are kept, since their text may quote a secret."""
    if isinstance(error, ChannelError):
        return str(error)
    kind = type(error).__name__
    cause: BaseException | None = error
    for _ in range(10):
        if cause is None:
            break
        if isinstance(cause, smtplib.SMTPRecipientsRefused):
            return _refused(cause.recipients)
        if isinstance(code := getattr(cause, "smtp_code", None), int):
            return f"the mail server answered {code} ({kind})"
        if type(cause).__name__ == "SlackApiError" and (said := re.search(r"'error': '([a-z_]{1,40})'", str(cause))):
            return f"Slack answered {said[1]}"
        if said := re.search(r"Status Code: (\d{3})\b", str(cause)):
            return f"it answered with status {said[1]}"
        if isinstance(cause, ConnectionError) and cause.errno:
            return f"{os.strerror(cause.errno).lower()} ({kind})"
        last, cause = cause, cause.__cause__ or cause.__context__
    return f"it raised {kind}" + ("" if last is error else f", from {type(last).__name__}")


def _connection(conn_id: str) -> Connection:
    try:
        connection: Connection = Connection.get(conn_id)
    except AirflowNotFoundException:
        # Someone may have put an address or a token where the id belongs.
        named = f' "{conn_id}"' if re.fullmatch(r"\w{1,40}", conn_id) else " of that id"
        raise ChannelError(f"Airflow has no connection{named}") from None
    return connection


def _post(connection: Connection, notification: Notification, timeout: int, rehearsal: bool) -> None:
    host, password = (connection.host or "").strip(), (connection.password or "").strip()
    address, password = (host, password) if host else (password, "")
    if not address.lower().startswith(("http://", "https://")):
        raise ChannelError(f'the host of the connection "{connection.conn_id}" must be a whole http(s):// address')
    url = httpx.URL(address).copy_with(port=connection.port) if connection.port else httpx.URL(address)
    headers = httpx.Headers(connection.extra_dejson.get("headers"))
    if password and not connection.login:
        headers["Authorization"] = f"Bearer {password}"
    if rehearsal:
        return
    auth = (connection.login, password) if connection.login else None
    with httpx.stream(
        "POST", url, json=notification.as_document(), headers=headers, auth=auth, timeout=timeout
    ) as response:
        if not response.is_success:
            raise ChannelError(f"it answered with status {response.status_code}")


def _notify(channel: Channel, notification: Notification, rehearsal: bool) -> None:
    kind = _notifier_class(str(channel.notifier))
    lineage = {f"{base.__module__}.{base.__name__}" for base in kind.__mro__}
    # Findings reach a template as values, which Jinja does not render again.
    values = notification.as_document() | {
        "text": notification.as_text(),
        "html": notification.as_html(),
        "markdown": notification.as_markdown(),
    }
    defaults: dict[str, Any] = {}
    if EMAIL in lineage:
        defaults = {"subject": "{{ weave.subject }}", "html_content": "{{ weave.html }}"}
    elif lineage & {SLACK, SLACK_WEBHOOK}:
        values |= {name: for_slack(values[name]) for name in ("subject", "text")}
        defaults = {"text": "{{ weave.subject }}", "blocks": literal(notification.as_slack_blocks())}
        defaults |= {"unfurl_links": False, "unfurl_media": False}
    arguments = defaults | channel.arguments
    try:
        inspect.signature(kind).bind(**arguments)
        notifier = kind(**arguments)
    except TypeError as error:
        said = re.search(r"(missing a required|unexpected keyword)[ a-z-]* argument:? '\w+'", str(error))
        raise ChannelError(f"its arguments do not suit {kind.__name__}" + (f": {said[0]}" if said else "")) from None
    context: Any = {"weave": values}
    if not rehearsal:
        _require_sender(notifier, lineage)
        _call(notifier, context)
        return
    strict = notifier.get_template_env().overlay(undefined=jinja2.StrictUndefined)
    try:
        notifier.render_template_fields(context, strict)
    except jinja2.TemplateError as error:
        raise ChannelError(f"a template in its arguments is not valid ({type(error).__name__})") from None
    if notifier.template_fields and not defaults and "weave" not in str(channel.arguments):
        raise ChannelError("none of its arguments holds the message. Give one a value such as {{ weave.text }}")
    for name, value in vars(notifier).items():
        if name.endswith("conn_id") and isinstance(value, str):
            _connection(value)
    _require_sender(notifier, lineage)


def _require_sender(notifier: BaseNotifier, lineage: set[str]) -> None:
    if EMAIL in lineage and not vars(notifier)["from_email"]:
        connection = _connection(vars(notifier)["smtp_conn_id"])
        if not connection.extra_dejson.get("from_email"):
            raise ChannelError(f'it has no sender: give from_email in its arguments, or in "{connection.conn_id}"')


def _call(notifier: BaseNotifier, context: Any) -> None:
    """Where a mail server takes some recipients, the others are only returned, and Airflow's hook drops them."""
    refused: dict[str, tuple[int, bytes]] = {}
    sendmail = smtplib.SMTP.sendmail
    with patch.object(smtplib.SMTP, "sendmail", lambda *given, **named: refused.update(sendmail(*given, **named))):
        notifier(context)
    if refused:
        raise ChannelError(PARTLY + _refused(refused))


def _refused(recipients: Mapping[str, tuple[int, bytes]]) -> str:
    return f"the mail server refused {listed([f'{name} ({code})' for name, (code, _) in recipients.items()])}"


def _notifier_class(path: str) -> type[BaseNotifier]:
    try:
        kind = pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        raise ChannelError(f"{path} could not be imported. Is its provider installed?") from None
    if not (isinstance(kind, type) and issubclass(kind, BaseNotifier)):
        raise ChannelError(f"{path} is not an Airflow notifier")
    return kind
