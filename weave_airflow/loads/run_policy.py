"""The run policy of a DAG of loads.

A run's conf can change the policy, and trigger rules are fixed when the DAG is parsed. So Airflow is told to offer each
task once those before it have ended, however they ended, and the task asks the policy before it does anything else.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import BaseOperator, TriggerRule
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException
from pydantic import TypeAdapter

from weave_airflow.airflow_io.running import ended_instances, has_begun
from weave_airflow.loads.policy import Policy, run_outcome, worst
from weave_airflow.loads.terms import InvalidLoadError, switch
from weave_airflow.model.keys import OUTCOME_XCOM_KEY
from weave_airflow.model.load import BROKEN, HELD_BACK, Note, RunOutcome, TaskOutcome, outcome_of
from weave_airflow.model.wording import quoted

if TYPE_CHECKING:
    from airflow.sdk import DAG, Context

OUTCOME_TASK_ID = "run_outcome"


def apply_run_policy(dag: DAG, *, fault_tolerant: bool = False) -> None:
    """Call it once the DAG has all its tasks. It adds a last one, which gives the run its outcome."""
    if not isinstance(fault_tolerant, bool):
        raise ValueError(f"fault_tolerant must be True or False, not {fault_tolerant!r}.")
    if dag.fail_fast:
        raise ValueError("The run policy takes the place of the DAG's fail_fast, which kills running tasks.")
    if OUTCOME_TASK_ID in dag.task_dict:
        raise ValueError(f'The DAG already has a task "{OUTCOME_TASK_ID}". Apply the run policy once.')
    tasks = dag.tasks
    for task in tasks:
        if task.is_setup or task.get_closest_mapped_task_group():
            raise ValueError(f'The run policy cannot govern "{task.task_id}": it is a setup, or in a mapped group.')
        if not task.is_teardown:
            if task.trigger_rule != TriggerRule.ALL_SUCCESS:
                raise ValueError(
                    f'The run policy decides when "{task.task_id}" starts, so it can have no trigger rule. '
                    "Make a task that must run after a failure a teardown."
                )
            task.trigger_rule = TriggerRule.ALL_DONE
        # Rendering is the first thing that a task does, and one that is held back must not fail at it.
        vars(task)["render_template_fields"] = _render_if_allowed
    # A task that a branch skips has ended, though those before it may not have.
    forks = any(task.inherits_from_skipmixin for task in tasks)
    ends = [task for task in tasks if not task.downstream_task_ids or (forks and not task.inherits_from_skipmixin)]
    last = RunOutcomeOperator(
        task_id=OUTCOME_TASK_ID,
        dag=dag,
        task_group=dag.task_group,
        fault_tolerant=fault_tolerant,
        governed=frozenset(task.task_id for task in tasks),
    )
    # As a teardown, it is spared by a short circuit, which would leave a run with a failure green.
    last.as_teardown(on_failure_fail_dagrun=True).set_upstream(ends)


class RunOutcomeOperator(BaseOperator):
    """Says how each task and the run ended, and fails unless every selected task that was to run succeeded."""

    weave_map: ClassVar = {"reads": ()}
    template_fields = ("weave_map",)

    def __init__(self, *, fault_tolerant: bool, governed: frozenset[str], **kwargs: Any) -> None:
        # The DAG's default arguments are meant for its loads.
        kwargs.update(depends_on_past=False, wait_for_downstream=False, outlets=[], pre_execute=None, post_execute=None)
        super().__init__(**kwargs)
        self.fault_tolerant = fault_tolerant
        self.governed = governed

    def policy(self, context: Context) -> Policy:
        if late := sorted(self.dag.task_dict.keys() - self.governed - {self.task_id}):
            raise InvalidLoadError(
                f"apply_run_policy must come after the DAG's last task, and {quoted(late)} is later."
            )
        return Policy.of_run(conf_of(context), self.fault_tolerant, self.governed)

    def execute(self, context: Context) -> None:
        leave(context, Note(TaskOutcome.SKIPPED, closes_run=True))
        try:
            selected = self.policy(context).selected
        except InvalidLoadError as error:
            context["ti"].xcom_push("return_value", {"outcome": RunOutcome.FAILED.value, "tasks": {}})
            raise AirflowFailException(f"The run policy started no task. {error}") from None
        instances: dict[str, list[TaskOutcome]] = {}
        for task_id, index, state in ended_instances(context, selected):
            instances.setdefault(task_id, []).append(outcome_of(state, noted(context, task_id, index)))
        outcome = run_outcome([each for outcomes in instances.values() for each in outcomes])
        tasks = {task_id: worst(outcomes) for task_id, outcomes in instances.items()}
        plain = {task_id: its.value for task_id, its in tasks.items()}
        context["ti"].xcom_push("return_value", {"outcome": outcome.value, "tasks": plain})
        kinds = {kind: sorted(task_id for task_id in tasks if tasks[task_id] is kind) for kind in TaskOutcome}
        lists = (f"{_words(kind).capitalize()}: {quoted(ids, most=50)}." for kind, ids in kinds.items() if ids)
        said = " ".join([f"The run {_words(outcome)}.", *lists])
        if any(its in (*BROKEN, *HELD_BACK) for its in tasks.values()):
            raise AirflowFailException(said)
        self.log.info("%s", said)


def conf_of(context: Context) -> Mapping[str, Any]:
    return context["dag_run"].conf or {}


def run_is_tolerant(context: Context) -> bool:
    last = context["dag"].task_dict.get(OUTCOME_TASK_ID)
    return switch(conf_of(context), "fault_tolerant", isinstance(last, RunOutcomeOperator) and last.fault_tolerant)


def _words(outcome: str) -> str:
    return outcome.replace("_", " ")


def _render_if_allowed(context: Context, jinja_env: Any = None) -> None:
    task: Any = context["task"]
    # `airflow tasks render` gets here too, with no run to ask about.
    running = getattr(context["ti"], "state", None) == "running"
    if running and not has_begun(context) and (held := _held_back(context)):
        leave(context, Note(held[0]))
        raise AirflowSkipException(f"{_words(held[0]).capitalize()}: {held[1]}.")
    try:
        type(task).render_template_fields(task, context, jinja_env)
    except Exception:
        if running:
            leave(context, Note(TaskOutcome.INVALID))
        raise


def _held_back(context: Context) -> tuple[TaskOutcome, str] | None:
    task: Any = context["task"]
    last = task.dag.get_task(OUTCOME_TASK_ID)
    try:
        policy: Policy = last.policy(context)
    except InvalidLoadError as error:
        return TaskOutcome.NEVER_SCHEDULED, str(error).rstrip(".")
    if task.task_id not in policy.selected:
        return TaskOutcome.NOT_SELECTED, 'it is not in the run conf\'s "select"'
    if task.is_teardown:
        return None
    ancestors = task.get_flat_relative_ids(upstream=True)
    ended = (
        # Only where it matters, since each note is a request.
        (task_id, outcome_of(state, noted(context, task_id, index) if task_id in ancestors else None))
        for task_id, index, state in ended_instances(context, policy.selected)
        if state != "success"
    )
    return policy.holds_back(ancestors, ended)


def leave(context: Context, note: Note) -> dict[str, Any]:
    plain: dict[str, Any] = TypeAdapter(Note).dump_python(note, mode="json")
    context["ti"].xcom_push(OUTCOME_XCOM_KEY, plain)
    return plain


def noted(context: Context, task_id: str, map_index: int) -> TaskOutcome | None:
    plain = context["ti"].xcom_pull(task_id, key=OUTCOME_XCOM_KEY, map_indexes=map_index)
    return TaskOutcome(plain["outcome"]) if plain else None
