from collections.abc import Iterator
from datetime import datetime

from weave_airflow.checks.rule import DagRule
from weave_airflow.model.schedule import CronJob, DeclaredEvent
from weave_airflow.model.snapshot import Context, Dag
from weave_airflow.model.verdict import Problem, Unchecked, Verdict, verdict_of
from weave_airflow.schedules.cron import CronError, meaning, same_zone


def judge(dag: Dag, context: Context) -> Verdict:
    said: list[Problem | Unchecked] = []
    for event in (each.declared for each in dag.schedules.events if each.declared):
        namespace = context.namespaces[event.place]
        if namespace.incomplete_reason:
            said.append(Unchecked(namespace.incomplete_reason, interrupted=True))
            continue
        for kind, text in _differences(event, namespace.jobs.get(event.job), context.now):
            key, details = (event.name, text), {"event": event.name, "job": event.job, "difference": kind}
            said.append(Problem(f'Its event "{event.name}" {text}.', key, details=details))
    return verdict_of(said)


def _differences(event: DeclaredEvent, job: CronJob | None, now: datetime) -> Iterator[tuple[str, str]]:
    named = f'CronJob "{event.namespace}/{event.job}"'
    if job is None:
        if event.enabled:
            yield "no_job", f"is enabled, and there is no {named}"
        return
    if event.enabled and job.suspended:
        yield "job_paused", f"is enabled, and its {named} is suspended"
    if not event.enabled and not job.suspended:
        yield "job_live", f"is disabled, and its {named} is not suspended"
    try:
        same_times = meaning(event.cron) == meaning(job.cron)
    except CronError:
        same_times = event.cron.split() == job.cron.split()
    if not same_times:
        yield "schedule", f"is set to {event.cron}, and its {named} to {job.cron}"
    try:
        same_clock = same_zone(event.timezone, job.timezone or "UTC", now)
    except CronError:
        same_clock = event.timezone == job.timezone
    if not same_clock:
        yield "timezone", f"is in the timezone {event.timezone}, and its {named} in {job.timezone or 'none'}"


RULE = DagRule(
    id="schedule.out_of_step",
    title="Scheduled event out of step with the cluster",
    checks="Each [declared event](schedules.md) against its CronJob: an enabled event with no job or a suspended one, "
    "a disabled event whose job is live, and a job with another schedule or timezone. Two spellings of one schedule "
    "agree. Where the cluster cannot be read, the DAG is unchecked.",
    leaves_out="What the job runs. A CronJob with no timezone is taken to be in UTC.",
    advice="Apply the manifest that `weave cronjob` prints, or correct the event.",
    applies=lambda dag: any(event.declared for event in dag.schedules.events),
    judge=judge,
)
