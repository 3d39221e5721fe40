"""Airflow's real metadata database, made by `airflow db migrate`, on SQLite, PostgreSQL and MariaDB."""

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


@pytest.fixture(scope="session")
def migrated_mariadb(mariadb, tmp_path_factory):
    name = mariadb.new_database()
    config = {"database": {"sql_alchemy_conn": mariadb.url(name)}}
    new_home(tmp_path_factory.mktemp("mariadb"), config).run("db", "migrate")
    return name


@pytest.fixture(params=["sqlite", *(pytest.param(name, marks=pytest.mark.slow) for name in ("postgresql", "mariadb"))])
def engine(request, tmp_path):
    if request.param == "sqlite":
        url = f"sqlite:///{shutil.copy(request.getfixturevalue('migrated_sqlite'), tmp_path)}"
    else:
        kind = request.param.removesuffix("ql")
        server = request.getfixturevalue(kind)
        name = server.new_database(request.getfixturevalue(f"migrated_{kind}"))
        request.addfinalizer(lambda: server.drop_database(name))  # noqa: PT021
        url = server.url(name)
    # Airflow sets the same level on MySQL.
    engine = create_engine(url, **({"isolation_level": "READ COMMITTED"} if request.param == "mariadb" else {}))
    yield engine
    engine.dispose()


@pytest.fixture
def session(engine):
    with Session(engine) as session:
        yield session


@pytest.fixture
def deployment(session):
    return Deployment(session)
