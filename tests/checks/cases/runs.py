from dataclasses import replace
from datetime import timedelta

from tests.checks.cases import Case, verdict
from tests.support.values import NOW, dag_with, failed, run
from weave_airflow.model.snapshot import Ending, Task, Unfinished

STOPPED = run(Ending.STOPPED, failed_tasks=("load",))


def backfill(seconds):
    return run(seconds=float(seconds), backfill=True)


# Runs, oldest first, and how many have failed in a row.
STREAKS = [
    ([10, failed()], 1),
    ([failed(), 10, failed(), failed(), failed()], 3),
    ([10, failed(), STOPPED, failed()], 2),
    ([10, failed(), failed(), STOPPED], 2),
    ([failed(), 10], None),
    ([failed(), backfill(10)], 1),
    ([10, run(Ending.FAILED, backfill=True)], 1),
    ([10, run(Ending.FAILED, backfill=True), backfill(10)], None),
    ([10, STOPPED], None),
    ([failed(), run(Ending.MARKED_SUCCESS)], None),
]
NOTHING_TO_JUDGE = [
    (dag_with(), "no run of it has ended in the last 30 days"),
    (dag_with(failed(), last=NOW - timedelta(days=30, seconds=1)), "no run of it has ended in the last 30 days"),
    (dag_with(STOPPED), "its recent runs were all stopped by hand"),
]
NOTHING_HIDDEN = [[10], [failed()], [run(failed_tasks=("load",)), 10]]
SLOW = [
    ([100, 100, 100, 100, 105], "high"),
    ([100, 100, 100, 100, 104.9], None),
    ([2, 2, 2, 2, 3], "high"),
    ([2, 2, 2, 2, 2.9], None),
    # The mean is 100 and the deviation 11.55, so two deviations end at 123.1.
    ([90, 110, 90, 110, 123], None),
    ([90, 110, 90, 110, 124], "low"),
    ([90, 110, 90, 110, 400], "high"),
    ([100, 100, 100, 100, 3], None),
    ([100, 100, backfill(900), 100, STOPPED, failed(), 100, 120], "high"),
    ([100, 100, 100, 100, 100, backfill(900)], None),
    ([100, 100, 100, 100, *[backfill(1)] * 20, 120], "high"),
    ([*[100] * 9, 5000, *[100] * 9, 300], "high"),
    ([*[5000] * 5, *[100] * 19, 120], "high"),
]
UNTIMED = [
    ([10, 10, 10, 99], "it has had 3 finished runs before its last, and a baseline needs 4"),
    (
        [10, backfill(10), STOPPED, failed(), 99],
        "it has had 1 finished run before its last, and a baseline needs 4",
    ),
    ([10, 10, 10, 10, failed()], "its last run failed, so that run's time says nothing"),
    ([10, 10, 10, 10, run(seconds={})], "its last run recorded no task times"),
    ([backfill(10)], "its only runs in the last 30 days were backfills"),
]

CASES = [
    *(
        Case("runs.failed", dag_with(*runs), [streak] if streak else [], lambda f: f.evidence["streak"])
        for runs, streak in STREAKS
    ),
    *(
        Case(rule, dag, [f"unchecked: {reason}"])
        for dag, reason in NOTHING_TO_JUDGE
        for rule in ("runs.failed", "runs.slow", "runs.hidden_failure")
    ),
    Case("runs.hidden_failure", dag_with(run(failed_tasks=("load", "tidy"))), ["load", "tidy"], lambda f: f.task_id),
    *(Case("runs.hidden_failure", dag_with(*runs), []) for runs in NOTHING_HIDDEN),
    *(Case("runs.slow", dag_with(*runs), [answer] if answer else []) for runs, answer in SLOW),
    *(Case("runs.slow", dag_with(*runs), [f"unchecked: {reason}"]) for runs, reason in UNTIMED),
]


def with_task(*runs, **options):
    """The task "tidy" is steady, and long enough to hide "load" from `runs.slow`."""
    made = (each if isinstance(each, dict) else run(seconds={"load": float(each), "tidy": 9000.0}) for each in runs)
    return dag_with(*made, **options)


def short(runs):
    return f"unchecked: it has had {runs} finished runs before its last, and a baseline needs 4"


def named(finding):
    return (finding.task_id, finding.confidence.value) if finding.answer == "problem" else verdict(finding)


def busy(minutes, *, queued=False, waits=(), earlier=(60, 70, 65, 60)):
    since = NOW - timedelta(minutes=minutes)
    return replace(with_task(*earlier), unfinished=(Unfinished("now", "load", queued, since, waits),))


HIGH, LOW = [("load", "high")], [("load", "low")]
RETRIED = run(retried_tasks=frozenset({"load"}))
SKIPPED = run(seconds={"load": 0.0, "tidy": 0.0}, skipped_tasks=frozenset({"load"}))
BOTH_SKIPPED = SKIPPED | {"skipped_tasks": frozenset({"load", "tidy"})}
ONLY_TIDY = run(seconds={"tidy": 9000.0})
# NOW is a Friday, and the weekends are slow.
WEEKS = [100, 300, 300, 100, 100, 100, 100] * 2 + [100]
MONTH_ENDS = [100] * 30 + [*[300] * 3, *[100] * 27] + [300] * 3
EACH_TASK = {
    "runs.slow_task": [
        (with_task(100, 102, 98, 100, 130), HIGH),
        (with_task(100, 102, 98, 100, 120), []),
        (with_task(1, 1, 1, 1, 3.9), []),
        (with_task(1, 1, 1, 1, 4), HIGH),
        (with_task(60, 140, 80, 120, 190), []),
        (with_task(*[100] * 9, 5000, *[100] * 9, 300), HIGH),
        (with_task(*WEEKS, 300, last=NOW + timedelta(days=1)), []),
        (with_task(100, 100, 100, 100, run(Ending.FAILED, seconds={"load": 300.0}, failed_tasks=("tidy",))), HIGH),
        (with_task(100, 100, 100, 100, run(Ending.FAILED, seconds=300.0, failed_tasks=("load",))), []),
        (with_task(100, 100, 100, 900), [short(3)]),
        (with_task(ONLY_TIDY, ONLY_TIDY, 100, 100, 900), ['unchecked: "load" has not succeeded in 4 earlier runs']),
    ],
    "runs.slowing": [
        (with_task(100, 102, 98, 100, 150, 148, 151), HIGH),
        (with_task(*[100] * 8, *[150] * 10), HIGH),
        (with_task(*range(100, 200, 5)), HIGH),
        (with_task(*range(100, 120)), []),
        (with_task(100, 102, 98, 100, 100, 150, 151), []),
        (with_task(100, 160, 60, 110, 150, 50, 170, 145, 165), []),
        (with_task(*[1] * 8, *[3.5] * 5), []),
        (with_task(*[150] * 8, *[100] * 8), []),
        (with_task(*MONTH_ENDS), []),
        (with_task(100, 150, 150, 150), [short(3)]),
    ],
    "runs.flaky": [
        (with_task(*[10] * 15, RETRIED, 10, RETRIED, 10, RETRIED), HIGH),
        (with_task(*[10] * 15, 10, 10, RETRIED, 10, RETRIED), LOW),
        (with_task(*[10] * 4, RETRIED, RETRIED, RETRIED), HIGH),
        (with_task(*[10] * 19, RETRIED), []),
        (with_task(*[RETRIED, 10] * 10), []),
        (with_task(RETRIED, RETRIED, RETRIED, *[10] * 10), []),
    ],
    "runs.skipped": [
        (with_task(*[10] * 8, SKIPPED), HIGH),
        (with_task(*[10] * 8, SKIPPED, SKIPPED, SKIPPED), HIGH),
        (with_task(*[10] * 4, SKIPPED, last=NOW - timedelta(days=6)), LOW),
        (replace(with_task(*[10] * 8, BOTH_SKIPPED), tasks=(Task("load", ("tidy",)), Task("tidy"))), HIGH),
        (with_task(SKIPPED, *[10] * 30, SKIPPED), []),
        (with_task(*[10] * 8, SKIPPED, 10), []),
        (with_task(*[10] * 8, SKIPPED | {"ending": Ending.FAILED}), []),
        (with_task(*[10] * 8, *[SKIPPED] * 21), []),
    ],
    "runs.stuck": [
        (busy(4), HIGH),
        (busy(3), []),
        (busy(0.9, earlier=(1, 1, 1, 1)), []),
        (busy(4, earlier=(*[60] * 9, 5000)), HIGH),
        (busy(6, queued=True, waits=(2, 3, 2, 4)), HIGH),
        (busy(6, queued=True, waits=(200, 300, 250, 280)), []),
        (busy(60, earlier=(60, 60)), ['unchecked: "load" has not succeeded in 4 earlier runs']),
        (with_task(10), []),
    ],
}
CASES += [
    Case(rule, dag, expected, named, name=str(number), now=max(NOW, dag.runs[0].ended_at))
    for rule, cases in EACH_TASK.items()
    for number, (dag, expected) in enumerate(cases)
]
