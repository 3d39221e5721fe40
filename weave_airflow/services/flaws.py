"""Why a script fails as its operator sends it, whatever its database says of each statement."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from weave_airflow.analysis.sql import sending
from weave_airflow.analysis.sql.statement import Statement
from weave_airflow.collect.templates import HIDDEN, Rendered
from weave_airflow.model.definition import Script, SqlText, Work
from weave_airflow.model.study import Doubt, Fault, Objection
from weave_airflow.warehouse.link import Link


@dataclass(frozen=True, slots=True)
class SentText:
    source: SqlText
    rendered: Rendered
    statements: Sequence[Statement]


def flaws_of(texts: Sequence[SentText], script: Script, work: Work, link: Link) -> tuple[Fault, ...]:
    if work.in_house or work.hooked:
        return ()
    whys = [(why, text.source.file) for text in texts for why in _of_text(text, script, work, link)]
    if script.sending and link.database.dialect == "postgres":
        whys += [(why, None) for why in sending.refused_in_transaction([t.statements for t in texts], script.sending)]
    return tuple(Fault(Objection.SOURCE, why, file=file) for why, file in dict.fromkeys(whys))


def _of_text(sent: SentText, script: Script, work: Work, link: Link) -> Iterator[str]:
    text, dialect = sent.rendered.text, link.database.dialect or ""
    if not work.is_load:  # which takes the mark off
        yield from sending.refused_mark(text, dialect)
    if sent.rendered.has_blanks or HIDDEN in text:
        return
    if script.sending:
        yield from sending.refused_by_driver(text, sent.statements, script.sending, dialect)
    # A database that is only away for now will say it better, and the finding should not change in between.
    if isinstance(link.asker, Doubt) and not link.is_away:
        yield from sending.refused_anywhere(text.replace(sending.MARK, ""))
