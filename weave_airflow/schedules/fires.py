"""Which fires of a timetable or a declared event started no run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice, pairwise, takewhile
from typing import Any

from airflow.configuration import conf
from airflow.serialization.decoders import decode_timetable
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable
from croniter import CroniterBadDateError
from pendulum import DateTime, instance

from weave_airflow.model.schedule import MOST_FIRES, DeclaredEvent, Event, Span
from weave_airflow.schedules.cron import CronError, fires_after, meaning, zone_named

_NEVER = "it can never fire"


@dataclass(frozen=True, slots=True)
class Started:
    """A run in any state."""

    run_id: str
    run_after: datetime
    active: Span
    scheduled: bool = False
    event: str | None = None
    backfill: bool = False
    logical_date: datetime | None = None
    interval: tuple[datetime, datetime] | None = None
    partition: tuple[datetime | None, str | None] = (None, None)


def timetable_event(
    stored: Mapping[str, Any], saved_at: datetime, runs: Sequence[Started], now: datetime
) -> Event | None:
    """None for a DAG that no clock starts. `runs` are oldest first."""
    kind = str(stored["timetable"]["__type"]).rpartition(".")[2]
    try:
        timetable = decode_timetable(stored["timetable"])
    except Exception as error:  # noqa: BLE001
        return Event(
            kind, saved_at, incomplete_reason=f"its timetable could not be loaded here ({type(error).__name__})"
        )
    if not timetable.periodic:
        return None
    event = Event(kind, saved_at)
    try:
        event = replace(event, schedule=str(timetable.summary))
        if not conf.getboolean("scheduler", "use_job_schedule"):
            return replace(event, incomplete_reason="[scheduler] use_job_schedule is off")
        capacity = stored.get("max_active_runs") or conf.getint("core", "max_active_runs_per_dag")
        event = replace(event, busy=busy_spans([run for run in runs if not run.backfill], capacity))
        # One that works through a backlog will come to the fires that were due before its latest start.
        starts = [run.active.start for run in runs if run.scheduled and stored.get("catchup")]
        return _with_fires(event, _Fires(timetable, _restriction(stored), now), runs, max([saved_at, *starts]))
    except CroniterBadDateError:
        return replace(event, invalid=_NEVER)
    except Exception as error:  # noqa: BLE001
        return replace(event, incomplete_reason=f"its timetable raised {type(error).__name__}")


def declared_event(declared: DeclaredEvent, saved_at: datetime, runs: Sequence[Started], now: datetime) -> Event:
    event = Event(declared.cron, saved_at, declared.enabled, declared, busy=busy_spans(runs, 1))
    if declared.cron.startswith("@every"):
        return replace(event, incomplete_reason="an @every schedule fires at times that only the cluster knows")
    try:
        zone_named(declared.timezone)
        if not meaning(declared.cron)[2]:
            raise CronError(_NEVER)
    except CronError as error:
        return replace(event, invalid=str(error))
    own = [run for run in runs if run.event == declared.name]
    passed_over = []
    for earlier, later in pairwise(own):
        between = islice(fires_after(declared.cron, declared.timezone, earlier.run_after, later.run_after), MOST_FIRES)
        passed_over += [fire for fire in list(between)[:-1] if fire >= saved_at]
    since = max([saved_at, *(run.run_after for run in own)])
    pending = tuple(islice(fires_after(declared.cron, declared.timezone, since, now), MOST_FIRES))
    return replace(_after(event, own), pending=pending, passed_over=tuple(passed_over))


def busy_spans(runs: Sequence[Started], capacity: int) -> tuple[Span, ...]:
    changes = sorted([(run.active.start, 1) for run in runs] + [(run.active.end, -1) for run in runs if run.active.end])
    spans, going = [], 0
    for moment, change in changes:
        going += change
        if change > 0 and going == capacity:
            spans.append(Span(moment, None))
        elif change < 0 and going == capacity - 1 and spans:
            spans[-1] = Span(spans[-1].start, moment)
    return tuple(spans)


def _after(event: Event, own: Sequence[Started]) -> Event:
    return replace(event, last_run_id=own[-1].run_id, last_run_at=own[-1].run_after) if own else event


def _with_fires(event: Event, fires: _Fires, runs: Sequence[Started], since: datetime) -> Event:
    own = [run for run in runs if run.scheduled]
    # The scheduler starts no second run for a date that a manual run or a backfill has taken.
    taken = {run.logical_date for run in runs if run.logical_date}

    def unstarted(infos: Iterator[DagRunInfo], before: datetime | None = None) -> list[datetime]:
        due = takewhile(lambda info: before is None or info.run_after < before, islice(infos, MOST_FIRES))
        return [_plain(i.run_after) for i in due if i.run_after >= event.saved_at and i.logical_date not in taken]

    passed_over = []
    for earlier, later in pairwise(own) if event.busy else ():
        passed_over += unstarted(fires.after(earlier), later.run_after)
    pending = unstarted(fires.since(own[-1] if own else None, since))
    return replace(_after(event, own), pending=tuple(pending), passed_over=tuple(passed_over))


class _Fires:
    def __init__(self, timetable: Timetable, restriction: TimeRestriction, now: datetime) -> None:
        self._timetable, self._restriction, self._now = timetable, restriction, now

    def after(self, run: Started) -> Iterator[DagRunInfo]:
        return self._following(_info(run))

    def since(self, last: Started | None, saved_at: datetime) -> Iterator[DagRunInfo]:
        """From the last real run where that is possible, since a delta's fires hang on where they began."""
        earliest = self._restriction.earliest
        if last and (following := self._next(_info(last))) and following.run_after >= saved_at:
            return self.after(last)
        if earliest and earliest >= saved_at:
            return self._following(None)
        moment = instance(saved_at)
        if self._timetable.partitioned:
            return self._following(None, moment)
        return self._following(DagRunInfo(moment, self._timetable.infer_manual_data_interval(run_after=moment)))

    def _next(self, info: DagRunInfo | None, earliest: DateTime | None = None) -> DagRunInfo | None:
        restriction = self._restriction._replace(earliest=earliest) if earliest else self._restriction
        return self._timetable.next_dagrun_info_v2(last_dagrun_info=info, restriction=restriction)

    def _following(self, info: DagRunInfo | None, start: DateTime | None = None) -> Iterator[DagRunInfo]:
        earliest = self._restriction.earliest
        for _ in range(2 * MOST_FIRES):
            if (info := self._next(info, start)) is None or info.run_after > self._now:
                return
            if earliest is None or (info.data_interval.start if info.data_interval else info.run_after) >= earliest:
                yield info


def _info(run: Started) -> DagRunInfo:
    interval = DataInterval(*map(instance, run.interval)) if run.interval else None
    date, key = run.partition
    return DagRunInfo(instance(run.run_after), interval, instance(date) if date else None, key)


def _plain(moment: datetime) -> datetime:
    return datetime.fromtimestamp(moment.timestamp(), UTC)


def _dates(stored: Mapping[str, Any]) -> tuple[float | None, float | None]:
    """As Airflow has it: the earliest start and the latest end, of the DAG and its tasks."""
    tasks = [task["__var"] for task in stored["tasks"]]
    parts = [stored, *tasks, *(task.get("partial_kwargs", {}) for task in tasks)]
    starts, ends = (
        [value["__var"] if isinstance(value, dict) else value for part in parts if (value := part.get(key))]
        for key in ("start_date", "end_date")
    )
    return min(starts, default=None), max(ends, default=None)


def _restriction(stored: Mapping[str, Any]) -> TimeRestriction:
    start, end = (instance(datetime.fromtimestamp(each, UTC)) if each else None for each in _dates(stored))
    return TimeRestriction(start, end, catchup=True)
