"""Soda Core's nearest checks on the same days. It runs in Soda's own Python, and prints the cases that fail a check.

Its learned thresholds need Soda's service, so these are set as a careful user would set them: from the range of the
first six weeks, with a tenth to spare.
"""

import json
import logging
import sys

import duckdb
from soda.scan import Scan

path, measure, category = sys.argv[1:]
logging.disable()
db = duckdb.connect()
db.execute(f"CREATE TABLE cases AS FROM read_csv('{path}', sample_size = -1)")
columns = [name for name, *_ in db.execute("DESCRIBE cases").fetchall() if name != "label"]


def range_of(figure: str) -> tuple[float, float]:
    past = f"SELECT {figure} AS v FROM cases WHERE label LIKE 'past%' GROUP BY label"
    low, high = db.execute(f"SELECT min(v), max(v) FROM ({past})").fetchone()
    return low * 0.9, high * 1.1


listed = ", ".join(columns)
checks = ["row_count between {:.0f} and {:.0f}".format(*range_of("count(*)"))]
checks += [f"avg({measure}) between " + "{:f} and {:f}".format(*range_of(f"avg({measure})"))] if measure else []
checks += [
    f"missing_percent({name}) <= {range_of(f'100 - 100 * count({name}) / count(*)')[1] + 5:f}" for name in columns
]
checks += [f"duplicate_count({listed}) <= {range_of(f'count(*) - count(DISTINCT ({listed}))')[1]:.0f}"]
if category:
    values = [
        value for (value,) in db.execute(f"SELECT DISTINCT {category} FROM cases WHERE label LIKE 'past%'").fetchall()
    ]
    checks += [{f"invalid_count({category}) = 0": {"valid values": list(filter(None, values))}}]

failed = []
for label in json.load(sys.stdin):
    db.execute(f"CREATE OR REPLACE TABLE batch AS SELECT {listed} FROM cases WHERE label = '{label}'")
    scan = Scan()
    scan.add_duckdb_connection(db)
    scan.set_data_source_name("duckdb")
    scan.add_sodacl_yaml_str(json.dumps({"checks for batch": checks}))
    scan.disable_telemetry()
    scan.execute()
    assert scan.get_scan_results()["checks"], scan.get_error_logs_text()
    failed += [label] * scan.has_check_fails()
print(json.dumps(failed))
