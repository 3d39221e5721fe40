"""The `check` command."""

from __future__ import annotations

import os
from argparse import Namespace
from typing import TextIO

from weave_airflow.airflow_io.quiet import quiet_airflow
from weave_airflow.cli.console import CommandError, progress, say, show
from weave_airflow.model.wording import count
from weave_airflow.scan.files import CheckError, check_path


def check(args: Namespace, out: TextIO) -> int:
    # Airflow keeps two frames of an import error, which may not reach back to the DAG file's line.
    os.environ["AIRFLOW__CORE__DAGBAG_IMPORT_ERROR_TRACEBACK_DEPTH"] = "100"
    os.environ["AIRFLOW__CORE__DAGBAG_IMPORT_ERROR_TRACEBACKS"] = "True"
    try:
        with quiet_airflow(), progress("Importing files") as loading, progress("Judging DAGs") as judging:
            checked = check_path(
                args.path, offline=args.offline, dialect=args.dialect, loading=loading, judging=judging
            )
    except CheckError as error:
        raise CommandError(str(error)) from None
    show(checked.report, args.format, out)
    if lacking := sum(bool(failure.remedy) for failure in checked.loaded.failures):
        say(f"weave check: {count(lacking, 'file')} could not be loaded here, so the check does not pass.")
    return 1 if checked.report.problems or checked.loaded.failures else 0
