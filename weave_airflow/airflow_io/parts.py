from enum import Enum, auto


class DagPart(Enum):
    """What Airflow lets a user read apart from the DAG itself."""

    CODE = auto()
    RUNS = auto()
    LOGS = auto()
