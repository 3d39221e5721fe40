"""Airflow insists on a module of this name, whose own package needs a compiler. PyMySQL is made to stand in."""

import pymysql

pymysql.install_as_MySQLdb()

import MySQLdb.converters  # noqa: E402

MySQLdb.converters.DateTime2literal = pymysql.converters.escape_datetime
