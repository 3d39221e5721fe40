"""The API server's thread that watches the scheduler and sends alerts. All that it knows is in the database."""

from __future__ import annotations

import logging
import threading
import time
from datetime import UTC, datetime
from functools import cache

from weave_airflow.airflow_io.storage import create_session
from weave_airflow.alerts import delivery, outbox
from weave_airflow.alerts.watch import watch
from weave_airflow.db.state import NotMigratedError, require_migrated
from weave_airflow.settings import settings

LOOK_SECONDS = 10
AFTER_ERROR_SECONDS = 30
# Each send is a process that imports Airflow.
STAGGER_SECONDS = 1

log = logging.getLogger(__name__)


@cache
def start() -> None:
    threading.Thread(target=_keep_looking, name="weave-alerts", daemon=True).start()


def _keep_looking() -> None:
    sending: dict[str, threading.Thread] = {}
    caught_up = False
    while True:
        try:
            for name in _look(caught_up):
                if name not in sending or not sending[name].is_alive():
                    sending[name] = threading.Thread(target=_deliver, args=[name], name="weave-send", daemon=True)
                    sending[name].start()
                    time.sleep(STAGGER_SECONDS)
            caught_up = True
            time.sleep(min(LOOK_SECONDS, settings().alert_wait_seconds))
        except NotMigratedError as error:
            log.warning("Weave cannot send alerts. %s", error)
            time.sleep(AFTER_ERROR_SECONDS)
        except Exception:
            log.exception("Weave could not look for alerts to send. It will try again.")
            time.sleep(AFTER_ERROR_SECONDS)


def _look(caught_up: bool) -> list[str]:
    now = datetime.now(UTC)
    with create_session(scoped=False) as session:
        if not caught_up:
            require_migrated(session)
            outbox.queue(session, now)  # the channels may have changed with the restart
        watch(session, now)
        return delivery.due(session, now)


def _deliver(name: str) -> None:
    try:
        with create_session(scoped=False) as session:
            delivery.deliver(session, name)
    except Exception:
        log.exception("Weave could not send to the channel %s. It will try again.", name)
