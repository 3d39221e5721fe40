"""Which of an operator's fields hold its SQL, its connection and its tables."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


def _listed(value: Any) -> Any:
    return (value,) if isinstance(value, str) else value


Fields = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class OperatorMap(BaseModel):
    """Each value names a field of the operator. Its SQL runs first, then its tables are read and written."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    conn_id: str = "conn_id"
    database: str = "database"
    # Put in front of a table's name.
    table_schema: str | None = None
    sql: Fields = ()
    reads: Fields = ()
    replaces: Fields = ()
    appends: Fields = ()
    clears: Fields = ()
    drops: Fields = ()
