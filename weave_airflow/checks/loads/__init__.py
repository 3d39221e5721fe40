"""What runs and guarded loads left half done."""

from weave_airflow.checks.loads import partial, refused, rejects, stale
from weave_airflow.checks.rule import Family

LOADS = Family("loads", "loads", (partial.RULE, refused.RULE, rejects.RULE, stale.RULE))
