"""Takes rows' values and errors' texts out of what is stored, and adds the key that seals a scan's XCom."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

from weave_airflow.model.binning import Quantiles, binned
from weave_airflow.model.measurement import Sketch
from weave_airflow.model.shift import deciles

revision = "0002"
down_revision = "0001"

_MEDIANS = re.compile(r" Their median went from [-+\d,.e]+ to [-+\d,.e]+\.")
_IMPORT_ERROR = re.compile(r"It does not import: ([A-Z]\w*(?=[:.]))?.*", re.DOTALL)


def upgrade() -> None:
    """Each step leaves alone what it has done before, since MySQL cannot roll a half-done migration back."""
    _rewrite("weave_measurement", ["counts", "sketches"], lambda row: map(_rebinned, (row.counts, row.sketches)))
    # What has not been taken in yet. Airflow 3.4 renames the first table, and 3.2 lacks the last.
    for name, key in (
        ("xcom", "weave_measurement"),
        ("xcom_v1", "weave_measurement"),
        ("task_state_store", "weave.before"),
    ):
        if sa.inspect(op.get_bind()).has_table(name):
            _rewrite(name, ["value"], lambda row: [_rebinned(row.value)], key=key)
    _rewrite("weave_finding", ["text", "evidence"], _rounded_finding, rule="data.spread")
    _rewrite("weave_finding", ["text"], lambda row: [_without_error_text(row.text)], rule="config.import")
    _rewrite("weave_alert", ["message"], lambda row: [_MEDIANS.sub("", row.message)], rule="data.spread")
    _rewrite("weave_alert", ["message"], lambda row: [_without_error_text(row.message)], rule="config.import")
    if op.get_bind().dialect.name == "mysql":
        _widen_on_mysql()
    op.add_column("weave_state", sa.Column("seal_key", sa.String(64)))


def _widen_on_mysql() -> None:
    texts = [("weave_measurement", name) for name in ("counts", "sketches", "observed")]
    for table, column in (*texts, ("weave_parse", "parsed"), ("weave_finding", "text"), ("weave_alert", "message")):
        op.alter_column(table, column, type_=mysql.LONGTEXT(), existing_nullable=column in ("sketches", "observed"))
    for table in ("weave_snooze", "weave_read_mark", "weave_message"):
        op.alter_column(table, "user_name", type_=sa.String(512, collation="utf8mb4_bin"), existing_nullable=False)


def _rewrite(name: str, columns: Sequence[str], new: Callable[[Any], Any], **where: str) -> None:
    """A row at a time, since one may take megabytes."""
    connection = op.get_bind()
    # MariaDB shows JSON as text.
    known = [sa.Column("evidence", sa.JSON)] if name == "weave_finding" else []
    table = sa.Table(name, sa.MetaData(), *known, autoload_with=connection, resolve_fks=False)
    chosen = sa.select(*table.primary_key).filter_by(**where)
    if name == "weave_measurement":
        chosen = chosen.where(table.c.sketches.is_not(None) | table.c.counts.contains('"values"'))
    for key in connection.execute(chosen).all():
        its = [column == value for column, value in zip(table.primary_key, key, strict=True)]
        if row := connection.execute(sa.select(table).where(*its)).first():
            connection.execute(sa.update(table).where(*its).values(dict(zip(columns, new(row), strict=True))))


def _rebinned(text: Any) -> Any:
    """Of JSON, or of JSON inside a JSON string. Anything else is a custom XCom backend's reference."""
    if not isinstance(text, str) or not text.startswith(("{", '"')):
        return text
    value = json.loads(text, object_hook=_as_bins)
    return json.dumps(_rebinned(value), separators=(",", ":"), ensure_ascii=False)


def _as_bins(value: dict[str, Any]) -> dict[str, Any]:
    if value.keys() == {"count", "values"} and isinstance(value["count"], int):
        return asdict(binned(Quantiles(value["count"], tuple(value["values"]))))
    return value


def _rounded_finding(row: Any) -> tuple[str, dict[str, Any]]:
    """Its drawing is made again where both sketches are still held."""
    if "column" not in row.evidence:
        return row.text, row.evidence
    evidence = {key: value for key, value in row.evidence.items() if key not in ("before", "after")}
    held = sa.text("SELECT sketches FROM weave_measurement WHERE dag_id = :dag AND run_id = :run AND task_id = :task")
    its = {"dag": row.dag_id, "run": evidence["run_id"], "task": row.task_id}
    texts = op.get_bind().scalars(held, its).all()
    versions = json.loads(texts[0]).get(evidence["table_id"], ()) if len(texts) == 1 and texts[0] else ()
    sketches = [Sketch(**found) for each in versions if each and (found := each["sketches"].get(evidence["column"]))]
    if len(sketches) == 2 and all(sketch.edges for sketch in sketches):
        evidence |= {"before": deciles(sketches[0]), "after": deciles(sketches[1])}
    return _MEDIANS.sub("", row.text), evidence


def _without_error_text(text: str) -> str:
    return _IMPORT_ERROR.sub(lambda found: f"It does not import, with {found[1] or 'an error'}.", text)
