"""Whether Airflow's own processes are alive. Weave's DAG cannot run to say that they are not."""

from __future__ import annotations

from datetime import datetime, timedelta

from airflow.jobs.job import most_recent_job
from sqlalchemy.orm import Session

from weave_airflow.model.wording import moment

_PROCESSES = {
    "SchedulerJob": ("scheduler", "No DAG runs without it, Weave's own included."),
    "DagProcessorJob": ("DAG processor", "No DAG file is read and no callback runs without it."),
}


def scheduler_stopped_at(session: Session) -> datetime | None:
    """None while it is alive, and where none has ever run."""
    job = most_recent_job("SchedulerJob", session=session)
    if job is None or job.latest_heartbeat is None or job.is_alive():
        return None
    return job.end_date or job.latest_heartbeat + timedelta(seconds=job.heartrate)


def scheduler_is_alive(session: Session) -> bool:
    job = most_recent_job("SchedulerJob", session=session)
    return job is not None and job.is_alive()


def silent_processes(session: Session) -> list[str]:
    """A sentence for each process that has no heartbeat."""
    sentences = []
    for job_type, (name, consequence) in _PROCESSES.items():
        job = most_recent_job(job_type, session=session)
        if job is None or job.latest_heartbeat is None:
            sentences.append(f"Airflow's {name} has no heartbeat on record. {consequence}")
        elif not job.is_alive():
            sentences.append(
                f"Airflow's {name} has had no heartbeat since {moment(job.latest_heartbeat)}. {consequence}"
            )
    return sentences
