import io
import re

import pytest
import yaml

from weave_airflow.model.schedule import DeclaredEvent
from weave_airflow.schedules import cronjob
from weave_airflow.schedules.cron import meaning


@pytest.mark.parametrize(
    ("cron", "plain"),
    [("0 9-9 * * *", "0 9 * * *"), ("59/5 23/2 * * mon-1", "59 23 * * 1"), ("5-5/2 0 1-1 jan-jan *", "5 0 1 1 *")],
)
def test_a_range_of_one_value_is_that_value(cron, plain):
    assert meaning(cron) == meaning(plain)


@pytest.mark.parametrize("name", ["0800", "y", "1e3"])
def test_a_name_that_kubernetes_would_read_as_something_else_is_quoted(name):
    event, out = DeclaredEvent(name, "0 8 * * *", "UTC", True, None, name, name, "k8s"), io.StringIO()
    yaml.dump(cronjob.manifest("sales", event, "http://airflow", "python", name), out, Dumper=cronjob._Dumper)
    assert re.findall(rf"(?m)^ *\w+: (.?{name}.?)$", out.getvalue()) == [f'"{name}"'] * 5
    assert yaml.safe_load(out.getvalue())["spec"]["startingDeadlineSeconds"] == 300
