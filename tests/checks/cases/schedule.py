"""tests/schedules has the same rules on real timetables, runs and a cluster."""

from datetime import timedelta

from tests.checks.cases import Case
from tests.support.values import NOW
from weave_airflow.model.schedule import CronJob, DeclaredEvent, Event, Namespace, Schedules, Span
from weave_airflow.model.snapshot import Dag

HOUR = timedelta(hours=1)
NIGHTLY = DeclaredEvent("nightly", "0 2 * * *", "UTC", True, None, "job", "default", "k8s")


def scheduled(paused=False, **fields):
    return Dag("sales", schedules=Schedules((Event("0 2 * * *", NOW - 48 * HOUR, **fields),), paused))


def beside(expected, **fields):
    namespaces = {NIGHTLY.place: Namespace(**fields)}
    return Case(
        "schedule.out_of_step",
        scheduled(declared=NIGHTLY),
        expected,
        lambda f: f.evidence.get("difference", "unchecked"),
        namespaces=namespaces,
    )


DURING_A_RUN = scheduled(pending=(NOW - HOUR,), busy=(Span(NOW - 2 * HOUR, None),))

CASES = [
    Case("schedule.invalid", scheduled(), []),
    Case("schedule.invalid", scheduled(invalid="it can never fire"), ["high"]),
    Case("schedule.invalid schedule.missed", scheduled(incomplete_reason="why"), ["unchecked: why"] * 2),
    Case("schedule.missed", scheduled(pending=(NOW - HOUR / 4,)), ["high"], name="fifteen minutes late"),
    Case("schedule.missed", scheduled(pending=(NOW - HOUR / 5,)), [], name="twelve minutes late"),
    Case("schedule.missed", scheduled(paused=True, pending=(NOW - HOUR,)), [], name="paused"),
    Case("schedule.missed", DURING_A_RUN, [], name="due during a run"),
    Case("schedule.overlap", DURING_A_RUN, ["high"]),
    Case("schedule.overlap", scheduled(pending=(NOW - HOUR,)), []),
    beside([], jobs={"job": CronJob("00 2 * * ?", None, False)}),
    beside(["job_paused", "schedule", "timezone"], jobs={"job": CronJob("0 3 * * *", "Asia/Tokyo", True)}),
    beside(["no_job"]),
    beside(["unchecked"], incomplete_reason="it did not answer"),
    Case("schedule.stopped", Dag("sales", stale=True), ["high"], name="no longer parsed"),
    Case("schedule.stopped", Dag("sales", stale=True, schedules=Schedules(paused=True)), []),
    Case("schedule.stopped", Dag("sales", schedules=Schedules(paused=True, self_paused_at=NOW)), ["high"]),
]
