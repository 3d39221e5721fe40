"""Hands a message to a channel from a process of its own.

A notifier is other people's code. There it can be stopped when it hangs, and what it logs or raises, which may quote
a secret address, stays out of the API server's log.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from dataclasses import dataclass

from pydantic import TypeAdapter

from weave_airflow.alerts.notification import Notification
from weave_airflow.model.channel import Channel

_DONE = "done"
# Begins a fault after which the message is not sent again, since others have it.
PARTLY = "it was sent, but "


@dataclass(frozen=True)
class SendRequest:
    channel: Channel
    notification: Notification
    # Goes as far as it can without contacting the channel.
    rehearsal: bool = False


def run(request: SendRequest) -> str | None:
    """None if it was done, or else why not, in words that hold no secret."""
    late = f"it did not finish in {request.channel.timeout} seconds"
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=TypeAdapter(SendRequest).dump_json(request),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # Without this, Airflow's SDK does not look in the metadata database for Connections.
            env=os.environ | {"_AIRFLOW_PROCESS_CONTEXT": "server"},
            timeout=request.channel.timeout,
        )
    except subprocess.TimeoutExpired:
        return late
    except OSError as error:
        return f"its process could not start ({error.strerror})"
    said = done.stdout.decode(errors="replace")
    return None if said == _DONE else said or f"its process ended with status {done.returncode}"


def _main() -> None:
    answer = os.dup(1)
    os.dup2(2, 1)
    request = TypeAdapter(SendRequest).validate_json(sys.stdin.buffer.read())
    # If the server is killed, this must still end before the server's claim on the channel does.
    signal.alarm(request.channel.timeout + 1)

    from weave_airflow.alerts import transports

    try:
        transports.send(request.channel, request.notification, rehearsal=request.rehearsal)
        said = _DONE
    except Exception as error:  # noqa: BLE001
        said = transports.explain(error)
    os.write(answer, said.encode(errors="replace"))
    os._exit(0)  # a thread that the notifier left behind would keep the process alive


if __name__ == "__main__":
    _main()
