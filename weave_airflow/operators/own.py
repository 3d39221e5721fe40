"""What the tasks of Weave's own DAGs have in common."""

from typing import ClassVar

from airflow.sdk import BaseOperator


class OwnOperator(BaseOperator):
    """Tells the order rules that it uses no table."""

    weave_map: ClassVar = {"reads": ()}
