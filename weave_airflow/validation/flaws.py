"""Why a script fails as its operator sends it, whatever its database says of each statement."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from weave_airflow.engines.link import Link
from weave_airflow.lineage.templates import HIDDEN, Rendered
from weave_airflow.model.analysis import ErrorKind, SqlError, Unverified
from weave_airflow.model.definition import Script, SqlText, TaskDefinition
from weave_airflow.sql import slips
from weave_airflow.sql.statement import Statement


@dataclass(frozen=True, slots=True)
class SentText:
    source: SqlText
    rendered: Rendered
    statements: Sequence[Statement]


def flaws_of(texts: Sequence[SentText], script: Script, definition: TaskDefinition, link: Link) -> tuple[SqlError, ...]:
    if definition.in_house or definition.hooked:
        return ()
    whys = [(why, text.source.file) for text in texts for why in _of_text(text, script, definition, link)]
    if script.sending and link.database.dialect == "postgres":
        whys += [(why, None) for why in slips.refused_in_transaction([t.statements for t in texts], script.sending)]
    return tuple(SqlError(ErrorKind.SOURCE, why, file=file) for why, file in dict.fromkeys(whys))


def _of_text(sent: SentText, script: Script, definition: TaskDefinition, link: Link) -> Iterator[str]:
    text, dialect = sent.rendered.text, link.database.dialect or ""
    if not definition.is_load:  # which takes the mark off
        yield from slips.refused_mark(text, dialect)
    if sent.rendered.has_blanks or HIDDEN in text:
        return
    if script.sending:
        yield from slips.refused_by_driver(text, sent.statements, script.sending, dialect)
    # A database that is only away for now will say it better, and the finding should not change in between.
    if isinstance(link.compiler, Unverified) and not link.is_away:
        yield from slips.refused_anywhere(text.replace(slips.MARK, ""))
