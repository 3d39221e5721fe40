"""Hands a message to a channel from a process of its own.

A notifier is other people's code. There it can be stopped when it hangs, and what it logs or raises, which may quote
a secret address, stays out of the API server's log.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from weave_airflow.alerts.notification import Notification
from weave_airflow.isolation import in_process
from weave_airflow.model.channel import Channel

# Begins a fault after which the message is not sent again, since others have it.
PARTLY = "it was sent, but "


@dataclass(frozen=True)
class SendRequest:
    channel: Channel
    notification: Notification
    # Goes as far as it can without contacting the channel.
    rehearsal: bool = False


def run(request: SendRequest) -> str | None:
    """Gives None if it was done, or else why not, in words that hold no secret."""
    seconds = request.channel.timeout
    try:
        # Without this, Airflow's SDK does not look in the metadata database for Connections.
        answers, status = in_process(send_here, request, seconds, {"_AIRFLOW_PROCESS_CONTEXT": "server"})
    except OSError as error:
        return f"its process could not start ({error.strerror})"
    if answers:
        return answers[0]
    return f"it did not finish in {seconds} seconds" if status is None else f"its process ended with status {status}"


def send_here(request: SendRequest) -> Iterator[str | None]:
    from weave_airflow.alerts import transports

    try:
        transports.send(request.channel, request.notification, rehearsal=request.rehearsal)
        yield None
    except Exception as error:  # noqa: BLE001
        yield transports.explain(error)
