"""Airflow's real metadata database, made by `airflow db migrate`, on SQLite and on PostgreSQL."""

import shutil

import pytest
from sqlalchemy import create_engine
from sqlalchemy.orm import Session

from tests.support.deployment import Deployment
from tests.support.homes import new_home


@pytest.fixture(scope="session")
def migrated_sqlite(tmp_path_factory):
    airflow = new_home(tmp_path_factory.mktemp("sqlite"))
    airflow.run("db", "migrate")
    return airflow.home / "airflow.db"


@pytest.fixture(scope="session")
def migrated_postgres(postgres, tmp_path_factory):
    name = postgres.new_database()
    new_home(tmp_path_factory.mktemp("pg"), {"database": {"sql_alchemy_conn": postgres.url(name)}}).run("db", "migrate")
    return name


@pytest.fixture(params=["sqlite", "postgresql"])
def engine(request, tmp_path):
    if request.param == "sqlite":
        url = f"sqlite:///{shutil.copy(request.getfixturevalue('migrated_sqlite'), tmp_path)}"
    else:
        postgres = request.getfixturevalue("postgres")
        name = postgres.new_database(request.getfixturevalue("migrated_postgres"))
        request.addfinalizer(lambda: postgres.drop_database(name))  # noqa: PT021
        url = postgres.url(name)
    engine = create_engine(url)
    yield engine
    engine.dispose()


@pytest.fixture
def session(engine):
    with Session(engine) as session:
        yield session


@pytest.fixture
def deployment(session):
    return Deployment(session)
