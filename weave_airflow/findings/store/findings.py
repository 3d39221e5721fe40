"""Outcomes and their findings."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy import and_, bindparam, case, delete, func, or_, select, true, update
from sqlalchemy.orm import Session

from weave_airflow.airflow_io.storage import among
from weave_airflow.checks.catalogue import FILE_RULES
from weave_airflow.checks.obstacles import OBSTACLES
from weave_airflow.db.bulk import insert_all
from weave_airflow.db.state import for_each, take_turn
from weave_airflow.db.tables import finding, known, outcome, parse, read_mark, schedule, snooze, tally
from weave_airflow.findings.store import acceptances, snoozes, tallies
from weave_airflow.findings.store.rows import (
    DATED,
    ITS_DATE,
    as_finding,
    as_others,
    as_row,
    findings_in,
    others_in,
    shared_rows,
)
from weave_airflow.model.finding import Answer, Finding, Outcome, Tier, stable_id
from weave_airflow.model.verdict import Confidence

# A DAG and a family.
Key = tuple[str, str]

IS_BROKEN_FILE = and_(finding.c.rule.in_(FILE_RULES), finding.c.tier == Tier.HIGH)
# A tally goes by these, so it is counted again when they change.
_SORTING = stable_id(*(each.name + each.pattern for each in OBSTACLES))
_IS_OPEN = finding.c.resolved_at.is_(None)
_IS_OPEN_PROBLEM = finding.c.tier.in_((Tier.HIGH, Tier.LOW))
_BY_KEY = and_(outcome.c.dag_id == bindparam("dag"), outcome.c.family == bindparam("of"))


def publish(session: Session, outcomes: Iterable[Outcome]) -> int:
    """Stores the outcomes that are newer than what is held, and says how many. The caller commits."""
    take_turn(session)
    newest = {(new.dag_id, new.family): new for new in sorted(outcomes, key=lambda new: new.as_of)}
    dated = select(outcome.c.dag_id, outcome.c.family, outcome.c.as_of, outcome.c.digest)
    rows = session.execute(dated.where(outcome.c.dag_id.in_({dag_id for dag_id, _ in newest})))
    held = {(row.dag_id, row.family): row for row in rows}
    fresh = {key: new for key, new in newest.items() if key not in held or held[key].as_of < new.as_of}
    fresh = acceptances.left_out_of(session, fresh)
    digests = {key: _digest(new) for key, new in fresh.items()}
    same = {key for key in fresh.keys() & held.keys() if held[key].digest == digests[key]}
    _redate(session, [(key, fresh[key].as_of) for key in same])
    kept = [{"dag": key[0], "of": key[1], **_keeping(fresh[key])} for key in same]
    for_each(session, update(outcome).where(_BY_KEY), kept)
    if changed := {key: new for key, new in fresh.items() if key not in same}:
        _replace(session, changed, digests)
    snoozes.end_those_past(session, fresh.values())
    return len(fresh)


def confirm(session: Session, kept: Mapping[str, Mapping[str, str]], as_of: datetime) -> None:
    """By family and DAG, the fingerprints that were still right at that time. The caller commits."""
    take_turn(session)
    older = select(outcome.c.dag_id, outcome.c.family, outcome.c.fingerprint).where(outcome.c.as_of < as_of)
    rows = session.execute(older.where(outcome.c.family.in_(kept), outcome.c.fingerprint.is_not(None)))
    _redate(session, [((dag_id, family), as_of) for dag_id, family, its in rows if kept[family].get(dag_id) == its])


def expire(session: Session, family: str, dag_ids: Collection[str]) -> None:
    """Has the next scan judge these again. The caller commits."""
    its = update(outcome).where(outcome.c.family == family, outcome.c.dag_id.in_(dag_ids))
    session.execute(its.values(expires_at=None))


def fingerprints(session: Session, dag_ids: Collection[str], now: datetime) -> dict[str, dict[str, str]]:
    """By DAG and family, those of the outcomes that have not expired."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    query = select(outcome.c.dag_id, outcome.c.family, outcome.c.fingerprint).where(outcome.c.expires_at > now)
    for dag_id, family, its in session.execute(query.where(among(outcome.c.dag_id, dag_ids))):
        found[dag_id][family] = its
    return found


def fault_stamps(session: Session, dag_ids: Collection[str], family: str) -> dict[str, str]:
    """By DAG, something that changes whenever `faulty_writes` or the open ones among them do."""
    figures = (func.count(), func.count(finding.c.tier), func.max(finding.c.happened_at), func.max(finding.c.id))
    sure = (
        finding.c.family == family,
        finding.c.confidence == Confidence.HIGH.value,
        finding.c.answer == Answer.PROBLEM.value,
    )
    query = select(finding.c.dag_id, *figures).where(*sure, among(finding.c.dag_id, dag_ids))
    return {row[0]: str(row[1:]) for row in session.execute(query.group_by(finding.c.dag_id))}


def _keeping(new: Outcome) -> dict[str, Any]:
    return {"fingerprint": new.fingerprint, "expires_at": new.expires_at if new.fingerprint else None}


def _digest(new: Outcome) -> str:
    said = [(f.id, f.text, f.confidence, f.interrupted, f.evidence, f.happened_at) for f in new.findings]
    whole = (new.failed, new.task_ids, sorted(new.covered), sorted(new.unchecked), said)
    besides = (sorted(new.wrote_nothing), sorted(new.by_names), new.remembered)
    return hashlib.blake2b(ascii((whole, besides, _SORTING)).encode(), digest_size=16).hexdigest()


def _redate(session: Session, dates: Iterable[tuple[Key, datetime]]) -> None:
    """A problem that is only upheld was last seen before its outcome's date, and stays so."""
    alike: dict[tuple[str, datetime], list[str]] = defaultdict(list)
    for (dag_id, family), as_of in dates:
        alike[family, as_of].append(dag_id)
    for (family, as_of), dag_ids in alike.items():
        seen = (finding.c.family == family, finding.c.dag_id.in_(dag_ids), _IS_OPEN_PROBLEM)
        session.execute(update(finding).where(*seen, finding.c.last_seen == ITS_DATE).values(last_seen=as_of))
        its = (outcome.c.family == family, outcome.c.dag_id.in_(dag_ids))
        session.execute(update(outcome).where(*its).values(as_of=as_of))


def _replace(session: Session, fresh: Mapping[Key, Outcome], digests: Mapping[Key, str]) -> None:
    dag_ids = {dag_id for dag_id, _ in fresh}
    held = {(old.dag_id, old.family): old for old in load(session, dag_ids)}
    fresh = {
        key: replace(new, remembered=held[key].remembered) if new.failed and key in held else new
        for key, new in fresh.items()
    }
    replaced = [{"dag": dag_id, "of": family} for dag_id, family in fresh.keys() & held.keys()]
    for_each(session, delete(outcome).where(_BY_KEY), replaced)
    insert_all(session, outcome, [_outcome_row(new) | {"digest": digests[key]} for key, new in fresh.items()])

    tallies.save(session, (held | fresh).values())

    seen_again, appeared, gone, unchecked = [], [], [], list[dict[str, Any]]()
    for key, new in fresh.items():
        earlier = {old.id: old for old in held[key].findings} if key in held else {}
        began = {(old.fault, old.about.cause): old.began_at for old in earlier.values() if old.began_at}
        unjudged = []
        for found in new.findings:
            old = earlier.pop(found.id, None)
            if found.answer is Answer.UNCHECKED:
                unjudged.append(replace(found, first_seen=old.first_seen) if old else found)
                continue
            if found.happened_at:
                before = began.get((found.fault, found.about.cause), found.happened_at)
                found = replace(found, began_at=min(before, found.happened_at))
            if old:
                seen_again.append(as_row(found, new) | {"key": found.id})
            else:
                appeared.append(as_row(found, new) | {"id": found.id, "first_seen": new.as_of})
        ended = [old for old in earlier.values() if not new.upholds(old)]
        gone += [{"key": old.id, "resolved_at": new.as_of} for old in ended if old.answer is Answer.PROBLEM]
        unchecked += shared_rows(unjudged, new)
        unchecked += shared_rows((old for old in ended if old.answer is Answer.UNCHECKED), new, new.as_of)

    by_id = finding.c.id == bindparam("key")
    for_each(session, update(finding).where(by_id), seen_again)
    for_each(session, update(finding).where(by_id).values(tier=None), gone)
    # What is unchecked is written anew, since its tasks may now share other rows.
    of_outcome = (finding.c.dag_id == bindparam("dag"), finding.c.family == bindparam("of"))
    for_each(session, delete(finding).where(*of_outcome, finding.c.tier == Tier.UNCHECKED), replaced)
    # A problem that was fixed and has come back is news again, to those who read it the first time too.
    was_resolved = select(finding.c.id).where(by_id, finding.c.answer == Answer.PROBLEM.value)
    left = set(session.scalars(select(finding.c.id).where(finding.c.dag_id.in_(dag_ids))))
    keys = [{"key": row["id"]} for row in (*appeared, *unchecked) if row["id"] in left]
    for_each(session, delete(read_mark).where(read_mark.c.finding_id.in_(was_resolved)), keys)
    _pass_on(session, [each["key"] for each in keys], left.union(row["id"] for row in unchecked))
    for_each(session, delete(finding).where(by_id), keys)
    insert_all(session, finding, appeared)
    insert_all(session, finding, unchecked)


def _pass_on(session: Session, ids: Collection[str], taken: set[str]) -> None:
    """These resolved rows are about to go, and one that is shared goes on under another of its findings' ids."""
    shared = select(finding.c.id, finding.c.others).where(finding.c.id.in_(ids), finding.c.others.is_not(None))
    for row in session.execute(shared).all() if ids else ():
        if rest := [each for each in others_in(row.others) if each[1] not in taken]:
            taken.add(rest[0][1])
            first = {"task_id": rest[0][0], "id": rest[0][1], "others": as_others(rest[1:]), "subjects": len(rest)}
            session.execute(update(finding).where(finding.c.id == row.id).values(first))


def load(session: Session, dag_ids: Collection[str], *, only_broken_files: bool = False) -> list[Outcome]:
    """The outcomes held for these DAGs, with their open findings."""
    # Outcomes first: a scan published between the two reads then shows its problems, and never an unearned pass.
    rows = session.execute(select(outcome).where(outcome.c.dag_id.in_(dag_ids))).all()
    found: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    wanted = IS_BROKEN_FILE if only_broken_files else _IS_OPEN
    dates = {(row.dag_id, row.family): row.as_of for row in rows}
    for row in session.execute(select(finding).where(finding.c.dag_id.in_(dag_ids), wanted)):
        key = (row.dag_id, row.family)
        found[key] += findings_in(row, dates.get(key) if row.tier == Tier.UNCHECKED else None)
    return [
        Outcome(
            row.dag_id,
            row.family,
            row.as_of,
            tuple(row.task_ids),
            frozenset(row.covered),
            frozenset(row.unchecked),
            tuple(found[row.dag_id, row.family]),
            row.failed,
            wrote_nothing=frozenset(row.wrote_nothing or ()),
            by_names=frozenset(row.by_names or ()),
            remembered=row.remembered or {},
        )
        for row in rows
    ]


def remembered(session: Session, dag_ids: Collection[str]) -> dict[tuple[str, str], dict[str, int]]:
    """By DAG and task, what each rule kept."""
    found: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for row in session.execute(select(outcome.c.dag_id, outcome.c.remembered).where(outcome.c.dag_id.in_(dag_ids))):
        for task_id, figures in (row.remembered or {}).items():
            found[row.dag_id, task_id] |= figures
    return found


def by_ids(session: Session, ids: Collection[str]) -> dict[str, Finding]:
    """Resolved ones too."""
    return {each.id: each for each, _ in _with_ids(session, ids)}


def _with_ids(session: Session, ids: Collection[str]) -> list[tuple[Finding, bool]]:
    """Each with whether it is open. The open ones come last, since an unchecked one may be in a resolved row too."""
    wanted = set(ids)
    rows = session.execute(select(*DATED).where(finding.c.id.in_(wanted))).all()
    if sought := wanted - {row.id for row in rows if row.resolved_at is None or row.answer == Answer.PROBLEM.value}:
        is_likely = (
            or_(*(finding.c.others.contains(each, autoescape=True) for each in sought)) if len(sought) <= 20 else true()
        )
        shared = session.execute(select(finding.c.id, finding.c.others).where(finding.c.others.is_not(None), is_likely))
        firsts = [row.id for row in shared if any(id_ in sought for _, id_ in others_in(row.others))]
        rows = [*rows, *session.execute(select(*DATED).where(finding.c.id.in_(firsts)))]
    found = [(each, row.resolved_at is None) for row in rows for each in findings_in(row) if each.id in wanted]
    return sorted(found, key=lambda pair: pair[1])


def open_problems(session: Session, dag_ids: Collection[str] | None = None) -> list[Finding]:
    """Of these DAGs, or of all."""
    every = select(finding).where(_IS_OPEN_PROBLEM)
    if dag_ids is None:
        return [as_finding(row) for row in session.execute(every)]
    wanted = set(dag_ids)
    rows = session.execute(every.where(among(finding.c.dag_id, wanted)))
    return [as_finding(row) for row in rows if row.dag_id in wanted]


def faulty_writes(session: Session, dag_ids: Collection[str], family: str) -> dict[str, set[tuple[str, datetime]]]:
    """By DAG, the task and time of each high-confidence problem, resolved ones too."""
    sure = (
        finding.c.family == family,
        finding.c.confidence == Confidence.HIGH.value,
        finding.c.happened_at.is_not(None),
    )
    found = defaultdict(set)
    when = select(finding.c.dag_id, finding.c.task_id, finding.c.happened_at)
    for dag_id, task_id, at in session.execute(when.where(finding.c.dag_id.in_(dag_ids), *sure)):
        found[dag_id].add((task_id, at))
    return found


def resolve(session: Session, ids: Collection[str], now: datetime) -> None:
    """Closes problems ahead of the next scan."""
    _unsettle(session, ids)
    session.execute(update(finding).where(finding.c.id.in_(ids)).values(resolved_at=now, tier=None))


def reopen(session: Session, ids: Collection[str]) -> None:
    _unsettle(session, ids)
    for found in by_ids(session, ids).values():
        session.execute(update(finding).where(finding.c.id == found.id).values(resolved_at=None, tier=found.tier.value))


def _unsettle(session: Session, ids: Collection[str]) -> None:
    """What is stored will no longer be what the last scan said, so the next is stored even if it says the same."""
    take_turn(session)
    dag_ids = select(finding.c.dag_id).where(finding.c.id.in_(ids))
    session.execute(update(outcome).where(outcome.c.dag_id.in_(dag_ids)).values(digest="", expires_at=None))


def resolved_since(session: Session, dag_id: str, scan: datetime) -> list[Finding]:
    """What a scan resolves is dated at that scan."""
    rows = session.execute(select(finding).where(finding.c.dag_id == dag_id, finding.c.resolved_at > scan))
    return [as_finding(row) for row in rows]


def about_tables(session: Session, dag_ids: Collection[str], families: Collection[str]) -> list[Finding]:
    """The open problems of these families that point at a table or a task."""
    wanted = (_IS_OPEN_PROBLEM, finding.c.dag_id.in_(dag_ids), finding.c.family.in_(families))
    found = map(as_finding, session.execute(select(finding).where(*wanted)))
    return [each for each in found if each.about.table_id or each.about.input_id or each.task_id]


def oldest_reading(session: Session) -> datetime | None:
    moment: datetime | None = session.scalar(select(func.min(outcome.c.as_of)))
    return moment


def forget_other_dags(session: Session, dag_ids: Collection[str], now: datetime) -> bool:
    """Resolves the findings of DAGs that have left the deployment, and says whether any has."""
    take_turn(session)
    left = update(finding).where(finding.c.dag_id.not_in(dag_ids), _IS_OPEN)
    session.execute(left.values(resolved_at=now, tier=None))
    deletes = (
        delete(table).where(table.c.dag_id.not_in(dag_ids))
        for table in (outcome, tally, parse, known, schedule, snooze)
    )
    return sum(session.connection().execute(each).rowcount for each in deletes) > 0


def is_open(session: Session, finding_id: str) -> bool:
    return any(is_still for _, is_still in _with_ids(session, [finding_id]))


def last_judged(session: Session, dag_ids: Collection[str]) -> dict[str, datetime]:
    """Dates the oldest verdict of each family whose last scan of these DAGs finished."""
    rows = session.execute(
        select(outcome.c.family, func.min(outcome.c.as_of))
        .where(outcome.c.dag_id.in_(dag_ids))
        .group_by(outcome.c.family)
        .having(func.count(case((outcome.c.failed, 1))) == 0)
    )
    return {row[0]: row[1] for row in rows}


def with_broken_files(session: Session) -> set[str]:
    return set(session.scalars(select(finding.c.dag_id).where(IS_BROKEN_FILE)))


def _outcome_row(new: Outcome) -> dict[str, Any]:
    return {
        "dag_id": new.dag_id,
        "family": new.family,
        "as_of": new.as_of,
        "failed": new.failed,
        "task_ids": list(new.task_ids),
        "covered": sorted(new.covered),
        "unchecked": sorted(new.unchecked),
        "wrote_nothing": sorted(new.wrote_nothing),
        "by_names": sorted(new.by_names),
        "remembered": new.remembered,
        **_keeping(new),
    }
