"""The commands' way into Airflow's database."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from airflow.utils.session import create_session
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from weave_airflow.cli.console import CommandError
from weave_airflow.services.reports import NotFoundError
from weave_airflow.store.state import NotMigratedError, require_migrated


@contextmanager
def database() -> Iterator[Session]:
    try:
        with create_session(scoped=False) as session:
            require_migrated(session)
            yield session
    except (NotMigratedError, NotFoundError) as error:
        raise CommandError(str(error)) from None
    except DBAPIError as error:
        cause = str(error.orig).strip().partition("\n")[0]
        raise CommandError(f"Airflow's metadata database could not be used: {cause}") from None
