"""Replays public data day by day into a table, and counts the faults that are caught and the healthy days that alarm.

On every sixth day each fault is delivered in place of the day's rows, judged, and taken out again. It is caught if
a rule that is meant for it has a finding of high confidence which the healthy day lacks.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import tempfile
from collections import Counter, defaultdict
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.environments import python_with
from benchmarks.public_days import FAULT_EVERY, PAST_DAYS, DataSet, data_sets, faults
from tests.support.feed import Feed
from tests.support.profiling import profiler_of
from weave_airflow.airflow_io.quiet import quiet_airflow
from weave_airflow.model.finding import Finding, Tier
from weave_airflow.model.tables import Table

MEANT = {
    "half": {"data.rows"},
    "none": {"data.rows", "data.stale"},
    "duplicates": {"data.duplicates"},
    "empty": {"data.empty_values"},
    "unit": {"data.spread"},
    "renamed": {"data.categories"},
    "old file": {"data.stale"},
}


def with_weave(data: DataSet, folder: Path, explains: bool) -> Counter[str]:
    path, days, tally = folder / f"{data.name}.db", data.days(), Counter[str]()
    os.environ["AIRFLOW_CONN_WH"] = json.dumps({"conn_type": "sqlite", "host": str(path)})
    profiler = profiler_of("wh")
    feed = Feed(lambda: profiler, Table("", "", "main", "t"))
    first = datetime.fromisoformat(days[0][data.time].iloc[0][:10]).replace(tzinfo=UTC)
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        pd.concat(days[:PAST_DAYS]).to_sql("t", db, index=False)
        db.execute(f"CREATE INDEX by_time ON t ({data.time})")

        def deliver(number: int, rows: pd.DataFrame, *, is_kept: bool) -> dict[str, Finding]:
            [(last,)] = db.execute("SELECT max(rowid) FROM t")
            db.execute("BEGIN")
            rows.to_sql("t", db, index=False, if_exists="append")
            db.commit()
            found = feed.run(first + timedelta(days=number), is_kept=is_kept)
            if not is_kept:
                db.execute("DELETE FROM t WHERE rowid > ?", (last,))
            return {finding.id: finding for finding in found if finding.tier is Tier.HIGH}

        standing: dict[str, Finding] = {}
        for number in range(PAST_DAYS, len(days)):
            spoilt = faults(data, number, days) if number % FAULT_EVERY == 1 else ()
            said = {name: deliver(number, rows, is_kept=False) for name, rows in spoilt}
            healthy = deliver(number, days[number], is_kept=True)
            for name, found in said.items():
                is_caught = any(
                    f.rule in MEANT[name] and (id_ not in healthy or f.text != healthy[id_].text)
                    for id_, f in found.items()
                )
                tally.update(["faults", name, *(["caught", f"caught {name}"] * is_caught)])
            new = [finding for id_, finding in healthy.items() if id_ not in standing]
            tally.update(["days", *["alarms"] * bool(new), *["standing"] * bool(healthy)])
            standing = healthy
            if explains and new:
                print("   ", new[0].text)
    return tally


def with_soda(data: DataSet, folder: Path, python: Path) -> Counter[str]:
    days, cases = data.days(), {}
    for number, rows in enumerate(days):
        cases[f"{'past' if number < PAST_DAYS else 'day'} {number}"] = rows
        if number >= PAST_DAYS and number % FAULT_EVERY == 1:
            # Its checks filter on the day, which an old file has no rows of.
            cases |= {
                f"{name} {number}": its[: 0 if name == "old file" else None] for name, its in faults(data, number, days)
            }
    pd.concat(rows.assign(label=label) for label, rows in cases.items()).to_csv(folder / "cases.csv", index=False)
    labels = [label for label in cases if not label.startswith("past")]
    (folder / ".soda").mkdir(exist_ok=True)
    (folder / ".soda" / "config.yml").write_text("send_anonymous_usage_stats: false\n")
    command = [
        python,
        Path(__file__).with_name("soda_days.py"),
        folder / "cases.csv",
        data.measure or "",
        data.category or "",
    ]
    done = subprocess.run(
        command, input=json.dumps(labels), stdout=subprocess.PIPE, text=True, check=True, env={"HOME": str(folder)}
    )
    failed, tally = set(json.loads(done.stdout)), Counter[str]()
    for label in labels:
        name, has_failed = label.rpartition(" ")[0], label in failed
        tally.update(
            ["days", *["alarms", "standing"] * has_failed]
            if name == "day"
            else ["faults", name, *["caught", f"caught {name}"] * has_failed]
        )
    return tally


def with_hindsight(data: DataSet) -> Counter[str]:
    """What the best threshold on a day's rows, and on its share of repeated rows, could catch.

    Each is set afterwards so that two healthy days pass it, which is over the whole allowance. The expected rows are
    taken from the days on both sides. Every other fault is counted as caught.
    """
    days, tally = data.days(), Counter[str]()
    sizes = np.log1p(pd.Series(map(len, days)))
    level = sizes.rolling(15, center=True, min_periods=1).median()
    expected = level + (sizes - level).groupby(sizes.index % 7).transform("median")
    fewest = sorted((sizes - expected)[PAST_DAYS:])[2]
    most = sorted(rows.duplicated().mean() if len(rows) else 0 for rows in days[PAST_DAYS:])[-3]
    for number in range(PAST_DAYS, len(days)):
        for name, rows in faults(data, number, days) if number % FAULT_EVERY == 1 else ():
            is_past = {
                "half": np.log1p(len(rows)) - expected[number] < fewest,
                "duplicates": rows.duplicated().mean() > most,
            }
            tally.update(["faults", name, *["caught", f"caught {name}"] * bool(is_past.get(name, True))])
    return tally


def show(name: str, tally: Counter[str]) -> None:
    each = ", ".join(f"{fault} {tally[f'caught {fault}']}/{tally[fault]}" for fault in MEANT if tally[fault])
    print(f"{name}: {tally['caught'] / tally['faults']:.1%} caught ({each})")
    if tally["days"]:
        print(f"  of {tally['days']} healthy days, {tally['alarms']} raise a finding and {tally['standing']} show one")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "--tuning", action="store_true", help="only Weave on the sets for tuning, with its false alarms"
    )
    is_tuning = parser.parse_args().tuning
    with tempfile.TemporaryDirectory() as name, quiet_airflow():
        folder, totals = Path(name), defaultdict[str, Counter[str]](Counter)
        soda = None if is_tuning else python_with("soda", folder)
        for data in data_sets(folder / "packages"):
            if data.is_for_tuning == is_tuning:
                tallies = {"Weave": with_weave(data, folder, is_tuning)} | (
                    {"Soda": with_soda(data, folder, soda), "hindsight": with_hindsight(data)} if soda else {}
                )
                for tool, tally in tallies.items():
                    show(f"{data.name}, {tool}", tally)
                    totals[tool] += tally
        for tool, tally in totals.items():
            show(f"all, {tool} (targets: 95% caught, 1% of healthy days)", tally)
