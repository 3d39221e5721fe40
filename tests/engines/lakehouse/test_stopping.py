import pyarrow as pa
import pytest

from weave_airflow.engines.comparing import count, sketch
from weave_airflow.engines.profiling import Budget, UnmeasuredError
from weave_airflow.engines.versions import Version, VersionColumn


@pytest.mark.parametrize("work", [count, lambda version, budget: sketch(version, 100, budget)], ids=["count", "sketch"])
def test_reading_stops_at_the_batch_where_the_time_runs_out(work):
    budget, served = Budget(60), []

    def read(names):
        for number in range(100):
            served.append(number)
            if number == 2:
                budget.left = Budget(0).left
            yield pa.record_batch({"amount": [1.0]})

    with pytest.raises(UnmeasuredError, match="measure_seconds"):
        work(Version((VersionColumn("amount", "double"),), 100, {}, 100, read), budget)
    assert served == [0, 1, 2]
