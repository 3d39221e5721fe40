from datetime import timedelta

from tests.checks.cases import Case
from tests.support.values import NOW, dag_with, failed, run
from weave_airflow.model.snapshot import Ending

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
