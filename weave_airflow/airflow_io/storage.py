"""What Weave's own tables take from Airflow: its database, its column types and its migrations' runner."""

from airflow.models.base import StringID
from airflow.settings import get_engine
from airflow.utils.db_manager import BaseDBManager
from airflow.utils.session import create_session
from airflow.utils.sqlalchemy import UtcDateTime

__all__ = ["BaseDBManager", "StringID", "UtcDateTime", "create_session", "get_engine"]
