"""Imported once by the process that workers are forked from, so that each does not find Airflow's providers anew."""

import os
from contextlib import suppress

from weave_airflow.engines.connections import writing

os.environ["AIRFLOW_CONN_WARM"] = "sqlite:///:memory:"
with suppress(ValueError), writing("warm"):
    pass
