from bisect import bisect_right
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import combinations, pairwise
from statistics import median

from weave_airflow.checks.baseline import MIN_BASELINE
from weave_airflow.checks.rule import DagRule
from weave_airflow.checks.tables.inputs import DAY, MAY_REST, WEEK, each_input, has_inputs, problem
from weave_airflow.model.across.history import Attempt, Input
from weave_airflow.model.graph import Graph
from weave_airflow.model.snapshot import RECENT_RUNS, Dag
from weave_airflow.model.verdict import Problem, Unchecked
from weave_airflow.model.wording import count, duration, moment

# It follows the write if this share of its reads came within half of the time between writes.
USUALLY = 0.75
# A table that is added to this many times between two reads has no one write that they wait for.
OFTEN = 2.5
# A margin is shrinking if it has halved, this share of its pairs fall, and it would be gone within so many runs.
FALLING, SOON, FEWEST_MARGINS = 0.85, 14, 6


def judge(source: Input, reads: Sequence[Attempt], dag: Dag) -> Problem | Unchecked | None:
    # A run by hand says nothing of its schedule.
    reads = [read for read in reads if read.scheduled] or reads
    read, label = reads[-1], source.table.label
    ends = sorted(each.ended_at for w in source.writers for each in w.attempts if each.ended_at and not each.failed)

    def age(at: datetime) -> float | None:
        return (at - ends[place - 1]).total_seconds() if (place := bisect_right(ends, at)) else None

    ages = [its for each in reads[-1 - RECENT_RUNS : -1] if (its := age(each.started_at)) is not None]
    step = _step(ends)
    margins = [its for its in ages if its < step / 2]
    is_known = len(ages) >= MIN_BASELINE
    follows = is_known and len(margins) >= USUALLY * len(ages)
    usually = f" It usually starts {duration(median(margins))} after that write." if follows else ""

    def said(why: str, text: str, doubt: str | None = None) -> Problem:
        details = {"why": why, "suggestion": _tie(source)} | (
            {"usual_margin": round(median(margins))} if follows else {}
        )
        is_one_of_many = follows and _step([each.started_at for each in reads]) > OFTEN * step
        if is_one_of_many and not any(writer.writing.replaces for writer in source.writers):
            doubt = "rows are added far more often than it reads them, so the order may be chance"
        return problem(source, read, f"{text} {_tie(source)}", details, doubt)

    for writer in source.writers:
        for each in writer.attempts:
            is_during = each.started_at < read.started_at < (each.ended_at or datetime.max.replace(tzinfo=UTC))
            if is_during and (follows or writer.writing.replaces):
                text = f'It read "{label}" on {moment(read.started_at)}, while another DAG was writing it.{usually}'
                return said("during", text, None if follows else "it has no usual order with that write")
    if not is_known:
        had = count(len(ages), "earlier run") if ages else "no earlier run"
        return Unchecked(
            f'"{source.task_id}" has had {had} since "{label}" was written, and a baseline needs {MIN_BASELINE}'
        )
    if not follows or (latest := age(read.started_at)) is None or _last_load_failed(source, read):
        return None
    if latest > max(0.75 * step, median(margins) + step / 4):
        earlier = (age(read.started_at - timedelta(seconds=cycle)) for cycle in (DAY, WEEK) if step < cycle / 2)
        if any(its and its > 0.75 * step for its in earlier) or not _was_due(source, read, latest, step):
            return None  # as where the writer rests at night or at weekends, and the reader does not
        later = next((end for end in ends if end > read.started_at), None)
        ended = f", which ended on {moment(later)}" if later else ""
        text = f'It read "{label}" on {moment(read.started_at)}, before another DAG\'s write{ended}.{usually}'
        has_timetable = any(each.scheduled for writer in source.writers for each in writer.attempts)
        is_sure = later or has_timetable or (ends[-1] - ends[0]).total_seconds() >= WEEK
        return said("before", text, None if is_sure else MAY_REST)
    if (runs := _runs_left([*margins, latest])) is not None and not _waits(source, dag):
        text = (
            f'The margin between another DAG\'s write of "{label}" and its read has shrunk from {duration(margins[0])}'
        )
        return said("shrinking", f"{text} to {duration(latest)}, and at that rate lasts {count(runs, 'more run')}.")
    return None


def _tie(source: Input) -> str:
    if all(writer.writing.is_asset for writer in source.writers):
        return "Schedule this DAG on the asset that its writer has for that table, or wait with an ExternalTaskSensor."
    asset = f'Asset("{source.table.label}")'
    return f"Give its writer outlets=[{asset}] and this DAG schedule=[{asset}], or wait with an ExternalTaskSensor."


def _last_load_failed(source: Input, read: Attempt) -> bool:
    """`tables.stale_input` tells of that."""
    ended = [
        each
        for writer in source.writers
        for each in writer.attempts
        if each.ended_at and each.ended_at <= read.started_at
    ]
    return max(ended, key=lambda each: each.started_at).failed


def _step(times: Sequence[datetime]) -> float:
    return median((later - earlier).total_seconds() for earlier, later in pairwise(times)) if times[1:] else 0


def _was_due(source: Input, read: Attempt, age: float, step: float) -> bool:
    """Whether the write that it missed was held up or has moved. `age` is that of the last one before it."""
    later = [each for writer in source.writers for each in writer.attempts if each.started_at > read.started_at]
    if not later:
        return not all(writer.is_resting for writer in source.writers)
    wait = min(((each.due_at or each.started_at) - read.started_at).total_seconds() for each in later)
    return wait <= 0 or age + wait < 1.5 * step


def _runs_left(margins: Sequence[float]) -> int | None:
    """How soon a margin that keeps falling would be gone, by the median of its slopes."""
    margins = margins[-10:]
    slopes = [(later - earlier) / (j - i) for (i, earlier), (j, later) in combinations(enumerate(margins), 2)]
    is_falling = sum(slope < 0 for slope in slopes) >= FALLING * len(slopes)
    if len(margins) < FEWEST_MARGINS or not is_falling or margins[-1] > margins[0] / 2:
        return None
    runs = max(int(margins[-1] / -median(slopes)), 1)
    return runs if runs <= SOON else None


def _waits(source: Input, dag: Dag) -> bool:
    graph = Graph(dag.tasks)
    return dag.across.waits_for_assets or any(graph.tasks[each].is_sensor for each in graph.ancestors(source.task_id))


RULE = DagRule(
    id="order.across",
    title="Task races another DAG's write",
    checks="That a task which usually starts after another DAG has written its table did so last time too, and not "
    "before or during that write. That the margin between them is not about to go: it has halved over up to ten runs, "
    "falls steadily, and would be gone within 14 more. A read while the table is being replaced needs no usual order, "
    "and has low confidence without one. So has any finding where rows are added far more often than they are read.",
    leaves_out="Tables that the task's own DAG writes; backfills; runs by hand of a DAG that has a schedule; a read "
    "while the writer rests, by its schedule or as it did a day or a week before. A usual "
    "order takes four earlier runs, of which three in four came in the first half of the time between writes. Times "
    "are those of whole tasks, and not of their statements. A margin is not judged behind a sensor or an asset.",
    advice="Tie the two DAGs with an asset or a sensor, and run the task again.",
    applies=has_inputs,
    judge=each_input(judge),
)
