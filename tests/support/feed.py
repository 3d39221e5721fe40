"""A task that writes one table day after day, measured and judged as in a worker and a scan, with no Airflow."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from pydantic import TypeAdapter

from weave_airflow.checks.data import DATA
from weave_airflow.checks.engine import judge
from weave_airflow.engines.profiling import Budget
from weave_airflow.measure.batch.batching import Delivery
from weave_airflow.measure.batch.cutting import RunTime
from weave_airflow.measure.batch.hints import hints_for
from weave_airflow.measure.batch.memory import Memory
from weave_airflow.measure.table import TableMeasuring
from weave_airflow.model.measurement import Measurement, TableState
from weave_airflow.model.snapshot import Context, Dag, Ending, Run, Task

MEMORY = TypeAdapter(Memory)


class Feed:
    """`profiler` makes one. A task that `is_seen_first` has its tables known before it runs, as a SQL operator has."""

    def __init__(self, profiler, table, *, is_replaced=False, is_seen_first=False, step=None, others=(), **settings):
        self.profiler, self.table, self.is_replaced, self.is_seen_first = profiler, table, is_replaced, is_seen_first
        self.step, self.others, self.settings = step, others, settings
        self.memory, self.runs, self.accepted = None, (), ()
        self.faulty = frozenset()

    def run(self, due_at, write=lambda: None, sql=(), *, is_dated=True, now=None, is_kept=True):
        """Gives the findings after it. `write` does the task's work, and `sql` is what Weave is told that it sent."""
        time = RunTime(due_at, is_dated, self.step, now or datetime.now(UTC))

        def delivery(opened):
            return Delivery(
                time, self.is_replaced, hints_for(self.table, opened.dialect, sql, self.others), **self.settings
            )

        measuring = TableMeasuring(self.table, self.profiler(), Budget(120), delivery, self.memory, self.is_replaced)
        before, first_sight = measuring.before() if self.is_seen_first else (None, None)
        measuring.memory = self.memory or first_sight
        write()
        ended_at = due_at + timedelta(minutes=5)
        self.measured = measuring.after(TableState(self.table.id, self.table.label, ended_at), before)
        run = Run(
            str(due_at), Ending.SUCCEEDED, due_at, ended_at, measurements={"load": Measurement((self.measured.state,))}
        )
        runs = (run, *(each for each in self.runs[:40] if each.run_id != run.run_id))
        if is_kept:
            self.stored = MEMORY.dump_json(self.measured.memory or Memory(), exclude_defaults=True)
            self.memory, self.runs = self.measured.memory and MEMORY.validate_json(self.stored), runs
        latest = max(each.ended_at for each in runs)
        dag = Dag(
            "feed",
            (Task("load", writes_data=True),),
            (replace(run, ended_at=latest), *runs[1:]),
            accepted=self.accepted,
        )
        found = judge(DATA, replace(dag, faulty_writes=self.faulty), Context(latest), latest).findings
        if is_kept and sure(found):
            self.faulty |= {("load", ended_at)}
        return found


def sure(findings):
    return sorted({f.rule.removeprefix("data.") for f in findings if f.answer == "problem" and f.confidence == "high"})
