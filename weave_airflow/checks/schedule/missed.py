from collections.abc import Iterator
from datetime import datetime

from weave_airflow.checks.rule import DagRule
from weave_airflow.checks.schedule.events import each_live_event, has_events
from weave_airflow.model.schedule import GRACE, MOST_FIRES, Event
from weave_airflow.model.snapshot import Context, Dag
from weave_airflow.model.verdict import About, Problem
from weave_airflow.model.wording import count, moment

_WHY = {
    "scheduler_down": "The scheduler was down.",
    "not_parsed": "Airflow no longer parses the DAG.",
    "never_fired": "The cluster never fired it.",
    "job_failed": "The cluster fired it, and its job failed.",
    "job_started_nothing": "The cluster fired it, and its job has started no run.",
}


def judge(event: Event, dag: Dag, context: Context) -> Iterator[Problem]:
    missed = _missed(event, context.now)
    if not missed:
        return
    why = _why(event, missed, dag, context)
    at_least = len(event.pending) == MOST_FIRES
    if event.last_run_at and event.last_run_at >= event.saved_at:
        anchor = str(event.last_run_id)
        since = f'since it last started a run, "{event.last_run_id}" on {moment(event.last_run_at)}'
    else:
        anchor, since = event.saved_at.isoformat(), f"since it was saved or unpaused on {moment(event.saved_at)}"
    text = (
        f"Its {event.label} has come due {'at least ' * at_least}{count(len(missed), 'time')} without starting a run "
        f"{since}. The first was due on {moment(missed[0])}. {_WHY.get(why or '', '')}"
    )
    details = {"event": event.name or None, "missed": len(missed), "at_least": at_least, "why": why}
    details["first_due"] = missed[0].isoformat()
    about = About(cause="Airflow's scheduler was down" if why == "scheduler_down" else None)
    # The reason is no part of its id, since it is lost whenever the cluster cannot be read.
    yield Problem(text.rstrip(), (event.name, anchor), about, details)


def _missed(event: Event, now: datetime) -> list[datetime]:
    due = [fire for fire in event.pending if fire + GRACE <= now]
    free = [fire for fire in due if not event.came_during_a_run(fire)]
    if free or event.declared:
        return free
    # The scheduler starts the last of them when there is room, so it is at fault once there has been room a while.
    return [] if any(span.end is None or span.end + GRACE > now for span in event.busy) else due[-1:]


def _why(event: Event, missed: list[datetime], dag: Dag, context: Context) -> str | None:
    if dag.stale:
        return "not_parsed"
    if event.declared is None:
        was_up = any(
            span.holds(fire) or span.holds(fire + GRACE) for fire in missed for span in dag.schedules.scheduler_up
        )
        return None if was_up else "scheduler_down"
    namespace = context.namespaces.get(event.declared.place)
    if namespace is None or namespace.incomplete_reason:
        return None
    job = namespace.jobs.get(event.declared.job)
    if job is None or job.last_fired_at is None or job.last_fired_at < missed[0]:
        return "never_fired"
    return "job_failed" if job.last_failed_at and job.last_failed_at >= missed[0] else "job_started_nothing"


RULE = DagRule(
    id="schedule.missed",
    title="Scheduled run did not start",
    checks="That every fire since an event last started a run has started one. Fires come from the DAG's own "
    "timetable, or a [declared event](schedules.md), in its timezone, and are judged 15 minutes after they were due. "
    "Where it can, the finding says whether the scheduler was down, the cluster never fired, or the job failed. It "
    "stays one finding until the event starts a run or is changed.",
    leaves_out="Fires before the last run that the event started, before its schedule last changed or the DAG was last "
    "unpaused, outside the DAG's start and end dates, or during a run (`schedule.overlap`). Paused DAGs, and schedules "
    "that no clock drives: `@once`, `@continuous` and assets. Fires are counted up to 500.",
    advice="Start the scheduler, or look at the CronJob and its last job's log.",
    applies=has_events,
    silent_when_paused=True,
    judge=each_live_event(judge),
)
