"""A folder load: find rejects, work out the change, pass every gate, copy, and only then put the files in place."""

from __future__ import annotations

import json
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from urllib.parse import quote

from weave_airflow.loads.folder.file_key import WAITING_ROOM, FileKey, folders_above, stays_inside
from weave_airflow.loads.folder.folders import Folder
from weave_airflow.loads.folder.turns import turn_at
from weave_airflow.loads.terms import Attempt, InvalidLoadError, Terms
from weave_airflow.model.load import Change, LoadResult
from weave_airflow.model.wording import count, quoted

_UNSAFE, _NO_MATCH = "unsafe_path", "file_key_mismatch"
# Once it is there, the change has passed its gates and all its files have been copied.
_PLAN = f"{WAITING_ROOM}/plan"


@dataclass(frozen=True, slots=True)
class FolderLoad:
    source: Folder
    target: Folder
    rejects: Folder
    key: FileKey
    incremental: bool = False
    deletes: Sequence[str] = ()


def load(declared: FolderLoad, terms: Terms, attempt: Attempt) -> LoadResult:
    _validate(declared)
    source, target = declared.source, declared.target
    with nullcontext(lambda: None) if terms.dry_run else turn_at(target) as confirm_turn:
        if not terms.dry_run:
            _finish(target, confirm_turn)
        staged, there = source.files(), target.files()
        rejected = {
            name: _UNSAFE if size is None or not stays_inside(name) else _NO_MATCH
            for name, size in sorted(staged.items())
            if size is None or not declared.key.matches(name)
        }
        held = {name for name, size in there.items() if size is not None and declared.key.matches(name)}
        accepted = staged.keys() - rejected.keys()
        inserts = accepted - held
        updates = {
            name for name in accepted & held if staged[name] != there[name] or not source.same_bytes(name, target)
        }
        absent = (held.intersection(declared.deletes) if declared.incremental else held) - staged.keys()
        # A link that was rejected may have stood for a whole folder.
        deletes = {name for name in absent if rejected.keys().isdisjoint(folders_above(name))}
        change = Change(len(held), len(inserts), len(updates), len(deletes))
        conflicts = _conflicts(target, inserts, there)
        result = terms.judge(LoadResult(target.label, "file", change, Counter(rejected.values()), conflicts=conflicts))
        if rejected and not terms.dry_run:
            result = replace(result, rejects_in=_keep(declared, rejected, attempt))
        if result.applies:
            _publish(declared, sorted(inserts | updates), sorted(deletes), confirm_turn)
    return result


def _validate(declared: FolderLoad) -> None:
    source, target, rejects = declared.source, declared.target, declared.rejects
    if not source.exists():
        # Taken for an empty one, it would delete every file.
        raise InvalidLoadError(f'The source "{source.label}" is not a folder that exists.')
    if target.is_file():
        raise InvalidLoadError(f'The target "{target.label}" is a file, not a folder.')
    for one, other in ((source, target), (source, rejects), (target, rejects)):
        if one.overlaps(other):
            raise InvalidLoadError(
                f'"{one.label}" and "{other.label}" overlap. The source, the target and the rejects need a folder each.'
            )
    if strays := [str(name) for name in declared.deletes if not (isinstance(name, str) and declared.key.matches(name))]:
        raise InvalidLoadError(f"deletes may name only files inside the target that match file_key: {quoted(strays)}.")


def _conflicts(target: Folder, inserts: Collection[str], there: Mapping[str, int | None]) -> tuple[str, ...]:
    """Writing through a link would leave the target, and writing over a folder would fail halfway."""
    in_the_way = {place for name in inserts for place in (name, *folders_above(name)) if place in there}
    if target.is_local:
        in_the_way |= {name for name in inserts if target.has_folder(name)}
    if not in_the_way:
        return ()
    return (
        f"write over or through {count(len(in_the_way), 'other path')} of the target: {quoted(sorted(in_the_way))}",
    )


def _keep(declared: FolderLoad, rejected: Mapping[str, str], attempt: Attempt) -> str:
    """Laid out as Airflow's logs are. What has an unsafe path is listed, and not followed."""
    whose = {"dag_id": attempt.dag_id, "run_id": attempt.run_id, "task_id": attempt.task_id}
    whose |= {"map_index": str(attempt.map_index)} if attempt.map_index >= 0 else {}
    place = "/".join(f"{key}={quote(value, safe=':+')}" for key, value in whose.items())
    declared.rejects.keep_as_private_as(declared.target, place.partition("/")[0])
    declared.rejects.delete_folder(place)
    declared.rejects.write(f"{place}/reasons.json", json.dumps(rejected, indent=2))
    for name, reason in rejected.items():
        if reason == _NO_MATCH:
            declared.source.copy(name, declared.rejects, f"{place}/files/{name}")
    return f"{declared.rejects.label}/{place}"


def _publish(declared: FolderLoad, writes: Sequence[str], deletes: Sequence[str], confirm: Callable[[], None]) -> None:
    target, batch = declared.target, uuid.uuid4().hex
    try:
        # Numbered, so that no reader's glob finds them. The batch's id keeps a load that lost its turn out of the way.
        waiting = {f"{batch}-{number}": name for number, name in enumerate(writes)}
        for number, name in waiting.items():
            declared.source.copy(name, target, f"{WAITING_ROOM}/{number}")
        if writes or deletes:
            confirm()
            target.write(f"{_PLAN}.new", json.dumps({"moves": waiting, "deletes": deletes}))
            target.move(f"{_PLAN}.new", _PLAN)
    finally:
        _finish(target, confirm)


def _finish(target: Folder, confirm: Callable[[], None]) -> None:
    """Carries out the plan in the target, whichever load left it, and clears away what waits without one."""
    confirm()
    if text := target.read(_PLAN):
        plan, waiting = json.loads(text), set(target.names_in(WAITING_ROOM))
        for number, name in plan["moves"].items():
            if number in waiting and stays_inside(name):
                confirm()
                target.move(f"{WAITING_ROOM}/{number}", name)
        for name in filter(stays_inside, plan["deletes"]):
            confirm()
            target.delete(name)
    target.delete_folder(WAITING_ROOM)
