"""The large deployment under a real scheduler and API server: the `weave` DAG's tasks, and a burst of run ends."""

import argparse
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from sqlalchemy import text

from benchmarks.estate import Estate, dag_id_of
from tests.support.homes import ROOT
from tests.support.servers import Postgres
from weave_airflow.airflow_io.quiet import quiet_airflow
from weave_airflow.demo.local_airflow import Visitor
from weave_airflow.model.keys import SECRET_HEADER, SECRET_VARIABLE

BURST = 200
ENDED = {"success", "failed"}
RUNS = "/api/v2/dags/weave/dagRuns"
# Added to weave.py. Airflow gives each task a process of its own.
GAUGE = """
def peak(context):
    import os
    kilobytes = next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line)
    with open(os.environ["AIRFLOW_HOME"] + "/peaks", "a") as file:
        print(context["ti"].task_id, kilobytes, file=file)

for each in plan.dag.tasks:
    if hasattr(each, "partial_kwargs"):
        each.partial_kwargs["on_success_callback"] = [peak]
    else:
        each.on_success_callback = [peak]
"""
FAIL_NOW = """
INSERT INTO dag_run (dag_id, run_id, run_type, state, run_after, start_date, end_date, triggering_user_name)
SELECT dag_id, 'burst', 'manual', 'failed', now(), now(), now(), 'admin' FROM dag
WHERE bundle_name = 'tests' ORDER BY dag_id LIMIT {runs}
"""


def scan(estate: Estate, admin: Visitor, title: str, cause: Callable[[], object]) -> None:
    """From its cause until a new run of the `weave` DAG has ended, and none is left."""

    def runs() -> dict[str, str]:
        """Not by Airflow's route, which would keep the API server busy with a large run's tasks."""
        with estate.engine.connect() as connection:
            return dict(connection.execute(text("SELECT run_id, state FROM dag_run WHERE dag_id = 'weave'")).all())

    def ended() -> set[str]:
        states = {state for run_id, state in runs().items() if run_id not in earlier}
        return states if states <= ENDED else set()

    earlier = {run_id for run_id, state in runs().items() if state in ENDED}
    started, gauged = time.perf_counter(), estate.airflow.home / "peaks"
    gauged.write_text("")
    cause()
    assert estate.airflow.wait_for(title, ended, 3 * 3600) == {"success"}
    peaks = defaultdict(list)
    for task_id, kilobytes in map(str.split, gauged.read_text().splitlines()):
        peaks[task_id].append(int(kilobytes) // 1024)
    print(f"{title}: {time.perf_counter() - started:.0f} s, {sum(map(len, peaks.values()))} tasks")
    print("  peak MB of each task:", ", ".join(f"{name} {max(its)}" for name, its in peaks.items()) + "; target 500")
    assert not admin.get(f"{RUNS}/~/taskInstances", state="failed")["task_instances"]


def burst(estate: Estate, admin: Visitor) -> None:
    runs = min(BURST, estate.dags)

    def airflows_own() -> float:
        started = time.perf_counter()
        admin.get("/api/v2/pools")
        time.sleep(0.05)
        return time.perf_counter() - started - 0.05

    def told() -> int:
        with estate.engine.connect() as connection:
            return connection.scalar(text("SELECT count(*) FROM weave_message WHERE run_id = 'burst'"))

    admin.http.post("/api/v2/variables", json={"key": SECRET_VARIABLE, "value": "s"}).raise_for_status()
    idle = [airflows_own() for _ in range(50)]
    estate.execute(FAIL_NOW.format(runs=runs))
    options = {"headers": {SECRET_HEADER: "s"}, "limits": httpx.Limits(max_connections=None), "trust_env": False}
    with httpx.Client(base_url=estate.airflow.url, timeout=60, **options) as http, ThreadPoolExecutor(runs) as pool:
        started, busy = time.perf_counter(), []
        calls = [
            pool.submit(http.post, "/weave/internal/run-ended", json={"dag_id": dag_id_of(number), "run_id": "burst"})
            for number in range(runs)
        ]
        while told() < runs and time.perf_counter() - started < 300:
            busy.append(airflows_own())
        print(f"{runs} runs ending together: {told()} messages in {time.perf_counter() - started:.0f} s")
        answers = [call.result().raise_for_status().elapsed.total_seconds() for call in calls]
    usual, meanwhile = statistics.median(idle), statistics.median(busy)
    print(f"  the slowest callback was answered in {max(answers):.1f} s")
    print(
        f"  Airflow's own API meanwhile: {meanwhile / usual:.1f} x its idle time "
        f"({meanwhile * 1000:.0f} ms, {usual * 1000:.0f} ms; at worst {max(busy) * 1000:.0f} ms)"
    )


def run(estate: Estate) -> None:
    airflow = estate.airflow
    with Path(shutil.copy(ROOT / "dags" / "weave.py", airflow.dags)).open("a") as file:
        file.write(GAUGE)
    # Once a year, since with no schedule at all new versions are not looked for.
    airflow.env |= {"AIRFLOW__CORE__PARALLELISM": "2", "AIRFLOW__WEAVE__SCAN_SCHEDULE": "0 0 1 7 *"}
    airflow.run("dags", "reserialize")
    try:
        # A DAG processor would find that the DAGs have no files.
        airflow.start("api-server", "scheduler")
        admin = airflow.sign_in("admin")
        for title, cause in (
            (f"the first run, of {estate.dags:,} DAGs", lambda: None),
            ("one with nothing changed", lambda: admin.trigger("weave")),
            ("one new version, from its being saved (target 60 s)", lambda: estate.edit([3], "one")),
            ("200 new versions", lambda: estate.edit(range(min(200, estate.dags)), "many")),
        ):
            scan(estate, admin, title, cause)
        burst(estate, admin)
    finally:
        airflow.stop()


def main(dags: int) -> None:
    with Postgres() as postgres, tempfile.TemporaryDirectory() as home, quiet_airflow():
        estate = Estate.build(postgres, Path(home), dags)
        estate.add_measurements()
        run(estate)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dags", type=int, default=1000)
    main(**vars(parser.parse_args()))
