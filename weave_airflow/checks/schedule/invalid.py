from weave_airflow.checks.rule import DagRule
from weave_airflow.checks.schedule.events import has_events
from weave_airflow.model.snapshot import Context, Dag
from weave_airflow.model.verdict import Problem, Unchecked, Verdict, verdict_of


def judge(dag: Dag, context: Context) -> Verdict:
    return verdict_of(
        Problem(
            f"Its {event.label} is not valid: {event.invalid}.",
            (event.name, event.schedule, event.invalid),
            details={"event": event.name or None, "schedule": event.schedule},
        )
        if event.invalid
        else Unchecked(str(event.incomplete_reason))
        for event in dag.schedules.events
        # A new DAG is paused, and that is the best time to hear of it.
        if (event.enabled or not event.declared) and (event.invalid or event.incomplete_reason)
    )


RULE = DagRule(
    id="schedule.invalid",
    title="Schedule not valid",
    checks="That a DAG's timetable can ever fire, which `0 0 30 2 *` cannot; and that each enabled "
    "[declared event](schedules.md) has a cron and a timezone that Kubernetes accepts and that can fire.",
    leaves_out="A DAG whose own cron cannot be read does not import, and `config.import` reports that. A schedule that "
    "has passed its end date is valid.",
    advice="Correct the schedule.",
    applies=has_events,
    judge=judge,
)
