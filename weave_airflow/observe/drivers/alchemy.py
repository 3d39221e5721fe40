"""SQLAlchemy's own events, for an engine whose driver Weave does not watch beneath it."""

from __future__ import annotations

from functools import partial
from typing import Any

from sqlalchemy import event

from weave_airflow.observe.drivers.driver import Driver
from weave_airflow.observe.drivers.mysql import place_of
from weave_airflow.observe.drivers.postgres import kept_parameters
from weave_airflow.observe.record import note
from weave_airflow.observe.session import Session
from weave_airflow.observe.values import Place

_OTHER_NAMES = {"postgresql": "postgres", "mariadb": "mysql"}


class _Alchemy(Driver):
    uses_sockets = True

    def place(self, connection: Any) -> Place:
        url = connection.engine.url
        engine = _OTHER_NAMES.get(url.get_backend_name(), url.get_backend_name())
        places = {
            "mysql": place_of({**url.translate_connect_args(username="user"), **url.query}),
            "postgres": Place(
                engine, url.host or "", url.port, url.database, url.username, url.password, kept_parameters(url.query)
            ),
        }
        database, _, schema = (url.database or "").partition("/")
        return places.get(engine) or Place(engine, url.host or "", url.port, database, options={"schema": schema})

    def is_open(self, connection: Any, session: Session) -> bool:
        return session.is_explicit or not connection._is_autocommit_isolation()

    def is_aborted(self, connection: Any, session: Session) -> bool:
        return session.manners.begin_joins and self.is_open(connection, session)

    def executed(self, connection: Any, cursor: Any, statement: str, *rest: Any) -> None:
        note(self.sent, connection, statement)

    def erred(self, context: Any) -> None:
        note(self.failed, context.connection)

    def listen(self, engine: Any) -> None:
        if not event.contains(engine, "after_cursor_execute", self.executed):
            event.listen(engine, "after_cursor_execute", self.executed)
            event.listen(engine, "handle_error", self.erred)
            event.listen(engine, "commit", partial(note, self.committed))
            event.listen(engine, "rollback", partial(note, self.rolled_back))


DRIVER = _Alchemy()
